/* Ops that nearly every runtime has, for a device that does not. */
#include <float.h>
#include <math.h>

#include "passes/legalize/lowering.h"

/* A product keeps the sign of a zero right. */
static kr_value *lower_neg(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    return kr_is_float(x->dtype) ? kr_scale(b, x, -1) : kr_scalar_binary(b, KR_OP_SUB, 0, x);
}

/* A difference does not turn 0 into -0. */
static kr_value *abs_by_maximum(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    if (kr_dtype_in(x->dtype, KR_UNSIGNED))
        return x;
    return kr_binary(b, KR_OP_MAX, kr_scalar_binary(b, KR_OP_SUB, 0, x), x);
}

/* Zeros and NaN are their own signs. */
static kr_value *sign_by_comparing(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    if (!kr_is_float(x->dtype))
        return kr_clamp(b, x, -1, 1);
    kr_value *is_below = kr_binary_scalar(b, KR_OP_LESS, x, 0);
    kr_value *rest = kr_select(b, is_below, kr_scalar(b, x->dtype, -1), x);
    kr_value *is_above = kr_scalar_binary(b, KR_OP_LESS, 0, x);
    return kr_select(b, is_above, kr_scalar(b, x->dtype, 1), rest);
}

static kr_value *whole_power(kr_builder *b, kr_value *x, int exponent)
{
    if (exponent < 0)
        return whole_power(b, kr_scalar_binary(b, KR_OP_DIV, 1, x), -exponent);
    if (exponent < 2)
        return exponent ? x : kr_full(b, x->dtype, x->shape, 1);
    kr_value *root = whole_power(b, x, exponent / 2), *square = kr_mul(b, root, root);
    return exponent % 2 ? kr_mul(b, square, x) : square;
}

static kr_value *multiply_out(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    enum { MOST_FACTORS = 16 };
    double exponent;
    if (!kr_is_float(node->outputs->dtype) || !kr_splat_of(b, node->inputs[1], &exponent) ||
        exponent != floor(exponent) || fabs(exponent) > MOST_FACTORS)
        return NULL;
    return kr_broadcast(b, whole_power(b, node->inputs[0], (int)exponent), node->outputs->shape);
}

/* (-1)^y: 1 or -1 where y is whole, and otherwise NaN. */
static kr_value *power_of_minus_one(kr_builder *b, kr_value *y)
{
    kr_value *pairs = kr_unary(b, KR_OP_FLOOR, kr_scale(b, y, 0.5));
    kr_value *parity = kr_sub(b, y, kr_scale(b, pairs, 2));
    kr_value *sign = kr_offset(b, kr_scale(b, parity, -2), 1);
    kr_value *is_whole = kr_binary(b, KR_OP_EQUAL, y, kr_unary(b, KR_OP_FLOOR, y));
    return kr_select(b, is_whole, sign, kr_scalar(b, y->dtype, NAN));
}

/* |x|^y = exp(y log |x|). The exponent is below 89 in any finite result, so rounding it costs a
 * few millionths at most. Selecting keeps infinities that arithmetic may saturate. */
static kr_value *power_by_logarithms(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0], *y = node->inputs[1];
    if (!kr_is_float(x->dtype))
        return NULL;
    kr_value *logarithm = kr_unary(b, KR_OP_LOG, kr_unary(b, KR_OP_ABS, x));
    kr_value *power = kr_unary(b, KR_OP_EXP, kr_mul(b, logarithm, y));
    double exponent;
    bool is_fixed = kr_splat_of(b, y, &exponent);
    if (!is_fixed || fmod(exponent, 2) != 0) {
        kr_value *is_negative = kr_binary_scalar(b, KR_OP_LESS, x, 0);
        power = kr_select(b, is_negative, kr_mul(b, power, power_of_minus_one(b, y)), power);
    }
    if (is_fixed && exponent != 0)
        return power;
    kr_value *is_zeroth = kr_binary_scalar(b, KR_OP_EQUAL, y, 0);
    return kr_select(b, is_zeroth, kr_scalar(b, x->dtype, 1), power);
}

