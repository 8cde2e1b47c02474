#include "passes/quantize/close_ups.h"

#include <math.h>

#include "eval/kernel.h"
#include "passes/quantize/weights.h"

enum { ZOOM = 4, LEAST_SIDE = 32, MOST_COLOURS = 4 };

/* The first of a picture's two spatial axes; or 0 for anything else, such as a mask of infinities.
 */
static int rows_axis(kr_context *ctx, const kr_constant *c)
{
    const kr_dim *dims = c->shape.dims;
    if (c->dtype != KR_F32 || c->shape.rank != 4)
        return 0;
    int axis = dims[1] <= MOST_COLOURS ? 2 : dims[3] <= MOST_COLOURS ? 1 : 0;
    bool is_picture = axis && kr_min64(dims[axis], dims[axis + 1]) >= LEAST_SIDE &&
                      isfinite(kr_magnitude(kr_constant_extremes(ctx, c)));
    return is_picture ? axis : 0;
}

/* Interpolates the first part of an axis over all of it. */
static const kr_constant *stretch(kr_arena *arena, const kr_constant *c, int axis)
{
    int64_t count = kr_static_count(c->shape), size = c->shape.dims[axis];
    int64_t step = kr_view_around(c->shape, axis).inner;
    float *x = kr_copy_elements(arena, c), *y = KR_NEW(arena, float, count);
    for (int64_t i = 0; i < count; i++) {
        int64_t place = i / step % size, from = i - (place - place / ZOOM) * step;
        y[i] = x[from] + (x[from + step] - x[from]) * (float)(place % ZOOM) / ZOOM;
    }
    return kr_constant_view(arena, KR_F32, c->shape, y, NULL);
}

const kr_constant *const *kr_close_ups(kr_arena *arena, const kr_constant *const *inputs, int count)
{
    const kr_constant **all = KR_COPY(arena, const kr_constant *, inputs, count);
    for (int i = 0; i < count; i++) {
        int axis = rows_axis(arena->ctx, all[i]);
        if (axis)
            all[i] = stretch(arena, stretch(arena, all[i], axis), axis + 1);
    }
    return all;
}
