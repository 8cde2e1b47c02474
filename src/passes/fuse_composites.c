/* Joins core ops into the composites that the target has one op for. Each is built from its
 * attributes, not from the nodes that it replaces, so that --check would notice a bad match. */
#include "passes/fuse_composites.h"
#include "formulas/composite.h"
#include "formulas/images.h"
#include "formulas/norms.h"
#include "ir/sampling.h"
#include "passes/rewrite.h"
#include "passes/simplify/match.h"

/* What replaces `last`, with any clamp that was fused into that. */
static kr_value *fused(kr_builder *b, const kr_node *last, kr_composite_attrs attrs,
                       kr_roles operands)
{
    if (kr_composite_folds(attrs.kind, operands))
        return NULL;
    attrs.result_roles = 1;
    kr_value *y = kr_composite(b, attrs, operands).items[0];
    return last->activation ? kr_clamp(b, y, last->activation->low, last->activation->high) : y;
}

static bool is_private(const kr_value *value)
{
    return value->use_count == 1 && !value->node->activation;
}

/* ---- normalize(x) * scale + bias ---- */

/* If *node applies this op to a result that nothing else uses, steps back to that one's producer
 * and returns the other operand. */
static kr_value *peel(const kr_node **node, kr_op op)
{
    const kr_node *outer = *node;
    if (outer->op != op || !is_private(outer->inputs[0]) ||
        !kr_shape_equal(outer->inputs[0]->shape, outer->outputs->shape))
        return NULL;
    *node = outer->inputs[0]->node;
    return outer->inputs[1];
}

static bool lies_along(kr_axes scaled, const kr_value *operand)
{
    return !operand || (kr_constant_of(operand) &&
                        kr_shape_is_all(kr_shape_without(operand->shape, scaled), 1));
}

typedef struct norm_match {
    const kr_node *normalize;
    kr_value *scale, *bias; /* either may be NULL */
    kr_composite_kind kind;
    kr_axes scaled; /* none if there is no match */
} norm_match;

static norm_match match_norm(const kr_node *last)
{
    norm_match m = {last};
    m.bias = peel(&m.normalize, KR_OP_ADD);
    m.scale = peel(&m.normalize, KR_OP_MUL);
    for (int i = 0; i < 2 && m.normalize->op == KR_OP_NORMALIZE && !m.scaled; i++) {
        /* Over several axes, an instance norm has the smaller scale. */
        kr_axes axes = m.normalize->attrs.normalize.axes;
        m.kind = (__builtin_popcount(axes) > 1) == (i == 0) ? KR_COMPOSITE_INSTANCE_NORM
                                                            : KR_COMPOSITE_LAYER_NORM;
        m.scaled = kr_scaled_axes(last->outputs, axes, m.kind);
        m.scaled = lies_along(m.scaled, m.scale) && lies_along(m.scaled, m.bias) ? m.scaled : 0;
    }
    return m;
}

/* A constant with one element for each place along the scaled axes. */
static kr_value *spread(kr_builder *b, norm_match m, const kr_value *operand, double otherwise)
{
    const kr_value *y = m.normalize->outputs;
    kr_shape shape = kr_shape_without(y->shape, ~m.scaled);
    const kr_constant *c = kr_constant_of(operand ? operand : kr_scalar(b, y->dtype, otherwise));
    c = kr_constant_reshape(b->arena, c,
                            operand ? kr_shape_without(c->shape, ~m.scaled)
                                    : kr_shape_filled(shape.rank, 1));
    return kr_constant_value(b, kr_constant_broadcast(b->arena, c, shape));
}

static kr_value *fuse_norm(kr_builder *b, const kr_node *node)
{
    norm_match m = match_norm(node);
    if (!m.scaled)
        return NULL;
    const kr_node *user = node->outputs->use_count == 1 ? node->outputs->uses->user : node;
    norm_match longer = match_norm(user);
    if (user != node && longer.scaled && longer.normalize == m.normalize)
        return NULL;
    kr_roles operands = {{m.normalize->inputs[0], spread(b, m, m.scale, 1)}};
    if (m.bias || m.kind == KR_COMPOSITE_INSTANCE_NORM)
        operands.items[2] = spread(b, m, m.bias, 0);
    kr_composite_attrs attrs = {
        .kind = m.kind,
        .norm = {m.normalize->attrs.normalize.axes, m.normalize->attrs.normalize.epsilon}};
    return fused(b, node, attrs, operands);
}

/* ---- clamp(x * alpha + beta, 0, 1) ---- */

