#include "formulas/double_float.h"

#include <math.h>

kr_double_float kr_exact_sum(kr_builder *b, kr_value *x, kr_value *y)
{
    kr_value *sum = kr_add(b, x, y), *of_y = kr_sub(b, sum, x);
    kr_value *rest_of_x = kr_sub(b, x, kr_sub(b, sum, of_y));
    return (kr_double_float){sum, kr_add(b, rest_of_x, kr_sub(b, y, of_y))};
}

/* Two numbers of 12 bits each that add up to x, so that their products are exact. */
static void split(kr_builder *b, kr_value *x, kr_value *parts[2])
{
    kr_value *scaled = kr_scale(b, x, 0x1p12 + 1);
    parts[0] = kr_sub(b, scaled, kr_sub(b, scaled, x));
    parts[1] = kr_sub(b, x, parts[0]);
}

kr_value *kr_exact_remainder(kr_builder *b, kr_value *x, kr_value *q, kr_value *y)
{
    kr_value *left[2], *right[2];
    split(b, q, left);
    split(b, y, right);
    for (int i = 0; i < 4; i++)
        x = kr_sub(b, x, kr_mul(b, left[i / 2], right[i % 2]));
    return x;
}

kr_double_float kr_exact_product(kr_builder *b, kr_value *x, kr_value *y)
{
    kr_value *product = kr_mul(b, x, y);
    return (kr_double_float){product, kr_unary(b, KR_OP_NEG, kr_exact_remainder(b, product, x, y))};
}

/* ---- Conversions ---- */

static kr_value *is_moderate(kr_builder *b, kr_value *x)
{
    return kr_binary_scalar(b, KR_OP_LESS, kr_unary(b, KR_OP_ABS, x), 0x1p59);
}

/* An infinity makes the error NaN, or huge where a runtime saturates. */
static kr_value *or_zero(kr_builder *b, kr_value *error)
{
    kr_value *is_sound = is_moderate(b, error);
    return kr_select(b, is_sound, error, kr_scalar(b, KR_F32, 0));
}

static kr_double_float joined(kr_builder *b, kr_value *high, kr_value *error)
{
    kr_double_float sum = kr_exact_sum(b, high, or_zero(b, error));
    return (kr_double_float){sum.high, or_zero(b, sum.low)};
}

enum { FRACTION_BITS = 52, EXTRA_BITS = 29 }; /* of a float64, and those that a float32 lacks */

static kr_value *last_bits(kr_builder *b, kr_value *bits, int count)
{
    return kr_binary_scalar(b, KR_OP_MOD, bits, ldexp(1, count));
}

static kr_value *without_last_bits(kr_builder *b, kr_value *bits, int count)
{
    return kr_cast(b, kr_bitcast(b, kr_sub(b, bits, last_bits(b, bits, count)), KR_F64), KR_F32);
}

kr_double_float kr_to_double_float(kr_builder *b, kr_value *x)
{
    if (x->dtype == KR_I32) { /* in its own type, which is all that some targets have */
        kr_value *last_byte = kr_binary_scalar(b, KR_OP_MOD, x, 256);
        kr_value *rest = kr_cast(b, kr_sub(b, x, last_byte), KR_F32);
        return joined(b, rest, kr_cast(b, last_byte, KR_F32));
    }
    if (x->dtype != KR_F64) {
        kr_value *high = kr_cast(b, x, KR_F32);
        if (kr_is_float(x->dtype))
            return (kr_double_float){high, kr_scalar(b, KR_F32, 0)};
        x = kr_cast(b, x, KR_I64);
        return (kr_double_float){high, kr_cast(b, kr_sub(b, x, kr_cast(b, high, KR_I64)), KR_F32)};
    }
    kr_value *bits = kr_bitcast(b, x, KR_I64), *high = without_last_bits(b, bits, EXTRA_BITS);
    kr_value *extra = kr_cast(b, last_bits(b, bits, EXTRA_BITS), KR_F32);
    extra = kr_scale(b, extra, ldexp(1, -FRACTION_BITS));
    kr_value *low = kr_mul(b, extra, without_last_bits(b, bits, FRACTION_BITS));
    return (kr_double_float){high, or_zero(b, low)};
}

