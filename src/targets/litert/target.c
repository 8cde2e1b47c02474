/* What LiteRT accepts. An op, type or rank is here only if both the builtin kernel and XNNPACK
 * either get it right or pass it up; past some of these ranks the runtime aborts. */
#include <float.h>
#include <math.h>

#include "ir/schedule.h"
#include "passes/empty_tensors.h"
#include "passes/half/half.h"
#include "passes/legalize/forms.h"
#include "passes/legalize/image_resize.h"
#include "passes/legalize/reductions.h"
#include "passes/legalize/windows.h"
#include "passes/loops/stacks.h"
#include "passes/special_values.h"
#include "targets/litert/dtypes.h"
#include "targets/litert/litert.h"
#include "targets/litert/lm/lm.h"
#include "targets/litert/passes/passes.h"
#include "targets/litert/profiles/allowed_ops.h"
#include "targets/litert/profiles/ethos_u.h"
#include "targets/litert/profiles/gpu/gpu.h"
#include "targets/litert/profiles/micro.h"
#include "targets/litert/workarounds/workarounds.h"

#define NUMBERS (F32 | I32 | I64)
#define DATA (NUMBERS | BOOL)

/* Arithmetic on these is for quantized tensors only, but plain ones can be moved. */
#define NARROW (BYTES | I16)

const char kr_litert_many_taps[] = "it has too many taps to be fast";

static const kr_bounds activations[] = {{0, INFINITY}, {0, 6}, {-1, 1}};

static const char *check_clamp(kr_builder *b, const kr_node *node)
{
    (void)b;
    return kr_find_activation(&kr_target_litert, node->attrs.bounds) ? NULL
                                                                     : "its bounds are unusual";
}

static const char *check_cast(kr_builder *b, const kr_node *node)
{
    if (node->inputs[0]->dtype == KR_U64 || node->outputs->dtype == KR_U64)
        return "it has no kernels for uint64";
    return kr_check_wrapping_cast(b, node);
}

static const char *check_coding(kr_builder *b, const kr_node *node)
{
    (void)b;
    kr_encoding encoding = kr_encoding_of(node);
    if (!encoding.scale)
        return "it lacks one constant, positive scale and one constant zero point";
    if (!kr_dtype_in(encoding.dtype, NARROW))
        return "its codes are not int8, uint8 or int16";
    return encoding.dtype == KR_I16 && encoding.zero ? "its 16-bit codes have a zero point" : NULL;
}

/* XNNPACK's gives NaN for 0, which is what models add an epsilon to avoid. Codes may have lost
 * that, but whether they meet the integer kernel is settled only later: see workarounds/. */
static const char *check_rsqrt(kr_builder *b, const kr_node *node)
{
    if (kr_producer_if(node->inputs[0], KR_OP_DEQUANTIZE))
        return NULL;
    const kr_node *sum = kr_producer_if(node->inputs[0], KR_OP_ADD);
    double epsilon;
    bool is_guarded = sum && kr_splat_of(b, sum->inputs[1], &epsilon) && epsilon >= FLT_MIN;
    return is_guarded ? NULL : "its operand may be 0";
}

static const char *check_prelu(kr_builder *b, const kr_node *node)
{
    (void)b;
    return kr_shape_equal(node->inputs[0]->shape, node->outputs->shape) ? NULL
                                                                        : "its data is broadcast";
}

static const char *check_conv(kr_builder *b, const kr_node *node)
{
    const int64_t *size = node->attrs.window.size;
    bool stays_whole = /* for an integer kernel, which cannot give partial sums */
        kr_is_coded(node->inputs[1]) && !kr_constant_of(node->inputs[1])->allows_hybrid;
    if (kr_is_depthwise(node) && !stays_whole && kr_rank(node->outputs) == 4 &&
        size[0] * size[1] > KR_LITERT_DEPTHWISE_TAPS &&
        size[0] * size[1] <= KR_LITERT_DEPTHWISE_TAPS * KR_LITERT_DEPTHWISE_PIECES &&
        kr_size(node->inputs[1], node->attrs.conv.out_axis) == node->attrs.conv.groups)
        return kr_litert_many_taps;
    return kr_check_image_window(b, node);
}

