/* What OpenVINO accepts: an op, type or rank is here only if its CPU plugin gets it right. */
#include <math.h>

#include "passes/fuse_composites.h"
#include "passes/legalize/reductions.h"
#include "passes/legalize/windows.h"
#include "passes/special_values.h"
#include "targets/openvino/genai/genai.h"
#include "targets/openvino/workarounds/workarounds.h"

#define F32 KR_ONLY(KR_F32)
#define BOOL KR_ONLY(KR_BOOL)

/* Arithmetic on bytes saturates, and that on 16 bits does not wrap. */
#define INTEGERS (KR_INDICES | KR_ONLY(KR_U32) | KR_ONLY(KR_U64))
#define NUMBERS (F32 | INTEGERS)

#define ELEMENTWISE .max_rank = KR_OV_ELEMENTWISE_RANK

/* They are layers of their own, but no rounding comes before them. */
static const kr_bounds activations[] = {{0, INFINITY}, {0, 6}};

static const char *check_clamp(kr_builder *b, const kr_node *node)
{
    (void)b;
    kr_bounds bounds = node->attrs.bounds;
    bool is_relu = bounds.low == 0 && bounds.high == INFINITY;
    return is_relu || (isfinite(bounds.low) && isfinite(bounds.high) && bounds.low < bounds.high)
               ? NULL
               : "its bounds are unusual";
}

static const char *check_bitcast(kr_builder *b, const kr_node *node)
{
    (void)b;
    kr_dtype from = node->inputs[0]->dtype, to = node->outputs->dtype;
    return kr_dtype_size(from) == kr_dtype_size(to) && !kr_is_float(from) && !kr_is_float(to)
               ? NULL
               : "it is not between integers of one size";
}

static const char *check_prelu(kr_builder *b, const kr_node *node)
{
    (void)b;
    return kr_shape_equal(node->inputs[0]->shape, node->outputs->shape) ? NULL
                                                                        : "its data is broadcast";
}

static const char *check_atan(kr_builder *b, const kr_node *node)
{
    return kr_is_splat(b, node->inputs[1], 1) &&
                   kr_shape_equal(node->inputs[0]->shape, node->outputs->shape)
               ? NULL
               : kr_only_atan;
}

/* Up to the size of a network's largest pooled image, one fast layer is accurate enough. */
bool kr_ov_is_short_sum(kr_builder *b, const kr_value *x, kr_axes axes)
{
    enum { MAX_TERMS = 1 << 14 };
    return kr_dim_at_most(b->dims, kr_shape_count(b->dims, kr_shape_without(x->shape, ~axes)),
                          MAX_TERMS);
}

static const char *check_sum(kr_builder *b, const kr_node *node)
{
    bool is_long =
        !kr_ov_is_short_sum(b, node->inputs[0], node->attrs.axes) && kr_is_long_sum(b, node);
    return is_long ? kr_many_terms : kr_ov_check_exactness(b, node);
}

static const char *check_padding(kr_builder *b, const kr_node *node)
{
    const kr_window *w = &node->attrs.window;
    if (kr_classify_padding(b->dims, node) != KR_PADDING_OTHER)
        return NULL;
    if (kr_reads_symbols(node))
        return "its padding varies";
    for (int i = 0; i < KR_MAX_SPATIAL; i++)
        if (kr_max64(w->before[i], w->after[i]) >= kr_window_span(b->ctx, w, i))
            return "a window may hold only padding";
    return NULL;
}

static const char *check_pool(kr_builder *b, const kr_node *node)
{
    const kr_window *w = &node->attrs.window;
    if (w->channels_last)
        return kr_channels_are_last;
    for (int i = 0; i < KR_MAX_SPATIAL; i++)
        if (w->dilation[i] > 1)
            return "it is dilated";
    return check_padding(b, node);
}

static const char *check_cuts(const kr_node *node)
{
    const kr_window *w = &node->attrs.window;
    if (kr_reads_symbols(node))
        return "its padding varies";
    for (int i = 0; i < KR_MAX_SPATIAL; i++)
        if (w->before[i] < 0 || w->after[i] <= -w->stride[i])
            return "its result is extended too far";
    return NULL;
}

static const char *check_conv(kr_builder *b, const kr_node *node)
{
    const kr_conv_attrs *conv = &node->attrs.conv;
    if (conv->window.channels_last)
        return kr_channels_are_last;
    if (node->op == KR_OP_CONV_TRANSPOSE)
        return check_cuts(node);
    int last = kr_rank(node->outputs) - 1;
    if (last > 2 && kr_size(node->inputs[0], 1) == 1 && conv->window.stride[last - 2] > 1 &&
        !kr_dim_differ(b->dims, kr_size(node->outputs, last), 1))
        return kr_ov_lone_stride;
    return check_padding(b, node);
}

static const char *check_resize(kr_builder *b, const kr_node *node)
{
    return node->outputs->dtype == KR_F32 && kr_ov_can_interpolate(b->dims, node)
               ? NULL
               : "Interpolate would read other positions";
}

