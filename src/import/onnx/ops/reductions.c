/* Operators that combine elements along axes. */
#include "formulas/reductions.h"
#include "formulas/indexing.h"
#include "formulas/shapes.h"
#include "import/onnx/ops/layers.h"
#include "import/onnx/ops/operands.h"

/* 1 for each axis in a list whose length is dynamic, and 0 for the others. */
static kr_shape flags_of_list(kr_builder *b, kr_value *list, int rank, bool empty_means_all)
{
    list = kr_cast(b, kr_merge_axes(b, list, 0, kr_rank(list)), KR_I32);
    kr_value *listed = kr_unsqueeze(b, kr_wrap_axis_indices(b, list, rank), 1);
    kr_value *matches = kr_cast(b, kr_binary(b, KR_OP_EQUAL, listed, kr_iota(b, rank)), KR_I32);
    kr_value *counts = kr_reduce(b, KR_OP_REDUCE_SUM, matches, KR_AXIS(0));
    kr_dim all = empty_means_all ? kr_dim_is(b->dims, kr_size(list, 0), 0) : 0;
    kr_shape flags = {rank};
    for (int axis = 0; axis < rank; axis++)
        flags.dims[axis] = kr_dim_clamp(b->dims, kr_element_as_dim(b, counts, axis), all, 1);
    return flags;
}

static void import_reduce(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    kr_reduction kind = kr_onnx_variant(node);
    int since = kind == KR_REDUCE_SUM ? 13 : 18;
    bool empty_means_all = !kr_onnx_int(node, "noop_with_empty_axes", 0);
    bool keeps_axes = kr_onnx_int(node, "keepdims", 1);
    kr_value *list = kr_onnx_opset(node) >= since ? kr_onnx_optional_input(node, 1) : NULL;
    if (list && !kr_shape_is_static(list->shape) && keeps_axes) {
        kr_shape flags = flags_of_list(b, list, kr_rank(x), empty_means_all);
        kr_onnx_set_output(node, 0, kr_reduce_flagged(b, kind, x, flags));
        return;
    }
    kr_shape axes = kr_onnx_axis_list(b, node, since, 1, kr_rank(x));
    if (empty_means_all && axes.rank == 0)
        axes = kr_leading_axes(kr_rank(x));
    kr_value *y = kr_reduce_flagged(b, kind, x, kr_axis_flags(b, axes, kr_rank(x)));
    if (!keeps_axes)
        y = kr_reshape(b, y, kr_shape_without_listed(b, x->shape, axes));
    kr_onnx_set_output(node, 0, y);
}

static void import_arg_reduce(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    int axis = kr_onnx_axis(b, kr_onnx_int(node, "axis", 0), kr_rank(x));
    bool last = kr_onnx_int(node, "select_last_index", 0);
    kr_value *index =
        kr_arg_reduce(b, kr_onnx_variant(node), last ? kr_reverse(b, x, KR_AXIS(axis)) : x, axis);
    if (last)
        index =
            kr_sub(b, kr_dim_scalar(b, KR_I32, kr_dim_sub(b->dims, kr_size(x, axis), 1)), index);
    if (!kr_onnx_int(node, "keepdims", 1))
        index = kr_squeeze(b, index, KR_AXIS(axis));
    kr_onnx_set_output(node, 0, kr_cast(b, index, KR_I64));
}

static void import_running_total(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input_of_rank(b, node, 1), *y = x;
    bool exclusive = kr_onnx_int(node, "exclusive", 0), reverse = kr_onnx_int(node, "reverse", 0);
    int axis = kr_onnx_running_axis(b, node, &y);
    y = (kr_onnx_variant(node) == KR_REDUCE_SUM ? kr_cumsum : kr_cumprod)(b, y, axis, exclusive,
                                                                          reverse);
    kr_onnx_set_output(node, 0, kr_reshape(b, y, x->shape));
}

static void import_log_cumsum_exp(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    int axis = kr_onnx_axis(b, kr_onnx_int(node, "axis", 0), kr_rank(x));
    kr_onnx_set_output(node, 0, kr_log_cumsum_exp(b, x, axis));
}

static kr_value *hardmax(kr_builder *b, kr_value *x, int axis)
{
    if (kr_shape_is_empty(x->shape))
        return x;
    kr_value *winner = kr_arg_reduce(b, KR_OP_ARG_MAX, x, axis);
    return kr_cast(b, kr_binary(b, KR_OP_EQUAL, winner, kr_positions(b, KR_I32, x->shape, axis)),
                   x->dtype);
}

/* Before opset 13, these work on all the axes from `axis` on, as one. */
kr_value *kr_onnx_softmax(kr_builder *b, kr_op op, kr_value *x, int axis, int64_t opset)
{
    kr_value *y = opset < 13 ? kr_merge_axes(b, x, axis, kr_rank(x)) : x;
    y = op == KR_OP_ARG_MAX ? hardmax(b, y, axis) : kr_softmax(b, op, y, axis);
    return kr_reshape(b, y, x->shape);
}

static void import_softmax(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    int opset = kr_onnx_opset(node);
    int axis = kr_onnx_axis(b, kr_onnx_int(node, "axis", opset < 13 ? 1 : -1), kr_rank(x));
    kr_onnx_set_output(node, 0, kr_onnx_softmax(b, kr_onnx_variant(node), x, axis, opset));
}

const kr_onnx_op kr_onnx_reductions_ops[] = {
    {"ArgMax", import_arg_reduce, KR_OP_ARG_MAX},
    {"ArgMin", import_arg_reduce, KR_OP_ARG_MIN},
    {"CumProd", import_running_total, KR_REDUCE_PRODUCT},
    {"CumSum", import_running_total, KR_REDUCE_SUM},
    {"Hardmax", import_softmax, KR_OP_ARG_MAX},
    {"LogCumSumExp", import_log_cumsum_exp},
    {"LogSoftmax", import_softmax, KR_OP_LOG_SOFTMAX},
    {"ReduceL1", import_reduce, KR_REDUCE_L1},
    {"ReduceL2", import_reduce, KR_REDUCE_L2},
    {"ReduceLogSum", import_reduce, KR_REDUCE_LOG_SUM},
    {"ReduceLogSumExp", import_reduce, KR_REDUCE_LOG_SUM_EXP},
    {"ReduceMax", import_reduce, KR_REDUCE_MAXIMUM},
    {"ReduceMean", import_reduce, KR_REDUCE_MEAN},
    {"ReduceMin", import_reduce, KR_REDUCE_MINIMUM},
    {"ReduceProd", import_reduce, KR_REDUCE_PRODUCT},
    {"ReduceSum", import_reduce, KR_REDUCE_SUM},
    {"ReduceSumSquare", import_reduce, KR_REDUCE_SUM_SQUARE},
    {"Softmax", import_softmax, KR_OP_SOFTMAX},
    {0},
};
