/* Ops that rearrange and index. */
#include "targets/stablehlo/translate/translate.h"

static void set_list(kr_emitter *e, const char *name, kr_shape list)
{
    kr_set_ints(e, name, list.dims, list.rank);
}

void kr_hlo_set_axes(kr_emitter *e, const char *name, kr_axes axes)
{
    kr_shape list = {0};
    for (int axis = 0; axis < KR_MAX_RANK; axis++)
        if (kr_has_axis(axes, axis))
            list.dims[list.rank++] = axis;
    set_list(e, name, list);
}

const char *kr_hlo_axes_text(kr_emitter *e, kr_axes axes)
{
    kr_text text = {e->arena};
    for (int axis = 0; axis < KR_MAX_RANK; axis++)
        if (kr_has_axis(axes, axis))
            kr_text_append(&text, "%s%d", text.length ? ", " : "", axis);
    return kr_text_string(&text);
}

kr_out_tensor *kr_hlo_reshape(kr_emitter *e, kr_out_tensor *x, kr_shape shape)
{
    if (kr_shape_equal(x->shape, shape))
        return x;
    return kr_emit(e, "reshape", KR_TENSORS(x), x->dtype, shape);
}

kr_out_tensor *kr_hlo_spread(kr_emitter *e, kr_out_tensor *x, kr_shape shape, kr_axes axes)
{
    if (kr_shape_equal(x->shape, shape))
        return x;
    x = kr_emit(e, "broadcast_in_dim", KR_TENSORS(x), x->dtype, shape);
    kr_hlo_set_axes(e, "broadcast_dimensions", axes);
    return x;
}

kr_out_tensor *kr_hlo_broadcast(kr_emitter *e, kr_out_tensor *x, kr_shape shape)
{
    return kr_hlo_spread(e, x, shape, kr_axes_between(shape.rank - x->shape.rank, shape.rank));
}

kr_out_tensor *kr_hlo_iota(kr_emitter *e, kr_shape shape, int axis)
{
    kr_out_tensor *places = kr_emit(e, "iota", (kr_out_tensors){0}, KR_I32, shape);
    kr_set_int(e, "iota_dimension", axis);
    return places;
}

kr_out_tensor *kr_hlo_reverse(kr_emitter *e, kr_out_tensor *x, kr_axes axes)
{
    x = kr_emit(e, "reverse", KR_TENSORS(x), x->dtype, x->shape);
    kr_hlo_set_axes(e, "dimensions", axes);
    return x;
}

kr_out_tensor *kr_hlo_slice(kr_emitter *e, kr_out_tensor *x, kr_shape start, kr_shape size,
                            kr_shape step)
{
    kr_shape span = size;
    for (int axis = 0; axis < size.rank; axis++)
        span.dims[axis] = (size.dims[axis] - 1) * step.dims[axis] + 1;
    if (!kr_shape_is_static(start)) { /* a dynamic slice takes no steps */
        kr_out_tensor *operands[1 + KR_MAX_RANK] = {x};
        for (int axis = 0; axis < start.rank; axis++)
            operands[1 + axis] = kr_emit_size(e, start.dims[axis]);
        x = kr_emit(e, "dynamic_slice", (kr_out_tensors){operands, 1 + start.rank}, x->dtype, span);
        set_list(e, "slice_sizes", span);
        start = kr_shape_filled(start.rank, 0);
    }
    if (kr_shape_equal(x->shape, size))
        return x;
    kr_shape limit = start;
    for (int axis = 0; axis < size.rank; axis++)
        limit.dims[axis] += span.dims[axis];
    x = kr_emit(e, "slice", KR_TENSORS(x), x->dtype, size);
    set_list(e, "start_indices", start);
    set_list(e, "limit_indices", limit);
    set_list(e, "strides", step);
    return x;
}

static kr_out_tensor *translate_dims(kr_emitter *e, const kr_node *node)
{
    return kr_hlo_convert(e, kr_translate_dims(e, node), node->outputs->dtype);
}

static kr_out_tensor *translate_iota(kr_emitter *e, const kr_node *node)
{
    return kr_hlo_iota(e, node->outputs->shape, 0);
}

static kr_out_tensor *translate_transpose(kr_emitter *e, const kr_node *node)
{
    kr_shape order = {node->attrs.perm.rank};
    for (int axis = 0; axis < order.rank; axis++)
        order.dims[axis] = node->attrs.perm.axes[axis];
    kr_out_tensor *y = kr_emit_like(e, "transpose", kr_operands(e));
    set_list(e, "permutation", order);
    return y;
}

static kr_out_tensor *translate_broadcast(kr_emitter *e, const kr_node *node)
{
    return kr_hlo_broadcast(e, kr_operand(e, 0), node->outputs->shape);
}

