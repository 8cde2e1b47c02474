/* The operators that PT2E quantization leaves, and fake quantization. */
#include <float.h>
#include <math.h>

#include "import/pytorch/ops/shared.h"

/* What each scale serves. */
enum { TENSOR, CHANNEL, TOKEN, GROUP };

typedef struct coding {
    kr_value *x; /* for groups, with each along a new last axis */
    kr_value *scale, *zero;
    kr_bounds codes;
} coding;

static kr_value *lined_up(kr_aten_node *node, kr_value *parameter, const kr_value *x)
{
    kr_builder *b = node->b;
    if (node->variant == TENSOR)
        return kr_as_scalar(b, parameter, "a scale or zero point");
    kr_require_least_rank(b, x, 1);
    if (node->variant == CHANNEL)
        return kr_along_axis(b, parameter, kr_aten_axis(node, "axis", 0, kr_rank(x)), kr_rank(x));
    return kr_reshape(b, parameter, kr_shape_with(x->shape, kr_rank(x) - 1, 1));
}

static coding coding_of(kr_builder *b, kr_aten_node *node, kr_value *x, kr_dtype dtype)
{
    if (node->variant == GROUP) {
        kr_require_least_rank(b, x, 1);
        kr_dim size = kr_dim_min(b->dims, kr_aten_int(node, "group_size", 128), kr_size(x, -1));
        x = kr_split_axis(b, x, kr_rank(x) - 1,
                          KR_SHAPE(kr_dim_floor_div(b->dims, kr_size(x, -1), size), size));
    }
    coding c = {x, lined_up(node, kr_cast(b, kr_aten_input(node, 1), KR_F32), x)};
    c.zero = kr_aten_at(node, 2) ? lined_up(node, kr_cast(b, kr_aten_input(node, 2), dtype), x)
                                 : kr_scalar(b, dtype, 0);
    c.codes = (kr_bounds){kr_aten_real(node, "quant_min", 0), kr_aten_real(node, "quant_max", 0)};
    kr_aten_named(node, "output_dtype");
    return c;
}

static bool covers_dtype(kr_bounds codes, kr_dtype dtype)
{
    return codes.low <= kr_dtype_lowest(dtype) && codes.high >= kr_dtype_highest(dtype);
}

/* Fewer codes than the dtype has are a clamp, which on the reals can join the layer before. */
static kr_value *quantized(kr_builder *b, coding c)
{
    kr_value *x = kr_cast(b, c.x, KR_F32);
    kr_dtype dtype = c.zero->dtype;
    if (!kr_dtype_in(dtype, KR_CODES)) {
        x = kr_unary(b, KR_OP_ROUND, kr_div(b, x, c.scale));
        x = kr_add(b, x, kr_cast(b, c.zero, KR_F32));
        return kr_cast(b, kr_clamp(b, x, c.codes.low, fmin(c.codes.high, 0x1.fffffep30)), dtype);
    }
    double scale, zero;
    if (!covers_dtype(c.codes, dtype) && kr_splat_of(b, c.scale, &scale) &&
        kr_splat_of(b, c.zero, &zero) && scale > 0)
        return kr_quantize(
            b, kr_clamp(b, x, (c.codes.low - zero) * scale, (c.codes.high - zero) * scale), c.scale,
            c.zero);
    return kr_clamp(b, kr_quantize(b, x, c.scale, c.zero), c.codes.low, c.codes.high);
}

static void import_quantize(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    kr_aten_set(node,
                kr_reshape(b, quantized(b, coding_of(b, node, x, kr_aten_dtype(node))), x->shape));
}

static void import_dequantize(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    coding c = coding_of(b, node, x, x->dtype);
    kr_aten_set(node, kr_reshape(b, kr_dequantize(b, c.x, c.scale, c.zero), x->shape));
}

static void import_fake_quantize(kr_builder *b, kr_aten_node *node)
{
    double low = kr_aten_real(node, "quant_min", 0), high = kr_aten_real(node, "quant_max", 0);
    static const kr_dtype dtypes[] = {KR_I8, KR_U8, KR_I16, KR_U16, KR_I32};
    int i = 0;
    while (i + 1 < KR_COUNT_OF(dtypes) &&
           (low < kr_dtype_lowest(dtypes[i]) || high > kr_dtype_highest(dtypes[i])))
        i++;
    coding c = coding_of(b, node, kr_aten_input(node, 0), dtypes[i]);
    kr_aten_set(node, kr_dequantize(b, quantized(b, c), c.scale, c.zero));
}

