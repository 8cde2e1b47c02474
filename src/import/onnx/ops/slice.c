/* Slice. A negative step is a slice and a reverse; a step known only at run time is a gather. */
#include "import/onnx/ops/operands.h"

/* Beyond every axis, and far from overflowing. */
#define FAR ((int64_t)1 << 60)

/* The elements that one axis keeps: from `first`, over `length` positions in either direction. */
typedef struct run {
    kr_dim first, length;
} run;

/* Counts a negative bound from the end. Huge ones become the ends themselves, which a symbolic
 * extent may not be provably within. */
static kr_dim position(kr_dims *dims, kr_dim bound, kr_dim extent)
{
    int64_t huge = kr_is_static(extent) ? extent : KR_MAX_SIZE - 1;
    if (kr_is_static(bound) && (bound > huge || bound < -huge))
        return bound > 0 ? extent : -1;
    return kr_dim_if_less(dims, bound, 0, kr_dim_add(dims, bound, extent), bound);
}

static run forward_run(kr_dims *dims, kr_dim start, kr_dim end, kr_dim extent)
{
    start = kr_dim_max(dims, position(dims, start, extent), 0);
    end = kr_dim_min(dims, position(dims, end, extent), extent);
    return (run){start, kr_dim_max(dims, kr_dim_sub(dims, end, start), 0)};
}

static run backward_run(kr_dims *dims, kr_dim start, kr_dim end, kr_dim extent)
{
    start = kr_dim_clamp(dims, position(dims, start, extent), 0, kr_dim_sub(dims, extent, 1));
    end = kr_dim_max(dims, position(dims, end, extent), -1);
    return (run){start, kr_dim_max(dims, kr_dim_sub(dims, start, end), 0)};
}

kr_value *kr_slice_by_static_step(kr_builder *b, kr_value *x, int axis, kr_dim start, kr_dim end,
                                  int64_t step)
{
    kr_dims *dims = b->dims;
    KR_REQUIRE(b, step != 0, "a step must not be 0");
    kr_dim extent = kr_size(x, axis);
    run kept = (step > 0 ? forward_run : backward_run)(dims, start, end, extent);
    int64_t stride = step > 0 ? step : -step;
    if (stride >= kr_min64(kr_dim_range(dims, extent).high, KR_MAX_SIZE)) {
        kept.length = kr_dim_min(dims, kept.length, 1); /* rounding up could overflow 32 bits */
        stride = 1;
    }
    kr_dim size = kr_dim_ceil_div(dims, kept.length, stride), lowest = kept.first;
    if (step < 0)
        lowest = kr_dim_sub(dims, lowest, kr_dim_mul(dims, kr_dim_sub(dims, size, 1), stride));
    if (!kr_is_static(lowest)) /* An empty run may start anywhere. */
        lowest = kr_dim_min(dims, lowest, extent);
    x = kr_slice_axis(b, x, axis, size == 0 ? 0 : lowest, size, stride);
    return step < 0 ? kr_reverse(b, x, KR_AXIS(axis)) : x;
}

static kr_value *slice_by_any_step(kr_builder *b, kr_value *x, int axis, kr_dim start, kr_dim end,
                                   kr_dim step)
{
    kr_dims *dims = b->dims;
    run forward = forward_run(dims, start, end, kr_size(x, axis));
    run backward = backward_run(dims, start, end, kr_size(x, axis));
    kr_dim first = kr_dim_if_less(dims, step, 0, backward.first, forward.first);
    kr_dim length = kr_dim_if_less(dims, step, 0, backward.length, forward.length);
    kr_dim stride = kr_dim_max(dims, kr_dim_max(dims, step, kr_dim_sub(dims, 0, step)), 0);
    kr_value *indices = kr_iota(b, kr_dim_ceil_div(dims, length, stride));
    indices = kr_mul(b, indices, kr_dim_scalar(b, KR_I32, step));
    indices = kr_add(b, indices, kr_dim_scalar(b, KR_I32, first));
    return kr_gather(b, x, indices, axis);
}