static const char *check_pad(kr_builder *b, const kr_node *node)
{
    (void)b;
    return node->attrs.pad.mode == KR_PAD_CONSTANT ? NULL : "it does not pad with a constant";
}

/* The kernel takes rows of no elements for rows of one, and runs past the tensor's end. */
static const char *check_reverse(kr_builder *b, const kr_node *node)
{
    kr_axes axes = node->attrs.axes;
    if (axes & (axes - 1))
        return "it has several axes";
    for (int axis = kr_rank(node->outputs) - 1; KR_AXIS(axis) > axes; axis--)
        if (!kr_dim_differ(b->dims, kr_size(node->outputs, axis), 0))
            return "a later axis may be empty";
    return NULL;
}

static const kr_op_support ops[KR_OP_COUNT] = {
    [KR_OP_DIMS] = {I32 | I64, KR_MAX_RANK},
    [KR_OP_IOTA] = {I32},
    [KR_OP_RANDOM_UNIFORM] = {F32},
    [KR_OP_RANDOM_NORMAL] = {F32},
    [KR_OP_BARRIER] = {KR_ANY_DTYPE, KR_MAX_RANK},
    [KR_OP_IF] = {KR_ANY_DTYPE, KR_MAX_RANK},
    [KR_OP_WHILE] = {KR_ANY_DTYPE, KR_MAX_RANK},

    [KR_OP_ABS] = {F32 | I32},
    [KR_OP_NEG] = {NUMBERS},
    [KR_OP_SIGN] = {F32 | I32},
    [KR_OP_FLOOR] = {F32},
    [KR_OP_CEIL] = {F32},
    [KR_OP_ROUND] = {F32},
    [KR_OP_SQRT] = {F32},
    [KR_OP_RSQRT] = {F32, .check = check_rsqrt},
    [KR_OP_EXP] = {F32},
    [KR_OP_LOG] = {F32},
    [KR_OP_SIN] = {F32, KR_LITERT_HIDDEN_RANK},
    [KR_OP_COS] = {F32, KR_LITERT_HIDDEN_RANK},
    [KR_OP_TANH] = {F32},
    [KR_OP_SIGMOID] = {F32},
    [KR_OP_GELU] = {F32},
    [KR_OP_GELU_TANH] = {F32},
    [KR_OP_HARD_SWISH] = {F32},
    [KR_OP_ELU] = {F32},
    [KR_OP_NOT] = {BOOL},
    [KR_OP_CLAMP] = {F32, .check = check_clamp},
    [KR_OP_CAST] = {KR_ANY_DTYPE, .check = check_cast},
    [KR_OP_BITCAST] = {KR_ANY_DTYPE, KR_MAX_RANK},
    [KR_OP_QUANTIZE] = {F32, KR_MAX_RANK, .check = check_coding},
    [KR_OP_DEQUANTIZE] = {NARROW, KR_MAX_RANK, .check = check_coding},

    [KR_OP_ADD] = {NUMBERS, .fuses_clamp = true},
    [KR_OP_SUB] = {NUMBERS, .fuses_clamp = true},
    [KR_OP_MUL] = {NUMBERS, .fuses_clamp = true},
    [KR_OP_DIV] = {F32 | I32, .max_broadcast_rank = 5, .fuses_clamp = true},
    [KR_OP_MOD] = {NUMBERS, .max_broadcast_rank = 4},
    [KR_OP_POW] = {F32, .max_broadcast_rank = 4}, /* int32 fails on a negative exponent */
    [KR_OP_MIN] = {NUMBERS, .max_broadcast_rank = 5},
    [KR_OP_MAX] = {NUMBERS, .max_broadcast_rank = 5},
    [KR_OP_ATAN2] = {F32, .check = kr_check_same_shapes},
    [KR_OP_PRELU] = {F32, .max_broadcast_rank = 4, .check = check_prelu},
    [KR_OP_AND] = {BOOL, .max_broadcast_rank = 4},
    [KR_OP_OR] = {BOOL, .max_broadcast_rank = 4},
    [KR_OP_XOR] = {I32, .max_broadcast_rank = 4},
    [KR_OP_EQUAL] = {DATA, .max_broadcast_rank = 4},
    [KR_OP_NOT_EQUAL] = {DATA, .max_broadcast_rank = 4},
    [KR_OP_LESS] = {NUMBERS, .max_broadcast_rank = 4},
    [KR_OP_LESS_EQUAL] = {NUMBERS, .max_broadcast_rank = 4},
    [KR_OP_SELECT] = {DATA | NARROW, .max_broadcast_rank = 5},

    [KR_OP_REDUCE_SUM] = {NUMBERS, .check = kr_check_short_sum},
    [KR_OP_REDUCE_MEAN] = {F32, .check = kr_check_short_sum},
    [KR_OP_REDUCE_PROD] = {NUMBERS},
    [KR_OP_REDUCE_MIN] = {DATA},
    [KR_OP_REDUCE_MAX] = {DATA},
    [KR_OP_ARG_MIN] = {F32 | I32},
    [KR_OP_ARG_MAX] = {F32 | I32},
    [KR_OP_CUMSUM] = {NUMBERS},
    [KR_OP_SOFTMAX] = {F32, .check = kr_check_last_axis},
    [KR_OP_LOG_SOFTMAX] = {F32, .check = kr_check_last_axis},
    [KR_OP_TOP_K] = {NUMBERS},

    [KR_OP_MATMUL] = {F32, 5},
    [KR_OP_DENSE] = {F32, .fuses_clamp = true},
    [KR_OP_CONV] = {F32, .check = check_conv, .fuses_clamp = true},
    [KR_OP_CONV_TRANSPOSE] = {F32, .check = check_conv, .fuses_clamp = true},
    [KR_OP_MAX_POOL] = {F32, .check = kr_check_image_window, .fuses_clamp = true},
    [KR_OP_AVERAGE_POOL] = {F32, .check = kr_check_image_window, .fuses_clamp = true},
    [KR_OP_RESIZE] = {F32, .check = kr_check_image_resize},

    [KR_OP_RESHAPE] = {KR_ANY_DTYPE, KR_MAX_RANK},
    [KR_OP_TRANSPOSE] = {DATA | NARROW},
    [KR_OP_BROADCAST] = {DATA | NARROW | KR_ONLY(KR_F64)},
    [KR_OP_TILE] = {DATA | NARROW},
    [KR_OP_REVERSE] = {DATA | NARROW, .check = check_reverse},
    [KR_OP_SLICE] = {DATA | NARROW, 5},
    [KR_OP_UPDATE_SLICE] = {F32 | I32 | KR_ONLY(KR_I8)},
    [KR_OP_CONCAT] = {DATA | NARROW},
    [KR_OP_PAD] = {NUMBERS | NARROW, 5, .check = check_pad},
    [KR_OP_GATHER] = {DATA | NARROW | KR_ONLY(KR_F16)},
    [KR_OP_GATHER_ND] = {DATA | NARROW},
    [KR_OP_SCATTER_ND] = {F32 | I32, .check = kr_check_segment_scatter},
    [KR_OP_NMS] = {F32},
    [KR_OP_NONZERO] = {BOOL, 8},
};

