/* Ops that rearrange and index. */
#include "targets/stablehlo/emitter.h"

/* An op on one tensor, with one list of numbers as its attribute. */
static kr_hlo_value rearrange(kr_hlo_emitter *e, const char *name, kr_hlo_value x, kr_shape shape,
                              const char *attribute, kr_shape numbers)
{
    return kr_hlo_op(e, name, KR_HLO_LIST(x), x.dtype, shape,
                     kr_format(e->arena, "%s = %s", attribute, kr_hlo_array(e, numbers)));
}

kr_hlo_value kr_hlo_reshape(kr_hlo_emitter *e, kr_hlo_value x, kr_shape shape)
{
    if (kr_shape_equal(x.shape, shape))
        return x;
    return kr_hlo_op(e, "reshape", KR_HLO_LIST(x), x.dtype, shape, NULL);
}

kr_hlo_value kr_hlo_spread(kr_hlo_emitter *e, kr_hlo_value x, kr_shape shape, kr_axes axes)
{
    if (kr_shape_equal(x.shape, shape))
        return x;
    return rearrange(e, "broadcast_in_dim", x, shape, "broadcast_dimensions",
                     kr_hlo_list_axes(axes));
}

kr_hlo_value kr_hlo_broadcast(kr_hlo_emitter *e, kr_hlo_value x, kr_shape shape)
{
    return kr_hlo_spread(e, x, shape, kr_axes_between(shape.rank - x.shape.rank, shape.rank));
}

kr_hlo_value kr_hlo_iota(kr_hlo_emitter *e, kr_shape shape, int axis)
{
    return kr_hlo_op(e, "iota", (kr_hlo_values){0}, KR_I32, shape,
                     kr_format(e->arena, "iota_dimension = %d : i64", axis));
}

kr_hlo_value kr_hlo_reverse(kr_hlo_emitter *e, kr_hlo_value x, kr_axes axes)
{
    return rearrange(e, "reverse", x, x.shape, "dimensions", kr_hlo_list_axes(axes));
}

kr_hlo_value kr_hlo_concat(kr_hlo_emitter *e, kr_hlo_values parts, int axis, kr_shape shape)
{
    return kr_hlo_op(e, "concatenate", parts, parts.items->dtype, shape,
                     kr_format(e->arena, "dimension = %d : i64", axis));
}

static kr_hlo_value dynamic_slice(kr_hlo_emitter *e, kr_hlo_value x, kr_shape start, kr_shape size)
{
    kr_hlo_value operands[1 + KR_MAX_RANK] = {x};
    for (int axis = 0; axis < start.rank; axis++)
        operands[1 + axis] = kr_hlo_size(e, start.dims[axis]);
    return kr_hlo_op(e, "dynamic_slice", (kr_hlo_values){1 + start.rank, operands}, x.dtype, size,
                     kr_format(e->arena, "slice_sizes = %s", kr_hlo_array(e, size)));
}

kr_hlo_value kr_hlo_slice(kr_hlo_emitter *e, kr_hlo_value x, kr_shape start, kr_shape size,
                          kr_shape step)
{
    kr_shape span = size;
    for (int axis = 0; axis < size.rank; axis++)
        span.dims[axis] = (size.dims[axis] - 1) * step.dims[axis] + 1;
    if (!kr_shape_is_static(start)) { /* a dynamic slice takes no steps */
        x = dynamic_slice(e, x, start, span);
        start = kr_shape_filled(start.rank, 0);
    }
    if (kr_shape_equal(x.shape, size))
        return x;
    kr_shape limit = start;
    for (int axis = 0; axis < size.rank; axis++)
        limit.dims[axis] += span.dims[axis];
    return kr_hlo_op(e, "slice", KR_HLO_LIST(x), x.dtype, size,
                     kr_format(e->arena, "start_indices = %s, limit_indices = %s, strides = %s",
                               kr_hlo_array(e, start), kr_hlo_array(e, limit),
                               kr_hlo_array(e, step)));
}

kr_hlo_value kr_hlo_emit_iota(kr_hlo_emitter *e)
{
    return kr_hlo_iota(e, e->node->outputs->shape, 0);
}

kr_hlo_value kr_hlo_emit_reshape(kr_hlo_emitter *e)
{
    return kr_hlo_reshape(e, kr_hlo_input(e, 0), e->node->outputs->shape);
}

kr_hlo_value kr_hlo_emit_transpose(kr_hlo_emitter *e)
{
    kr_shape order = {e->node->attrs.perm.rank};
    for (int axis = 0; axis < order.rank; axis++)
        order.dims[axis] = e->node->attrs.perm.axes[axis];
    return rearrange(e, "transpose", kr_hlo_input(e, 0), e->node->outputs->shape, "permutation",
                     order);
}

