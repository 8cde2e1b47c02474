/* Reductions, and running totals. */
#include "formulas/reductions.h"

#include <math.h>

#include "formulas/images.h"
#include "formulas/indexing.h"
#include "formulas/repeat.h"
#include "formulas/shapes.h"
#include "import/pytorch/ops/shared.h"

/* No list, or an empty one, means all. */
static kr_axes axes_of(kr_aten_node *node, const kr_value *x)
{
    kr_aten_arg listed = kr_aten_named(node, "dim");
    return kr_aten_length(listed) ? kr_axis_set(kr_aten_axis_list(node, listed, kr_rank(x)))
                                  : kr_axes_between(0, kr_rank(x));
}

static void set_reduced(kr_aten_node *node, int index, kr_value *y, kr_axes axes)
{
    kr_aten_set_output(node, index,
                       kr_aten_flag(node, "keepdim") ? y : kr_squeeze(node->b, y, axes));
}

/* Of no elements, it is NaN. */
static kr_value *mean_of(kr_builder *b, kr_value *x, kr_axes axes)
{
    kr_value *mean = kr_reduce(b, KR_OP_REDUCE_MEAN, x, axes);
    if (!kr_may_be_empty_along(b->dims, x->shape, axes))
        return mean;
    kr_dim count = kr_shape_count(b->dims, kr_shape_without(x->shape, ~axes));
    kr_value *is_empty = kr_binary_scalar(b, KR_OP_EQUAL, kr_dim_scalar(b, KR_I32, count), 0);
    return kr_select(b, is_empty, kr_scalar(b, x->dtype, NAN), mean);
}

static void import_reduce(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_operand(node, 0);
    kr_op op = node->variant;
    if (x->dtype == KR_BOOL && (op == KR_OP_REDUCE_SUM || op == KR_OP_REDUCE_PROD))
        op = op == KR_OP_REDUCE_SUM ? KR_OP_REDUCE_MAX : KR_OP_REDUCE_MIN;
    kr_axes axes = axes_of(node, x);
    set_reduced(node, 0, op == KR_OP_REDUCE_MEAN ? mean_of(b, x, axes) : kr_reduce(b, op, x, axes),
                axes);
}

/* Here an empty list means no axes. */
static void import_truth(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_cast(b, kr_aten_input(node, 0), KR_BOOL);
    kr_aten_arg listed = kr_aten_named(node, "dim");
    kr_axes axes = listed && !kr_aten_length(listed) ? 0 : axes_of(node, x);
    set_reduced(node, 0, kr_reduce(b, node->variant, x, axes), axes);
}

static void import_count_nonzero(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_cast(b, kr_cast(b, kr_aten_input(node, 0), KR_BOOL), KR_I32);
    kr_axes axes = axes_of(node, x);
    set_reduced(node, 0, kr_reduce(b, KR_OP_REDUCE_SUM, x, axes), axes);
}

static void import_log_sum_exp(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_widen(b, kr_aten_operand(node, 0));
    kr_axes axes = axes_of(node, x);
    set_reduced(node, 0, kr_log_sum_exp(b, x, axes), axes);
}

/* ---- Extremes ---- */

static void set_place(kr_builder *b, kr_aten_node *node, int index, kr_value *x, bool is_greatest)
{
    kr_axes axes = axes_of(node, x);
    KR_REQUIRE(b, !kr_aten_named(node, "dim") || __builtin_popcount(axes) <= 1,
               "there must be one axis");
    kr_shape kept = x->shape;
    for (int axis = 0; axis < kept.rank; axis++)
        kept.dims[axis] = kr_has_axis(axes, axis) ? 1 : kept.dims[axis];
    int first = axes ? __builtin_ctz(axes) : 0;
    x = kr_merge_axes(b, x->dtype == KR_BOOL ? kr_cast(b, x, KR_I32) : x, first,
                      first + __builtin_popcount(axes));
    kr_value *y = kr_arg_reduce(b, is_greatest ? KR_OP_ARG_MAX : KR_OP_ARG_MIN, x, first);
    set_reduced(node, index, kr_reshape(b, y, kept), axes);
}

