/* Resizing, one axis at a time. */
#include <math.h>

#include "base/vector.h"
#include "eval/kernel.h"
#include "ir/sampling.h"

/* The weights of a run of input elements. */
typedef struct footprint {
    int64_t first, count;
    double *weights;
} footprint;

static void copy_nearest(kr_arena *arena, const kr_array *y, const kr_array *x, kr_sampling s)
{
    int64_t *sources = KR_NEW(arena, int64_t, s.to);
    for (int64_t i = 0; i < s.to; i++)
        sources[i] = kr_sampling_nearest(s, i);
    kr_take_rows(y->bytes, x, kr_view_around(x->shape, s.axis), sources, s.to);
}

static double filter_at(const kr_resize_attrs *resize, double distance)
{
    double d = fabs(distance), a = resize->cubic_a;
    if (resize->filter == KR_LINEAR)
        return fmax(1 - d, 0);
    if (d <= 1)
        return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? a * (d - 1) * (d - 2) * (d - 2) : 0;
}

static int64_t within_axis(kr_sampling s, int64_t index)
{
    return kr_max64(0, kr_min64(index, s.from - 1));
}

static footprint footprint_of(kr_arena *arena, kr_sampling s, int64_t i)
{
    double from = (double)s.from, position = fmin(fmax(kr_sampling_position(s, i), -1), from);
    double narrowing = s.resize->antialias ? fmin(kr_sampling_scale(s), 1) : 1;
    int64_t reach =
        (int64_t)ceil(kr_filter_radius(s.resize->filter) * fmin(1 / narrowing, 2 * from));
    int64_t low = (int64_t)floor(position) - reach + 1, high = low + 2 * reach - 1;

    footprint f = {within_axis(s, low), within_axis(s, high) - within_axis(s, low) + 1};
    f.weights = KR_NEW(arena, double, f.count);
    double total = 0;
    for (int64_t tap = low; tap <= high; tap++) {
        if (s.resize->exclude_outside && within_axis(s, tap) != tap)
            continue;
        double weight = filter_at(s.resize, ((double)tap - position) * narrowing);
        f.weights[within_axis(s, tap) - f.first] += weight;
        total += weight;
    }
    for (int64_t tap = 0; tap < f.count && total != 0; tap++)
        f.weights[tap] /= total;
    return f;
}

#define BLEND(type)                                                                                \
    type *to = y->bytes;                                                                           \
    for (int64_t block = 0; block < r.outer; block++)                                              \
        for (const footprint *f = footprints; f < footprints + count; f++, to += r.inner) {        \
            const type *from = (const type *)x->bytes + (block * r.size + f->first) * r.inner;     \
            type lone = 0;                                                                         \
            for (int64_t tap = 0; tap < f->count && r.inner == 1; tap++)                           \
                lone += (type)f->weights[tap] * from[tap];                                         \
            *to = lone;                                                                            \
            for (int64_t tap = 0; tap < f->count && r.inner > 1; tap++, from += r.inner)           \
                for (int64_t k = 0; k < r.inner; k++)                                              \
                    to[k] = (tap ? to[k] : 0) + (type)f->weights[tap] * from[k];                   \
        }

KR_VECTORIZED static void blend_rows(const kr_array *y, const kr_array *x, kr_axis_view r,
                                     const footprint *footprints, int64_t count)
{
    if (y->dtype == KR_F32) {
        BLEND(float)
    } else {
        BLEND(double)
    }
}

/* Both tensors are float32, or float64. */
static void interpolate(kr_arena *arena, const kr_array *y, const kr_array *x, kr_sampling s)
{
    footprint *footprints = KR_NEW(arena, footprint, s.to);
    for (int64_t i = 0; i < s.to; i++)
        footprints[i] = footprint_of(arena, s, i);
    blend_rows(y, x, kr_view_around(x->shape, s.axis), footprints, s.to);
}

static void fill_outside(const kr_array *y, kr_sampling s)
{
    kr_axis_view r = kr_view_around(y->shape, s.axis);
    kr_number fill;
    kr_store_reals(&fill, y->dtype, &s.resize->fill, 1);
    for (int64_t i = 0; i < s.to; i++)
        if (kr_sampling_is_outside(s, i))
            kr_strided_copy(kr_array_at(y, i * r.inner), (int64_t[]){s.to * r.inner, 1}, &fill,
                            (int64_t[]){0, 0}, 2, (int64_t[]){r.outer, r.inner},
                            kr_dtype_size(y->dtype));
}

static kr_sampling sampling_of(const kr_call *call, int axis)
{
    return (kr_sampling){&call->attrs->resize, axis, call->inputs->shape.dims[axis],
                         call->outputs->shape.dims[axis]};
}

/* The last step writes the output itself, if that has its type. */
static kr_array resize_axis(const kr_call *call, const kr_array *x, kr_sampling s, bool is_last)
{
    kr_array y = {x->dtype, kr_shape_with(x->shape, s.axis, s.to)};
    if (is_last)
        y = kr_stage_output(call->scratch, call->outputs, x->dtype);
    else
        y.bytes =
            kr_arena_reserve(call->scratch, kr_array_count(&y), (size_t)kr_dtype_size(y.dtype));
    (s.resize->filter == KR_NEAREST ? copy_nearest : interpolate)(call->scratch, &y, x, s);
    return y;
}

void kr_eval_resize(const kr_call *call)
{
    const kr_resize_attrs *resize = &call->attrs->resize;
    const kr_array *x = call->inputs, *output = call->outputs;
    kr_dtype working = x->dtype == KR_F32 ? KR_F32 : KR_F64;
    kr_array y = resize->filter == KR_NEAREST ? *x : kr_array_as(call->scratch, x, working);

    /* Shrinking first keeps every step within the size of the input or of the output. Later axes go
     * first, since their short rows are the slowest. */
    kr_axes left = resize->axes;
    for (int grows = 0; grows < 2; grows++) {
        for (int axis = y.shape.rank - 1; axis >= 0; axis--) {
            kr_sampling s = sampling_of(call, axis);
            if (!kr_has_axis(left, axis) || (s.to > s.from) != grows)
                continue;
            left &= ~KR_AXIS(axis);
            y = resize_axis(call, &y, s, !left);
        }
    }
    kr_deliver_output(output, &y);
    for (int axis = 0; axis < y.shape.rank; axis++)
        if (kr_has_axis(resize->axes, axis))
            fill_outside(output, sampling_of(call, axis));
}
