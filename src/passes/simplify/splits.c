/* A dense layer whose result is only cut into pieces, as with fused queries, keys and values,
 * becomes a layer for each piece: the same arithmetic, without the copies. */
#include "passes/simplify/match.h"
#include "passes/simplify/rules.h"

enum { MAX_DEPTH = 4, MAX_PIECES = 8, MIN_WIDTH = 16 };

/* The only axis that a slice cuts, contiguously and at static places; or -1. */
static int cut_axis(const kr_node *slice)
{
    int axis = kr_sliced_axis(slice);
    bool is_static = axis >= 0 && kr_is_static(slice->attrs.slice.start.dims[axis]) &&
                     kr_is_static(kr_size(slice->outputs, axis)) &&
                     kr_is_static(kr_size(slice->inputs[0], axis));
    return is_static ? axis : -1;
}

/* Whether the value's users are a few slices along the axis that together take no more than it. */
static bool is_only_cut(const kr_value *value, int axis)
{
    int64_t taken = 0;
    if (value->use_count > MAX_PIECES)
        return false;
    KR_FOR_USES (use, value) {
        if (use->user->op != KR_OP_SLICE || cut_axis(use->user) != axis)
            return false;
        taken += kr_size(use->user->outputs, axis);
    }
    return taken <= kr_size(value, axis);
}

/* Elements `start` to `start + size` of `parts` equal parts of an axis. */
typedef struct piece {
    int axis;
    int64_t start, size, parts;
} piece;

static kr_shape shape_of_piece(kr_shape shape, piece p)
{
    return kr_shape_with(shape, p.axis, shape.dims[p.axis] / p.parts * p.size);
}

static kr_value *piece_of_rows(kr_builder *b, kr_value *x, piece p)
{
    int64_t unit = kr_size(x, 0) / p.parts;
    return kr_slice_axis(b, x, 0, p.start * unit, p.size * unit, 1);
}

/* Pieces of a matrix that others read whole are stored beside it, which defeats quantizing. */
static bool would_untie(const kr_builder *b, const kr_node *layer)
{
    if (b->module->rounding.weights == KR_EXACT_WEIGHTS || kr_is_coded(layer->inputs[1]))
        return false;
    return !kr_owns_weights(layer);
}

/* The piece of a value, computed by a narrower layer; or NULL, having built nothing. */
static kr_value *compute_piece(kr_builder *b, const kr_value *value, piece p, int depth)
{
    const kr_node *node = value->node;
    kr_shape shape = shape_of_piece(value->shape, p);
    if (node->op == KR_OP_DENSE) {
        if (p.axis != shape.rank - 1 || shape.dims[p.axis] < MIN_WIDTH ||
            !kr_has_constant_weights(node) || would_untie(b, node))
            return NULL;
        b->origin = node->origin;
        kr_value *weights = piece_of_rows(b, node->inputs[1], p);
        return kr_dense(b, node->inputs[0], weights, piece_of_rows(b, node->inputs[2], p));
    }
    if ((node->op != KR_OP_RESHAPE && node->op != KR_OP_TRANSPOSE) || depth == MAX_DEPTH ||
        node->inputs[0]->use_count > 1)
        return NULL;
    p.axis = kr_axis_in_operand(b->dims, node, 0, p.axis);
    kr_dim extent = p.axis < 0 ? 0 : kr_size(node->inputs[0], p.axis);
    if (p.axis < 0 || !kr_is_static(extent) || extent % p.parts != 0)
        return NULL;
    kr_value *x = compute_piece(b, node->inputs[0], p, depth + 1);
    if (!x)
        return NULL;
    b->origin = node->origin;
    return node->op == KR_OP_TRANSPOSE ? kr_transpose(b, x, node->attrs.perm)
                                       : kr_reshape(b, x, shape);
}

static kr_value *split_dense(kr_builder *b, const kr_node *node)
{
    const kr_value *whole = node->inputs[0];
    int axis = cut_axis(node);
    if (axis < 0 || !is_only_cut(whole, axis))
        return NULL;
    piece p = {axis, node->attrs.slice.start.dims[axis], kr_size(node->outputs, axis),
               kr_size(whole, axis)};
    return compute_piece(b, whole, p, 0);
}

const kr_rule kr_split_rules[] = {
    KR_RULE(KR_OP_SLICE, split_dense),
    {0},
};
