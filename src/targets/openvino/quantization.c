/* What runs in integers. The plugin finds its integer kernels itself: it runs a layer in int8 if
 * its data comes from a FakeQuantize, and its weights from int8 codes. */
#include <stdlib.h>

#include "passes/simplify/match.h"
#include "targets/openvino/openvino.h"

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

const kr_quantized_support kr_ov_quantized = {ops,
                                              takes_hybrid,
                                              .decodes_blocks = true,
                                              .keeps_logits_whole = true,
                                              .gives_floats = true,
                                              .greatest_weight = greatest_weight};

static void find_large_code(void *found, int64_t offset, const void *bytes, size_t size)
{
    (void)offset;
    bool any = false;
    for (size_t i = 0; i < size; i++)
        any |= abs(((const int8_t *)bytes)[i]) > SAFE_WEIGHT;
    *(bool *)found |= any;
}

bool kr_ov_may_saturate(kr_builder *b, const kr_node *layer)
{
    kr_coded weights;
    bool saturates = false;
    if (layer->inputs[0]->node->op == KR_OP_DEQUANTIZE && greatest_weight(layer) == SAFE_WEIGHT &&
        kr_constant_coded(b->arena, kr_constant_of(layer->inputs[1]), &weights) &&
        weights.codes->dtype == KR_I8)
        kr_constant_stream(b->ctx, weights.codes, find_large_code, &saturates);
    return saturates;
}

const char *kr_ov_check_coding(kr_builder *b, const kr_node *node)
{
    (void)b;
    kr_encoding encoding = kr_encoding_of(node);
    return encoding.scale && kr_dtype_in(encoding.dtype, BYTES)
               ? NULL
               : "its codes are not bytes with one constant scale and zero point";
}

const kr_node *kr_ov_quantize_before(const kr_node *dequantize)
{
    const kr_node *quantize = kr_producer_if(dequantize->inputs[0], KR_OP_QUANTIZE);
    return quantize && kr_encoding_equal(kr_encoding_of(quantize), kr_encoding_of(dequantize))
               ? quantize
               : NULL;
}
