/* Reading elements by index. Only subscripts, as in x[i], may be negative. */
#include "formulas/indexing.h"

#include <math.h>

#include "formulas/shapes.h"
#include "import/pytorch/ops/shared.h"

static kr_values columns_of(kr_builder *b, kr_value *mask)
{
    kr_value *places = kr_nonzero(b, kr_cast(b, kr_with_rank(b, mask, 1), KR_BOOL));
    int count = (int)kr_max64(kr_rank(mask), 1);
    kr_values columns = {count, KR_NEW(b->arena, kr_value *, count)};
    for (int i = 0; i < count; i++)
        columns.items[i] = kr_pick(b, places, 1, i);
    return columns;
}

/* A mask stands for the coordinates of its true elements, along as many axes as it has. */
kr_selection kr_aten_selection(kr_aten_node *node, const kr_value *x, kr_aten_arg list)
{
    kr_builder *b = node->b;
    kr_selection s = {{0, KR_NEW(b->arena, kr_value *, KR_MAX_RANK)}};
    kr_shape axes = {0};
    for (int i = 0, axis = 0; i < kr_aten_length(list); i++) {
        kr_aten_arg item = kr_aten_item(list, i);
        kr_value *index = item ? kr_aten_value(node, item) : NULL;
        bool is_mask = index && (index->dtype == KR_BOOL || index->dtype == KR_U8);
        kr_values indices = is_mask ? columns_of(b, index) : (kr_values){1, &index};
        KR_REQUIRE(b, axis + indices.count <= kr_rank(x), "there are more indices than axes");
        for (int j = 0; j < indices.count; j++, axis++) {
            if (!index)
                continue;
            kr_value *places = kr_wrap_axis_indices(b, indices.items[j], kr_size(x, axis));
            s.grid = kr_shape_broadcast(b->dims, s.grid, places->shape);
            s.indices.items[s.indices.count++] = places;
            axes.dims[axes.rank++] = axis;
        }
    }
    KR_REQUIRE(b, axes.rank, "there is no index");
    s.order = kr_moving_axes(kr_rank(x), axes, kr_leading_axes(axes.rank));

    /* The grid takes the place of axes that are neighbours, and otherwise comes first. */
    int rank = s.grid.rank + kr_rank(x) - axes.rank;
    kr_require_modest_rank(b, rank);
    kr_shape from = kr_leading_axes(s.grid.rank), to = from;
    for (int i = 0; i < to.rank && axes.dims[axes.rank - 1] - axes.dims[0] == axes.rank - 1; i++)
        to.dims[i] += axes.dims[0];
    s.placing = kr_moving_axes(rank, from, to);
    return s;
}

kr_value *kr_selection_coordinates(kr_builder *b, const kr_selection *s)
{
    kr_dtype dtype = KR_I32;
    for (int i = 0; i < s->indices.count; i++)
        dtype = s->indices.items[i]->dtype == KR_I64 ? KR_I64 : dtype;
    kr_values parts = {s->indices.count, KR_NEW(b->arena, kr_value *, s->indices.count)};
    for (int i = 0; i < parts.count; i++)
        parts.items[i] = kr_broadcast(b, kr_cast(b, s->indices.items[i], dtype), s->grid);
    return kr_stack(b, parts, s->grid.rank);
}

/* Whether neighbouring axes have indices that each vary along axes of their own, in order, as in
 * x[rows[:, None], columns]. Then each axis can be gathered by itself. */
static bool is_outer_product(kr_builder *b, const kr_selection *s)
{
    kr_axes taken = 0;
    for (int i = 0; i < s->indices.count; i++) {
        kr_shape shape = kr_with_rank(b, s->indices.items[i], s->grid.rank)->shape;
        kr_axes own = kr_axes_between(0, shape.rank) & ~kr_unit_axes(shape);
        if ((own && KR_AXIS(__builtin_ctz(own)) <= taken) ||
            s->order.axes[i] != s->order.axes[0] + i)
            return false;
        taken |= own;
    }
    return true;
}

