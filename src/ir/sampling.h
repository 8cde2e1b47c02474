/* Where a resize reads its input.
 *
 * Positions are computed in float32, step for step as ONNX Runtime does, since one unit of rounding
 * can select another element. The exception is a nearest resize whose scale is the ratio of its
 * sizes: it multiplies before it divides, so that its ties are exact. */
#ifndef KR_IR_SAMPLING_H
#define KR_IR_SAMPLING_H

#include "ir/attrs.h"

/* While the product of the two sizes is below this, float32 holds (i + 0.5) * size exactly. */
#define KR_EXACT_RATIO_LIMIT 0x1p23F

/* One axis of a resize, at known sizes that are both positive. */
typedef struct kr_sampling {
    const kr_resize_attrs *resize;
    int axis;
    int64_t from, to;
} kr_sampling;

float kr_sampling_scale(kr_sampling s);
float kr_sampling_position(kr_sampling s, int64_t i);

/* Whether output element i is the fill value. */
bool kr_sampling_is_outside(kr_sampling s, int64_t i);

/* The input element that a nearest resize copies. */
int64_t kr_sampling_nearest(kr_sampling s, int64_t i);

/* A position rounds up if its fractional part is greater than this. */
float kr_rounding_threshold(kr_resize_rounding rounding, bool shrinks);

/* How far a linear or cubic filter reaches to each side, before antialiasing widens it. */
static inline int kr_filter_radius(kr_resize_filter filter)
{
    return filter == KR_CUBIC ? 2 : 1;
}

static inline bool kr_resize_uses_scale(const kr_resize_attrs *resize)
{
    return resize->antialias ||
           (resize->grid != KR_GRID_ALIGN_CORNERS && resize->grid != KR_GRID_CROP);
}

/* The integer k for which `to` is known to be k * `from`, or else 0. */
int64_t kr_whole_factor(kr_dims *dims, kr_dim from, kr_dim to);

#endif
