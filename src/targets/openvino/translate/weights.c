/* Constants as layers. Coded ones are stored as codes, behind the layers that the plugin knows as a
 * decompression. */
#include "targets/openvino/translate/translate.h"

static kr_out_tensor *as_reals(kr_emitter *e, const kr_constant *codes, bool is_packed)
{
    kr_out_tensor *stored = kr_emit_constant(e, codes);
    stored->is_packed = is_packed;
    return kr_ov_convert(e, stored, KR_F32);
}

static bool is_all_zero(kr_emitter *e, const kr_constant *c)
{
    static const float zero = 0;
    const kr_constant *one = kr_constant_view(e->arena, KR_F32, KR_SCALAR, &zero, NULL);
    one = kr_constant_reshape(e->arena, one, kr_shape_filled(c->shape.rank, 1));
    return kr_constant_equal(e->builder->ctx, c, kr_constant_broadcast(e->arena, one, c->shape));
}

/* Gives blocks an axis of their own, so that the scales and zeros broadcast. */
static bool split_blocks(kr_emitter *e, kr_coded *coded)
{
    int last = coded->codes->shape.rank - 1;
    if (last < 0)
        return false;
    kr_dim blocks = kr_max64(coded->scales->shape.dims[last], coded->zeros->shape.dims[last]);
    if (blocks == 1 || blocks == coded->codes->shape.dims[last])
        return false;
    const kr_constant **parts[] = {&coded->codes, &coded->scales, &coded->zeros};
    for (int i = 0; i < KR_COUNT_OF(parts); i++) {
        kr_shape shape = (*parts[i])->shape;
        kr_dim count = kr_min64(shape.dims[last], blocks), length = shape.dims[last] / count;
        shape =
            kr_shape_insert(e->builder->ctx, kr_shape_with(shape, last, count), last + 1, length);
        *parts[i] = kr_constant_reshape(e->arena, *parts[i], shape);
    }
    return true;
}

static kr_out_tensor *decoded(kr_emitter *e, kr_coded coded)
{
    bool has_blocks = split_blocks(e, &coded), has_zeros = !is_all_zero(e, coded.zeros);
    /* The plugin multiplies integers beside zero points only if the codes are unsigned. */
    if (has_blocks && has_zeros && coded.codes->dtype == KR_I8)
        coded = kr_shift_codes(e->arena, coded, KR_U8, -coded.range.low);
    kr_dtype dtype = coded.codes->dtype;
    bool is_packed =
        dtype == KR_I8 ? kr_fits_nibbles(coded.range) : dtype == KR_U8 && coded.range.high < 16;
    kr_out_tensor *steps = as_reals(e, coded.codes, is_packed);
    if (has_zeros) {
        kr_out_tensor *zeros =
            kr_constant_is_exact_in(e->arena, coded.zeros, dtype)
                ? as_reals(e, kr_constant_cast(e->arena, coded.zeros, dtype), false)
                : kr_emit_constant(e, coded.zeros);
        steps = kr_ov_binary(e, "Subtract-1", steps, zeros);
    }
    kr_out_tensor *scales =
        has_blocks && kr_constant_is_exact_in(e->arena, coded.scales, KR_F16)
            ? as_reals(e, kr_constant_cast(e->arena, coded.scales, KR_F16), false)
            : kr_emit_constant(e, coded.scales);
    return kr_ov_binary(e, "Multiply-1", steps, scales);
}

/* Wider codes, as of a bias, would save nothing. */
kr_out_tensor *kr_ov_weights(kr_emitter *e, const kr_constant *constant, kr_shape shape)
{
    kr_coded coded;
    if (!kr_constant_coded(e->arena, constant, &coded) || kr_shape_is_empty(shape) ||
        kr_dtype_size(coded.codes->dtype) >= kr_dtype_size(KR_F32))
        return kr_emit_constant(e, kr_constant_reshape(e->arena, constant, shape));
    kr_purpose purpose = e->purpose;
    e->purpose = KR_FOR_CONSTANTS;
    kr_out_tensor *reals =
        coded.scales ? decoded(e, coded)
                     : as_reals(e, kr_constant_reshape(e->arena, coded.codes, shape), false);
    if (!kr_shape_equal(reals->shape, shape))
        reals = kr_ov_reshape(e, reals, shape);
    e->purpose = purpose;
    return reals;
}

kr_out_tensor *kr_ov_shaped(kr_emitter *e, const kr_value *value, kr_shape shape)
{
    if (kr_constant_of(value))
        return kr_ov_weights(e, kr_constant_of(value), shape);
    kr_out_tensor *x = kr_tensor_of(e, value);
    return kr_shape_equal(value->shape, shape) ? x : kr_ov_reshape(e, x, shape);
}

kr_out_tensor *kr_ov_add_bias(kr_emitter *e, kr_out_tensor *y, int axis)
{
    const kr_value *bias = e->node->inputs[2];
    if (kr_is_splat(e->builder, bias, 0))
        return y;
    kr_shape shape = kr_shape_filled(kr_rank(e->node->outputs), 1);
    shape.dims[axis] = kr_size(bias, 0);
    return kr_ov_binary(e, "Add-1", y, kr_ov_shaped(e, bias, shape));
}
