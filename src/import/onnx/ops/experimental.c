/* Operators that ONNX tried and withdrew in opset 10. ONNX Runtime still runs them, and old Core ML
 * and Caffe conversions hold them. */
#include "formulas/activations.h"
#include "import/onnx/ops/window.h"

static void import_affine(kr_builder *b, kr_onnx_node *node)
{
    kr_value *y = kr_scale(b, kr_onnx_input(node, 0), kr_onnx_float(node, "alpha", 1));
    kr_onnx_set_output(node, 0, kr_offset(b, y, kr_onnx_float(node, "beta", 0)));
}

static void import_scale(kr_builder *b, kr_onnx_node *node)
{
    kr_onnx_set_output(node, 0,
                       kr_scale(b, kr_onnx_input(node, 0), kr_onnx_float(node, "scale", 1)));
}

/* alpha * f(beta * x) */
static void import_scaled_activation(kr_builder *b, kr_onnx_node *node)
{
    KR_REQUIRE(b, kr_onnx_has(node, "alpha") && kr_onnx_has(node, "beta"),
               "it needs the attributes alpha and beta");
    kr_value *y = kr_scale(b, kr_onnx_input(node, 0), kr_onnx_float(node, "beta", 0));
    y = kr_activate(b, kr_activations[kr_onnx_variant(node)], y);
    kr_onnx_set_output(node, 0, kr_scale(b, y, kr_onnx_float(node, "alpha", 0)));
}

static void import_image_scaler(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input_of_rank(b, node, 4);
    x = kr_scale(b, x, kr_onnx_float(node, "scale", 1));
    kr_value *bias = kr_onnx_float_vector(b, node, "bias");
    if (bias)
        x = kr_binary_onto(b, KR_OP_ADD, x,
                           kr_along_axis(b, kr_cast(b, bias, x->dtype), 1, kr_rank(x)));
    kr_onnx_set_output(node, 0, x);
}

/* The border is left, top, right and bottom; `scale` is a height and a width that replace the last
 * two. */
static void import_crop(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    kr_require_rank(b->dims, x, "the input", 4);
    int64_t border[4] = {0}, size[2];
    kr_onnx_spatial_list(b, node, "border", 4, border);
    kr_onnx_spatial_list(b, node, "scale", 2, size);
    bool is_sized = kr_onnx_int_list(node, "scale").count;
    for (int i = 0; i < 2; i++) {
        int64_t start = border[1 - i];
        kr_dim rest = kr_dim_sub(b->dims, kr_size(x, 2 + i), start + border[3 - i]);
        x = kr_slice_axis(b, x, 2 + i, start, is_sized ? size[i] : rest, 1);
    }
    kr_onnx_set_output(node, 0, x);
}

const kr_onnx_op kr_onnx_experimental_ops[] = {
    {"Affine", import_affine},
    {"Crop", import_crop},
    {"ImageScaler", import_image_scaler},
    {"ParametricSoftplus", import_scaled_activation, KR_SOFTPLUS},
    {"Scale", import_scale},
    {"ScaledTanh", import_scaled_activation, KR_TANH},
    {0},
};