/* Each round combines the two halves of the axis, and sets an odd element aside for the end. */
static kr_value *fold_axis(kr_builder *b, kr_op op, kr_value *x, int axis)
{
    kr_value *odd = NULL;
    for (int64_t size = kr_size(x, axis); size > 1; size /= 2) {
        if (size % 2) {
            kr_value *last = kr_slice_axis(b, x, axis, size - 1, 1, 1);
            odd = odd ? kr_binary(b, op, odd, last) : last;
        }
        kr_value *head = kr_slice_axis(b, x, axis, 0, size / 2, 1);
        x = kr_binary(b, op, head, kr_slice_axis(b, x, axis, size / 2, size / 2, 1));
    }
    return odd ? kr_binary(b, op, x, odd) : x;
}

static kr_value *reduce_by_halves(kr_builder *b, const kr_node *node, kr_demand demand)
{
    kr_value *x = node->inputs[0];
    kr_op op = node->op == KR_OP_REDUCE_SUM    ? KR_OP_ADD
               : node->op == KR_OP_REDUCE_PROD ? KR_OP_MUL
               : node->op == KR_OP_REDUCE_MIN  ? KR_OP_MIN
                                               : KR_OP_MAX;
    if (x->dtype == KR_BOOL)
        op = op == KR_OP_MIN ? KR_OP_AND : KR_OP_OR;
    if (kr_has_wider_kernel(node, demand) || !kr_shape_is_static(x->shape) ||
        kr_shape_is_empty(x->shape))
        return NULL;
    for (int axis = 0; axis < kr_rank(x); axis++)
        x = kr_has_axis(node->attrs.axes, axis) ? fold_axis(b, op, x, axis) : x;
    return x;
}

/* Picks the first of the greatest elements that are left, k times. */
static kr_value *pick_one_by_one(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    enum { MOST_PICKS = 32 };
    kr_value *x = node->inputs[0], *values[MOST_PICKS], *indices[MOST_PICKS];
    kr_dim k = node->attrs.count;
    int last = kr_rank(x) - 1;
    if (last < 0 || !kr_is_static(k) || k < 1 || k > MOST_PICKS)
        return NULL;
    kr_value *places = kr_iota(b, kr_size(x, last)), *is_left = kr_scalar(b, KR_BOOL, true);
    kr_value *lowest = kr_scalar(b, x->dtype, fmax(kr_dtype_lowest(x->dtype), -FLT_MAX));
    x = kr_binary(b, KR_OP_MAX, x, lowest); /* a reduction may start from there, not from -inf */
    for (int i = 0; i < k; i++) {
        values[i] = kr_reduce(b, KR_OP_REDUCE_MAX, kr_select(b, is_left, x, lowest), KR_AXIS(last));
        kr_value *is_candidate =
            kr_binary(b, KR_OP_AND, kr_binary(b, KR_OP_LESS_EQUAL, values[i], x), is_left);
        indices[i] = kr_arg_reduce(b, KR_OP_ARG_MAX, kr_cast(b, is_candidate, KR_F32), last);
        is_left =
            kr_binary(b, KR_OP_AND, kr_binary(b, KR_OP_NOT_EQUAL, places, indices[i]), is_left);
    }
    kr_replace_uses(b->module, &node->outputs[1], kr_concat(b, (kr_values){(int)k, indices}, last));
    return kr_concat(b, (kr_values){(int)k, values}, last);
}

#define BY_HALVES(op)                                                                              \
    KR_LOWERING("reduce by halves", KR_OP_##op, KR_LACKS_OP | KR_LACKS_DTYPE, reduce_by_halves)

const kr_lowering kr_substitutes_lowerings[] = {
    KR_LOWERING("negate", KR_OP_NEG, KR_LACKS_OP, lower_neg),
    KR_LOWERING("take an absolute value", KR_OP_ABS, KR_LACKS_OP, abs_by_maximum),
    KR_LOWERING("take a sign by comparing", KR_OP_SIGN, KR_LACKS_OP, sign_by_comparing),
    KR_LOWERING("raise to a power by multiplying", KR_OP_POW, KR_LACKS_OP, multiply_out),
    KR_LOWERING("raise to a power by logarithms", KR_OP_POW, KR_LACKS_OP, power_by_logarithms),
    KR_LOWERING("pick the greatest one by one", KR_OP_TOP_K, KR_LACKS_OP, pick_one_by_one),
    BY_HALVES(REDUCE_SUM),
    BY_HALVES(REDUCE_PROD),
    BY_HALVES(REDUCE_MIN),
    BY_HALVES(REDUCE_MAX),
    {0},
};
