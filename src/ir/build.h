/* A function for each core op, which is also where its meaning is stated.
 *
 * Axes are never negative. Operands of the wrong rank, size or dtype fail with the cause.
 * C leaves the order of arguments open, so put at most one building call in an argument list:
 * otherwise the order of nodes, and so the output, would vary with the compiler. */
#ifndef KR_IR_BUILD_H
#define KR_IR_BUILD_H

#include "ir/builder.h"

/* ---- Sources (ops/sources.c) ---- */

/* The next input of the builder's graph. It binds each symbol in its shape that has no binder. */
kr_value *kr_parameter(kr_builder *b, kr_dtype dtype, kr_shape shape);
void kr_return(kr_builder *b, kr_values results);

kr_value *kr_constant_value(kr_builder *b, const kr_constant *c);
kr_value *kr_empty(kr_builder *b, kr_dtype dtype, kr_shape shape);

/* These convert and copy their elements; the shape is static. */
kr_value *kr_reals(kr_builder *b, kr_dtype dtype, kr_shape shape, const double *elements);
kr_value *kr_ints(kr_builder *b, kr_dtype dtype, kr_shape shape, const int64_t *elements);
kr_value *kr_scalar(kr_builder *b, kr_dtype dtype, double value);
kr_value *kr_full(kr_builder *b, kr_dtype dtype, kr_shape shape, double value); /* any shape */

/* 0, 1, ..., count - 1 as int32. */
kr_value *kr_iota(kr_builder *b, kr_dim count);

/* Whether every element is known to be one number, and which. */
bool kr_splat_of(kr_builder *b, const kr_value *value, double *number);
bool kr_is_splat(kr_builder *b, const kr_value *value, double number);

/* ---- Random numbers (ops/random.c) ---- */

/* random_uniform, from 0 up to 1, or random_normal, as float32. Each run of the node draws new
 * numbers. A seed other than 0 asks that a target draw the same series whenever it is loaded. */
kr_value *kr_random(kr_builder *b, kr_op op, kr_shape shape, int seed);

/* ---- Dimensions as values, and values as dimensions (ops/dims.c) ---- */

enum { KR_MAX_DIM_ELEMENTS = 64 };

/* A small tensor of dimensions, converted to any dtype. */
kr_value *kr_dims_value(kr_builder *b, kr_dtype dtype, kr_shape shape, const kr_dim *elements);
kr_value *kr_dim_scalar(kr_builder *b, kr_dtype dtype, kr_dim dim);

/* The elements of a small int32 or int64 tensor as kr_dims, if they need no run-time data. */
const kr_constant *kr_dim_elements(kr_builder *b, const kr_value *value);

/* Element `index`, in row-major order, of an integer tensor of static shape. One that is known
 * only at run time becomes a symbol, clamped to +-KR_MAX_RUNTIME_DIM; so ops take constant,
 * symbolic and computed sizes alike. */
#define KR_MAX_RUNTIME_DIM (1 << 29)
kr_dim kr_element_as_dim(kr_builder *b, kr_value *value, int64_t index);

/* Likewise for an int32 scalar that is sure to lie in this range, and so needs no clamp. */
kr_dim kr_scalar_as_dim(kr_builder *b, kr_value *scalar, kr_range range);

/* A size that running a node will reveal: make the symbol, build the node with it, and then bind
 * it to the axis of the result that has it. */
kr_dim kr_new_size(kr_builder *b, int64_t most);
void kr_bind_new_sizes(kr_builder *b, kr_value *value);

/* ---- Elementwise (ops/elementwise.c) ----
 *
 * round: half to even. elu: with alpha 1. hard_swish: x * clamp(x / 6 + 0.5, 0, 1).
 * not, and, or, xor: bitwise on integers. div: truncates integers. mod: has the divisor's sign.
 * rem: has the dividend's. prelu: x < 0 ? x * slope : x. Integers wrap. */

