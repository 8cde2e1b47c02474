/* Elementwise ops as layers. */
#include "targets/openvino/translate/translate.h"

static kr_out_tensor *translate_logic(kr_emitter *e, const kr_node *node)
{
    const char *layer =
        kr_format(e->arena, node->outputs->dtype == KR_BOOL ? "Logical%s-1%s" : "Bitwise%s-13%s",
                  e->row->type, node->input_count > 1 ? BROADCASTS : "");
    return kr_ov_finish(e, layer, kr_operands(e));
}

static kr_out_tensor *translate_clamp(kr_emitter *e, const kr_node *node)
{
    return kr_ov_clamp(e, kr_operand(e, 0), node->attrs.bounds);
}

/* Also for a bitcast between integers of one size. */
static kr_out_tensor *translate_cast(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *x = kr_operand(e, 0);
    if (node->outputs->dtype != KR_BOOL)
        return kr_ov_convert(e, x, node->outputs->dtype);
    return kr_ov_finish(e, "NotEqual-1" BROADCASTS, KR_TENSORS(x, kr_emit_scalar(e, x->dtype, 0)));
}

static kr_out_tensor *translate_atan(kr_emitter *e, const kr_node *node)
{
    (void)node;
    return kr_ov_finish(e, "Atan-1", KR_TENSORS(kr_operand(e, 0)));
}

/* Rounds to the encoding's steps, and spreads those over the bounds. */
static kr_out_tensor *fake_quantize(kr_emitter *e, const kr_node *quantize, kr_bounds to)
{
    kr_bounds from = kr_encoding_bounds(kr_encoding_of(quantize));
    kr_out_tensor *x = kr_tensor_of(e, quantize->inputs[0]);
    kr_out_tensor *low = kr_emit_scalar(e, KR_F32, from.low),
                  *high = kr_emit_scalar(e, KR_F32, from.high);
    kr_out_tensor *first = kr_emit_scalar(e, KR_F32, to.low),
                  *last = kr_emit_scalar(e, KR_F32, to.high);
    return kr_ov_apply(e, "FakeQuantize-1 levels=256" BROADCASTS,
                       KR_TENSORS(x, low, high, first, last));
}

static kr_out_tensor *translate_quantize(kr_emitter *e, const kr_node *node)
{
    kr_dtype dtype = node->outputs->dtype;
    kr_bounds codes = {kr_dtype_lowest(dtype), kr_dtype_highest(dtype)};
    return kr_ov_convert(e, fake_quantize(e, node, codes), dtype);
}

static kr_out_tensor *translate_dequantize(kr_emitter *e, const kr_node *node)
{
    kr_encoding encoding = kr_encoding_of(node);
    if (kr_ov_quantize_before(node))
        return fake_quantize(e, kr_ov_quantize_before(node), kr_encoding_bounds(encoding));
    /* A barrier after a quantize only asks for this form, and needs no layers of its own. */
    const kr_node *barrier = kr_producer_if(node->inputs[0], KR_OP_BARRIER);
    const kr_value *codes =
        (barrier && kr_producer_if(barrier->inputs[0], KR_OP_QUANTIZE) ? barrier : node)->inputs[0];
    kr_out_tensor *steps = kr_ov_convert(e, kr_tensor_of(e, codes), KR_F32);
    if (encoding.zero) {
        kr_out_tensor *zero =
            kr_ov_convert(e, kr_emit_scalar(e, encoding.dtype, encoding.zero), KR_F32);
        steps = kr_ov_binary(e, "Subtract-1", steps, zero);
    }
    return kr_ov_binary(e, "Multiply-1", steps, kr_emit_scalar(e, KR_F32, encoding.scale));
}

const kr_translation kr_ov_elementwise_translations[KR_OP_COUNT] = {
    [KR_OP_ABS] = {"Abs-1"},
    [KR_OP_NEG] = {"Negative-1"},
    [KR_OP_SIGN] = {"Sign-1"},
    [KR_OP_FLOOR] = {"Floor-1"},
    [KR_OP_CEIL] = {"Ceiling-1"},
    [KR_OP_ROUND] = {"Round-5 mode=half_to_even"},
    [KR_OP_SQRT] = {"Sqrt-1"},
    [KR_OP_EXP] = {"Exp-1"},
    [KR_OP_LOG] = {"Log-1"},
    [KR_OP_SIN] = {"Sin-1"},
    [KR_OP_COS] = {"Cos-1"},
    [KR_OP_TANH] = {"Tanh-1"},
    [KR_OP_SIGMOID] = {"Sigmoid-1"},
    [KR_OP_ERF] = {"Erf-1"},
    [KR_OP_GELU] = {"Gelu-7 approximation_mode=ERF"},
    [KR_OP_GELU_TANH] = {"Gelu-7 approximation_mode=TANH"},
    [KR_OP_HARD_SWISH] = {"HSwish-4"},
    [KR_OP_ELU] = {"Elu-1 alpha=1"},
    [KR_OP_NOT] = {"Not", translate_logic},
    [KR_OP_CLAMP] = {.translate = translate_clamp},
    [KR_OP_CAST] = {.translate = translate_cast},
    [KR_OP_BITCAST] = {.translate = translate_cast},
    [KR_OP_QUANTIZE] = {.translate = translate_quantize},
    [KR_OP_DEQUANTIZE] = {.translate = translate_dequantize},
    [KR_OP_ADD] = {"Add-1" BROADCASTS},
    [KR_OP_SUB] = {"Subtract-1" BROADCASTS},
    [KR_OP_MUL] = {"Multiply-1" BROADCASTS},
    [KR_OP_DIV] = {"Divide-1" BROADCASTS " m_pythondiv=false"},
    [KR_OP_MOD] = {"FloorMod-1" BROADCASTS},
    [KR_OP_REM] = {"Mod-1" BROADCASTS},
    [KR_OP_POW] = {"Power-1" BROADCASTS},
    [KR_OP_MIN] = {"Minimum-1" BROADCASTS},
    [KR_OP_MAX] = {"Maximum-1" BROADCASTS},
    [KR_OP_ATAN2] = {.translate = translate_atan},
    [KR_OP_PRELU] = {"PRelu-1"},
    [KR_OP_AND] = {"And", translate_logic},
    [KR_OP_OR] = {"Or", translate_logic},
    [KR_OP_XOR] = {"Xor", translate_logic},
    [KR_OP_EQUAL] = {"Equal-1" BROADCASTS},
    [KR_OP_NOT_EQUAL] = {"NotEqual-1" BROADCASTS},
    [KR_OP_LESS] = {"Less-1" BROADCASTS},
    [KR_OP_LESS_EQUAL] = {"LessEqual-1" BROADCASTS},
    [KR_OP_SELECT] = {"Select-1" BROADCASTS},
};
