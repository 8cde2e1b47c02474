/* What neither the lowerings nor the rules could mend. */
#include <limits.h>

#include "targets/litert/passes/passes.h"
#include "targets/litert/profiles/gpu/gpu.h"

enum { ANY = UCHAR_MAX };

/* The newest version that the delegate takes, of each operator that it has. */
/* clang-format off */
static const unsigned char newest[KR_TFL_BUILTIN_COUNT] = {
    [KR_TFL_ABS] = 2, [KR_TFL_NEG] = 2, [KR_TFL_SIGN] = 2, [KR_TFL_SQRT] = 2, [KR_TFL_RSQRT] = 2,
    [KR_TFL_EXP] = 2, [KR_TFL_LOG] = 2, [KR_TFL_SIN] = 2, [KR_TFL_COS] = 2, [KR_TFL_TANH] = 2,
    [KR_TFL_LOGISTIC] = 2, [KR_TFL_GELU] = 2, [KR_TFL_ELU] = 2, [KR_TFL_HARD_SWISH] = ANY,
    [KR_TFL_RELU] = 2, [KR_TFL_RELU6] = 2, [KR_TFL_RELU_N1_TO_1] = 2, [KR_TFL_LEAKY_RELU] = 2,
    [KR_TFL_PRELU] = 1, [KR_TFL_CAST] = ANY, [KR_TFL_QUANTIZE] = 2, [KR_TFL_DEQUANTIZE] = 3,

    [KR_TFL_ADD] = 2, [KR_TFL_SUB] = 2, [KR_TFL_MUL] = 3, [KR_TFL_DIV] = 2, [KR_TFL_POW] = 2,
    [KR_TFL_MINIMUM] = 2, [KR_TFL_MAXIMUM] = 2, [KR_TFL_EQUAL] = 2, [KR_TFL_NOT_EQUAL] = 2,
    [KR_TFL_LESS] = 2, [KR_TFL_LESS_EQUAL] = 2, [KR_TFL_SELECT_V2] = 1,

    [KR_TFL_SUM] = ANY, [KR_TFL_MEAN] = ANY, [KR_TFL_REDUCE_PROD] = ANY, [KR_TFL_REDUCE_MIN] = ANY,
    [KR_TFL_REDUCE_MAX] = ANY, [KR_TFL_SOFTMAX] = 2,

    [KR_TFL_BATCH_MATMUL] = ANY, [KR_TFL_FULLY_CONNECTED] = 9, [KR_TFL_CONV_2D] = 6,
    [KR_TFL_DEPTHWISE_CONV_2D] = 6, [KR_TFL_TRANSPOSE_CONV] = 3, [KR_TFL_MAX_POOL_2D] = 2,
    [KR_TFL_AVERAGE_POOL_2D] = 2, [KR_TFL_RESIZE_BILINEAR] = 3,
    [KR_TFL_RESIZE_NEAREST_NEIGHBOR] = 3,

    [KR_TFL_RESHAPE] = 1, [KR_TFL_TRANSPOSE] = 4, [KR_TFL_TILE] = ANY, [KR_TFL_SLICE] = 2,
    [KR_TFL_STRIDED_SLICE] = 4, [KR_TFL_CONCATENATION] = 2, [KR_TFL_PAD] = 2, [KR_TFL_PADV2] = 2,
    [KR_TFL_GATHER] = 1,
};
/* clang-format on */

static bool may_be_int32_or_bool(kr_tfl_builtin builtin, kr_dtype dtype)
{
    switch (builtin) {
    case KR_TFL_CAST: return dtype == KR_I32 || dtype == KR_BOOL;
    case KR_TFL_GATHER: return dtype == KR_I32;
    case KR_TFL_EQUAL:
    case KR_TFL_NOT_EQUAL:
    case KR_TFL_LESS:
    case KR_TFL_LESS_EQUAL:
    case KR_TFL_SELECT_V2: return dtype == KR_BOOL;
    default: return false;
    }
}

static const char *shape_fault(const kr_out_tensor *tensor)
{
    if (kr_shape_is_empty(tensor->shape))
        return "has no elements";
    return tensor->shape.rank > KR_GPU_RANK || (tensor->shape.rank == 0 && !tensor->data)
               ? "must have from 1 to 4 axes\nreshape it outside the model"
               : NULL;
}

static const char *tensor_fault(kr_tfl_site site, const kr_out_tensor *tensor)
{
    bool is_coded = tensor->detail && kr_dtype_size(tensor->dtype) == 1;
    const char *fault = shape_fault(tensor);
    if (!fault && !tensor->data && tensor->dtype != KR_F32 && !is_coded &&
        !may_be_int32_or_bool(site.op->code, tensor->dtype))
        fault = "is neither float32 nor quantized to 8 bits";
    if (!fault)
        return NULL;
    return kr_format(site.device->arena, "the %s tensor %s",
                     kr_type_text(site.dims, tensor->dtype, tensor->shape), fault);
}

static bool may_start_with_constant(kr_tfl_site site)
{
    kr_tfl_builtin builtin = site.op->code;
    if (builtin == KR_TFL_DEQUANTIZE || builtin == KR_TFL_TRANSPOSE_CONV)
        return true;
    bool has_computed = false;
    for (int i = 1; i < site.op->inputs.count; i++)
        has_computed |= !site.op->inputs.items[i]->data;
    bool is_binary = site.op->inputs.count == 2 && kr_op_is(site.op->node->op, KR_ELEMENTWISE);
    return has_computed && (is_binary || builtin == KR_TFL_CONCATENATION);
}

const char *kr_gpu_audit(kr_tfl_site site)
{
    const kr_out_op *op = site.op;
    if (op->outputs.items[0]->dtype == KR_I32 && kr_may_prepare_input(op->node->op))
        return shape_fault(op->inputs.items[0]);
    if (!newest[op->code])
        return "it has no such operator";
    const char *fault = NULL;
    for (int i = 0; i < op->inputs.count && !fault; i++)
        fault = tensor_fault(site, op->inputs.items[i]);
    fault = fault ? fault : tensor_fault(site, op->outputs.items[0]);
    if (fault)
        return fault;
    if (kr_tfl_version(op) > newest[op->code])
        return "it needs a later version of the operator";
    if (op->inputs.items[0]->data && !may_start_with_constant(site))
        return "it would compute from constants alone";
    if (op->code == KR_TFL_PADV2 && op->inputs.items[2]->dtype != KR_F32)
        return "it reads its fill only as float32";
    if (op->outputs.items[0]->dtype == KR_BOOL && op->code != KR_TFL_CAST &&
        op->node->outputs->use_count > 1)
        return "its result has several readers";
    return NULL;
}