/* ---- Scales that are chosen at run time ---- */

typedef struct extremes {
    kr_value *low, *high; /* with 0 between them */
} extremes;

static extremes extremes_of(kr_builder *b, kr_aten_node *node, bool by_token)
{
    kr_value *x = kr_with_rank(b, kr_cast(b, kr_aten_input(node, 0), KR_F32), 1);
    if (!by_token)
        x = kr_merge_axes(b, x, 0, kr_rank(x));
    kr_axes last = KR_AXIS(kr_rank(x) - 1);
    kr_value *low = kr_clamp(b, kr_reduce(b, KR_OP_REDUCE_MIN, x, last), -INFINITY, 0);
    return (extremes){low, kr_clamp(b, kr_reduce(b, KR_OP_REDUCE_MAX, x, last), 0, INFINITY)};
}

static void import_choose_affine(kr_builder *b, kr_aten_node *node)
{
    extremes e = extremes_of(b, node, node->variant == TOKEN);
    double low = kr_aten_real(node, "quant_min", INT8_MIN),
           high = kr_aten_real(node, "quant_max", INT8_MAX);
    kr_value *scale = kr_binary_scalar(b, KR_OP_DIV, kr_sub(b, e.high, e.low), high - low);
    scale = kr_clamp(b, scale, kr_aten_real(node, "eps", FLT_EPSILON), INFINITY);
    kr_value *zero =
        kr_scalar_binary(b, KR_OP_SUB, low, kr_unary(b, KR_OP_ROUND, kr_div(b, e.low, scale)));
    kr_aten_set(node, scale);
    kr_aten_set_output(node, 1, kr_clamp(b, zero, low, high));
}

static void import_choose_symmetric(kr_builder *b, kr_aten_node *node)
{
    extremes e = extremes_of(b, node, node->variant == TOKEN);
    kr_value *reach = kr_binary(b, KR_OP_MAX, kr_unary(b, KR_OP_NEG, e.low), e.high);
    double low = kr_aten_real(node, "quant_min", -INT8_MAX),
           high = kr_aten_real(node, "quant_max", INT8_MAX);
    kr_value *scale = kr_binary_scalar(b, KR_OP_DIV, reach, (high - low) / 2);
    kr_aten_set(node, kr_clamp(b, scale, kr_aten_real(node, "eps", 1e-5 / INT8_MAX), INFINITY));
    kr_dtype dtype = KR_I8;
    kr_torch_dtype(kr_aten_int(node, "dtype", 0), &dtype, &(bool){false});
    kr_aten_set_output(node, 1, kr_full(b, KR_F32, scale->shape, dtype == KR_U8 ? 128 : 0));
}

static void import_convert(kr_builder *b, kr_aten_node *node)
{
    (void)b;
    kr_aten_set(node, kr_aten_input(node, 0));
}

#define PT2E "quantized_decomposed."

const kr_aten_op kr_aten_quantization_ops[] = {
    {"fake_quantize_per_channel_affine fake_quantize_per_channel_affine_cachemask " PT2E
     "fake_quant_per_channel",
     import_fake_quantize, CHANNEL},
    {"fake_quantize_per_tensor_affine fake_quantize_per_tensor_affine_cachemask",
     import_fake_quantize, TENSOR},
    {PT2E "choose_qparams", import_choose_affine, TENSOR},
    {PT2E "choose_qparams_per_token", import_choose_symmetric, TOKEN},
    {PT2E "choose_qparams_per_token_asymmetric " PT2E "_choose_qparams_per_token_asymmetric_impl",
     import_choose_affine, TOKEN},
    {PT2E "choose_qparams_symmetric", import_choose_symmetric, TENSOR},
    {PT2E "convert_element_type", import_convert},
    {PT2E "dequantize_per_channel", import_dequantize, CHANNEL},
    {PT2E "dequantize_per_channel_group", import_dequantize, GROUP},
    {PT2E "dequantize_per_tensor", import_dequantize, TENSOR},
    {PT2E "dequantize_per_token", import_dequantize, TOKEN},
    {PT2E "quantize_per_channel", import_quantize, CHANNEL},
    {PT2E "quantize_per_channel_group", import_quantize, GROUP},
    {PT2E "quantize_per_tensor", import_quantize, TENSOR},
    {PT2E "quantize_per_token", import_quantize, TOKEN},
    {0},
};
