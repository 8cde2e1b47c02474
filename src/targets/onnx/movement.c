/* Ops that rearrange elements. */
#include <stdlib.h>

#include "targets/onnx/emitter.h"

/* ---- Reshaping ---- */

/* The unit axes whose removal leaves the other shape; none if there are no such. */
static kr_axes extra_units(kr_shape longer, kr_shape shorter)
{
    kr_axes extra = 0;
    for (int axis = 0, matched = 0; axis < longer.rank; axis++) {
        if (matched < shorter.rank && longer.dims[axis] == shorter.dims[matched])
            matched++;
        else if (longer.dims[axis] == 1)
            extra |= KR_AXIS(axis);
    }
    return kr_shape_equal(kr_shape_without(longer, extra), shorter) ? extra : 0;
}

/* The shape with 0 for the symbols that stay in place, or else with -1 for a lone one. The two are
 * not mixed, since -1 is ambiguous beside a size that turns out to be 0. */
static kr_shape spelled_statically(kr_shape from, kr_shape to)
{
    kr_shape copying = to;
    for (int axis = 0; axis < to.rank; axis++) {
        if (kr_is_static(to.dims[axis]))
            continue;
        if (kr_shape_is_static(kr_shape_with(to, axis, -1)))
            return kr_shape_with(to, axis, -1);
        if (axis < from.rank && from.dims[axis] == to.dims[axis])
            copying.dims[axis] = 0;
    }
    return kr_shape_is_static(copying) ? copying : to;
}

kr_ox_tensor *kr_ox_reshape(kr_ox_emitter *e, kr_ox_tensor *x, kr_shape shape)
{
    if (kr_shape_equal(x->shape, shape))
        return x;
    kr_axes added = extra_units(shape, x->shape), removed = extra_units(x->shape, shape);
    if (added || removed)
        return kr_ox_add(e, added ? "Unsqueeze" : "Squeeze",
                         KR_OX_LIST(x, kr_ox_axes(e, added | removed)), x->dtype, shape);
    kr_shape list = kr_shape_is_empty(shape) ? shape : spelled_statically(x->shape, shape);
    kr_ox_tensor *y =
        kr_ox_add(e, "Reshape", KR_OX_LIST(x, kr_ox_size_list(e, list)), x->dtype, shape);
    if (kr_shape_is_empty(shape) || !kr_shape_is_static(list))
        kr_ox_set_int(e, "allowzero", 1);
    return y;
}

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

static bool drops(const kr_node *reshape, kr_axes axes)
{
    kr_shape from = reshape->inputs[0]->shape;
    return (axes & ~kr_unit_axes(from)) == 0 &&
           kr_shape_equal(kr_shape_without(from, axes), reshape->outputs->shape);
}

/* One element along one axis, which then goes. */
static kr_ox_tensor *as_gather(kr_ox_emitter *e, const kr_node *reshape)
{
    const kr_node *slice = kr_ox_mergeable(reshape->inputs[0], KR_OP_SLICE);
    kr_axes cut = slice ? cut_axes(slice) : 0;
    if (__builtin_popcount(cut) != 1 || !drops(reshape, cut))
        return NULL;
    int axis = __builtin_ctz(cut);
    const kr_value *x = slice->inputs[0];
    kr_dim index =
        place_in(e->builder->dims, slice->attrs.slice.start.dims[axis], kr_size(x, axis));
    kr_ox_tensor *y = kr_ox_apply(
        e, "Gather",
        KR_OX_LIST(kr_ox_widest(kr_ox_tensor_of(e, x)), kr_ox_sizes(e, KR_SCALAR, &index)));
    kr_ox_set_int(e, "axis", axis);
    return y;
}

