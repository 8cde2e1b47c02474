/* Activations that have parameters, or that work along an axis. */
#include "formulas/activations.h"

#include <math.h>

#include "import/pytorch/ops/shared.h"

static void import_plain(kr_builder *b, kr_aten_node *node)
{
    kr_aten_set(node, kr_activate(b, kr_activations[node->variant], kr_aten_input(node, 0)));
}

static void import_relu6(kr_builder *b, kr_aten_node *node)
{
    kr_aten_set(node, kr_clamp(b, kr_aten_input(node, 0), 0, 6));
}

static void import_hardtanh(kr_builder *b, kr_aten_node *node)
{
    double low = kr_aten_real(node, "min_val", -1), high = kr_aten_real(node, "max_val", 1);
    kr_aten_set(node, kr_clamp(b, kr_aten_input(node, 0), low, high));
}

static void import_hard_sigmoid(kr_builder *b, kr_aten_node *node)
{
    kr_cell_function f = {KR_HARD_SIGMOID, .alpha = 1.0F / 6, .beta = 0.5F};
    kr_aten_set(node, kr_activate(b, f, kr_aten_input(node, 0)));
}

static void import_leaky_relu(kr_builder *b, kr_aten_node *node)
{
    double slope = kr_aten_real(node, "negative_slope", 0.01);
    kr_aten_set(node, kr_binary_scalar(b, KR_OP_PRELU, kr_aten_input(node, 0), slope));
}

static void import_random_relu(kr_builder *b, kr_aten_node *node)
{
    if (kr_aten_flag(node, "training"))
        kr_fail(b->ctx, KR_UNSUPPORTED, "it is in training mode\n" KR_EVAL_ADVICE);
    kr_aten_named(node, "noise");
    double slope =
        (kr_aten_real(node, "lower", 1.0 / 8) + kr_aten_real(node, "upper", 1.0 / 3)) / 2;
    kr_aten_set(node, kr_binary_scalar(b, KR_OP_PRELU, kr_aten_input(node, 0), slope));
}

static void import_prelu(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_operand(node, 0), *slopes = kr_aten_operand(node, 1);
    if (kr_rank(x) < 2)
        slopes = kr_as_scalar(b, slopes, "the weight");
    else if (kr_rank(slopes) < 2)
        slopes = kr_along_axis(b, slopes, 1, kr_rank(x));
    kr_aten_set(node, kr_binary(b, KR_OP_PRELU, x, slopes));
}

/* scale * (x > 0 ? x : alpha * expm1(input_scale * x)) */
static void import_elu(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0), *y;
    double alpha = kr_aten_real(node, "alpha", 1), rate = kr_aten_real(node, "input_scale", 1);
    if (rate == 1) {
        y = kr_activate(b, (kr_cell_function){KR_ELU, .alpha = (float)alpha}, x);
    } else {
        y = kr_scale(b, kr_expm1(b, kr_scale(b, kr_clamp(b, x, -INFINITY, 0), rate)), alpha);
        y = kr_add(b, y, kr_clamp(b, x, 0, INFINITY));
    }
    kr_aten_set(node, kr_scale(b, y, kr_aten_real(node, "scale", 1)));
}

static void import_celu(kr_builder *b, kr_aten_node *node)
{
    kr_aten_set(node, kr_celu(b, kr_aten_input(node, 0), kr_aten_real(node, "alpha", 1)));
}

static void import_gelu(kr_builder *b, kr_aten_node *node)
{
    bool approximate = kr_aten_choice(node, "approximate", KR_CHOICES("none", "tanh"));
    kr_aten_set(node,
                kr_unary(b, approximate ? KR_OP_GELU_TANH : KR_OP_GELU, kr_aten_input(node, 0)));
}

static kr_value *softplus(kr_builder *b, kr_value *x)
{
    return kr_composite_result(b, (kr_composite_attrs){.kind = KR_COMPOSITE_SOFTPLUS},
                               (kr_roles){{x}});
}

