/* One figure for how close a tensor is to the source's, by which tensors are ranked and plotted. */
#ifndef KR_REPORT_RATIO_H
#define KR_REPORT_RATIO_H

#include "check/compare.h"

/* Of signal to noise, in decibels. It is minus infinity for a fault that has no size, such as
 * another shape, and NaN if nothing was compared. */
double kr_ratio_of(const kr_difference *d);

/* Such as "31.4 dB", "exact", or for indices "98.0% equal". */
const char *kr_ratio_text(kr_arena *arena, const kr_difference *d);

/* Whether `d` was compared, and came out worse than the other, which may be NULL. */
bool kr_is_worse(const kr_difference *d, const kr_difference *other);

/* NULL if none was compared. */
const kr_difference *kr_worst_of(kr_differences differences);

#endif