static kr_ox_tensor *as_reduction(kr_ox_emitter *e, const kr_node *reshape)
{
    const kr_node *node = reshape->inputs[0]->node;
    const kr_family *family = kr_ops[node->op].family;
    if (!kr_ox_mergeable(reshape->inputs[0], node->op) ||
        (family != &kr_family_reduce && family != &kr_family_arg_reduce) ||
        kr_ox_is_global_pool(e->builder, node))
        return NULL;
    kr_axes axes = family == &kr_family_reduce ? node->attrs.axes : KR_AXIS(node->attrs.axis);
    return drops(reshape, axes) ? kr_ox_reduce(e, node, false) : NULL;
}

static kr_ox_tensor *translate_reshape(kr_ox_emitter *e, const kr_node *node)
{
    kr_ox_tensor *y = as_gather(e, node);
    y = y ? y : as_reduction(e, node);
    return y ? y : kr_ox_reshape(e, e->operands[0], node->outputs->shape);
}

/* ---- Transposing ---- */

static kr_ox_tensor *transpose(kr_ox_emitter *e, kr_ox_tensor *x, kr_perm perm)
{
    if (kr_perm_is_identity(perm))
        return x;
    int64_t axes[KR_MAX_RANK];
    for (int i = 0; i < perm.rank; i++)
        axes[i] = perm.axes[i];
    kr_ox_tensor *y =
        kr_ox_add(e, "Transpose", KR_OX_LIST(x), x->dtype, kr_shape_permute(x->shape, perm));
    kr_ox_set_ints(e, "perm", axes, perm.rank);
    return y;
}

kr_ox_tensor *kr_ox_transposed(kr_ox_emitter *e, const kr_value *value, kr_perm perm)
{
    if (kr_perm_is_identity(perm))
        return kr_ox_tensor_of(e, value);
    if (kr_constant_of(value))
        return kr_ox_constant(e, kr_constant_of(value), perm);
    const kr_node *first = kr_producer_if(value, KR_OP_TRANSPOSE);
    if (first)
        return kr_ox_transposed(e, first->inputs[0], kr_perm_compose(first->attrs.perm, perm));
    return transpose(e, kr_ox_tensor_of(e, value), perm);
}

static kr_ox_tensor *translate_transpose(kr_ox_emitter *e, const kr_node *node)
{
    if (kr_producer_if(node->inputs[0], KR_OP_NONZERO)) /* which has transposed ONNX's own */
        return e->operands[0]->producer->inputs.items[0];
    return transpose(e, e->operands[0], node->attrs.perm);
}

/* ---- Slicing ---- */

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

static void split(kr_ox_emitter *e, kr_ox_tensor *x, kr_nodes pieces, int axis)
{
    int64_t *sizes = KR_NEW(e->arena, int64_t, pieces.count);
    for (int i = 0; i < pieces.count; i++)
        sizes[i] = kr_size(pieces.items[i]->outputs, axis);
    kr_ox_node *node =
        kr_ox_add_node(e, "Split", KR_OX_LIST(x, kr_ox_ints(e, KR_SHAPE(pieces.count), sizes)));
    kr_ox_set_int(e, "axis", axis);
    for (int i = 0; i < pieces.count; i++) {
        const kr_value *piece = pieces.items[i]->outputs;
        kr_ox_define(e, piece, kr_ox_add_output(e, node, x->dtype, piece->shape));
    }
}

/* Only the first piece of a tensor looks for the others, or many would take quadratic time. */
static kr_ox_tensor *as_split(kr_ox_emitter *e, const kr_node *slice)
{
    kr_ox_tensor *x = e->operands[0];
    kr_axes cut = cut_axes(slice);
    if (!cut || !is_piece(slice, __builtin_ctz(cut)) || x->was_offered_for_split)
        return NULL;
    x->was_offered_for_split = true;
    kr_nodes pieces = tiling_of(e->arena, slice->inputs[0], __builtin_ctz(cut));
    if (pieces.count)
        split(e, x, pieces, __builtin_ctz(cut));
    return kr_ox_tensor_of(e, slice->outputs);
}