static bool runs_on_xnnpack(const kr_compilation *c)
{
    return kr_as_device(c->target)->tunes_for_xnnpack;
}

static bool runs_floats_on_xnnpack(const kr_compilation *c)
{
    return runs_on_xnnpack(c) && c->options.quantize.scheme == KR_UNQUANTIZED &&
           !kr_has_op(c->module->main, KR_OP_QUANTIZE);
}

static bool has_dynamic_shapes(const kr_compilation *c)
{
    return !c->target->needs_static_shapes;
}

static bool has_integer_stems(const kr_compilation *c)
{
    return runs_on_xnnpack(c) && c->options.quantize.scheme == KR_SCHEME_INT8;
}

/* Whether LEAKY_RELU may have any slope, and NEG is not a product. */
static bool can_leak(const kr_compilation *c)
{
    const kr_device_options *device = &kr_as_device(c->target)->options;
    return device->profile->runtime != KR_TFL_GPU && !device->avoided[KR_TFL_LEAKY_RELU] &&
           kr_target_has(c->target, KR_OP_NEG, KR_F32);
}

static bool cannot_leak(const kr_compilation *c)
{
    return !can_leak(c);
}

static bool clamps_nan(const kr_compilation *c)
{
    return kr_is_before(kr_as_device(c->target), KR_RELEASE(2, 13));
}

