/* Depthwise convolution, a line of positions at a time so that its totals stay in cache. */
#include "base/vector.h"
#include "eval/window.h"
#include "ir/build.h"

KR_VECTORIZED static void add_tap(float *restrict totals, const kr_loose_float *samples,
                                  int64_t step, const kr_loose_float *weights, int64_t positions,
                                  int64_t channels)
{
    for (int64_t p = 0; p < positions; p++)
        for (int64_t c = 0; c < channels; c++)
            totals[p * channels + c] += samples[p * step + c] * weights[c];
}

/* With a row for each tap. */
static const kr_loose_float *filter_by_tap(const kr_call *call)
{
    const kr_conv_attrs *conv = &call->attrs->conv;
    const kr_array *filter = &call->inputs[1];
    int rank = filter->shape.rank;
    kr_perm perm = {rank, {conv->in_axis}};
    for (int spatial = 0; spatial < rank - 2; spatial++)
        perm.axes[1 + spatial] = kr_filter_spatial_axis(conv, spatial);
    perm.axes[rank - 1] = conv->out_axis;
    const kr_constant *rows =
        kr_constant_view(call->scratch, KR_F32, filter->shape, filter->bytes, NULL);
    rows = kr_constant_dense(call->scratch, kr_constant_permute(call->scratch, rows, perm));
    return (const void *)rows->bytes;
}

static void convolve_line(const kr_call *call, const kr_loose_float *filter, kr_box line)
{
    const kr_window *window = &call->attrs->window;
    const kr_array *x = call->inputs, *y = call->outputs;
    int along = y->shape.rank - 2;
    int64_t channels = y->shape.dims[along + 1], step = kr_sample_steps(window, x->shape).of[along];
    kr_strides x_strides = kr_strides_of(x->shape), y_strides = kr_strides_of(y->shape);
    kr_array totals = {KR_F32, KR_SHAPE(y->shape.dims[along], channels),
                       kr_array_at(y, kr_offset_of(line.first, &y_strides))};
    kr_fill_strided(&totals, call->inputs[2].bytes, &(kr_strides){{0, 1}});

    for (int64_t i = 0, taps = kr_tap_count(call->ctx, window, y->shape.rank); i < taps; i++) {
        kr_tap tap = kr_find_tap(window, i, line, x->shape);
        add_tap(kr_array_at(&totals, tap.positions.first.dims[along] * channels),
                kr_array_at(x, kr_offset_of(tap.first_sample, &x_strides)), step,
                filter + i * channels, tap.positions.extents.dims[along], channels);
    }
}

bool kr_convolve_depthwise(const kr_call *call)
{
    const kr_conv_attrs *conv = &call->attrs->conv;
    kr_shape shape = call->outputs->shape;
    int along = shape.rank - 2;
    if (call->op != KR_OP_CONV || call->outputs->dtype != KR_F32 || !conv->window.channels_last ||
        shape.dims[along + 1] != conv->groups ||
        call->inputs->shape.dims[along + 1] != conv->groups ||
        kr_shape_is_empty(call->inputs->shape))
        return false;

    const kr_loose_float *filter = filter_by_tap(call);
    int64_t lines = kr_static_count(kr_shape_between(shape, 0, along));
    for (int64_t index = 0; index < lines; index++) {
        kr_box line = kr_whole_box(shape);
        for (int64_t axis = along - 1, rest = index; axis >= 0; rest /= shape.dims[axis--]) {
            line.first.dims[axis] = rest % shape.dims[axis];
            line.extents.dims[axis] = 1;
        }
        convolve_line(call, filter, line);
    }
    return true;
}
