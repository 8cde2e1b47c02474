/* What TensorFlow Lite Micro accepts. Its reference kernels are mostly LiteRT's builtin ones, so
 * this lists only where it takes less. */
#include "targets/litert/profiles/micro.h"

#include "passes/legalize/forms.h"
#include "passes/legalize/int32.h"
#include "targets/litert/dtypes.h"
#include "targets/litert/litert.h"

#define CODES (I8 | I16)
#define DATA (F32 | I32 | BOOL | CODES)

/* The dtypes that an op keeps of LiteRT's: for plain tensors, and for its integer kernel. */
static const struct {
    kr_dtypes plain, coded;
} kept[KR_OP_COUNT] = {
    [KR_OP_DIMS] = {I32},
    [KR_OP_IF] = {KR_ANY_DTYPE},
    [KR_OP_WHILE] = {KR_ANY_DTYPE},

    [KR_OP_ABS] = {F32, CODES},
    [KR_OP_NEG] = {F32},
    [KR_OP_FLOOR] = {F32},
    [KR_OP_CEIL] = {F32},
    [KR_OP_ROUND] = {F32},
    [KR_OP_SQRT] = {F32},
    [KR_OP_RSQRT] = {F32, I8},
    [KR_OP_EXP] = {F32},
    [KR_OP_LOG] = {F32},
    [KR_OP_SIN] = {F32},
    [KR_OP_COS] = {F32},
    [KR_OP_TANH] = {F32, CODES},
    [KR_OP_SIGMOID] = {F32, CODES},
    [KR_OP_HARD_SWISH] = {F32, I8},
    [KR_OP_ELU] = {F32, I8},
    [KR_OP_NOT] = {BOOL},
    [KR_OP_CLAMP] = {F32, CODES},
    [KR_OP_CAST] = {KR_ANY_DTYPE},
    [KR_OP_QUANTIZE] = {F32},
    [KR_OP_DEQUANTIZE] = {CODES | U8},

    [KR_OP_ADD] = {F32 | I32, CODES},
    [KR_OP_SUB] = {F32 | I32, CODES},
    [KR_OP_MUL] = {F32 | I32, CODES},
    [KR_OP_DIV] = {F32 | I32},
    [KR_OP_MOD] = {F32},
    [KR_OP_MIN] = {F32 | I32, CODES},
    [KR_OP_MAX] = {F32 | I32, CODES},
    [KR_OP_PRELU] = {F32, CODES},
    [KR_OP_AND] = {BOOL},
    [KR_OP_OR] = {BOOL},
    [KR_OP_EQUAL] = {F32 | I32 | BOOL, I8},
    [KR_OP_NOT_EQUAL] = {F32 | I32 | BOOL, I8},
    [KR_OP_LESS] = {F32 | I32, I8},
    [KR_OP_LESS_EQUAL] = {F32 | I32, I8},
    [KR_OP_SELECT] = {F32 | CODES, CODES},

    [KR_OP_REDUCE_SUM] = {F32, CODES},
    [KR_OP_REDUCE_MEAN] = {F32, CODES},
    [KR_OP_REDUCE_MIN] = {F32, I8},
    [KR_OP_REDUCE_MAX] = {F32, I8},
    [KR_OP_ARG_MIN] = {F32, I8},
    [KR_OP_ARG_MAX] = {F32, I8},
    [KR_OP_CUMSUM] = {F32},
    [KR_OP_SOFTMAX] = {F32, CODES},
    [KR_OP_LOG_SOFTMAX] = {F32, I8},

    [KR_OP_MATMUL] = {F32, CODES},
    [KR_OP_DENSE] = {F32, CODES},
    [KR_OP_CONV] = {F32, CODES},
    [KR_OP_CONV_TRANSPOSE] = {F32, CODES},
    [KR_OP_MAX_POOL] = {F32, CODES},
    [KR_OP_AVERAGE_POOL] = {F32, CODES},
    [KR_OP_RESIZE] = {F32, CODES},

    [KR_OP_RESHAPE] = {KR_ANY_DTYPE & ~KR_ONLY(KR_I64), CODES},
    [KR_OP_TRANSPOSE] = {F32 | CODES, CODES},
    [KR_OP_BROADCAST] = {DATA | U8, CODES},
    [KR_OP_REVERSE] = {DATA | U8, CODES},
    [KR_OP_SLICE] = {DATA, CODES},
    [KR_OP_CONCAT] = {DATA, CODES},
    [KR_OP_PAD] = {F32 | I32 | CODES, CODES},
    [KR_OP_GATHER] = {F32 | I8, I8},
    [KR_OP_GATHER_ND] = {F32 | I8, I8},
};