/* The low part is added to the bits of the high one, in units of the last place. Those are halved
 * below a power of two, so they are taken just to the low part's side. */
kr_value *kr_from_double_float(kr_builder *b, kr_double_float x)
{
    kr_value *is_plain = kr_binary_scalar(b, KR_OP_EQUAL, x.low, 0), *plain = x.high;
    x = joined(b, x.high, x.low);
    x.high = kr_select(b, is_plain, plain, x.high); /* some runtimes' sums lose an infinity */
    kr_value *shrinks = kr_binary_scalar(b, KR_OP_LESS, kr_div(b, x.low, x.high), 0);
    kr_value *beside = kr_select(b, shrinks, kr_scale(b, x.high, 1 - 0x1p-24), x.high);
    beside = kr_bitcast(b, kr_cast(b, beside, KR_F64), KR_I64);
    kr_value *share = kr_div(b, x.low, without_last_bits(b, beside, FRACTION_BITS));
    kr_value *units = kr_cast(b, or_zero(b, kr_scale(b, share, ldexp(1, FRACTION_BITS))), KR_I64);
    kr_value *bits = kr_bitcast(b, kr_cast(b, x.high, KR_F64), KR_I64);
    return kr_bitcast(b, kr_add(b, bits, units), KR_F64);
}

/* ---- Arithmetic ---- */

static kr_double_float times_sign(kr_builder *b, kr_double_float x, kr_value *sign)
{
    kr_value *high = kr_mul(b, x.high, sign);
    return (kr_double_float){high, kr_mul(b, x.low, sign)};
}

kr_double_float kr_double_unary(kr_builder *b, kr_op op, kr_double_float x)
{
    kr_value *high = kr_unary(b, op, x.high);
    if (op == KR_OP_NEG)
        return (kr_double_float){high, kr_unary(b, op, x.low)};
    if (op == KR_OP_ABS)
        return (kr_double_float){high, kr_mul(b, x.low, kr_unary(b, KR_OP_SIGN, x.high))};
    x = joined(b, x.high, x.low);
    high = kr_unary(b, op, x.high);
    kr_value *is_whole = kr_binary(b, KR_OP_EQUAL, high, x.high), *rest = kr_unary(b, op, x.low);
    return joined(b, high, kr_select(b, is_whole, rest, kr_scalar(b, KR_F32, 0)));
}

static kr_double_float sum(kr_builder *b, kr_double_float x, kr_double_float y)
{
    kr_double_float highs = kr_exact_sum(b, x.high, y.high);
    return joined(b, highs.high, kr_add(b, highs.low, kr_add(b, x.low, y.low)));
}

static kr_double_float product(kr_builder *b, kr_double_float x, kr_double_float y)
{
    kr_double_float highs = kr_exact_product(b, x.high, y.high);
    kr_value *across = kr_mul(b, x.high, y.low);
    across = kr_add(b, across, kr_mul(b, x.low, y.high));
    return (kr_double_float){highs.high, or_zero(b, kr_add(b, highs.low, across))};
}

static kr_double_float quotient(kr_builder *b, kr_double_float x, kr_double_float y)
{
    kr_value *high = kr_div(b, x.high, y.high);
    kr_value *rest = kr_add(b, kr_exact_remainder(b, x.high, high, y.high), x.low);
    rest = kr_sub(b, rest, kr_mul(b, high, y.low));
    return (kr_double_float){high, or_zero(b, kr_div(b, rest, y.high))};
}

static kr_double_float truncated(kr_builder *b, kr_double_float x)
{
    kr_double_float whole = kr_double_unary(b, KR_OP_FLOOR, kr_double_unary(b, KR_OP_ABS, x));
    return times_sign(b, whole, kr_unary(b, KR_OP_SIGN, x.high));
}

