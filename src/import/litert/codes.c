/* Between the codes of quantized tensors and the reals that they stand for. */
#include "import/litert/node.h"

/* The scales or zeros, for a value that --shape may have resized but not given other axes. */
static kr_value *lined_up(kr_builder *b, const kr_constant *c, const kr_value *x, kr_dtype dtype)
{
    kr_value *parameter = kr_cast(b, kr_constant_value(b, c), dtype);
    if (kr_shape_is_all(c->shape, 1))
        return kr_reshape(b, parameter, KR_SCALAR);
    kr_require_rank(b->dims, x, "a tensor with scales along an axis", c->shape.rank);
    return parameter;
}

static kr_value *dequantize_blocks(kr_builder *b, kr_value *codes, const kr_lite_tensor *declared)
{
    kr_require_shape(b, codes, "a tensor that is quantized in blocks", declared->shape);
    const kr_constant *stored = kr_constant_of(codes);
    KR_REQUIRE(b, stored, "only weights can be quantized in blocks");
    kr_coded coded = {
        stored, stored->kind == KR_CONSTANT_PACKED ? stored->codes : kr_codes_of(stored->dtype),
        kr_constant_cast(b->arena, declared->scales, KR_F32),
        kr_constant_cast(b->arena, declared->zeros, KR_F32)};
    return kr_constant_value(b, kr_constant_decode(b->arena, coded));
}

kr_value *kr_lite_dequantize(kr_builder *b, kr_value *codes, const kr_lite_tensor *declared)
{
    if (!declared->scales || !kr_dtype_in(codes->dtype, KR_CODES))
        return codes;
    if (declared->block_size)
        return dequantize_blocks(b, codes, declared);
    kr_value *scales = lined_up(b, declared->scales, codes, KR_F32);
    return kr_dequantize(b, codes, scales, lined_up(b, declared->zeros, codes, codes->dtype));
}

kr_value *kr_lite_quantize(kr_builder *b, kr_value *reals, const kr_lite_tensor *declared,
                           kr_dtype dtype)
{
    if (!declared->scales || !kr_dtype_in(dtype, KR_CODES))
        return reals;
    if (declared->block_size || kr_tfl_dtype_of(declared->type) != dtype)
        kr_fail(b->ctx, KR_UNSUPPORTED, "it quantizes in blocks, or to less than 8 bits");
    kr_value *scales = lined_up(b, declared->scales, reals, KR_F32);
    return kr_quantize(b, reals, scales, lined_up(b, declared->zeros, reals, dtype));
}

/* The first hybrid files have int8 under the name of uint8. */
kr_value *kr_lite_symmetric_reals(kr_builder *b, kr_value *codes, const kr_lite_tensor *declared)
{
    if (kr_tfl_dtype_of(declared->type) != KR_U8 || !declared->encoding.scale)
        return kr_lite_dequantize(b, codes, declared);
    return kr_decode(b, kr_bitcast(b, codes, KR_I8),
                     (kr_encoding){KR_I8, declared->encoding.scale});
}

/* With float data, a layer whose weights are codes is hybrid: its kernel rounds the data too, which
 * kerf takes as leave to do so. */
kr_value *kr_lite_weights(const kr_lite_node *node, int data, int weights)
{
    kr_builder *b = node->builder;
    if (kr_lite_raw_input(node, data)->dtype != KR_F32)
        return kr_lite_input(node, weights);
    kr_value *codes = kr_lite_raw_input(node, weights);
    kr_value *reals = kr_lite_symmetric_reals(b, codes, kr_lite_input_declaration(node, weights));
    kr_coded coded;
    if (reals == codes || !kr_constant_coded(b->arena, kr_constant_of(reals), &coded))
        return reals;
    coded.allows_hybrid = true;
    return kr_constant_value(b, kr_constant_decode(b->arena, coded));
}

/* The kernels add an integer bias to their sums, whatever scale it declares. */
kr_value *kr_lite_bias(const kr_lite_node *node, int data, int weights, int bias)
{
    kr_builder *b = node->builder;
    if (!kr_lite_optional_input(node, bias))
        return NULL;
    kr_value *codes = kr_lite_raw_input(node, bias);
    codes = kr_merge_axes(b, codes, 0, kr_rank(codes));
    const kr_lite_tensor *filter = kr_lite_input_declaration(node, weights);
    float data_scale = kr_lite_input_declaration(node, data)->encoding.scale;
    if (kr_is_float(codes->dtype) || !data_scale || !filter->scales)
        return codes;
    kr_value *scales = kr_cast(b, kr_constant_value(b, filter->scales), KR_F32);
    scales = kr_scale(b, kr_merge_axes(b, scales, 0, kr_rank(scales)), data_scale);
    if (codes->dtype != KR_I32)
        return kr_mul(b, kr_cast(b, codes, KR_F32), scales);
    return kr_dequantize(b, codes, scales, kr_scalar(b, KR_I32, 0));
}
