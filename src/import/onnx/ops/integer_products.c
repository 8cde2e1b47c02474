/* Products of codes whose sums are not quantized again. They are computed in float32, which every
 * target has fast kernels for, and which holds each integer up to 2^24. */
#include <math.h>

#include "formulas/products.h"
#include "import/onnx/ops/codes.h"
#include "import/onnx/ops/layers.h"

enum { MATRICES, IMAGES };
enum { BITS = 8, EXACT_LIMIT = 1 << 24 };

static kr_value *multiply(kr_builder *b, kr_onnx_node *node, kr_value *x, kr_value *weights)
{
    return kr_onnx_variant(node) == IMAGES ? kr_onnx_convolve(b, node, x, weights, NULL)
                                           : kr_numpy_matmul(b, x, weights);
}

/* The most terms that one sum may have. */
static int64_t depth_of(kr_builder *b, const kr_onnx_node *node, const kr_value *x,
                        const kr_value *weights)
{
    kr_shape summed = kr_onnx_variant(node) == IMAGES
                          ? kr_shape_between(weights->shape, 1, kr_rank(weights))
                          : KR_SHAPE(kr_size(x, -1));
    return kr_dim_range(b->dims, kr_shape_count(b->dims, summed)).high;
}

/* Cuts x into digits so small that no sum of their products rounds, and joins the sums in int32. */
static kr_value *multiply_exactly(kr_builder *b, kr_onnx_node *node, kr_value *x, kr_value *weights)
{
    int64_t depth = depth_of(b, node, x, weights);
    int bits = BITS;
    while (bits > 0 && depth > (EXACT_LIMIT >> bits) / UINT8_MAX)
        bits--;
    if (!bits && kr_onnx_variant(node) == IMAGES)
        kr_fail(b->ctx, KR_UNSUPPORTED, "its sums have too many terms to be exact");
    if (!bits) {
        x = kr_cast(b, x, KR_I32);
        return multiply(b, node, x, kr_cast(b, weights, KR_I32));
    }
    kr_value *total = NULL;
    for (int shift = (BITS - 1) / bits * bits; shift >= 0; shift -= bits) {
        double place = ldexp(1, shift);
        kr_value *digit = shift ? kr_unary(b, KR_OP_FLOOR, kr_scale(b, x, 1 / place)) : x;
        x = shift ? kr_sub(b, x, kr_scale(b, digit, place)) : x;
        kr_value *sum = kr_scale(b, kr_cast(b, multiply(b, node, digit, weights), KR_I32), place);
        total = total ? kr_add(b, total, sum) : sum;
    }
    return total;
}

static kr_value *factor_input(kr_builder *b, kr_onnx_node *node, int index)
{
    kr_value *codes = kr_onnx_input(node, index);
    KR_REQUIRE(b, kr_rank(codes) > 0 && kr_dtype_in(codes->dtype, KR_ONLY(KR_I8) | KR_ONLY(KR_U8)),
               "the factors must be tensors of int8 or uint8");
    return codes;
}

/* An input that holds codes, less the zero point in input `zero`. */
static kr_value *steps_of(kr_builder *b, kr_onnx_node *node, int index, int zero, int axis)
{
    kr_value *codes = factor_input(b, node, index);
    return kr_onnx_dequantize(b, codes, NULL, kr_onnx_optional_input(node, zero), axis);
}

/* Sums that the model only turns into floats may round as floats do. */
static void import_integer_product(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = steps_of(b, node, 0, 2, -2);
    kr_value *weights = steps_of(b, node, 1, 3, kr_onnx_variant(node) == IMAGES ? 0 : -1);
    if (!kr_onnx_is_only_cast_to_float(node, 0)) {
        kr_onnx_set_output(node, 0, multiply_exactly(b, node, x, weights));
        return;
    }
    if (kr_onnx_comes_from(node, 0, "DynamicQuantizeLinear"))
        weights = kr_onnx_allow_hybrid(b, weights);
    kr_onnx_set_output(node, 0, kr_cast(b, multiply(b, node, x, weights), KR_I32));
}

static kr_value *real_weights(kr_builder *b, kr_onnx_node *node, int scale, int zero)
{
    kr_value *codes = factor_input(b, node, 1), *step = kr_onnx_input(node, scale);
    return kr_onnx_dequantize(b, codes, step, kr_onnx_optional_input(node, zero), -1);
}

static void import_integer_to_float(kr_builder *b, kr_onnx_node *node)
{
    enum { X_SCALE = 2, SCALE, X_ZERO, ZERO, BIAS };
    kr_value *codes = factor_input(b, node, 0), *step = kr_onnx_input(node, X_SCALE);
    kr_value *x = kr_onnx_dequantize(b, codes, step, kr_onnx_optional_input(node, X_ZERO), -2);
    kr_value *weights = real_weights(b, node, SCALE, ZERO);
    if (kr_onnx_comes_from(node, 0, "DynamicQuantizeLinear"))
        weights = kr_onnx_allow_hybrid(b, weights);
    kr_onnx_set_biased_output(b, node, kr_numpy_matmul(b, x, weights), BIAS);
}

static void import_dynamic_product(kr_builder *b, kr_onnx_node *node)
{
    enum { SCALE = 2, ZERO, BIAS };
    kr_onnx_coded x = kr_onnx_quantize_dynamically(b, kr_onnx_input(node, 0));
    kr_value *rounded = kr_dequantize(b, x.codes, x.scale, x.zero);
    kr_value *weights = kr_onnx_allow_hybrid(b, real_weights(b, node, SCALE, ZERO));
    kr_onnx_set_biased_output(b, node, kr_numpy_matmul(b, rounded, weights), BIAS);
}

const kr_onnx_op kr_onnx_integer_products_ops[] = {
    {"ConvInteger", import_integer_product, IMAGES,
     "what Conv refuses, or more than 32,896 terms in a sum"},
    {"MatMulInteger", import_integer_product, MATRICES},
    {"com.microsoft.DynamicQuantizeMatMul", import_dynamic_product},
    {"com.microsoft.MatMulIntegerToFloat", import_integer_to_float},
    {0},
};
