/* Kernels that read, write or find elements by index. */
#include <string.h>

#include "eval/kernel.h"

/* Each run of `axes.rank` indices as a row-major offset among those axes. */
static const int64_t *checked_offsets(const kr_call *call, kr_shape axes)
{
    const kr_array *indices = &call->inputs[1];
    int64_t count = kr_array_count(indices);
    int64_t *list = KR_NEW(call->scratch, int64_t, count);
    kr_load_ints(list, indices->dtype, indices->bytes, 1, count);
    for (int64_t run = 0; run < count / axes.rank; run++) {
        int64_t offset = 0;
        for (int axis = 0; axis < axes.rank; axis++) {
            int64_t index = list[run * axes.rank + axis];
            if (index < 0 || index >= axes.dims[axis])
                kr_fail(call->ctx, KR_INVALID_MODEL, "the index %lld is outside an axis of %lld",
                        (long long)index, (long long)axes.dims[axis]);
            offset = offset * axes.dims[axis] + index;
        }
        list[run] = offset;
    }
    return list;
}

/* The indices select along the axes from `first` up to `end`. */
static void gather(const kr_call *call, int first, int end)
{
    const kr_array *x = call->inputs;
    kr_shape axes = kr_shape_between(x->shape, first, end);
    const int64_t *offsets = checked_offsets(call, axes);
    kr_axis_view v = {kr_static_count(kr_shape_between(x->shape, 0, first)), kr_static_count(axes),
                      kr_static_count(kr_shape_between(x->shape, end, x->shape.rank))};
    kr_take_rows(call->outputs->bytes, x, v, offsets, kr_array_count(&call->inputs[1]) / axes.rank);
}

static void gather_streamed_rows(const kr_call *call)
{
    const kr_constant *table = call->streamed_weights;
    const int64_t *rows = checked_offsets(call, KR_SHAPE(table->shape.dims[0]));
    for (int64_t i = 0, count = kr_array_count(&call->inputs[1]); i < count; i++) {
        kr_arena scratch = {call->ctx};
        const kr_constant *row = kr_constant_slice(&scratch, table, 0, rows[i], 1, 1);
        kr_constant_read(call->ctx, row, kr_array_at(call->outputs, i * table->shape.dims[1]));
        if (call->releases_weights)
            kr_constant_release(row);
        kr_arena_clear(&scratch);
    }
}

void kr_eval_gather(const kr_call *call)
{
    const kr_constant *table = call->streamed_weights;
    if (table && (!kr_constant_bytes(table) || call->releases_weights)) {
        gather_streamed_rows(call);
        return;
    }
    gather(call, call->attrs->axis, call->attrs->axis + 1);
}

static int coordinate_count(const kr_call *call)
{
    const kr_shape *shape = &call->inputs[1].shape;
    return (int)shape->dims[shape->rank - 1];
}

void kr_eval_gather_nd(const kr_call *call)
{
    gather(call, 0, coordinate_count(call));
}

static void update(const kr_call *call, int64_t to, int64_t from, int64_t length)
{
    static const kr_op ops[] = {[KR_SCATTER_ADD] = KR_OP_ADD,
                                [KR_SCATTER_MUL] = KR_OP_MUL,
                                [KR_SCATTER_MIN] = KR_OP_MIN,
                                [KR_SCATTER_MAX] = KR_OP_MAX};
    const kr_array *y = call->outputs, *updates = &call->inputs[2];
    if (call->attrs->scatter == KR_SCATTER_REPLACE) {
        memcpy(kr_array_at(y, to), kr_array_at(updates, from),
               (size_t)(length * kr_dtype_size(y->dtype)));
        return;
    }
    for (int64_t done = 0; done < length; done += KR_BATCH) {
        kr_number totals[KR_BATCH], terms[KR_BATCH];
        int64_t count = kr_min64(KR_BATCH, length - done);
        kr_load(totals, y, to + done, 1, count);
        kr_load(terms, updates, from + done, 1, count);
        kr_combine(call->ctx, ops[call->attrs->scatter], y->dtype, totals, terms, count);
        kr_store(y, to + done, totals, count);
    }
}

void kr_eval_scatter_nd(const kr_call *call)
{
    const kr_array *y = call->outputs;
    int depth = coordinate_count(call);
    const int64_t *offsets = checked_offsets(call, kr_shape_between(y->shape, 0, depth));
    int64_t length = kr_static_count(kr_shape_between(y->shape, depth, y->shape.rank));
    memcpy(y->bytes, call->inputs->bytes, (size_t)kr_array_size(y));
    for (int64_t i = 0, count = kr_array_count(&call->inputs[1]) / depth; i < count; i++)
        update(call, offsets[i] * length, i * length, length);
}

int64_t kr_count_true(const kr_array *mask)
{
    const unsigned char *elements = mask->bytes;
    int64_t found = 0;
    for (int64_t i = 0, count = kr_array_count(mask); i < count; i++)
        found += elements[i] != 0;
    return found;
}

void kr_eval_nonzero(const kr_call *call)
{
    const unsigned char *mask = call->inputs->bytes;
    kr_shape shape = call->inputs->shape;
    int64_t *coordinates = call->outputs->bytes;
    for (int64_t i = 0, count = kr_static_count(shape); i < count; i++) {
        if (!mask[i])
            continue;
        for (int64_t axis = shape.rank - 1, rest = i; axis >= 0; rest /= shape.dims[axis--])
            coordinates[axis] = rest % shape.dims[axis];
        coordinates += shape.rank;
    }
}
