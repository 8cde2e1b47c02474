/* Ops on each element, whose operands broadcast as in NumPy. */
#include <math.h>

#include "trace/op.h"

static kr_value *lower_unary(kr_builder *b, kr_op_call *call)
{
    return kr_unary(b, call->op->variant, kr_data(call, 0));
}

static kr_value *lower_relu(kr_builder *b, kr_op_call *call)
{
    return kr_clamp(b, kr_data(call, 0), 0, INFINITY);
}

static kr_value *lower_silu(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0);
    return kr_mul(b, x, kr_unary(b, KR_OP_SIGMOID, x));
}

static kr_value *lower_cast(kr_builder *b, kr_op_call *call)
{
    return kr_cast(b, kr_data(call, 0), kr_given_dtype(kr_given_at(call, 1), KR_ANY_DTYPE));
}

static kr_value *lower_binary(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0);
    return kr_binary(b, call->op->variant, x, kr_data(call, 1));
}

static kr_value *lower_mirrored(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0);
    return kr_binary(b, call->op->variant, kr_data(call, 1), x);
}

/* The core's division truncates, which is one too many wherever the two remainders differ. */
static kr_value *lower_floor_divide(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0), *y = kr_data(call, 1);
    if (kr_is_float(call->dtype))
        return kr_unary(b, KR_OP_FLOOR, kr_div(b, x, y));
    if (!kr_rank(x) && !kr_rank(y) && kr_dim_elements(b, x) && kr_dim_elements(b, y)) {
        kr_dim size = kr_element_as_dim(b, x, 0);
        return kr_dim_scalar(b, call->dtype,
                             kr_dim_floor_div(b->dims, size, kr_element_as_dim(b, y, 0)));
    }
    b->reason = "round the quotient down";
    kr_value *quotient = kr_div(b, x, y);
    kr_value *left = kr_sub(b, x, kr_mul(b, quotient, y));
    kr_value *too_high = kr_binary(b, KR_OP_NOT_EQUAL, left, kr_binary(b, KR_OP_MOD, x, y));
    return kr_sub(b, quotient, kr_cast(b, too_high, call->dtype));
}

static kr_value *lower_where(kr_builder *b, kr_op_call *call)
{
    kr_value *condition = kr_given_tensor(kr_given_at(call, 0), KR_ONLY(KR_BOOL));
    kr_value *then = kr_data(call, 1);
    return kr_select(b, condition, then, kr_data(call, 2));
}

static kr_value *lower_masked_fill(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0), *mask = kr_given_tensor(kr_given_at(call, 1), KR_ONLY(KR_BOOL));
    return kr_select(b, mask, kr_data(call, 2), x);
}

static const kr_op_parameter one[] = {{"input", KR_DATA}, {0}};
static const kr_op_parameter two[] = {{"input", KR_DATA}, {"other", KR_DATA}, {0}};

#define FLOATS KR_TRACE_FLOATS
#define NUMBERS KR_TRACE_NUMBERS
#define SIGNED (KR_TRACE_NUMBERS & ~KR_UNSIGNED)
#define BOOL KR_ONLY(KR_BOOL)

const kr_tensor_op kr_elementwise_ops[] = {
    {"abs", lower_unary, KR_OP_ABS, SIGNED, one, "The magnitude."},
    {"negative", lower_unary, KR_OP_NEG, SIGNED, one, "`-input`."},
    {"floor", lower_unary, KR_OP_FLOOR, FLOATS, one, "Rounds down."},
    {"ceil", lower_unary, KR_OP_CEIL, FLOATS, one, "Rounds up."},
    {"round", lower_unary, KR_OP_ROUND, FLOATS, one, "Rounds halves to even."},
    {"exp", lower_unary, KR_OP_EXP, FLOATS, one, "The exponential."},
    {"log", lower_unary, KR_OP_LOG, FLOATS, one, "The natural logarithm."},
    {"sqrt", lower_unary, KR_OP_SQRT, FLOATS, one, "The square root."},
    {"rsqrt", lower_unary, KR_OP_RSQRT, FLOATS, one, "1 over the square root."},
    {"sin", lower_unary, KR_OP_SIN, FLOATS, one, "The sine."},
    {"cos", lower_unary, KR_OP_COS, FLOATS, one, "The cosine."},
    {"tanh", lower_unary, KR_OP_TANH, FLOATS, one, "The hyperbolic tangent."},
    {"sigmoid", lower_unary, KR_OP_SIGMOID, FLOATS, one, "`1 / (1 + exp(-input))`."},
    {"relu", lower_relu, 0, SIGNED, one, "`maximum(input, 0)`."},
    {"silu", lower_silu, 0, FLOATS, one, "`input * sigmoid(input)`."},
    {"gelu", lower_unary, KR_OP_GELU_TANH, FLOATS, one, "GELU in its tanh form."},
    {"logical_not", lower_unary, KR_OP_NOT, BOOL, one, "`~input`."},
    {"cast", lower_cast, 0, KR_ANY_DTYPE, KR_PARAMETERS({"input", KR_DATA}, {"dtype"}),
     "Converts to any dtype. A float is truncated to an integer; all but 0 is true."},

    {"add", lower_binary, KR_OP_ADD, NUMBERS, two, "`input + other`. Integers wrap."},
    {"subtract", lower_binary, KR_OP_SUB, NUMBERS, two, "`input - other`."},
    {"multiply", lower_binary, KR_OP_MUL, NUMBERS, two, "`input * other`."},
    {"divide", lower_binary, KR_OP_DIV, FLOATS, two, "`input / other`."},
    {"floor_divide", lower_floor_divide, 0, NUMBERS, two, "`input // other`, rounded down."},
    {"remainder", lower_binary, KR_OP_MOD, NUMBERS, two, "`input % other`, with other's sign."},
    {"power", lower_binary, KR_OP_POW, KR_TRACE_WIDE, two, "`input ** other`."},
    {"maximum", lower_binary, KR_OP_MAX, NUMBERS, two, "The greater of the two."},
    {"minimum", lower_binary, KR_OP_MIN, NUMBERS, two, "The less of the two."},
    {"logical_and", lower_binary, KR_OP_AND, BOOL, two, "`input & other`."},
    {"logical_or", lower_binary, KR_OP_OR, BOOL, two, "Either is true."},

    {"eq", lower_binary, KR_OP_EQUAL, KR_TRACE_ALL, two, "`input == other`, for each element."},
    {"ne", lower_binary, KR_OP_NOT_EQUAL, KR_TRACE_ALL, two, "`input != other`."},
    {"lt", lower_binary, KR_OP_LESS, NUMBERS, two, "`input < other`."},
    {"le", lower_binary, KR_OP_LESS_EQUAL, NUMBERS, two, "`input <= other`."},
    {"gt", lower_mirrored, KR_OP_LESS, NUMBERS, two, "`input > other`."},
    {"ge", lower_mirrored, KR_OP_LESS_EQUAL, NUMBERS, two, "`input >= other`."},

    {"where", lower_where, 0, KR_TRACE_ALL,
     KR_PARAMETERS({"condition"}, {"input", KR_DATA}, {"other", KR_DATA}),
     "`input` where the bool `condition` is true, else `other`."},
    {"masked_fill", lower_masked_fill, 0, KR_TRACE_ALL,
     KR_PARAMETERS({"input", KR_DATA}, {"mask"}, {"value", KR_DATA}),
     "`value` where the bool `mask` is true, else `input`."},
    {0},
};