kr_value *kr_unary(kr_builder *b, kr_op op, kr_value *x);

/* Operands broadcast as in NumPy. Comparisons give bool. */
kr_value *kr_binary(kr_builder *b, kr_op op, kr_value *x, kr_value *y);
kr_value *kr_binary_scalar(kr_builder *b, kr_op op, kr_value *x, double y);
kr_value *kr_scalar_binary(kr_builder *b, kr_op op, double x, kr_value *y);
kr_value *kr_select(kr_builder *b, kr_value *condition, kr_value *then, kr_value *otherwise);

/* min(max(x, low), high), for any number type. */
kr_value *kr_clamp(kr_builder *b, kr_value *x, double low, double high);

/* As kr_convert_elements. */
kr_value *kr_cast(kr_builder *b, kr_value *x, kr_dtype dtype);

/* The same bytes as another dtype. A smaller one adds a last axis, and a larger one takes it.
 * A byte other than 0 becomes true. */
kr_value *kr_bitcast(kr_builder *b, kr_value *x, kr_dtype dtype);

/* x itself, from a node that nothing folds or looks through. It keeps two nodes apart. */
kr_value *kr_barrier(kr_builder *b, kr_value *x);

static inline kr_value *kr_add(kr_builder *b, kr_value *x, kr_value *y)
{
    return kr_binary(b, KR_OP_ADD, x, y);
}

static inline kr_value *kr_sub(kr_builder *b, kr_value *x, kr_value *y)
{
    return kr_binary(b, KR_OP_SUB, x, y);
}

static inline kr_value *kr_mul(kr_builder *b, kr_value *x, kr_value *y)
{
    return kr_binary(b, KR_OP_MUL, x, y);
}

static inline kr_value *kr_div(kr_builder *b, kr_value *x, kr_value *y)
{
    return kr_binary(b, KR_OP_DIV, x, y);
}

static inline kr_value *kr_scale(kr_builder *b, kr_value *x, double factor)
{
    return kr_binary_scalar(b, KR_OP_MUL, x, factor);
}

static inline kr_value *kr_offset(kr_builder *b, kr_value *x, double addend)
{
    return kr_binary_scalar(b, KR_OP_ADD, x, addend);
}

/* ---- Quantization (ops/quantization.c); ir/encoding.h has more ----
 *
 * The scale is float32, the zero has the dtype of the codes, and all three operands broadcast. */

/* x / scale, rounded half to even, plus zero, and saturated. */
kr_value *kr_quantize(kr_builder *b, kr_value *x, kr_value *scale, kr_value *zero);

/* (codes - zero) * scale, as float32. */
kr_value *kr_dequantize(kr_builder *b, kr_value *codes, kr_value *scale, kr_value *zero);

/* ---- Along axes (ops/reductions.c) ---- */

/* Reduced axes stay, with size 1. Over no elements, the result is the op's identity. */
kr_value *kr_reduce(kr_builder *b, kr_op op, kr_value *x, kr_axes axes);

/* A sum or product for a source that leaves it to the runtime what overflowing integers do. */
kr_value *kr_reduce_may_saturate(kr_builder *b, kr_op op, kr_value *x, kr_axes axes);

/* arg_min or arg_max: the int32 index of the first extreme. The axis stays. */
kr_value *kr_arg_reduce(kr_builder *b, kr_op op, kr_value *x, int axis);

kr_value *kr_cumsum(kr_builder *b, kr_value *x, int axis, bool exclusive, bool reverse);

/* softmax or log_softmax. */
kr_value *kr_softmax(kr_builder *b, kr_op op, kr_value *x, int axis);

/* (x - mean) / sqrt(variance + epsilon): layer, group and instance norm before their scale. */
kr_value *kr_normalize(kr_builder *b, kr_value *x, kr_axes axes, double epsilon);

/* The k greatest along the last axis, falling, and their int32 indices; ties go to the first. */
kr_values kr_top_k(kr_builder *b, kr_value *x, kr_dim k);

