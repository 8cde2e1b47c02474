/* Masks: constants such as -3.4e38, which are added to scores or selected in their place.
 *
 * In float16 they are infinite, so 0 times one is NaN. And even in float32, the softmax of LiteRT's
 * GPU kernels (seen in 2.4.1) is NaN for a row that starts with four minus infinities.
 *
 * So a masked tensor is computed as two: the `rest`, without the masks, and a `depth`, in which
 * each mask is a modest number that grows with its exponent. The depth is as small as the masks,
 * and often constant. Where it is not 0, it replaces the rest. As in float32, a mask then swallows
 * the score, two masks hide more than one, and twice the least float is minus infinity. */
#include <float.h>

#include "passes/half/half.h"
#include "passes/legalize/real_ranges.h"
#include "passes/quantize/weights.h"

enum {
    SEARCH_BUDGET = 256, /* values looked at */
    DEPTH_PER_OCTAVE = 64,
    INFINITE_DEPTH = 2 * FLT_MAX_EXP * DEPTH_PER_OCTAVE,
    SHALLOWEST = 1 << 14, /* a masked element lies this much further out than its depth */
};

typedef struct splitter {
    kr_builder *b;
    double unit; /* of all the numbers here: 1, or in float32 what fills its range alike */
    int budget;
    bool has_finite_mask;
} splitter;

/* Either may be NULL, for 0, or have axes of size 1 that the tensor has not. */
typedef struct parts {
    kr_value *rest, *depth;
} parts;

static splitter splitter_for(kr_builder *b)
{
    return (splitter){b, b->module->rounding.computes_in_half ? 1 : 0x1p112, SEARCH_BUDGET};
}

/* ---- Splitting ---- */

static parts split(splitter *s, kr_value *x);

static double depth_of(const splitter *s, double number)
{
    if (!(fabs(number) > KR_HALF_MAX * s->unit))
        return 0;
    double depth = isinf(number) ? INFINITE_DEPTH : ceil(log2(fabs(number))) * DEPTH_PER_OCTAVE;
    return copysign(depth * s->unit, number);
}

static parts split_constant(splitter *s, kr_value *x)
{
    kr_builder *b = s->b;
    if (!depth_of(s, kr_magnitude(kr_constant_extremes(b->ctx, kr_constant_of(x)))))
        return (parts){x};
    kr_arena scratch = {b->ctx};
    int64_t count = kr_static_count(x->shape);
    double *rests =
        KR_COPY(&scratch, double, kr_constant_reals(&scratch, kr_constant_of(x)), count);
    double *depths = KR_NEW(&scratch, double, count);
    bool has_rest = false;
    for (int64_t i = 0; i < count; i++) {
        depths[i] = depth_of(s, rests[i]);
        s->has_finite_mask |= depths[i] && isfinite(rests[i]);
        rests[i] = depths[i] ? 0 : rests[i];
        has_rest |= rests[i] != 0;
    }
    parts p = {has_rest ? kr_reals(b, KR_F32, x->shape, rests) : NULL};
    p.depth = kr_reals(b, KR_F32, x->shape, depths);
    kr_arena_clear(&scratch);
    return p;
}

static kr_value *combine(kr_builder *b, kr_op op, kr_value *x, kr_value *y)
{
    return !y ? x : x ? kr_binary(b, op, x, y) : op == KR_OP_ADD ? y : kr_unary(b, KR_OP_NEG, y);
}

static parts split_sum(splitter *s, const kr_node *node)
{
    parts x = node->op == KR_OP_NEG ? (parts){0} : split(s, node->inputs[0]);
    parts y = split(s, node->inputs[node->input_count - 1]);
    if (!x.depth && !y.depth)
        return (parts){node->outputs};
    kr_value *rest = combine(s->b, node->op, x.rest, y.rest);
    return (parts){rest, combine(s->b, node->op, x.depth, y.depth)};
}

static parts split_product(splitter *s, const kr_node *node)
{
    double factor;
    if (kr_splat_of(s->b, node->inputs[1], &factor) && fabs(factor) < KR_LEAST_MASK_FACTOR &&
        depth_of(s, factor))
        return (parts){node->outputs};
    for (int side = 0; side < (node->op == KR_OP_MUL ? 2 : 1); side++) {
        parts p = split(s, node->inputs[side]);
        if (!p.depth)
            continue;
        p.rest = p.rest ? kr_binary(s->b, node->op, p.rest, node->inputs[1 - side]) : NULL;
        p.depth = kr_binary(s->b, node->op, p.depth, node->inputs[1 - side]);
        return p;
    }
    return (parts){node->outputs};
}

/* A clamp to the least float keeps a sum of masks finite. */
static parts split_clamp(splitter *s, const kr_node *node)
{
    kr_bounds bounds = {depth_of(s, node->attrs.bounds.low), depth_of(s, node->attrs.bounds.high)};
    parts p = bounds.low < 0 && bounds.high > 0 ? split(s, node->inputs[0]) : (parts){0};
    if (!p.depth)
        return (parts){node->outputs};
    return (parts){p.rest, kr_clamp(s->b, p.depth, bounds.low, bounds.high)};
}

