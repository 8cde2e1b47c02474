/* Ops along axes. */
#include <math.h>

#include "formulas/indexing.h"
#include "formulas/shapes.h"
#include "import/trace/op.h"

static kr_axes reduced_axes(kr_op_call *call, const kr_value *x)
{
    return kr_given_axes(kr_given_at(call, 1), kr_rank(x));
}

static kr_value *keep_or_drop(kr_builder *b, kr_op_call *call, kr_value *y, kr_axes axes)
{
    return kr_given_flag(kr_given_at(call, 2)) ? y : kr_squeeze(b, y, axes);
}

static kr_value *lower_reduce(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0);
    kr_axes axes = reduced_axes(call, x);
    kr_op op = call->op->variant;
    kr_value *y = (op == KR_OP_REDUCE_PROD ? kr_reduce_may_saturate : kr_reduce)(b, op, x, axes);
    return keep_or_drop(b, call, y, axes);
}

static bool reduces_nothing(kr_op_call *call)
{
    const kr_value *x = kr_data(call, 0);
    return kr_shape_is_empty(kr_shape_without(x->shape, ~reduced_axes(call, x)));
}

static kr_value *lower_extreme(kr_builder *b, kr_op_call *call)
{
    KR_REQUIRE(b, !reduces_nothing(call), "an empty axis has no extreme");
    return lower_reduce(b, call);
}

static kr_value *lower_mean(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0), *y = lower_reduce(b, call);
    kr_shape terms = kr_shape_without(x->shape, ~reduced_axes(call, x));
    if (!kr_shape_may_be_empty(b->dims, terms))
        return y;
    kr_value *count = kr_dim_scalar(b, KR_I32, kr_shape_count(b->dims, terms));
    kr_value *is_empty = kr_binary_scalar(b, KR_OP_EQUAL, count, 0);
    return kr_select(b, is_empty, kr_scalar(b, y->dtype, NAN), y);
}

static kr_value *lower_var(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_widen(b, kr_data(call, 0));
    kr_axes axes = reduced_axes(call, x);
    kr_dim count = kr_shape_count(b->dims, kr_shape_without(x->shape, ~axes));
    kr_dim freedom = kr_dim_sub(b->dims, count, kr_given_integer(kr_given_at(call, 3), 1));
    b->reason = "sum the squared deviations from the mean";
    kr_value *deviation = kr_sub(b, x, kr_reduce(b, KR_OP_REDUCE_MEAN, x, axes));
    kr_value *y = kr_reduce(b, KR_OP_REDUCE_SUM, kr_mul(b, deviation, deviation), axes);
    y = kr_div(b, y, kr_dim_scalar(b, KR_F32, kr_dim_max(b->dims, freedom, 0)));
    return keep_or_drop(b, call, kr_cast(b, y, call->dtype), axes);
}

/* The axis that `dim` names. If that is omitted, *x is flattened. */
static int axis_or_all(kr_builder *b, kr_given dim, kr_value **x)
{
    if (kr_is_omitted(dim))
        *x = kr_merge_axes(b, *x, 0, kr_rank(*x));
    return kr_given_axis(dim, kr_rank(*x), 0);
}

static kr_value *lower_arg_reduce(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0), *flat = x;
    int axis = axis_or_all(b, kr_given_at(call, 1), &flat);
    kr_value *y = kr_arg_reduce(b, call->op->variant, flat, axis);
    if (kr_is_omitted(kr_given_at(call, 1)))
        y = kr_reshape(b, y, kr_shape_filled(kr_rank(x), 1));
    return keep_or_drop(b, call, y, reduced_axes(call, x));
}

static kr_value *lower_softmax(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0), *flat = x;
    int axis = axis_or_all(b, kr_given_at(call, 1), &flat);
    return kr_reshape(b, kr_softmax(b, KR_OP_SOFTMAX, flat, axis), x->shape);
}

static kr_value *lower_cumsum(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0);
    return kr_cumsum(b, x, kr_given_axis(kr_given_at(call, 1), kr_rank(x), 0), false, false);
}

static kr_value *lower_topk(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0);
    kr_dim k = kr_given_size(kr_given_at(call, 1));
    int axis = kr_given_axis(kr_given_at(call, 2), kr_rank(x), -1);
    call->results = kr_top_k_along(b, x, axis, k, true);
    return NULL;
}

static kr_value *all_of(kr_builder *b, kr_value *truths)
{
    kr_axes axes = kr_axes_between(0, kr_rank(truths));
    return kr_squeeze(b, kr_reduce(b, KR_OP_REDUCE_MIN, truths, axes), axes);
}

