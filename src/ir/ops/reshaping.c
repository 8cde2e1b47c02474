/* Ops that keep every element: reshape, transpose, reverse, broadcast and tile. */
#include "ir/ops/rules.h"

static const kr_field shape_fields[] = {KR_FIELD("shape", SHAPE, shape), {0}};

static void infer_reshape(kr_dims *dims, kr_node *node)
{
    kr_shape from = node->inputs[0]->shape, to = node->attrs.shape;
    kr_shape_check(dims, to);
    kr_dim count;
    KR_REQUIRE(dims,
               kr_dim_unify(dims, kr_shape_count(dims, from), kr_shape_count(dims, to), &count),
               "the shapes %s and %s have different numbers of elements", kr_shape_text(dims, from),
               kr_shape_text(dims, to));
    node->outputs->shape = to;
}

static kr_value *fold_reshape(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0];
    if (kr_shape_equal(x->shape, node->attrs.shape))
        return x;
    const kr_node *inner = kr_producer_if(x, KR_OP_RESHAPE);
    return inner ? kr_reshape(b, inner->inputs[0], node->attrs.shape) : NULL;
}

static const kr_constant *defer_reshape(kr_arena *arena, const kr_node *node,
                                        const kr_constant *const *operands)
{
    return kr_constant_reshape(arena, operands[0], node->attrs.shape);
}

/* Its axis rule goes through factors, and is in passes/layout/. */
const kr_family kr_family_reshape = {
    .fields = shape_fields,
    .infer = infer_reshape,
    .fold = fold_reshape,
    .defer = defer_reshape,
};

kr_value *kr_reshape(kr_builder *b, kr_value *x, kr_shape shape)
{
    if (kr_shape_equal(x->shape, shape))
        return x;
    return kr_build(b, KR_OP_RESHAPE, KR_VALUES(x), &(kr_attrs){.shape = shape});
}

kr_value *kr_squeeze(kr_builder *b, kr_value *x, kr_axes axes)
{
    kr_require_axes(b->dims, x, axes);
    for (int axis = 0; axis < kr_rank(x); axis++)
        if (kr_has_axis(axes, axis))
            kr_same_size(b->dims, kr_size(x, axis), "the size of a squeezed axis", 1, "one");
    return kr_reshape(b, x, kr_shape_without(x->shape, axes));
}

kr_value *kr_unsqueeze(kr_builder *b, kr_value *x, int axis)
{
    return kr_merge_axes(b, x, axis, axis);
}

kr_value *kr_with_rank(kr_builder *b, kr_value *x, int rank)
{
    if (kr_rank(x) >= rank)
        return x;
    return kr_reshape(b, x, kr_shape_join(b->ctx, kr_shape_filled(rank - kr_rank(x), 1), x->shape));
}

static kr_value *replace_axes(kr_builder *b, kr_value *x, int first, int end, kr_shape sizes)
{
    KR_REQUIRE(b, first >= 0 && first <= end && end <= kr_rank(x), "the shape %s has no axis %d",
               kr_shape_text(b->dims, x->shape), first < 0 ? first : end - 1);
    kr_shape head = kr_shape_join(b->ctx, kr_shape_between(x->shape, 0, first), sizes);
    return kr_reshape(b, x,
                      kr_shape_join(b->ctx, head, kr_shape_between(x->shape, end, kr_rank(x))));
}

kr_value *kr_merge_axes(kr_builder *b, kr_value *x, int first, int end)
{
    kr_dim size = kr_shape_count(b->dims, kr_shape_between(x->shape, first, end));
    return replace_axes(b, x, first, end, KR_SHAPE(size));
}

kr_value *kr_around_axis(kr_builder *b, kr_value *x, int axis)
{
    return kr_merge_axes(b, kr_merge_axes(b, x, axis + 1, kr_rank(x)), 0, axis);
}

kr_value *kr_split_axis(kr_builder *b, kr_value *x, int axis, kr_shape factors)
{
    return replace_axes(b, x, axis, axis + 1, factors);
}

kr_value *kr_along_axis(kr_builder *b, kr_value *vector, int axis, int rank)
{
    kr_dim count = kr_shape_count(b->dims, vector->shape);
    return kr_reshape(b, vector, kr_shape_with(kr_shape_filled(rank, 1), axis, count));
}

static void infer_transpose(kr_dims *dims, kr_node *node)
{
    const kr_value *x = node->inputs[0];
    kr_perm perm = node->attrs.perm;
    kr_axes seen = 0;
    for (int i = 0; i < perm.rank; i++) {
        kr_require_axis(dims, x, perm.axes[i]);
        seen |= KR_AXIS(perm.axes[i]);
    }
    KR_REQUIRE(dims, perm.rank == kr_rank(x) && seen == kr_axes_between(0, perm.rank),
               "the permutation must name each of the %d axes once", kr_rank(x));
    node->outputs->shape = kr_shape_permute(x->shape, perm);
}

static kr_value *fold_transpose(kr_builder *b, const kr_node *node)
{
    if (kr_perm_is_identity(node->attrs.perm))
        return node->inputs[0];
    const kr_node *inner = kr_producer_if(node->inputs[0], KR_OP_TRANSPOSE);
    return inner ? kr_transpose(b, inner->inputs[0],
                                kr_perm_compose(inner->attrs.perm, node->attrs.perm))
                 : NULL;
}

static const kr_constant *defer_transpose(kr_arena *arena, const kr_node *node,
                                          const kr_constant *const *operands)
{
    return kr_constant_permute(arena, operands[0], node->attrs.perm);
}