static void import_place(kr_builder *b, kr_aten_node *node)
{
    set_place(b, node, 0, kr_aten_input(node, 0), node->variant);
}

static void import_extreme(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    kr_axes axes = axes_of(node, x);
    set_reduced(node, 0, kr_reduce(b, node->variant, x, axes), axes);
    if (kr_aten_wants(node, 1))
        set_place(b, node, 1, x, node->variant == KR_OP_REDUCE_MAX);
}

static void import_both_extremes(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    kr_axes axes = axes_of(node, x);
    for (int i = 0; i < 2; i++)
        set_reduced(node, i, kr_reduce(b, i ? KR_OP_REDUCE_MAX : KR_OP_REDUCE_MIN, x, axes), axes);
}

/* ---- Spread ---- */

enum { VARIANCE, DEVIATION };

static void import_spread(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_widen(b, kr_aten_input(node, 0));
    kr_axes axes = axes_of(node, x);
    kr_value *mean = mean_of(b, x, axes), *centred = kr_sub(b, x, mean);
    kr_value *y = mean_of(b, kr_mul(b, centred, centred), axes);
    double correction = kr_aten_real(node, "correction", (double)kr_aten_int(node, "unbiased", 1));
    if (correction != 0) {
        kr_value *count =
            kr_dim_scalar(b, x->dtype, kr_shape_count(b->dims, kr_shape_without(x->shape, ~axes)));
        y = kr_mul(b, y,
                   kr_div(b, count, kr_clamp(b, kr_offset(b, count, -correction), 0, INFINITY)));
    }
    set_reduced(node, 0, node->variant == DEVIATION ? kr_unary(b, KR_OP_SQRT, y) : y, axes);
    set_reduced(node, 1, mean, axes);
}

kr_value *kr_vector_norm(kr_builder *b, kr_value *x, kr_axes axes, double order)
{
    if (order == 0)
        return kr_reduce(b, KR_OP_REDUCE_SUM, kr_cast(b, kr_cast(b, x, KR_BOOL), x->dtype), axes);
    if (isinf(order))
        return kr_reduce(b, order > 0 ? KR_OP_REDUCE_MAX : KR_OP_REDUCE_MIN,
                         kr_unary(b, KR_OP_ABS, x), axes);
    return kr_lp_norm(b, x, axes, order);
}

enum { OF_VECTORS, OF_MATRICES_TOO };

static void import_norm(kr_builder *b, kr_aten_node *node)
{
    kr_aten_arg input = kr_aten_at(node, 0), given = kr_aten_named(node, "ord");
    kr_value *x = kr_aten_is_complex(node, input)
                      ? kr_complex_magnitude(b, kr_aten_complex(node, input, kr_aten_dtype(node)))
                      : kr_aten_operand(node, 0);
    kr_axes axes = axes_of(node, x);
    double order = kr_aten_real(node, "p", 2);
    if (given && given->kind == KR_ATEN_TEXT)
        kr_aten_choice(node, "ord", KR_CHOICES("fro"));
    else if (given && node->variant == OF_MATRICES_TOO && __builtin_popcount(axes) == 2)
        kr_fail(b->ctx, KR_UNSUPPORTED, "of the norms of a matrix, kerf has only Frobenius's");
    else if (given)
        order = kr_aten_real_of(node, given);
    set_reduced(node, 0, kr_vector_norm(b, x, axes, order), axes);
}

/* ---- Along one axis ---- */

enum { SUM, PRODUCT, LOG_SUM_EXP };

