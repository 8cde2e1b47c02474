/* QuantizeLinear and DequantizeLinear, for nodes and for coded constants. */
#include "targets/onnx/translate/translate.h"

enum { WIDE_OR_BLOCKED_OPSET = 21 };

static kr_axes varying_axes(kr_shape scales, kr_shape zeros)
{
    return kr_axes_between(0, scales.rank) & ~(kr_unit_axes(scales) & kr_unit_axes(zeros));
}

/* Scales or zeros as a scalar, or as a list along the one axis. */
static kr_out_tensor *as_list(kr_emitter *e, const kr_constant *c, kr_shape data, kr_axes axis)
{
    c = kr_constant_reshape(e->arena, c, kr_shape_without(c->shape, ~axis));
    return kr_emit_constant(e, kr_constant_broadcast(e->arena, c, kr_shape_without(data, ~axis)));
}

static kr_out_tensor *convert(kr_emitter *e, kr_out_tensors inputs, kr_dtype dtype, kr_axes axis)
{
    const kr_out_tensor *x = inputs.items[0];
    kr_out_tensor *y = kr_emit(e, dtype == KR_F32 ? "DequantizeLinear" : "QuantizeLinear", inputs,
                               dtype, x->shape);
    if (axis)
        kr_set_int(e, "axis", __builtin_ctz(axis));
    if (kr_dtype_size(x->dtype) == 2 || kr_dtype_size(dtype) == 2)
        kr_require_version(e, WIDE_OR_BLOCKED_OPSET);
    return y;
}

/* ---- Nodes ---- */

const char *kr_onnx_check_coding(kr_builder *b, const kr_node *node)
{
    const kr_value *x = node->inputs[0], *scale = node->inputs[1], *zero = node->inputs[2];
    kr_axes axes = varying_axes(scale->shape, zero->shape);
    if (axes & (axes - 1) || !kr_shape_equal(x->shape, node->outputs->shape) ||
        (axes && !(kr_constant_of(scale) && kr_constant_of(zero) &&
                   kr_is_static(kr_size(x, __builtin_ctz(axes))))))
        return "it has neither one scale nor a constant list of them";
    return x->dtype == KR_I32 && !kr_is_splat(b, zero, 0) ? "its int32 codes have a zero point"
                                                          : NULL;
}

static kr_out_tensor *translate_coding(kr_emitter *e, const kr_node *node)
{
    kr_axes axis = varying_axes(node->inputs[1]->shape, node->inputs[2]->shape);
    kr_out_tensor *inputs[3] = {e->operands[0]};
    for (int i = 1; i < 3; i++) {
        const kr_constant *c = kr_constant_of(node->inputs[i]);
        inputs[i] = c ? as_list(e, c, node->outputs->shape, axis)
                      : kr_onnx_emit_reshape(e, e->operands[i], KR_SCALAR);
    }
    return convert(e, (kr_out_tensors){inputs, 3}, node->outputs->dtype, axis);
}

const kr_translation kr_onnx_quantized_translations[KR_OP_COUNT] = {
    [KR_OP_QUANTIZE] = {.translate = translate_coding},
    [KR_OP_DEQUANTIZE] = {.translate = translate_coding},
};

/* ---- Constants ---- */

/* Whether each zero is a code itself, as ONNX has it. */
static bool has_whole_zeros(kr_context *ctx, const kr_coded *coded, kr_range range)
{
    kr_arena scratch = {ctx};
    const double *zeros = kr_constant_reals(&scratch, coded->zeros);
    bool are_whole = true;
    for (int64_t i = 0, count = kr_static_count(coded->zeros->shape); i < count; i++)
        are_whole &= zeros[i] == floor(zeros[i]) && zeros[i] >= (double)range.low &&
                     zeros[i] <= (double)range.high;
    kr_arena_clear(&scratch);
    return are_whole;
}

static bool can_pack(kr_context *ctx, const kr_coded *coded)
{
    kr_range nibbles = coded->codes->dtype == KR_I8 ? (kr_range){-8, 7} : (kr_range){0, 15};
    return kr_dtype_size(coded->codes->dtype) == 1 && coded->range.low >= nibbles.low &&
           coded->range.high <= nibbles.high && has_whole_zeros(ctx, coded, nibbles);
}

