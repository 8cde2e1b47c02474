/* Quantized activations. The plugin finds its integer kernels itself: it runs a layer in int8 if
 * its data comes from a FakeQuantize, and its weights from int8 codes. */
#include <stdlib.h>

#include "passes/legalize/real_ranges.h"
#include "passes/simplify/match.h"
#include "targets/openvino/translate/translate.h"

#define BYTES (KR_ONLY(KR_I8) | KR_ONLY(KR_U8))
#define MOVED {BYTES, .keeps_encoding = true}

/* Without VNNI, x86 adds each two products in 16 bits, and saturates. */
enum { SAFE_WEIGHT = INT16_MAX / (2 * UINT8_MAX) };

static const kr_integer_support ops[KR_OP_COUNT] = {
    [KR_OP_DENSE] = {BYTES},  [KR_OP_CONV] = {BYTES},         [KR_OP_CONV_TRANSPOSE] = {BYTES},
    [KR_OP_ADD] = {BYTES},    [KR_OP_AVERAGE_POOL] = {BYTES}, [KR_OP_CONCAT] = MOVED,
    [KR_OP_MAX_POOL] = MOVED, [KR_OP_RESHAPE] = MOVED,        [KR_OP_TRANSPOSE] = MOVED,
    [KR_OP_SLICE] = MOVED,    [KR_OP_REDUCE_MEAN] = {BYTES},
};

static bool takes_hybrid(const kr_node *layer, const kr_coded *weights)
{
    return layer->op == KR_OP_DENSE && weights->scales && kr_dtype_size(weights->codes->dtype) == 1;
}

/* A depthwise kernel widens its products first. */
static int greatest_weight(const kr_node *layer)
{
    bool is_depthwise = layer->op == KR_OP_CONV && layer->attrs.conv.groups > 1 &&
                        layer->attrs.conv.groups == kr_size(layer->inputs[1], 0) &&
                        kr_size(layer->inputs[1], 1) == 1;
    return is_depthwise ? INT8_MAX : SAFE_WEIGHT;
}

const kr_quantized_support kr_ov_quantized = {ops, takes_hybrid, .gives_floats = true,
                                              .greatest_weight = greatest_weight};

static void find_large_code(void *found, int64_t offset, const void *bytes, size_t size)
{
    (void)offset;
    bool any = false;
    for (size_t i = 0; i < size; i++)
        any |= abs(((const int8_t *)bytes)[i]) > SAFE_WEIGHT;
    *(bool *)found |= any;
}

void kr_ov_vet_weights(kr_builder *b, const kr_node *node)
{
    kr_coded weights;
    bool saturates = false;
    if (kr_is_layer(node) && node->inputs[0]->node->op == KR_OP_DEQUANTIZE &&
        greatest_weight(node) == SAFE_WEIGHT &&
        kr_constant_coded(b->arena, kr_constant_of(node->inputs[1]), &weights) &&
        weights.codes->dtype == KR_I8)
        kr_constant_stream(b->ctx, weights.codes, find_large_code, &saturates);
    if (saturates)
        kr_notify(b->ctx,
                  "the model's weights use all 8 bits, so OpenVINO's sums can saturate on an x86 "
                  "processor without VNNI: check its accuracy there");
}

const char *kr_ov_check_coding(kr_builder *b, const kr_node *node)
{
    (void)b;
    kr_encoding encoding = kr_encoding_of(node);
    return encoding.scale && kr_dtype_in(encoding.dtype, BYTES)
               ? NULL
               : "its codes are not bytes with one constant scale and zero point";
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

kr_out_tensor *kr_ov_translate_quantize(kr_emitter *e, const kr_node *node)
{
    kr_dtype dtype = node->outputs->dtype;
    kr_bounds codes = {kr_dtype_lowest(dtype), kr_dtype_highest(dtype)};
    return kr_ov_convert(e, fake_quantize(e, node, codes), dtype);
}

/* Whether an error in the last bits of the operands stays about as small in the result. */
static bool is_smooth(kr_builder *b, const kr_node *node)
{
    enum { MAX_FACTOR = 1 << 16 }; /* a greater one makes a mask */
    const kr_value *last = node->inputs[node->input_count - 1];
    switch (node->op) {
    case KR_OP_MUL:
        return !kr_constant_of(last) || kr_magnitude(kr_real_bounds(b, last)) < MAX_FACTOR;
    case KR_OP_DIV: return kr_constant_of(last) != NULL;
    case KR_OP_ABS:
    case KR_OP_NEG:
    case KR_OP_EXP:
    case KR_OP_TANH:
    case KR_OP_SIGMOID:
    case KR_OP_ERF:
    case KR_OP_GELU:
    case KR_OP_GELU_TANH:
    case KR_OP_HARD_SWISH:
    case KR_OP_ELU:
    case KR_OP_CLAMP:
    case KR_OP_ADD:
    case KR_OP_SUB:
    case KR_OP_MIN:
    case KR_OP_MAX:
    case KR_OP_PRELU:
    case KR_OP_REDUCE_SUM:
    case KR_OP_REDUCE_MEAN:
    case KR_OP_REDUCE_MIN:
    case KR_OP_REDUCE_MAX:
    case KR_OP_SOFTMAX:
    case KR_OP_MATMUL:
    case KR_OP_MAX_POOL:
    case KR_OP_AVERAGE_POOL:
    case KR_OP_RESIZE: return true;
    default: return kr_is_layer(node) || kr_op_is(node->op, KR_MOVES_DATA);
    }
}

/* Whether every use ends in another rounding or a norm, by way of smooth ops. */
static bool hides_last_bits(kr_builder *b, const kr_value *value, int *budget)
{
    KR_FOR_USES (use, value) {
        const kr_node *user = use->user;
        if (user->op == KR_OP_QUANTIZE || user->op == KR_OP_NORMALIZE || user->op == KR_OP_BIND)
            continue;
        if (--*budget < 0 || !is_smooth(b, user) || !hides_last_bits(b, user->outputs, budget))
            return false;
    }
    return true;
}

/* One FakeQuantize for the pair lets the plugin fuse more, but (seen in 2026.5) it computes
 * step * scale + low, which gives 2e-7 for a zero. Where that could show, the codes are written. */
kr_out_tensor *kr_ov_translate_dequantize(kr_emitter *e, const kr_node *node)
{
    kr_encoding encoding = kr_encoding_of(node);
    const kr_node *quantize = kr_producer_if(node->inputs[0], KR_OP_QUANTIZE);
    if (quantize && kr_encoding_equal(kr_encoding_of(quantize), encoding) &&
        hides_last_bits(e->builder, node->outputs, &(int){256}))
        return fake_quantize(e, quantize, kr_encoding_bounds(encoding));
    kr_out_tensor *steps = kr_ov_convert(e, kr_operand(e, 0), KR_F32);
    if (encoding.zero) {
        kr_out_tensor *zero =
            kr_ov_convert(e, kr_emit_scalar(e, encoding.dtype, encoding.zero), KR_F32);
        steps = kr_ov_binary(e, "Subtract-1", steps, zero);
    }
    return kr_ov_binary(e, "Multiply-1", steps, kr_emit_scalar(e, KR_F32, encoding.scale));
}
