#include "formulas/reductions.h"

#include <float.h>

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
kr_value *kr_log_sum_exp(kr_builder *b, kr_value *x, kr_axes axes)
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

static kr_value *reduce_reals(kr_builder *b, kr_reduction kind, kr_value *x, kr_axes axes)
{
    switch (kind) {
    case KR_REDUCE_L2: return kr_unary(b, KR_OP_SQRT, sum(b, kr_mul(b, x, x), axes));
    case KR_REDUCE_LOG_SUM: return kr_unary(b, KR_OP_LOG, sum(b, x, axes));
    default: return kr_log_sum_exp(b, x, axes);
    }
}

static kr_value *reduce(kr_builder *b, kr_reduction kind, kr_value *x, kr_axes axes)
{
    if (kind == KR_REDUCE_LOG_SUM_EXP && !kr_is_float(x->dtype))
        return integer_log_sum_exp(b, x, axes);
    switch (kind) {
    case KR_REDUCE_SUM: return kr_reduce_may_saturate(b, KR_OP_REDUCE_SUM, x, axes);
    case KR_REDUCE_MEAN: return mean(b, x, axes);
    case KR_REDUCE_PRODUCT: return kr_reduce_may_saturate(b, KR_OP_REDUCE_PROD, x, axes);
    case KR_REDUCE_MINIMUM: return kr_reduce(b, KR_OP_REDUCE_MIN, x, axes);
    case KR_REDUCE_MAXIMUM: return kr_reduce(b, KR_OP_REDUCE_MAX, x, axes);
    case KR_REDUCE_L1: return sum(b, kr_unary(b, KR_OP_ABS, x), axes);
    case KR_REDUCE_SUM_SQUARE: return sum(b, kr_mul(b, x, x), axes);
    default: return kr_cast(b, reduce_reals(b, kind, kr_widen(b, x), axes), x->dtype);
    }
}

/* Axes may be chosen at run time. Each that is in doubt is split in two, [size, 1] if it is kept
 * and [1, size] if not, and the second is reduced. */
kr_value *kr_reduce_flagged(kr_builder *b, kr_reduction kind, kr_value *x, kr_shape flags)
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
