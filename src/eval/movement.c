/* Kernels that make elements from attributes, or move them without looking at them. */
#include <string.h>

#include "eval/kernel.h"

void kr_eval_constant(const kr_call *call)
{
    kr_constant_read(call->ctx, call->attrs->constant, call->outputs->bytes);
}

void kr_eval_dims(const kr_call *call)
{
    const kr_array *y = call->outputs;
    kr_convert_elements(y->bytes, y->dtype, call->attrs->dims.elements->bytes, KR_I64,
                        kr_array_count(y));
}

void kr_eval_iota(const kr_call *call)
{
    int32_t *elements = call->outputs->bytes;
    for (int64_t i = 0; i < call->attrs->count; i++)
        elements[i] = (int32_t)i;
}

void kr_eval_reshape(const kr_call *call)
{
    memcpy(call->outputs->bytes, call->inputs->bytes, (size_t)kr_array_size(call->outputs));
}

void kr_eval_broadcast(const kr_call *call)
{
    kr_strides strides = kr_strides_of(call->inputs->shape);
    kr_fill_strided(call->outputs, call->inputs->bytes, &strides);
}

void kr_eval_transpose(const kr_call *call)
{
    kr_strides strides = kr_strides_of(call->inputs->shape), permuted = {0};
    for (int axis = 0; axis < call->attrs->perm.rank; axis++)
        permuted.of[axis] = strides.of[call->attrs->perm.axes[axis]];
    kr_fill_strided(call->outputs, call->inputs->bytes, &permuted);
}

void kr_eval_reverse(const kr_call *call)
{
    const kr_array *x = call->inputs;
    kr_strides strides = kr_strides_of(x->shape);
    int64_t first = 0;
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (kr_has_axis(call->attrs->axes, axis)) {
            first += (x->shape.dims[axis] - 1) * strides.of[axis];
            strides.of[axis] *= -1;
        }
    kr_fill_strided(call->outputs, kr_array_at(x, first), &strides);
}

void kr_eval_slice(const kr_call *call)
{
    const kr_array *x = call->inputs;
    kr_strides strides = kr_strides_of(x->shape);
    int64_t first = kr_offset_of(call->attrs->slice.start, &strides);
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (call->attrs->slice.size.dims[axis] > 1)
            strides.of[axis] *= call->attrs->slice.step.dims[axis];
    kr_fill_strided(call->outputs, kr_array_at(x, first), &strides);
}

/* Copies x into y, with its first element at the index `corner`. */
static void place(const kr_array *y, kr_shape corner, const kr_array *x)
{
    if (kr_shape_is_empty(x->shape))
        return;
    kr_strides to = kr_strides_of(y->shape), from = kr_strides_of(x->shape);
    kr_strided_copy(kr_array_at(y, kr_offset_of(corner, &to)), to.of, x->bytes, from.of,
                    x->shape.rank, x->shape.dims, kr_dtype_size(x->dtype));
}

/* Copies a box of y to another place along one axis. It starts at index 0 of the others. */
static void copy_within(const kr_array *y, kr_shape extents, int axis, int64_t to, int64_t from)
{
    kr_strides strides = kr_strides_of(y->shape);
    kr_strided_copy(kr_array_at(y, to * strides.of[axis]), strides.of,
                    kr_array_at(y, from * strides.of[axis]), strides.of, extents.rank, extents.dims,
                    kr_dtype_size(y->dtype));
}

void kr_eval_update_slice(const kr_call *call)
{
    kr_eval_reshape(call);
    place(call->outputs, call->attrs->slice.start, &call->inputs[1]);
}

void kr_eval_concat(const kr_call *call)
{
    kr_shape corner = kr_shape_filled(call->outputs->shape.rank, 0);
    for (int i = 0; i < call->input_count; i++) {
        place(call->outputs, corner, &call->inputs[i]);
        corner.dims[call->attrs->axis] += call->inputs[i].shape.dims[call->attrs->axis];
    }
}

/* Doubles what is filled, axis by axis. */
void kr_eval_tile(const kr_call *call)
{
    const kr_array *y = call->outputs;
    kr_shape filled = call->inputs->shape;
    place(y, kr_shape_filled(filled.rank, 0), call->inputs);
    for (int axis = filled.rank - 1; axis >= 0; axis--)
        while (filled.dims[axis] < y->shape.dims[axis]) {
            int64_t more = kr_min64(filled.dims[axis], y->shape.dims[axis] - filled.dims[axis]);
            copy_within(y, kr_shape_with(filled, axis, more), axis, filled.dims[axis], 0);
            filled.dims[axis] += more;
        }
}

/* The index within an axis whose element is repeated at `index`, which may lie outside it. */
static int64_t repeated_index(kr_pad_mode mode, int64_t index, int64_t size)
{
    if (mode == KR_PAD_EDGE || size == 1)
        return kr_max64(0, kr_min64(index, size - 1));
    int64_t period = mode == KR_PAD_WRAP ? size : 2 * size - 2;
    int64_t phase = index - kr_floor_div64(index, period) * period;
    return phase < size ? phase : period - phase;
}

void kr_eval_pad(const kr_call *call)
{
    const kr_array *x = call->inputs, *y = call->outputs;
    kr_pad_mode mode = call->attrs->pad.mode;
    kr_fill_strided(y, call->inputs[1].bytes, &(kr_strides){0});
    place(y, call->attrs->pad.before, x);
    for (int axis = 0; axis < y->shape.rank && mode != KR_PAD_CONSTANT; axis++) {
        int64_t before = call->attrs->pad.before.dims[axis];
        for (int64_t to = 0; to < y->shape.dims[axis]; to++) {
            int64_t from = before + repeated_index(mode, to - before, x->shape.dims[axis]);
            if (from != to)
                copy_within(y, kr_shape_with(y->shape, axis, 1), axis, to, from);
        }
    }
}
