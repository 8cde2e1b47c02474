/* Evenly spaced numbers. */
#include <math.h>

#include "formulas/double_float.h"
#include "formulas/indexing.h"

/* Whether a scalar is an integer that needs no run-time data. Exporters cast sizes to float. */
static bool as_known_dim(kr_builder *b, kr_value *scalar, kr_dim *dim)
{
    double number;
    if (kr_splat_of(b, scalar, &number)) {
        bool whole = number == floor(number) && fabs(number) <= 0x1p24;
        *dim = whole ? (kr_dim)number : 0;
        return whole;
    }
    if (kr_producer_if(scalar, KR_OP_RESHAPE))
        scalar = scalar->node->inputs[0];
    if (kr_producer_if(scalar, KR_OP_CAST) && (scalar->dtype == KR_F32 || scalar->dtype == KR_F64))
        scalar = scalar->node->inputs[0];
    if (!kr_dim_elements(b, scalar))
        return false;
    *dim = kr_element_as_dim(b, scalar, 0);
    return true;
}

/* The sources count in float64, which few targets have. The nearest whole number of steps, and
 * exactly what they leave over, give the same count. */
static kr_value *count_real_steps(kr_builder *b, kr_value *start, kr_value *limit, kr_value *delta)
{
    start = kr_unary(b, KR_OP_NEG, kr_widen(b, start));
    delta = kr_widen(b, delta);
    kr_double_float span = kr_exact_sum(b, kr_widen(b, limit), start);
    kr_value *whole = kr_unary(b, KR_OP_ROUND, kr_div(b, span.high, delta));
    kr_value *rest = kr_add(b, kr_exact_remainder(b, span.high, whole, delta), span.low);
    kr_value *more = kr_cast(b, kr_unary(b, KR_OP_CEIL, kr_div(b, rest, delta)), KR_I32);
    return kr_add(b, kr_cast(b, whole, KR_I32), more);
}

/* ceil((limit - start) / delta) */
static kr_dim range_length(kr_builder *b, kr_value *start, kr_value *limit, kr_value *delta)
{
    kr_dim first, last, step;
    if (as_known_dim(b, start, &first) && as_known_dim(b, limit, &last) &&
        as_known_dim(b, delta, &step))
        return kr_dim_ceil_div(b->dims, kr_dim_sub(b->dims, last, first), step);

    bool real = kr_is_float(start->dtype);
    bool is_fixed = kr_constant_of(start) && kr_constant_of(limit) && kr_constant_of(delta);
    if (real && start->dtype != KR_F64 && !is_fixed)
        return kr_element_as_dim(b, count_real_steps(b, start, limit, delta), 0);

    /* A narrower type could round the quotient across an integer, or overflow. */
    kr_dtype wide = real ? KR_F64 : start->dtype == KR_I64 ? KR_I64 : KR_I32;
    start = kr_cast(b, start, wide);
    delta = kr_cast(b, delta, wide);
    kr_value *span = kr_sub(b, kr_cast(b, limit, wide), start);
    if (!real && !kr_is_splat(b, delta, 1))
        span = kr_add(b, span, kr_binary(b, KR_OP_MOD, kr_unary(b, KR_OP_NEG, span), delta));
    kr_value *length = kr_div(b, span, delta);
    if (real)
        length = kr_cast(b, kr_unary(b, KR_OP_CEIL, length), KR_I64);
    return kr_element_as_dim(b, length, 0);
}

kr_value *kr_arange(kr_builder *b, kr_value *start, kr_value *limit, kr_value *delta,
                    kr_dtype dtype)
{
    KR_REQUIRE(b, !kr_is_splat(b, delta, 0), "delta must not be 0");
    kr_value *steps = kr_iota(b, kr_dim_max(b->dims, range_length(b, start, limit, delta), 0));
    if (kr_is_float(start->dtype)) {
        /* Numbers that are worked out at conversion may as well be exact. */
        bool is_fixed = kr_constant_of(steps) && kr_constant_of(start) && kr_constant_of(delta);
        kr_dtype wide = dtype == KR_F64 || (is_fixed && start->dtype == KR_F64) ? KR_F64 : KR_F32;
        start = kr_cast(b, start, wide);
        delta = kr_cast(b, delta, wide);
    }
    return kr_cast(b, kr_add(b, kr_mul(b, kr_cast(b, steps, start->dtype), delta), start), dtype);
}
