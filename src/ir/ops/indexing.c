/* Ops that read, write or find elements by index. */
#include "ir/ops/rules.h"

static void require_indices(kr_dims *dims, const kr_value *indices)
{
    KR_REQUIRE(dims, kr_dtype_in(indices->dtype, KR_INDICES),
               "indices must be int32 or int64, not %s", kr_dtype_name(indices->dtype));
}

static void infer_gather(kr_dims *dims, kr_node *node)
{
    const kr_value *x = node->inputs[0], *indices = node->inputs[1];
    int axis = node->attrs.axis;
    kr_require_axis(dims, x, axis);
    require_indices(dims, indices);
    kr_shape head = kr_shape_join(dims->ctx, kr_shape_between(x->shape, 0, axis), indices->shape);
    node->outputs->shape =
        kr_shape_join(dims->ctx, head, kr_shape_between(x->shape, axis + 1, kr_rank(x)));
}

static int align_gather(const kr_node *node)
{
    return kr_rank(node->inputs[1]) == 1;
}

/* Evenly rising indices are a slice. */
static kr_value *fold_gather(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0];
    const kr_constant *indices = kr_constant_of(node->inputs[1]);
    if (!indices || kr_shape_is_empty(indices->shape))
        return NULL;
    kr_dim extent = kr_size(x, node->attrs.axis);
    int64_t count = kr_static_count(indices->shape), limit = kr_dim_range(b->dims, extent).high;

    kr_arena scratch = {b->ctx};
    const int64_t *at = kr_constant_ints(&scratch, indices);
    for (int64_t i = 0; i < count; i++)
        KR_REQUIRE(b, at[i] >= 0 && at[i] < limit, "the index %lld is outside an axis of %s",
                   (long long)at[i], kr_dim_text(b->dims, extent));
    int64_t start = at[0], step = count > 1 ? at[1] - at[0] : 1, even = 1;
    while (even < count && at[even] - at[even - 1] == step)
        even++;
    kr_arena_clear(&scratch);
    if (even < count || step < 1)
        return NULL;
    return kr_reshape(b, kr_slice_axis(b, x, node->attrs.axis, start, count, step),
                      node->outputs->shape);
}

const kr_family kr_family_gather = {
    .fields = KR_FIELDS(KR_FIELD("axis", AXIS, axis)),
    .infer = infer_gather,
    .aligned = align_gather,
    .fold = fold_gather,
    .steering = 1 << 1,
};

kr_value *kr_gather(kr_builder *b, kr_value *x, kr_value *indices, int axis)
{
    return kr_build(b, KR_OP_GATHER, KR_VALUES(x, indices), &(kr_attrs){.axis = axis});
}

/* The shape of all that a list of coordinates selects. */
static kr_shape selection_shape(kr_dims *dims, const kr_value *x, const kr_value *indices)
{
    require_indices(dims, indices);
    kr_require_axis(dims, indices, 0);
    int64_t depth = kr_require_static(dims, kr_size(indices, -1), "the number of coordinates");
    KR_REQUIRE(dims, depth >= 1 && depth <= kr_rank(x),
               "an index must have from 1 to %d coordinates, not %lld", kr_rank(x),
               (long long)depth);
    return kr_shape_join(dims->ctx, kr_shape_between(indices->shape, 0, kr_rank(indices) - 1),
                         kr_shape_between(x->shape, (int)depth, kr_rank(x)));
}

static void infer_gather_nd(kr_dims *dims, kr_node *node)
{
    node->outputs->shape = selection_shape(dims, node->inputs[0], node->inputs[1]);
}

const kr_family kr_family_gather_nd = {.infer = infer_gather_nd, .steering = 1 << 1};

kr_value *kr_gather_nd(kr_builder *b, kr_value *x, kr_value *indices)
{
    return kr_build(b, KR_OP_GATHER_ND, KR_VALUES(x, indices), NULL);
}

static void infer_scatter_nd(kr_dims *dims, kr_node *node)
{
    kr_shape selected = selection_shape(dims, node->inputs[0], node->inputs[1]);
    KR_REQUIRE(dims, kr_shape_compatible(dims, selected, node->inputs[2]->shape),
               "the updates must have the shape %s, not %s", kr_shape_text(dims, selected),
               kr_shape_text(dims, node->inputs[2]->shape));
    node->outputs->shape = node->inputs[0]->shape;
}

static kr_value *fold_scatter_nd(kr_builder *b, const kr_node *node)
{
    (void)b;
    return kr_shape_is_empty(node->inputs[2]->shape) ? node->inputs[0] : NULL;
}

const kr_family kr_family_scatter_nd = {
    .fields = KR_FIELDS(KR_ENUM_FIELD("mode", scatter, "replace", "add", "mul", "min", "max"),
                        KR_RARE_FIELD("blank_in", INT, segments.blank_in)),
    .infer = infer_scatter_nd,
    .fold = fold_scatter_nd,
    .steering = 1 << 1,
};

kr_value *kr_scatter_nd(kr_builder *b, kr_value *x, kr_value *indices, kr_value *updates,
                        kr_scatter_mode mode)
{
    return kr_build(b, KR_OP_SCATTER_ND, KR_VALUES(x, indices, updates),
                    &(kr_attrs){.scatter = mode});
}

double kr_scatter_identity(kr_scatter_mode mode, kr_dtype dtype)
{
    if (mode == KR_SCATTER_MIN || mode == KR_SCATTER_MAX)
        return mode == KR_SCATTER_MIN ? kr_dtype_highest(dtype) : kr_dtype_lowest(dtype);
    return mode == KR_SCATTER_MUL;
}

static void infer_nonzero(kr_dims *dims, kr_node *node)
{
    kr_require_axis(dims, node->inputs[0], 0);
    node->outputs->dtype = KR_I64;
    node->outputs->shape = KR_SHAPE(node->attrs.count, kr_rank(node->inputs[0]));
}

const kr_family kr_family_nonzero = {
    .fields = KR_FIELDS(KR_FIELD("count", NEW_SYMBOL, count)),
    .infer = infer_nonzero,
};

kr_value *kr_nonzero(kr_builder *b, kr_value *mask)
{
    kr_dim count = kr_new_size(b, kr_dim_range(b->dims, kr_shape_count(b->dims, mask->shape)).high);
    kr_value *coordinates =
        kr_build(b, KR_OP_NONZERO, KR_VALUES(mask), &(kr_attrs){.count = count});
    kr_bind_new_sizes(b, coordinates);
    return coordinates;
}
