/* Reading and writing elements by index. */
#include "formulas/indexing.h"

#include "formulas/composite.h"

static kr_value *wrap_element_indices(kr_builder *b, const kr_value *x, kr_value *indices, int axis)
{
    kr_require_rank(b->dims, indices, "the indices", kr_rank(x));
    for (int i = 0; i < kr_rank(x); i++)
        KR_REQUIRE(b,
                   i == axis || kr_dim_range(b->dims, kr_size(indices, i)).low <=
                                    kr_dim_range(b->dims, kr_size(x, i)).high,
                   "the indices are larger than the data along axis %d", i);
    const kr_node *broadcast = kr_producer_if(indices, KR_OP_BROADCAST);
    kr_value *distinct = broadcast ? broadcast->inputs[0] : indices;
    return kr_broadcast(b, kr_wrap_axis_indices(b, distinct, kr_size(x, axis)), indices->shape);
}

kr_value *kr_wrap_coordinates(kr_builder *b, const kr_value *x, kr_value *indices, int first)
{
    kr_require_axis(b->dims, indices, first);
    int64_t depth = kr_require_static(b->dims, kr_size(indices, -1), "the number of coordinates");
    KR_REQUIRE(b, depth <= kr_rank(x) - first, "an index has more coordinates than there are axes");
    kr_value *extents = kr_dims_value(b, indices->dtype, KR_SHAPE(depth), x->shape.dims + first);
    return kr_wrap_indices(b, indices, extents);
}

kr_value *kr_gather_elements(kr_builder *b, kr_value *x, kr_value *indices, int axis)
{
    int rank = kr_rank(x);
    kr_shape shape = indices->shape;
    const kr_node *broadcast = kr_producer_if(indices, KR_OP_BROADCAST);
    kr_value *distinct = broadcast ? broadcast->inputs[0] : indices;
    if ((kr_unit_axes(distinct->shape) | KR_AXIS(axis)) != kr_axes_between(0, rank))
        return kr_gather_nd(b, x, kr_element_coordinates(b, indices, axis));

    /* Indices that vary only along the axis pick whole slices. */
    kr_value *list =
        kr_broadcast(b, kr_merge_axes(b, distinct, 0, rank), KR_SHAPE(shape.dims[axis]));
    return kr_slice(b, kr_gather(b, x, list, axis), kr_shape_filled(rank, 0), shape,
                    kr_shape_filled(rank, 1));
}

kr_value *kr_reverse_sequences(kr_builder *b, kr_value *x, kr_value *lengths, int time_axis)
{
    kr_require_rank(b->dims, lengths, "sequence_lens", 1);
    kr_same_size(b->dims, kr_size(lengths, 0), "the number of lengths", kr_size(x, 1 - time_axis),
                 "the batch size");
    kr_shape grid = kr_shape_between(x->shape, 0, 2);
    kr_value *time = kr_positions(b, lengths->dtype, grid, time_axis);
    kr_value *last = kr_offset(b, kr_along_axis(b, lengths, 1 - time_axis, 2), -1);
    kr_value *within = kr_binary(b, KR_OP_LESS_EQUAL, time, last);
    kr_value *source = kr_select(b, within, kr_sub(b, last, time), time);
    return kr_gather_nd(b, x, kr_element_coordinates(b, kr_reshape(b, source, grid), time_axis));
}

kr_roles kr_formula_gather_elements(kr_builder *b, const kr_composite_attrs *attrs, kr_roles in)
{
    kr_value *x = in.items[0];
    int axis = attrs->elements.axis;
    return (kr_roles){
        {kr_gather_elements(b, x, wrap_element_indices(b, x, in.items[1], axis), axis)}};
}

/* A position in the batch is one more coordinate. */
kr_value *kr_batched_gather_nd(kr_builder *b, kr_value *x, kr_value *indices, int batch_rank)
{
    kr_value *parts[KR_MAX_RANK];
    int last = kr_rank(indices) - 1;
    for (int axis = 0; axis < batch_rank; axis++) {
        kr_same_size(b->dims, kr_size(x, axis), "the data's batch size", kr_size(indices, axis),
                     "that of the indices");
        parts[axis] = kr_broadcast(b, kr_positions(b, indices->dtype, indices->shape, axis),
                                   kr_shape_with(indices->shape, last, 1));
    }
    parts[batch_rank] = indices;
    indices = kr_concat(b, (kr_values){batch_rank + 1, parts}, last);
    return kr_gather_nd(b, x, indices);
}

