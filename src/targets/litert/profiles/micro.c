/* What TensorFlow Lite Micro accepts, with its reference kernels and with CMSIS-NN's. They are
 * mostly like LiteRT's builtin ones, so this says only where it takes less. It gets none of the
 * rewrites for XNNPACK, which cost memory. */
#include "targets/litert/profiles/micro.h"

#include "passes/legalize/forms.h"
#include "targets/litert/dtypes.h"
#include "targets/litert/litert.h"
#include "targets/litert/passes/passes.h"

#define CODES (I8 | I16)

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

/* The dtypes of the kernel that an op mostly becomes. */
static kr_dtypes kernel_dtypes(kr_op op)
{
    kr_dtypes dtypes = 0;
    for (kr_dtype dtype = 0; dtype < KR_DTYPE_COUNT; dtype++) {
        kr_tfl_builtin builtin = kr_tfl_usual_builtin(op, dtype);
        bool is_any = builtin == KR_TFL_BUILTIN_COUNT || op == KR_OP_CAST; /* see check_cast */
        dtypes |= KR_ONLY(dtype) & (is_any ? KR_ANY_DTYPE : kr_micro_kernels[builtin].dtypes);
    }
    return dtypes & ~(op == KR_OP_RESHAPE ? I64 : 0);
}

static void narrow_ops(kr_device *device)
{
    static const kr_op low_ranked[] = {KR_OP_PRELU, KR_OP_MIN, KR_OP_MAX, KR_OP_MATMUL,
                                       KR_OP_DENSE};
    kr_op_support *ops = device->ops;
    kr_integer_support *integer_ops = device->integer_ops;
    for (kr_op op = 0; op < KR_OP_COUNT; op++) {
        ops[op].dtypes &= kernel_dtypes(op);
        integer_ops[op].dtypes &= kernel_dtypes(op) & CODES;
    }
    integer_ops[KR_OP_RSQRT].dtypes = I8;
    integer_ops[KR_OP_PRELU].dtypes = integer_ops[KR_OP_RESIZE].dtypes = CODES; /* in some forms */

    ops[KR_OP_QUANTIZE].max_rank = kr_micro_kernels[KR_TFL_QUANTIZE].max_rank;
    ops[KR_OP_DEQUANTIZE].max_rank = kr_micro_kernels[KR_TFL_DEQUANTIZE].max_rank;
    ops[KR_OP_SLICE].max_rank = kr_micro_kernels[KR_TFL_STRIDED_SLICE].max_rank;
    for (int i = 0; i < KR_COUNT_OF(low_ranked); i++) {
        kr_op op = low_ranked[i];
        ops[op].max_rank = kr_micro_kernels[kr_tfl_usual_builtin(op, KR_F32)].max_rank;
        ops[op].max_broadcast_rank = 0;
    }
    ops[KR_OP_SIN].max_rank = ops[KR_OP_COS].max_rank = 0;

    ops[KR_OP_RSQRT].check = NULL;
    ops[KR_OP_CLAMP].check = check_clamp;
    ops[KR_OP_CAST].check = check_cast;
    ops[KR_OP_CONV].check = kr_check_image_window;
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
    kr_micro_narrow_to_cmsis_nn(device);
    kr_prefer_lowerings(device, kr_micro_lowerings);
    kr_prefer_lowerings(device, kr_int32_lowerings);
    target->max_rank = KR_MICRO_MAX_RANK;
    target->activations = activations;
    target->activation_count = KR_COUNT_OF(activations);
    target->needs_static_shapes = true;
}

const kr_profile kr_profile_micro = {"micro", "TensorFlow Lite Micro", narrow, kr_micro_audit,
                                     .runtime = KR_TFL_MICRO};