static void import_running(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_operand(node, 0), *y = kr_with_rank(b, x, 1);
    int axis = kr_aten_axis(node, "dim", 0, kr_rank(x));
    if (node->variant == LOG_SUM_EXP)
        y = kr_log_cumsum_exp(b, y, axis);
    else
        y = (node->variant == SUM ? kr_cumsum : kr_cumprod)(b, y, axis, false, false);
    kr_aten_set(node, kr_reshape(b, y, x->shape));
}

/* Of equal extremes, the index is the last one's. */
static void import_running_extreme(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    kr_require_least_rank(b, x, 1);
    int axis = kr_aten_axis(node, "dim", 0, kr_rank(x));
    x = x->dtype == KR_BOOL ? kr_cast(b, x, KR_I32) : x;
    kr_value *y = kr_running_extreme(b, node->variant, x, axis);
    kr_aten_set(node, y);
    if (!kr_aten_wants(node, 1))
        return;
    kr_value *is_new = kr_cast(b, kr_binary(b, KR_OP_EQUAL, x, y), KR_I32);
    kr_value *places = kr_mul(b, is_new, kr_positions(b, KR_I32, x->shape, axis));
    kr_aten_set_output(node, 1, kr_running_extreme(b, KR_OP_MAX, places, axis));
}

static void import_diff(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_operand(node, 0), *before = kr_aten_optional_operand(node, "prepend");
    kr_value *after = kr_aten_optional_operand(node, "append");
    kr_require_least_rank(b, x, 1);
    int axis = kr_aten_axis(node, "dim", -1, kr_rank(x));
    x = before ? kr_concat(b, KR_VALUES(before, x), axis) : x;
    x = after ? kr_concat(b, KR_VALUES(x, after), axis) : x;
    int64_t order = kr_aten_int(node, "n", 1);
    if (order > KR_MAX_UNROLLED)
        kr_fail(b->ctx, KR_UNSUPPORTED, "its order is over %d", KR_MAX_UNROLLED);
    for (int64_t i = 0; i < order; i++) {
        kr_value *later = kr_slice_between(b, x, axis, 1, KR_MAX_SIZE, 1);
        x = kr_binary(b, x->dtype == KR_BOOL ? KR_OP_XOR : KR_OP_SUB, later,
                      kr_slice_axis(b, x, axis, 0, kr_size(later, axis), 1));
    }
    kr_aten_set(node, x);
}

const kr_aten_op kr_aten_reductions_ops[] = {
    {"all", import_truth, KR_OP_REDUCE_MIN},
    {"amax max", import_extreme, KR_OP_REDUCE_MAX},
    {"amin min", import_extreme, KR_OP_REDUCE_MIN},
    {"aminmax", import_both_extremes},
    {"any", import_truth, KR_OP_REDUCE_MAX},
    {"argmax", import_place, true},
    {"argmin", import_place, false},
    {"count_nonzero", import_count_nonzero},
    {"cummax", import_running_extreme, KR_OP_MAX},
    {"cummin", import_running_extreme, KR_OP_MIN},
    {"cumprod", import_running, PRODUCT},
    {"cumsum", import_running, SUM, KR_ATEN_LINEAR},
    {"diff", import_diff, .traits = KR_ATEN_LINEAR},
    {"linalg_norm", import_norm, OF_MATRICES_TOO, KR_ATEN_COMPLEX_AWARE,
     "a matrix's norms other than Frobenius's"},
    {"linalg_vector_norm norm frobenius_norm", import_norm, OF_VECTORS, KR_ATEN_COMPLEX_AWARE},
    {"logcumsumexp", import_running, LOG_SUM_EXP},
    {"logsumexp special_logsumexp", import_log_sum_exp},
    {"mean", import_reduce, KR_OP_REDUCE_MEAN, KR_ATEN_LINEAR},
    {"prod", import_reduce, KR_OP_REDUCE_PROD},
    {"std std_mean", import_spread, DEVIATION},
    {"sum", import_reduce, KR_OP_REDUCE_SUM, KR_ATEN_LINEAR},
    {"var var_mean", import_spread, VARIANCE},
    {0},
};
