/* Reading and writing elements by their indices. LiteRT fails on one that is out of range. */
#include "formulas/indexing.h"
#include "formulas/images.h"
#include "import/litert/ops/families.h"

/* The first axes of the indices are those of x, and each of their elements picks from its own rows.
 * With all the rows laid end to end that is a plain gather, which is quicker than a gather_nd. */
static kr_value *gather_in_batches(kr_builder *b, kr_value *x, kr_value *indices, int axis,
                                   int batch_rank)
{
    kr_shape batch = kr_shape_between(x->shape, 0, batch_rank);
    int own = kr_rank(indices) - batch_rank;
    kr_require_shape(b, indices, "the indices",
                     kr_shape_join(b->ctx, batch,
                                   kr_shape_between(indices->shape, batch_rank, kr_rank(indices))));
    kr_value *numbers =
        kr_reshape(b, kr_numbered(b, batch), kr_shape_join(b->ctx, batch, kr_shape_filled(own, 1)));
    kr_value *firsts = kr_mul(b, numbers, kr_dim_scalar(b, KR_I32, kr_size(x, axis)));
    indices = kr_add(b, kr_cast(b, indices, KR_I32), firsts);
    x = kr_merge_axes(b, kr_move_axis(b, x, axis, batch_rank), 0, batch_rank + 1);
    kr_value *y = kr_gather(b, x, indices, 0);
    for (int i = 0; i < own; i++)
        y = kr_move_axis(b, y, batch_rank, axis + own - 1);
    return y;
}

/* Indices that interleave equal groups, as in a channel shuffle, make a transpose, which the passes
 * understand. NULL for any others. */
static kr_value *as_shuffle(kr_builder *b, kr_value *x, const kr_value *indices, int axis)
{
    enum { MAX_COUNT = 4096 };
    kr_dim count = kr_size(x, axis);
    if (!kr_constant_of(indices) || !kr_shape_equal(indices->shape, KR_SHAPE(count)) || count < 4 ||
        count > MAX_COUNT || kr_rank(x) == KR_MAX_RANK)
        return NULL;
    const int64_t *order = kr_constant_ints(b->arena, kr_constant_of(indices));
    int64_t size = order[1], groups = size > 1 && count % size == 0 ? count / size : 0;
    for (int64_t i = 0; i < count; i++)
        if (!groups || order[i] != i % groups * size + i / groups)
            return NULL;
    x = kr_split_axis(b, x, axis, KR_SHAPE(groups, size));
    return kr_merge_axes(b, kr_move_axis(b, x, axis, axis + 1), axis, axis + 2);
}

static kr_value *import_gather(kr_builder *b, kr_lite_node *node)
{
    enum { AXIS, BATCH_RANK };
    kr_value *x = kr_lite_input(node, 0), *indices = kr_lite_indices(node, 1);
    int axis = kr_lite_axis(b, kr_lite_int(node, AXIS, 0), kr_rank(x));
    int batch_rank = kr_lite_int(node, BATCH_RANK, 0);
    batch_rank += batch_rank < 0 ? kr_rank(indices) : 0;
    KR_REQUIRE(b, batch_rank >= 0 && batch_rank <= axis && batch_rank <= kr_rank(indices),
               "it has too many batch axes");
    if (batch_rank)
        return gather_in_batches(b, x, indices, axis, batch_rank);
    kr_value *shuffled = as_shuffle(b, x, indices, axis);
    return shuffled ? shuffled : kr_gather(b, x, indices, axis);
}

static kr_value *import_gather_nd(kr_builder *b, kr_lite_node *node)
{
    kr_value *x = kr_lite_input(node, 0);
    return kr_gather_nd(b, x, kr_lite_indices(node, 1));
}

/* With a float result, it dequantizes the rows. */
static kr_value *import_embedding_lookup(kr_builder *b, kr_lite_node *node)
{
    kr_value *table = kr_lite_input(node, 1);
    const kr_lite_tensor *declared = kr_lite_input_declaration(node, 1);
    if (!kr_is_float(table->dtype) && kr_lite_output_dtype(node, 0) == KR_F32)
        table = kr_lite_symmetric_reals(b, table, declared);
    return kr_gather(b, table, kr_lite_indices(node, 0), 0);
}

static kr_value *import_where(kr_builder *b, kr_lite_node *node)
{
    return kr_nonzero(b, kr_cast(b, kr_lite_raw_input(node, 0), KR_BOOL));
}

/* ---- Writing ---- */

static kr_value *import_scatter_nd(kr_builder *b, kr_lite_node *node)
{
    kr_value *indices = kr_lite_indices(node, 0), *updates = kr_lite_input(node, 1);
    kr_value *zeros = kr_full(b, updates->dtype, kr_lite_sizes(node, 2), 0);
    return kr_scatter(b, zeros, indices, updates, KR_SCATTER_ADD);
}

/* Fewer than two axes of indices mean places in a vector. */
static kr_value *import_sparse_to_dense(kr_builder *b, kr_lite_node *node)
{
    kr_value *indices = kr_lite_indices(node, 0), *values = kr_lite_input(node, 2);
    if (kr_rank(indices) < 2)
        indices = kr_unsqueeze(b, kr_with_rank(b, indices, 1), 1);
    kr_value *fill = kr_as_scalar(b, kr_lite_input(node, 3), "the default value");
    kr_value *blank = kr_broadcast(b, fill, kr_lite_sizes(node, 1));
    values = kr_broadcast(b, values, KR_SHAPE(kr_size(indices, 0)));
    return kr_scatter_nd(b, blank, indices, values, KR_SCATTER_REPLACE);
}

