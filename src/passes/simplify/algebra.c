/* Small identities of elementwise ops and of indexing. */
#include <math.h>

#include "passes/legalize/ranges.h"
#include "passes/simplify/match.h"
#include "passes/simplify/rules.h"

/* max(x, c) = clamp(x, c, inf), and likewise min. */
static kr_value *bound_as_clamp(kr_builder *b, const kr_node *node)
{
    double bound;
    if (!kr_is_float(node->outputs->dtype) || !kr_scalar_operand(b, node, &bound))
        return NULL;
    return node->op == KR_OP_MAX ? kr_clamp(b, node->inputs[0], bound, INFINITY)
                                 : kr_clamp(b, node->inputs[0], -INFINITY, bound);
}

/* Small whole powers are products, and half powers are roots. */
static kr_value *expand_power(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0];
    double exponent;
    if (!kr_scalar_operand(b, node, &exponent))
        return NULL;
    if (exponent == 2 || exponent == 3 || exponent == 4) {
        kr_value *square = kr_mul(b, x, x);
        return exponent == 2 ? square : kr_mul(b, square, exponent == 3 ? x : square);
    }
    if (!kr_is_float(x->dtype))
        return NULL;
    if (exponent == -1)
        return kr_scalar_binary(b, KR_OP_DIV, 1, x);
    return fabs(exponent) == 0.5 ? kr_unary(b, exponent > 0 ? KR_OP_SQRT : KR_OP_RSQRT, x) : NULL;
}

/* Exporters test that positions are not negative. */
static kr_value *decide_comparison(kr_builder *b, const kr_node *node)
{
    const double exact = 0x1p53;
    if (!kr_dtype_in(node->inputs[0]->dtype, KR_INDICES))
        return NULL;
    kr_bounds x = kr_integer_bounds(b, node->inputs[0]), y = kr_integer_bounds(b, node->inputs[1]);
    int gap = node->op == KR_OP_LESS;
    bool holds = fabs(x.high) < exact && x.high + gap <= y.low;
    bool fails = fabs(x.low) < exact && x.low + gap > y.high;
    return holds || fails ? kr_full(b, KR_BOOL, node->outputs->shape, holds) : NULL;
}

/* f(broadcast(x), y) = broadcast(f(x, y)), and the outer one often does nothing. Terminates because
 * broadcasts only move toward the results. */
static kr_value *sink_broadcast(kr_builder *b, const kr_node *node)
{
    kr_value *operands[3];
    bool found = false;
    for (int i = 0; i < node->input_count; i++) {
        const kr_node *broadcast = kr_producer_if(node->inputs[i], KR_OP_BROADCAST);
        operands[i] = broadcast ? broadcast->inputs[0] : node->inputs[i];
        found |= broadcast != NULL;
    }
    if (!found)
        return NULL;
    kr_value *small = kr_build(b, node->op, (kr_values){node->input_count, operands}, &node->attrs);
    return kr_broadcast(b, small, node->outputs->shape);
}

/* Whether `next` continues where `slice` ends along the axis, and is like it along the others. */
static bool continues(kr_dims *dims, const kr_node *slice, const kr_node *next, int axis)
{
    if (!slice || !next || slice->inputs[0] != next->inputs[0] ||
        slice->attrs.slice.step.dims[axis] != 1)
        return false;
    kr_shape start = slice->attrs.slice.start;
    start.dims[axis] = kr_dim_add(dims, start.dims[axis], kr_size(slice->outputs, axis));
    return kr_shape_equal(start, next->attrs.slice.start) &&
           kr_shape_equal(slice->attrs.slice.step, next->attrs.slice.step);
}

/* concat(x[a:b], x[b:c]) = x[a:c] */
static kr_value *rejoin_slices(kr_builder *b, const kr_node *node)
{
    int axis = node->attrs.axis;
    kr_values parts = {0, KR_NEW(b->arena, kr_value *, node->input_count)};
    for (int i = 0; i < node->input_count; i++) {
        const kr_node *last =
            parts.count ? kr_producer_if(parts.items[parts.count - 1], KR_OP_SLICE) : NULL;
        if (!continues(b->dims, last, kr_producer_if(node->inputs[i], KR_OP_SLICE), axis)) {
            parts.items[parts.count++] = node->inputs[i];
            continue;
        }
        kr_shape size = last->outputs->shape;
        size.dims[axis] = kr_dim_add(b->dims, size.dims[axis], kr_size(node->inputs[i], axis));
        parts.items[parts.count - 1] =
            kr_slice(b, last->inputs[0], last->attrs.slice.start, size, last->attrs.slice.step);
    }
    return parts.count < node->input_count ? kr_concat(b, parts, axis) : NULL;
}

const kr_rule kr_algebra_rules[] = {
    KR_RULE(KR_OP_CONCAT, rejoin_slices),        KR_RULE(KR_OP_MAX, bound_as_clamp),
    KR_RULE(KR_OP_MIN, bound_as_clamp),          KR_RULE(KR_OP_POW, expand_power),
    KR_RULE(KR_OP_LESS, decide_comparison),      KR_RULE(KR_OP_LESS_EQUAL, decide_comparison),
    KR_RULE(KR_ANY_ELEMENTWISE, sink_broadcast), {0},
};
