/* The versions of the operators that kerf writes. */
#include "targets/litert/model.h"

#define DESCRIBE(name) {#name, KR_TFL_CODE_##name},
const kr_tfl_builtin_info kr_tfl_builtins[KR_TFL_BUILTIN_COUNT] = {KR_TFL_BUILTINS(DESCRIBE)};

/* The version that a dtype of the first operand calls for, where that is above 1. */
static const unsigned char by_dtype[KR_TFL_BUILTIN_COUNT][KR_DTYPE_COUNT] = {
    [KR_TFL_ABS] = {[KR_I8] = 2, [KR_I16] = 3, [KR_I32] = 5},
    [KR_TFL_ADD] = {[KR_I8] = 2, [KR_I16] = 3, [KR_I64] = 4},
    [KR_TFL_ARG_MAX] = {[KR_I8] = 2},
    [KR_TFL_ARG_MIN] = {[KR_I8] = 2},
    [KR_TFL_AVERAGE_POOL_2D] = {[KR_I8] = 2, [KR_I16] = 3},
    [KR_TFL_BATCH_MATMUL] = {[KR_I8] = 2, [KR_I16] = 3},
    [KR_TFL_BROADCAST_TO] = {[KR_I8] = 3, [KR_I16] = 3},
    [KR_TFL_CAST] =
        {[KR_U32] = 2, [KR_I8] = 3, [KR_U16] = 4, [KR_F16] = 5, [KR_F64] = 5, [KR_BF16] = 7},
    [KR_TFL_CONCATENATION] = {[KR_I8] = 2, [KR_I16] = 3, [KR_U32] = 4},
    [KR_TFL_CONV_2D] = {[KR_I8] = 3, [KR_I16] = 4},
    [KR_TFL_DEPTHWISE_CONV_2D] = {[KR_I8] = 3, [KR_I16] = 5},
    [KR_TFL_DEQUANTIZE] = {[KR_I8] = 2, [KR_I16] = 3, [KR_F16] = 3},
    [KR_TFL_EQUAL] = {[KR_I8] = 2},
    [KR_TFL_EXP] = {[KR_I8] = 2, [KR_I16] = 2},
    [KR_TFL_FULLY_CONNECTED] = {[KR_I8] = 4, [KR_I16] = 7},
    [KR_TFL_GATHER] = {[KR_I8] = 2, [KR_BOOL] = 3, [KR_I16] = 4},
    [KR_TFL_GATHER_ND] = {[KR_I16] = 3, [KR_BOOL] = 5},
    [KR_TFL_GELU] = {[KR_I8] = 2, [KR_U8] = 2, [KR_I16] = 2},
    [KR_TFL_LEAKY_RELU] = {[KR_I16] = 2},
    [KR_TFL_LESS] = {[KR_I8] = 2},
    [KR_TFL_LESS_EQUAL] = {[KR_I8] = 2},
    [KR_TFL_LOG] = {[KR_I8] = 2, [KR_I16] = 2},
    [KR_TFL_LOGISTIC] = {[KR_I8] = 2, [KR_I16] = 3},
    [KR_TFL_LOG_SOFTMAX] = {[KR_I8] = 2},
    [KR_TFL_MAXIMUM] = {[KR_I8] = 2, [KR_I16] = 4},
    [KR_TFL_MAX_POOL_2D] = {[KR_I8] = 2, [KR_I16] = 3},
    [KR_TFL_MEAN] = {[KR_I8] = 2, [KR_I16] = 3},
    [KR_TFL_MINIMUM] = {[KR_I8] = 2, [KR_I16] = 4},
    [KR_TFL_MUL] = {[KR_I8] = 3, [KR_U8] = 3, [KR_I16] = 4, [KR_I64] = 5},
    [KR_TFL_NOT_EQUAL] = {[KR_I8] = 2},
    [KR_TFL_PAD] = {[KR_I8] = 2, [KR_I16] = 3, [KR_BOOL] = 5},
    [KR_TFL_PADV2] = {[KR_I8] = 2, [KR_I16] = 3, [KR_BOOL] = 5},
    [KR_TFL_REDUCE_MAX] = {[KR_I8] = 2, [KR_I16] = 3},
    [KR_TFL_REDUCE_MIN] = {[KR_I8] = 2, [KR_I16] = 3},
    [KR_TFL_RELU] = {[KR_I8] = 2, [KR_U8] = 2, [KR_I16] = 3},
    [KR_TFL_RELU6] = {[KR_I8] = 2, [KR_I16] = 3},
    [KR_TFL_RESIZE_BILINEAR] = {[KR_I8] = 2, [KR_I16] = 4},
    [KR_TFL_RESIZE_NEAREST_NEIGHBOR] = {[KR_I8] = 2, [KR_I16] = 4},
    [KR_TFL_REVERSE_V2] = {[KR_BOOL] = 2, [KR_I8] = 3},
    [KR_TFL_RSQRT] = {[KR_I8] = 2, [KR_I16] = 3},
    [KR_TFL_SIGN] = {[KR_I32] = 2},
    [KR_TFL_SLICE] = {[KR_I8] = 2, [KR_I16] = 4},
    [KR_TFL_SOFTMAX] = {[KR_I8] = 2, [KR_I16] = 3},
    [KR_TFL_SQRT] = {[KR_I8] = 2, [KR_I16] = 2},
    [KR_TFL_STRIDED_SLICE] = {[KR_I8] = 2, [KR_BOOL] = 3},
    [KR_TFL_SUB] = {[KR_I8] = 2, [KR_I16] = 5, [KR_I64] = 4},
    [KR_TFL_SUM] = {[KR_I8] = 2, [KR_I16] = 2},
    [KR_TFL_TANH] = {[KR_I8] = 2, [KR_I16] = 3},
    [KR_TFL_TILE] = {[KR_I8] = 3},
    [KR_TFL_TOPK_V2] = {[KR_I8] = 2},
    [KR_TFL_TRANSPOSE] = {[KR_I8] = 2, [KR_BOOL] = 3, [KR_I16] = 5},
};

