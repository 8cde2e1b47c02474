/* Exact forms of the integer ops for which a target has no kernel. Narrow types have been widened
 * by now, so these see int32, int64 and uint64. */
#include "passes/legalize/lowering.h"
#include "passes/legalize/ranges.h"
#include "passes/legalize/reductions.h"

static kr_value *is_negative(kr_builder *b, kr_value *x)
{
    return kr_binary_scalar(b, KR_OP_LESS, x, 0);
}

static kr_value *lowest_bit(kr_builder *b, kr_value *x)
{
    return kr_binary_scalar(b, KR_OP_MOD, x, 2);
}

/* floor(x / 2) */
static kr_value *half(kr_builder *b, kr_value *x)
{
    return kr_binary_scalar(b, KR_OP_DIV, kr_sub(b, x, lowest_bit(b, x)), 2);
}

static kr_value *lower_abs(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    return x->dtype == KR_U64 ? x : kr_binary(b, KR_OP_MAX, x, kr_unary(b, KR_OP_NEG, x));
}

static kr_value *lower_sign(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    return kr_clamp(b, node->inputs[0], -1, 1);
}

static kr_value *lower_not(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    return kr_scalar_binary(b, KR_OP_SUB, -1, node->inputs[0]);
}

/* The two halves of an int64 are two int32s, and each bit meets only its like. */
static kr_value *bitwise_by_halves(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_shape shape = node->outputs->shape;
    if (node->outputs->dtype != KR_I64)
        return NULL;
    kr_value *halves[2];
    for (int i = 0; i < 2; i++) {
        kr_value *x = node->inputs[i];
        x = kr_shape_is_all(x->shape, 1) ? x : kr_broadcast(b, x, shape);
        halves[i] = kr_bitcast(b, kr_merge_axes(b, x, 0, shape.rank), KR_I32);
    }
    kr_value *result = kr_binary(b, node->op, halves[0], halves[1]);
    return kr_reshape(b, kr_bitcast(b, result, KR_I64), shape);
}

/* The carries of a sum: 2 (x & y) = x + y - (x ^ y). */
static kr_value *twice_and(kr_builder *b, kr_value *x, kr_value *y)
{
    kr_value *sum = kr_add(b, x, y);
    return kr_sub(b, sum, kr_binary(b, KR_OP_XOR, x, y));
}

/* Where doubling could overflow, the operands are halved first and their last bits put back. */
static kr_value *lower_and(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0], *y = node->inputs[1];
    if (kr_operands_within(b, node, 0x1p30))
        return kr_binary_scalar(b, KR_OP_DIV, twice_and(b, x, y), 2);
    kr_value *x_bit = lowest_bit(b, x), *x_half = half(b, x);
    kr_value *last = kr_mul(b, x_bit, lowest_bit(b, y));
    return kr_add(b, twice_and(b, x_half, half(b, y)), last);
}

/* x | y = (x ^ y) + (x & y) */
static kr_value *lower_or(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *either = kr_binary(b, KR_OP_XOR, node->inputs[0], node->inputs[1]);
    return kr_add(b, either, kr_binary(b, KR_OP_AND, node->inputs[0], node->inputs[1]));
}

/* Long division in float32. The dividend is first made a multiple of the divisor; each estimate of
 * what is left then settles 21 more bits of the quotient, and the third all the rest. */
static kr_value *divide_int64(kr_builder *b, kr_value *x, kr_value *y)
{
    kr_value *left = kr_sub(b, x, kr_binary(b, KR_OP_REM, x, y));
    kr_value *divisor = kr_cast(b, y, KR_F32), *quotient = kr_scalar(b, KR_I64, 0);
    for (int round = 0; round < 3; round++) {
        kr_value *ratio = kr_div(b, kr_cast(b, left, KR_F32), divisor);
        kr_value *estimate = kr_cast(b, kr_unary(b, KR_OP_ROUND, ratio), KR_I64);
        quotient = kr_add(b, estimate, quotient);
        left = kr_sub(b, left, kr_mul(b, estimate, y));
    }
    return quotient;
}

/* Half the dividend fits int64, and twice its quotient is short by at most 1. A divisor that does
 * not fit is negative there, and leaves a quotient of 0 to correct. */
static kr_value *divide_uint64(kr_builder *b, kr_value *x, kr_value *y)
{
    kr_value *bits = kr_cast(b, x, KR_I64), *halved = half(b, bits);
    kr_value *wrapped = is_negative(b, bits);
    halved = kr_select(b, wrapped, kr_offset(b, halved, -0x1p63), halved);
    kr_value *estimate = kr_div(b, halved, kr_cast(b, y, KR_I64));
    estimate = kr_cast(b, kr_scale(b, kr_binary_scalar(b, KR_OP_MAX, estimate, 0), 2), KR_U64);
    kr_value *left = kr_sub(b, x, kr_mul(b, estimate, y));
    return kr_add(b, estimate, kr_cast(b, kr_binary(b, KR_OP_LESS_EQUAL, y, left), KR_U64));
}

