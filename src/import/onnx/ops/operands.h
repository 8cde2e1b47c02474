/* Kinds of operand that several operator families share. */
#ifndef KR_IMPORT_ONNX_OPS_OPERANDS_H
#define KR_IMPORT_ONNX_OPS_OPERANDS_H

#include "import/onnx/node.h"
#include "ir/ops/rules.h"

/* ---- Numbers (operands.c) ---- */

/* The one element of a tensor of any rank, as a scalar. `what` names it in the refusal. */
kr_value *kr_onnx_scalar(kr_builder *b, kr_value *value, const char *what);

/* A value in the float type that a formula should be worked out in: float32 for the 16-bit floats,
 * whose intermediate results would overflow or round, and float64 for integers. */
kr_value *kr_onnx_widen(kr_builder *b, kr_value *x);

/* `x op y`, where y broadcasts to the shape of x and not the other way. */
kr_value *kr_onnx_apply(kr_builder *b, kr_op op, kr_value *x, kr_value *y);

/* Input 0, which must have at least this rank. */
kr_value *kr_onnx_input_of_rank(kr_builder *b, kr_onnx_node *node, int least);

/* An attribute that counts something: from 1 to KR_MAX_SIZE. */
int64_t kr_onnx_count(kr_builder *b, kr_onnx_node *node, const char *name);
int64_t kr_onnx_count_or_one(kr_builder *b, kr_onnx_node *node, const char *name);

/* An input that holds one size. */
kr_dim kr_onnx_size_input(kr_builder *b, kr_onnx_node *node, int index, const char *name);

/* The slice at one index of an axis, without that axis. */
kr_value *kr_onnx_pick(kr_builder *b, kr_value *x, int axis, int index);

void kr_onnx_require_shape(kr_builder *b, const kr_value *value, const char *name, kr_shape shape);

/* ---- Formulas that the tensor API has too (reshaping.c, generators.c) ---- */

/* The size that makes up the difference between two shapes' counts. */
kr_dim kr_missing_size(kr_builder *b, kr_shape from, kr_shape known);

/* Zeros on one side of a diagonal of the last two axes. */
kr_value *kr_triangle(kr_builder *b, kr_value *x, kr_dim diagonal, bool keeps_lower);

/* ---- Indices (indices.c) ---- */

/* Adds `extent`, which broadcasts, to the negative indices. One that was out of range still is. */
kr_value *kr_wrap_indices(kr_builder *b, kr_value *indices, kr_value *extent);
kr_value *kr_wrap_axis_indices(kr_builder *b, kr_value *indices, kr_dim extent);

/* 0, 1, ... along one axis of a shape, with unit axes for the others. */
kr_value *kr_positions(kr_builder *b, kr_dtype dtype, kr_shape shape, int axis);

/* result[..., i, ...] = x[..., indices[..., i, ...], ...], where the indices are in range. */
kr_value *kr_gather_elements(kr_builder *b, kr_value *x, kr_value *indices, int axis);

/* The coordinates, for gather_nd and scatter_nd, of the elements that kr_gather_elements reads. */
kr_value *kr_element_coordinates(kr_builder *b, kr_value *indices, int axis);

/* A vector of `count` sums, each of the terms whose place is its index. */
kr_value *kr_sum_by_place(kr_builder *b, kr_value *terms, kr_value *places, kr_dim count);

/* Reverses the first lengths[i] steps of sequence i. Time and batch are the two leading axes. */
kr_value *kr_reverse_sequences(kr_builder *b, kr_value *x, kr_value *lengths, int time_axis);

/* ---- Slices (slice.c) ---- */

/* ONNX's Slice along one axis. Static bounds and the step are within +-2^60. */
kr_value *kr_slice_by_static_step(kr_builder *b, kr_value *x, int axis, kr_dim start, kr_dim end,
                                  int64_t step);

/* ---- Lists of axes, which may be known only at run time (axis_lists.c) ---- */

/* 1 if the two are equal, else 0. */
kr_dim kr_dim_is(kr_dims *dims, kr_dim a, kr_dim b);

/* The list `axes`: an attribute before opset `since`, and input `index` from then on. It is empty
 * if absent. Constant entries are checked; none is negative. */
kr_shape kr_onnx_axis_list(kr_builder *b, kr_onnx_node *node, int since, int index, int rank);

/* 0, 1, ..., count - 1. */
kr_shape kr_leading_axes(int count);

/* The axes of a static list. */
kr_axes kr_axis_set(kr_shape axes);

/* `defaults`, with items[i] in place of the entry for axes[i]. */
kr_shape kr_spread_over_axes(kr_builder *b, kr_shape axes, kr_shape items, kr_shape defaults);

/* For each of `rank` axes, 1 if it is listed, else 0. */
kr_shape kr_axis_flags(kr_builder *b, kr_shape axes, int rank);

kr_shape kr_shape_without_listed(kr_builder *b, kr_shape shape, kr_shape axes);

/* The list names the new unit axes by their places in the result. */
kr_shape kr_shape_with_listed(kr_builder *b, kr_shape shape, kr_shape axes);

/* The shape as three axes: all before the given one, that one, and all after it. */
kr_shape kr_shape_around_axis(kr_dims *dims, kr_shape shape, kr_dim axis);

/* The axis of a running total, from input 1. If it is chosen at run time, *x is reshaped around it.
 */
int kr_onnx_running_axis(kr_builder *b, kr_onnx_node *node, kr_value **x);

#endif