/* Whether all sizes come from the inputs' shapes, and none but a batch may be 0. */
static bool may_lack_only_a_batch(const kr_module *module)
{
    const kr_graph *graph = module->main;
    int count = 0;
    for (int i = 0; i < graph->binders.count; i++) {
        const kr_node *binder = graph->binders.items[i];
        bool may_be_zero = kr_dim_range(module->dims, binder->attrs.bind.symbol).low == 0;
        if (!kr_producer_if(binder->inputs[0], KR_OP_PARAMETER) ||
            (binder->attrs.bind.axis != 0 && may_be_zero) || binder->attrs.bind.axis < 0)
            return false;
        count += may_be_zero;
    }
    return count <= 1 && !kr_has_op(graph, KR_OP_IF) && !kr_has_op(graph, KR_OP_WHILE);
}

/* They run only on a CPU. */
static bool has_variables(const kr_target *target)
{
    const kr_device *device = kr_as_device(target);
    const bool *avoided = device->options.avoided;
    return device->options.profile->runtime != KR_TFL_GPU && !kr_lacks_floats(target) &&
           !kr_is_before(device, KR_RELEASE(2, 8)) && !avoided[KR_TFL_CALL_ONCE] &&
           !avoided[KR_TFL_VAR_HANDLE] && !avoided[KR_TFL_READ_VARIABLE] &&
           !avoided[KR_TFL_ASSIGN_VARIABLE];
}

static void require_readable_size(const kr_target *target, kr_out_model *model)
{
    kr_context *ctx = model->module->ctx;
    const kr_device *device = kr_as_device(target);
    if (device->options.profile->runtime == KR_TFL_MICRO && kr_tfl_file_size(model) > INT32_MAX)
        kr_fail(ctx, KR_UNSUPPORTED, "%s cannot read a file of over 2 GB", target->title);
    if (kr_is_before(device, KR_LARGE_FILE_RELEASE) && kr_tfl_file_size(model) > INT32_MAX)
        kr_fail(ctx, KR_UNSUPPORTED,
                "a file of over 2 GB needs TensorFlow Lite %s\n"
                "raise --litert-version, or make the file smaller with --quantize",
                kr_release_text(&ctx->arena, KR_LARGE_FILE_RELEASE));
}

static kr_out_model *translate(const kr_target *target, kr_module *module, const char *path)
{
    (void)path;
    const kr_device_options *device = &kr_as_device(target)->options;
    kr_tfl_model detail = {device->profile->runtime, .allows_fp16_sums = device->sums_in_fp16};
    detail.has_old_xnnpack = kr_is_before(kr_as_device(target), KR_RELEASE(2, 12));
    detail.has_nibbles = detail.runtime != KR_TFL_GPU && detail.runtime != KR_TFL_MICRO &&
                         !kr_is_before(kr_as_device(target), KR_LITERT_1);
    detail.prepares_sizes = !target->veto && may_lack_only_a_batch(module);
    if (device->release)
        detail.min_runtime = kr_release_text(&module->ctx->arena, device->release);
    kr_out_model *model = kr_tfl_translate(module, detail);
    require_readable_size(target, model);
    return model;
}

