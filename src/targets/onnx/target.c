/* What the ONNX target accepts: the types that both the specification and ONNX Runtime's CPU
 * kernels take. That runtime runs float16 wherever it has float32. */
#include <math.h>

#include "formulas/norms.h"
#include "passes/loops/stacks.h"
#include "targets/onnx/translate/translate.h"

#define SINGLES (KR_ONLY(KR_F32) | KR_ONLY(KR_F16))
#define FLOATS (SINGLES | KR_ONLY(KR_F64))
#define BYTES (KR_ONLY(KR_I8) | KR_ONLY(KR_U8))
#define SHORTS (KR_ONLY(KR_I16) | KR_ONLY(KR_U16))
#define BOOL KR_ONLY(KR_BOOL)

#define COMMON (FLOATS | KR_INDICES)
#define NUMBERS (FLOATS | KR_INTEGERS)
#define DATA (NUMBERS | BOOL)

/* They are written as nodes of their own, but are quantized with the op before them. */
static const kr_bounds activations[] = {{0, INFINITY}, {0, 6}};

static const char *check_bitcast(kr_builder *b, const kr_node *node)
{
    (void)b;
    return kr_rank(node->inputs[0]) == kr_rank(node->outputs) ? NULL : "the types differ in size";
}

static const char *check_atan2(kr_builder *b, const kr_node *node)
{
    return kr_is_splat(b, node->inputs[1], 1) &&
                   kr_shape_equal(node->inputs[0]->shape, node->outputs->shape)
               ? NULL
               : kr_only_atan;
}

static const char *check_normalize(kr_builder *b, const kr_node *node)
{
    (void)b;
    kr_axes axes = node->attrs.normalize.axes;
    return kr_scaled_axes(node->outputs, axes, KR_COMPOSITE_LAYER_NORM) ||
                   kr_scaled_axes(node->outputs, axes, KR_COMPOSITE_INSTANCE_NORM)
               ? NULL
               : "it is neither a layer norm nor an instance norm";
}

static const char *check_prelu(kr_builder *b, const kr_node *node)
{
    (void)b;
    return kr_shape_equal(node->inputs[0]->shape, node->outputs->shape) ? NULL
                                                                        : "its data is broadcast";
}

/* A dynamic axis is taken to be long enough for static margins; the runtime says if it is not. */
static const char *check_pad(kr_builder *b, const kr_node *node)
{
    kr_pad_mode mode = node->attrs.pad.mode;
    if (mode == KR_PAD_CONSTANT || mode == KR_PAD_EDGE)
        return NULL;
    for (int axis = 0; axis < kr_rank(node->outputs); axis++) {
        kr_dim size = kr_size(node->inputs[0], axis);
        kr_dim most = kr_dim_max(b->dims, node->attrs.pad.before.dims[axis],
                                 node->attrs.pad.after.dims[axis]);
        size =
            mode == KR_PAD_REFLECT && kr_is_static(most) ? kr_dim_range(b->dims, size).high : size;
        if (most != 0 &&
            !kr_dim_at_most(b->dims, kr_dim_add(b->dims, most, mode == KR_PAD_REFLECT), size))
            return "its margins may be wider than the tensor";
    }
    return NULL;
}

