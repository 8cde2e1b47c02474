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