/* Starts, ends or steps, with none larger than `limit`. */
static kr_shape read_bounds(kr_builder *b, kr_value *list, int64_t limit)
{
    kr_shape bounds = kr_onnx_sizes(b, list);
    for (int i = 0; i < bounds.rank; i++)
        if (kr_is_static(bounds.dims[i]))
            bounds.dims[i] = kr_max64(-limit, kr_min64(bounds.dims[i], limit));
    return bounds;
}

static kr_value *bounds_operand(kr_builder *b, kr_onnx_node *node, const char *name, int index)
{
    if (kr_onnx_opset(node) >= 10)
        return kr_onnx_input(node, index);
    KR_REQUIRE(b, kr_onnx_has(node, name), "the attribute %s is missing", name);
    kr_onnx_ints list = kr_onnx_int_list(node, name);
    return kr_ints(b, KR_I64, KR_SHAPE(list.count), list.items);
}

/* To ONNX Runtime, an end that is the greatest int32 or int64 means "all the way", also when
 * stepping backwards. */
static kr_dim backward_end(kr_builder *b, kr_value *ends, int index, kr_dim end, kr_dim step)
{
    if (kr_dim_range(b->dims, step).low >= 0 ||
        kr_dim_range(b->dims, end).high < KR_MAX_RUNTIME_DIM)
        return end;
    kr_dim open;
    if (kr_dim_elements(b, ends)) {
        kr_dim written = kr_element_as_dim(b, ends, index);
        open = written == INT32_MAX || written == INT64_MAX;
    } else {
        kr_value *column = kr_unsqueeze(b, kr_cast(b, ends, KR_I64), kr_rank(ends));
        kr_value *greatest = kr_ints(b, KR_I64, KR_SHAPE(2), (int64_t[]){INT32_MAX, INT64_MAX});
        kr_value *matches = kr_cast(b, kr_binary(b, KR_OP_EQUAL, column, greatest), KR_I32);
        open = kr_element_as_dim(b, kr_reduce(b, KR_OP_REDUCE_SUM, matches, KR_AXIS(kr_rank(ends))),
                                 index);
    }
    kr_dim flipped = kr_dim_if_less(b->dims, step, 0, kr_dim_clamp(b->dims, open, 0, 1), 0);
    if (!kr_is_static(flipped)) /* choosing at run time is 32-bit arithmetic */
        end = kr_dim_min(b->dims, end, KR_MAX_RUNTIME_DIM);
    return kr_dim_if_less(b->dims, 0, flipped, kr_dim_sub(b->dims, 0, end), end);
}

static void import_slice(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    int rank = kr_rank(x);
    kr_shape axes = kr_onnx_axis_list(b, node, 10, 3, rank);
    /* Choosing among bounds at run time is 32-bit arithmetic. */
    int64_t limit = kr_shape_is_static(axes) ? FAR : KR_MAX_RUNTIME_DIM;
    kr_shape starts = read_bounds(b, bounds_operand(b, node, "starts", 1), limit);
    kr_value *end_list = bounds_operand(b, node, "ends", 2);
    kr_shape ends = read_bounds(b, end_list, limit);
    kr_value *step_list = kr_onnx_optional_input(node, 4);
    kr_shape steps = step_list ? read_bounds(b, step_list, limit) : kr_shape_filled(ends.rank, 1);
    for (int i = 0; i < ends.rank && i < steps.rank; i++)
        ends.dims[i] = backward_end(b, end_list, i, ends.dims[i], steps.dims[i]);

    if (axes.rank == 0)
        axes = kr_leading_axes(starts.rank);
    starts = kr_spread_over_axes(b, axes, starts, kr_shape_filled(rank, 0));
    ends = kr_spread_over_axes(b, axes, ends, kr_shape_filled(rank, limit));
    steps = kr_spread_over_axes(b, axes, steps, kr_shape_filled(rank, 1));
    for (int axis = 0; axis < rank; axis++) {
        kr_dim start = starts.dims[axis], end = ends.dims[axis], step = steps.dims[axis];
        if (start != 0 || end != FAR || step != 1)
            x = (kr_is_static(step) ? kr_slice_by_static_step
                                    : slice_by_any_step)(b, x, axis, start, end, step);
    }
    kr_onnx_set_output(node, 0, x);
}

const kr_onnx_op kr_onnx_slice_ops[] = {{"Slice", import_slice}, {0}};
