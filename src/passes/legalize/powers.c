/* Negation, signs, magnitudes and powers for a target that lacks them altogether. */
#include <math.h>

#include "passes/legalize/lowering.h"

enum { MOST_FACTORS = 64 };

/* A product keeps the sign of a zero right. */
static kr_value *lower_neg(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    return kr_is_float(x->dtype) ? kr_scale(b, x, -1) : kr_scalar_binary(b, KR_OP_SUB, 0, x);
}

/* A difference does not turn 0 into -0. */
static kr_value *lower_abs(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    if (kr_dtype_in(x->dtype, KR_UNSIGNED))
        return x;
    return kr_binary(b, KR_OP_MAX, kr_scalar_binary(b, KR_OP_SUB, 0, x), x);
}

static kr_value *lower_sign(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    if (!kr_is_float(x->dtype))
        return kr_clamp(b, x, -1, 1);
    kr_value *one = kr_scalar(b, x->dtype, 1), *minus_one = kr_scalar(b, x->dtype, -1);
    kr_value *rest = kr_select(b, kr_binary_scalar(b, KR_OP_LESS, x, 0), minus_one, x);
    return kr_select(b, kr_scalar_binary(b, KR_OP_LESS, 0, x), one, rest);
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

/* (-1)^y: 1 or -1 for a whole y, and otherwise NaN. */
static kr_value *power_of_minus_one(kr_builder *b, kr_value *y)
{
    kr_value *even = kr_scale(b, kr_unary(b, KR_OP_FLOOR, kr_scale(b, y, 0.5)), 2);
    kr_value *sign = kr_offset(b, kr_scale(b, kr_sub(b, y, even), -2), 1);
    kr_value *is_fraction = kr_binary(b, KR_OP_LESS, kr_unary(b, KR_OP_FLOOR, y), y);
    return kr_select(b, is_fraction, kr_scalar(b, y->dtype, NAN), sign);
}

/* x^y = exp(y log |x|) (-1)^(y if x < 0), where 0 times an infinite logarithm is 0. */
static kr_value *any_power(kr_builder *b, kr_value *x, kr_value *y)
{
    kr_value *logarithm = kr_unary(b, KR_OP_LOG, kr_unary(b, KR_OP_ABS, x));
    kr_value *zero = kr_scalar(b, x->dtype, 0);
    logarithm = kr_select(b, kr_binary_scalar(b, KR_OP_EQUAL, y, 0), zero, logarithm);
    kr_value *magnitude = kr_unary(b, KR_OP_EXP, kr_mul(b, y, logarithm));
    kr_value *signed_power = kr_mul(b, magnitude, power_of_minus_one(b, y));
    return kr_select(b, kr_binary_scalar(b, KR_OP_LESS, x, 0), signed_power, magnitude);
}

static kr_value *lower_pow(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0], *y = node->inputs[1];
    if (!kr_is_float(x->dtype))
        return NULL;
    double number;
    if (kr_splat_of(b, x, &number) && number > 0 && number < INFINITY) {
        kr_value *power = kr_unary(b, KR_OP_EXP, kr_scale(b, y, log(number)));
        return kr_broadcast(b, power, node->outputs->shape);
    }
    bool is_known = kr_splat_of(b, y, &number);
    if (is_known && number != floor(number))
        return kr_unary(b, KR_OP_EXP, kr_mul(b, kr_unary(b, KR_OP_LOG, x), y));
    if (is_known && fabs(number) <= MOST_FACTORS)
        return kr_broadcast(b, whole_power(b, x, (int)number), node->outputs->shape);
    return any_power(b, x, y);
}

const kr_lowering kr_powers_lowerings[] = {
    {"negate", KR_OP_NEG, KR_LACKS_OP, lower_neg},
    {"take an absolute value", KR_OP_ABS, KR_LACKS_OP, lower_abs},
    {"take a sign", KR_OP_SIGN, KR_LACKS_OP, lower_sign},
    {"raise to a power", KR_OP_POW, KR_LACKS_OP, lower_pow},
    {0},
};