/* The op on floats deals with infinities, and with a divisor of 0. */
static kr_double_float remainder_of(kr_builder *b, kr_op op, kr_double_float x, kr_double_float y)
{
    kr_double_float count = quotient(b, x, y);
    count = op == KR_OP_MOD ? kr_double_unary(b, KR_OP_FLOOR, count) : truncated(b, count);
    kr_double_float rest = kr_double_binary(b, KR_OP_SUB, x, product(b, count, y));
    kr_value *is_usual = is_moderate(b, y.high);
    is_usual = kr_binary(b, KR_OP_AND, is_usual, is_moderate(b, count.high));
    kr_value *high = kr_select(b, is_usual, rest.high, kr_binary(b, op, x.high, y.high));
    return (kr_double_float){high, kr_select(b, is_usual, rest.low, kr_scalar(b, KR_F32, 0))};
}

/* Where the two are unordered, their sum is the NaN. */
static kr_double_float extreme(kr_builder *b, kr_op op, kr_double_float x, kr_double_float y)
{
    kr_double_float left = op == KR_OP_MIN ? x : y, right = op == KR_OP_MIN ? y : x;
    kr_value *is_x = kr_double_compare(b, KR_OP_LESS_EQUAL, left, right);
    kr_value *is_y = kr_double_compare(b, KR_OP_LESS, right, left);
    kr_value *high = kr_select(b, is_y, y.high, kr_add(b, x.high, y.high));
    high = kr_select(b, is_x, x.high, high);
    return (kr_double_float){high, kr_select(b, is_x, x.low, y.low)};
}

kr_double_float kr_double_binary(kr_builder *b, kr_op op, kr_double_float x, kr_double_float y)
{
    switch (op) {
    case KR_OP_ADD: return sum(b, x, y);
    case KR_OP_SUB: return sum(b, x, kr_double_unary(b, KR_OP_NEG, y));
    case KR_OP_MUL: return product(b, x, y);
    case KR_OP_DIV: return quotient(b, x, y);
    case KR_OP_MOD:
    case KR_OP_REM: return remainder_of(b, op, x, y);
    default: return extreme(b, op, x, y);
    }
}

kr_double_float kr_double_reduce(kr_builder *b, kr_op op, kr_double_float x, kr_axes axes)
{
    if (op == KR_OP_REDUCE_SUM) {
        kr_dim count = kr_shape_count(b->dims, kr_shape_without(x.high->shape, ~axes));
        kr_double_float mean = kr_double_reduce(b, KR_OP_REDUCE_MEAN, x, axes);
        return product(b, mean, kr_to_double_float(b, kr_dim_scalar(b, KR_I32, count)));
    }
    kr_value *high = kr_reduce(b, op, x.high, axes);
    kr_value *offsets = kr_add(b, kr_sub(b, x.high, high), x.low);
    return joined(b, high, kr_reduce(b, op, offsets, axes));
}

/* The difference of two like infinities would be NaN. */
kr_value *kr_double_compare(kr_builder *b, kr_op op, kr_double_float x, kr_double_float y)
{
    kr_value *is_tie = kr_binary(b, KR_OP_EQUAL, x.high, y.high), *gap = kr_sub(b, x.high, y.high);
    gap = kr_select(b, is_tie, kr_scalar(b, KR_F32, 0), gap);
    return kr_binary(b, op, gap, kr_sub(b, y.low, x.low));
}

kr_value *kr_double_to_integer(kr_builder *b, kr_double_float x, kr_dtype dtype)
{
    x = truncated(b, x);
    kr_value *high = kr_cast(b, x.high, KR_I64);
    return kr_cast(b, kr_add(b, high, kr_cast(b, x.low, KR_I64)), dtype);
}

kr_value *kr_double_to_angle(kr_builder *b, kr_double_float x)
{
    kr_double_float turn = kr_to_double_float(b, kr_scalar(b, KR_F64, 2 * M_PI));
    kr_double_float turns = kr_double_unary(b, KR_OP_ROUND, quotient(b, x, turn));
    return kr_double_binary(b, KR_OP_SUB, x, product(b, turns, turn)).high;
}
