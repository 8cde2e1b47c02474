/* QuantizeLinear and DequantizeLinear, for nodes and for coded constants. */
#include "targets/onnx/emitter.h"

enum { WIDE_OR_BLOCKED_OPSET = 21 };

static kr_axes varying_axes(kr_shape scales, kr_shape zeros)
{
    return kr_axes_between(0, scales.rank) & ~(kr_unit_axes(scales) & kr_unit_axes(zeros));
}

/* Scales or zeros as a scalar, or as a list along the one axis. */
static kr_ox_tensor *as_list(kr_ox_emitter *e, const kr_constant *c, kr_shape data, kr_axes axis)
{
    c = kr_constant_reshape(e->arena, c, kr_shape_without(c->shape, ~axis));
    return kr_ox_initializer(e, kr_constant_broadcast(e->arena, c, kr_shape_without(data, ~axis)));
}

static kr_ox_tensor *convert(kr_ox_emitter *e, kr_ox_tensors inputs, kr_dtype dtype, kr_axes axis)
{
    const kr_ox_tensor *x = inputs.items[0];
    kr_ox_tensor *y = kr_ox_add(e, dtype == KR_F32 ? "DequantizeLinear" : "QuantizeLinear", inputs,
                                dtype, x->shape);
    if (axis)
        kr_ox_set_int(e, "axis", __builtin_ctz(axis));
    if (kr_dtype_size(x->dtype) == 2 || kr_dtype_size(dtype) == 2)
        y->producer->opset = WIDE_OR_BLOCKED_OPSET;
    return y;
}

/* ---- Nodes ---- */

const char *kr_ox_check_coding(kr_builder *b, const kr_node *node)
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

static kr_ox_tensor *translate_coding(kr_ox_emitter *e, const kr_node *node)
{
    kr_axes axis = varying_axes(node->inputs[1]->shape, node->inputs[2]->shape);
    kr_ox_tensor *inputs[3] = {e->operands[0]};
    for (int i = 1; i < 3; i++) {
        const kr_constant *c = kr_constant_of(node->inputs[i]);
        inputs[i] = c ? as_list(e, c, node->outputs->shape, axis)
                      : kr_ox_reshape(e, e->operands[i], KR_SCALAR);
    }
    return convert(e, (kr_ox_tensors){inputs, 3}, node->outputs->dtype, axis);
}

const kr_ox_translation kr_ox_quantized_ops[] = {
    {KR_OP_QUANTIZE, translate_coding},
    {KR_OP_DEQUANTIZE, translate_coding},
    {0},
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
static kr_ox_tensor *decode_blocks(kr_ox_emitter *e, const kr_coded *coded, kr_perm perm,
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
    kr_ox_tensor *inputs[3];
    for (int i = 0; i < 3; i++)
        inputs[i] = kr_ox_initializer(e, kr_constant_permute(arena, parts[i], perm));
    inputs[0]->is_packed = inputs[2]->is_packed = can_pack(arena->ctx, coded);
    int count = has_whole_zeros(arena->ctx, coded, (kr_range){0, 0}) ? 2 : 3;
    kr_ox_tensor *y = convert(e, (kr_ox_tensors){inputs, count}, KR_F32,
                              KR_AXIS(kr_perm_invert(perm).axes[perm.rank - 1]));
    kr_ox_set_int(e, "block_size", shape.dims[perm.rank - 1] / blocks);
    y->producer->opset = WIDE_OR_BLOCKED_OPSET;
    return y;
}

static kr_ox_tensor *decode_along(kr_ox_emitter *e, const kr_coded *coded, kr_perm perm,
                                  kr_axes axis)
{
    kr_shape shape = coded->codes->shape;
    kr_ox_tensor *codes = kr_ox_initializer(e, kr_constant_permute(e->arena, coded->codes, perm));
    kr_ox_tensor *zeros =
        as_list(e, kr_constant_cast(e->arena, coded->zeros, codes->dtype), shape, axis);
    kr_ox_tensor *y =
        convert(e, KR_OX_LIST(codes, as_list(e, coded->scales, shape, axis), zeros), KR_F32,
                axis ? KR_AXIS(kr_perm_invert(perm).axes[__builtin_ctz(axis)]) : 0);
    codes->is_packed = zeros->is_packed = can_pack(e->arena->ctx, coded);
    if (codes->is_packed)
        y->producer->opset = WIDE_OR_BLOCKED_OPSET;
    return y;
}

/* NULL if ONNX has no form for these codes. */
static kr_ox_tensor *decode(kr_ox_emitter *e, const kr_coded *coded, kr_perm perm)
{
    kr_dtype dtype = coded->codes->dtype;
    if (!coded->scales) {
        kr_ox_tensor *halves =
            kr_ox_initializer(e, kr_constant_permute(e->arena, coded->codes, perm));
        kr_ox_tensor *y = kr_ox_add(e, "Cast", KR_OX_LIST(halves), KR_F32, halves->shape);
        kr_ox_set_int(e, "to", kr_ox_element_type(KR_F32));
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

kr_ox_tensor *kr_ox_constant(kr_ox_emitter *e, const kr_constant *c, kr_perm perm)
{
    kr_coded coded;
    bool is_coded = kr_constant_coded(e->arena, c, &coded) && !kr_shape_is_empty(c->shape);
    kr_ox_tensor *decoded = is_coded ? decode(e, &coded, perm) : NULL;
    return decoded ? decoded : kr_ox_initializer(e, kr_constant_permute(e->arena, c, perm));
}
