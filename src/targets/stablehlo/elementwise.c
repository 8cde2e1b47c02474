/* Elementwise ops. StableHLO broadcasts nothing by itself, not even a scalar. */
#include <math.h>

#include "targets/common/steps.h"
#include "targets/stablehlo/emitter.h"

static const char *const names[KR_OP_COUNT] = {
    [KR_OP_ABS] = "abs",       [KR_OP_NEG] = "negate",       [KR_OP_SIGN] = "sign",
    [KR_OP_FLOOR] = "floor",   [KR_OP_CEIL] = "ceil",        [KR_OP_ROUND] = "round_nearest_even",
    [KR_OP_SQRT] = "sqrt",     [KR_OP_RSQRT] = "rsqrt",      [KR_OP_EXP] = "exponential",
    [KR_OP_LOG] = "log",       [KR_OP_SIN] = "sine",         [KR_OP_COS] = "cosine",
    [KR_OP_TANH] = "tanh",     [KR_OP_SIGMOID] = "logistic", [KR_OP_NOT] = "not",
    [KR_OP_ADD] = "add",       [KR_OP_SUB] = "subtract",     [KR_OP_MUL] = "multiply",
    [KR_OP_REM] = "remainder", [KR_OP_MIN] = "minimum",      [KR_OP_MAX] = "maximum",
    [KR_OP_ATAN2] = "atan2",   [KR_OP_AND] = "and",          [KR_OP_OR] = "or",
    [KR_OP_XOR] = "xor",       [KR_OP_EQUAL] = "EQ",         [KR_OP_NOT_EQUAL] = "NE",
    [KR_OP_LESS] = "LT",       [KR_OP_LESS_EQUAL] = "LE",
};

static kr_hlo_value broadcasting_op(kr_hlo_emitter *e, const char *name, kr_hlo_values operands,
                                    kr_dtype dtype, const char *attributes)
{
    kr_shape shape = KR_SCALAR;
    for (int i = 0; i < operands.count; i++)
        shape = kr_shape_broadcast(e->module->dims, shape, operands.items[i].shape);
    for (int i = 0; i < operands.count; i++)
        operands.items[i] = kr_hlo_broadcast(e, operands.items[i], shape);
    return kr_hlo_op(e, name, operands, dtype, shape, attributes);
}

kr_hlo_value kr_hlo_binary(kr_hlo_emitter *e, const char *name, kr_hlo_value x, kr_hlo_value y)
{
    return broadcasting_op(e, name, KR_HLO_LIST(x, y), x.dtype, NULL);
}

kr_hlo_value kr_hlo_compare(kr_hlo_emitter *e, const char *direction, kr_hlo_value x,
                            kr_hlo_value y)
{
    return broadcasting_op(e, "compare", KR_HLO_LIST(x, y), KR_BOOL,
                           kr_format(e->arena,
                                     "comparison_direction = #stablehlo<comparison_direction %s>",
                                     direction));
}

kr_hlo_value kr_hlo_select(kr_hlo_emitter *e, kr_hlo_value condition, kr_hlo_value then,
                           kr_hlo_value otherwise)
{
    return broadcasting_op(e, "select", KR_HLO_LIST(condition, then, otherwise), then.dtype, NULL);
}

kr_hlo_value kr_hlo_convert(kr_hlo_emitter *e, kr_hlo_value x, kr_dtype dtype)
{
    return x.dtype == dtype ? x : kr_hlo_op(e, "convert", KR_HLO_LIST(x), dtype, x.shape, NULL);
}

static kr_hlo_value unary(kr_hlo_emitter *e, const char *name, kr_hlo_value x)
{
    return kr_hlo_op(e, name, KR_HLO_LIST(x), x.dtype, x.shape, NULL);
}

kr_hlo_value kr_hlo_emit_unary(kr_hlo_emitter *e)
{
    return unary(e, names[e->node->op], kr_hlo_input(e, 0));
}

/* XLA multiplies by the reciprocal of a divisor that is constant or broadcast, so floor(41 / 41)
 * would be 0. A barrier stops that, but makes it store the divisor whole. */
kr_hlo_value kr_hlo_emit_divide(kr_hlo_emitter *e)
{
    const kr_value *quotient = e->node->outputs;
    kr_hlo_value x = kr_hlo_input(e, 0), y = kr_hlo_input(e, 1);
    if (kr_is_float(y.dtype) && kr_meets_step(quotient))
        y = unary(e, "optimization_barrier", kr_hlo_broadcast(e, y, quotient->shape));
    return kr_hlo_binary(e, "divide", x, y);
}

static kr_hlo_value compare_to(kr_hlo_emitter *e, const char *direction, kr_hlo_value x, double y)
{
    return kr_hlo_compare(e, direction, x, kr_hlo_scalar(e, x.dtype, y));
}

static kr_hlo_value is_whole(kr_hlo_emitter *e, kr_hlo_value x)
{
    return kr_hlo_compare(e, "EQ", unary(e, "floor", x), x);
}

/* IREE takes exp(y log x), which is NaN for a negative base, for 0 to the 0 and for 1 to infinity.
 * So the sign and those cases are seen to here. */
kr_hlo_value kr_hlo_emit_power(kr_hlo_emitter *e)
{
    kr_hlo_value x = kr_hlo_input(e, 0), y = kr_hlo_input(e, 1), size = unary(e, "abs", x);
    kr_hlo_value power = kr_hlo_binary(e, "power", size, y), is_unit = compare_to(e, "EQ", size, 1);
    kr_hlo_value is_one = kr_hlo_binary(e, "or", is_unit, compare_to(e, "EQ", y, 0));
    power = kr_hlo_select(e, is_one, kr_hlo_scalar(e, x.dtype, 1), power);

    kr_hlo_value half = kr_hlo_binary(e, "multiply", y, kr_hlo_scalar(e, y.dtype, 0.5));
    kr_hlo_value is_even = is_whole(e, half);
    kr_hlo_value of_negative = kr_hlo_select(e, is_even, power, unary(e, "negate", power));
    kr_hlo_value is_real = is_whole(e, y);
    of_negative = kr_hlo_select(e, is_real, of_negative, kr_hlo_scalar(e, x.dtype, NAN));
    return kr_hlo_select(e, compare_to(e, "LT", x, 0), of_negative, power);
}

kr_hlo_value kr_hlo_emit_binary(kr_hlo_emitter *e)
{
    kr_hlo_value x = kr_hlo_input(e, 0);
    return kr_hlo_binary(e, names[e->node->op], x, kr_hlo_input(e, 1));
}

kr_hlo_value kr_hlo_emit_compare(kr_hlo_emitter *e)
{
    kr_hlo_value x = kr_hlo_input(e, 0);
    return kr_hlo_compare(e, names[e->node->op], x, kr_hlo_input(e, 1));
}

kr_hlo_value kr_hlo_emit_select(kr_hlo_emitter *e)
{
    kr_hlo_value condition = kr_hlo_input(e, 0), then = kr_hlo_input(e, 1);
    return kr_hlo_select(e, condition, then, kr_hlo_input(e, 2));
}

kr_hlo_value kr_hlo_emit_cast(kr_hlo_emitter *e)
{
    return kr_hlo_convert(e, kr_hlo_input(e, 0), e->node->outputs->dtype);
}

kr_hlo_value kr_hlo_emit_bitcast(kr_hlo_emitter *e)
{
    kr_hlo_value x = kr_hlo_input(e, 0);
    const kr_value *result = e->node->outputs;
    return kr_hlo_op(e, "bitcast_convert", KR_HLO_LIST(x), result->dtype, result->shape, NULL);
}