static void audit_entries(const kr_target *target, kr_out_model *first)
{
    kr_context *ctx = first->module->ctx;
    const kr_device *device = kr_as_device(target);
    if (device->options.profile->runtime == KR_TFL_MICRO)
        kr_fail(ctx, KR_UNSUPPORTED,
                "%s runs only the first entry of a file\n"
                "convert each model, or each --signature, on its own; Reset() clears the state",
                target->title);
    if (kr_is_before(device, KR_RELEASE(2, 7)))
        kr_fail(ctx, KR_UNSUPPORTED,
                "a file with several entries needs TensorFlow Lite 2.7\n"
                "raise --litert-version, or convert each on its own");
    kr_tfl_audit_entries(first);
    require_readable_size(target, first);
}

static int64_t serialize(kr_out_model *model, const char *path)
{
    return (kr_names_c_array(path) ? kr_write_c_array : kr_tfl_write_file)(model, path);
}

const kr_target kr_target_litert = {
    .name = "litert",
    .title = "LiteRT",
    .extension = ".tflite",
    .claims = kr_names_c_array,
    .ops = ops,
    .max_rank = 6,
    .activations = activations,
    .activation_count = KR_COUNT_OF(activations),
    .filter = {0, -1},
    .depthwise_filter = {-1, 0},
    .transposed_filter = {0, -1},
    .keeps_interface = true,
    .has_channels_last = true,
    .has_variables = has_variables,
    .quantized = &kr_litert_quantized,
    .passes = (const kr_pass *const[]){&kr_pass_chat_entries, &kr_pass_retype_interface,
                                       &kr_pass_integers_as_floats, &kr_pass_winograd,
                                       &kr_pass_narrow_interface, &kr_pass_litert_kernels,
                                       &kr_pass_large_angles, &kr_pass_gpu_forms, NULL},
    .rules = KR_RULE_GROUPS(
        {kr_block_rules, .applies = has_dynamic_shapes, .joins = &kr_pass_nest_loops},
        {kr_stem_rules, .applies = has_integer_stems, .joins = &kr_pass_decompose},
        {kr_winograd_volume_rules, .applies = kr_uses_winograd, .joins = &kr_pass_decompose},
        {kr_shared_head_rules, .applies = runs_on_xnnpack, .joins = &kr_pass_decompose},
        {kr_long_softmax_rules, KR_WORKAROUND, .joins = &kr_pass_decompose},
        {kr_old_nan_rules, KR_WORKAROUND, clamps_nan, &kr_pass_keep_infinities},
        {kr_leaking_rules, KR_WORKAROUND, can_leak, &kr_pass_keep_infinities},
        {kr_selecting_rules, KR_WORKAROUND, cannot_leak, &kr_pass_keep_infinities},
        {kr_litert_special_rules, KR_WORKAROUND, .joins = &kr_pass_keep_infinities},
        {kr_elementwise_nan_rules, KR_WORKAROUND, .joins = &kr_pass_keep_infinities},
        {kr_sibling_rules, .applies = runs_on_xnnpack, .joins = &kr_pass_legalize},
        {kr_narrow_rules, .applies = runs_floats_on_xnnpack, .joins = &kr_pass_legalize},
        {kr_head_rules, .applies = runs_on_xnnpack, .joins = &kr_pass_legalize},
        {kr_broadcast_rules, .applies = runs_on_xnnpack, .joins = &kr_pass_legalize},
        {kr_gpu_fused_norm_rules, KR_OPTIONAL_RULE, kr_gpu_fuses_norms, &kr_pass_legalize},
        {kr_gpu_scaled_norm_rules, KR_REQUIRED_RULE, kr_computes_in_half, &kr_pass_legalize},
        {kr_empty_mean_rules, KR_WORKAROUND, .joins = &kr_pass_fill_empty_tensors},
        {kr_litert_empty_rules, KR_WORKAROUND, .joins = &kr_pass_fill_empty_tensors}),
    .device_lowerings =
        (const kr_lowering *const[]){kr_gpu_lowerings, kr_micro_lowerings, kr_ethos_lowerings,
                                     kr_int32_lowerings, kr_old_release_lowerings, NULL},
    .lowerings = (const kr_lowering *const[]){kr_litert_lowerings, kr_image_resize_lowerings, NULL},
    .translate = translate,
    .serialize = serialize,
    .audit_entries = audit_entries,
};
