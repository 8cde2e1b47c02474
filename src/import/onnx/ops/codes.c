/* Quantizing and dequantizing. */
#include "import/onnx/ops/codes.h"

#include <math.h>

#include "import/onnx/held.h"
#include "import/weights.h"
#include "ir/encoding.h"

/* A scale or zero point that broadcasts to x: one number, a vector along the axis (which may be
 * negative), or already a tensor. */
static kr_value *lined_up(kr_builder *b, kr_value *parameter, const kr_value *x, int64_t axis)
{
    if (kr_shape_is_all(parameter->shape, 1))
        return kr_reshape(b, parameter, KR_SCALAR);
    if (kr_rank(parameter) == 1)
        parameter = kr_along_axis(b, parameter, kr_onnx_axis(b, axis, kr_rank(x)), kr_rank(x));
    kr_shape both = kr_shape_broadcast(b->dims, x->shape, parameter->shape);
    KR_REQUIRE(b, kr_shape_compatible(b->dims, both, x->shape),
               "a scale or zero point of the shape %s does not fit %s",
               kr_shape_text(b->dims, parameter->shape), kr_shape_text(b->dims, x->shape));
    return parameter;
}

/* Codes that are floats have no zero point; for them `op` is div or mul. */
static kr_value *convert(kr_builder *b, kr_op op, kr_value *x, kr_value *scale, kr_value *zero,
                         int64_t axis)
{
    scale = lined_up(b, kr_cast(b, scale, KR_F32), x, axis);
    if (op == KR_OP_DIV || op == KR_OP_MUL)
        return kr_binary(b, op, x, scale);
    return kr_build_broadcasting(b, op, KR_VALUES(x, scale, lined_up(b, zero, x, axis)));
}

kr_value *kr_onnx_dequantize(kr_builder *b, kr_value *codes, kr_value *scale, kr_value *zero,
                             int64_t axis)
{
    scale = scale ? scale : kr_scalar(b, KR_F32, 1);
    zero = zero ? zero : kr_scalar(b, codes->dtype, 0);
    return convert(b, KR_OP_DEQUANTIZE, codes, scale, zero, axis);
}

kr_value *kr_onnx_real_input(kr_builder *b, kr_onnx_node *node, int first, int64_t axis)
{
    kr_value *codes = kr_onnx_input(node, first), *scale = kr_onnx_input(node, first + 1);
    return kr_onnx_dequantize(b, codes, scale, kr_onnx_optional_input(node, first + 2), axis);
}

void kr_onnx_set_coded_output(kr_builder *b, kr_onnx_node *node, kr_value *y, int scale)
{
    kr_value *zero = kr_onnx_optional_input(node, scale + 1);
    zero = zero ? zero : kr_scalar(b, kr_onnx_input(node, 0)->dtype, 0);
    zero = kr_as_scalar(b, zero, "the result's zero point");
    kr_value *step = kr_as_scalar(b, kr_onnx_input(node, scale), "the result's scale");
    kr_onnx_set_output(node, 0, convert(b, KR_OP_QUANTIZE, y, step, zero, 0));
}

void kr_onnx_set_biased_output(kr_builder *b, kr_onnx_node *node, kr_value *y, int bias)
{
    kr_value *addend = kr_onnx_optional_input(node, bias);
    y = addend ? kr_binary_onto(b, KR_OP_ADD, y, kr_cast(b, addend, KR_F32)) : y;
    kr_onnx_set_output(node, 0, kr_cast(b, y, kr_onnx_input(node, 2)->dtype));
}

kr_value *kr_onnx_allow_hybrid(kr_builder *b, kr_value *weights)
{
    if (!kr_is_coded(weights))
        return weights;
    kr_constant *c = KR_COPY(b->arena, kr_constant, kr_constant_of(weights), 1);
    c->allows_hybrid = true;
    return kr_constant_value(b, c);
}

/* ---- QuantizeLinear and DequantizeLinear ---- */

/* One entry for each block along the axis becomes one for each element. */
static kr_value *repeat_for_blocks(kr_builder *b, kr_value *parameter, const kr_value *x, int axis,
                                   int64_t block)
{
    if (kr_shape_is_all(parameter->shape, 1))
        return parameter;
    kr_value *places = kr_binary_scalar(b, KR_OP_DIV, kr_iota(b, kr_size(x, axis)), (double)block);
    return kr_gather(b, parameter, places, axis);
}

