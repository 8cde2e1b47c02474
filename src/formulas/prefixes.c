/* Running totals other than sums. Each step combines every element with the one a distance before
 * it and doubles the distance, so n elements take log2(n) steps. */
#include <float.h>
#include <math.h>

#include "formulas/activations.h"
#include "formulas/reductions.h"
#include "formulas/repeat.h"

typedef kr_value *combiner(kr_builder *b, kr_value *x, kr_value *y);

typedef struct scan {
    combiner *combine;
    int axis;
} scan;

static kr_value *powers_of_two(kr_builder *b)
{
    int64_t powers[31];
    for (int i = 0; i < KR_COUNT_OF(powers); i++)
        powers[i] = (int64_t)1 << i;
    return kr_ints(b, KR_I32, KR_SHAPE(KR_COUNT_OF(powers)), powers);
}

/* x[i - distance], or where there is none, x[0]; *exists tells which. */
static kr_value *look_back(kr_builder *b, kr_value *x, int axis, kr_value *distance,
                           kr_value **exists)
{
    kr_value *source = kr_sub(b, kr_iota(b, kr_size(x, axis)), distance);
    *exists = kr_along_axis(b, kr_scalar_binary(b, KR_OP_LESS_EQUAL, 0, source), axis, kr_rank(x));
    return kr_gather(b, x, kr_clamp(b, source, 0, INFINITY), axis);
}

static kr_value *shift(kr_builder *b, kr_value *x, int axis, double first)
{
    kr_value *exists, *earlier = look_back(b, x, axis, kr_scalar(b, KR_I32, 1), &exists);
    return kr_select(b, exists, earlier, kr_scalar(b, x->dtype, first));
}

static void double_reach(kr_builder *b, kr_value *step, kr_value **x, const void *argument)
{
    const scan *s = argument;
    kr_value *distance = kr_gather(b, powers_of_two(b), step, 0);
    kr_value *exists, *earlier = look_back(b, *x, s->axis, distance, &exists);
    *x = kr_select(b, exists, s->combine(b, earlier, *x), *x);
}

static kr_value *running(kr_builder *b, combiner *combine, kr_value *x, int axis)
{
    kr_value *length = kr_dim_scalar(b, KR_I32, kr_size(x, axis));
    kr_value *needed = kr_cast(b, kr_binary(b, KR_OP_LESS, powers_of_two(b), length), KR_I32);
    kr_dim steps = kr_element_as_dim(b, kr_reduce(b, KR_OP_REDUCE_SUM, needed, KR_AXIS(0)), 0);
    kr_repeat(b, steps, (kr_values){1, &x}, double_reach, &(scan){combine, axis});
    return x;
}

static kr_value *greater(kr_builder *b, kr_value *x, kr_value *y)
{
    return kr_binary(b, KR_OP_MAX, x, y);
}

static kr_value *lesser(kr_builder *b, kr_value *x, kr_value *y)
{
    return kr_binary(b, KR_OP_MIN, x, y);
}

kr_value *kr_running_extreme(kr_builder *b, kr_op op, kr_value *x, int axis)
{
    return running(b, op == KR_OP_MAX ? greater : lesser, x, axis);
}

/* ---- CumProd ---- */

/* x * 2^exponent, in two halves that are each finite. */
static kr_value *scale_exactly(kr_builder *b, kr_value *x, kr_value *exponent)
{
    double most = 2 * ((x->dtype == KR_F64 ? DBL_MAX_EXP : FLT_MAX_EXP) - 2);
    exponent = kr_clamp(b, exponent, -most, most);
    kr_value *half = kr_unary(b, KR_OP_FLOOR, kr_scale(b, exponent, 0.5));
    x = kr_mul(b, x, kr_scalar_binary(b, KR_OP_POW, 2, half));
    return kr_mul(b, x, kr_scalar_binary(b, KR_OP_POW, 2, kr_sub(b, exponent, half)));
}

/* The product of a stretch in the middle can overflow although no prefix's does. So powers of two
 * are taken out of the factors, to leave every such product near 1. */
static kr_value *running_real_product(kr_builder *b, kr_value *x, int axis)
{
    kr_value *magnitude = kr_unary(b, KR_OP_ABS, x);
    kr_value *ordinary = kr_binary_scalar(b, KR_OP_LESS, magnitude, INFINITY);
    ordinary = kr_binary(b, KR_OP_AND, ordinary, kr_scalar_binary(b, KR_OP_LESS, 0, magnitude));
    magnitude = kr_select(b, ordinary, magnitude, kr_scalar(b, x->dtype, 1));
    kr_value *bits = kr_scale(b, kr_unary(b, KR_OP_LOG, magnitude), 1 / log(2));
    kr_value *exponent = kr_unary(b, KR_OP_ROUND, kr_cumsum(b, bits, axis, false, false));
    kr_value *factors = scale_exactly(b, x, kr_sub(b, shift(b, exponent, axis, 0), exponent));
    return scale_exactly(b, running(b, kr_mul, factors, axis), exponent);
}

kr_value *kr_cumprod(kr_builder *b, kr_value *x, int axis, bool exclusive, bool reverse)
{
    kr_axes reversed = reverse ? KR_AXIS(axis) : 0;
    kr_value *y = kr_reverse(b, x, reversed);
    if (exclusive)
        y = shift(b, y, axis, 1);
    y = kr_is_float(x->dtype) ? running_real_product(b, kr_widen(b, y), axis)
                              : running(b, kr_mul, y, axis);
    return kr_cast(b, kr_reverse(b, y, reversed), x->dtype);
}

/* ---- LogCumSumExp ---- */

kr_value *kr_log_add_exp(kr_builder *b, kr_value *x, kr_value *y)
{
    kr_value *high = kr_binary(b, KR_OP_MAX, x, y), *low = kr_binary(b, KR_OP_MIN, x, y);
    kr_value *sum = kr_add(b, high, kr_softplus(b, kr_sub(b, low, high)));
    kr_value *finite = kr_binary_scalar(b, KR_OP_LESS, kr_unary(b, KR_OP_ABS, high), INFINITY);
    return kr_select(b, finite, sum, high);
}

/* A target's maximum may drop NaN, so that is carried forward separately. */
kr_value *kr_log_cumsum_exp(kr_builder *b, kr_value *x, int axis)
{
    kr_value *wide = kr_widen(b, x);
    kr_value *is_nan = kr_cast(b, kr_binary(b, KR_OP_NOT_EQUAL, wide, wide), KR_I32);
    kr_value *clean = kr_binary_scalar(b, KR_OP_EQUAL, kr_cumsum(b, is_nan, axis, false, false), 0);
    kr_value *y = running(b, kr_log_add_exp, wide, axis);
    y = kr_select(b, clean, y, kr_scalar(b, y->dtype, NAN));
    return kr_cast(b, y, x->dtype);
}
