/* Operators that combine elements along axes. */
#include <float.h>

#include "import/onnx/ops/layers.h"
#include "import/onnx/ops/operands.h"

typedef enum reduction {
    SUM,
    MEAN,
    PRODUCT,
    MINIMUM,
    MAXIMUM,
    L1,
    L2,
    SUM_SQUARE,
    LOG_SUM,
    LOG_SUM_EXP,
} reduction;

static kr_value *sum(kr_builder *b, kr_value *x, kr_axes axes)
{
    return kr_reduce(b, KR_OP_REDUCE_SUM, x, axes);
}

static kr_value *mean(kr_builder *b, kr_value *x, kr_axes axes)
{
    if (kr_is_float(x->dtype))
        return kr_reduce(b, KR_OP_REDUCE_MEAN, x, axes);
    kr_dim count = kr_shape_count(b->dims, kr_shape_without(x->shape, ~axes));
    kr_value *total = sum(b, x->dtype == KR_U64 ? x : kr_cast(b, x, KR_I64), axes);
    kr_value *divisor = kr_dim_scalar(b, total->dtype, kr_dim_max(b->dims, count, 1));
    return kr_cast(b, kr_div(b, total, divisor), x->dtype);
}

/* The greatest element is taken out first; an infinite one must not be, or it would leave NaN. */
static kr_value *log_sum_exp(kr_builder *b, kr_value *x, kr_axes axes)
{
    double finite = x->dtype == KR_F64 ? DBL_MAX : FLT_MAX;
    kr_value *peak = kr_clamp(b, kr_reduce(b, KR_OP_REDUCE_MAX, x, axes), -finite, finite);
    kr_value *total = sum(b, kr_unary(b, KR_OP_EXP, kr_sub(b, x, peak)), axes);
    return kr_add(b, kr_unary(b, KR_OP_LOG, total), peak);
}

/* As in ONNX Runtime, each exponential is truncated: only the greatest elements count. */
static kr_value *integer_log_sum_exp(kr_builder *b, kr_value *x, kr_axes axes)
{
    kr_value *peak = kr_reduce(b, KR_OP_REDUCE_MAX, x, axes);
    kr_value *ties = sum(b, kr_cast(b, kr_binary(b, KR_OP_EQUAL, x, peak), KR_F64), axes);
    kr_value *excess = kr_unary(b, KR_OP_LOG, ties);
    return kr_cast(b, kr_add(b, excess, kr_cast(b, peak, KR_F64)), x->dtype);
}

static kr_value *reduce_reals(kr_builder *b, reduction kind, kr_value *x, kr_axes axes)
{
    switch (kind) {
    case L2: return kr_unary(b, KR_OP_SQRT, sum(b, kr_mul(b, x, x), axes));
    case LOG_SUM: return kr_unary(b, KR_OP_LOG, sum(b, x, axes));
    default: return log_sum_exp(b, x, axes);
    }
}

static kr_value *reduce(kr_builder *b, reduction kind, kr_value *x, kr_axes axes)
{
    if (kind == LOG_SUM_EXP && !kr_is_float(x->dtype))
        return integer_log_sum_exp(b, x, axes);
    switch (kind) {
    case SUM: return kr_reduce_may_saturate(b, KR_OP_REDUCE_SUM, x, axes);
    case MEAN: return mean(b, x, axes);
    case PRODUCT: return kr_reduce_may_saturate(b, KR_OP_REDUCE_PROD, x, axes);
    case MINIMUM: return kr_reduce(b, KR_OP_REDUCE_MIN, x, axes);
    case MAXIMUM: return kr_reduce(b, KR_OP_REDUCE_MAX, x, axes);
    case L1: return sum(b, kr_unary(b, KR_OP_ABS, x), axes);
    case SUM_SQUARE: return sum(b, kr_mul(b, x, x), axes);
    default: return kr_cast(b, reduce_reals(b, kind, kr_onnx_widen(b, x), axes), x->dtype);
    }
}

/* Axes may be chosen at run time. Each that is in doubt is split in two, [size, 1] if it is kept
 * and [1, size] if not, and the second is reduced. */
static kr_value *reduce_flagged(kr_builder *b, reduction kind, kr_value *x, kr_shape flags)
{
    kr_shape split = {0}, result = x->shape;
    kr_axes axes = 0;
    for (int axis = 0; axis < flags.rank; axis++) {
        kr_dim flag = flags.dims[axis], size = kr_size(x, axis);
        result.dims[axis] = kr_dim_if_less(b->dims, 0, flag, 1, size);
        if (flag != 1)
            split = kr_shape_insert(b->ctx, split, split.rank, result.dims[axis]);
        if (flag != 0) {
            axes |= KR_AXIS(split.rank);
            split = kr_shape_insert(b->ctx, split, split.rank,
                                    kr_dim_if_less(b->dims, 0, flag, size, 1));
        }
    }
    if (kr_shape_is_empty(x->shape) && kr_shape_is_static(x->shape)) {
        /* Whichever the axes are, any element of the result comes from no elements. */
        kr_value *none = kr_empty(b, x->dtype, kr_shape_filled(flags.rank, 0));
        return kr_broadcast(b, reduce(b, kind, none, kr_axes_between(0, flags.rank)), result);
    }
    return kr_reshape(b, reduce(b, kind, kr_reshape(b, x, split), axes), result);
}

static void import_reduce(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    reduction kind = kr_onnx_variant(node);
    kr_shape axes = kr_onnx_axis_list(b, node, kind == SUM ? 13 : 18, 1, kr_rank(x));
    if (!kr_onnx_int(node, "noop_with_empty_axes", 0) && axes.rank == 0)
        axes = kr_leading_axes(kr_rank(x));
    kr_value *y = reduce_flagged(b, kind, x, kr_axis_flags(b, axes, kr_rank(x)));
    if (!kr_onnx_int(node, "keepdims", 1))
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

static void import_cumsum(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input_of_rank(b, node, 1), *y = x;
    bool exclusive = kr_onnx_int(node, "exclusive", 0), reverse = kr_onnx_int(node, "reverse", 0);
    int axis = kr_onnx_running_axis(b, node, &y);
    kr_onnx_set_output(node, 0, kr_reshape(b, kr_cumsum(b, y, axis, exclusive, reverse), x->shape));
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
    {"CumSum", import_cumsum},
    {"Hardmax", import_softmax, KR_OP_ARG_MAX},
    {"LogSoftmax", import_softmax, KR_OP_LOG_SOFTMAX},
    {"ReduceL1", import_reduce, L1},
    {"ReduceL2", import_reduce, L2},
    {"ReduceLogSum", import_reduce, LOG_SUM},
    {"ReduceLogSumExp", import_reduce, LOG_SUM_EXP},
    {"ReduceMax", import_reduce, MAXIMUM},
    {"ReduceMean", import_reduce, MEAN},
    {"ReduceMin", import_reduce, MINIMUM},
    {"ReduceProd", import_reduce, PRODUCT},
    {"ReduceSum", import_reduce, SUM},
    {"ReduceSumSquare", import_reduce, SUM_SQUARE},
    {"Softmax", import_softmax, KR_OP_SOFTMAX},
    {0},
};
