/* Interval arithmetic, from a value back to whatever bounds it: codes, constants, norms and
 * functions that saturate. */
#include "passes/legalize/real_ranges.h"

#include "passes/legalize/ranges.h"
#include "passes/quantize/weights.h"
#include "passes/simplify/match.h"

enum { PROOF_BUDGET = 256 }; /* values looked at */

static const kr_bounds nothing = {INFINITY, -INFINITY}, anything = {-INFINITY, INFINITY};

typedef struct proof {
    kr_builder *b;
    int budget;
} proof;

static kr_bounds bounds_of(proof *p, const kr_value *value);

static kr_bounds within(double magnitude)
{
    return (kr_bounds){-magnitude, magnitude};
}

/* The hull passes over the NaN of 0 times infinity. */
static kr_bounds product(kr_bounds x, kr_bounds y)
{
    const double corners[] = {x.low * y.low, x.low * y.high, x.high * y.low, x.high * y.high};
    kr_bounds bounds = {0, 0};
    for (int i = 0; i < KR_COUNT_OF(corners); i++)
        bounds = kr_hull(bounds, (kr_bounds){corners[i], corners[i]});
    return bounds;
}

static kr_bounds reciprocal(kr_bounds x)
{
    return x.low > 0 || x.high < 0 ? (kr_bounds){1 / x.high, 1 / x.low} : anything;
}

/* ---- Constants ---- */

static void widen_bounds(void *argument, int64_t index, const float *row, int64_t length)
{
    (void)index;
    kr_bounds *bounds = argument;
    for (int64_t i = 0; i < length; i++) {
        bounds->low = row[i] < bounds->low ? row[i] : bounds->low;
        bounds->high = row[i] > bounds->high ? row[i] : bounds->high;
    }
}

static void raise_norm(void *argument, int64_t index, const float *row, int64_t length)
{
    (void)index;
    double *greatest = argument, norm = 0;
    for (int64_t i = 0; i < length; i++)
        norm += fabsf(row[i]);
    *greatest = fmax(*greatest, norm);
}

/* ---- Sums ---- */

/* The most elements of the first operand that go into one of the result. */
static double most_terms(proof *p, const kr_node *node, kr_axes axes)
{
    kr_dim terms = kr_shape_count(p->b->dims, kr_shape_without(node->inputs[0]->shape, ~axes));
    return (double)kr_dim_range(p->b->dims, terms).high;
}

static kr_bounds layer_bounds(proof *p, const kr_node *layer)
{
    double data = kr_magnitude(bounds_of(p, layer->inputs[0])), norm = 0;
    if (!isfinite(data) || !kr_has_constant_weights(layer))
        return anything;
    kr_arena scratch = {p->b->ctx};
    kr_visit_rows(scratch.ctx, kr_weight_rows(&scratch, layer, kr_constant_of(layer->inputs[1])),
                  raise_norm, &norm);
    kr_arena_clear(&scratch);
    return within(data * norm + kr_magnitude(bounds_of(p, layer->inputs[2])));
}

static kr_bounds matmul_bounds(proof *p, const kr_node *node)
{
    int axis = kr_rank(node->inputs[0]) - 1 - node->attrs.matmul.transpose_lhs;
    kr_bounds left = bounds_of(p, node->inputs[0]);
    kr_bounds each = product(left, bounds_of(p, node->inputs[1]));
    return product(each, (kr_bounds){0, most_terms(p, node, KR_AXIS(axis))});
}

/* If the node is x rsqrt(mean(x^2) + e), however great x is: the most terms in that mean. Else 0.
 */
static double normalized_terms(proof *p, const kr_node *node, int side)
{
    const kr_node *root = kr_producer_if(node->inputs[side], KR_OP_RSQRT);
    const kr_node *sum = root ? kr_producer_if(root->inputs[0], KR_OP_ADD) : NULL;
    double epsilon, terms = 1;
    if (!sum || !kr_splat_of(p->b, sum->inputs[1], &epsilon) || !(epsilon > 0))
        return 0;
    const kr_node *inner = sum->inputs[0]->node;
    for (; inner->op == KR_OP_REDUCE_MEAN; inner = inner->inputs[0]->node)
        terms *= most_terms(p, inner, inner->attrs.axes);
    const kr_value *x = node->inputs[1 - side];
    return inner->op == KR_OP_MUL && inner->inputs[0] == x && inner->inputs[1] == x ? terms : 0;
}

/* ---- Elementwise ---- */