static kr_value *fuse_hard_sigmoid(kr_builder *b, const kr_node *node)
{
    kr_affine line = {node->inputs[0], 1, 0};
    bool is_unit = node->attrs.bounds.low == 0 && node->attrs.bounds.high == 1 &&
                   node->outputs->dtype != KR_F64;
    while (is_unit && is_private(line.base) && kr_peel_affine(b, &line)) {
    }
    if (line.base == node->inputs[0] || !isnormal((float)line.scale) ||
        !isfinite((float)line.offset))
        return NULL;
    kr_composite_attrs attrs = {.kind = KR_COMPOSITE_HARD_SIGMOID,
                                .line = {line.scale, line.offset}};
    return fused(b, node, attrs, (kr_roles){{line.base}});
}

/* ---- x * sigmoid(x) ---- */

static kr_value *fuse_swish(kr_builder *b, const kr_node *node)
{
    for (int side = 0; side < 2; side++) {
        const kr_node *gate = kr_private_producer_if(node->inputs[side], KR_OP_SIGMOID);
        if (gate && gate->inputs[0] == node->inputs[!side])
            return fused(b, node, (kr_composite_attrs){.kind = KR_COMPOSITE_SWISH},
                         (kr_roles){{gate->inputs[0]}});
    }
    return NULL;
}

/* ---- reshape(transpose(reshape(x))), as a pixel shuffle ---- */

static bool shuffles_as(kr_dims *dims, const kr_node *transpose, kr_shape image,
                        const kr_composite_attrs *attrs)
{
    kr_shape own_shape = transpose->inputs[0]->shape;
    kr_perm own = transpose->attrs.perm,
            perm = kr_depth_to_space_view(dims, &image, attrs->shuffle.block,
                                          attrs->shuffle.blocks_first);
    kr_compress_transpose(dims, &own_shape, &own);
    kr_compress_transpose(dims, &image, &perm);
    return kr_shape_equal(own_shape, image) &&
           kr_perm_is_identity(kr_perm_compose(own, kr_perm_invert(perm)));
}

static kr_value *fuse_depth_to_space(kr_builder *b, const kr_node *node)
{
    const kr_node *transpose = kr_private_producer_if(node->inputs[0], KR_OP_TRANSPOSE);
    const kr_node *split = transpose ? kr_producer_if(transpose->inputs[0], KR_OP_RESHAPE) : NULL;
    kr_value *x = split ? split->inputs[0] : NULL, *y = node->outputs;
    if (!x || x->dtype != KR_F32 || kr_rank(x) != 4 || kr_rank(y) != 4 ||
        kr_size(x, 0) != kr_size(y, 0))
        return NULL;
    int64_t block = kr_whole_factor(b->dims, kr_size(x, 2), kr_size(y, 2));
    if (block < 2 || kr_whole_factor(b->dims, kr_size(x, 3), kr_size(y, 3)) != block)
        return NULL;
    for (int blocks_first = 1; blocks_first >= 0; blocks_first--) {
        kr_composite_attrs attrs = {.kind = KR_COMPOSITE_DEPTH_TO_SPACE,
                                    .shuffle = {block, blocks_first}};
        if (shuffles_as(b->dims, transpose, x->shape, &attrs))
            return fused(b, node, attrs, (kr_roles){{x}});
    }
    return NULL;
}

/* ---- A rotary position embedding ---- */

/* The other operand, if the value is a product of this one that nothing else uses. */
static kr_value *cofactor(const kr_value *product, const kr_value *factor)
{
    const kr_node *mul = product->node;
    for (int side = 0; side < 2 && mul->op == KR_OP_MUL && is_private(product); side++)
        if (mul->inputs[side] == factor)
            return mul->inputs[!side];
    return NULL;
}

/* The tensor of which they are the halves, along the last of four axes; or NULL. A runtime joins
 * the ops of a static one well enough by itself. */
static kr_value *whole_of(kr_builder *b, const kr_value *first, const kr_value *second)
{
    const kr_node *low = kr_producer_if(first, KR_OP_SLICE);
    const kr_node *high = kr_producer_if(second, KR_OP_SLICE);
    if (!low || !high || low->inputs[0] != high->inputs[0] || kr_rank(first) != 4 ||
        first->dtype != KR_F32 || kr_sliced_axis(low) != 3 || kr_sliced_axis(high) != 3 ||
        kr_shape_is_static(first->shape))
        return NULL;
    kr_dim start = low->attrs.slice.start.dims[3], half = kr_size(first, 3);
    bool are_halves = kr_is_static(start) && kr_is_static(half) && kr_size(second, 3) == half &&
                      high->attrs.slice.start.dims[3] == start + half;
    return are_halves ? kr_slice_axis(b, low->inputs[0], 3, start, 2 * half, 1) : NULL;
}

/* Whether it has a number for each element along the last axis of x, and does not enlarge x. */
static bool is_table_for(const kr_value *table, const kr_value *x)
{
    bool fits = table && kr_rank(table) == 4 && kr_size(table, 3) == kr_size(x, 3);
    for (int axis = 0; fits && axis < 3; axis++)
        fits = kr_size(table, axis) == 1 || kr_size(table, axis) == kr_size(x, axis);
    return fits;
}

