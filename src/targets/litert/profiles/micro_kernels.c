/* The kernels of TensorFlow Lite Micro, and the audit of operators against them. Where CMSIS-NN
 * takes a lower rank than the reference kernel, this has that. */
#include "targets/litert/dtypes.h"
#include "targets/litert/profiles/micro.h"

#define REALS (F32 | I8 | I16)
#define DATA (REALS | I32 | BOOL)

#define KERNEL(builtin, ...) [KR_TFL_##builtin] = {__VA_ARGS__}

const kr_micro_kernel kr_micro_kernels[KR_TFL_BUILTIN_COUNT] = {
    KERNEL(ABS, "Abs", REALS),
    KERNEL(ADD, "Add", REALS | I32),
    KERNEL(ARG_MAX, "ArgMax", F32 | I8),
    KERNEL(ARG_MIN, "ArgMin", F32 | I8),
    KERNEL(ASSIGN_VARIABLE, "AssignVariable", KR_ANY_DTYPE),
    KERNEL(AVERAGE_POOL_2D, "AveragePool2D", REALS),
    KERNEL(BATCH_MATMUL, "BatchMatMul", REALS, 4),
    KERNEL(BROADCAST_TO, "BroadcastTo", DATA | U8),
    KERNEL(CALL_ONCE, "CallOnce", KR_ANY_DTYPE),
    KERNEL(CAST, "Cast", DATA | KR_ONLY(KR_U32)),
    KERNEL(CEIL, "Ceil", F32),
    KERNEL(CONCATENATION, "Concatenation", DATA),
    KERNEL(CONV_2D, "Conv2D", REALS),
    KERNEL(COS, "Cos", F32),
    KERNEL(CUMSUM, "CumSum", F32),
    KERNEL(DEPTHWISE_CONV_2D, "DepthwiseConv2D", REALS),
    KERNEL(DEQUANTIZE, "Dequantize", (REALS & ~F32) | U8, 6),
    KERNEL(DIV, "Div", F32 | I32),
    KERNEL(ELU, "Elu", F32 | I8),
    KERNEL(EQUAL, "Equal", F32 | I8 | I32 | BOOL),
    KERNEL(EXP, "Exp", F32),
    KERNEL(FLOOR, "Floor", F32),
    KERNEL(FLOOR_MOD, "FloorMod", F32),
    KERNEL(FULLY_CONNECTED, "FullyConnected", REALS, 4),
    KERNEL(GATHER, "Gather", F32 | I8),
    KERNEL(GATHER_ND, "GatherNd", F32 | I8),
    KERNEL(HARD_SWISH, "HardSwish", F32 | I8),
    KERNEL(IF, "If", BOOL, KR_MAX_RANK),
    KERNEL(LEAKY_RELU, "LeakyRelu", REALS),
    KERNEL(LESS, "Less", F32 | I8 | I32),
    KERNEL(LESS_EQUAL, "LessEqual", F32 | I8 | I32),
    KERNEL(LOG, "Log", F32),
    KERNEL(LOGICAL_AND, "LogicalAnd", BOOL),
    KERNEL(LOGICAL_NOT, "LogicalNot", BOOL),
    KERNEL(LOGICAL_OR, "LogicalOr", BOOL),
    KERNEL(LOGISTIC, "Logistic", REALS),
    KERNEL(LOG_SOFTMAX, "LogSoftmax", F32 | I8),
    KERNEL(MAXIMUM, "Maximum", REALS | I32, 4),
    KERNEL(MAX_POOL_2D, "MaxPool2D", REALS),
    KERNEL(MEAN, "Mean", REALS),
    KERNEL(MINIMUM, "Minimum", REALS | I32, 4),
    KERNEL(MUL, "Mul", REALS | I32),
    KERNEL(NEG, "Neg", F32),
    KERNEL(NOT_EQUAL, "NotEqual", F32 | I8 | I32 | BOOL),
    KERNEL(PAD, "Pad", REALS | I32),
    KERNEL(PADV2, "PadV2", REALS | I32),
    KERNEL(PRELU, "Prelu", F32 | I8, 4),
    KERNEL(QUANTIZE, "Quantize", REALS | U8, 6),
    KERNEL(READ_VARIABLE, "ReadVariable", KR_ANY_DTYPE),
    KERNEL(REDUCE_MAX, "ReduceMax", F32 | I8),
    KERNEL(REDUCE_MIN, "ReduceMin", F32 | I8),
    KERNEL(RELU, "Relu", REALS),
    KERNEL(RELU6, "Relu6", REALS),
    KERNEL(RESHAPE, "Reshape", KR_ANY_DTYPE, KR_MAX_RANK),
    KERNEL(RESIZE_BILINEAR, "ResizeBilinear", F32 | I8),
    KERNEL(RESIZE_NEAREST_NEIGHBOR, "ResizeNearestNeighbor", REALS),
    KERNEL(REVERSE_V2, "ReverseV2", DATA | U8),
    KERNEL(ROUND, "Round", F32),
    KERNEL(RSQRT, "Rsqrt", REALS),
    KERNEL(SELECT_V2, "SelectV2", REALS),
    KERNEL(SIN, "Sin", F32),
    KERNEL(SLICE, "Slice", DATA),
    KERNEL(SOFTMAX, "Softmax", REALS),
    KERNEL(SQRT, "Sqrt", F32),
    KERNEL(SQUARE, "Square", F32),
    KERNEL(STRIDED_SLICE, "StridedSlice", DATA, 4),
    KERNEL(SUB, "Sub", REALS | I32),
    KERNEL(SUM, "Sum", REALS),
    KERNEL(TANH, "Tanh", REALS),
    KERNEL(TRANSPOSE, "Transpose", REALS),
    KERNEL(TRANSPOSE_CONV, "TransposeConv", REALS),
    KERNEL(VAR_HANDLE, "VarHandle", KR_ANY_DTYPE),
    KERNEL(WHILE, "While", KR_ANY_DTYPE, KR_MAX_RANK),
};