const kr_family kr_family_transpose = {
    .fields = KR_FIELDS(KR_FIELD("perm", PERM, perm)),
    .infer = infer_transpose,
    .fold = fold_transpose,
    .defer = defer_transpose,
};

kr_value *kr_transpose(kr_builder *b, kr_value *x, kr_perm perm)
{
    return kr_build(b, KR_OP_TRANSPOSE, KR_VALUES(x), &(kr_attrs){.perm = perm});
}

kr_value *kr_move_axis(kr_builder *b, kr_value *x, int from, int to)
{
    kr_require_axis(b->dims, x, from);
    kr_require_axis(b->dims, x, to);
    return kr_transpose(b, x, kr_perm_move(kr_rank(x), from, to));
}

static void infer_reverse(kr_dims *dims, kr_node *node)
{
    kr_require_axes(dims, node->inputs[0], node->attrs.axes);
    node->outputs->shape = node->inputs[0]->shape;
}

static kr_value *fold_reverse(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0];
    kr_axes axes = node->attrs.axes & ~kr_unit_axes(x->shape);
    return axes == 0 ? x : axes == node->attrs.axes ? NULL : kr_reverse(b, x, axes);
}

const kr_family kr_family_reverse = {
    .fields = KR_FIELDS(KR_FIELD("axes", AXES, axes)),
    .infer = infer_reverse,
    .aligned = kr_all_aligned,
    .fold = fold_reverse,
};

kr_value *kr_reverse(kr_builder *b, kr_value *x, kr_axes axes)
{
    return kr_build(b, KR_OP_REVERSE, KR_VALUES(x), &(kr_attrs){.axes = axes});
}

static void infer_broadcast(kr_dims *dims, kr_node *node)
{
    kr_shape from = node->inputs[0]->shape, to = node->attrs.shape;
    bool fits = from.rank == to.rank;
    for (int axis = 0; fits && axis < to.rank; axis++)
        fits = !kr_dim_differ(dims, from.dims[axis], 1) ||
               !kr_dim_differ(dims, from.dims[axis], to.dims[axis]);
    KR_REQUIRE(dims, fits, "the shape %s does not broadcast to %s", kr_shape_text(dims, from),
               kr_shape_text(dims, to));
    node->outputs->shape = to;
}

static kr_value *fold_broadcast(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0];
    if (kr_shape_equal(x->shape, node->attrs.shape))
        return x;
    const kr_node *inner = kr_producer_if(x, KR_OP_BROADCAST);
    return inner ? kr_broadcast(b, inner->inputs[0], node->attrs.shape) : NULL;
}

const kr_family kr_family_broadcast = {
    .fields = shape_fields,
    .infer = infer_broadcast,
    .aligned = kr_all_aligned,
    .fold = fold_broadcast,
};

kr_value *kr_broadcast(kr_builder *b, kr_value *x, kr_shape shape)
{
    x = kr_with_rank(b, x, shape.rank);
    return kr_build(b, KR_OP_BROADCAST, KR_VALUES(x), &(kr_attrs){.shape = shape});
}

static void infer_tile(kr_dims *dims, kr_node *node)
{
    kr_shape shape = node->inputs[0]->shape, repeats = node->attrs.shape;
    KR_REQUIRE(dims, repeats.rank == shape.rank, "there must be one repeat for each of the %d axes",
               shape.rank);
    kr_shape_check(dims, repeats);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = kr_dim_mul(dims, shape.dims[axis], repeats.dims[axis]);
    node->outputs->shape = shape;
}

/* Repeating only unit axes is a broadcast, which a consumer can often do for free. */
static kr_value *fold_tile(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0];
    kr_axes trivial = kr_unit_axes(x->shape) | kr_unit_axes(node->attrs.shape);
    return trivial == kr_axes_between(0, kr_rank(x)) ? kr_broadcast(b, x, node->outputs->shape)
                                                     : NULL;
}

const kr_family kr_family_tile = {
    .fields = KR_FIELDS(KR_FIELD("repeats", SHAPE, shape)),
    .infer = infer_tile,
    .aligned = kr_all_aligned,
    .fold = fold_tile,
};

kr_value *kr_tile(kr_builder *b, kr_value *x, kr_shape repeats)
{
    x = kr_with_rank(b, x, repeats.rank);
    repeats = kr_shape_join(b->ctx, kr_shape_filled(kr_rank(x) - repeats.rank, 1), repeats);
    return kr_build(b, KR_OP_TILE, KR_VALUES(x), &(kr_attrs){.shape = repeats});
}

static void infer_tile_axis(kr_dims *dims, kr_node *node)
{
    const kr_value *x = node->inputs[0];
    int axis = node->attrs.tile_axis.axis;
    kr_require_axis(dims, x, axis);
    kr_dim size = kr_dim_mul(dims, kr_size(x, axis), node->attrs.tile_axis.tiles);
    node->outputs->shape = kr_shape_with(x->shape, axis, size);
}

const kr_family kr_family_tile_axis = {
    .fields =
        KR_FIELDS(KR_FIELD("axis", AXIS, tile_axis.axis), KR_FIELD("tiles", DIM, tile_axis.tiles)),
    .infer = infer_tile_axis,
    .aligned = kr_all_aligned,
};

kr_value *kr_tile_axis(kr_builder *b, kr_value *x, int axis, kr_dim tiles)
{
    return kr_build(b, KR_OP_TILE_AXIS, KR_VALUES(x), &(kr_attrs){.tile_axis = {axis, tiles}});
}
