/* Rules for the kernels that quantizing has chosen: those that LiteRT lacks, or gets wrong. */
#include <float.h>
#include <math.h>

#include "passes/legalize/real_ranges.h"
#include "passes/simplify/match.h"
#include "targets/litert/dtypes.h"
#include "targets/litert/litert.h"
#include "targets/litert/profiles/allowed_ops.h"
#include "targets/litert/workarounds/workarounds.h"

/* ---- Missing kernels ---- */

/* Bytes of the other sign stand for the same reals. */
static kr_value *quantize_by_way_of_int8(kr_builder *b, const kr_node *quantize)
{
    kr_value *x = quantize->inputs[0];
    kr_encoding to = kr_encoding_of(quantize);
    kr_encoding step = kr_encoding_as(to.dtype == KR_U8 ? to : kr_encoding_of(x->node), KR_I8);
    return kr_encode(b, kr_decode(b, kr_encode(b, x, step), step), to);
}

/* What QUANTIZE reads: the dtype of codes or float32, or else none, if it is part of a kernel. */
static kr_dtypes source_of(const kr_node *quantize)
{
    const kr_node *maker = quantize->inputs[0]->node;
    if (maker->arithmetic == KR_INTEGER || !kr_encoding_of(quantize).scale)
        return 0;
    return KR_ONLY(kr_litert_requantizes(quantize) ? maker->inputs[0]->dtype : KR_F32);
}

static kr_value *narrow_int16_to_int8_first(kr_builder *b, const kr_node *quantize)
{
    bool is_lacking = quantize->outputs->dtype == KR_U8 && source_of(quantize) == I16;
    return is_lacking ? quantize_by_way_of_int8(b, quantize) : NULL;
}

static kr_value *pair_uint8_only_with_int8(kr_builder *b, const kr_node *quantize)
{
    kr_dtypes from = source_of(quantize), both = from | KR_ONLY(quantize->outputs->dtype);
    return from && (both & BYTES) == U8 ? quantize_by_way_of_int8(b, quantize) : NULL;
}

/* Before LiteRT 2.2, QUANTIZE makes no 16-bit codes of 8-bit ones. It does of floats. */
static kr_value *widen_codes_as_floats(kr_builder *b, const kr_node *quantize)
{
    if (quantize->outputs->dtype != KR_I16 || !(source_of(quantize) & BYTES))
        return NULL;
    return kr_encode(b, kr_barrier(b, quantize->inputs[0]), kr_encoding_of(quantize));
}

/* ---- Wrong results ---- */

/* The 16-bit FULLY_CONNECTED of LiteRT 1.0 and older takes the first two axes of its result for the
 * rows and the columns. */
static kr_value *flatten_16_bit_dense(kr_builder *b, const kr_node *quantize)
{
    const kr_node *dense = kr_kernel_under(quantize, KR_OP_DENSE, KR_I16);
    return dense ? kr_flatten_dense(b, quantize, dense) : NULL;
}

static bool goes_only_to_layers(const kr_value *value, int depth)
{
    enum { MAX_DEPTH = 16 };
    KR_FOR_USES (use, value) {
        const kr_node *user = use->user;
        bool passes_on = user->op == KR_OP_QUANTIZE || user->op == KR_OP_DEQUANTIZE ||
                         kr_op_is(user->op, KR_MOVES_DATA);
        if (passes_on ? depth == MAX_DEPTH || !goes_only_to_layers(user->outputs, depth + 1)
                      : !kr_is_layer(user) && user->op != KR_OP_BIND)
            return false;
    }
    return true;
}

/* In a float model, a value millions of times its range swamps a layer's sums, and neither end of
 * the codes comes near that. A model that comes quantized says which end it means. */
static bool may_wrap(kr_builder *b, const kr_node *quantize)
{
    if (source_of(quantize) != F32 ||
        (b->module->rounding.is_calibrated && goes_only_to_layers(quantize->outputs, 0)))
        return false;
    return kr_magnitude(kr_real_bounds(b, quantize->inputs[0])) >=
           0x1p30 * kr_encoding_of(quantize).scale;
}

/* The builtin QUANTIZE (seen in LiteRT 2.4.1) and Micro's convert a real's steps to int32 before
 * they clamp them, so a mask or an infinity may get the code at the wrong end. Two exact factors
 * around MUL's own clamp bring the reals within twice the encoding's range. */