static kr_value *convert_blocks(kr_builder *b, kr_op op, kr_value *x, kr_value *scale,
                                kr_value *zero, int axis, int64_t block)
{
    kr_dim count = kr_dim_ceil_div(b->dims, kr_size(x, axis), block);
    kr_require_shape(b, scale, "the scale", kr_shape_with(x->shape, axis, count));
    if (kr_shape_is_all(zero->shape, 1))
        zero = kr_reshape(b, zero, kr_shape_filled(kr_rank(x), 1));
    else
        kr_require_shape(b, zero, "the zero point", scale->shape);
    if (kr_dim_mul(b->dims, count, block) != kr_size(x, axis)) {
        scale = repeat_for_blocks(b, scale, x, axis, block);
        return convert(b, op, x, scale, repeat_for_blocks(b, zero, x, axis, block), axis);
    }
    kr_value *blocks = kr_split_axis(b, x, axis, KR_SHAPE(count, block));
    scale = kr_unsqueeze(b, scale, axis + 1);
    zero = kr_unsqueeze(b, zero, axis + 1);
    return kr_reshape(b, convert(b, op, blocks, scale, zero, axis), x->shape);
}

kr_value *kr_onnx_dequantize_blocks(kr_builder *b, kr_value *codes, kr_value *scale, kr_value *zero,
                                    int axis, int64_t block)
{
    zero = zero ? zero : kr_scalar(b, codes->dtype, 0);
    return convert_blocks(b, KR_OP_DEQUANTIZE, codes, scale, zero, axis, block);
}

static kr_value *convert_as_told(kr_builder *b, kr_onnx_node *node, kr_op op, kr_value *x,
                                 kr_value *zero)
{
    kr_value *scale = kr_onnx_numbers_input(node, 1);
    KR_REQUIRE(b, scale, "its input 1 is missing");
    int64_t axis = kr_rank(x) == 1 ? 0 : kr_onnx_int(node, "axis", 1);
    kr_onnx_has(node, "axis");
    if (kr_onnx_int(node, "block_size", 0) && !kr_shape_is_all(scale->shape, 1)) {
        int64_t block = kr_onnx_count(b, node, "block_size");
        return convert_blocks(b, op, x, scale, zero, kr_onnx_axis(b, axis, kr_rank(x)), block);
    }
    KR_REQUIRE(b, kr_rank(scale) < 2 || kr_shape_is_all(scale->shape, 1),
               "a scale with several axes needs a block_size");
    return convert(b, op, x, scale, zero, axis);
}

static kr_value *quantize_to_floats(kr_builder *b, kr_onnx_node *node, kr_value *x, int held_type)
{
    kr_float_format format = kr_proto_float_format(held_type);
    KR_REQUIRE(b, format.mantissa_bits, "codes cannot be of the type float8e8m0");
    x = convert_as_told(b, node, KR_OP_DIV, x, kr_scalar(b, KR_F32, 0));
    return kr_round_to_narrow_floats(b, x, format, kr_onnx_int(node, "saturate", 1));
}

static kr_value *quantize_to_integers(kr_builder *b, kr_onnx_node *node, kr_value *x,
                                      kr_value *zero, int held_type)
{
    kr_packing packing = kr_proto_packing(held_type);
    bool is_signed = packing.sign == KR_TWOS_COMPLEMENT;
    kr_dtype dtype = held_type ? (is_signed ? KR_I8 : KR_U8)
                               : kr_onnx_dtype(node, "output_dtype", zero ? zero->dtype : KR_U8);
    zero = zero ? zero : kr_scalar(b, dtype, 0);
    KR_REQUIRE(b, zero->dtype == dtype, "output_dtype must be the type of the zero point");
    kr_value *codes = convert_as_told(b, node, KR_OP_QUANTIZE, x, zero);
    double count = ldexp(1, packing.bits), least = is_signed ? -count / 2 : 0;
    return held_type ? kr_clamp(b, codes, least, least + count - 1) : codes;
}

