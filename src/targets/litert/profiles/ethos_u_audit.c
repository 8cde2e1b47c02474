/* What Vela asks of a translated operator: its kind, its tensors' types and its weights. The forms
 * of ops are checked before translation, in ethos_u.c. */
#include "targets/litert/profiles/ethos_u.h"

#define MAX_BIAS ((INT64_C(1) << 40) - 1)
#define MAX_WEIGHT_SUM (INT8_MAX * (int64_t)KR_ETHOS_MAX_SIZE)

#define FIRST 1U
#define TWO 3U
#define THIRD 4U
#define ALL (~0U)

/* The operators that the device has, with a bit for each operand that holds codes. */
static const unsigned coded_operands[KR_TFL_BUILTIN_COUNT] = {
    [KR_TFL_ABS] = FIRST,
    [KR_TFL_ADD] = TWO,
    [KR_TFL_ARG_MAX] = FIRST,
    [KR_TFL_AVERAGE_POOL_2D] = FIRST,
    [KR_TFL_BATCH_MATMUL] = TWO,
    [KR_TFL_CONCATENATION] = ALL,
    [KR_TFL_CONV_2D] = TWO,
    [KR_TFL_DEPTHWISE_CONV_2D] = TWO,
    [KR_TFL_ELU] = FIRST,
    [KR_TFL_EXP] = FIRST,
    [KR_TFL_FULLY_CONNECTED] = TWO,
    [KR_TFL_GELU] = FIRST,
    [KR_TFL_HARD_SWISH] = FIRST,
    [KR_TFL_LEAKY_RELU] = FIRST,
    [KR_TFL_LOG] = FIRST,
    [KR_TFL_LOGISTIC] = FIRST,
    [KR_TFL_MAXIMUM] = TWO,
    [KR_TFL_MAX_POOL_2D] = FIRST,
    [KR_TFL_MEAN] = FIRST,
    [KR_TFL_MINIMUM] = TWO,
    [KR_TFL_MUL] = TWO,
    [KR_TFL_PAD] = FIRST,
    [KR_TFL_PADV2] = FIRST,
    [KR_TFL_PRELU] = TWO,
    [KR_TFL_QUANTIZE] = FIRST,
    [KR_TFL_REDUCE_MAX] = FIRST,
    [KR_TFL_RELU] = FIRST,
    [KR_TFL_RELU6] = FIRST,
    [KR_TFL_RELU_N1_TO_1] = FIRST,
    [KR_TFL_RESHAPE] = FIRST,
    [KR_TFL_RESIZE_BILINEAR] = FIRST,
    [KR_TFL_RESIZE_NEAREST_NEIGHBOR] = FIRST,
    [KR_TFL_RSQRT] = FIRST,
    [KR_TFL_SLICE] = FIRST,
    [KR_TFL_SOFTMAX] = FIRST,
    [KR_TFL_STRIDED_SLICE] = FIRST,
    [KR_TFL_SUB] = TWO,
    [KR_TFL_SUM] = FIRST,
    [KR_TFL_TANH] = FIRST,
    [KR_TFL_TILE] = FIRST,
    [KR_TFL_TRANSPOSE] = FIRST,
    [KR_TFL_TRANSPOSE_CONV] = THIRD,
};

static const char *audit_tensor(kr_tfl_site site, const kr_out_tensor *tensor)
{
    if (kr_shape_is_empty(tensor->shape))
        return "a tensor is empty";
    if (tensor->shape.rank == 0 && !tensor->data)
        return "a tensor has no axes\ngive it an axis of size 1";
    bool holds_indices = tensor->dtype == KR_I32 &&
                         (site.op->code == KR_TFL_ARG_MAX || site.op->code == KR_TFL_RESHAPE);
    return tensor->detail || holds_indices ? NULL : "it works on plain numbers, not quantized ones";
}

static const char *audit_tensors(kr_tfl_site site)
{
    for (int i = 0; i < site.op->inputs.count; i++) {
        const kr_out_tensor *operand = site.op->inputs.items[i];
        bool is_coded = coded_operands[site.op->code] >> kr_min64(i, 31) & 1;
        const char *fault = is_coded ? audit_tensor(site, operand) : NULL;
        if (fault)
            return fault;
        if (!is_coded && !operand->data)
            return "an operand that must be constant is computed";
    }
    return audit_tensor(site, site.op->outputs.items[0]);
}

/* Vela adds up the magnitudes of an output's weights; this assumes the worst. */
static const char *audit_layer(kr_tfl_site site, int bias_index)
{
    const kr_out_tensor *weights = site.op->inputs.items[1],
                        *bias = site.op->inputs.items[bias_index];
    int64_t outputs = kr_static_count(bias->shape);
    int64_t greatest = weights->dtype == KR_U8 ? UINT8_MAX : INT8_MAX;
    if (kr_static_count(weights->shape) / outputs > MAX_WEIGHT_SUM / greatest)
        return "each output has too many weights";
    const int64_t *biases = kr_constant_ints(site.device->arena, bias->data);
    for (int64_t i = 0; i < outputs; i++)
        if (biases[i] > MAX_BIAS || biases[i] < -MAX_BIAS)
            return "a bias needs more than 40 bits";
    return NULL;
}

/* For operators that Vela cannot split along every axis. */
static const char *audit_sizes(const kr_out_tensor *tensor)
{
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        if (tensor->shape.dims[axis] > KR_ETHOS_MAX_SIZE)
            return "an axis has over 65,536 elements";
    return NULL;
}

const char *kr_ethos_audit(kr_tfl_site site)
{
    kr_tfl_builtin builtin = site.op->code;
    if (builtin == KR_TFL_DEQUANTIZE ||
        (builtin == KR_TFL_QUANTIZE && site.op->inputs.items[0]->dtype == KR_F32))
        return !kr_exposes_codes(&site.device->passes->quantize)
                   ? "it has no floats, not even for inputs and outputs\nadd --io-type int8"
                   : "it has no floats";
    if (!coded_operands[builtin])
        return "it has no such operator";
    const char *fault = audit_tensors(site);
    if (fault)
        return fault;
    switch (builtin) {
    case KR_TFL_CONV_2D:
    case KR_TFL_DEPTHWISE_CONV_2D:
    case KR_TFL_FULLY_CONNECTED: return audit_layer(site, 2);
    case KR_TFL_TRANSPOSE_CONV: return audit_layer(site, 3);
    case KR_TFL_BATCH_MATMUL: return audit_sizes(site.op->inputs.items[1]);
    case KR_TFL_AVERAGE_POOL_2D:
    case KR_TFL_MAX_POOL_2D:
    case KR_TFL_REDUCE_MAX:
    case KR_TFL_SOFTMAX:
    case KR_TFL_SUM: return audit_sizes(site.op->inputs.items[0]);
    case KR_TFL_RESIZE_BILINEAR:
    case KR_TFL_RESIZE_NEAREST_NEIGHBOR: return audit_sizes(site.op->outputs.items[0]);
    default: return NULL;
    }
}
