/* Ops on each element, whose operands broadcast as in NumPy. */
#include <math.h>

#include "import/trace/op.h"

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

/* A size, or a constant that may be part of one. */
static bool is_dimension(kr_builder *b, kr_value *x)
{
    if (kr_rank(x) || !kr_dim_elements(b, x))
        return false;
    kr_dim dim = kr_element_as_dim(b, x, 0);
    return !kr_is_static(dim) || kr_fits_size(dim);
}

/* The core's division truncates, which is one too many wherever the two remainders differ. */
static kr_value *round_down(kr_builder *b, kr_value *truncated, kr_value *left, kr_value *x,
                            kr_value *y)
{
    kr_value *too_high = kr_binary(b, KR_OP_NOT_EQUAL, left, kr_binary(b, KR_OP_MOD, x, y));
    return kr_sub(b, truncated, kr_cast(b, too_high, x->dtype));
}

/* A processor traps on the least integer over -1, so that divisor becomes 1. Returns where it did,
 * or NULL if it cannot have. */
static kr_value *avoid_trap(kr_builder *b, kr_value **y)
{
    KR_REQUIRE(b, !kr_is_splat(b, *y, 0), "an integer is divided by zero");
    if (!kr_dtype_in((*y)->dtype, KR_INDICES))
        return NULL;
    kr_value *replaced = kr_binary_scalar(b, KR_OP_EQUAL, *y, -1);
    if (kr_is_splat(b, replaced, 0))
        return NULL;
    *y = kr_select(b, replaced, kr_scalar(b, (*y)->dtype, 1), *y);
    return replaced;
}

kr_value *kr_floor_divide(kr_builder *b, kr_value *x, kr_value *y)
{
    if (is_dimension(b, x) && is_dimension(b, y) && !kr_is_splat(b, y, 0)) {
        kr_dim size = kr_element_as_dim(b, x, 0);
        return kr_dim_scalar(b, x->dtype,
                             kr_dim_floor_div(b->dims, size, kr_element_as_dim(b, y, 0)));
    }
    kr_value *negated = avoid_trap(b, &y), *quotient = kr_div(b, x, y);
    if (!kr_dtype_in(x->dtype, KR_UNSIGNED))
        quotient = round_down(b, quotient, kr_sub(b, x, kr_mul(b, quotient, y)), x, y);
    return negated ? kr_select(b, negated, kr_unary(b, KR_OP_NEG, x), quotient) : quotient;
}

/* Not floor(x / y), which rounds first and so disagrees with the remainder: 1 // 0.1 is 9. */
static kr_value *floor_divide_floats(kr_builder *b, kr_value *x, kr_value *y)
{
    kr_value *left = kr_binary(b, KR_OP_REM, x, y);
    kr_value *whole = kr_unary(b, KR_OP_ROUND, kr_div(b, kr_sub(b, x, left), y));
    whole = round_down(b, whole, left, x, y);
    kr_value *by_zero = kr_binary_scalar(b, KR_OP_EQUAL, y, 0);
    return kr_select(b, by_zero, kr_div(b, x, y), whole);
}

static kr_value *lower_floor_divide(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0), *y = kr_data(call, 1);
    if (!kr_is_float(call->dtype))
        return kr_floor_divide(b, x, y);
    x = kr_cast(b, x, KR_F32);
    return kr_cast(b, floor_divide_floats(b, x, kr_cast(b, y, KR_F32)), call->dtype);
}

static kr_value *lower_remainder(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0), *y = kr_data(call, 1);
    if (!kr_is_float(call->dtype))
        avoid_trap(b, &y);
    return kr_binary(b, KR_OP_MOD, x, y);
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
     "Converts to any dtype. All but 0 is true. A float is truncated to an integer, and must be in "
     "its range: targets differ on one that is not."},

    {"add", lower_binary, KR_OP_ADD, NUMBERS, two, "`input + other`. Integers wrap."},
    {"subtract", lower_binary, KR_OP_SUB, NUMBERS, two, "`input - other`."},
    {"multiply", lower_binary, KR_OP_MUL, NUMBERS, two, "`input * other`."},
    {"divide", lower_binary, KR_OP_DIV, FLOATS, two, "`input / other`."},
    {"floor_divide", lower_floor_divide, 0, NUMBERS, two, "`input // other`, rounded down."},
    {"remainder", lower_remainder, 0, NUMBERS, two, "`input % other`, with other's sign."},
    {"power", lower_binary, KR_OP_POW, KR_TRACE_WIDE, two,
     "`input ** other`. A negative power of an integer is truncated."},
    {"maximum", lower_binary, KR_OP_MAX, NUMBERS, two, "The greater of the two."},
    {"minimum", lower_binary, KR_OP_MIN, NUMBERS, two, "The lesser of the two."},
    {"logical_and", lower_binary, KR_OP_AND, BOOL, two, "`input & other`."},
    {"logical_or", lower_binary, KR_OP_OR, BOOL, two, "Whether either is true."},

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