static kr_value *lower_div(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0], *y = node->inputs[1];
    return x->dtype == KR_I64   ? divide_int64(b, x, y)
           : x->dtype == KR_U64 ? divide_uint64(b, x, y)
                                : NULL;
}

static kr_value *lower_unsigned_mod(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0], *y = node->inputs[1];
    return x->dtype == KR_U64 ? kr_sub(b, x, kr_mul(b, kr_div(b, x, y), y)) : NULL;
}

/* mod has the divisor's sign, so it is off by one divisor where the dividend has the other. */
static kr_value *lower_rem(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0], *y = node->inputs[1];
    kr_value *mod = kr_binary(b, KR_OP_MOD, x, y);
    if (kr_dtype_in(x->dtype, KR_UNSIGNED))
        return mod;
    kr_value *x_negative = is_negative(b, x), *inexact = kr_cast(b, mod, KR_BOOL);
    kr_value *opposed = kr_binary(b, KR_OP_NOT_EQUAL, x_negative, is_negative(b, y));
    kr_value *off = kr_binary(b, KR_OP_AND, opposed, inexact);
    return kr_select(b, off, kr_sub(b, mod, y), mod);
}

/* By repeated squaring. Past six bits of the exponent every base overflows but 0, 1 and -1, for
 * which only its parity counts. A negative exponent gives 0 unless the base is 1 or -1. */
static kr_value *lower_pow(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *base = kr_cast(b, node->inputs[0], KR_I64);
    kr_value *exponent = kr_cast(b, node->inputs[1], KR_I64), *one = kr_scalar(b, KR_I64, 1);
    kr_value *negative = is_negative(b, exponent);
    kr_value *cap = kr_offset(b, lowest_bit(b, exponent), 62);
    exponent = kr_select(b, negative, cap, kr_binary(b, KR_OP_MIN, exponent, cap));
    kr_value *is_unit = kr_binary(b, KR_OP_EQUAL, kr_unary(b, KR_OP_ABS, base), one);
    base = kr_select(b, negative, kr_mul(b, base, kr_cast(b, is_unit, KR_I64)), base);

    kr_value *power = one;
    for (int bit = 1; bit < 64; bit *= 2) {
        kr_value *low_bits = kr_binary_scalar(b, KR_OP_MOD, exponent, 2 * bit);
        kr_value *is_clear = kr_binary_scalar(b, KR_OP_LESS, low_bits, bit);
        power = kr_mul(b, kr_select(b, is_clear, one, base), power);
        base = kr_mul(b, base, base);
    }
    return kr_cast(b, power, node->outputs->dtype);
}

static kr_value *lower_arg_reduce(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    return node->inputs[0]->dtype == KR_I64 ? kr_first_holder(b, node, KR_I32) : NULL;
}

const kr_lowering kr_integers_lowerings[] = {
    KR_LOWERING("take an absolute value", KR_OP_ABS, KR_LACKS_DTYPE, lower_abs),
    KR_LOWERING("take a sign", KR_OP_SIGN, KR_LACKS_DTYPE, lower_sign),
    KR_LOWERING("invert bits", KR_OP_NOT, KR_LACKS_DTYPE, lower_not),
    KR_LOWERING("combine 64 bits", KR_OP_AND, KR_LACKS_DTYPE, bitwise_by_halves),
    KR_LOWERING("combine 64 bits", KR_OP_OR, KR_LACKS_DTYPE, bitwise_by_halves),
    KR_LOWERING("combine 64 bits", KR_OP_XOR, KR_LACKS_DTYPE, bitwise_by_halves),
    KR_LOWERING("take a bitwise and", KR_OP_AND, KR_LACKS_DTYPE, lower_and),
    KR_LOWERING("take a bitwise or", KR_OP_OR, KR_LACKS_DTYPE, lower_or),
    KR_LOWERING("divide 64-bit integers", KR_OP_DIV, KR_LACKS_DTYPE, lower_div),
    KR_LOWERING("divide 64-bit integers", KR_OP_MOD, KR_LACKS_DTYPE, lower_unsigned_mod),
    KR_LOWERING("take a remainder with the dividend's sign", KR_OP_REM, KR_LACKS_OP, lower_rem),
    KR_LOWERING("raise an integer to a power", KR_OP_POW, KR_LACKS_OP | KR_LACKS_DTYPE, lower_pow),
    KR_LOWERING("find the least int64", KR_OP_ARG_MIN, KR_LACKS_DTYPE, lower_arg_reduce),
    KR_LOWERING("find the greatest int64", KR_OP_ARG_MAX, KR_LACKS_DTYPE, lower_arg_reduce),
    {0},
};
