/* Operators from codes to codes. Each dequantizes, acts as its float twin does, and quantizes; a
 * late pass joins the three again wherever the target has an integer kernel. */
#include "formulas/products.h"
#include "import/onnx/ops/codes.h"
#include "import/onnx/ops/layers.h"

/* Where a product's operands start; each has its scale and zero point after it. */
enum { LHS = 0, RHS = 3, AFTER_BOTH = 6 };

/* ONNX Runtime's variants may take images with their channels last. */
static kr_value *image_input(kr_builder *b, kr_onnx_node *node)
{
    kr_onnx_input_of_rank(b, node, 2);
    kr_value *x = kr_onnx_real_input(b, node, 0, 0);
    return kr_onnx_int(node, "channels_last", 0) ? kr_move_axis(b, x, kr_rank(x) - 1, 1) : x;
}

static void set_image_output(kr_builder *b, kr_onnx_node *node, kr_value *y, int scale)
{
    y = kr_onnx_int(node, "channels_last", 0) ? kr_move_axis(b, y, 1, kr_rank(y) - 1) : y;
    kr_onnx_set_coded_output(b, node, y, scale);
}

/* A bias counts in the steps of the products, along its last axis. */
static kr_value *real_bias(kr_builder *b, kr_onnx_node *node, int index, double factor)
{
    kr_value *bias = kr_onnx_optional_input(node, index);
    if (!bias)
        return NULL;
    kr_value *step = kr_as_scalar(b, kr_onnx_input(node, LHS + 1), "the input's scale");
    step = kr_scale(b, kr_mul(b, step, kr_onnx_input(node, RHS + 1)), factor);
    if (!kr_shape_is_all(step->shape, 1))
        bias = kr_broadcast(b, bias, kr_shape_broadcast(b->dims, bias->shape, step->shape));
    return kr_onnx_dequantize(b, bias, step, NULL, -1);
}

static void import_conv(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = image_input(b, node), *filter = kr_onnx_real_input(b, node, RHS, 0);
    kr_value *bias = real_bias(b, node, AFTER_BOTH + 2, 1);
    set_image_output(b, node, kr_onnx_convolve(b, node, x, filter, bias), AFTER_BOTH);
}

static void import_matmul(kr_builder *b, kr_onnx_node *node)
{
    kr_value *lhs = kr_onnx_real_input(b, node, LHS, -2);
    kr_value *rhs = kr_onnx_real_input(b, node, RHS, -1);
    kr_onnx_set_coded_output(b, node, kr_numpy_matmul(b, lhs, rhs), AFTER_BOTH);
}

static void import_gemm(kr_builder *b, kr_onnx_node *node)
{
    kr_value *lhs = kr_onnx_real_input(b, node, LHS, 0);
    kr_value *rhs = kr_onnx_real_input(b, node, RHS, kr_onnx_int(node, "transB", 0) ? 0 : 1);
    kr_value *bias = real_bias(b, node, AFTER_BOTH, kr_onnx_float(node, "alpha", 1));
    kr_value *y = kr_onnx_multiply_add(b, node, lhs, rhs, bias);
    if (kr_onnx_optional_input(node, AFTER_BOTH + 1))
        kr_onnx_set_coded_output(b, node, y, AFTER_BOTH + 1);
    else
        kr_onnx_set_output(node, 0, y);
}

static void import_binary(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_real_input(b, node, LHS, 0), *y = kr_onnx_real_input(b, node, RHS, 0);
    kr_onnx_set_coded_output(b, node, kr_binary(b, kr_onnx_variant(node), x, y), AFTER_BOTH);
}

static void import_sigmoid(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_real_input(b, node, 0, 0);
    kr_onnx_set_coded_output(b, node, kr_unary(b, KR_OP_SIGMOID, x), 3);
}

static void import_leaky_relu(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_real_input(b, node, 0, 0);
    double alpha = kr_onnx_float(node, "alpha", 0.01F);
    kr_onnx_set_coded_output(b, node, kr_binary_scalar(b, KR_OP_PRELU, x, alpha), 3);
}

static void import_softmax(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_real_input(b, node, 0, 0);
    int axis = kr_onnx_axis(b, kr_onnx_int(node, "axis", -1), kr_rank(x));
    kr_value *y = kr_onnx_softmax(b, KR_OP_SOFTMAX, x, axis, kr_onnx_required_int(node, "opset"));
    kr_onnx_set_coded_output(b, node, y, 3);
}

static void import_average_pool(kr_builder *b, kr_onnx_node *node)
{
    set_image_output(b, node, kr_onnx_average_pool(b, node, image_input(b, node)), 3);
}

static void import_global_average_pool(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = image_input(b, node);
    set_image_output(b, node, kr_reduce(b, KR_OP_REDUCE_MEAN, x, kr_axes_between(2, kr_rank(x))),
                     3);
}

static void import_concat(kr_builder *b, kr_onnx_node *node)
{
    enum { FIRST_PART = 2, PER_PART = 3 };
    kr_values parts = {(kr_onnx_input_count(node) - FIRST_PART) / PER_PART};
    KR_REQUIRE(b, parts.count > 0, "there is nothing to join");
    parts.items = KR_NEW(b->arena, kr_value *, parts.count);
    for (int i = 0; i < parts.count; i++)
        parts.items[i] = kr_onnx_real_input(b, node, FIRST_PART + PER_PART * i, 0);
    int axis = kr_onnx_axis(b, kr_onnx_required_int(node, "axis"), kr_rank(parts.items[0]));
    kr_onnx_set_coded_output(b, node, kr_concat(b, parts, axis), 0);
}

static void import_where(kr_builder *b, kr_onnx_node *node)
{
    kr_value *then = kr_onnx_real_input(b, node, 1 + LHS, 0);
    kr_value *otherwise = kr_onnx_real_input(b, node, 1 + RHS, 0);
    kr_value *y = kr_select(b, kr_onnx_input(node, 0), then, otherwise);
    kr_onnx_set_coded_output(b, node, y, 1 + AFTER_BOTH);
}

const kr_onnx_op kr_onnx_qlinear_ops[] = {
    {"QLinearConv", import_conv, .limits = "what Conv refuses"},
    {"QLinearMatMul", import_matmul, .limits = "codes of a float type"},
    {"com.microsoft.QGemm", import_gemm},
    {"com.microsoft.QLinearAdd", import_binary, KR_OP_ADD},
    {"com.microsoft.QLinearAveragePool", import_average_pool, .limits = "what AveragePool refuses"},
    {"com.microsoft.QLinearConcat", import_concat},
    {"com.microsoft.QLinearConv", import_conv, .limits = "what Conv refuses"},
    {"com.microsoft.QLinearGlobalAveragePool", import_global_average_pool},
    {"com.microsoft.QLinearLeakyRelu", import_leaky_relu},
    {"com.microsoft.QLinearMul", import_binary, KR_OP_MUL},
    {"com.microsoft.QLinearSigmoid", import_sigmoid},
    {"com.microsoft.QLinearSoftmax", import_softmax},
    {"com.microsoft.QLinearWhere", import_where},
    {0},
};
