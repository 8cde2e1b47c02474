/* Integers that stand for reals: real = scale * (code - zero). */
#ifndef KR_IR_ENCODING_H
#define KR_IR_ENCODING_H

#include <math.h>

#include "ir/graph.h"

static inline kr_bounds kr_hull(kr_bounds a, kr_bounds b)
{
    return (kr_bounds){fmin(a.low, b.low), fmax(a.high, b.high)};
}

static inline kr_bounds kr_confine(kr_bounds bounds, kr_bounds limits)
{
    return (kr_bounds){fmin(fmax(bounds.low, limits.low), limits.high),
                       fmin(fmax(bounds.high, limits.low), limits.high)};
}

static inline double kr_span(kr_bounds bounds)
{
    return bounds.high - bounds.low;
}

static inline double kr_magnitude(kr_bounds bounds)
{
    return fmax(-bounds.low, bounds.high);
}

/* The nearest whole number within bounds of at most 22 bits, ties to even; for NaN, the least.
 * Adding 1.5 * 2^23 leaves no bits for a fraction, and unlike nearbyint it vectorises anywhere. */
static inline float kr_nearest_step(float steps, float low, float high)
{
    steps = steps > low ? steps : low;
    steps = steps < high ? steps : high;
    return steps + 0x1.8p23F - 0x1.8p23F;
}

/* ---- One scale for a whole tensor (encoding.c) ---- */

typedef struct kr_encoding {
    kr_dtype dtype;
    float scale; /* 0 for a tensor that is not encoded */
    int32_t zero;
} kr_encoding;

kr_range kr_codes_of(kr_dtype dtype); /* all its values; it has at most 32 bits */

/* The finest encoding that covers the bounds and 0. */
kr_encoding kr_encoding_over(kr_dtype dtype, kr_bounds bounds, bool symmetric);

/* The least and the greatest real that it can stand for. */
kr_bounds kr_encoding_bounds(kr_encoding encoding);

/* The same reals in the codes of another dtype of the same size. */
kr_encoding kr_encoding_as(kr_encoding encoding, kr_dtype dtype);

static inline bool kr_encoding_equal(kr_encoding a, kr_encoding b)
{
    return a.dtype == b.dtype && a.scale == b.scale && a.zero == b.zero;
}

/* That of a quantize or dequantize node with one constant, positive scale and one constant zero.
 * Any other node has none. */
kr_encoding kr_encoding_of(const kr_node *node);

kr_value *kr_encode(kr_builder *b, kr_value *reals, kr_encoding encoding);
kr_value *kr_decode(kr_builder *b, kr_value *codes, kr_encoding encoding);

/* ---- Constants (constant_coded.c) ----
 *
 * Dequantizing a constant gives a float32 constant that remembers its codes through permutations,
 * slices and reshapes. Passes treat it as any weight, and a writer stores the codes. */

typedef struct kr_coded {
    const kr_constant *codes; /* integers; or float16, which has no scales or zeros */
    kr_range range;           /* that the codes keep to, which may be less than their dtype's */

    /* Float32, and of the codes' rank. Each axis has their size or 1, but the last may have one
     * entry for each of several equal blocks. */
    const kr_constant *scales, *zeros;

    /* A layer with these weights may also round its input to 8 bits, so as to multiply integers. */
    bool allows_hybrid;
} kr_coded;

const kr_constant *kr_constant_decode(kr_arena *arena, kr_coded coded);

/* Whether the constant was decoded, and from what. Scales that cannot vary along an axis have size
 * 1 there. */
bool kr_constant_coded(kr_arena *arena, const kr_constant *c, kr_coded *coded);

bool kr_has_blocks(const kr_coded *coded); /* which has scales */

/* The scale of each element of a decoded constant that has scales. */
const kr_constant *kr_constant_steps(const kr_constant *c);

/* The decoded float16 that a constant is, or is a scaling of; or NULL. */
const kr_constant *kr_constant_halves(const kr_constant *c);

/* The decoded constant or scaled float16 that this one is only a cast of, and perhaps a reshape; or
 * NULL. */
const kr_constant *kr_constant_before_cast(const kr_constant *c);

/* The codes nearest to float32 reals, ties to even, given all of `coded` but its codes. The dtype
 * has at most 16 bits. */
const kr_constant *kr_constant_encode(kr_arena *arena, const kr_constant *reals, kr_dtype dtype,
                                      kr_coded coded);

/* The same reals, with codes and zeros that are greater by `shift`, in a dtype of 8 bits. */
kr_coded kr_shift_codes(kr_arena *arena, kr_coded coded, kr_dtype dtype, int64_t shift);

/* The same integers, with a note in their `codes` that they keep to this range. */
const kr_constant *kr_constant_within(kr_arena *arena, const kr_constant *c, kr_range range);

/* Whether a dtype holds each of these float32 numbers. */
bool kr_constant_is_exact_in(kr_arena *arena, const kr_constant *reals, kr_dtype dtype);

/* What a quantize or dequantize node of this shape gives for constant operands. */
const kr_constant *kr_constant_code(kr_arena *arena, kr_op op, kr_shape shape,
                                    const kr_constant *const *operands);

static inline bool kr_is_coded(const kr_value *value)
{
    return kr_constant_of(value) && kr_constant_of(value)->kind == KR_CONSTANT_DECODED;
}

static inline bool kr_fits_nibbles(kr_range range)
{
    return range.low >= -8 && range.high <= 7;
}

/* For kr_constant_read. */
void kr_read_encoded(kr_context *ctx, const kr_constant *c, void *to);
void kr_read_decoded(kr_context *ctx, const kr_constant *c, float *to);

#endif