/* The node again, with one of the parts of each operand. */
static kr_value *rebuild(kr_builder *b, const kr_node *node, kr_values operands)
{
    for (int i = 0; i < operands.count; i++) {
        kr_value *x = operands.items[i] ? operands.items[i] : kr_scalar(b, KR_F32, 0);
        kr_shape shape = node->inputs[i]->shape;
        operands.items[i] = kr_op_is(node->op, KR_ELEMENTWISE) ? kr_with_rank(b, x, shape.rank)
                                                               : kr_broadcast(b, x, shape);
    }
    return kr_build(b, node->op, operands, &node->attrs);
}

/* Of an op that moves data, or takes the lesser or greater of two masks. */
static parts split_choice(splitter *s, const kr_node *node)
{
    kr_builder *b = s->b;
    kr_values rests = kr_copy_inputs(b->arena, node), depths = kr_copy_inputs(b->arena, node);
    bool has_rest = false, has_depth = false;
    for (int i = 0; i < node->input_count; i++) {
        if (!kr_is_data_operand(node->op, i))
            continue;
        parts p = split(s, node->inputs[i]);
        has_rest |= p.rest && !kr_is_splat(b, p.rest, 0);
        has_depth |= p.depth != NULL;
        rests.items[i] = p.rest;
        depths.items[i] = p.depth;
    }
    if (!has_depth || (has_rest && !kr_op_is(node->op, KR_MOVES_DATA)))
        return (parts){node->outputs};
    for (int i = 1; node->op == KR_OP_SELECT && i <= 2; i++)
        if (!rests.items[i] && kr_splat_of(b, node->inputs[i], &(double){0}))
            rests.items[i] = rests.items[3 - i]; /* any will do under a mask */
    kr_value *rest = has_rest ? rebuild(b, node, rests) : NULL;
    return (parts){rest, rebuild(b, node, depths)};
}

/* It builds nothing if there is no mask. */
static parts split(splitter *s, kr_value *x)
{
    if (x->dtype != KR_F32 || !kr_shape_is_static(x->shape) || --s->budget < 0)
        return (parts){x};
    switch (x->node->op) {
    case KR_OP_CONSTANT: return split_constant(s, x);
    case KR_OP_ADD:
    case KR_OP_SUB:
    case KR_OP_NEG: return split_sum(s, x->node);
    case KR_OP_MUL:
    case KR_OP_DIV: return split_product(s, x->node);
    case KR_OP_CLAMP: return split_clamp(s, x->node);
    case KR_OP_MIN:
    case KR_OP_MAX: return split_choice(s, x->node);
    default: return kr_op_is(x->node->op, KR_MOVES_DATA) ? split_choice(s, x->node) : (parts){x};
    }
}

/* ---- Joining ---- */

/* The rest, but where the depth has this sign. */
static kr_value *overrule(const splitter *s, parts p, double sign)
{
    kr_builder *b = s->b;
    double deepest = INFINITE_DEPTH * s->unit;
    kr_value *level =
        kr_binary_scalar(b, sign < 0 ? KR_OP_MAX : KR_OP_MIN, p.depth, sign * deepest);
    level = kr_offset(b, level, sign * SHALLOWEST * s->unit);
    kr_value *is_masked = sign < 0 ? kr_binary_scalar(b, KR_OP_LESS, p.depth, 0)
                                   : kr_scalar_binary(b, KR_OP_LESS, 0, p.depth);
    level = kr_select(b, is_masked, level, kr_scalar(b, KR_F32, -sign * KR_HALF_MAX * s->unit));
    return kr_binary(b, sign < 0 ? KR_OP_MIN : KR_OP_MAX, p.rest, level);
}

static kr_value *join(const splitter *s, parts p, kr_shape shape)
{
    kr_bounds depths = p.depth ? kr_real_bounds(s->b, p.depth) : (kr_bounds){0, 0};
    p.rest = p.rest ? p.rest : kr_scalar(s->b, KR_F32, 0);
    p.rest = depths.low < 0 ? overrule(s, p, -1) : p.rest;
    p.rest = depths.high > 0 ? overrule(s, p, 1) : p.rest;
    return kr_broadcast(s->b, p.rest, shape);
}

/* ---- Readers ---- */