static kr_bounds unary_bounds(const kr_node *node, kr_bounds x)
{
    switch (node->op) {
    case KR_OP_ABS: return (kr_bounds){0, kr_magnitude(x)};
    case KR_OP_NEG: return (kr_bounds){-x.high, -x.low};
    case KR_OP_FLOOR:
    case KR_OP_CEIL:
    case KR_OP_ROUND: return (kr_bounds){floor(x.low), ceil(x.high)};
    case KR_OP_SQRT: return (kr_bounds){sqrt(fmax(x.low, 0)), sqrt(fmax(x.high, 0))};
    case KR_OP_RSQRT: return x.low > 0 ? (kr_bounds){0, 1 / sqrt(x.low)} : anything;
    case KR_OP_EXP: return (kr_bounds){exp(x.low), exp(x.high)};
    case KR_OP_LOG: return x.low > 0 ? (kr_bounds){log(x.low), log(x.high)} : anything;
    case KR_OP_GELU:
    case KR_OP_GELU_TANH:
    case KR_OP_HARD_SWISH:
    case KR_OP_ELU: return (kr_bounds){-1, fmax(x.high, 0)};
    case KR_OP_CLAMP: return kr_confine(x, node->attrs.bounds);
    default: return anything;
    }
}

static kr_bounds binary_bounds(proof *p, const kr_node *node)
{
    for (int side = 0; side < 2 && node->op == KR_OP_MUL; side++) {
        double terms = normalized_terms(p, node, side);
        if (terms > 0)
            return within(sqrt(terms));
    }
    kr_bounds x = bounds_of(p, node->inputs[0]);
    if (node->op == KR_OP_MUL && node->inputs[0] == node->inputs[1])
        return (kr_bounds){0, product(x, x).high};
    kr_bounds y = bounds_of(p, node->inputs[1]);
    switch (node->op) {
    case KR_OP_ADD: return (kr_bounds){x.low + y.low, x.high + y.high};
    case KR_OP_SUB: return (kr_bounds){x.low - y.high, x.high - y.low};
    case KR_OP_MUL: return product(x, y);
    case KR_OP_DIV: return product(x, reciprocal(y));
    case KR_OP_MIN: return (kr_bounds){fmin(x.low, y.low), fmin(x.high, y.high)};
    case KR_OP_MAX: return (kr_bounds){fmax(x.low, y.low), fmax(x.high, y.high)};
    case KR_OP_PRELU: return kr_hull(x, product(x, y));
    default: return anything;
    }
}

/* ---- Any op ---- */

static kr_bounds operand_bounds(proof *p, const kr_node *node)
{
    kr_bounds bounds = nothing;
    for (int i = 0; i < node->input_count; i++)
        if (kr_is_data_operand(node->op, i))
            bounds = kr_hull(bounds, bounds_of(p, node->inputs[i]));
    return bounds;
}

static kr_bounds unclamped_bounds(proof *p, const kr_node *node)
{
    kr_bounds bounds = nothing;
    switch (node->op) {
    case KR_OP_CONSTANT:
        kr_visit_rows(p->b->ctx, node->attrs.constant, widen_bounds, &bounds);
        return bounds;
    case KR_OP_DEQUANTIZE:
        return kr_encoding_of(node).scale ? kr_encoding_bounds(kr_encoding_of(node)) : anything;
    case KR_OP_CAST: return kr_integer_bounds(p->b, node->inputs[0]);
    case KR_OP_SIGN:
    case KR_OP_SIN:
    case KR_OP_COS:
    case KR_OP_TANH:
    case KR_OP_ERF: return within(1);
    case KR_OP_SIGMOID:
    case KR_OP_SOFTMAX: return (kr_bounds){0, 1};
    case KR_OP_DENSE:
    case KR_OP_CONV:
    case KR_OP_CONV_TRANSPOSE: return layer_bounds(p, node);
    case KR_OP_MATMUL: return matmul_bounds(p, node);
    case KR_OP_REDUCE_SUM:
        return product(bounds_of(p, node->inputs[0]),
                       (kr_bounds){0, most_terms(p, node, node->attrs.axes)});
    case KR_OP_BARRIER:
    case KR_OP_REDUCE_MEAN:
    case KR_OP_REDUCE_MIN:
    case KR_OP_REDUCE_MAX:
    case KR_OP_MAX_POOL:
    case KR_OP_AVERAGE_POOL: return bounds_of(p, node->inputs[0]);
    case KR_OP_RESIZE:
        return node->attrs.resize.filter == KR_CUBIC || node->attrs.resize.grid == KR_GRID_CROP
                   ? anything
                   : bounds_of(p, node->inputs[0]);
    default: break;
    }
    if (kr_op_is(node->op, KR_MOVES_DATA))
        return operand_bounds(p, node);
    if (!kr_op_is(node->op, KR_ELEMENTWISE))
        return anything;
    return node->input_count == 1 ? unary_bounds(node, bounds_of(p, node->inputs[0]))
                                  : binary_bounds(p, node);
}

static kr_bounds bounds_of(proof *p, const kr_value *value)
{
    if (value->dtype != KR_F32 || (!kr_constant_of(value) && --p->budget < 0))
        return anything;
    kr_bounds bounds = unclamped_bounds(p, value->node);
    if (!(bounds.low <= bounds.high))
        bounds = anything;
    return value->node->activation ? kr_confine(bounds, *value->node->activation) : bounds;
}

kr_bounds kr_real_bounds(kr_builder *b, const kr_value *value)
{
    return bounds_of(&(proof){b, PROOF_BUDGET}, value);
}
