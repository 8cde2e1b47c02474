/* What is quantized in an ONNX model. Any op computes rightly between DequantizeLinear and
 * QuantizeLinear; the fast ones are those that ONNX Runtime joins with them into one kernel. */
#include "targets/onnx/translate/translate.h"

#define BYTES (KR_ONLY(KR_I8) | KR_ONLY(KR_U8))
#define FUSED {BYTES}
#define UNFUSED {BYTES, BYTES}
#define MOVED {BYTES, .keeps_encoding = true}

static bool is_leaky(kr_builder *b, const kr_node *prelu)
{
    return kr_splat_of(b, prelu->inputs[1], &(double){0});
}

static const kr_integer_support ops[KR_OP_COUNT] = {
    [KR_OP_DENSE] = FUSED,
    [KR_OP_CONV] = FUSED,
    [KR_OP_CONV_TRANSPOSE] = {BYTES}, /* for its size, and for other runtimes */
    [KR_OP_MATMUL] = FUSED,
    [KR_OP_ADD] = FUSED,
    [KR_OP_MUL] = FUSED,
    [KR_OP_SIGMOID] = FUSED,
    [KR_OP_CONCAT] = FUSED,
    [KR_OP_AVERAGE_POOL] = FUSED,
    [KR_OP_REDUCE_MEAN] = {BYTES, BYTES, .is_fast = kr_onnx_is_global_pool},
    [KR_OP_PRELU] = {BYTES, BYTES, .is_fast = is_leaky},

    [KR_OP_MAX_POOL] = MOVED,
    [KR_OP_RESIZE] = MOVED,
    [KR_OP_RESHAPE] = MOVED,
    [KR_OP_TRANSPOSE] = MOVED,
    [KR_OP_SLICE] = MOVED,
    [KR_OP_GATHER] = MOVED,
    [KR_OP_BROADCAST] = MOVED,
    [KR_OP_TILE] = MOVED,

    [KR_OP_ABS] = UNFUSED,
    [KR_OP_NEG] = UNFUSED,
    [KR_OP_SQRT] = UNFUSED,
    [KR_OP_EXP] = UNFUSED,
    [KR_OP_LOG] = UNFUSED,
    [KR_OP_TANH] = UNFUSED,
    [KR_OP_GELU] = UNFUSED,
    [KR_OP_GELU_TANH] = UNFUSED,
    [KR_OP_HARD_SWISH] = UNFUSED,
    [KR_OP_ELU] = UNFUSED,
    [KR_OP_CLAMP] = UNFUSED,
    [KR_OP_SUB] = UNFUSED,
    [KR_OP_DIV] = UNFUSED,
    [KR_OP_MIN] = UNFUSED,
    [KR_OP_MAX] = UNFUSED,
    [KR_OP_REDUCE_SUM] = UNFUSED,
    [KR_OP_REDUCE_MIN] = UNFUSED,
    [KR_OP_REDUCE_MAX] = UNFUSED,
    [KR_OP_SOFTMAX] = UNFUSED,
    [KR_OP_LOG_SOFTMAX] = UNFUSED,
    [KR_OP_NORMALIZE] = UNFUSED,
    [KR_OP_PAD] = UNFUSED,
};

/* ONNX Runtime joins the decoding of four-bit blocks with the MatMul after it. */
static bool takes_hybrid(const kr_node *layer, const kr_coded *weights)
{
    return layer->op == KR_OP_DENSE && kr_fits_nibbles(weights->range);
}

/* On x86, ONNX Runtime does not fuse around an int8 tensor that has two users; and without VNNI,
 * its products with int8 weights saturate in 16 bits. */
const kr_quantized_support kr_onnx_quantized_support = {ops, takes_hybrid,
                                                        .prefers_unsigned = true};