static const char *check_pad(kr_builder *b, const kr_node *node)
{
    kr_pad_mode mode = node->attrs.pad.mode;
    if (mode == KR_PAD_CONSTANT)
        return kr_constant_of(node->inputs[1]) ? kr_ov_check_exactness(b, node)
                                               : kr_ov_computed_fill;
    for (int axis = 0; axis < kr_rank(node->outputs) && mode == KR_PAD_REFLECT; axis++) {
        kr_dim most = kr_dim_max(b->dims, node->attrs.pad.before.dims[axis],
                                 node->attrs.pad.after.dims[axis]);
        if (!kr_dim_at_most(b->dims, kr_dim_add(b->dims, most, 1), kr_size(node->inputs[0], axis)))
            return "it may reflect more than once, or be empty";
    }
    return mode == KR_PAD_WRAP ? "it wraps around" : NULL;
}

static const kr_op_support ops[KR_OP_COUNT] = {
    [KR_OP_DIMS] = {KR_INDICES},
    [KR_OP_IOTA] = {KR_ONLY(KR_I32)},
    [KR_OP_RANDOM_UNIFORM] = {F32},
    [KR_OP_IF] = {KR_ANY_DTYPE},
    [KR_OP_WHILE] = {KR_ANY_DTYPE},
    [KR_OP_BARRIER] = {KR_ANY_DTYPE},

    [KR_OP_ABS] = {NUMBERS, ELEMENTWISE},
    [KR_OP_NEG] = {NUMBERS, ELEMENTWISE},
    [KR_OP_SIGN] = {NUMBERS, ELEMENTWISE},
    [KR_OP_FLOOR] = {F32, ELEMENTWISE},
    [KR_OP_CEIL] = {F32, ELEMENTWISE},
    [KR_OP_ROUND] = {F32, ELEMENTWISE},
    [KR_OP_SQRT] = {F32, ELEMENTWISE},
    [KR_OP_EXP] = {F32, ELEMENTWISE},
    [KR_OP_LOG] = {F32, ELEMENTWISE},
    [KR_OP_SIN] = {F32, ELEMENTWISE},
    [KR_OP_COS] = {F32, ELEMENTWISE},
    [KR_OP_TANH] = {F32, ELEMENTWISE},
    [KR_OP_SIGMOID] = {F32, ELEMENTWISE},
    [KR_OP_ERF] = {F32, ELEMENTWISE},
    [KR_OP_GELU] = {F32, ELEMENTWISE},
    [KR_OP_GELU_TANH] = {F32, ELEMENTWISE},
    [KR_OP_HARD_SWISH] = {F32, ELEMENTWISE},
    [KR_OP_ELU] = {F32, ELEMENTWISE},
    [KR_OP_NOT] = {INTEGERS | BOOL, ELEMENTWISE},
    [KR_OP_CLAMP] = {F32, ELEMENTWISE, .check = check_clamp},
    [KR_OP_CAST] = {KR_ANY_DTYPE, ELEMENTWISE},
    [KR_OP_BITCAST] = {KR_ANY_DTYPE, .check = check_bitcast},
    [KR_OP_QUANTIZE] = {F32, .check = kr_ov_check_coding},
    [KR_OP_DEQUANTIZE] = {KR_CODES, .check = kr_ov_check_coding},

    [KR_OP_ADD] = {NUMBERS, ELEMENTWISE, .fuses_clamp = true},
    [KR_OP_SUB] = {NUMBERS, ELEMENTWISE},
    [KR_OP_MUL] = {NUMBERS, ELEMENTWISE},
    [KR_OP_DIV] = {NUMBERS, ELEMENTWISE, .check = kr_ov_check_exactness},
    [KR_OP_MOD] = {NUMBERS, ELEMENTWISE, .check = kr_ov_check_exactness},
    [KR_OP_REM] = {NUMBERS, ELEMENTWISE, .check = kr_ov_check_exactness},
    [KR_OP_POW] = {F32, ELEMENTWISE},
    [KR_OP_MIN] = {NUMBERS, ELEMENTWISE},
    [KR_OP_MAX] = {NUMBERS, ELEMENTWISE},
    [KR_OP_ATAN2] = {F32, ELEMENTWISE, .check = check_atan},
    [KR_OP_PRELU] = {F32, ELEMENTWISE, .check = check_prelu},
    [KR_OP_AND] = {INTEGERS | BOOL, ELEMENTWISE},
    [KR_OP_OR] = {INTEGERS | BOOL, ELEMENTWISE},
    [KR_OP_XOR] = {INTEGERS | BOOL, ELEMENTWISE},
    [KR_OP_EQUAL] = {NUMBERS | BOOL, ELEMENTWISE},
    [KR_OP_NOT_EQUAL] = {NUMBERS | BOOL, ELEMENTWISE},
    [KR_OP_LESS] = {NUMBERS, ELEMENTWISE},
    [KR_OP_LESS_EQUAL] = {NUMBERS, ELEMENTWISE},
    [KR_OP_SELECT] = {KR_ANY_DTYPE, ELEMENTWISE},

    [KR_OP_REDUCE_SUM] = {NUMBERS, .check = check_sum},
    [KR_OP_REDUCE_MEAN] = {F32, .check = check_sum},
    [KR_OP_REDUCE_PROD] = {NUMBERS},
    [KR_OP_REDUCE_MIN] = {NUMBERS | BOOL, ELEMENTWISE, .check = kr_ov_check_exactness},
    [KR_OP_REDUCE_MAX] = {NUMBERS | BOOL, ELEMENTWISE, .check = kr_ov_check_exactness},
    [KR_OP_ARG_MIN] = {NUMBERS},
    [KR_OP_ARG_MAX] = {NUMBERS},
    [KR_OP_CUMSUM] = {NUMBERS},
    [KR_OP_SOFTMAX] = {F32},
    [KR_OP_LOG_SOFTMAX] = {F32},
    [KR_OP_NORMALIZE] = {F32},
    [KR_OP_TOP_K] = {NUMBERS},

    [KR_OP_MATMUL] = {F32},
    [KR_OP_DENSE] = {F32, .fuses_clamp = true},
    [KR_OP_CONV] = {F32, .check = check_conv, .fuses_clamp = true},
    [KR_OP_CONV_TRANSPOSE] = {F32, .check = check_conv, .fuses_clamp = true},
    [KR_OP_MAX_POOL] = {F32, .check = check_pool},
    [KR_OP_AVERAGE_POOL] = {F32, .check = check_pool},
    [KR_OP_RESIZE] = {F32, .check = check_resize},

    [KR_OP_RESHAPE] = {KR_ANY_DTYPE},
    [KR_OP_TRANSPOSE] = {KR_ANY_DTYPE},
    [KR_OP_BROADCAST] = {KR_ANY_DTYPE},
    [KR_OP_TILE] = {KR_ANY_DTYPE},
    [KR_OP_REVERSE] = {KR_ANY_DTYPE},
    [KR_OP_SLICE] = {KR_ANY_DTYPE},
    [KR_OP_CONCAT] = {KR_ANY_DTYPE},
    [KR_OP_PAD] = {KR_ANY_DTYPE, .check = check_pad},
    [KR_OP_GATHER] = {KR_ANY_DTYPE},
    [KR_OP_GATHER_ND] = {KR_ANY_DTYPE},
    [KR_OP_SCATTER_ND] = {NUMBERS},
    [KR_OP_NMS] = {F32},
    [KR_OP_NONZERO] = {BOOL},
};