/* The blocks lie along the last axis until it is permuted. */
static kr_out_tensor *decode_blocks(kr_emitter *e, const kr_coded *coded, kr_perm perm,
                                    int64_t blocks)
{
    kr_arena *arena = e->arena;
    kr_shape shape = coded->codes->shape, grid = kr_shape_with(shape, perm.rank - 1, blocks);
    const kr_constant *parts[] = {
        coded->codes,
        kr_constant_broadcast(arena, coded->scales, grid),
        kr_constant_broadcast(arena, kr_constant_cast(arena, coded->zeros, coded->codes->dtype),
                              grid),
    };
    kr_out_tensor *inputs[3];
    for (int i = 0; i < 3; i++)
        inputs[i] = kr_emit_constant(e, kr_constant_permute(arena, parts[i], perm));
    inputs[0]->is_packed = inputs[2]->is_packed = can_pack(arena->ctx, coded);
    int count = has_whole_zeros(arena->ctx, coded, (kr_range){0, 0}) ? 2 : 3;
    kr_out_tensor *y = convert(e, (kr_out_tensors){inputs, count}, KR_F32,
                               KR_AXIS(kr_perm_invert(perm).axes[perm.rank - 1]));
    kr_set_int(e, "block_size", shape.dims[perm.rank - 1] / blocks);
    kr_require_version(e, WIDE_OR_BLOCKED_OPSET);
    return y;
}

static kr_out_tensor *decode_along(kr_emitter *e, const kr_coded *coded, kr_perm perm, kr_axes axis)
{
    kr_shape shape = coded->codes->shape;
    kr_out_tensor *codes = kr_emit_constant(e, kr_constant_permute(e->arena, coded->codes, perm));
    kr_out_tensor *zeros =
        as_list(e, kr_constant_cast(e->arena, coded->zeros, codes->dtype), shape, axis);
    kr_out_tensor *y =
        convert(e, KR_TENSORS(codes, as_list(e, coded->scales, shape, axis), zeros), KR_F32,
                axis ? KR_AXIS(kr_perm_invert(perm).axes[__builtin_ctz(axis)]) : 0);
    codes->is_packed = zeros->is_packed = can_pack(e->arena->ctx, coded);
    if (codes->is_packed)
        kr_require_version(e, WIDE_OR_BLOCKED_OPSET);
    return y;
}

/* NULL if ONNX has no form for these codes. */
static kr_out_tensor *decode(kr_emitter *e, const kr_coded *coded, kr_perm perm)
{
    kr_dtype dtype = coded->codes->dtype;
    if (!coded->scales) {
        kr_out_tensor *halves =
            kr_emit_constant(e, kr_constant_permute(e->arena, coded->codes, perm));
        kr_out_tensor *y = kr_emit(e, "Cast", KR_TENSORS(halves), KR_F32, halves->shape);
        kr_set_int(e, "to", kr_onnx_type_code(KR_F32));
        return y;
    }
    if (!kr_dtype_in(dtype, kr_ops[KR_OP_DEQUANTIZE].dtypes) ||
        !has_whole_zeros(e->arena->ctx, coded,
                         dtype == KR_I32 ? (kr_range){0, 0} : kr_codes_of(dtype)))
        return NULL;
    kr_axes axes = varying_axes(coded->scales->shape, coded->zeros->shape);
    if (!axes)
        return decode_along(e, coded, perm, 0);
    int last = perm.rank - 1;
    int64_t scales = coded->scales->shape.dims[last], zeros = coded->zeros->shape.dims[last];
    int64_t blocks = kr_max64(scales, zeros);
    if (blocks > 1 && blocks < coded->codes->shape.dims[last])
        return decode_blocks(e, coded, perm, blocks);
    return axes & (axes - 1) || (blocks > 1 && kr_min64(scales, zeros) > 1 && scales != zeros)
               ? NULL
               : decode_along(e, coded, perm, axes);
}

kr_out_tensor *kr_onnx_emit_constant(kr_emitter *e, const kr_constant *c, kr_perm perm)
{
    kr_coded coded;
    bool is_coded = kr_constant_coded(e->arena, c, &coded) && !kr_shape_is_empty(c->shape);
    kr_out_tensor *decoded = is_coded ? decode(e, &coded, perm) : NULL;
    return decoded ? decoded : kr_emit_constant(e, kr_constant_permute(e->arena, c, perm));
}
