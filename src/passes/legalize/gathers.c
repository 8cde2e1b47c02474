/* Gathering at constant indices, for a target that can only slice and join. */
#include "passes/legalize/lowering.h"

enum { MAX_SLICES = 256 };

/* How many indices, from the first on, rise one by one. */
static int64_t run_length(const int64_t *indices, int64_t count)
{
    int64_t length = 1;
    while (length < count && indices[length] == indices[0] + length)
        length++;
    return length;
}

static bool repeats_each(const int64_t *indices, int64_t count, kr_dim size)
{
    bool repeats = kr_is_static(size) && size > 0 && count % size == 0;
    for (int64_t i = 0; i < count && repeats; i++)
        repeats = indices[i] == i / (count / size);
    return repeats;
}

static kr_value *join_runs(kr_builder *b, kr_value *x, int axis, const int64_t *indices,
                           int64_t count)
{
    int64_t run_count = 0;
    for (int64_t i = 0; i < count; i += run_length(indices + i, count - i))
        run_count++;
    if (run_count > MAX_SLICES)
        return NULL;
    kr_values runs = {0, KR_NEW(b->arena, kr_value *, run_count)};
    for (int64_t i = 0, length; i < count; i += length) {
        length = run_length(indices + i, count - i);
        runs.items[runs.count++] = kr_slice_axis(b, x, axis, indices[i], length, 1);
    }
    return kr_concat(b, runs, axis);
}

static kr_value *gather_by_slicing(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    const kr_constant *constant = kr_constant_of(node->inputs[1]);
    if (!constant || kr_shape_is_empty(node->outputs->shape))
        return NULL;
    kr_value *x = node->inputs[0], *y;
    int axis = node->attrs.axis;
    int64_t count = kr_static_count(node->inputs[1]->shape);
    const int64_t *indices = kr_constant_ints(b->arena, constant);
    if (repeats_each(indices, count, kr_size(x, axis))) {
        kr_value *rows = kr_around_axis(b, kr_unsqueeze(b, x, axis + 1), axis + 1);
        y = kr_tile(b, rows, KR_SHAPE(1, count / kr_size(x, axis), 1));
    } else {
        y = join_runs(b, x, axis, indices, count);
    }
    return y ? kr_reshape(b, y, node->outputs->shape) : NULL;
}

const kr_lowering kr_gathers_lowerings[] = {
    KR_LOWERING("gather by slicing", KR_OP_GATHER, KR_LACKS_OP, gather_by_slicing),
    {0},
};