kr_hlo_value kr_hlo_emit_broadcast(kr_hlo_emitter *e)
{
    return kr_hlo_broadcast(e, kr_hlo_input(e, 0), e->node->outputs->shape);
}

kr_hlo_value kr_hlo_emit_reverse(kr_hlo_emitter *e)
{
    return kr_hlo_reverse(e, kr_hlo_input(e, 0), e->node->attrs.axes);
}

kr_hlo_value kr_hlo_emit_slice(kr_hlo_emitter *e)
{
    const kr_attrs *attrs = &e->node->attrs;
    return kr_hlo_slice(e, kr_hlo_input(e, 0), attrs->slice.start, attrs->slice.size,
                        attrs->slice.step);
}

kr_hlo_value kr_hlo_emit_concat(kr_hlo_emitter *e)
{
    int count = e->node->input_count;
    kr_hlo_values parts = {count, KR_NEW(e->arena, kr_hlo_value, count)};
    for (int i = 0; i < count; i++)
        parts.items[i] = kr_hlo_input(e, i);
    return kr_hlo_concat(e, parts, e->node->attrs.axis, e->node->outputs->shape);
}

kr_hlo_value kr_hlo_emit_pad(kr_hlo_emitter *e)
{
    const kr_node *node = e->node;
    kr_hlo_value x = kr_hlo_input(e, 0), fill = kr_hlo_input(e, 1);
    const char *attributes =
        kr_format(e->arena, "edge_padding_low = %s, edge_padding_high = %s, interior_padding = %s",
                  kr_hlo_array(e, node->attrs.pad.before), kr_hlo_array(e, node->attrs.pad.after),
                  kr_hlo_array(e, kr_shape_filled(x.shape.rank, 0)));
    return kr_hlo_op(e, "pad", KR_HLO_LIST(x, fill), x.dtype, node->outputs->shape, attributes);
}

/* Each list of coordinates, along the axis of the indices that follows the `batch_rank` first,
 * selects along `depth` axes from `axis` on. If there is no such axis, each index is a list. */
static kr_hlo_value gather(kr_hlo_emitter *e, int axis, int depth, int batch_rank)
{
    kr_hlo_value x = kr_hlo_input(e, 0), indices = kr_hlo_input(e, 1);
    kr_shape shape = e->node->outputs->shape, sizes = x.shape;
    for (int i = 0; i < depth; i++)
        sizes.dims[axis + i] = 1;
    const char *indexed = kr_hlo_axes(e, kr_axes_between(axis, axis + depth));
    kr_axes kept = kr_axes_between(0, axis) | kr_axes_between(axis + batch_rank, shape.rank);
    const char *attributes = kr_format(
        e->arena,
        "dimension_numbers = #stablehlo.gather<offset_dims = [%s], collapsed_slice_dims = [%s], "
        "start_index_map = [%s], index_vector_dim = %d>, slice_sizes = %s",
        kr_hlo_axes(e, kept), indexed, indexed, batch_rank, kr_hlo_array(e, sizes));
    return kr_hlo_op(e, "gather", KR_HLO_LIST(x, indices), x.dtype, shape, attributes);
}

kr_hlo_value kr_hlo_emit_gather(kr_hlo_emitter *e)
{
    return gather(e, e->node->attrs.axis, 1, kr_rank(e->node->inputs[1]));
}

kr_hlo_value kr_hlo_emit_gather_nd(kr_hlo_emitter *e)
{
    const kr_value *coordinates = e->node->inputs[1];
    return gather(e, 0, (int)kr_size(coordinates, -1), kr_rank(coordinates) - 1);
}

/* The updates lie along one axis, which is the form that IREE takes. */
kr_hlo_value kr_hlo_emit_scatter_nd(kr_hlo_emitter *e)
{
    kr_hlo_value x = kr_hlo_input(e, 0), coordinates = kr_hlo_input(e, 1);
    int last = coordinates.shape.rank - 1, depth = (int)coordinates.shape.dims[last];
    int64_t count = kr_static_count(kr_shape_between(coordinates.shape, 0, last));
    kr_shape rows = kr_shape_with(kr_shape_between(x.shape, depth - 1, x.shape.rank), 0, count);
    coordinates = kr_hlo_reshape(e, coordinates, KR_SHAPE(count, depth));
    kr_hlo_value updates = kr_hlo_reshape(e, kr_hlo_input(e, 2), rows);
    const char *indexed = kr_hlo_axes(e, kr_axes_between(0, depth));
    const char *attributes = kr_format(
        e->arena,
        "scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [%s], "
        "inserted_window_dims = [%s], scatter_dims_to_operand_dims = [%s], index_vector_dim = 1>",
        kr_hlo_axes(e, kr_axes_between(1, rows.rank)), indexed, indexed);
    return kr_hlo_combining_op(e, "scatter", KR_HLO_LIST(x, coordinates, updates), x.shape,
                               attributes, e->node->attrs.scatter);
}
