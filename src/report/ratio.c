#include "report/ratio.h"

#include <math.h>

double kr_ratio_of(const kr_difference *d)
{
    if (d->changes_shape || isinf(d->largest_error))
        return -INFINITY;
    return d->count ? kr_decibels(d) : NAN;
}

const char *kr_ratio_text(kr_arena *arena, const kr_difference *d)
{
    if (d->changes_shape)
        return "another shape";
    if (!d->unequal)
        return d->count ? "exact" : "not compared";
    if (!kr_dtype_in(d->dtype, KR_FLOATS | KR_CODES)) {
        double share = (double)(d->count - d->unequal) / (double)d->count;
        return kr_format(arena, "%.1f%% equal", fmin(100 * share, 99.9));
    }
    if (isinf(d->largest_error))
        return "finite on one side";
    return d->signal > 0 ? kr_format(arena, "%.1f dB", kr_decibels(d)) : "only noise";
}

bool kr_is_worse(const kr_difference *d, const kr_difference *other)
{
    return !isnan(kr_ratio_of(d)) && (!other || kr_ratio_of(d) < kr_ratio_of(other));
}

const kr_difference *kr_worst_of(kr_differences differences)
{
    const kr_difference *worst = NULL;
    for (int i = 0; i < differences.count; i++)
        if (kr_is_worse(&differences.items[i], worst))
            worst = &differences.items[i];
    return worst;
}
