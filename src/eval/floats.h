/* Short cuts for the float32 ops that networks spend their time in.
 *
 * They agree with the general kernels, which compute in double: exactly in plain arithmetic and on
 * special values, and else to a few units in the last place. Those that return a bool decline the
 * ops that they do not have. */
#ifndef KR_EVAL_FLOATS_H
#define KR_EVAL_FLOATS_H

#include <math.h>

#include "base/vector.h"
#include "eval/kernel.h"

/* NaN if either is. */
KR_INLINE float kr_greater_float(float a, float b)
{
    return isnan(b) || b > a ? b : a;
}

bool kr_map_floats(kr_op op, float *y, const kr_loose_float *x, int64_t count);
void kr_clamp_floats(float *y, const kr_loose_float *x, int64_t count, kr_bounds bounds);
float kr_greatest_float(const kr_loose_float *x, int64_t count);
void kr_softmax_floats(kr_op op, float *y, const kr_loose_float *x, int64_t count);
void kr_normalize_floats(float *y, const kr_loose_float *x, int64_t count, double epsilon);

/* The walk gives the rows of a and b, with steps of 0 or 1; y is dense. */
bool kr_combine_floats(kr_op op, float *y, const kr_loose_float *a, const kr_loose_float *b,
                       kr_walk w);

/* As kr_accumulate. The walk gives the rows of the totals and of x. */
bool kr_accumulate_floats(kr_op op, kr_number *totals, const kr_loose_float *x, kr_walk w);

#endif
