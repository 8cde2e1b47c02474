/* Indexing on a batch: each run's indices are moved to its own part of the joined data. */
#include "passes/batch/batched.h"

/* Adds each run's number, times `step`, to its indices. The step broadcasts to them. */
static kr_value *shifted(kr_batch batch, kr_batched indices, kr_value *step)
{
    kr_builder *b = batch.b;
    kr_value *runs = kr_cast(b, kr_iota(b, batch.count), indices.value->dtype);
    kr_value *starts = kr_mul(b, kr_along_axis(b, runs, 0, indices.sample.rank + 1), step);
    return kr_add(b, kr_is_shared(indices) ? indices.value : kr_batch_apart(batch, indices),
                  starts);
}

kr_batched kr_batch_gather(kr_batch batch, const kr_node *node, const kr_batched *x)
{
    kr_builder *b = batch.b;
    kr_batched data = x[0], indices = x[1];
    kr_shape sample = node->outputs->shape;
    int axis = node->attrs.axis;
    if (kr_is_shared(indices) && data.axis != axis)
        return (kr_batched){kr_gather(b, data.value, indices.value, axis), sample,
                            data.axis + (data.axis > axis ? indices.sample.rank - 1 : 0)};
    if (kr_is_shared(indices))
        return kr_batch_joined(batch,
                               kr_gather(b, kr_batch_apart(batch, data), indices.value, axis + 1));

    if (!kr_is_shared(data)) {
        kr_value *step = kr_dim_scalar(b, indices.value->dtype, data.sample.dims[axis]);
        indices = kr_batch_joined(batch, shifted(batch, indices, step));
        data.value = kr_batch_along(batch, data, axis);
    }
    kr_value *taken = kr_gather(b, data.value, indices.value, axis);
    if (indices.sample.rank == 0)
        return kr_batch_joined(batch, kr_move_axis(b, taken, axis, 0));
    return (kr_batched){taken, sample, axis + indices.axis};
}

/* Each run's coordinates in the data once that is joined along axis 0, along a new first axis. */
static kr_value *joined_coordinates(kr_batch batch, kr_batched data, kr_batched indices)
{
    kr_shape depth = KR_SHAPE(indices.sample.dims[indices.sample.rank - 1]);
    kr_shape step = KR_SHAPE(data.sample.dims[0]);
    return shifted(batch, indices, kr_dims_value(batch.b, indices.value->dtype, depth, step.dims));
}

kr_batched kr_batch_gather_nd(kr_batch batch, const kr_batched *x)
{
    bool shares_data = kr_is_shared(x[0]);
    kr_value *data = shares_data ? x[0].value : kr_batch_along(batch, x[0], 0);
    kr_value *indices =
        shares_data ? kr_batch_apart(batch, x[1]) : joined_coordinates(batch, x[0], x[1]);
    return kr_batch_joined(batch, kr_gather_nd(batch.b, data, indices));
}

kr_batched kr_batch_scatter_nd(kr_batch batch, const kr_node *node, const kr_batched *x)
{
    kr_value *data = kr_batch_along(batch, x[0], 0);
    kr_value *indices = joined_coordinates(batch, x[0], x[1]);
    kr_value *updates = kr_batch_apart(batch, x[2]);
    return (kr_batched){kr_scatter_nd(batch.b, data, indices, updates, node->attrs.scatter),
                        x[0].sample, 0};
}
