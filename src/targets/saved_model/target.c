/* What is written for TensorFlow: ops, types and ranks that its CPU kernels get right, and for
 * which its LiteRT converter has builtin operators. */
#include <math.h>

#include "passes/empty_tensors.h"
#include "passes/legalize/forms.h"
#include "passes/legalize/image_resize.h"
#include "passes/legalize/reductions.h"
#include "passes/legalize/windows.h"
#include "passes/loops/stacks.h"
#include "passes/pass.h"
#include "passes/special_values.h"
#include "targets/saved_model/saved_model.h"

#define F32 KR_ONLY(KR_F32)
#define I32 KR_ONLY(KR_I32)
#define I64 KR_ONLY(KR_I64)
#define BOOL KR_ONLY(KR_BOOL)

#define NUMBERS (F32 | I32 | I64)
#define DATA (NUMBERS | BOOL)
#define BYTES (KR_ONLY(KR_I8) | KR_ONLY(KR_U8))

static const char *check_clamp(kr_builder *b, const kr_node *node)
{
    (void)b;
    kr_bounds bounds = node->attrs.bounds;
    return bounds.low == 0 && (bounds.high == 6 || bounds.high == INFINITY)
               ? NULL
               : "its bounds are unusual";
}

static const char *check_prelu(kr_builder *b, const kr_node *node)
{
    double slope;
    bool is_leaky = kr_splat_of(b, node->inputs[1], &slope) &&
                    kr_shape_equal(node->inputs[0]->shape, node->outputs->shape);
    return is_leaky ? NULL : "it has several slopes";
}

static bool is_plain_volume(kr_builder *b, const kr_node *node)
{
    const kr_window *w = &node->attrs.window;
    return node->op == KR_OP_CONV && kr_rank(node->outputs) == 5 && w->channels_last &&
           node->attrs.conv.groups == 1 && w->dilation[0] == 1 && w->dilation[1] == 1 &&
           w->dilation[2] == 1 && kr_classify_padding(b->dims, node) != KR_PADDING_OTHER;
}

static const char *check_conv(kr_builder *b, const kr_node *node)
{
    return is_plain_volume(b, node) ? NULL : kr_check_image_window(b, node);
}

static const char *check_pad(kr_builder *b, const kr_node *node)
{
    if (node->attrs.pad.mode == KR_PAD_CONSTANT)
        return NULL;
    if (node->attrs.pad.mode != KR_PAD_REFLECT || node->outputs->dtype != KR_F32)
        return "it neither pads with a constant nor reflects floats";
    for (int axis = 0; axis < kr_rank(node->outputs); axis++) {
        kr_dim most = kr_dim_max(b->dims, node->attrs.pad.before.dims[axis],
                                 node->attrs.pad.after.dims[axis]);
        if (!kr_dim_at_most(b->dims, kr_dim_add(b->dims, most, 1), kr_size(node->inputs[0], axis)))
            return "it may reflect more than the axis holds";
    }
    return NULL;
}

static const char *check_reverse(kr_builder *b, const kr_node *node)
{
    (void)b;
    return node->attrs.axes & (node->attrs.axes - 1) ? "it has several axes" : NULL;
}

