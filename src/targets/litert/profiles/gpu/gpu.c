/* What the GPU delegate accepts of the graph. */
#include "targets/litert/profiles/gpu/gpu.h"

#include "passes/legalize/forms.h"
#include "passes/legalize/windows.h"
#include "targets/litert/dtypes.h"
#include "targets/litert/litert.h"
#include "targets/litert/passes/passes.h"

static const char *check_cast(kr_builder *b, const kr_node *node)
{
    kr_dtype from = node->inputs[0]->dtype, to = node->outputs->dtype;
    if (kr_dtype_in(from, KR_INDICES) && kr_dtype_in(to, KR_INDICES))
        return NULL; /* it vanishes at the interface, or serves a node that is refused */
    kr_dtype other = from == KR_F32 ? to : to == KR_F32 ? from : KR_F32;
    return other == KR_I32 || other == KR_BOOL ? NULL
                                               : kr_format(b->arena, "it cannot turn %s into %s",
                                                           kr_dtype_name(from), kr_dtype_name(to));
}

/* With one slope, it computes max(x, min(slope x, 0)). */
static const char *check_prelu(kr_builder *b, const kr_node *node)
{
    const kr_value *slopes = node->inputs[1];
    double slope;
    if (kr_splat_of(b, slopes, &slope) && !(slope >= 0 && slope <= 1))
        return "its slope is not between 0 and 1";
    if (!kr_constant_of(slopes) ||
        kr_shape_without(slopes->shape, kr_unit_axes(slopes->shape)).rank > 1)
        return "its slopes are not a constant vector";
    return kr_target_litert.ops[KR_OP_PRELU].check(b, node);
}

static const char *check_layer(kr_builder *b, const kr_node *node)
{
    if (!kr_constant_of(node->inputs[2]))
        return "its bias is not constant";
    if (node->op == KR_OP_DENSE)
        return NULL;
    const char *objection = kr_check_image_window(b, node);
    bool is_plain =
        node->attrs.conv.groups == 1 ||
        (kr_is_depthwise(node) && kr_size(node->outputs, -1) == node->attrs.conv.groups);
    return objection || is_plain || kr_constant_of(node->inputs[1])
               ? objection
               : "it has groups, and its filter is not constant";
}

static const char *check_bounds(kr_builder *b, const kr_node *node)
{
    return kr_reads_symbols(node)  ? "its bounds are computed while running"
           : node->op == KR_OP_PAD ? kr_target_litert.ops[KR_OP_PAD].check(b, node)
                                   : NULL;
}

static const char *check_gather(kr_builder *b, const kr_node *node)
{
    (void)b;
    const kr_value *indices = node->inputs[1];
    return kr_constant_of(indices) || (indices->dtype == KR_I32 && kr_rank(indices) == 1)
               ? NULL
               : "its indices are neither constant nor an int32 vector";
}

/* The delegate parses FLOOR and FLOOR_MOD, but has no OpenCL kernel for them. It takes the tanh
 * GELU for the exact one, and every CUMSUM for a plain one. */
/* clang-format off */
static const kr_op lacking[] = {
    KR_OP_DIMS, KR_OP_IOTA, KR_OP_RANDOM_UNIFORM, KR_OP_RANDOM_NORMAL, KR_OP_IF, KR_OP_WHILE,
    KR_OP_FLOOR, KR_OP_CEIL, KR_OP_ROUND, KR_OP_MOD, KR_OP_GELU_TANH, KR_OP_ATAN2,
    KR_OP_NOT, KR_OP_AND, KR_OP_OR, KR_OP_XOR, KR_OP_BITCAST,
    KR_OP_ARG_MIN, KR_OP_ARG_MAX, KR_OP_CUMSUM, KR_OP_LOG_SOFTMAX, KR_OP_TOP_K,
    KR_OP_REVERSE, KR_OP_GATHER_ND, KR_OP_SCATTER_ND, KR_OP_UPDATE_SLICE, KR_OP_NMS, KR_OP_NONZERO,
};
/* clang-format on */

