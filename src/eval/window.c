/* Sliding windows, and pooling over them. */
#include "eval/window.h"

#include "ir/build.h"

kr_box kr_whole_box(kr_shape shape)
{
    return (kr_box){kr_shape_filled(shape.rank, 0), shape};
}

int64_t kr_tap_count(kr_context *ctx, const kr_window *window, int rank)
{
    int64_t count = 1;
    for (int spatial = 0; spatial < rank - 2; spatial++)
        count = kr_checked_mul(ctx, count, window->size[spatial]);
    return count;
}

kr_tap kr_find_tap(const kr_window *window, int64_t index, kr_box positions, kr_shape samples)
{
    kr_tap tap = {positions, positions.first};
    for (int spatial = KR_MAX_SPATIAL - 1; spatial >= 0; spatial--) {
        if (spatial >= samples.rank - 2)
            continue;
        int axis = kr_spatial_axis(window, spatial);
        int64_t stride = window->stride[spatial], size = window->size[spatial];
        /* At position p, the tap falls on sample p * stride + shift. */
        int64_t shift = index % size * window->dilation[spatial] - window->before[spatial];
        int64_t first = kr_max64(positions.first.dims[axis], -kr_floor_div64(shift, stride));
        int64_t end = kr_min64(positions.first.dims[axis] + positions.extents.dims[axis],
                               kr_floor_div64(samples.dims[axis] - 1 - shift, stride) + 1);
        if (first >= end)
            return (kr_tap){kr_whole_box(kr_shape_filled(samples.rank, 0))};
        tap.positions.first.dims[axis] = first;
        tap.positions.extents.dims[axis] = end - first;
        tap.first_sample.dims[axis] = first * stride + shift;
        index /= size;
    }
    return tap;
}

kr_strides kr_sample_steps(const kr_window *window, kr_shape samples)
{
    kr_strides steps = kr_strides_of(samples);
    for (int spatial = 0; spatial < samples.rank - 2; spatial++) {
        int axis = kr_spatial_axis(window, spatial);
        steps.of[axis] *= kr_min64(window->stride[spatial], samples.dims[axis]);
    }
    return steps;
}

/* Combines the samples under each window. */
static kr_number *pool(const kr_call *call, kr_op op, const kr_array *x, const kr_strides *strides,
                       const kr_strides *steps)
{
    const kr_window *window = &call->attrs->window;
    kr_shape shape = call->outputs->shape;
    kr_number *totals = kr_identities(call->scratch, op, x->dtype, kr_static_count(shape));
    kr_strides total_strides = kr_strides_of(shape);
    for (int64_t i = 0, taps = kr_tap_count(call->ctx, window, shape.rank); i < taps; i++) {
        kr_tap tap = kr_find_tap(window, i, kr_whole_box(shape), x->shape);
        kr_array from = {x->dtype,
                         .bytes = kr_array_at(x, kr_offset_of(tap.first_sample, strides))};
        kr_accumulate(call->ctx, op, totals + kr_offset_of(tap.positions.first, &total_strides),
                      &total_strides, &from, steps, tap.positions.extents);
    }
    return totals;
}

void kr_eval_pool(const kr_call *call)
{
    enum { MAX_TERMS_IN_FLOAT = 64 };
    bool is_short = kr_tap_count(call->ctx, &call->attrs->window, call->inputs->shape.rank) <=
                    MAX_TERMS_IN_FLOAT;
    if ((call->op == KR_OP_MAX_POOL || is_short) && kr_slide_depthwise(call))
        return;
    const kr_array *x = call->inputs;
    int64_t count = kr_array_count(call->outputs);
    kr_strides strides = kr_strides_of(x->shape), still = {0};
    kr_strides steps = kr_sample_steps(&call->attrs->window, x->shape);
    kr_number *totals =
        pool(call, call->op == KR_OP_MAX_POOL ? KR_OP_MAX : KR_OP_ADD, x, &strides, &steps);
    if (call->op == KR_OP_AVERAGE_POOL) {
        kr_array ones = {KR_I64, x->shape, &(int64_t){1}};
        const kr_number *terms = pool(call, KR_OP_ADD, &ones, &still, &still);
        for (int64_t i = 0; i < count; i++)
            totals[i].real /= (double)kr_max64(terms[i].integer, 1);
    }
    kr_store(call->outputs, 0, totals, count);
}