static kr_value *scatter_mean(kr_builder *b, kr_value *x, kr_value *coordinates, kr_value *updates)
{
    x = kr_is_float(x->dtype) ? kr_widen(b, x)
                              : kr_cast(b, x, kr_dtype_holds(KR_I64, x->dtype) ? KR_I64 : KR_U64);
    kr_value *sums =
        kr_scatter_nd(b, x, coordinates, kr_cast(b, updates, x->dtype), KR_SCATTER_ADD);
    kr_value *counts = kr_full(b, x->dtype, x->shape, 1);
    counts = kr_scatter_nd(b, counts, coordinates, kr_full(b, x->dtype, updates->shape, 1),
                           KR_SCATTER_ADD);
    if (!kr_is_float(x->dtype))
        sums = kr_sub(b, sums, kr_binary(b, KR_OP_MOD, sums, counts));
    return kr_div(b, sums, counts);
}

kr_value *kr_scatter(kr_builder *b, kr_value *x, kr_value *coordinates, kr_value *updates, int mode)
{
    kr_dtype dtype = x->dtype;
    if (dtype == KR_BOOL && mode != KR_SCATTER_REPLACE) {
        x = kr_cast(b, x, KR_I32);
        updates = kr_cast(b, updates, KR_I32);
    }
    x = mode == KR_SCATTER_MEAN ? scatter_mean(b, x, coordinates, updates)
                                : kr_scatter_nd(b, x, coordinates, updates, mode);
    return kr_cast(b, x, dtype);
}

kr_value *kr_scatter_elements(kr_builder *b, kr_value *x, kr_value *indices, kr_value *updates,
                              int axis, int mode)
{
    indices = wrap_element_indices(b, x, indices, axis);
    return kr_scatter(b, x, kr_element_coordinates(b, indices, axis), updates, mode);
}

kr_roles kr_formula_scatter_elements(kr_builder *b, const kr_composite_attrs *attrs, kr_roles in)
{
    return (kr_roles){{kr_scatter_elements(b, in.items[0], in.items[1], in.items[2],
                                           attrs->elements.axis, attrs->elements.mode)}};
}

/* Reverses the order of a type's values, and is its own inverse. Negation would overflow integers.
 */
static kr_value *mirror(kr_builder *b, kr_value *x)
{
    if (kr_is_float(x->dtype))
        return kr_unary(b, KR_OP_NEG, x);
    return kr_sub(b, kr_ints(b, x->dtype, KR_SCALAR, &(int64_t){-1}), x);
}

kr_values kr_top_k_along(kr_builder *b, kr_value *x, int axis, kr_dim k, bool largest)
{
    int last = kr_rank(x) - 1;
    kr_values top = kr_top_k(b, kr_move_axis(b, largest ? x : mirror(b, x), axis, last), k);
    for (int i = 0; i < top.count; i++)
        top.items[i] = kr_move_axis(b, top.items[i], last, axis);
    if (!largest)
        top.items[0] = mirror(b, top.items[0]);
    return top;
}

kr_value *kr_diagonal_mask(kr_builder *b, kr_op op, bool swapped, kr_shape shape, kr_dim k)
{
    kr_shape matrix = kr_shape_between(shape, shape.rank - 2, shape.rank);
    k = kr_dim_clamp(b->dims, k, -KR_MAX_RUNTIME_DIM, KR_MAX_RUNTIME_DIM);
    kr_value *rows = kr_positions(b, KR_I32, matrix, 0);
    rows = kr_add(b, rows, kr_dim_scalar(b, KR_I32, k));
    kr_value *columns = kr_positions(b, KR_I32, matrix, 1);
    return swapped ? kr_binary(b, op, columns, rows) : kr_binary(b, op, rows, columns);
}

kr_value *kr_triangle(kr_builder *b, kr_value *x, kr_dim diagonal, bool keeps_lower)
{
    kr_value *kept = kr_diagonal_mask(b, KR_OP_LESS_EQUAL, keeps_lower, x->shape, diagonal);
    return kr_select(b, kept, x, kr_scalar(b, x->dtype, 0));
}