static const kr_op_support ops[KR_OP_COUNT] = {
    [KR_OP_DIMS] = {I32 | I64, KR_MAX_RANK},
    [KR_OP_IOTA] = {I32},
    [KR_OP_RANDOM_UNIFORM] = {F32},
    [KR_OP_RANDOM_NORMAL] = {F32},
    [KR_OP_IF] = {KR_ANY_DTYPE, KR_MAX_RANK},
    [KR_OP_WHILE] = {KR_ANY_DTYPE, KR_MAX_RANK},
    [KR_OP_BARRIER] = {NUMBERS},

    [KR_OP_ABS] = {F32 | I32},
    [KR_OP_NEG] = {NUMBERS},
    [KR_OP_SIGN] = {F32 | I32},
    [KR_OP_FLOOR] = {F32},
    [KR_OP_CEIL] = {F32},
    [KR_OP_ROUND] = {F32},
    [KR_OP_SQRT] = {F32},
    [KR_OP_RSQRT] = {F32},
    [KR_OP_EXP] = {F32},
    [KR_OP_LOG] = {F32},
    [KR_OP_SIN] = {F32},
    [KR_OP_COS] = {F32},
    [KR_OP_TANH] = {F32},
    [KR_OP_SIGMOID] = {F32},
    [KR_OP_GELU] = {F32},
    [KR_OP_HARD_SWISH] = {F32},
    [KR_OP_ELU] = {F32},
    [KR_OP_NOT] = {BOOL},
    [KR_OP_CLAMP] = {F32, .check = check_clamp},
    [KR_OP_CAST] = {KR_ANY_DTYPE, .check = kr_check_wrapping_cast},
    [KR_OP_BITCAST] = {KR_ANY_DTYPE, KR_MAX_RANK},

    [KR_OP_ADD] = {NUMBERS, .max_broadcast_rank = 5},
    [KR_OP_SUB] = {NUMBERS, .max_broadcast_rank = 5},
    [KR_OP_MUL] = {NUMBERS, .max_broadcast_rank = 5},
    [KR_OP_DIV] = {F32 | I32, .max_broadcast_rank = 5},
    [KR_OP_MOD] = {NUMBERS, .max_broadcast_rank = 4},
    [KR_OP_POW] = {F32, .max_broadcast_rank = 4}, /* integers fail on a negative exponent */
    [KR_OP_MIN] = {NUMBERS, .max_broadcast_rank = 4},
    [KR_OP_MAX] = {NUMBERS, .max_broadcast_rank = 4},
    [KR_OP_ATAN2] = {F32, .check = kr_check_same_shapes},
    [KR_OP_PRELU] = {F32, .check = check_prelu},
    [KR_OP_AND] = {BOOL, .max_broadcast_rank = 4},
    [KR_OP_OR] = {BOOL, .max_broadcast_rank = 4},
    [KR_OP_XOR] = {I32, .max_broadcast_rank = 4},
    [KR_OP_EQUAL] = {DATA, .max_broadcast_rank = 4},
    [KR_OP_NOT_EQUAL] = {DATA, .max_broadcast_rank = 4},
    [KR_OP_LESS] = {NUMBERS, .max_broadcast_rank = 4},
    [KR_OP_LESS_EQUAL] = {NUMBERS, .max_broadcast_rank = 4},
    [KR_OP_SELECT] = {DATA | BYTES, .max_broadcast_rank = 4},

    [KR_OP_REDUCE_SUM] = {NUMBERS, .check = kr_check_short_sum},
    [KR_OP_REDUCE_MEAN] = {F32, .check = kr_check_short_sum},
    [KR_OP_REDUCE_PROD] = {NUMBERS},
    [KR_OP_REDUCE_MIN] = {DATA},
    [KR_OP_REDUCE_MAX] = {DATA},
    [KR_OP_ARG_MIN] = {F32 | I32, .check = kr_tf_check_arg_reduce},
    [KR_OP_ARG_MAX] = {F32 | I32, .check = kr_tf_check_arg_reduce},
    [KR_OP_CUMSUM] = {NUMBERS},
    [KR_OP_SOFTMAX] = {F32, 5, .check = kr_check_last_axis}, /* the most that oneDNN takes */
    [KR_OP_LOG_SOFTMAX] = {F32, .check = kr_check_last_axis},
    [KR_OP_TOP_K] = {NUMBERS},

    [KR_OP_MATMUL] = {F32, 5},
    [KR_OP_DENSE] = {F32},
    [KR_OP_CONV] = {F32, .check = check_conv},
    [KR_OP_CONV_TRANSPOSE] = {F32, .check = check_conv},
    [KR_OP_MAX_POOL] = {F32, .check = kr_check_image_window},
    [KR_OP_AVERAGE_POOL] = {F32, .check = kr_check_image_window},
    [KR_OP_RESIZE] = {F32, .check = kr_check_image_resize},

    [KR_OP_RESHAPE] = {KR_ANY_DTYPE, KR_MAX_RANK},
    [KR_OP_TRANSPOSE] = {DATA | BYTES},
    [KR_OP_BROADCAST] = {DATA | BYTES, 5},
    [KR_OP_TILE] = {DATA | KR_ONLY(KR_U8)},
    [KR_OP_REVERSE] = {DATA | KR_ONLY(KR_U8), .check = check_reverse},
    [KR_OP_SLICE] = {DATA | BYTES, 5},
    [KR_OP_CONCAT] = {DATA | BYTES},
    [KR_OP_PAD] = {NUMBERS, 5, .check = check_pad},
    [KR_OP_GATHER] = {DATA | BYTES},
    [KR_OP_GATHER_ND] = {DATA | BYTES},
    [KR_OP_SCATTER_ND] = {F32 | I32, .check = kr_tf_check_scatter},
    [KR_OP_NMS] = {F32},
    [KR_OP_NONZERO] = {BOOL, 8},
};

const kr_target kr_target_saved_model = {
    .name = "saved-model",
    .title = "TensorFlow",
    .extension = ".pb",
    .claims = kr_tf_names_a_folder,
    .ops = ops,
    .max_rank = 6,
    .filter = {-1, -2},
    .depthwise_filter = {-1, -2},
    .transposed_filter = {-2, -1},
    .has_channels_last = true,
    .lowerings =
        (const kr_lowering *const[]){kr_tf_limit_lowerings, kr_image_resize_lowerings, NULL},
    .passes = (const kr_pass *const[]){&kr_pass_tensorflow_workarounds, NULL},
    .rules =
        KR_RULE_GROUPS({kr_block_rules, .joins = &kr_pass_nest_loops},
                       {kr_long_softmax_rules, KR_WORKAROUND, .joins = &kr_pass_decompose},
                       {kr_softmax_nan_rules, KR_WORKAROUND, .joins = &kr_pass_keep_infinities},
                       {kr_tf_grappler_rules, KR_WORKAROUND, .joins = &kr_pass_legalize},
                       {kr_empty_mean_rules, KR_WORKAROUND, .joins = &kr_pass_fill_empty_tensors},
                       {kr_tf_empty_rules, KR_WORKAROUND, .joins = &kr_pass_fill_empty_tensors}),
    .translate = kr_tf_translate,
    .serialize = kr_tf_serialize,
};
