/* Picking elements by their positions. */
#ifndef KR_FORMULAS_INDEXING_H
#define KR_FORMULAS_INDEXING_H

#include "formulas/operands.h"

/* ---- Tensors of indices (indices.c) ---- */

/* Adds `extent`, which broadcasts, to the negative indices. One that was out of range still is. */
kr_value *kr_wrap_indices(kr_builder *b, kr_value *indices, kr_value *extent);
kr_value *kr_wrap_axis_indices(kr_builder *b, kr_value *indices, kr_dim extent);

/* 0, 1, ... along one axis of a shape, with unit axes for the others. */
kr_value *kr_positions(kr_builder *b, kr_dtype dtype, kr_shape shape, int axis);

/* The coordinates, for gather_nd and scatter_nd, of the elements that kr_gather_elements reads. */
kr_value *kr_element_coordinates(kr_builder *b, kr_value *indices, int axis);

/* A vector of `count` sums, each of the terms whose place is its index. */
kr_value *kr_sum_by_place(kr_builder *b, kr_value *terms, kr_value *places, kr_dim count);

/* ---- Reading and writing (indexing.c) ---- */

/* As kr_wrap_indices, for lists of coordinates along the axes of x from `first` on. */
kr_value *kr_wrap_coordinates(kr_builder *b, const kr_value *x, kr_value *indices, int first);

/* result[..., i, ...] = x[..., indices[..., i, ...], ...], where the indices are in range. */
kr_value *kr_gather_elements(kr_builder *b, kr_value *x, kr_value *indices, int axis);

/* As kr_gather_nd, where x and the indices share their leading axes. */
kr_value *kr_batched_gather_nd(kr_builder *b, kr_value *x, kr_value *indices, int batch_rank);

/* In a mean, the element that was there counts as one more update, and integers round down. */
enum { KR_SCATTER_MEAN = KR_SCATTER_MAX + 1 };

/* As kr_scatter_nd, for any dtype, and with a mean among the modes. */
kr_value *kr_scatter(kr_builder *b, kr_value *x, kr_value *coordinates, kr_value *updates,
                     int mode);

/* Likewise to the places that kr_gather_elements reads. Negative indices count from the end. */
kr_value *kr_scatter_elements(kr_builder *b, kr_value *x, kr_value *indices, kr_value *updates,
                              int axis, int mode);

/* Reverses the first lengths[i] steps of sequence i. Time and batch are the two leading axes. */
kr_value *kr_reverse_sequences(kr_builder *b, kr_value *x, kr_value *lengths, int time_axis);

/* As kr_top_k along any axis, or the k least. */
kr_values kr_top_k_along(kr_builder *b, kr_value *x, int axis, kr_dim k, bool largest);

/* Compares row + k with column, or the other way round, over the last two axes of a shape. */
kr_value *kr_diagonal_mask(kr_builder *b, kr_op op, bool swapped, kr_shape shape, kr_dim k);

/* Zeros on one side of a diagonal of the last two axes. */
kr_value *kr_triangle(kr_builder *b, kr_value *x, kr_dim diagonal, bool keeps_lower);

/* ---- arange.c ---- */

/* start, start + delta, ... up to the limit. The three are scalars of one dtype. */
kr_value *kr_arange(kr_builder *b, kr_value *start, kr_value *limit, kr_value *delta,
                    kr_dtype dtype);

/* ---- slice.c ---- */

/* x[start:end:step] along one axis. Negative bounds count from the end, and all are then clamped
 * to the axis. Static ones and the step are within +-2^60. */
kr_value *kr_slice_between(kr_builder *b, kr_value *x, int axis, kr_dim start, kr_dim end,
                           kr_dim step);

#endif
