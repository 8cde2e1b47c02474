/* Moving the batch from one axis to another. */
#include "passes/batch/batched.h"

static kr_value *rearranged(kr_builder *b, kr_value *x, kr_perm perm)
{
    return kr_perm_keeps_order(perm, x->shape) ? kr_reshape(b, x, kr_shape_permute(x->shape, perm))
                                               : kr_transpose(b, x, perm);
}

kr_value *kr_batch_apart(kr_batch batch, kr_batched x)
{
    kr_builder *b = batch.b;
    if (kr_is_shared(x))
        return kr_broadcast(b, x.value, kr_shape_insert(b->ctx, x.sample, 0, batch.count));
    kr_value *split =
        kr_reshape(b, x.value, kr_shape_insert(b->ctx, x.sample, x.axis, batch.count));
    return rearranged(b, split, kr_perm_move(kr_rank(split), x.axis, 0));
}

static kr_value *join(kr_builder *b, kr_value *apart, int axis)
{
    if (kr_rank(apart) == 1)
        return apart;
    kr_value *moved = rearranged(b, apart, kr_perm_move(kr_rank(apart), 0, axis));
    return kr_merge_axes(b, moved, axis, axis + 2);
}

kr_batched kr_batch_joined(kr_batch batch, kr_value *apart)
{
    return (kr_batched){join(batch.b, apart, 0), kr_shape_without(apart->shape, KR_AXIS(0)), 0};
}

kr_value *kr_batch_along(kr_batch batch, kr_batched x, int axis)
{
    if (x.axis == axis)
        return x.value;
    bool is_unit = x.sample.rank && x.sample.dims[axis] == 1;
    if (is_unit && kr_is_shared(x))
        return kr_broadcast(batch.b, x.value, kr_shape_with(x.sample, axis, batch.count));
    if (!is_unit || x.sample.dims[x.axis] != 1)
        return join(batch.b, kr_batch_apart(batch, x), axis);

    /* Between axes that hold nothing else, the batch moves without a rise in rank. */
    kr_perm swap = kr_perm_identity(x.sample.rank);
    swap.axes[axis] = (uint16_t)x.axis;
    swap.axes[x.axis] = (uint16_t)axis;
    return rearranged(batch.b, x.value, swap);
}

int kr_matching_axis(kr_batch batch, kr_batched x, kr_shape sample, kr_axes axes)
{
    kr_dims *dims = batch.b->dims;
    kr_dim outer = kr_shape_count(dims, kr_shape_between(x.sample, 0, x.axis));
    for (int axis = 0; axis < sample.rank; axis++)
        if (kr_has_axis(axes, axis) &&
            kr_shape_count(dims, kr_shape_between(sample, 0, axis)) == outer)
            return axis;
    return KR_SHARED;
}