static kr_out_tensor *translate_reverse(kr_emitter *e, const kr_node *node)
{
    return kr_hlo_reverse(e, kr_operand(e, 0), node->attrs.axes);
}

static kr_out_tensor *translate_slice(kr_emitter *e, const kr_node *node)
{
    return kr_hlo_slice(e, kr_operand(e, 0), node->attrs.slice.start, node->attrs.slice.size,
                        node->attrs.slice.step);
}

static kr_out_tensor *translate_concat(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *y = kr_emit_like(e, "concatenate", kr_operands(e));
    kr_set_int(e, "dimension", node->attrs.axis);
    return y;
}

static kr_out_tensor *translate_pad(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *y = kr_emit_like(e, "pad", kr_operands(e));
    set_list(e, "edge_padding_low", node->attrs.pad.before);
    set_list(e, "edge_padding_high", node->attrs.pad.after);
    set_list(e, "interior_padding", kr_shape_filled(y->shape.rank, 0));
    return y;
}

/* Each list of coordinates, along the axis of the indices that follows the `batch_rank` first,
 * selects along `depth` axes from `axis` on. If there is no such axis, each index is a list. */
static kr_out_tensor *translate_gather(kr_emitter *e, const kr_node *node)
{
    bool has_lists = node->op == KR_OP_GATHER_ND;
    int axis = has_lists ? 0 : node->attrs.axis, batch_rank = kr_rank(node->inputs[1]) - has_lists;
    int depth = has_lists ? (int)kr_size(node->inputs[1], -1) : 1;
    kr_shape sizes = node->inputs[0]->shape;
    for (int i = 0; i < depth; i++)
        sizes.dims[axis + i] = 1;
    kr_out_tensor *y = kr_emit_like(e, "gather", kr_operands(e));
    const char *indexed = kr_hlo_axes_text(e, kr_axes_between(axis, axis + depth));
    kr_axes kept = kr_axes_between(0, axis) | kr_axes_between(axis + batch_rank, y->shape.rank);
    kr_set_text(e, "dimension_numbers",
                kr_format(e->arena,
                          "#stablehlo.gather<offset_dims = [%s], collapsed_slice_dims = [%s], "
                          "start_index_map = [%s], index_vector_dim = %d>",
                          kr_hlo_axes_text(e, kept), indexed, indexed, batch_rank));
    set_list(e, "slice_sizes", sizes);
    return y;
}

/* The updates lie along one axis, which is the form that IREE takes. */
static kr_out_tensor *translate_scatter(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *x = kr_operand(e, 0), *coordinates = kr_operand(e, 1);
    int last = coordinates->shape.rank - 1, depth = (int)coordinates->shape.dims[last];
    int64_t count = kr_static_count(kr_shape_between(coordinates->shape, 0, last));
    kr_shape rows = kr_shape_with(kr_shape_between(x->shape, depth - 1, x->shape.rank), 0, count);
    coordinates = kr_hlo_reshape(e, coordinates, KR_SHAPE(count, depth));
    kr_out_tensor *updates = kr_hlo_reshape(e, kr_operand(e, 2), rows);
    kr_out_tensor *y = kr_emit_like(e, "scatter", KR_TENSORS(x, coordinates, updates));
    const char *indexed = kr_hlo_axes_text(e, kr_axes_between(0, depth));
    kr_set_text(e, "scatter_dimension_numbers",
                kr_format(e->arena,
                          "#stablehlo.scatter<update_window_dims = [%s], inserted_window_dims = "
                          "[%s], scatter_dims_to_operand_dims = [%s], index_vector_dim = 1>",
                          kr_hlo_axes_text(e, kr_axes_between(1, rows.rank)), indexed, indexed));
    kr_hlo_set_combiner(e, node->attrs.scatter);
    return y;
}

const kr_translation kr_hlo_movement[KR_OP_COUNT] = {
    [KR_OP_DIMS] = {.translate = translate_dims},
    [KR_OP_IOTA] = {.translate = translate_iota},
    [KR_OP_RESHAPE] = {"reshape"},
    [KR_OP_TRANSPOSE] = {.translate = translate_transpose},
    [KR_OP_BROADCAST] = {.translate = translate_broadcast},
    [KR_OP_REVERSE] = {.translate = translate_reverse},
    [KR_OP_SLICE] = {.translate = translate_slice},
    [KR_OP_CONCAT] = {.translate = translate_concat},
    [KR_OP_PAD] = {.translate = translate_pad},
    [KR_OP_GATHER] = {.translate = translate_gather},
    [KR_OP_GATHER_ND] = {.translate = translate_gather},
    [KR_OP_SCATTER_ND] = {.translate = translate_scatter},
};
