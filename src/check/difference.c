#include <math.h>

#include "check/compare.h"
#include "eval/kernel.h"

static int64_t load_batch(double *to, const kr_constant *c, int64_t first)
{
    int64_t count = kr_min64(KR_BATCH, kr_static_count(c->shape) - first);
    kr_load_reals(to, c->dtype, c->bytes + first * kr_dtype_size(c->dtype), 1, count);
    return count;
}

static void add_pair(kr_difference *d, double x, double y)
{
    if (isnan(x))
        return;
    double error = x == y ? 0 : isnan(y) ? INFINITY : fabs(x - y);
    d->count++;
    d->unequal += x != y;
    d->largest_error = error > d->largest_error ? error : d->largest_error;
    if (isinf(x))
        return;
    d->peak = fabs(x) > d->peak ? fabs(x) : d->peak;
    d->signal += x * x;
    d->noise += error * error;
    d->energy += isfinite(y) ? y * y : 0;
    d->product += isfinite(y) ? x * y : 0;
}

/* Integers above 2^53 may differ and still convert to the same double. */
static void compare_large_integers(kr_difference *d, const kr_constant *expected,
                                   const kr_constant *found)
{
    for (int64_t i = 0, count = kr_static_count(expected->shape); i < count; i++) {
        int64_t x, y;
        kr_load_ints(&x, expected->dtype, expected->bytes + i * (int64_t)sizeof x, 1, 1);
        kr_load_ints(&y, found->dtype, found->bytes + i * (int64_t)sizeof y, 1, 1);
        bool is_signed = expected->dtype == KR_I64;
        if (x != y &&
            (is_signed ? (double)x == (double)y : (double)(uint64_t)x == (double)(uint64_t)y)) {
            d->unequal++;
            d->largest_error = fmax(d->largest_error, 1);
        }
    }
}

void kr_add_difference(kr_difference *d, const kr_constant *expected, const kr_constant *found)
{
    d->dtype = expected->dtype;
    if (!kr_shape_equal(expected->shape, found->shape)) {
        d->changes_shape = true;
        return;
    }
    kr_constant unsigned_bits = *found;
    unsigned_bits.dtype = KR_U64;
    if (expected->dtype == KR_U64 && found->dtype == KR_I64) /* which stands in for it */
        found = &unsigned_bits;
    for (int64_t first = 0, total = kr_static_count(found->shape); first < total;
         first += KR_BATCH) {
        double x[KR_BATCH], y[KR_BATCH];
        load_batch(x, expected, first);
        for (int64_t i = 0, count = load_batch(y, found, first); i < count; i++)
            add_pair(d, x[i], y[i]);
    }
    if (found->dtype == d->dtype && (d->dtype == KR_I64 || d->dtype == KR_U64))
        compare_large_integers(d, expected, found);
}

double kr_cosine(const kr_difference *d)
{
    double norms = sqrt(d->signal) * sqrt(d->energy);
    return norms > 0 ? d->product / norms : d->noise == 0;
}

double kr_decibels(const kr_difference *d)
{
    return d->noise > 0 ? 10 * log10(d->signal / d->noise) : INFINITY;
}

double kr_spread(const kr_constant *c)
{
    double low = INFINITY, high = -INFINITY, x[KR_BATCH];
    for (int64_t first = 0, total = kr_static_count(c->shape); first < total; first += KR_BATCH) {
        for (int64_t i = 0, count = load_batch(x, c, first); i < count; i++) {
            low = isfinite(x[i]) && x[i] < low ? x[i] : low;
            high = isfinite(x[i]) && x[i] > high ? x[i] : high;
        }
    }
    return high > low ? high - low : high == low ? fabs(high) : 0;
}

const char *kr_difference_text(kr_arena *arena, const kr_difference *d)
{
    if (d->changes_shape)
        return "of another shape";
    if (!kr_is_float(d->dtype))
        return kr_format(arena, "different in %lld of %lld elements", (long long)d->unequal,
                         (long long)d->count);
    if (isinf(d->largest_error))
        return "different in which elements are finite";
    return kr_format(arena, "off by up to %.2g, where values reach %.2g", d->largest_error,
                     d->peak);
}
