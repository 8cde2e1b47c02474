/* Operators whose results are patterns of positions. */
#include <math.h>

#include "formulas/double_float.h"
#include "formulas/indexing.h"
#include "import/onnx/ops/operands.h"

static void import_constant_of_shape(kr_builder *b, kr_onnx_node *node)
{
    kr_shape shape = kr_sizes_of(b, kr_onnx_input(node, 0));
    const kr_constant *value = kr_onnx_tensor(node, "value");
    kr_value *fill = value ? kr_constant_value(b, value) : kr_scalar(b, KR_F32, 0);
    kr_onnx_set_output(node, 0, kr_broadcast(b, kr_as_scalar(b, fill, "the value"), shape));
}

/* Whether a scalar is an integer that needs no run-time data. Exporters cast sizes to float. */
static bool as_known_dim(kr_builder *b, kr_value *scalar, kr_dim *dim)
{
    double number;
    if (kr_splat_of(b, scalar, &number)) {
        bool whole = number == floor(number) && fabs(number) <= 0x1p24;
        *dim = whole ? (kr_dim)number : 0;
        return whole;
    }
    if (kr_producer_if(scalar, KR_OP_RESHAPE))
        scalar = scalar->node->inputs[0];
    if (kr_producer_if(scalar, KR_OP_CAST) && (scalar->dtype == KR_F32 || scalar->dtype == KR_F64))
        scalar = scalar->node->inputs[0];
    if (!kr_dim_elements(b, scalar))
        return false;
    *dim = kr_element_as_dim(b, scalar, 0);
    return true;
}

/* ONNX Runtime counts in float64, which few targets have. The nearest whole number of steps, and
 * exactly what they leave over, give the same count. */
static kr_value *count_real_steps(kr_builder *b, kr_value *start, kr_value *limit, kr_value *delta)
{
    start = kr_unary(b, KR_OP_NEG, kr_widen(b, start));
    delta = kr_widen(b, delta);
    kr_double_float span = kr_exact_sum(b, kr_widen(b, limit), start);
    kr_value *whole = kr_unary(b, KR_OP_ROUND, kr_div(b, span.high, delta));
    kr_value *rest = kr_add(b, kr_exact_remainder(b, span.high, whole, delta), span.low);
    kr_value *more = kr_cast(b, kr_unary(b, KR_OP_CEIL, kr_div(b, rest, delta)), KR_I32);
    return kr_add(b, kr_cast(b, whole, KR_I32), more);
}

/* ceil((limit - start) / delta) */
static kr_dim range_length(kr_builder *b, kr_value *start, kr_value *limit, kr_value *delta)
{
    kr_dim first, last, step;
    if (as_known_dim(b, start, &first) && as_known_dim(b, limit, &last) &&
        as_known_dim(b, delta, &step))
        return kr_dim_ceil_div(b->dims, kr_dim_sub(b->dims, last, first), step);

    bool real = kr_is_float(start->dtype);
    bool is_fixed = kr_constant_of(start) && kr_constant_of(limit) && kr_constant_of(delta);
    if (real && start->dtype != KR_F64 && !is_fixed)
        return kr_element_as_dim(b, count_real_steps(b, start, limit, delta), 0);

    /* A narrower type could round the quotient across an integer, or overflow. */
    kr_dtype wide = real ? KR_F64 : start->dtype == KR_I64 ? KR_I64 : KR_I32;
    start = kr_cast(b, start, wide);
    delta = kr_cast(b, delta, wide);
    kr_value *span = kr_sub(b, kr_cast(b, limit, wide), start);
    if (!real && !kr_is_splat(b, delta, 1))
        span = kr_add(b, span, kr_binary(b, KR_OP_MOD, kr_unary(b, KR_OP_NEG, span), delta));
    kr_value *length = kr_div(b, span, delta);
    if (real)
        length = kr_cast(b, kr_unary(b, KR_OP_CEIL, length), KR_I64);
    return kr_element_as_dim(b, length, 0);
}

