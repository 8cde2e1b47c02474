/* What StableHLO accepts. An op or a form is here only if both XLA and IREE get it right. */
#include "passes/legalize/forms.h"
#include "passes/legalize/windows.h"
#include "passes/loops/stacks.h"
#include "targets/stablehlo/stablehlo.h"

/* A formula in 16-bit floats would round at each of its steps. */
#define REALS (KR_ONLY(KR_F32) | KR_ONLY(KR_F64))
#define NUMBERS (REALS | KR_INTEGERS)
#define DATA (NUMBERS | KR_ONLY(KR_BOOL))

static const char *check_cast(kr_builder *b, const kr_node *node)
{
    (void)b;
    kr_dtypes narrow = KR_CODES | KR_ONLY(KR_U32);
    bool saturates = kr_is_float(node->inputs[0]->dtype) && kr_dtype_in(node->attrs.dtype, narrow);
    return saturates ? "it saturates where the model would wrap" : NULL;
}

static const char *check_padding(kr_builder *b, const kr_node *node)
{
    (void)b;
    return kr_reads_symbols(node) ? "its padding is known only at run time" : NULL;
}

static const char *check_conv_transpose(kr_builder *b, const kr_node *node)
{
    const kr_window *window = &node->attrs.window;
    if (kr_reads_symbols(node))
        return check_padding(b, node);
    for (int i = 0; i < kr_rank(node->outputs) - 2; i++)
        if (kr_max64(window->before[i], window->after[i]) >= kr_window_span(b->ctx, window, i))
            return "it cuts off more than a window";
    return node->attrs.conv.groups > 1 ? "it has groups" : NULL;
}

static const char *check_average_pool(kr_builder *b, const kr_node *node)
{
    bool is_padded = kr_classify_padding(b->dims, node) != KR_PADDING_VALID;
    return is_padded ? kr_lacks_padding : check_padding(b, node);
}

static const char *check_pad(kr_builder *b, const kr_node *node)
{
    return node->attrs.pad.mode == KR_PAD_CONSTANT ? check_padding(b, node)
                                                   : "it does not pad with a constant";
}

static const kr_op_support ops[KR_OP_COUNT] = {
    [KR_OP_DIMS] = {KR_INDICES},
    [KR_OP_IOTA] = {KR_ONLY(KR_I32)},
    [KR_OP_IF] = {KR_ANY_DTYPE},
    [KR_OP_WHILE] = {KR_ANY_DTYPE},
    [KR_OP_BARRIER] = {REALS},

    [KR_OP_ABS] = {REALS | KR_SIGNED},
    [KR_OP_NEG] = {NUMBERS},
    [KR_OP_SIGN] = {REALS | KR_SIGNED},
    [KR_OP_FLOOR] = {REALS},
    [KR_OP_CEIL] = {REALS},
    [KR_OP_ROUND] = {REALS},
    [KR_OP_SQRT] = {REALS},
    [KR_OP_RSQRT] = {REALS},
    [KR_OP_EXP] = {REALS},
    [KR_OP_LOG] = {REALS},
    [KR_OP_SIN] = {REALS},
    [KR_OP_COS] = {REALS},
    [KR_OP_TANH] = {REALS},
    [KR_OP_SIGMOID] = {REALS},
    [KR_OP_NOT] = {KR_BITS},
    [KR_OP_CAST] = {KR_ANY_DTYPE, .check = check_cast},
    [KR_OP_BITCAST] = {KR_NUMBERS},

    [KR_OP_ADD] = {NUMBERS},
    [KR_OP_SUB] = {NUMBERS},
    [KR_OP_MUL] = {NUMBERS},
    [KR_OP_DIV] = {NUMBERS},
    [KR_OP_REM] = {NUMBERS},
    [KR_OP_POW] = {REALS}, /* of integers, large and negative exponents are left open */
    [KR_OP_MIN] = {NUMBERS},
    [KR_OP_MAX] = {NUMBERS},
    [KR_OP_ATAN2] = {REALS},
    [KR_OP_AND] = {KR_BITS},
    [KR_OP_OR] = {KR_BITS},
    [KR_OP_XOR] = {KR_BITS},
    [KR_OP_EQUAL] = {DATA},
    [KR_OP_NOT_EQUAL] = {DATA},
    [KR_OP_LESS] = {NUMBERS},
    [KR_OP_LESS_EQUAL] = {NUMBERS},
    [KR_OP_SELECT] = {KR_ANY_DTYPE},

    [KR_OP_REDUCE_SUM] = {NUMBERS, .check = kr_check_short_sum},
    [KR_OP_REDUCE_PROD] = {NUMBERS},
    [KR_OP_REDUCE_MIN] = {DATA},
    [KR_OP_REDUCE_MAX] = {DATA},
    [KR_OP_TOP_K] = {NUMBERS},

    [KR_OP_MATMUL] = {REALS | KR_INDICES},
    [KR_OP_CONV] = {REALS, .check = check_padding},
    [KR_OP_CONV_TRANSPOSE] = {REALS, .check = check_conv_transpose},
    [KR_OP_MAX_POOL] = {NUMBERS, .check = check_padding},
    [KR_OP_AVERAGE_POOL] = {REALS, .check = check_average_pool},

    [KR_OP_RESHAPE] = {KR_ANY_DTYPE},
    [KR_OP_TRANSPOSE] = {KR_ANY_DTYPE},
    [KR_OP_BROADCAST] = {KR_ANY_DTYPE},
    [KR_OP_REVERSE] = {KR_ANY_DTYPE},
    [KR_OP_SLICE] = {KR_ANY_DTYPE},
    [KR_OP_CONCAT] = {KR_ANY_DTYPE},
    [KR_OP_PAD] = {KR_ANY_DTYPE, .check = check_pad},
    [KR_OP_GATHER] = {KR_ANY_DTYPE},
    [KR_OP_GATHER_ND] = {KR_ANY_DTYPE},
    [KR_OP_SCATTER_ND] = {KR_ANY_DTYPE},
};

const kr_target kr_target_stablehlo = {
    .name = "stablehlo",
    .title = "StableHLO",
    .extension = ".mlir",
    .ops = ops,
    .max_rank = KR_MAX_RANK,
    .needs_static_shapes = true,
    .rules = KR_RULE_GROUPS({kr_ring_rules, .joins = &kr_pass_nest_loops},
                            {kr_iree_window_rules, KR_WORKAROUND, .joins = &kr_pass_decompose}),
    .lowerings = (const kr_lowering *const[]){kr_hlo_lowerings, NULL},
    .passes = (const kr_pass *const[]){&kr_pass_stablehlo_workarounds, NULL},
    .translate = kr_hlo_translate,
    .serialize = kr_hlo_serialize,
};
