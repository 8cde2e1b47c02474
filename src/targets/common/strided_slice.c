#include "targets/common/strided_slice.h"

/* A bound at a fixed distance before the end is a constant too, as in Python. */
static kr_dim from_either_end(kr_dims *dims, kr_dim bound, kr_dim extent)
{
    kr_dim back = kr_dim_sub(dims, bound, extent);
    return !kr_is_static(bound) && kr_is_static(back) && back < 0 ? back : bound;
}

kr_strided_slice kr_as_strided_slice(kr_dims *dims, const kr_node *slice)
{
    const kr_value *x = slice->inputs[0];
    kr_shape start = slice->attrs.slice.start, size = slice->attrs.slice.size;
    kr_shape step = slice->attrs.slice.step, end = size;
    kr_axes open_ends = 0;
    for (int axis = 0; axis < size.rank; axis++) {
        kr_dim extent = kr_size(x, axis);
        kr_dim past =
            kr_dim_add(dims, start.dims[axis], kr_dim_mul(dims, size.dims[axis], step.dims[axis]));
        if (kr_dim_at_most(dims, extent, past))
            open_ends |= KR_AXIS(axis);
        end.dims[axis] = kr_has_axis(open_ends, axis) ? 0 : from_either_end(dims, past, extent);
        start.dims[axis] = from_either_end(dims, start.dims[axis], extent);
    }
    return (kr_strided_slice){start, end, open_ends};
}
