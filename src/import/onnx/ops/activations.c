/* Activations and other functions of one tensor that are not core ops as they stand. */
#include "formulas/activations.h"
#include "import/onnx/ops/operands.h"

/* Selu's second parameter is called gamma. */
static void import_activation(kr_builder *b, kr_onnx_node *node)
{
    kr_cell_function f = kr_activations[kr_onnx_variant(node)];
    if (f.parameter_count >= 1)
        f.alpha = kr_onnx_float(node, "alpha", f.alpha);
    if (f.parameter_count == 2)
        f.beta = kr_onnx_float(node, f.kind == KR_SELU ? "gamma" : "beta", f.beta);
    kr_onnx_set_output(node, 0, kr_activate(b, f, kr_onnx_input(node, 0)));
}

static void import_celu(kr_builder *b, kr_onnx_node *node)
{
    kr_onnx_set_output(node, 0,
                       kr_celu(b, kr_onnx_input(node, 0), kr_onnx_float(node, "alpha", 1)));
}

static void import_shrink(kr_builder *b, kr_onnx_node *node)
{
    double bias = kr_onnx_float(node, "bias", 0), threshold = kr_onnx_float(node, "lambd", 0.5F);
    kr_onnx_set_output(node, 0, kr_shrink(b, kr_onnx_input(node, 0), bias, threshold));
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
    set_gated_output(b, node, kr_swish(b, kr_onnx_input(node, 0), kr_onnx_float(node, "alpha", 1)));
}

static void import_composite(kr_builder *b, kr_onnx_node *node)
{
    kr_onnx_composite(b, node, (kr_composite_attrs){.kind = kr_onnx_variant(node)},
                      kr_onnx_roles(node, 1, 1));
}

enum { ERF, EXPM1, LOG1P, SOFTSIGN };

/* expm1 is never below x; saying so keeps an infinity that a target's product would round. */
static kr_value *function_of(kr_builder *b, int function, kr_value *x)
{
    switch (function) {
    case ERF: return kr_unary(b, KR_OP_ERF, x);
    case EXPM1: return kr_binary(b, KR_OP_MAX, kr_expm1(b, x), x);
    case LOG1P: return kr_log1p(b, x);
    default: return kr_softsign(b, x);
    }
}

static void import_function(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    kr_onnx_set_output(node, 0,
                       kr_cast(b, function_of(b, kr_onnx_variant(node), kr_widen(b, x)), x->dtype));
}

const kr_onnx_op kr_onnx_activations_ops[] = {
    {"Acos", import_composite, KR_COMPOSITE_ACOS},
    {"Acosh", import_composite, KR_COMPOSITE_ACOSH},
    {"Asin", import_composite, KR_COMPOSITE_ASIN},
    {"Asinh", import_composite, KR_COMPOSITE_ASINH},
    {"Atan", import_composite, KR_COMPOSITE_ATAN},
    {"Atanh", import_composite, KR_COMPOSITE_ATANH},
    {"Celu", import_celu},
    {"Cosh", import_composite, KR_COMPOSITE_COSH},
    {"Elu", import_activation, KR_ELU},
    {"Erf", import_function, ERF},
    {"Expm1", import_function, EXPM1},
    {"GeGLU", import_gelu, GATED},
    {"Gelu", import_gelu, PLAIN},
    {"HardSigmoid", import_activation, KR_HARD_SIGMOID},
    {"LeakyRelu", import_activation, KR_LEAKY_RELU},
    {"Log1p", import_function, LOG1P},
    {"Mish", import_composite, KR_COMPOSITE_MISH},
    {"Relu", import_activation, KR_RELU},
    {"Selu", import_activation, KR_SELU},
    {"Shrink", import_shrink},
    {"Sinh", import_composite, KR_COMPOSITE_SINH},
    {"Softplus", import_composite, KR_COMPOSITE_SOFTPLUS},
    {"Softsign", import_function, SOFTSIGN},
    {"SwiGLU", import_swish, GATED},
    {"Swish", import_swish, PLAIN},
    {"Tan", import_composite, KR_COMPOSITE_TAN},
    {"ThresholdedRelu", import_activation, KR_THRESHOLDED_RELU},
    {0},
};