/* ---- Products and windows (ops/products.c, ops/windows.c) ---- */

/* Operands have rank 2 or more; leading axes broadcast. */
kr_value *kr_matmul(kr_builder *b, kr_value *lhs, kr_value *rhs);

/* x[..., K] times the transpose of weights[N, K], plus bias[N], which may be NULL. */
kr_value *kr_dense(kr_builder *b, kr_value *x, kr_value *weights, kr_value *bias);

/* Size, stride and dilation 1, no padding, channels first. */
kr_window kr_unit_window(void);

/* The axis of the data that is the given spatial axis, and the one that holds the channels. */
int kr_spatial_axis(const kr_window *window, int spatial);
int kr_channel_axis(const kr_window *window, int rank);
int kr_filter_spatial_axis(const kr_conv_attrs *conv, int spatial);

/* What puts a filter's outputs first and its inputs last. */
kr_perm kr_inputs_last_order(const kr_conv_attrs *conv, int rank);

/* The span of a dilated window, and the padding with which it yields ceil(size / stride). */
int64_t kr_window_span(kr_context *ctx, const kr_window *window, int spatial);
kr_dim kr_same_padding(kr_dims *dims, const kr_window *window, int spatial, kr_dim size);

/* op is conv or conv_transpose; the window's size is taken from the filter; bias may be NULL.
 * conv: the filter has all outputs along out_axis, and one group's inputs along in_axis.
 * conv_transpose: all inputs along in_axis, one group's outputs along out_axis; padding is cut
 * from the full result, which negative padding extends. */
kr_value *kr_conv(kr_builder *b, kr_op op, kr_value *x, kr_value *filter, kr_value *bias,
                  kr_conv_attrs attrs);

/* max_pool or average_pool. Padding takes no part: it neither wins nor counts. */
kr_value *kr_pool(kr_builder *b, kr_op op, kr_value *x, kr_window window);

/* ---- Resizing (ops/resize.c) ---- */

/* Resamples each of attrs.axes in turn, at the positions that ir/sampling.h gives. Filters other
 * than nearest take only floats. */
kr_value *kr_resize(kr_builder *b, kr_value *x, kr_resize_attrs attrs);

/* ---- Rearranging (ops/reshaping.c, ops/slicing.c) ---- */

kr_value *kr_reshape(kr_builder *b, kr_value *x, kr_shape shape);
kr_value *kr_squeeze(kr_builder *b, kr_value *x, kr_axes axes);
kr_value *kr_unsqueeze(kr_builder *b, kr_value *x, int axis);
kr_value *kr_with_rank(kr_builder *b, kr_value *x, int rank); /* adds leading unit axes */

/* Makes one axis of those from `first` up to `end`; of none, a unit axis. */
kr_value *kr_merge_axes(kr_builder *b, kr_value *x, int first, int end);

/* x as [all before the axis, the axis, all after it]. */
kr_value *kr_around_axis(kr_builder *b, kr_value *x, int axis);

/* Replaces one axis by several. */
kr_value *kr_split_axis(kr_builder *b, kr_value *x, int axis, kr_shape factors);

/* A vector as a tensor of the given rank that lies along `axis`. */
kr_value *kr_along_axis(kr_builder *b, kr_value *vector, int axis, int rank);

kr_value *kr_transpose(kr_builder *b, kr_value *x, kr_perm perm);
kr_value *kr_move_axis(kr_builder *b, kr_value *x, int from, int to);

/* One way: each axis of x, aligned from the end, has the new size or 1. */
kr_value *kr_broadcast(kr_builder *b, kr_value *x, kr_shape shape);

/* As in NumPy, the shorter of x's shape and the repeats gets leading ones. */
kr_value *kr_tile(kr_builder *b, kr_value *x, kr_shape repeats);

/* The same along one axis. No target has it: it is a step on the way to one's own form. */
kr_value *kr_tile_axis(kr_builder *b, kr_value *x, int axis, kr_dim tiles);