static void import_index(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    kr_selection s = kr_aten_selection(node, x, kr_aten_at(node, 1));
    int first = s.order.axes[0], count = s.indices.count;
    if (count == 1) {
        x = kr_gather(b, x, s.indices.items[0], first);
    } else if (is_outer_product(b, &s)) {
        for (int i = 0; i < count; i++)
            x = kr_gather(b, x,
                          kr_merge_axes(b, s.indices.items[i], 0, kr_rank(s.indices.items[i])),
                          first + i);
        x = kr_split_axis(b, kr_merge_axes(b, x, first, first + count), first, s.grid);
    } else {
        x = kr_transpose(b, x, s.order);
        x = kr_transpose(b, kr_gather_nd(b, x, kr_selection_coordinates(b, &s)), s.placing);
    }
    kr_aten_set(node, x);
}

static void import_index_select(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    int axis = kr_aten_axis(node, "dim", 0, kr_rank(x));
    kr_aten_set(node, kr_gather(b, x, kr_with_rank(b, kr_aten_input(node, 2), 1), axis));
}

static void import_take(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    x = kr_merge_axes(b, x, 0, kr_rank(x));
    kr_aten_set(node,
                kr_gather(b, x, kr_wrap_axis_indices(b, kr_aten_input(node, 1), kr_size(x, 0)), 0));
}

static void ignore_gradients(kr_aten_node *node)
{
    kr_aten_named(node, "scale_grad_by_freq");
    kr_aten_named(node, "sparse");
    kr_aten_named(node, "sparse_grad");
}

static void import_embedding(kr_builder *b, kr_aten_node *node)
{
    kr_value *table = kr_aten_input(node, 0);
    ignore_gradients(node);
    kr_aten_named(node, "padding_idx");
    kr_aten_set(node, kr_gather(b, table, kr_aten_input(node, 1), 0));
}

static kr_value *gather_elements(kr_builder *b, kr_value *x, kr_value *indices, int axis)
{
    kr_composite_attrs attrs = {.kind = KR_COMPOSITE_GATHER_ELEMENTS, .elements = {axis}};
    return kr_composite_result(b, attrs, (kr_roles){{x, indices}});
}

static void import_gather(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_with_rank(b, kr_aten_input(node, 0), 1), *indices = kr_aten_input(node, 2);
    ignore_gradients(node);
    kr_value *y = gather_elements(b, x, kr_with_rank(b, indices, 1),
                                  kr_aten_axis(node, "dim", 0, kr_rank(x)));
    kr_aten_set(node, kr_reshape(b, y, indices->shape));
}

static void import_take_along(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0), *indices = kr_aten_input(node, 1);
    if (!kr_aten_named(node, "dim")) {
        x = kr_merge_axes(b, x, 0, kr_rank(x));
        indices = kr_merge_axes(b, indices, 0, kr_rank(indices));
    }
    kr_require_rank(b->dims, indices, "the indices", kr_rank(x));
    int axis = kr_aten_axis(node, "dim", 0, kr_rank(x));
    kr_shape both = kr_shape_broadcast(b->dims, kr_shape_with(x->shape, axis, 1), indices->shape);
    x = kr_broadcast(b, x, kr_shape_with(both, axis, kr_size(x, axis)));
    kr_aten_set(node, gather_elements(b, x, kr_broadcast(b, indices, both), axis));
}

static void import_nonzero(kr_builder *b, kr_aten_node *node)
{
    kr_aten_set(node, kr_nonzero(b, kr_cast(b, kr_aten_input(node, 0), KR_BOOL)));
}

static void import_coordinates(kr_builder *b, kr_aten_node *node)
{
    kr_values columns = columns_of(b, kr_aten_input(node, 0));
    for (int i = 0; i < columns.count; i++)
        kr_aten_set_output(node, i, columns.items[i]);
}

static void import_masked_select(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0), *mask = kr_aten_input(node, 1);
    kr_shape shape = kr_shape_broadcast(b->dims, x->shape, mask->shape);
    x = kr_merge_axes(b, kr_broadcast(b, x, shape), 0, shape.rank);
    mask = kr_merge_axes(b, kr_broadcast(b, mask, shape), 0, shape.rank);
    kr_aten_set(node, kr_gather(b, x, columns_of(b, mask).items[0], 0));
}