static const kr_op_support ops[KR_OP_COUNT] = {
    [KR_OP_DIMS] = {KR_INDICES},
    [KR_OP_IOTA] = {KR_ONLY(KR_I32)},
    [KR_OP_RANDOM_UNIFORM] = {KR_ONLY(KR_F32)},
    [KR_OP_RANDOM_NORMAL] = {KR_ONLY(KR_F32)},
    [KR_OP_IF] = {KR_ANY_DTYPE},
    [KR_OP_WHILE] = {KR_ANY_DTYPE},
    [KR_OP_BARRIER] = {FLOATS},

    [KR_OP_ABS] = {NUMBERS},
    [KR_OP_NEG] = {FLOATS | KR_SIGNED},
    [KR_OP_SIGN] = {NUMBERS},
    [KR_OP_FLOOR] = {FLOATS},
    [KR_OP_CEIL] = {FLOATS},
    [KR_OP_ROUND] = {FLOATS},
    [KR_OP_SQRT] = {FLOATS},
    [KR_OP_EXP] = {FLOATS},
    [KR_OP_LOG] = {FLOATS},
    [KR_OP_SIN] = {FLOATS},
    [KR_OP_COS] = {FLOATS},
    [KR_OP_TANH] = {FLOATS},
    [KR_OP_SIGMOID] = {FLOATS},
    [KR_OP_ERF] = {SINGLES},
    [KR_OP_GELU] = {SINGLES},
    [KR_OP_GELU_TANH] = {SINGLES},
    [KR_OP_HARD_SWISH] = {SINGLES},
    [KR_OP_ELU] = {SINGLES},
    [KR_OP_NOT] = {KR_BITS},
    [KR_OP_CLAMP] = {FLOATS},
    [KR_OP_CAST] = {KR_ANY_DTYPE},
    [KR_OP_BITCAST] = {KR_ANY_DTYPE, .check = check_bitcast},
    [KR_OP_QUANTIZE] = {KR_ONLY(KR_F32), .check = kr_onnx_check_coding},
    [KR_OP_DEQUANTIZE] = {KR_CODES | KR_ONLY(KR_I32), .check = kr_onnx_check_coding},

    [KR_OP_ADD] = {NUMBERS, .fuses_clamp = true},
    [KR_OP_SUB] = {NUMBERS},
    [KR_OP_MUL] = {NUMBERS},
    [KR_OP_DIV] = {NUMBERS},
    [KR_OP_MOD] = {KR_INTEGERS},
    [KR_OP_REM] = {NUMBERS},
    [KR_OP_POW] = {COMMON},
    [KR_OP_MIN] = {NUMBERS & ~SHORTS},
    [KR_OP_MAX] = {NUMBERS & ~SHORTS},
    [KR_OP_ATAN2] = {SINGLES, .check = check_atan2},
    [KR_OP_PRELU] = {SINGLES, .check = check_prelu},
    [KR_OP_AND] = {KR_BITS},
    [KR_OP_OR] = {KR_BITS},
    [KR_OP_XOR] = {KR_BITS},
    [KR_OP_EQUAL] = {DATA},
    [KR_OP_NOT_EQUAL] = {DATA},
    [KR_OP_LESS] = {NUMBERS},
    [KR_OP_LESS_EQUAL] = {NUMBERS},
    [KR_OP_SELECT] = {COMMON | KR_ONLY(KR_U8)},

    [KR_OP_REDUCE_SUM] = {COMMON, .check = kr_onnx_check_wrapping},
    [KR_OP_REDUCE_MEAN] = {FLOATS},
    [KR_OP_REDUCE_PROD] = {COMMON, .check = kr_onnx_check_wrapping},
    [KR_OP_REDUCE_MIN] = {COMMON | BYTES},
    [KR_OP_REDUCE_MAX] = {COMMON | BYTES},
    [KR_OP_ARG_MIN] = {COMMON | BYTES},
    [KR_OP_ARG_MAX] = {COMMON | BYTES},
    [KR_OP_CUMSUM] = {COMMON},
    [KR_OP_SOFTMAX] = {FLOATS},
    [KR_OP_LOG_SOFTMAX] = {FLOATS},
    [KR_OP_NORMALIZE] = {FLOATS, .check = check_normalize},
    [KR_OP_TOP_K] = {COMMON},

    [KR_OP_MATMUL] = {COMMON | KR_ONLY(KR_U32) | KR_ONLY(KR_U64)},
    [KR_OP_DENSE] = {FLOATS, .fuses_clamp = true},
    [KR_OP_CONV] = {SINGLES, .check = kr_onnx_check_window, .fuses_clamp = true},
    [KR_OP_CONV_TRANSPOSE] = {SINGLES, .check = kr_onnx_check_window, .fuses_clamp = true},
    [KR_OP_MAX_POOL] = {FLOATS | BYTES, .check = kr_onnx_check_window},
    [KR_OP_AVERAGE_POOL] = {SINGLES, .check = kr_onnx_check_window},
    [KR_OP_RESIZE] = {KR_ANY_DTYPE, .check = kr_onnx_check_resize},

    [KR_OP_RESHAPE] = {KR_ANY_DTYPE},
    [KR_OP_TRANSPOSE] = {KR_ANY_DTYPE},
    [KR_OP_BROADCAST] = {DATA},
    [KR_OP_TILE] = {DATA},
    [KR_OP_REVERSE] = {KR_ANY_DTYPE},
    [KR_OP_SLICE] = {KR_ANY_DTYPE},
    [KR_OP_CONCAT] = {KR_ANY_DTYPE},
    [KR_OP_PAD] = {DATA & ~SHORTS, .check = check_pad},
    [KR_OP_GATHER] = {KR_ANY_DTYPE},
    [KR_OP_GATHER_ND] = {KR_ANY_DTYPE},
    [KR_OP_SCATTER_ND] = {DATA & ~KR_ONLY(KR_F16)},
    [KR_OP_NMS] = {KR_ONLY(KR_F32)},
    [KR_OP_NONZERO] = {BOOL},
};

static bool has_new_layout(const kr_compilation *c)
{
    return kr_is_among(&kr_pass_channels_last, c->finished);
}

const kr_target kr_target_onnx = {
    .name = "onnx",
    .title = "ONNX",
    .extension = ".onnx",
    .ops = ops,
    .composites = kr_onnx_composites_support,
    .max_rank = KR_MAX_RANK,
    .activations = activations,
    .activation_count = KR_COUNT_OF(activations),
    .keeps_quantization = true,
    .quantized = &kr_onnx_quantized_support,
    .passes = (const kr_pass *const[]){&kr_pass_adapt_to_onnx, NULL},
    .rules =
        KR_RULE_GROUPS({kr_block_rules, .joins = &kr_pass_nest_loops},
                       {kr_onnx_sum_rules, KR_WORKAROUND, has_new_layout, &kr_pass_legalize},
                       {kr_onnx_empty_rules, KR_WORKAROUND, .joins = &kr_pass_fill_empty_tensors},
                       {kr_norm_fusions, KR_REQUIRED_RULE, .joins = &kr_pass_fuse_composites},
                       {kr_hard_sigmoid_fusions, .joins = &kr_pass_fuse_composites},
                       {kr_shuffle_fusions, .joins = &kr_pass_fuse_composites}),
    .lowerings = (const kr_lowering *const[]){kr_onnx_lowerings, kr_onnx_bitcast_lowerings, NULL},
    .translate = kr_onnx_translate,
    .serialize = kr_onnx_serialize,
};
