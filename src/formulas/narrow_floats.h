/* Floats of 8 bits or fewer. The core has no such dtypes, but 16-bit floats hold all their values.
 */
#ifndef KR_FORMULAS_NARROW_FLOATS_H
#define KR_FORMULAS_NARROW_FLOATS_H

#include "formulas/operands.h"

typedef struct kr_float_format {
    int exponent_bits, mantissa_bits, bias; /* with no mantissa, there is no sign or zero either */
    enum {
        KR_IEEE_SPECIALS,
        KR_ONES_ARE_NAN,
        KR_MINUS_ZERO_IS_NAN,
        KR_NO_SPECIALS,
    } specials;
} kr_float_format;

/* The numbers that uint8 codes stand for: as float16 if that holds the format, else bfloat16. */
const kr_constant *kr_decode_narrow_floats(kr_arena *arena, const kr_constant *codes,
                                           kr_float_format format);

/* The nearest numbers of a format that has a mantissa, ties to even, as float32. One that is too
 * large becomes the greatest if `saturates`, and else infinite or NaN, if the format has those. */
kr_value *kr_round_to_narrow_floats(kr_builder *b, kr_value *x, kr_float_format format,
                                    bool saturates);

#endif