static void import_range(kr_builder *b, kr_onnx_node *node)
{
    kr_value *start = kr_as_scalar(b, kr_onnx_input(node, 0), "start");
    kr_value *limit = kr_as_scalar(b, kr_onnx_input(node, 1), "limit");
    kr_value *delta = kr_onnx_optional_input(node, 2); /* optional only in com.microsoft */
    delta = delta ? kr_as_scalar(b, delta, "delta") : kr_scalar(b, start->dtype, 1);
    KR_REQUIRE(b, !kr_is_splat(b, delta, 0), "delta must not be 0");
    kr_value *steps = kr_iota(b, kr_dim_max(b->dims, range_length(b, start, limit, delta), 0));

    kr_dtype dtype = start->dtype;
    kr_onnx_has(node, "stash_type"); /* it can only ask for less precision than this */
    if (kr_is_float(dtype)) {
        start = kr_widen(b, start);
        delta = kr_widen(b, delta);
    }
    kr_value *y = kr_add(b, kr_mul(b, kr_cast(b, steps, start->dtype), delta), start);
    kr_onnx_set_output(node, 0, kr_cast(b, y, dtype));
}

static void import_eye_like(kr_builder *b, kr_onnx_node *node)
{
    const kr_value *x = kr_onnx_input(node, 0);
    kr_require_rank(b->dims, x, "the input", 2);
    kr_dim k = kr_max64(kr_onnx_int(node, "k", 0), -KR_MAX_SIZE);
    kr_value *mask = kr_diagonal_mask(b, KR_OP_EQUAL, false, x->shape, k);
    kr_onnx_set_output(node, 0, kr_cast(b, mask, kr_onnx_dtype(node, "dtype", x->dtype)));
}

static void import_trilu(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input_of_rank(b, node, 2), *offset = kr_onnx_optional_input(node, 1);
    kr_dim k = offset ? kr_element_as_dim(b, kr_as_scalar(b, offset, "k"), 0) : 0;
    kr_onnx_set_output(node, 0, kr_triangle(b, x, k, !kr_onnx_int(node, "upper", 1)));
}

static kr_value *as_integers(kr_builder *b, kr_value *x)
{
    return kr_dtype_in(x->dtype, KR_INDICES) ? x : kr_cast(b, x, KR_I64);
}

/* An index that is out of range matches no position, so its row is all "off". */
static void import_one_hot(kr_builder *b, kr_onnx_node *node)
{
    kr_value *indices = as_integers(b, kr_onnx_input(node, 0)), *values = kr_onnx_input(node, 2);
    kr_dim depth =
        kr_element_as_dim(b, as_integers(b, kr_as_scalar(b, kr_onnx_input(node, 1), "depth")), 0);
    kr_require_rank(b->dims, values, "values", 1);
    kr_same_size(b->dims, kr_size(values, 0), "the number of values", 2, "two");
    int axis = kr_onnx_axis(b, kr_onnx_int(node, "axis", -1), kr_rank(indices) + 1);

    indices = kr_unsqueeze(b, kr_wrap_axis_indices(b, indices, depth), axis);
    kr_shape shape = kr_shape_with(indices->shape, axis, depth);
    kr_value *hot =
        kr_binary(b, KR_OP_EQUAL, indices, kr_positions(b, indices->dtype, shape, axis));
    kr_value *off = kr_slice_axis(b, values, 0, 0, 1, 1),
             *on = kr_slice_axis(b, values, 0, 1, 1, 1);
    kr_onnx_set_output(node, 0, kr_select(b, hot, on, off));
}

const kr_onnx_op kr_onnx_generators_ops[] = {
    {"ConstantOfShape", import_constant_of_shape},
    {"EyeLike", import_eye_like},
    {"OneHot", import_one_hot},
    {"Range", import_range},
    {"Trilu", import_trilu},
    {"com.microsoft.Range", import_range},
    {"com.microsoft.Trilu", import_trilu},
    {0},
};