/* Above the threshold it is x itself, which from 17 on is so in float32 anyway. */
static void import_softplus(kr_builder *b, kr_aten_node *node)
{
    double beta = kr_aten_real(node, "beta", 1), threshold = kr_aten_real(node, "threshold", 20);
    kr_value *x = kr_aten_input(node, 0), *scaled = kr_scale(b, x, beta);
    kr_value *y = kr_binary_scalar(b, KR_OP_DIV, softplus(b, scaled), beta);
    if (threshold < 17 || x->dtype == KR_F64)
        y = kr_select(b, kr_scalar_binary(b, KR_OP_LESS, threshold, scaled), x, y);
    kr_aten_set(node, y);
}

static void import_log_sigmoid(kr_builder *b, kr_aten_node *node)
{
    kr_aten_set(
        node, kr_unary(b, KR_OP_NEG, softplus(b, kr_unary(b, KR_OP_NEG, kr_aten_input(node, 0)))));
}

static void import_threshold(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_operand(node, 0);
    kr_value *is_low = kr_binary(b, KR_OP_LESS_EQUAL, x, kr_aten_operand(node, 1));
    kr_aten_set(node, kr_select(b, is_low, kr_aten_operand(node, 2), x));
}

enum { HARD, SOFT };

static void import_shrink(kr_builder *b, kr_aten_node *node)
{
    double threshold = kr_aten_real(node, "lambd", 0.5);
    kr_aten_set(node, kr_shrink(b, kr_aten_input(node, 0), node->variant == SOFT ? threshold : 0,
                                threshold));
}

static void import_glu(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    int axis = kr_aten_axis(node, "dim", -1, kr_rank(x));
    kr_dim half = kr_dim_floor_div(b->dims, kr_size(x, axis), 2);
    kr_value *gate = kr_unary(b, KR_OP_SIGMOID, kr_slice_axis(b, x, axis, half, half, 1));
    kr_aten_set(node, kr_mul(b, kr_slice_axis(b, x, axis, 0, half, 1), gate));
}

static kr_value *softmax_of(kr_builder *b, kr_aten_node *node, kr_value *x, int axis)
{
    kr_aten_named(node, "half_to_float");
    return kr_reshape(b, kr_softmax(b, node->variant, kr_with_rank(b, x, 1), axis), x->shape);
}

static void import_softmax(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_operand(node, 0);
    kr_aten_set(node, softmax_of(b, node, x, kr_aten_axis(node, "dim", -1, kr_rank(x))));
}

/* A row that is wholly masked gives zeros. */
static void import_safe_softmax(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_operand(node, 0);
    int axis = kr_aten_axis(node, "dim", -1, kr_rank(x));
    kr_value *is_open = kr_binary_scalar(b, KR_OP_NOT_EQUAL, x, -INFINITY);
    is_open = kr_reduce(b, KR_OP_REDUCE_MAX, is_open, KR_AXIS(axis));
    kr_value *y = softmax_of(b, node, x, axis);
    kr_aten_set(node, kr_select(b, is_open, y, kr_scalar(b, x->dtype, 0)));
}

const kr_aten_op kr_aten_activations_ops[] = {
    {"_safe_softmax", import_safe_softmax, KR_OP_SOFTMAX},
    {"celu", import_celu},
    {"elu", import_elu},
    {"gelu", import_gelu},
    {"glu", import_glu},
    {"hardshrink", import_shrink, HARD},
    {"hardsigmoid", import_hard_sigmoid},
    {"hardtanh", import_hardtanh},
    {"leaky_relu", import_leaky_relu},
    {"log_sigmoid log_sigmoid_forward", import_log_sigmoid},
    {"log_softmax _log_softmax special_log_softmax", import_softmax, KR_OP_LOG_SOFTMAX},
    {"prelu _prelu_kernel", import_prelu},
    {"relu", import_plain, KR_RELU},
    {"relu6", import_relu6},
    {"rrelu rrelu_with_noise rrelu_with_noise_functional", import_random_relu,
     .limits = "training mode"},
    {"selu", import_plain, KR_SELU},
    {"silu", import_plain, KR_SILU},
    {"softmax _softmax special_softmax", import_softmax, KR_OP_SOFTMAX},
    {"softplus", import_softplus},
    {"softshrink", import_shrink, SOFT},
    {"threshold", import_threshold},
    {0},
};