/* x cos + concat(-second, first) sin */
static kr_value *fuse_rotation_by_halves(kr_builder *b, const kr_node *sum)
{
    for (int i = 0; i < 4; i++) {
        const kr_node *mul = kr_producer_if(sum->inputs[i / 2], KR_OP_MUL);
        const kr_node *turn = mul ? kr_private_producer_if(mul->inputs[i % 2], KR_OP_CONCAT) : NULL;
        if (!turn || turn->input_count != 2 || turn->attrs.axis != 3)
            continue;
        const kr_node *neg = kr_private_producer_if(turn->inputs[0], KR_OP_NEG);
        kr_value *x = neg ? whole_of(b, turn->inputs[1], neg->inputs[0]) : NULL;
        kr_roles operands = {
            {x, cofactor(sum->inputs[!(i / 2)], x), cofactor(mul->outputs, turn->outputs)}};
        if (x && is_table_for(operands.items[KR_COSINES], x) &&
            is_table_for(operands.items[KR_SINES], x))
            return fused(b, sum, (kr_composite_attrs){.kind = KR_COMPOSITE_ROTARY}, operands);
    }
    return NULL;
}

/* concat(first cos - second sin, first sin + second cos, ...) */
static kr_value *fuse_rotation_of_pairs(kr_builder *b, const kr_node *concat)
{
    if (concat->attrs.axis != 3 || concat->input_count < 2)
        return NULL;
    const kr_node *real = concat->inputs[0]->node, *imaginary = concat->inputs[1]->node;
    if (real->op != KR_OP_SUB || imaginary->op != KR_OP_ADD || !is_private(real->outputs) ||
        !is_private(imaginary->outputs) || real->inputs[0]->node->op != KR_OP_MUL ||
        real->inputs[1]->node->op != KR_OP_MUL)
        return NULL;
    for (int i = 0; i < 8; i++) {
        const kr_value *first = real->inputs[0]->node->inputs[i & 1];
        const kr_value *second = real->inputs[1]->node->inputs[i >> 1 & 1];
        kr_value *cos = cofactor(real->inputs[0], first), *sin = cofactor(real->inputs[1], second);
        bool matches = is_table_for(cos, first) && is_table_for(sin, first) &&
                       cofactor(imaginary->inputs[i / 4], first) == sin &&
                       cofactor(imaginary->inputs[!(i / 4)], second) == cos;
        kr_roles operands = {{matches ? whole_of(b, first, second) : NULL}};
        if (!operands.items[KR_ROTATED])
            continue;
        operands.items[KR_COSINES] = kr_concat(b, KR_VALUES(cos, cos), 3);
        operands.items[KR_SINES] = kr_concat(b, KR_VALUES(sin, sin), 3);
        kr_values parts = kr_copy_inputs(b->arena, concat);
        parts.items[1] =
            fused(b, concat, (kr_composite_attrs){.kind = KR_COMPOSITE_ROTARY}, operands);
        return kr_concat(b, (kr_values){parts.count - 1, parts.items + 1}, 3);
    }
    return NULL;
}

/* ---- The pass ---- */

const kr_rule kr_norm_fusions[] = {
    KR_RULE(KR_OP_NORMALIZE, fuse_norm),
    KR_RULE(KR_OP_MUL, fuse_norm),
    KR_RULE(KR_OP_ADD, fuse_norm),
    {0},
};
const kr_rule kr_hard_sigmoid_fusions[] = {KR_RULE(KR_OP_CLAMP, fuse_hard_sigmoid), {0}};
const kr_rule kr_swish_fusions[] = {KR_RULE(KR_OP_MUL, fuse_swish), {0}};
const kr_rule kr_shuffle_fusions[] = {KR_RULE(KR_OP_RESHAPE, fuse_depth_to_space), {0}};
const kr_rule kr_rotary_fusions[] = {
    KR_RULE(KR_OP_ADD, fuse_rotation_by_halves),
    KR_RULE(KR_OP_CONCAT, fuse_rotation_of_pairs),
    {0},
};

static bool has_rules(const kr_compilation *c)
{
    const kr_rule_group *group = c->target->rules;
    while (group && group->rules && group->joins != &kr_pass_fuse_composites)
        group++;
    return group && group->rules;
}

const kr_pass kr_pass_fuse_composites = {
    .name = "fuse-composites",
    .summary = "joins the ops that the target has as one",
    .phase = KR_BACK,
    .order = KR_ORDER({KR_AFTER, &kr_pass_join_quantized, "a composite computes in float"}),
    .condition = "the target has rules for it",
    .applies = has_rules,
    .run = kr_run_rules,
};