static bool has_variables(const kr_target *target)
{
    (void)target;
    return true;
}

const kr_target kr_target_openvino = {
    .name = "openvino",
    .title = "OpenVINO",
    .extension = ".xml",
    .ops = ops,
    .composites = kr_ov_composites,
    .max_rank = KR_MAX_RANK,
    .activations = activations,
    .activation_count = KR_COUNT_OF(activations),
    .filter = {0, 1},
    .depthwise_filter = {0, 1},
    .transposed_filter = {1, 0},
    .holds_integers_in_int32 = true,
    .mixes_precisions = true,
    .has_variables = has_variables,
    .resizes_variables = true,
    .quantized = &kr_ov_quantized,
    .lowerings = (const kr_lowering *const[]){kr_ov_lowerings, kr_ov_form_lowerings,
                                              kr_ov_integer_lowerings, NULL},
    .passes = (const kr_pass *const[]){&kr_genai_pass_stateful, &kr_ov_pass_states,
                                       &kr_ov_pass_corrections, &kr_ov_pass_barriers, NULL},
    .rules = KR_RULE_GROUPS(
        {kr_ov_form_rules, KR_WORKAROUND, .joins = &kr_pass_legalize},
        {kr_ov_sorting_rules, .joins = &kr_pass_legalize},
        {kr_ov_norm_rules, KR_WORKAROUND, .joins = &kr_pass_decompose},
        {kr_long_softmax_rules, KR_WORKAROUND, .joins = &kr_pass_decompose},
        {kr_elementwise_nan_rules, KR_WORKAROUND, .joins = &kr_pass_keep_infinities},
        {kr_softmax_nan_rules, KR_WORKAROUND, .joins = &kr_pass_keep_infinities},
        {kr_ov_empty_rules, KR_WORKAROUND, .joins = &kr_pass_fill_empty_tensors},
        {kr_genai_logits_rules, .applies = kr_is_for_chat, .joins = &kr_pass_legalize},
        {kr_swish_fusions, .joins = &kr_pass_fuse_composites},
        {kr_shuffle_fusions, .joins = &kr_pass_fuse_composites},
        {kr_rotary_fusions, .joins = &kr_pass_fuse_composites}),
    .translate = kr_ov_translate,
    .audit = kr_ov_audit,
    .serialize = kr_ov_serialize,
};