/* How far down lesser masks may take x. An input that is added may be a mask of any size. */
static double reach_of_masks(splitter *s, const kr_value *x, bool is_term)
{
    const kr_node *node = x->node;
    if (x->dtype != KR_F32 || --s->budget < 0)
        return 0;
    if (node->op == KR_OP_PARAMETER)
        return is_term ? INFINITY : 0;
    if (node->op == KR_OP_CONSTANT)
        return kr_constant_peak(s->b->ctx, x);
    if (node->op == KR_OP_MUL)
        return kr_constant_peak(s->b->ctx, node->inputs[1]) *
               fmax(reach_of_masks(s, node->inputs[0], false), 1);
    bool adds = node->op == KR_OP_ADD || node->op == KR_OP_SUB;
    double reach = 0;
    for (int i = 0; i < node->input_count && (adds || kr_op_is(node->op, KR_MOVES_DATA)); i++) {
        double own = reach_of_masks(s, node->inputs[i], is_term || adds);
        reach = adds ? reach + own : fmax(reach, own);
    }
    return reach;
}

/* A row that is all minus infinity would be NaN. A model that tests for that is told by the depth.
 */
static void answer_nan_tests(const splitter *s, const kr_node *softmax, kr_value *depth)
{
    kr_builder *b = s->b;
    KR_FOR_USES (use, softmax->outputs) {
        kr_node *test = use->user;
        if ((test->op != KR_OP_EQUAL && test->op != KR_OP_NOT_EQUAL) ||
            test->inputs[0] != test->inputs[1] || kr_use_index(use) != 0)
            continue;
        double deepest = -INFINITE_DEPTH * s->unit;
        kr_value *top = kr_with_rank(b, depth, kr_rank(test->outputs));
        top = kr_reduce(b, KR_OP_REDUCE_MAX, top, KR_AXIS(softmax->attrs.axis));
        top = kr_broadcast(b, top, test->outputs->shape);
        kr_replace_uses(b->module, test->outputs,
                        test->op == KR_OP_EQUAL
                            ? kr_scalar_binary(b, KR_OP_LESS, deepest, top)
                            : kr_binary_scalar(b, KR_OP_LESS_EQUAL, top, deepest));
    }
}

static kr_value *bound_softmax_masks(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0];
    splitter s = splitter_for(b);
    parts p = split(&s, x);
    s.budget = SEARCH_BUDGET;
    if (p.rest && reach_of_masks(&s, p.rest, false) > KR_SAFE_PEAK * s.unit)
        p.rest = kr_clamp(b, p.rest, -KR_HALF_MAX * s.unit, INFINITY);
    if (!p.depth && p.rest == x)
        return NULL;
    if (p.depth)
        answer_nan_tests(&s, node, p.depth);
    return kr_softmax(b, node->op, join(&s, p, x->shape), node->attrs.axis);
}

/* Whether the result is the same for any mask of this depth's sign, unless all that goes into it
 * is masked. */
static bool absorbs(kr_builder *b, const kr_node *node, const kr_value *depth)
{
    switch (node->op) {
    case KR_OP_REDUCE_MAX:
    case KR_OP_MAX_POOL:
    case KR_OP_TOP_K: return kr_real_bounds(b, depth).low < 0;
    case KR_OP_REDUCE_MIN: return kr_real_bounds(b, depth).high > 0;
    default: return true;
    }
}

/* Infinities alone need no help here. The two sides of a comparison are bounded alike. */
static kr_value *bound_masks(kr_builder *b, const kr_node *node)
{
    if (!b->module->rounding.computes_in_half)
        return NULL;
    splitter s = splitter_for(b);
    parts operands[2];
    bool is_needed = false;
    for (int i = 0; i < node->input_count; i++) {
        s.has_finite_mask = false;
        operands[i] = split(&s, node->inputs[i]);
        is_needed |= operands[i].depth && s.has_finite_mask && !kr_constant_of(node->inputs[i]) &&
                     absorbs(b, node, operands[i].depth);
    }
    if (!is_needed)
        return NULL;
    kr_values inputs = kr_copy_inputs(b->arena, node);
    for (int i = 0; i < inputs.count; i++)
        inputs.items[i] = join(&s, operands[i], inputs.items[i]->shape);
    return kr_recast_results(b, node, kr_build_all(b, node->op, inputs, &node->attrs));
}

const kr_rule kr_mask_rules[] = {
    KR_RULE(KR_OP_SOFTMAX, bound_softmax_masks),
    KR_RULE(KR_OP_EXP, bound_masks),
    KR_RULE(KR_OP_SIGMOID, bound_masks),
    KR_RULE(KR_OP_TANH, bound_masks),
    KR_RULE(KR_OP_REDUCE_MAX, bound_masks),
    KR_RULE(KR_OP_REDUCE_MIN, bound_masks),
    KR_RULE(KR_OP_ARG_MAX, bound_masks),
    KR_RULE(KR_OP_ARG_MIN, bound_masks),
    KR_RULE(KR_OP_MAX_POOL, bound_masks),
    KR_RULE(KR_OP_TOP_K, bound_masks),
    KR_RULE(KR_OP_EQUAL, bound_masks),
    KR_RULE(KR_OP_NOT_EQUAL, bound_masks),
    KR_RULE(KR_OP_LESS, bound_masks),
    KR_RULE(KR_OP_LESS_EQUAL, bound_masks),
    {0},
};
