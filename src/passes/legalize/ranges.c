/* Interval arithmetic in doubles, which is exact for the bounds that anyone asks about. */
#include "passes/legalize/ranges.h"

#include <math.h>

#include "ir/promise.h"

enum { PROOF_BUDGET = 64, MAX_SCAN = 1 << 16 }; /* values, and elements of one, looked at */

static const kr_bounds nothing = {INFINITY, -INFINITY}, anything = {-INFINITY, INFINITY};

static kr_bounds bounds_of(kr_builder *b, const kr_value *value, int *budget);

static kr_bounds hull(kr_bounds x, kr_bounds y)
{
    return (kr_bounds){fmin(x.low, y.low), fmax(x.high, y.high)};
}

static double magnitude(kr_bounds x)
{
    return fmax(-x.low, x.high);
}

static kr_bounds element_bounds(kr_builder *b, const kr_constant *c, bool are_dims)
{
    if (kr_static_count(c->shape) > MAX_SCAN)
        return anything;
    kr_arena scratch = {b->ctx};
    const int64_t *elements = kr_constant_ints(&scratch, c);
    kr_bounds bounds = nothing;
    for (int64_t i = 0; i < kr_static_count(c->shape); i++) {
        kr_range range =
            are_dims ? kr_dim_range(b->dims, elements[i]) : (kr_range){elements[i], elements[i]};
        bounds = hull(bounds, (kr_bounds){(double)range.low, (double)range.high});
    }
    kr_arena_clear(&scratch);
    return bounds;
}

static kr_bounds operand_bounds(kr_builder *b, const kr_node *node, int *budget)
{
    kr_bounds bounds = nothing;
    for (int i = 0; i < node->input_count; i++)
        if (kr_is_data_operand(node->op, i))
            bounds = hull(bounds, bounds_of(b, node->inputs[i], budget));
    return bounds;
}

static kr_bounds bitwise_bounds(kr_op op, kr_bounds x, kr_bounds y)
{
    if (op == KR_OP_AND && (x.low >= 0 || y.low >= 0))
        return (kr_bounds){0, fmin(x.low >= 0 ? x.high : INFINITY, y.low >= 0 ? y.high : INFINITY)};
    int bits;
    frexp(fmax(magnitude(x), magnitude(y)), &bits);
    double most = ldexp(1, bits) - 1;
    return (kr_bounds){x.low >= 0 && y.low >= 0 ? 0 : -most - 1, most};
}

kr_bounds kr_binary_bounds(kr_op op, kr_bounds x, kr_bounds y)
{
    bool natural = x.low >= 0 && y.low >= 0;
    double most;
    switch (op) {
    case KR_OP_ADD: return (kr_bounds){x.low + y.low, x.high + y.high};
    case KR_OP_SUB: return (kr_bounds){x.low - y.high, x.high - y.low};
    case KR_OP_MIN: return (kr_bounds){fmin(x.low, y.low), fmin(x.high, y.high)};
    case KR_OP_MAX: return (kr_bounds){fmax(x.low, y.low), fmax(x.high, y.high)};
    case KR_OP_MOD: return hull(y, (kr_bounds){0, 0});
    case KR_OP_AND:
    case KR_OP_OR:
    case KR_OP_XOR: return bitwise_bounds(op, x, y);
    case KR_OP_MUL: most = magnitude(x) * magnitude(y); break;
    case KR_OP_DIV: most = magnitude(x) / (y.low > 0 ? y.low : y.high < 0 ? -y.high : 1); break;
    case KR_OP_REM: most = fmin(magnitude(x), magnitude(y)); break;
    default: return anything;
    }
    return (kr_bounds){natural ? 0 : -most, most};
}

/* As if nothing wrapped. */
static kr_bounds unwrapped_bounds(kr_builder *b, const kr_node *node, int *budget)
{
    if (node->op == KR_OP_CONSTANT)
        return element_bounds(b, node->attrs.constant, false);
    if (node->op == KR_OP_DIMS)
        return element_bounds(b, node->attrs.dims.elements, true);
    if (node->op == KR_OP_NONZERO)
        return (kr_bounds){0, KR_MAX_SIZE - 1};
    if (node->op == KR_OP_CAST || kr_op_is(node->op, KR_MOVES_DATA) ||
        (node->op == KR_OP_RESIZE && node->attrs.resize.filter == KR_NEAREST))
        return operand_bounds(b, node, budget);
    if (!kr_op_is(node->op, KR_ELEMENTWISE) || node->input_count != 2)
        return anything;
    kr_bounds left = bounds_of(b, node->inputs[0], budget);
    return kr_binary_bounds(node->op, left, bounds_of(b, node->inputs[1], budget));
}

static kr_bounds bounds_of(kr_builder *b, const kr_value *value, int *budget)
{
    kr_bounds type = {kr_dtype_lowest(value->dtype), kr_dtype_highest(value->dtype)};
    kr_op op = value->node->op;
    if (op == KR_OP_BARRIER)
        return bounds_of(b, value->node->inputs[0], budget);
    if (!kr_dtype_in(value->dtype, KR_INTEGERS) || --*budget < 0)
        return type;
    if (op == KR_OP_PARAMETER)
        return kr_promised_bounds(b->module, value, type);
    if (op == KR_OP_ARG_MIN || op == KR_OP_ARG_MAX) {
        kr_dim size = kr_size(value->node->inputs[0], value->node->attrs.axis);
        return (kr_bounds){0, fmin((double)kr_dim_range(b->dims, size).high, KR_MAX_SIZE) - 1};
    }
    if (op == KR_OP_IOTA)
        return (kr_bounds){
            0, fmin((double)kr_dim_range(b->dims, kr_size(value, 0)).high, KR_MAX_SIZE) - 1};
    if (op == KR_OP_TOP_K && value != value->node->outputs)
        return (kr_bounds){0, KR_MAX_SIZE - 1};
    kr_bounds bounds = unwrapped_bounds(b, value->node, budget);
    bool exact = magnitude(bounds) < 0x1p53 || op == KR_OP_MIN || op == KR_OP_MAX;
    return exact && bounds.low >= type.low && bounds.high <= type.high ? bounds : type;
}

kr_bounds kr_integer_bounds(kr_builder *b, const kr_value *value)
{
    return bounds_of(b, value, &(int){PROOF_BUDGET});
}

bool kr_operands_within(kr_builder *b, const kr_node *node, double limit)
{
    return magnitude(operand_bounds(b, node, &(int){PROOF_BUDGET})) < limit;
}

bool kr_is_within(kr_builder *b, const kr_value *value, double limit)
{
    return magnitude(bounds_of(b, value, &(int){PROOF_BUDGET})) < limit;
}

bool kr_fits_dtype(kr_builder *b, const kr_value *value, kr_dtype dtype)
{
    kr_bounds bounds = bounds_of(b, value, &(int){PROOF_BUDGET});
    return bounds.low >= kr_dtype_lowest(dtype) && bounds.high <= kr_dtype_highest(dtype);
}
