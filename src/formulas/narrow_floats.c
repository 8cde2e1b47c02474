#include "formulas/narrow_floats.h"

#include <math.h>

enum { CODE_COUNT = 256, HALF_EXPONENT_BITS = 5 };

static double value_of(kr_float_format format, int code)
{
    int unit = 1 << format.mantissa_bits, sign = unit << format.exponent_bits;
    int magnitude = code % sign, exponent = magnitude / unit, mantissa = code % unit;
    if ((format.specials == KR_ONES_ARE_NAN && magnitude == sign - 1) ||
        (format.specials == KR_MINUS_ZERO_IS_NAN && code == sign))
        return NAN;
    bool is_subnormal = exponent == 0 && format.mantissa_bits > 0;
    double value = ldexp(is_subnormal ? 2 * mantissa : unit + mantissa,
                         exponent - format.bias - format.mantissa_bits);
    if (format.specials == KR_IEEE_SPECIALS && magnitude >= sign - unit)
        value = mantissa ? NAN : INFINITY;
    return code & sign ? -value : value;
}

const kr_constant *kr_decode_narrow_floats(kr_arena *arena, const kr_constant *codes,
                                           kr_float_format format)
{
    kr_dtype dtype = format.exponent_bits <= HALF_EXPONENT_BITS ? KR_F16 : KR_BF16;
    uint16_t table[CODE_COUNT];
    for (int code = 0; code < CODE_COUNT; code++)
        kr_store_reals(&table[code], dtype, &(double){value_of(format, code)}, 1);
    int64_t count = kr_static_count(codes->shape);
    uint16_t *numbers = KR_NEW(arena, uint16_t, count);
    /* The codes are read into the front of the same memory, and spread out from the back. */
    const uint8_t *bytes = (const uint8_t *)numbers;
    kr_constant_read(arena->ctx, codes, numbers);
    kr_constant_release(codes);
    for (int64_t i = count - 1; i >= 0; i--)
        numbers[i] = table[bytes[i]];
    return kr_constant_view(arena, dtype, codes->shape, numbers, NULL);
}

static double greatest_of(kr_float_format format)
{
    int code = (1 << (format.exponent_bits + format.mantissa_bits)) - 1;
    while (!isfinite(value_of(format, code)))
        code--;
    return value_of(format, code);
}

/* The distance between the format's numbers around x. The logarithm may err only next to a power of
 * two, to which x then rounds with either distance. */
static kr_value *spacing_at(kr_builder *b, kr_value *x, kr_float_format format)
{
    int count = 1 << format.exponent_bits, least = 1 - format.bias;
    double spacings[CODE_COUNT];
    for (int i = 0; i < count; i++)
        spacings[i] = ldexp(1, least + i - format.mantissa_bits);
    kr_value *ratio = kr_scale(b, kr_unary(b, KR_OP_ABS, x), ldexp(1, -least));
    kr_value *octaves = kr_unary(b, KR_OP_LOG, kr_clamp(b, ratio, 1, INFINITY));
    kr_value *place = kr_cast(b, kr_scale(b, octaves, 1 / log(2)), KR_I32);
    place = kr_clamp(b, place, 0, count - 1);
    return kr_gather(b, kr_reals(b, KR_F32, KR_SHAPE(count), spacings), place, 0);
}

kr_value *kr_round_to_narrow_floats(kr_builder *b, kr_value *x, kr_float_format format,
                                    bool saturates)
{
    saturates |= format.specials == KR_NO_SPECIALS;
    double greatest = greatest_of(format), bound = saturates ? greatest : 2 * greatest;
    x = kr_clamp(b, kr_cast(b, x, KR_F32), -bound, bound);
    kr_value *spacing = spacing_at(b, x, format);
    kr_value *y = kr_mul(b, kr_unary(b, KR_OP_ROUND, kr_div(b, x, spacing)), spacing);
    if (saturates)
        return y;
    double overflow = format.specials == KR_IEEE_SPECIALS ? INFINITY : NAN;
    kr_value *above = kr_scalar_binary(b, KR_OP_LESS, greatest, y);
    kr_value *below = kr_binary_scalar(b, KR_OP_LESS, y, -greatest);
    y = kr_select(b, above, kr_scalar(b, KR_F32, overflow), y);
    return kr_select(b, below, kr_scalar(b, KR_F32, -overflow), y);
}