static void narrow_ops(kr_op_support *ops)
{
    for (kr_op op = 0; op < KR_OP_COUNT; op++) {
        bool moves_codes = kr_op_is(op, KR_MOVES_DATA) && op != KR_OP_SELECT && op != KR_OP_GATHER;
        if (op != KR_OP_CAST)
            ops[op].dtypes &= moves_codes || op == KR_OP_DEQUANTIZE ? F32 | BYTES : F32;
    }
    for (int i = 0; i < KR_COUNT_OF(lacking); i++)
        ops[lacking[i]].dtypes = 0;
    ops[KR_OP_RESHAPE].dtypes |=
        KR_ONLY(KR_BOOL); /* until gpu-forms, so that ranks can be lowered */
    ops[KR_OP_CAST].check = check_cast;
    ops[KR_OP_PRELU].check = check_prelu;
    ops[KR_OP_DENSE].check = ops[KR_OP_CONV].check = ops[KR_OP_CONV_TRANSPOSE].check = check_layer;
    ops[KR_OP_CONV_TRANSPOSE].fuses_clamp = false; /* the delegate would forget it */
    ops[KR_OP_SLICE].check = ops[KR_OP_PAD].check = check_bounds;
    ops[KR_OP_GATHER].check = check_gather;
}

static const char *check_arithmetic(kr_builder *b, const kr_node *node)
{
    if (node->outputs->dtype == KR_I32 && !kr_prepares_input(node))
        return "it computes only with floats, not with int32, and floats might give other numbers "
               "here";
    return node->op == KR_OP_SLICE ? check_bounds(b, node) : NULL;
}

/* Norms stay whole until the layout shows which of them the delegate fuses. */
static void narrow_for_half(kr_op_support *ops)
{
    ops[KR_OP_NORMALIZE].dtypes = F32;
    ops[KR_OP_NORMALIZE].max_rank = KR_MAX_RANK;
    ops[KR_OP_REDUCE_MEAN].check = kr_gpu_check_mean;
    for (kr_op op = 0; op < KR_OP_COUNT; op++) {
        if (kr_may_prepare_input(op)) {
            ops[op].dtypes |= I32;
            ops[op].check = check_arithmetic;
        }
    }
}

/* The delegate dequantizes codes on loading and computes in floats, so no kernel is slow. */
static void narrow_integer_ops(kr_integer_support *ops)
{
    for (kr_op op = 0; op < KR_OP_COUNT; op++) {
        bool needs_floats = op == KR_OP_SELECT || op == KR_OP_GATHER ||
                            kr_ops[op].family == kr_ops[KR_OP_LESS].family;
        ops[op].dtypes &= needs_floats ? 0 : BYTES;
        ops[op].slow_dtypes = 0;
    }
}

static bool takes_hybrid(const kr_node *layer, const kr_coded *weights)
{
    return !kr_fits_nibbles(weights->range) && kr_litert_takes_hybrid(layer, weights);
}

static void narrow(kr_device *device)
{
    kr_scheme scheme = device->passes->quantize.scheme;
    if (scheme == KR_SCHEME_INT4 || scheme == KR_SCHEME_INT16X8)
        kr_fail(device->arena->ctx, KR_BAD_USAGE,
                "the GPU delegate has no %s\nuse --quantize fp16, dynamic or int8",
                scheme == KR_SCHEME_INT4 ? "4-bit weights" : "16-bit codes");
    kr_target *target = &device->target;
    target->rank_ceiling = KR_GPU_RANK;
    target->needs_static_shapes = true;
    target->defaults_to_half = true;
    narrow_ops(device->ops);
    if (!device->passes->assumes_float32)
        narrow_for_half(device->ops);
    narrow_integer_ops(device->integer_ops);
    device->quantized.takes_hybrid = takes_hybrid;
    device->quantized.sums_in_floats = true;
    kr_prefer_lowerings(device, kr_gpu_lowerings);
}

const kr_profile kr_profile_gpu = {
    .name = "gpu",
    .title = "the GPU delegate",
    .narrow = narrow,
    .audit = kr_gpu_audit,
    .runtime = KR_TFL_GPU,
};
