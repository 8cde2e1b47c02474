#include "import/onnx/ops/named_activations.h"

#include <math.h>
#include <strings.h>

#include "import/onnx/ops/formulas.h"

enum {
    SIGMOID,
    TANH,
    RELU,
    AFFINE,
    LEAKY_RELU,
    THRESHOLDED_RELU,
    SCALED_TANH,
    HARD_SIGMOID,
    ELU,
    SOFTSIGN,
    SOFTPLUS,
    SELU,
    CLIP,
    SILU,
    HARD_SWISH,
    FUNCTION_COUNT
};

static const struct {
    const char *name;
    int parameters; /* none, alpha, or alpha and beta */
    float alpha, beta;
} functions[FUNCTION_COUNT] = {
    [SIGMOID] = {"Sigmoid"},
    [TANH] = {"Tanh"},
    [RELU] = {"Relu"},
    [AFFINE] = {"Affine", 2},
    [LEAKY_RELU] = {"LeakyRelu", 1, 0.01F},
    [THRESHOLDED_RELU] = {"ThresholdedRelu", 1, 1},
    [SCALED_TANH] = {"ScaledTanh", 2},
    [HARD_SIGMOID] = {"HardSigmoid", 2, 0.2F, 0.5F},
    [ELU] = {"Elu", 1, 1},
    [SOFTSIGN] = {"Softsign"},
    [SOFTPLUS] = {"Softplus"},
    [SELU] = {"Selu", 2, 1.6732632F, 1.050701F},
    [CLIP] = {"Clip", 2, -INFINITY, INFINITY},
    [SILU] = {"Silu"},
    [HARD_SWISH] = {"HardSwish"},
};

static int function_named(kr_builder *b, const char *name)
{
    for (int kind = 0; kind < FUNCTION_COUNT; kind++)
        if (strcasecmp(name, functions[kind].name) == 0)
            return kind;
    kr_fail(b->ctx, KR_INVALID_MODEL, "there is no activation named %s", name);
}

static float take(kr_onnx_floats *list, float fallback)
{
    if (list->count == 0)
        return fallback;
    list->count--;
    return *list->items++;
}

kr_activation kr_activation_named(kr_builder *b, const char *name, kr_onnx_floats *alphas,
                                  kr_onnx_floats *betas)
{
    kr_activation f = {function_named(b, name)};
    if (functions[f.kind].parameters >= 1)
        f.alpha = take(alphas, functions[f.kind].alpha);
    if (functions[f.kind].parameters == 2)
        f.beta = take(betas, functions[f.kind].beta);
    return f;
}

kr_cell_function kr_describe_activation(kr_activation f)
{
    return (kr_cell_function){functions[f.kind].name, functions[f.kind].parameters, (float)f.alpha,
                              (float)f.beta};
}

kr_value *kr_activate(kr_builder *b, kr_activation f, kr_value *x)
{
    switch (f.kind) {
    case SIGMOID: return kr_unary(b, KR_OP_SIGMOID, x);
    case TANH: return kr_unary(b, KR_OP_TANH, x);
    case RELU: return kr_clamp(b, x, 0, INFINITY);
    case AFFINE: return kr_offset(b, kr_scale(b, x, f.alpha), f.beta);
    case LEAKY_RELU: return kr_binary_scalar(b, KR_OP_PRELU, x, f.alpha);
    case THRESHOLDED_RELU: return kr_thresholded_relu(b, x, f.alpha);
    case SCALED_TANH: return kr_scale(b, kr_unary(b, KR_OP_TANH, kr_scale(b, x, f.beta)), f.alpha);
    case HARD_SIGMOID: return kr_hard_sigmoid(b, x, f.alpha, f.beta);
    case ELU: return kr_elu(b, x, f.alpha);
    case SOFTSIGN: return kr_softsign(b, x);
    case SELU: return kr_scale(b, kr_elu(b, x, f.alpha), f.beta);
    case CLIP: return kr_clamp(b, x, f.alpha, f.beta);
    case SILU: return kr_mul(b, x, kr_unary(b, KR_OP_SIGMOID, x));
    case HARD_SWISH: return kr_unary(b, KR_OP_HARD_SWISH, x);
    default: return kr_softplus(b, x);
    }
}