/* ---- Bags of embeddings ---- */

enum { SUM, MEAN, MAX };

/* Rows in no bag, or for the padding index, go to a further one, which is cut off. */
static kr_value *bags_of(kr_builder *b, kr_aten_node *node, kr_value *indices, kr_dim rows,
                         kr_dim *count)
{
    kr_value *offsets = kr_cast(b, kr_aten_input(node, 2), KR_I32);
    kr_require_rank(b->dims, offsets, "the offsets", 1);
    kr_dim length = kr_size(indices, 0);
    *count = kr_dim_sub(b->dims, kr_size(offsets, 0), kr_aten_flag(node, "include_last_offset"));
    kr_value *starts = kr_sum_by_place(b, kr_full(b, KR_I32, offsets->shape, 1), offsets,
                                       kr_dim_add(b->dims, length, 1));
    kr_value *bags =
        kr_slice_axis(b, kr_offset(b, kr_cumsum(b, starts, 0, false, false), -1), 0, 0, length, 1);
    kr_dim padding = kr_aten_int(node, "padding_idx", -1);
    if (node->variant && kr_aten_named(node, "padding_idx") &&
        padding < 0) /* counts from the end */
        padding = kr_dim_add(b->dims, padding, rows);
    if (padding == -1)
        return bags;
    kr_value *is_padding =
        kr_binary(b, KR_OP_EQUAL, indices, kr_dim_scalar(b, indices->dtype, padding));
    return kr_select(b, is_padding, kr_dim_scalar(b, KR_I32, *count), bags);
}

static void import_embedding_bag(kr_builder *b, kr_aten_node *node)
{
    kr_value *table = kr_aten_input(node, 0), *indices = kr_aten_input(node, 1);
    kr_require_rank(b->dims, table, "the table", 2);
    kr_require_rank(b->dims, indices, "the indices", 1);
    ignore_gradients(node);
    int64_t mode = kr_aten_int(node, "mode", SUM);
    kr_value *rows = kr_gather(b, table, indices, 0),
             *weights = kr_aten_optional(node, "per_sample_weights");
    rows = weights ? kr_mul(b, rows, kr_unsqueeze(b, weights, 1)) : rows;

    kr_dim count;
    kr_value *bags = bags_of(b, node, indices, kr_size(table, 0), &count);
    kr_shape all = KR_SHAPE(kr_dim_add(b->dims, count, 1), kr_size(table, 1));
    kr_value *y = kr_full(b, rows->dtype, all, mode == MAX ? -INFINITY : 0);
    y = kr_scatter_nd(b, y, kr_unsqueeze(b, bags, 1), rows,
                      mode == MAX ? KR_SCATTER_MAX : KR_SCATTER_ADD);
    kr_value *sizes =
        kr_sum_by_place(b, kr_full(b, rows->dtype, bags->shape, 1), bags, all.dims[0]);
    sizes = kr_unsqueeze(b, sizes, 1);
    if (mode == MEAN)
        y = kr_div(b, y, kr_clamp(b, sizes, 1, INFINITY));
    if (mode == MAX)
        y = kr_select(b, kr_binary_scalar(b, KR_OP_EQUAL, sizes, 0), sizes, y);
    kr_aten_set(node, kr_slice_axis(b, y, 0, 0, count, 1));
}

enum { LINEAR = KR_ATEN_LINEAR };

const kr_aten_op kr_aten_indexing_ops[] = {
    {"_embedding_bag _embedding_bag_forward_only", import_embedding_bag, false},
    {"embedding", import_embedding},
    {"embedding_bag", import_embedding_bag, true},
    {"gather", import_gather, .traits = LINEAR},
    {"index _unsafe_index", import_index, .traits = LINEAR},
    {"index_select", import_index_select, .traits = LINEAR},
    {"masked_select", import_masked_select, .traits = LINEAR},
    {"nonzero argwhere", import_nonzero},
    {"nonzero_numpy where.default", import_coordinates},
    {"take", import_take, .traits = LINEAR},
    {"take_along_dim", import_take_along, .traits = LINEAR},
    {0},
};