/* The version that a rank above 4 calls for. */
static const unsigned char by_rank[KR_TFL_BUILTIN_COUNT] = {
    [KR_TFL_DIV] = 2, [KR_TFL_MAXIMUM] = 3,       [KR_TFL_MINIMUM] = 3,
    [KR_TFL_PAD] = 4, [KR_TFL_PADV2] = 4,         [KR_TFL_SLICE] = 5,
    [KR_TFL_SUB] = 3, [KR_TFL_STRIDED_SLICE] = 4, [KR_TFL_TRANSPOSE] = 4,
};

static int by_hybrid_weights(const kr_out_op *op)
{
    if (op->code != KR_TFL_CONV_2D && op->code != KR_TFL_FULLY_CONNECTED)
        return 1;
    const kr_out_tensor *weights = op->inputs.items[1];
    if (op->code == KR_TFL_CONV_2D)
        return kr_tfl_is_per_axis(weights) ? 5 : 2;
    return kr_tfl_is_per_axis(weights) || weights->is_packed ? 12 : 9;
}

static int by_form(const kr_out_op *op, const kr_out_tensor *input, const kr_out_tensor *output)
{
    const kr_node *node = op->node;
    const kr_fb_table *options = op->detail;
    switch (op->code) {
    case KR_TFL_BROADCAST_TO: return 2;
    case KR_TFL_CAST: return input->is_packed ? 6 : by_dtype[KR_TFL_CAST][output->dtype];
    case KR_TFL_CONV_2D: return node->attrs.conv.groups > 1 ? 6 : 1;
    case KR_TFL_DEPTHWISE_CONV_2D:
        return node->attrs.window.dilation[0] > 1 || node->attrs.window.dilation[1] > 1 ? 2 : 1;
    case KR_TFL_DEQUANTIZE: return kr_tfl_is_per_axis(input) ? 5 : 1;
    case KR_TFL_FULLY_CONNECTED: return input->shape.rank != 2 ? 5 : 1;
    case KR_TFL_GATHER: return input->is_packed ? 7 : 1;
    case KR_TFL_QUANTIZE: return output->dtype == KR_I16 ? 2 : 1;
    case KR_TFL_RESIZE_BILINEAR: return options->fields[3].bits ? 3 : 1;
    case KR_TFL_RESIZE_NEAREST_NEIGHBOR:
        return options->fields[0].bits || options->fields[1].bits ? 3 : 1;
    case KR_TFL_TRANSPOSE: return input->shape.rank > 5 ? 6 : 1;
    case KR_TFL_TRANSPOSE_CONV: return node->activation ? 4 : 3;
    default: return 1;
    }
}

int kr_tfl_version_for(kr_tfl_builtin builtin, kr_dtype dtype)
{
    return by_dtype[builtin][dtype] ? by_dtype[builtin][dtype] : 1;
}

int kr_tfl_version(const kr_out_op *op)
{
    if (!op->inputs.count || !op->outputs.count)
        return 1;
    const kr_out_tensor *input = op->inputs.items[0];
    const kr_out_tensor *output = op->outputs.items[0];
    int64_t version = kr_max64(by_form(op, input, output), by_dtype[op->code][input->dtype]);
    if (op->node->arithmetic == KR_HYBRID)
        version = kr_max64(version, by_hybrid_weights(op));
    return (int)kr_max64(version, input->shape.rank > 4 ? kr_max64(by_rank[op->code], 1) : 1);
}