/* The lists have an entry for every axis. */
static kr_ox_tensor *slice_axes(kr_ox_emitter *e, kr_axes axes, kr_shape start, kr_shape end,
                                kr_shape step)
{
    kr_ox_tensor *starts = kr_ox_size_list(e, kr_shape_without(start, ~axes));
    kr_ox_tensor *ends = kr_ox_size_list(e, kr_shape_without(end, ~axes));
    step = kr_shape_without(step, ~axes);
    kr_ox_tensor *steps = kr_shape_is_all(step, 1) ? NULL : kr_ox_size_list(e, step);
    return kr_ox_apply(e, "Slice",
                       KR_OX_LIST(e->operands[0], starts, ends, kr_ox_axes(e, axes), steps));
}

static kr_ox_tensor *translate_slice(kr_ox_emitter *e, const kr_node *node)
{
    kr_ox_tensor *piece = as_split(e, node);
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

static kr_ox_tensor *translate_reverse(kr_ox_emitter *e, const kr_node *node)
{
    kr_shape back = kr_shape_filled(kr_rank(node->outputs), -1);
    return slice_axes(e, node->attrs.axes, back, kr_shape_filled(back.rank, INT64_MIN), back);
}

/* ---- Enlarging ---- */

static kr_ox_tensor *translate_broadcast(kr_ox_emitter *e, const kr_node *node)
{
    kr_shape from = node->inputs[0]->shape, to = node->outputs->shape;
    for (int axis = 0; axis < from.rank; axis++)
        if (!kr_is_static(from.dims[axis]) &&
            from.dims[axis] == to.dims[axis + to.rank - from.rank])
            to.dims[axis + to.rank - from.rank] = 1; /* which Expand takes for "as it is" */
    return kr_ox_apply(e, "Expand", KR_OX_LIST(e->operands[0], kr_ox_size_list(e, to)));
}

static kr_ox_tensor *translate_tile(kr_ox_emitter *e, const kr_node *node)
{
    return kr_ox_apply(e, "Tile",
                       KR_OX_LIST(e->operands[0], kr_ox_size_list(e, node->attrs.shape)));
}

static kr_ox_tensor *translate_concat(kr_ox_emitter *e, const kr_node *node)
{
    kr_ox_tensor *y = kr_ox_apply(e, "Concat", (kr_ox_tensors){e->operands, node->input_count});
    kr_ox_set_int(e, "axis", node->attrs.axis);
    return y;
}

static kr_ox_tensor *translate_pad(kr_ox_emitter *e, const kr_node *node)
{
    static const char *const modes[] = {[KR_PAD_CONSTANT] = "constant",
                                        [KR_PAD_REFLECT] = "reflect",
                                        [KR_PAD_EDGE] = "edge",
                                        [KR_PAD_WRAP] = "wrap"};
    kr_pad_mode mode = node->attrs.pad.mode;
    int rank = kr_rank(node->outputs);
    kr_dim amounts[2 * KR_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        amounts[axis] = node->attrs.pad.before.dims[axis];
        amounts[rank + axis] = node->attrs.pad.after.dims[axis];
    }
    kr_ox_tensor *pads = kr_ox_sizes(e, KR_SHAPE(2 * (kr_dim)rank), amounts);
    bool has_fill = mode == KR_PAD_CONSTANT && !kr_is_splat(e->builder, node->inputs[1], 0);
    kr_ox_tensor *y =
        kr_ox_apply(e, "Pad", KR_OX_LIST(e->operands[0], pads, has_fill ? e->operands[1] : NULL));
    kr_ox_set_string(e, "mode", modes[mode]);
    if (mode == KR_PAD_WRAP)
        y->producer->opset = 19;
    return y;
}

const kr_ox_translation kr_ox_movement_ops[] = {
    {KR_OP_RESHAPE, translate_reshape},
    {KR_OP_TRANSPOSE, translate_transpose},
    {KR_OP_SLICE, translate_slice},
    {KR_OP_REVERSE, translate_reverse},
    {KR_OP_BROADCAST, translate_broadcast},
    {KR_OP_TILE, translate_tile},
    {KR_OP_CONCAT, translate_concat},
    {KR_OP_PAD, translate_pad},
    {0},
};