static const kr_bounds activations[] = {{0, INFINITY}, {0, 6}};

static const char *check_clamp(kr_builder *b, const kr_node *node)
{
    return node->attrs.bounds.low == 0 ? kr_target_litert.ops[KR_OP_CLAMP].check(b, node)
                                       : "its bounds are unusual";
}

static const char *check_cast(kr_builder *b, const kr_node *node)
{
    kr_dtypes known = kr_micro_kernels[KR_TFL_CAST].dtypes;
    if (!kr_dtype_in(node->inputs[0]->dtype, known) ||
        !kr_dtype_in(node->outputs->dtype, known & ~BOOL))
        return kr_format(b->arena, "it has no kernel from %s to %s",
                         kr_dtype_name(node->inputs[0]->dtype),
                         kr_dtype_name(node->outputs->dtype));
    return kr_check_wrapping_cast(b, node);
}

static const char *check_concat(kr_builder *b, const kr_node *node)
{
    (void)b;
    return node->input_count > KR_MICRO_MAX_JOINED ? "it has too many operands" : NULL;
}

static const char *check_slice(kr_builder *b, const kr_node *node)
{
    (void)b;
    return kr_shape_is_static(node->attrs.slice.start) ? NULL : "its offsets are computed";
}

static void narrow_ops(kr_device *device)
{
    kr_op_support *ops = device->ops;
    for (kr_op op = 0; op < KR_OP_COUNT; op++) {
        ops[op].dtypes &= kept[op].plain;
        device->integer_ops[op].dtypes &= kept[op].coded;
    }
    ops[KR_OP_QUANTIZE].max_rank = kr_micro_kernels[KR_TFL_QUANTIZE].max_rank;
    ops[KR_OP_DEQUANTIZE].max_rank = kr_micro_kernels[KR_TFL_DEQUANTIZE].max_rank;
    ops[KR_OP_SLICE].max_rank = kr_micro_kernels[KR_TFL_STRIDED_SLICE].max_rank;
    ops[KR_OP_PRELU].max_rank = kr_micro_kernels[KR_TFL_PRELU].max_rank;

    ops[KR_OP_RSQRT].check = NULL;
    ops[KR_OP_CLAMP].check = check_clamp;
    ops[KR_OP_CAST].check = check_cast;
    ops[KR_OP_CONV].check = kr_litert_check_conv;
    ops[KR_OP_SLICE].check = check_slice;
    ops[KR_OP_CONCAT].check = check_concat;
    ops[KR_OP_GATHER].check = ops[KR_OP_GATHER_ND].check = kr_check_int32_indices;
}

static void narrow(kr_device *device)
{
    kr_scheme scheme = device->passes->quantize.scheme;
    kr_target *target = &device->target;
    if (scheme != KR_UNQUANTIZED && !kr_is_calibrated(scheme))
        kr_fail(device->arena->ctx, KR_BAD_USAGE,
                "%s has no float kernels that read fp16, dynamic or int4 weights\n"
                "use --quantize int8 or int16x8, with --calibration",
                target->title);
    narrow_ops(device);
    kr_micro_narrow_integers(device);
    kr_prefer_lowerings(device, kr_micro_lowerings);
    kr_prefer_lowerings(device, kr_int32_lowerings);
    target->max_rank = KR_MICRO_MAX_RANK;
    target->activations = activations;
    target->activation_count = KR_COUNT_OF(activations);
    target->runs_as_written = target->convolves_directly = false; /* those rewrites cost memory */
    target->needs_static_shapes = target->lacks_int64 = true;
}

const kr_profile kr_profile_micro = {"micro", "TensorFlow Lite Micro", narrow, kr_micro_audit,
                                     .runtime = KR_TFL_MICRO};
