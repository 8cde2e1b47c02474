/* Slice, and the Split or Gather that does the work of several ops. */
#include <stdlib.h>

#include "targets/onnx/translate/translate.h"

static kr_axes cut_axes(const kr_node *slice)
{
    kr_axes axes = 0;
    for (int axis = 0; axis < kr_rank(slice->outputs); axis++)
        if (kr_size(slice->outputs, axis) != kr_size(slice->inputs[0], axis))
            axes |= KR_AXIS(axis);
    return axes;
}

/* A place along an axis, counted from the end if that makes it static. */
static kr_dim place_in(kr_dims *dims, kr_dim place, kr_dim size)
{
    kr_dim from_end = kr_dim_sub(dims, place, size);
    if (kr_is_static(place) || !kr_is_static(from_end))
        return place;
    return from_end < 0 ? from_end : INT64_MAX;
}

kr_out_tensor *kr_onnx_emit_pick(kr_emitter *e, const kr_node *reshape)
{
    const kr_node *slice = kr_onnx_mergeable(reshape->inputs[0], KR_OP_SLICE);
    kr_axes cut = slice ? cut_axes(slice) : 0;
    if (!slice || __builtin_popcount(cut) != 1 || !kr_onnx_drops(reshape, cut))
        return NULL;
    int axis = __builtin_ctz(cut);
    const kr_value *x = slice->inputs[0];
    kr_dim index =
        place_in(e->builder->dims, slice->attrs.slice.start.dims[axis], kr_size(x, axis));
    kr_out_tensor *y = kr_emit_like(
        e, "Gather",
        KR_TENSORS(kr_onnx_widest(kr_tensor_of(e, x)), kr_emit_sizes(e, KR_SCALAR, &index)));
    kr_set_int(e, "axis", axis);
    return y;
}

static int64_t start_of(const kr_node *piece)
{
    return piece->attrs.slice.start.dims[__builtin_ctz(cut_axes(piece))];
}

static int by_start(const void *a, const void *b)
{
    int64_t first = start_of(*(kr_node *const *)a), second = start_of(*(kr_node *const *)b);
    return (first > second) - (first < second);
}

static bool is_piece(const kr_node *node, int axis)
{
    return node->op == KR_OP_SLICE && cut_axes(node) == KR_AXIS(axis) &&
           node->attrs.slice.step.dims[axis] == 1 && kr_is_static(start_of(node)) &&
           kr_is_static(kr_size(node->outputs, axis));
}

/* The slices of a value along an axis, in order, if they tile it; else none. */
static kr_nodes tiling_of(kr_arena *arena, const kr_value *whole, int axis)
{
    kr_nodes pieces = {0};
    KR_FOR_USES (use, whole)
        if (is_piece(use->user, axis))
            KR_PUSH(arena, pieces, use->user);
    if (pieces.count < 2)
        return (kr_nodes){0};
    qsort((void *)pieces.items, (size_t)pieces.count, sizeof(kr_node *), by_start);
    int64_t end = 0;
    for (int i = 0; i < pieces.count; i++) {
        if (start_of(pieces.items[i]) != end)
            return (kr_nodes){0};
        end += kr_size(pieces.items[i]->outputs, axis);
    }
    return end == kr_size(whole, axis) ? pieces : (kr_nodes){0};
}

static void split(kr_emitter *e, kr_out_tensor *x, kr_nodes pieces, int axis)
{
    int64_t *sizes = KR_NEW(e->arena, int64_t, pieces.count);
    for (int i = 0; i < pieces.count; i++)
        sizes[i] = kr_size(pieces.items[i]->outputs, axis);
    kr_out_op *node =
        kr_new_op(e, "Split", KR_TENSORS(x, kr_emit_sizes(e, KR_SHAPE(pieces.count), sizes)));
    kr_set_int(e, "axis", axis);
    for (int i = 0; i < pieces.count; i++) {
        const kr_value *piece = pieces.items[i]->outputs;
        kr_onnx_define(e, piece, kr_add_result(e, node, x->dtype, piece->shape));
    }
}

/* Only the first piece of a tensor looks for the others, or many would take quadratic time. */
static kr_out_tensor *as_split(kr_emitter *e, const kr_node *slice)
{
    kr_out_tensor *x = e->operands[0];
    bool *was_offered =
        &((kr_onnx_notes *)e->model->detail)->was_offered_for_split[slice->inputs[0]->id];
    kr_axes cut = cut_axes(slice);
    if (!cut || !is_piece(slice, __builtin_ctz(cut)) || *was_offered)
        return NULL;
    *was_offered = true;
    kr_nodes pieces = tiling_of(e->arena, slice->inputs[0], __builtin_ctz(cut));
    if (pieces.count)
        split(e, x, pieces, __builtin_ctz(cut));
    return e->tensors[slice->outputs->id];
}

/* The lists have an entry for every axis. */
static kr_out_tensor *slice_axes(kr_emitter *e, kr_axes axes, kr_shape start, kr_shape end,
                                 kr_shape step)
{
    kr_out_tensor *starts = kr_emit_size_list(e, kr_shape_without(start, ~axes));
    kr_out_tensor *ends = kr_emit_size_list(e, kr_shape_without(end, ~axes));
    step = kr_shape_without(step, ~axes);
    kr_out_tensor *steps = kr_shape_is_all(step, 1) ? NULL : kr_emit_size_list(e, step);
    return kr_emit_like(e, "Slice",
                        KR_TENSORS(e->operands[0], starts, ends, kr_emit_axes(e, axes), steps));
}

static kr_out_tensor *translate_slice(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *piece = as_split(e, node);
    if (piece || !cut_axes(node))
        return piece ? piece : e->operands[0];
    kr_dims *dims = e->builder->dims;
    kr_shape start = node->attrs.slice.start, step = node->attrs.slice.step, end = start;
    for (int axis = 0; axis < start.rank; axis++) {
        kr_dim size = kr_size(node->inputs[0], axis);
        kr_dim span = kr_dim_mul(dims, kr_size(node->outputs, axis), step.dims[axis]);
        end.dims[axis] = place_in(dims, kr_dim_add(dims, start.dims[axis], span), size);
        start.dims[axis] = place_in(dims, start.dims[axis], size);
    }
    return slice_axes(e, cut_axes(node), start, end, step);
}

static kr_out_tensor *translate_reverse(kr_emitter *e, const kr_node *node)
{
    kr_shape back = kr_shape_filled(kr_rank(node->outputs), -1);
    return slice_axes(e, node->attrs.axes, back, kr_shape_filled(back.rank, INT64_MIN), back);
}

const kr_translation kr_onnx_slicing_translations[KR_OP_COUNT] = {
    [KR_OP_SLICE] = {.translate = translate_slice},
    [KR_OP_REVERSE] = {.translate = translate_reverse},
};