/* As in ONNX Runtime, the division is in float32 whatever the types. */
static void import_quantize(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_cast(b, kr_onnx_input(node, 0), KR_F32),
             *zero = kr_onnx_numbers_input(node, 2);
    int stated = kr_onnx_narrow_type(node, "output_dtype");
    int held_type = zero ? kr_onnx_held_type(node, 2) : stated;
    KR_REQUIRE(b, stated == held_type || !kr_onnx_int(node, "output_dtype", 0),
               "output_dtype must be the type of the zero point");
    kr_onnx_has(node, "saturate"); /* only for floats */
    kr_onnx_has(node, "precision");
    kr_value *codes = kr_proto_is_narrow_float(held_type)
                          ? quantize_to_floats(b, node, x, held_type)
                          : quantize_to_integers(b, node, x, zero, held_type);
    kr_onnx_set_held_output(node, 0, codes, held_type);
}

/* Scales that are powers of two, as in the MX formats, usually leave weights exact in float16. */
static kr_value *dequantize_floats(kr_builder *b, kr_onnx_node *node, kr_value *codes,
                                   kr_value *zero)
{
    kr_value *reals = convert_as_told(b, node, KR_OP_MUL, codes, zero);
    const kr_constant *weights = kr_is_coded(codes) ? kr_constant_of(reals) : NULL;
    return weights && kr_constant_is_exact_in(b->arena, weights, KR_F16)
               ? kr_widen_weights(b, kr_cast(b, reals, KR_F16), kr_onnx_options(node))
               : reals;
}

static void import_dequantize(kr_builder *b, kr_onnx_node *node)
{
    kr_value *codes = kr_onnx_numbers_input(node, 0), *zero = kr_onnx_numbers_input(node, 2);
    const kr_value *scale = kr_onnx_numbers_input(node, 1);
    KR_REQUIRE(b, codes && scale, "its input %d is missing", codes != NULL);
    zero = zero ? zero : kr_scalar(b, codes->dtype, 0);
    kr_dtype dtype = kr_onnx_dtype(node, "output_dtype", scale->dtype);
    KR_REQUIRE(b, kr_is_float(dtype), "the result must be of a float type");
    kr_value *reals = kr_proto_is_narrow_float(kr_onnx_held_type(node, 0))
                          ? dequantize_floats(b, node, codes, zero)
                          : convert_as_told(b, node, KR_OP_DEQUANTIZE, codes, zero);
    kr_onnx_set_output(node, 0, kr_cast(b, reals, dtype));
}

/* ---- DynamicQuantizeLinear ---- */

static kr_value *extreme(kr_builder *b, kr_op op, kr_value *x)
{
    return kr_reshape(b, kr_reduce(b, op, x, kr_axes_between(0, kr_rank(x))), KR_SCALAR);
}

kr_onnx_coded kr_onnx_quantize_dynamically(kr_builder *b, kr_value *x)
{
    KR_REQUIRE(b, x->dtype == KR_F32, "the input must be float32");
    kr_value *low = kr_clamp(b, extreme(b, KR_OP_REDUCE_MIN, x), -INFINITY, 0);
    kr_value *high = kr_clamp(b, extreme(b, KR_OP_REDUCE_MAX, x), 0, INFINITY);
    kr_value *scale = kr_binary_scalar(b, KR_OP_DIV, kr_sub(b, high, low), UINT8_MAX);
    kr_value *is_blank = kr_binary(b, KR_OP_EQUAL, low, high);
    scale = kr_select(b, is_blank, kr_scalar(b, KR_F32, 1), scale);
    kr_value *depth = kr_unary(b, KR_OP_NEG, low);
    kr_value *zero = kr_quantize(b, depth, scale, kr_scalar(b, KR_U8, 0));
    return (kr_onnx_coded){kr_quantize(b, x, scale, zero), scale, zero};
}

static void import_dynamic_quantize(kr_builder *b, kr_onnx_node *node)
{
    kr_onnx_coded y = kr_onnx_quantize_dynamically(b, kr_onnx_input(node, 0));
    kr_onnx_set_output(node, 0, y.codes);
    kr_onnx_set_output(node, 1, y.scale);
    kr_onnx_set_output(node, 2, y.zero);
}

const kr_onnx_op kr_onnx_codes_ops[] = {
    {"DequantizeLinear", import_dequantize},
    {"DynamicQuantizeLinear", import_dynamic_quantize},
    {"QuantizeLinear", import_quantize},
    {"com.microsoft.DequantizeLinear", import_dequantize},
    {"com.microsoft.QuantizeLinear", import_quantize},
    {0},
};
