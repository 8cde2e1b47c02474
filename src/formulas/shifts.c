#include "formulas/shifts.h"

/* 2^exponent, for exponents from 0 to count - 1. */
static kr_value *power_of_two(kr_builder *b, kr_value *exponent, int count)
{
    int64_t powers[64];
    for (int i = 0; i < count; i++)
        powers[i] = (int64_t)((uint64_t)1 << i);
    kr_value *table = kr_ints(b, exponent->dtype, KR_SHAPE(count), powers);
    return kr_gather(b, table, kr_cast(b, exponent, KR_I32), 0);
}

/* `op` multiplies or divides by 2^amount; an amount outside 0 to bits - 1 gives 0. */
static kr_value *shift(kr_builder *b, kr_op op, kr_value *x, kr_value *amount, int bits)
{
    kr_value *clamped = kr_clamp(b, amount, 0, bits - 1);
    kr_value *in_range = kr_binary(b, KR_OP_EQUAL, clamped, amount);
    kr_value *shifted = kr_binary(b, op, x, power_of_two(b, clamped, bits));
    return kr_select(b, in_range, shifted, kr_scalar(b, x->dtype, 0));
}

static kr_value *shift_right(kr_builder *b, kr_value *x, kr_value *amount, int bits)
{
    if (kr_dtype_in(x->dtype, KR_UNSIGNED))
        return shift(b, KR_OP_DIV, x, amount, bits);
    /* Below zero, floor(x / p) = trunc((x + 1) / p) - 1. */
    kr_value *negative = kr_cast(b, kr_binary_scalar(b, KR_OP_LESS, x, 0), x->dtype);
    return kr_sub(b, shift(b, KR_OP_DIV, kr_add(b, x, negative), amount, bits - 1), negative);
}

kr_value *kr_shift_bits(kr_builder *b, kr_value *x, kr_value *amount, bool right)
{
    KR_REQUIRE(b, kr_dtype_in(x->dtype, KR_INTEGERS), "only integers can be shifted");
    int bits = 8 * kr_dtype_size(x->dtype);
    return right ? shift_right(b, x, amount, bits) : shift(b, KR_OP_MUL, x, amount, bits);
}