static kr_value *reduce_segments(kr_builder *b, kr_value *x, kr_value *ids, kr_dim count,
                                 kr_scatter_mode mode)
{
    kr_require_least_rank(b, x, kr_rank(ids));
    kr_shape shape =
        kr_shape_insert(b->ctx, kr_shape_between(x->shape, kr_rank(ids), kr_rank(x)), 0, count);
    kr_value *blank = kr_full(b, x->dtype, shape, kr_scatter_identity(mode, x->dtype));
    return kr_scatter_nd(b, blank, kr_unsqueeze(b, ids, kr_rank(ids)), x, mode);
}

/* The ids rise, so the last tells how many segments there are. */
static kr_value *import_segment_sum(kr_builder *b, kr_lite_node *node)
{
    kr_value *x = kr_lite_input(node, 0), *ids = kr_lite_indices(node, 1);
    kr_require_rank(b->dims, ids, "the ids", 1);
    kr_dim last = kr_element_as_dim(b, kr_reduce(b, KR_OP_REDUCE_MAX, ids, KR_AXIS(0)), 0);
    return reduce_segments(b, x, ids, kr_dim_max(b->dims, kr_dim_add(b->dims, last, 1), 0),
                           KR_SCATTER_ADD);
}

/* What has a negative id goes to one more segment, which is dropped. An empty segment's extreme is
 * finite. */
static kr_value *import_unsorted_segments(kr_builder *b, kr_lite_node *node)
{
    kr_value *x = kr_lite_input(node, 0), *ids = kr_lite_indices(node, 1);
    kr_dim count = kr_size_of(b, kr_lite_indices(node, 2), "the number of segments");
    kr_scatter_mode mode = node->row->variant;
    kr_value *is_dropped = kr_binary_scalar(b, KR_OP_LESS, ids, 0);
    ids = kr_select(b, is_dropped, kr_dim_scalar(b, ids->dtype, count), ids);
    kr_value *y = kr_slice_axis(b, reduce_segments(b, x, ids, kr_dim_add(b->dims, count, 1), mode),
                                0, 0, count, 1);
    if (!kr_is_float(y->dtype) || (mode != KR_SCATTER_MIN && mode != KR_SCATTER_MAX))
        return y;
    double most = kr_greatest_finite(y->dtype);
    return mode == KR_SCATTER_MAX ? kr_clamp(b, y, -most, INFINITY)
                                  : kr_clamp(b, y, -INFINITY, most);
}

static kr_value *on_diagonal(kr_builder *b, kr_value *diagonal, kr_shape shape, kr_value *others)
{
    kr_value *is_on = kr_diagonal_mask(b, KR_OP_EQUAL, false, shape, 0);
    int last = kr_rank(diagonal) - 1;
    kr_shape none = kr_shape_filled(last + 1, 0);
    kr_dim more = kr_dim_sub(b->dims, shape.dims[shape.rank - 2], kr_size(diagonal, last));
    diagonal = kr_pad(b, diagonal, none, kr_shape_with(none, last, more), KR_PAD_CONSTANT, NULL);
    return kr_select(b, is_on, kr_unsqueeze(b, diagonal, last + 1), others);
}

static kr_value *import_matrix_diag(kr_builder *b, kr_lite_node *node)
{
    kr_value *diagonal = kr_lite_raw_input(node, 0);
    kr_require_least_rank(b, diagonal, 1);
    kr_shape shape =
        kr_shape_insert(b->ctx, diagonal->shape, kr_rank(diagonal), kr_size(diagonal, -1));
    return on_diagonal(b, diagonal, shape, kr_scalar(b, diagonal->dtype, 0));
}

static kr_value *import_matrix_set_diag(kr_builder *b, kr_lite_node *node)
{
    kr_value *x = kr_lite_input(node, 0), *diagonal = kr_lite_input(node, 1);
    kr_require_least_rank(b, x, 2);
    kr_require_rank(b->dims, diagonal, "the diagonal", kr_rank(x) - 1);
    return on_diagonal(b, diagonal, x->shape, x);
}

const kr_lite_op kr_lite_indexing_ops[] = {
    KR_LITE_OP(EMBEDDING_LOOKUP, import_embedding_lookup, .traits = KR_KEEPS_CODES),
    KR_LITE_OP(GATHER, import_gather, .traits = KR_MOVES),
    KR_LITE_OP(GATHER_ND, import_gather_nd, .traits = KR_MOVES),
    KR_LITE_OP(MATRIX_DIAG, import_matrix_diag),
    KR_LITE_OP(MATRIX_SET_DIAG, import_matrix_set_diag, .traits = KR_KEEPS_CODES),
    KR_LITE_OP(SCATTER_ND, import_scatter_nd),
    KR_LITE_OP(SEGMENT_SUM, import_segment_sum),
    KR_LITE_OP(SPARSE_TO_DENSE, import_sparse_to_dense, .traits = KR_KEEPS_CODES),
    KR_LITE_OP(UNSORTED_SEGMENT_MAX, import_unsorted_segments, KR_SCATTER_MAX),
    KR_LITE_OP(UNSORTED_SEGMENT_MIN, import_unsorted_segments, KR_SCATTER_MIN),
    KR_LITE_OP(UNSORTED_SEGMENT_PROD, import_unsorted_segments, KR_SCATTER_MUL),
    KR_LITE_OP(UNSORTED_SEGMENT_SUM, import_unsorted_segments, KR_SCATTER_ADD),
    KR_LITE_OP(WHERE, import_where),
    {0},
};
