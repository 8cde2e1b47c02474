#include "ir/shape.h"

#define MAX_ELEMENTS ((int64_t)1 << 56)

kr_shape kr_shape_filled(int rank, kr_dim dim)
{
    kr_shape shape = {rank};
    for (int axis = 0; axis < rank; axis++)
        shape.dims[axis] = dim;
    return shape;
}

kr_shape kr_shape_with(kr_shape shape, int axis, kr_dim dim)
{
    shape.dims[axis] = dim;
    return shape;
}

kr_shape kr_shape_between(kr_shape shape, int first, int end)
{
    return kr_shape_without(shape, ~kr_axes_between(first, end));
}

kr_shape kr_shape_without(kr_shape shape, kr_axes axes)
{
    kr_shape rest = {0};
    for (int axis = 0; axis < shape.rank; axis++)
        if (!kr_has_axis(axes, axis))
            rest.dims[rest.rank++] = shape.dims[axis];
    return rest;
}

kr_shape kr_shape_permute(kr_shape shape, kr_perm perm)
{
    kr_shape permuted = {perm.rank};
    for (int axis = 0; axis < perm.rank; axis++)
        permuted.dims[axis] = shape.dims[perm.axes[axis]];
    return permuted;
}

kr_shape kr_shape_join(kr_context *ctx, kr_shape a, kr_shape b)
{
    if (a.rank + b.rank > KR_MAX_RANK)
        kr_fail(ctx, KR_UNSUPPORTED, "it needs a tensor of rank %d, and kerf's limit is %d",
                a.rank + b.rank, KR_MAX_RANK);
    for (int axis = 0; axis < b.rank; axis++)
        a.dims[a.rank++] = b.dims[axis];
    return a;
}

kr_shape kr_shape_insert(kr_context *ctx, kr_shape shape, int axis, kr_dim dim)
{
    kr_shape head = kr_shape_join(ctx, kr_shape_between(shape, 0, axis), KR_SHAPE(dim));
    return kr_shape_join(ctx, head, kr_shape_between(shape, axis, shape.rank));
}

bool kr_shape_equal(kr_shape a, kr_shape b)
{
    bool equal = a.rank == b.rank;
    for (int axis = 0; equal && axis < a.rank; axis++)
        equal = a.dims[axis] == b.dims[axis];
    return equal;
}

bool kr_shape_is_static(kr_shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++)
        if (!kr_is_static(shape.dims[axis]))
            return false;
    return true;
}

bool kr_shape_is_empty(kr_shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] == 0)
            return true;
    return false;
}

bool kr_may_be_empty_along(const kr_dims *dims, kr_shape shape, kr_axes axes)
{
    for (int axis = 0; axis < shape.rank; axis++)
        if (kr_has_axis(axes, axis) && kr_dim_may_be_zero(dims, shape.dims[axis]))
            return true;
    return false;
}

bool kr_shape_may_be_empty(const kr_dims *dims, kr_shape shape)
{
    return kr_may_be_empty_along(dims, shape, ~0U);
}

bool kr_shape_is_all(kr_shape shape, kr_dim dim)
{
    return kr_shape_equal(shape, kr_shape_filled(shape.rank, dim));
}

kr_axes kr_unit_axes(kr_shape shape)
{
    kr_axes axes = 0;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] == 1)
            axes |= KR_AXIS(axis);
    return axes;
}

kr_dim kr_shape_count(kr_dims *dims, kr_shape shape)
{
    kr_dim count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        count = kr_dim_mul(dims, count, shape.dims[axis]);
    return count;
}

int64_t kr_static_count(kr_shape shape)
{
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        count *= shape.dims[axis];
    return count;
}

void kr_shape_check(kr_dims *dims, kr_shape shape)
{
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        kr_dim size = shape.dims[axis];
        if (kr_dim_range(dims, size).high < 0)
            kr_fail(dims->ctx, KR_INVALID_MODEL, "the shape %s has a negative size",
                    kr_shape_text(dims, shape));
        if (!kr_is_static(size) || size == 0)
            continue;
        if (size > MAX_ELEMENTS / count)
            kr_fail(dims->ctx, KR_INVALID_MODEL, "the shape %s has too many elements",
                    kr_shape_text(dims, shape));
        count *= size;
    }
}

kr_shape kr_shape_broadcast(kr_dims *dims, kr_shape a, kr_shape b)
{
    kr_shape result = a.rank >= b.rank ? a : b;
    for (int back = 1; back <= a.rank && back <= b.rank; back++)
        if (!kr_dim_broadcast(dims, a.dims[a.rank - back], b.dims[b.rank - back],
                              &result.dims[result.rank - back]))
            kr_fail(dims->ctx, KR_INVALID_MODEL, "the shapes %s and %s do not broadcast",
                    kr_shape_text(dims, a), kr_shape_text(dims, b));
    return result;
}

bool kr_shape_compatible(kr_dims *dims, kr_shape a, kr_shape b)
{
    bool compatible = a.rank == b.rank;
    for (int axis = 0; compatible && axis < a.rank; axis++)
        compatible =
            a.dims[axis] == b.dims[axis] || !kr_dim_differ(dims, a.dims[axis], b.dims[axis]);
    return compatible;
}

const char *kr_shape_text(const kr_dims *dims, kr_shape shape)
{
    return kr_dim_list_text(dims, shape.dims, shape.rank);
}

const char *kr_type_text(const kr_dims *dims, kr_dtype dtype, kr_shape shape)
{
    return kr_format(&dims->ctx->arena, "%s%s", kr_dtype_name(dtype), kr_shape_text(dims, shape));
}

kr_perm kr_perm_identity(int rank)
{
    kr_perm perm = {rank};
    for (int axis = 0; axis < rank; axis++)
        perm.axes[axis] = axis;
    return perm;
}

kr_perm kr_perm_move(int rank, int from, int to)
{
    kr_perm perm = {rank};
    for (int axis = 0, next = 0; axis < rank; axis++) {
        next += next == from;
        perm.axes[axis] = axis == to ? from : next++;
    }
    return perm;
}

kr_perm kr_perm_invert(kr_perm perm)
{
    kr_perm inverse = {perm.rank};
    for (int axis = 0; axis < perm.rank; axis++)
        inverse.axes[perm.axes[axis]] = axis;
    return inverse;
}

bool kr_perm_is_identity(kr_perm perm)
{
    return kr_perm_keeps_order(perm, kr_shape_filled(perm.rank, 2));
}

bool kr_perm_keeps_order(kr_perm perm, kr_shape shape)
{
    int last = -1;
    for (int i = 0; i < perm.rank; i++) {
        if (shape.dims[perm.axes[i]] == 1)
            continue;
        if (perm.axes[i] < last)
            return false;
        last = perm.axes[i];
    }
    return true;
}

void kr_compress_transpose(kr_dims *dims, kr_shape *shape, kr_perm *perm)
{
    for (int at = perm->rank - 1; at >= 0; at--) {
        int axis = perm->axes[at];
        bool follows = at > 0 && perm->axes[at - 1] == axis - 1;
        if (!follows && shape->dims[axis] != 1)
            continue;
        if (follows)
            shape->dims[axis - 1] = kr_dim_mul(dims, shape->dims[axis - 1], shape->dims[axis]);
        *shape = kr_shape_without(*shape, KR_AXIS(axis));
        perm->rank--;
        for (int i = 0; i < perm->rank; i++) {
            perm->axes[i] = perm->axes[i + (i >= at)];
            perm->axes[i] -= perm->axes[i] > axis;
        }
        at = perm->rank; /* a removal may bring others together */
    }
}