static kr_value *clamp_before_quantizing(kr_builder *b, const kr_node *quantize)
{
    enum { MAX_MUL_RANK = 4 }; /* that every release and device takes */
    if (!may_wrap(b, quantize))
        return NULL;
    kr_encoding encoding = kr_encoding_of(quantize);
    int exponent = ilogb(kr_magnitude(kr_encoding_bounds(encoding))) + 1;
    float limit = ldexpf(1, (int)kr_min64(exponent, FLT_MAX_EXP - 2));
    kr_value *x = quantize->inputs[0];
    if (kr_rank(x) > MAX_MUL_RANK)
        x = kr_merge_axes(b, x, 0, kr_rank(x));
    kr_value *factor = kr_full(b, KR_F32, kr_shape_filled(kr_rank(x), 1), 1 / limit);
    kr_node *clamped = kr_build_apart(b, KR_OP_MUL, KR_VALUES(x, factor), NULL);
    clamped->activation = kr_find_activation(&kr_target_litert, (kr_bounds){-1, 1});
    x = kr_scale(b, clamped->outputs, limit);
    return kr_encode(b, kr_reshape(b, x, quantize->outputs->shape), encoding);
}

/* XNNPACK's RSQRT (seen in LiteRT 2.4.1) gives NaN for 0, and dequantized reals may be just 0. */
static kr_value *divide_by_dequantized_root(kr_builder *b, const kr_node *rsqrt)
{
    if (rsqrt->arithmetic || !kr_producer_if(rsqrt->inputs[0], KR_OP_DEQUANTIZE))
        return NULL;
    kr_node *root = kr_build_apart(b, KR_OP_SQRT, KR_VALUES(rsqrt->inputs[0]), NULL);
    return kr_scalar_binary(b, KR_OP_DIV, 1, root->outputs);
}

/* The builtin FULLY_CONNECTED (seen in LiteRT 2.2.0, mended by 2.4.1) forgets its activation if the
 * weights have a scale for each block. XNNPACK fuses a separate clamp again. */
static kr_value *clamp_after_blockwise_layer(kr_builder *b, const kr_node *dense)
{
    kr_coded weights;
    if (!dense->activation || dense->arithmetic != KR_HYBRID ||
        !kr_constant_coded(b->arena, kr_constant_of(dense->inputs[1]), &weights) ||
        !kr_litert_has_blocks(&weights))
        return NULL;
    kr_node *product = kr_build_apart(b, KR_OP_DENSE, kr_copy_inputs(b->arena, dense), NULL);
    product->arithmetic = KR_HYBRID;
    return kr_clamp(b, product->outputs, dense->activation->low, dense->activation->high);
}

static const kr_rule litert_rules[] = {KR_RULE(KR_OP_QUANTIZE, narrow_int16_to_int8_first), {0}};
static const kr_rule micro_rules[] = {KR_RULE(KR_OP_QUANTIZE, pair_uint8_only_with_int8), {0}};
static const kr_rule widening_rules[] = {KR_RULE(KR_OP_QUANTIZE, widen_codes_as_floats), {0}};
static const kr_rule flattening_rules[] = {KR_RULE(KR_OP_QUANTIZE, flatten_16_bit_dense), {0}};

static const kr_rule workarounds[] = {
    KR_RULE(KR_OP_QUANTIZE, clamp_before_quantizing),
    KR_RULE(KR_OP_RSQRT, divide_by_dequantized_root),
    KR_RULE(KR_OP_DENSE, clamp_after_blockwise_layer),
    {0},
};

static bool runs_on_micro(const kr_compilation *c)
{
    return kr_as_device(c->target)->options.profile->runtime == KR_TFL_MICRO;
}

static bool must_widen_as_floats(const kr_compilation *c)
{
    return kr_is_before(kr_as_device(c->target), KR_WIDENING_RELEASE) &&
           !c->options.quantize.integer_only;
}

static bool must_flatten(const kr_compilation *c)
{
    return kr_is_before(kr_as_device(c->target), KR_LITERT_2);
}

static bool is_quantized(const kr_node *node, const void *unused)
{
    (void)unused;
    return node->op == KR_OP_QUANTIZE || node->op == KR_OP_DEQUANTIZE || node->arithmetic;
}

static bool has_quantized_nodes(const kr_compilation *c)
{
    return !c->problems.count && kr_any_node(c->module->main, is_quantized, NULL);
}

const kr_pass kr_pass_litert_kernels = {
    .name = "litert-kernels",
    .summary = "avoids the quantized kernels that LiteRT lacks or gets wrong",
    .target = &kr_target_litert,
    .phase = KR_BACK,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_check_target, "the target must accept what it adds"},
                      {KR_AFTER, &kr_pass_join_quantized, "it settles which kernels are integer"}),
    .condition = "the model is quantized",
    .applies = has_quantized_nodes,
    .run = kr_run_rules,
    .rules = KR_RULE_GROUPS({workarounds, KR_WORKAROUND}, {litert_rules, KR_REQUIRED_RULE},
                            {micro_rules, KR_REQUIRED_RULE, runs_on_micro},
                            {kr_cmsis_nn_rules, KR_WORKAROUND, runs_on_micro},
                            {widening_rules, KR_WORKAROUND, must_widen_as_floats},
                            {flattening_rules, KR_WORKAROUND, must_flatten}),
};
