/* Operators that only move elements, as the delegate reads them rightly. */
#include <math.h>

#include "targets/litert/profiles/gpu/gpu.h"

/* Up to this many elements, the broadcast of a constant is stored. */
enum { MOST_STORED = 1 << 16 };

void kr_gpu_spell_reshape(kr_tfl_emitter *e, int from, int to)
{
    const kr_constant *data = kr_tfl_at(e, from)->data;
    if (data && !kr_gpu_is_output(e, to))
        kr_tfl_at(e, to)->data = kr_constant_reshape(e->arena, data, kr_gpu_shape(e, to));
    else if (kr_tfl_at(e, to)->dtype == KR_BOOL)
        kr_gpu_reshape_truths(e, from, to);
    else
        kr_tfl_reshape(e, kr_gpu_computed(e, from), to);
}

void kr_gpu_spell_broadcast(kr_tfl_emitter *e, const kr_tfl_operator *op)
{
    int x = op->inputs.items[0], own = op->outputs.items[0];
    kr_shape shape = kr_gpu_shape(e, own);
    if (kr_static_count(shape) > MOST_STORED)
        x = kr_gpu_computed(e, x);
    kr_gpu_spell_reshape(e, kr_gpu_expanded(e, x, shape), own);
}

/* Constant parts must have rank 4. */
void kr_gpu_spell_concat(kr_tfl_emitter *e, const kr_tfl_operator *op)
{
    int32_t *x = op->inputs.items;
    int own = op->outputs.items[0], axis = op->node->attrs.axis, constants = 0;
    for (int i = 0; i < op->inputs.count; i++)
        constants += kr_gpu_is_constant(e, x[i]);
    if (constants == op->inputs.count)
        x[0] = kr_gpu_computed(e, x[0]);
    for (int i = 0; constants && i < op->inputs.count; i++)
        x[i] = kr_gpu_lifted(e, x[i]);
    axis += kr_gpu_shape(e, x[0]).rank - kr_gpu_shape(e, own).rank;
    kr_tfl_reshape(e, kr_gpu_concat(e, op->inputs, axis), own);
}

/* SLICE needs rank 3 or 4. STRIDED_SLICE misreads rank 3, and does not clamp its bounds. */
void kr_gpu_spell_slice(kr_tfl_emitter *e, const kr_tfl_operator *op)
{
    const kr_attrs *attrs = &op->node->attrs;
    int x = kr_gpu_computed(e, op->inputs.items[0]), own = op->outputs.items[0];
    if (op->builtin == KR_TFL_SLICE && attrs->slice.size.rank >= 3) {
        kr_tfl_reshape(e, kr_gpu_slice(e, x, attrs->slice.start, attrs->slice.size), own);
        return;
    }
    kr_shape start = kr_gpu_four(attrs->slice.start, 0), size = kr_gpu_four(attrs->slice.size, 1);
    kr_shape step = kr_gpu_four(attrs->slice.step, 1), end = start;
    x = kr_gpu_lifted(e, x);
    if (op->builtin == KR_TFL_SLICE) {
        kr_tfl_reshape(e, kr_gpu_slice(e, x, start, size), own);
        return;
    }
    for (int axis = 0; axis < KR_GPU_RANK; axis++)
        end.dims[axis] += (size.dims[axis] - 1) * step.dims[axis] + 1;
    int starts = kr_tfl_size_list(e, start), ends = kr_tfl_size_list(e, end);
    int steps = kr_tfl_size_list(e, step);
    kr_tfl_operator unmasked = *op;
    unmasked.options = KR_TFL_OPTIONS(KR_FB_INT(0));
    kr_gpu_finish(e, &unmasked, KR_TFL_LIST(x, starts, ends, steps), size);
}

/* The delegate prints the fill into its kernel, as a float32 with six decimals. */
static bool is_printable(kr_tfl_emitter *e, int fill)
{
    const kr_constant *data = kr_tfl_at(e, fill)->data;
    if (!data || data->dtype != KR_F32 || data->kind == KR_CONSTANT_DECODED)
        return false;
    double number = *kr_constant_reals(e->arena, data);
    return isfinite(number) && number == trunc(number);
}

static int between_margins(kr_tfl_emitter *e, int x, int fill, int axis, const kr_dim amounts[2])
{
    kr_tfl_indices parts = {0};
    for (int side = 0; side < 2; side++) {
        if (side == 1)
            KR_PUSH(e->arena, parts, x);
        if (amounts[side] == 0)
            continue;
        int margin =
            kr_gpu_expanded(e, fill, kr_shape_with(kr_gpu_shape(e, x), axis, amounts[side]));
        KR_PUSH(e->arena, parts, margin);
    }
    return parts.count > 1 ? kr_gpu_concat(e, parts, axis) : x;
}

/* Below rank 4, a pad is refused or misread. */
void kr_gpu_spell_pad(kr_tfl_emitter *e, const kr_tfl_operator *op)
{
    int32_t *x = op->inputs.items;
    int own = op->outputs.items[0];
    kr_dim amounts[KR_GPU_RANK][2];
    for (int axis = 0; axis < KR_GPU_RANK; axis++) {
        amounts[axis][0] = kr_gpu_four(op->node->attrs.pad.before, 0).dims[axis];
        amounts[axis][1] = kr_gpu_four(op->node->attrs.pad.after, 0).dims[axis];
    }
    x[0] = kr_gpu_lifted(e, kr_gpu_computed(e, x[0]));
    if (op->builtin == KR_TFL_PAD || is_printable(e, x[2])) {
        x[1] = kr_tfl_sizes(e, KR_SHAPE(KR_GPU_RANK, 2), (const kr_dim *)amounts);
        kr_gpu_finish(e, op, op->inputs, kr_gpu_four(kr_gpu_shape(e, own), 1));
        return;
    }
    int fill = kr_gpu_lifted(e, x[2]);
    for (int axis = 0; axis < KR_GPU_RANK; axis++)
        x[0] = between_margins(e, x[0], fill, axis, amounts[axis]);
    kr_tfl_reshape(e, x[0], own);
}

/* The indices must be an int32 vector. They pick along the height: the kernel for the width is
 * malformed. */
void kr_gpu_spell_gather(kr_tfl_emitter *e, const kr_tfl_operator *op)
{
    int x = kr_gpu_computed(e, op->inputs.items[0]), indices = op->inputs.items[1];
    kr_shape table = kr_gpu_around(kr_gpu_shape(e, x), op->node->attrs.axis);
    table = kr_shape_insert(e->builder->ctx, table, 2, 1);
    kr_dim count = kr_static_count(kr_gpu_shape(e, indices));
    indices = kr_gpu_reshaped(e, indices, KR_SHAPE(count));
    if (kr_gpu_is_constant(e, indices))
        indices =
            kr_tfl_constant(e, kr_constant_cast(e->arena, kr_tfl_at(e, indices)->data, KR_I32));
    kr_tfl_operator along_height = *op;
    along_height.options = KR_TFL_OPTIONS(KR_FB_INT(1));
    kr_gpu_finish(e, &along_height, KR_TFL_LIST(kr_gpu_reshaped(e, x, table), indices),
                  kr_shape_with(table, 1, count));
}
