/* Resizing, one axis at a time. */
#include <math.h>
#include <string.h>

#include "eval/kernel.h"
#include "ir/sampling.h"

/* The weights of a run of input elements. */
typedef struct footprint {
    int64_t first, count;
    double *weights;
} footprint;

static void copy_nearest(kr_arena *arena, const kr_array *y, const kr_array *x, kr_sampling s)
{
    kr_axis_view r = kr_view_around(x->shape, s.axis);
    size_t row_size = (size_t)(r.inner * kr_dtype_size(x->dtype));
    int64_t *sources = KR_NEW(arena, int64_t, s.to);
    for (int64_t i = 0; i < s.to; i++)
        sources[i] = kr_sampling_nearest(s, i);
    for (int64_t block = 0; block < r.outer; block++)
        for (int64_t i = 0; i < s.to; i++)
            memcpy(kr_array_at(y, (block * s.to + i) * r.inner),
                   kr_array_at(x, (block * s.from + sources[i]) * r.inner), row_size);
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

static void blend_rows(double *to, const double *from, int64_t length, footprint f)
{
    for (int64_t k = 0; k < length; k++)
        to[k] = 0;
    for (int64_t tap = 0; tap < f.count; tap++)
        for (int64_t k = 0; k < length; k++)
            to[k] += f.weights[tap] * from[(f.first + tap) * length + k];
}

/* Both tensors are float64. */
static void interpolate(kr_arena *arena, const kr_array *y, const kr_array *x, kr_sampling s)
{
    kr_axis_view r = kr_view_around(x->shape, s.axis);
    footprint *footprints = KR_NEW(arena, footprint, s.to);
    for (int64_t i = 0; i < s.to; i++)
        footprints[i] = footprint_of(arena, s, i);
    for (int64_t block = 0; block < r.outer; block++)
        for (int64_t i = 0; i < s.to; i++)
            blend_rows(kr_array_at(y, (block * s.to + i) * r.inner),
                       kr_array_at(x, block * s.from * r.inner), r.inner, footprints[i]);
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

static kr_array resize_axis(kr_arena *arena, const kr_array *x, kr_sampling s)
{
    kr_array y = {x->dtype, kr_shape_with(x->shape, s.axis, s.to)};
    y.bytes = kr_arena_alloc(arena, kr_array_count(&y), (size_t)kr_dtype_size(y.dtype));
    (s.resize->filter == KR_NEAREST ? copy_nearest : interpolate)(arena, &y, x, s);
    return y;
}

void kr_eval_resize(const kr_call *call)
{
    const kr_resize_attrs *resize = &call->attrs->resize;
    const kr_array *x = call->inputs, *output = call->outputs;
    kr_array y = resize->filter == KR_NEAREST ? *x : kr_array_as(call->scratch, x, KR_F64);

    /* Shrinking first keeps every step within the size of the input or of the output. */
    for (int grows = 0; grows < 2; grows++) {
        for (int axis = 0; axis < y.shape.rank; axis++) {
            kr_sampling s = sampling_of(call, axis);
            if (kr_has_axis(resize->axes, axis) && (s.to > s.from) == grows)
                y = resize_axis(call->scratch, &y, s);
        }
    }
    kr_convert_elements(output->bytes, output->dtype, y.bytes, y.dtype, kr_array_count(output));
    for (int axis = 0; axis < y.shape.rank; axis++)
        if (kr_has_axis(resize->axes, axis))
            fill_outside(output, sampling_of(call, axis));
}
