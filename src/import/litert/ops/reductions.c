/* Operators that work along an axis: reductions, softmaxes, norms and sorting. */
#include <math.h>

#include "formulas/composite.h"
#include "import/litert/ops/families.h"

/* It is summed in 64 bits, and truncated. */
static kr_value *integer_mean(kr_builder *b, kr_value *x, kr_axes axes)
{
    kr_value *sum = kr_reduce(b, KR_OP_REDUCE_SUM, kr_cast(b, x, KR_I64), axes);
    kr_dim count =
        kr_dim_max(b->dims, kr_shape_count(b->dims, kr_shape_without(x->shape, ~axes)), 1);
    return kr_cast(b, kr_div(b, sum, kr_dim_scalar(b, KR_I64, count)), x->dtype);
}

/* kerf's own files say "this size, or 1 if that one is 0" by the product of a list that may be
 * empty. NULL for any other product. */
static kr_value *optional_size(kr_builder *b, const kr_value *x)
{
    const kr_node *slice = kr_rank(x) == 1 ? kr_producer_if(x, KR_OP_SLICE) : NULL;
    if (!slice || kr_size(slice->inputs[0], 0) != 1 || !kr_dim_elements(b, slice->inputs[0]))
        return NULL;
    kr_dim size = kr_element_as_dim(b, slice->inputs[0], 0), length = kr_size(x, 0);
    size = length == kr_dim_min(b->dims, size, 1) ? kr_dim_max(b->dims, size, 1)
                                                  : kr_dim_if_less(b->dims, 0, length, size, 1);
    return kr_dims_value(b, x->dtype, KR_SHAPE(1), &size);
}

/* LiteRT does not define what a product of integers does if it overflows. */
static kr_value *reduce(kr_builder *b, kr_op op, kr_value *x, kr_axes axes)
{
    if (op == KR_OP_REDUCE_MEAN && !kr_is_float(x->dtype))
        return integer_mean(b, x, axes);
    if (op != KR_OP_REDUCE_PROD)
        return kr_reduce(b, op, x, axes);
    kr_value *size = axes ? optional_size(b, x) : NULL;
    return size ? size : kr_reduce_may_saturate(b, op, x, axes);
}

static kr_value *import_reduction(kr_builder *b, kr_lite_node *node)
{
    enum { KEEPS_AXES };
    kr_value *x = kr_lite_input(node, 0);
    kr_axes axes = kr_rank(x) ? kr_lite_axes_input(node, 1, kr_rank(x)) : 0;
    kr_value *y = reduce(b, node->row->variant, x, axes);
    return kr_lite_byte(node, KEEPS_AXES) ? y : kr_squeeze(b, y, axes);
}

static kr_value *import_arg_reduction(kr_builder *b, kr_lite_node *node)
{
    kr_value *x = kr_lite_input(node, 0);
    int axis = kr_lite_axis_input(node, 1, kr_rank(x));
    kr_value *places =
        kr_arg_reduce(b, node->row->variant, x->dtype == KR_BOOL ? kr_cast(b, x, KR_I32) : x, axis);
    return kr_cast(b, kr_squeeze(b, places, KR_AXIS(axis)), kr_lite_output_dtype(node, 0));
}

static kr_value *import_cumsum(kr_builder *b, kr_lite_node *node)
{
    enum { EXCLUSIVE, REVERSE };
    kr_value *x = kr_lite_input(node, 0);
    return kr_cumsum(b, x, kr_lite_axis_input(node, 1, kr_rank(x)), kr_lite_byte(node, EXCLUSIVE),
                     kr_lite_byte(node, REVERSE));
}

static kr_value *import_softmax(kr_builder *b, kr_lite_node *node)
{
    enum { BETA };
    kr_value *x = kr_lite_input(node, 0);
    if (node->row->variant == KR_OP_SOFTMAX && kr_lite_float(node, BETA) != 1)
        x = kr_scale(b, x, kr_lite_float(node, BETA));
    return kr_softmax(b, node->row->variant, x, kr_lite_axis(b, -1, kr_rank(x)));
}

