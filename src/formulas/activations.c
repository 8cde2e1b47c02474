#include "formulas/activations.h"

#include <math.h>

#include "formulas/composite.h"

#define ROW(kind, ...) [kind] = {kind, __VA_ARGS__}
const kr_cell_function kr_activations[KR_ACTIVATION_COUNT] = {
    ROW(KR_SIGMOID, "Sigmoid"),
    ROW(KR_TANH, "Tanh"),
    ROW(KR_RELU, "Relu"),
    ROW(KR_AFFINE, "Affine", 2),
    ROW(KR_LEAKY_RELU, "LeakyRelu", 1, 0.01F),
    ROW(KR_THRESHOLDED_RELU, "ThresholdedRelu", 1, 1),
    ROW(KR_SCALED_TANH, "ScaledTanh", 2),
    ROW(KR_HARD_SIGMOID, "HardSigmoid", 2, 0.2F, 0.5F),
    ROW(KR_ELU, "Elu", 1, 1),
    ROW(KR_SOFTSIGN, "Softsign"),
    ROW(KR_SOFTPLUS, "Softplus"),
    ROW(KR_SELU, "Selu", 2, 1.6732632F, 1.050701F),
    ROW(KR_CLIP, "Clip", 2, -INFINITY, INFINITY),
    ROW(KR_SILU, "Silu"),
    ROW(KR_HARD_SWISH, "HardSwish"),
};

static kr_value *elu(kr_builder *b, kr_value *x, double alpha)
{
    kr_value *y = kr_unary(b, KR_OP_ELU, x);
    return alpha == 1 ? y : kr_binary_scalar(b, KR_OP_PRELU, y, alpha);
}

static kr_value *hard_sigmoid(kr_builder *b, kr_value *x, double alpha, double beta)
{
    return kr_clamp(b, kr_offset(b, kr_scale(b, x, alpha), beta), 0, 1);
}

kr_value *kr_softsign(kr_builder *b, kr_value *x)
{
    return kr_div(b, x, kr_offset(b, kr_unary(b, KR_OP_ABS, x), 1));
}

static kr_value *thresholded_relu(kr_builder *b, kr_value *x, double alpha)
{
    kr_value *above = kr_scalar_binary(b, KR_OP_LESS, alpha, x);
    return kr_select(b, above, x, kr_scalar(b, x->dtype, 0));
}

/* max(x, 0) + alpha * expm1(min(x, 0) / alpha), which for a positive alpha is a scaled elu. */
kr_value *kr_celu(kr_builder *b, kr_value *x, double alpha)
{
    KR_REQUIRE(b, alpha != 0, "alpha must not be zero");
    if (alpha > 0)
        return kr_scale(b, elu(b, kr_binary_scalar(b, KR_OP_DIV, x, alpha), 1), alpha);
    kr_value *y = kr_binary_scalar(b, KR_OP_DIV, kr_clamp(b, x, -INFINITY, 0), alpha);
    y = kr_scale(b, kr_expm1(b, y), alpha);
    return kr_add(b, y, kr_clamp(b, x, 0, INFINITY));
}

kr_value *kr_swish(kr_builder *b, kr_value *x, double alpha)
{
    return kr_mul(b, x, kr_unary(b, KR_OP_SIGMOID, kr_scale(b, x, alpha)));
}

kr_value *kr_shrink(kr_builder *b, kr_value *input, double bias, double threshold)
{
    kr_value *x = kr_widen(b, input);
    kr_value *below = kr_binary_scalar(b, KR_OP_LESS, x, -threshold);
    kr_value *above = kr_scalar_binary(b, KR_OP_LESS, threshold, x);
    kr_value *y = kr_scalar(b, x->dtype, 0);
    y = kr_select(b, above, kr_offset(b, x, -bias), y);
    y = kr_select(b, below, kr_offset(b, x, bias), y);
    return kr_cast(b, y, input->dtype);
}

kr_value *kr_activate(kr_builder *b, kr_cell_function f, kr_value *x)
{
    switch (f.kind) {
    case KR_SIGMOID: return kr_unary(b, KR_OP_SIGMOID, x);
    case KR_TANH: return kr_unary(b, KR_OP_TANH, x);
    case KR_RELU: return kr_clamp(b, x, 0, INFINITY);
    case KR_AFFINE: return kr_offset(b, kr_scale(b, x, f.alpha), f.beta);
    case KR_LEAKY_RELU: return kr_binary_scalar(b, KR_OP_PRELU, x, f.alpha);
    case KR_THRESHOLDED_RELU: return thresholded_relu(b, x, f.alpha);
    case KR_SCALED_TANH:
        return kr_scale(b, kr_unary(b, KR_OP_TANH, kr_scale(b, x, f.beta)), f.alpha);
    case KR_HARD_SIGMOID: return hard_sigmoid(b, x, f.alpha, f.beta);
    case KR_ELU: return elu(b, x, f.alpha);
    case KR_SOFTSIGN: return kr_softsign(b, x);
    case KR_SELU: return kr_scale(b, elu(b, x, f.alpha), f.beta);
    case KR_CLIP: return kr_clamp(b, x, f.alpha, f.beta);
    case KR_SILU: return kr_swish(b, x, 1);
    case KR_HARD_SWISH: return kr_unary(b, KR_OP_HARD_SWISH, x);
    default: return kr_softplus(b, x);
    }
}

kr_roles kr_formula_swish(kr_builder *b, const kr_composite_attrs *attrs, kr_roles in)
{
    (void)attrs;
    return (kr_roles){{kr_swish(b, in.items[0], 1)}};
}

kr_roles kr_formula_hard_sigmoid(kr_builder *b, const kr_composite_attrs *attrs, kr_roles in)
{
    return (kr_roles){{hard_sigmoid(b, in.items[0], attrs->line.alpha, attrs->line.beta)}};
}