/* The shapes are compared while running if need be, so the elements only where both have them. */
static kr_value *lower_equal(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_data(call, 0), *y = kr_data(call, 1);
    if (kr_rank(x) != kr_rank(y))
        return kr_scalar(b, KR_BOOL, 0);
    kr_dim same_shape = 1;
    for (int axis = 0; axis < kr_rank(x); axis++) {
        kr_dim ours = kr_size(x, axis), theirs = kr_size(y, axis);
        kr_dim common = kr_dim_min(b->dims, ours, theirs);
        same_shape = kr_dim_min(b->dims, same_shape, kr_dim_is(b->dims, ours, theirs));
        x = kr_slice_axis(b, x, axis, 0, common, 1);
        y = kr_slice_axis(b, y, axis, 0, common, 1);
    }
    kr_value *same = all_of(b, kr_binary(b, KR_OP_EQUAL, x, y));
    return kr_binary(b, KR_OP_AND, same, kr_dim_scalar(b, KR_BOOL, same_shape));
}

/* An infinity is close only to itself. */
static kr_value *lower_allclose(kr_builder *b, kr_op_call *call)
{
    kr_value *x = kr_widen(b, kr_data(call, 0)), *y = kr_widen(b, kr_data(call, 1));
    kr_value *allowed =
        kr_scale(b, kr_unary(b, KR_OP_ABS, y), kr_given_real(kr_given_at(call, 2), 1e-5));
    allowed = kr_offset(b, allowed, kr_given_real(kr_given_at(call, 3), 1e-8));
    allowed = kr_clamp(b, allowed, -INFINITY, kr_greatest_finite(KR_F32));
    kr_value *distance = kr_unary(b, KR_OP_ABS, kr_sub(b, x, y));
    kr_value *near = kr_binary(b, KR_OP_LESS_EQUAL, distance, allowed);
    return all_of(b, kr_binary(b, KR_OP_OR, near, kr_binary(b, KR_OP_EQUAL, x, y)));
}

#define INPUT {"input", KR_DATA}
#define ALONG INPUT, {"dim", KR_PLAIN, "all"}, {"keepdim", KR_PLAIN, "false"}

static const kr_op_parameter along[] = {ALONG, {0}};

const kr_tensor_op kr_reduction_ops[] = {
    {"sum", lower_reduce, KR_OP_REDUCE_SUM, KR_TRACE_WIDE, along, "The sum over one or more axes."},
    {"prod", lower_reduce, KR_OP_REDUCE_PROD, KR_TRACE_WIDE, along, "The product."},
    {"mean", lower_mean, KR_OP_REDUCE_MEAN, KR_TRACE_FLOATS, along, "The mean."},
    {"var", lower_var, 0, KR_TRACE_FLOATS, KR_PARAMETERS(ALONG, {"correction", KR_PLAIN, "1"}),
     "The variance, with `correction` taken from the count."},
    {"max", lower_extreme, KR_OP_REDUCE_MAX, KR_TRACE_NUMBERS, along, "The greatest."},
    {"min", lower_extreme, KR_OP_REDUCE_MIN, KR_TRACE_NUMBERS, along, "The least."},
    {"all", lower_reduce, KR_OP_REDUCE_MIN, KR_ONLY(KR_BOOL), along, "Whether all are true."},
    {"any", lower_reduce, KR_OP_REDUCE_MAX, KR_ONLY(KR_BOOL), along, "Whether any is true."},
    {"argmax", lower_arg_reduce, KR_OP_ARG_MAX, KR_TRACE_NUMBERS, along,
     "The int32 index of the first greatest, along one axis or in the flattened tensor."},
    {"argmin", lower_arg_reduce, KR_OP_ARG_MIN, KR_TRACE_NUMBERS, along,
     "Likewise of the first least."},
    {"cumsum", lower_cumsum, 0, KR_TRACE_WIDE, KR_PARAMETERS(INPUT, {"dim"}), "The running total."},
    {"softmax", lower_softmax, 0, KR_TRACE_FLOATS, KR_PARAMETERS(INPUT, {"dim", KR_PLAIN, "all"}),
     "Exponentials that sum to 1, along one axis or over the whole tensor."},
    {"topk", lower_topk, 0, KR_TRACE_NUMBERS, KR_PARAMETERS(INPUT, {"k"}, {"dim", KR_PLAIN, "-1"}),
     "Two results: the `k` greatest, falling, and their int32 indices. Ties go to the first."},
    {"equal", lower_equal, 0, KR_TRACE_ALL, KR_PARAMETERS(INPUT, {"other", KR_DATA}),
     "One bool: whether the shapes and all elements are equal."},
    {"allclose", lower_allclose, 0, KR_TRACE_FLOATS,
     KR_PARAMETERS(INPUT, {"other", KR_DATA}, {"rtol", KR_PLAIN, "1e-5"},
                   {"atol", KR_PLAIN, "1e-8"}),
     "One bool: whether all differences are within `atol + rtol * abs(other)`."},
    {0},
};
