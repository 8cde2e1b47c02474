/* The size of an axis that Resize scales. */
#include <math.h>

#include "formulas/images.h"

#define EPSILON 1e-6

/* Scales of up to this many bits multiply any likely size without rounding. */
enum { SHORT_SCALE_BITS = 6 };

static kr_dim as_size(kr_builder *b, kr_value *whole)
{
    kr_value *size = kr_cast(b, kr_clamp(b, whole, 0, KR_MAX_RUNTIME_DIM), KR_I32);
    return kr_dim_max(b->dims, kr_element_as_dim(b, size, 0), 0);
}

static int64_t static_size(kr_builder *b, int64_t size, double scale, bool with_epsilon)
{
    double product = floorf((float)size * (float)scale);
    double padded = floor((double)size * scale + EPSILON);
    if (product > KR_MAX_SIZE)
        kr_fail(b->ctx, KR_INVALID_MODEL, "a scale of %g makes an axis of %lld too long", scale,
                (long long)size);
    if (product != padded)
        kr_notify(b->ctx,
                  "Resize scales a size of %lld by %.7g: that is %.0f by the float32 product, as "
                  "in ONNX Runtime, and %.0f by --resize-size-rule epsilon; using %.0f",
                  (long long)size, scale, product, padded, with_epsilon ? padded : product);
    return (int64_t)(with_epsilon ? padded : product);
}

/* floor(size * scale + EPSILON) in float32 alone. The scale is cut into parts short enough for
 * their products with the size to be exact, and those tell on which side of the nearest integer the
 * whole product lies. */
static kr_value *floor_with_epsilon(kr_builder *b, kr_value *size, kr_value *scale)
{
    kr_value *nearest = kr_unary(b, KR_OP_ROUND, kr_mul(b, size, scale));
    kr_value *excess = kr_unary(b, KR_OP_NEG, nearest);
    for (int bits = 8; bits <= 24; bits += 8) {
        kr_value *part = kr_unary(b, KR_OP_FLOOR, kr_scale(b, scale, ldexp(1, bits)));
        part = kr_scale(b, part, ldexp(1, -bits));
        excess = kr_add(b, excess, kr_mul(b, size, part));
        scale = kr_sub(b, scale, part);
    }
    excess = kr_add(b, excess, kr_mul(b, size, scale));
    return kr_sub(b, nearest,
                  kr_cast(b, kr_binary_scalar(b, KR_OP_LESS, excess, -EPSILON), KR_F32));
}

/* A scale such as 2, 0.5 or 1.5 gives a size that later rules can reason about. */
static bool scale_exactly(kr_dims *dims, kr_dim size, double scale, kr_dim *scaled)
{
    for (int64_t divisor = 1; divisor <= 1 << SHORT_SCALE_BITS; divisor *= 2) {
        double factor = scale * (double)divisor;
        if (factor == floor(factor) && factor <= 1 << SHORT_SCALE_BITS) {
            *scaled = kr_dim_floor_div(dims, kr_dim_mul(dims, size, (int64_t)factor), divisor);
            return true;
        }
    }
    return false;
}

kr_dim kr_scaled_size(kr_builder *b, kr_dim size, kr_value *scale, bool with_epsilon)
{
    if (kr_constant_of(scale)) {
        double known = *kr_constant_reals(b->arena, kr_constant_of(scale));
        kr_dim scaled;
        if (!(known > 0) || isinf(known))
            kr_fail(b->ctx, KR_INVALID_MODEL, "a scale must be positive and finite, not %g", known);
        if (scale_exactly(b->dims, size, known, &scaled))
            return scaled;
        if (kr_is_static(size))
            return static_size(b, size, known, with_epsilon);
    }
    kr_value *length = kr_dim_scalar(b, KR_F32, size);
    return as_size(b, with_epsilon ? floor_with_epsilon(b, length, scale)
                                   : kr_unary(b, KR_OP_FLOOR, kr_mul(b, length, scale)));
}

kr_dim kr_rounded_size(kr_builder *b, kr_dim size, kr_value *scale)
{
    kr_value *product = kr_mul(b, kr_dim_scalar(b, KR_F32, size), scale);
    return as_size(b, kr_unary(b, KR_OP_FLOOR, kr_offset(b, product, 0.5)));
}
