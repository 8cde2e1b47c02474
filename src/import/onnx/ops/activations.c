/* Activations that are not core ops as they stand. */
#include <math.h>

#include "import/onnx/ops/formulas.h"
#include "import/onnx/ops/operands.h"

kr_value *kr_elu(kr_builder *b, kr_value *x, double alpha)
{
    kr_value *y = kr_unary(b, KR_OP_ELU, x);
    return alpha == 1 ? y : kr_binary_scalar(b, KR_OP_PRELU, y, alpha);
}

kr_value *kr_hard_sigmoid(kr_builder *b, kr_value *x, double alpha, double beta)
{
    return kr_clamp(b, kr_offset(b, kr_scale(b, x, alpha), beta), 0, 1);
}

kr_value *kr_softsign(kr_builder *b, kr_value *x)
{
    return kr_div(b, x, kr_offset(b, kr_unary(b, KR_OP_ABS, x), 1));
}

kr_value *kr_thresholded_relu(kr_builder *b, kr_value *x, double alpha)
{
    kr_value *above = kr_scalar_binary(b, KR_OP_LESS, alpha, x);
    return kr_select(b, above, x, kr_scalar(b, x->dtype, 0));
}

static void import_relu(kr_builder *b, kr_onnx_node *node)
{
    kr_onnx_set_output(node, 0, kr_clamp(b, kr_onnx_input(node, 0), 0, INFINITY));
}

static void import_leaky_relu(kr_builder *b, kr_onnx_node *node)
{
    double alpha = kr_onnx_float(node, "alpha", 0.01F);
    kr_onnx_set_output(node, 0, kr_binary_scalar(b, KR_OP_PRELU, kr_onnx_input(node, 0), alpha));
}

static void import_thresholded_relu(kr_builder *b, kr_onnx_node *node)
{
    double alpha = kr_onnx_float(node, "alpha", 1);
    kr_onnx_set_output(node, 0, kr_thresholded_relu(b, kr_onnx_input(node, 0), alpha));
}

static void import_elu(kr_builder *b, kr_onnx_node *node)
{
    double alpha = kr_onnx_float(node, "alpha", 1);
    kr_onnx_set_output(node, 0, kr_elu(b, kr_onnx_input(node, 0), alpha));
}

static void import_selu(kr_builder *b, kr_onnx_node *node)
{
    double alpha = kr_onnx_float(node, "alpha", 1.67326319217681884765625F);
    double gamma = kr_onnx_float(node, "gamma", 1.05070102214813232421875F);
    kr_onnx_set_output(node, 0, kr_scale(b, kr_elu(b, kr_onnx_input(node, 0), alpha), gamma));
}

/* max(x, 0) + alpha * expm1(min(x, 0) / alpha), which for a positive alpha is a scaled elu. */
static void import_celu(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0), *y;
    double alpha = kr_onnx_float(node, "alpha", 1);
    KR_REQUIRE(b, alpha != 0, "alpha must not be zero");
    if (alpha > 0) {
        y = kr_scale(b, kr_elu(b, kr_binary_scalar(b, KR_OP_DIV, x, alpha), 1), alpha);
    } else {
        y = kr_binary_scalar(b, KR_OP_DIV, kr_clamp(b, x, -INFINITY, 0), alpha);
        y = kr_scale(b, kr_expm1(b, y), alpha);
        y = kr_add(b, y, kr_clamp(b, x, 0, INFINITY));
    }
    kr_onnx_set_output(node, 0, y);
}

static void import_hard_sigmoid(kr_builder *b, kr_onnx_node *node)
{
    double alpha = kr_onnx_float(node, "alpha", 0.2F), beta = kr_onnx_float(node, "beta", 0.5F);
    kr_onnx_set_output(node, 0, kr_hard_sigmoid(b, kr_onnx_input(node, 0), alpha, beta));
}

/* x + bias below -lambd, x - bias above lambd, and 0 between. */
static void import_shrink(kr_builder *b, kr_onnx_node *node)
{
    kr_value *input = kr_onnx_input(node, 0), *x = kr_onnx_widen(b, input);
    double bias = kr_onnx_float(node, "bias", 0), lambd = kr_onnx_float(node, "lambd", 0.5F);
    kr_value *below = kr_binary_scalar(b, KR_OP_LESS, x, -lambd);
    kr_value *above = kr_scalar_binary(b, KR_OP_LESS, lambd, x);
    kr_value *y = kr_scalar(b, x->dtype, 0);
    y = kr_select(b, above, kr_offset(b, x, -bias), y);
    y = kr_select(b, below, kr_offset(b, x, bias), y);
    kr_onnx_set_output(node, 0, kr_cast(b, y, input->dtype));
}

/* A gated linear unit is an activation times input 1. */
enum { PLAIN, GATED };

static void set_gated_output(kr_builder *b, kr_onnx_node *node, kr_value *y)
{
    bool gated = kr_onnx_variant(node) == GATED;
    kr_onnx_set_output(node, 0, gated ? kr_mul(b, y, kr_onnx_input(node, 1)) : y);
}

static void import_gelu(kr_builder *b, kr_onnx_node *node)
{
    bool approximate = kr_onnx_choice(node, "approximate", KR_CHOICES("none", "tanh"));
    kr_op op = approximate ? KR_OP_GELU_TANH : KR_OP_GELU;
    set_gated_output(b, node, kr_unary(b, op, kr_onnx_input(node, 0)));
}

static void import_swish(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    kr_value *gate = kr_unary(b, KR_OP_SIGMOID, kr_scale(b, x, kr_onnx_float(node, "alpha", 1)));
    set_gated_output(b, node, kr_mul(b, x, gate));
}

const kr_onnx_op kr_onnx_activations_ops[] = {
    {"Celu", import_celu},
    {"Elu", import_elu},
    {"GeGLU", import_gelu, GATED},
    {"Gelu", import_gelu, PLAIN},
    {"HardSigmoid", import_hard_sigmoid},
    {"LeakyRelu", import_leaky_relu},
    {"Relu", import_relu},
    {"Selu", import_selu},
    {"Shrink", import_shrink},
    {"SwiGLU", import_swish, GATED},
    {"Swish", import_swish, PLAIN},
    {"ThresholdedRelu", import_thresholded_relu},
    {0},
};
