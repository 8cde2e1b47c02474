/* Elementwise ops in terms of simpler ones. */
#include <math.h>

#include "passes/legalize/lowering.h"

/* erf(x) = tanh(x P(x^2)), with P fitted on [0, 4] for the least greatest relative error: 1e-7.
 * Beyond 4, erf is 1 in float32. */
static kr_value *lower_erf(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    static const double falling[] = {1.41893043e-07,  -5.66901645e-06, 8.76397995e-05,
                                     -0.000619789397, -0.000191827117, 0.102769055,
                                     1.12837927};
    kr_value *x = kr_clamp(b, node->inputs[0], -4, 4);
    kr_value *square = kr_mul(b, x, x);
    kr_value *sum = kr_offset(b, kr_scale(b, square, falling[0]), falling[1]);
    for (int i = 2; i < KR_COUNT_OF(falling); i++)
        sum = kr_offset(b, kr_mul(b, sum, square), falling[i]);
    return kr_unary(b, KR_OP_TANH, kr_mul(b, sum, x));
}

static kr_value *lower_clamp(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    kr_bounds bounds = node->attrs.bounds;
    if (bounds.low == 0 && bounds.high < INFINITY)
        x = kr_clamp(b, x, 0, INFINITY); /* which the producer may fuse */
    else if (bounds.low > -INFINITY)
        x = kr_binary_scalar(b, KR_OP_MAX, x, bounds.low);
    return bounds.high < INFINITY ? kr_binary_scalar(b, KR_OP_MIN, x, bounds.high) : x;
}

static kr_value *lower_rsqrt(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    return kr_scalar_binary(b, KR_OP_DIV, 1, kr_unary(b, KR_OP_SQRT, node->inputs[0]));
}

static kr_value *is_negative(kr_builder *b, kr_value *x)
{
    return kr_binary_scalar(b, KR_OP_LESS, x, 0);
}

/* rem(x, y) = sign(x) mod(|x|, |y|) */
static kr_value *lower_float_rem(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0], *y = node->inputs[1];
    if (!kr_is_float(x->dtype))
        return NULL;
    kr_value *dividend = kr_unary(b, KR_OP_ABS, x);
    kr_value *magnitude = kr_binary(b, KR_OP_MOD, dividend, kr_unary(b, KR_OP_ABS, y));
    return kr_mul(b, magnitude, kr_unary(b, KR_OP_SIGN, x));
}

static kr_value *lower_prelu(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    kr_value *scaled = kr_mul(b, x, node->inputs[1]);
    return kr_select(b, is_negative(b, x), scaled, x);
}

static kr_value *lower_logical_xor(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    if (node->outputs->dtype != KR_BOOL)
        return NULL;
    return kr_binary(b, KR_OP_NOT_EQUAL, node->inputs[0], node->inputs[1]);
}

static kr_value *broadcast_operands(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = kr_broadcast(b, node->inputs[0], node->outputs->shape);
    return kr_binary(b, node->op, x, kr_broadcast(b, node->inputs[1], node->outputs->shape));
}

const char kr_only_atan[] = "its second operand is not 1";

/* The angle to (|x|, y), mirrored where x is negative. */
static kr_value *lower_atan2(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (demand.objection.form != kr_only_atan)
        return NULL;
    kr_value *y = node->inputs[0], *x = node->inputs[1];
    kr_value *slope = kr_div(b, y, kr_unary(b, KR_OP_ABS, x));
    kr_value *is_origin = kr_binary_scalar(b, KR_OP_EQUAL, y, 0);
    is_origin = kr_binary(b, KR_OP_AND, is_origin, kr_binary_scalar(b, KR_OP_EQUAL, x, 0));
    kr_value *angle = kr_binary_scalar(b, KR_OP_ATAN2, kr_select(b, is_origin, y, slope), 1);
    kr_value *is_below = is_negative(b, y), *back = kr_scalar(b, y->dtype, -M_PI);
    kr_value *half_turn = kr_select(b, is_below, back, kr_scalar(b, y->dtype, M_PI));
    kr_value *mirrored = kr_sub(b, half_turn, angle);
    return kr_select(b, is_negative(b, x), mirrored, angle);
}

const kr_lowering kr_elementwise_lowerings[] = {
    KR_LOWERING("compute erf from tanh", KR_OP_ERF, KR_LACKS_OP, lower_erf),
    KR_LOWERING("clamp with a minimum and a maximum", KR_OP_CLAMP, KR_LACKS_OP | KR_LACKS_FORM,
                lower_clamp),
    KR_LOWERING("divide by a square root", KR_OP_RSQRT, KR_LACKS_OP | KR_LACKS_FORM, lower_rsqrt),
    KR_LOWERING("take a remainder with the dividend's sign", KR_OP_REM, KR_LACKS_OP,
                lower_float_rem),
    KR_LOWERING("spell out prelu", KR_OP_PRELU, KR_LACKS_OP | KR_LACKS_FORM | KR_LACKS_DTYPE,
                lower_prelu),
    KR_LOWERING("take an exclusive or", KR_OP_XOR, KR_LACKS_OP | KR_LACKS_DTYPE, lower_logical_xor),
    KR_LOWERING("compute atan2 from atan", KR_OP_ATAN2, KR_LACKS_FORM, lower_atan2),
    KR_LOWERING("give the operands one shape", KR_OP_ATAN2, KR_LACKS_FORM, broadcast_operands),
    {0},
};
