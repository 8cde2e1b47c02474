/* Slice, whose bounds, steps and axes may all be known only at run time. */
#include "formulas/indexing.h"
#include "formulas/shapes.h"
#include "import/onnx/ops/operands.h"

/* Beyond every axis, and far from overflowing. */
#define FAR ((int64_t)1 << 60)

/* Starts, ends or steps, with none larger than `limit`. */
static kr_shape read_bounds(kr_builder *b, kr_value *list, int64_t limit)
{
    kr_shape bounds = kr_sizes_of(b, list);
    for (int i = 0; i < bounds.rank; i++)
        if (kr_is_static(bounds.dims[i]))
            bounds.dims[i] = kr_max64(-limit, kr_min64(bounds.dims[i], limit));
    return bounds;
}

enum { SLICE, DYNAMIC_SLICE };

/* The opset from which the bounds are inputs. */
static int inputs_since(const kr_onnx_node *node)
{
    return kr_onnx_variant(node) == SLICE ? 10 : 0;
}

static kr_value *bounds_operand(kr_builder *b, kr_onnx_node *node, const char *name, int index)
{
    if (kr_onnx_opset(node) >= inputs_since(node))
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
    kr_shape axes = kr_onnx_axis_list(b, node, inputs_since(node), 3, rank);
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
            x = kr_slice_between(b, x, axis, start, end, step);
    }
    kr_onnx_set_output(node, 0, x);
}

const kr_onnx_op kr_onnx_slice_ops[] = {
    {"DynamicSlice", import_slice, DYNAMIC_SLICE}, /* an experiment, which became Slice */
    {"Slice", import_slice, SLICE},
    {0},
};