kr_value *kr_reverse(kr_builder *b, kr_value *x, kr_axes axes);

/* Takes `size` elements, all within the axis. Steps are static and positive. */
kr_value *kr_slice(kr_builder *b, kr_value *x, kr_shape start, kr_shape size, kr_shape step);
kr_value *kr_slice_axis(kr_builder *b, kr_value *x, int axis, kr_dim start, kr_dim size,
                        int64_t step);

/* x, with `update` in place of the slice that begins at `start`. That lies within x. */
kr_value *kr_update_slice(kr_builder *b, kr_value *x, kr_value *update, kr_shape start);

kr_value *kr_concat(kr_builder *b, kr_values parts, int axis);

/* Amounts are not negative, and may exceed the size in any mode. `fill` is a scalar; NULL is 0. */
kr_value *kr_pad(kr_builder *b, kr_value *x, kr_shape before, kr_shape after, kr_pad_mode mode,
                 kr_value *fill);

/* ---- Indexing (ops/indexing.c). Indices are int32 or int64, and in range: never negative. ---- */

/* NumPy's take: the axes of the indices replace `axis`. */
kr_value *kr_gather(kr_builder *b, kr_value *x, kr_value *indices, int axis);

/* The last axis of the indices holds coordinates along the leading axes of x. */
kr_value *kr_gather_nd(kr_builder *b, kr_value *x, kr_value *indices);
kr_value *kr_scatter_nd(kr_builder *b, kr_value *x, kr_value *indices, kr_value *updates,
                        kr_scatter_mode mode); /* in order, so the last replacement stands */

/* The number that leaves any other unchanged when the two are combined. */
double kr_scatter_identity(kr_scatter_mode mode, kr_dtype dtype);

/* The int64 coordinates [count, rank] of the true elements, in row-major order. */
kr_value *kr_nonzero(kr_builder *b, kr_value *mask);

/* ---- Non-maximum suppression (ops/nms.c) ---- */

/* Goes through the boxes[count, 4] of positive priority, from the highest, and keeps each unless
 * its intersection over union with one already kept is `overlap` or more. A box is two opposite
 * corners. Those that take part have distinct priorities, and each would suppress a copy of itself
 * (LiteRT keeps any other over and over). Returns `most` int32 indices, filled up with zeros, and
 * the number kept. */
kr_values kr_nms(kr_builder *b, kr_value *boxes, kr_value *priorities, kr_value *overlap,
                 kr_dim most);

/* ---- Control flow (ops/control.c) ----
 *
 * Begin the node, build each region with the builder from kr_region and end it with kr_return,
 * then end the node. A region may use any value of the graphs around it. */

enum { KR_THEN = 0, KR_ELSE = 1, KR_CONDITION = 0, KR_BODY = 1 };

kr_builder kr_region(const kr_builder *b, const kr_node *owner, int region);

/* The axes whose sizes mean nothing outside the regions of `owner`. */
kr_axes kr_local_axes(const kr_builder *b, const kr_node *owner, kr_shape shape);

/* Sizes on which the branches differ become new symbols. */
kr_node *kr_begin_if(kr_builder *b, kr_value *condition);
kr_values kr_end_if(kr_builder *b, kr_node *node);

/* Each region's first parameters are the carried values. varying[i] holds the axes along which
 * value i may change size; `varying` may be NULL. The condition returns one bool scalar, and the
 * body the next values. */
kr_node *kr_begin_while(kr_builder *b, kr_values initial, const kr_axes *varying);
kr_values kr_end_while(kr_builder *b, kr_node *node);

/* The entry of `varying` with which the loop was begun. */
kr_axes kr_varying_axes(const kr_node *loop, int index);

/* Adds to `varying` the axes along which the finished body changes a size, and returns whether
 * any is new. If so, abandon this loop and build it again. */
bool kr_while_widens(kr_builder *b, const kr_node *node, kr_axes *varying);

#endif