static const kr_out_tensor *data_of(kr_tfl_site site)
{
    kr_tfl_builtin builtin = site.op->code;
    return site.op->inputs
        .items[builtin == KR_TFL_TRANSPOSE_CONV ? 2 : builtin == KR_TFL_SELECT_V2];
}

/* Whether the kernel reads this operand while it is prepared. */
static bool must_be_constant(kr_tfl_builtin builtin, int operand)
{
    switch (builtin) {
    case KR_TFL_BROADCAST_TO:
    case KR_TFL_PAD:
    case KR_TFL_PADV2:
    case KR_TFL_TRANSPOSE: return operand == 1;
    case KR_TFL_STRIDED_SLICE: return operand >= 1;
    default: return false;
    }
}

static const char *audit_tensor(kr_tfl_site site, const kr_out_tensor *tensor)
{
    int max_rank = kr_micro_kernels[site.op->code].max_rank;
    max_rank = max_rank ? max_rank : KR_MICRO_MAX_RANK;
    if (!kr_shape_is_static(tensor->shape))
        return "a shape is not static";
    if (tensor->shape.rank > max_rank)
        return kr_format(site.device->arena, "a tensor has more than %d axes", max_rank);
    return kr_shape_is_empty(tensor->shape) ? "a tensor is empty, which it takes for dynamic"
                                            : NULL;
}

const char *kr_micro_audit(kr_tfl_site site)
{
    const kr_out_op *op = site.op;
    const kr_micro_kernel *kernel = &kr_micro_kernels[op->code];
    if (!kernel->method)
        return "there is no such kernel";
    if (!kr_dtype_in(data_of(site)->dtype, kernel->dtypes))
        return kr_format(site.device->arena, "it has no kernel for %s",
                         kr_dtype_name(data_of(site)->dtype));
    if (op->code == KR_TFL_CAST &&
        !kr_dtype_in(op->outputs.items[0]->dtype, kernel->dtypes & ~BOOL))
        return kr_format(site.device->arena, "it cannot give %s",
                         kr_dtype_name(op->outputs.items[0]->dtype));
    if (op->code == KR_TFL_CONCATENATION && op->inputs.count > KR_MICRO_MAX_JOINED)
        return "it has too many operands";

    const char *fault = NULL;
    for (int i = 0; i < op->inputs.count && !fault; i++) {
        const kr_out_tensor *operand = op->inputs.items[i];
        if (!operand->data && must_be_constant(op->code, i))
            return "its sizes or offsets are computed while running";
        fault = audit_tensor(site, operand);
    }
    for (int i = 0; i < op->outputs.count && !fault; i++)
        fault = audit_tensor(site, op->outputs.items[i]);
    return fault;
}