static kr_value *import_l2_normalization(kr_builder *b, kr_lite_node *node)
{
    enum { ACTIVATION };
    const double least_norm = 1e-6;
    KR_REQUIRE(b, !kr_lite_byte(node, ACTIVATION), "it cannot have an activation");
    kr_value *x = kr_lite_input(node, 0);
    kr_axes last = KR_AXIS(kr_lite_axis(b, -1, kr_rank(x)));
    kr_value *norm = kr_unary(b, KR_OP_SQRT, kr_reduce(b, KR_OP_REDUCE_SUM, kr_mul(b, x, x), last));
    return kr_div(b, x, kr_clamp(b, norm, least_norm, INFINITY));
}

/* Its alpha multiplies the sum of the squares, and the composite's their mean. */
static kr_value *import_local_response(kr_builder *b, kr_lite_node *node)
{
    enum { RADIUS, BIAS, ALPHA, BETA };
    kr_value *x = kr_lite_input(node, 0);
    kr_require_rank(b->dims, x, "the input", 4);
    int64_t size = 2 * (int64_t)kr_lite_int(node, RADIUS, 0) + 1;
    KR_REQUIRE(b, size > 0, "its radius is negative");
    kr_composite_attrs attrs = {.kind = KR_COMPOSITE_LRN,
                                .result_roles = 1,
                                .lrn = {size, (double)size * kr_lite_float(node, ALPHA),
                                        kr_lite_float(node, BETA), kr_lite_float(node, BIAS)}};
    return kr_move_axis(b, kr_composite(b, attrs, (kr_roles){{kr_move_axis(b, x, 3, 1)}}).items[0],
                        1, 3);
}

static kr_value *import_top_k(kr_builder *b, kr_lite_node *node)
{
    kr_value *x = kr_lite_input(node, 0);
    kr_require_least_rank(b, x, 1);
    kr_values top = kr_top_k(b, x, kr_size_of(b, kr_lite_indices(node, 1), "k"));
    kr_lite_set_output(node, 1, kr_cast(b, top.items[1], kr_lite_output_dtype(node, 1)));
    return top.items[0];
}

static kr_value *import_unique(kr_builder *b, kr_lite_node *node)
{
    enum { DISTINCT = 0, PLACES = 2 };
    kr_value *x = kr_lite_input(node, 0);
    kr_require_rank(b->dims, x, "the input", 1);
    kr_composite_attrs attrs = {
        .kind = KR_COMPOSITE_UNIQUE, .result_roles = 1 << DISTINCT | 1 << PLACES, .unique = {-1}};
    kr_roles results = kr_composite(b, attrs, (kr_roles){{x}});
    kr_lite_set_output(node, 1, kr_cast(b, results.items[PLACES], kr_lite_output_dtype(node, 1)));
    return results.items[DISTINCT];
}

const kr_lite_op kr_lite_reductions_ops[] = {
    KR_LITE_OP(ARG_MAX, import_arg_reduction, KR_OP_ARG_MAX),
    KR_LITE_OP(ARG_MIN, import_arg_reduction, KR_OP_ARG_MIN),
    KR_LITE_OP(CUMSUM, import_cumsum),
    KR_LITE_OP(L2_NORMALIZATION, import_l2_normalization),
    KR_LITE_OP(LOCAL_RESPONSE_NORMALIZATION, import_local_response),
    KR_LITE_OP(LOG_SOFTMAX, import_softmax, KR_OP_LOG_SOFTMAX),
    KR_LITE_OP(MEAN, import_reduction, KR_OP_REDUCE_MEAN),
    KR_LITE_OP(REDUCE_ALL, import_reduction, KR_OP_REDUCE_MIN),
    KR_LITE_OP(REDUCE_ANY, import_reduction, KR_OP_REDUCE_MAX),
    KR_LITE_OP(REDUCE_MAX, import_reduction, KR_OP_REDUCE_MAX, KR_KEEPS_CODES),
    KR_LITE_OP(REDUCE_MIN, import_reduction, KR_OP_REDUCE_MIN, KR_KEEPS_CODES),
    KR_LITE_OP(REDUCE_PROD, import_reduction, KR_OP_REDUCE_PROD),
    KR_LITE_OP(SOFTMAX, import_softmax, KR_OP_SOFTMAX),
    KR_LITE_OP(SUM, import_reduction, KR_OP_REDUCE_SUM),
    KR_LITE_OP(TOPK_V2, import_top_k, .traits = KR_KEEPS_CODES),
    KR_LITE_OP(UNIQUE, import_unique, .traits = KR_KEEPS_CODES),
    {0},
};
