/* The builtin kernels (seen in LiteRT 2.4.1, and Micro's) clamp the result of each op that can fuse
 * an activation, so they give the greatest finite number for an infinity. */
#include <float.h>
#include <math.h>

#include "passes/simplify/match.h"
#include "passes/special_values.h"
#include "targets/litert/workarounds/workarounds.h"

/* ---- Infinities that are observed ---- */

typedef kr_value *scaler(kr_builder *b, kr_value *x, double factor);

/* LEAKY_RELU is the one product that is not clamped, and XNNPACK has it too. */
static kr_value *scale_by_leaking(kr_builder *b, kr_value *x, double factor)
{
    for (int sign = 0; sign < 2; sign++)
        x = kr_unary(b, KR_OP_NEG, kr_binary_scalar(b, KR_OP_PRELU, x, factor));
    return x;
}

static kr_value *scale_and_select(kr_builder *b, kr_value *x, double factor)
{
    double limit = FLT_MAX / fmax(factor, 1);
    kr_value *y = kr_recompute(b, kr_scale(b, x, factor)->node); /* it may be the node replaced */
    kr_value *is_low = kr_binary_scalar(b, KR_OP_LESS, x, -limit);
    y = kr_select(b, is_low, kr_scalar(b, KR_F32, -INFINITY), y);
    kr_value *is_high = kr_scalar_binary(b, KR_OP_LESS, limit, x);
    return kr_select(b, is_high, kr_scalar(b, KR_F32, INFINITY), y);
}

/* For an op that is clamped: the operands to halve, as a bit for each, to halve the result. */
static unsigned linear_operands(const kr_node *node)
{
    switch (node->op) {
    case KR_OP_ADD:
    case KR_OP_SUB: return 1 << 0 | 1 << 1;
    case KR_OP_MUL: return 1 << 1; /* where a constant would be */
    case KR_OP_DIV:
    case KR_OP_MAX_POOL:
    case KR_OP_AVERAGE_POOL: return 1 << 0;
    default: return kr_is_layer(node) ? 1 << 0 | 1 << 2 : 0;
    }
}

/* XNNPACK's average pool (seen in LiteRT 2.4.1) gives minus infinity for NaN. */
static kr_value *with_pooled_nans(kr_builder *b, const kr_node *pool, kr_value *y)
{
    kr_value *share = kr_reapply(b, pool, kr_cast(b, kr_is_nan(b, pool->inputs[0]), KR_F32));
    kr_value *has_nan = kr_scalar_binary(b, KR_OP_LESS, 0, share);
    return kr_select(b, has_nan, kr_scalar(b, KR_F32, NAN), y);
}

/* f(x) = 2 f(x / 2), exactly; and what the kernel has clamped overflows when it is doubled. */
static kr_value *compute_at_half_scale(kr_builder *b, const kr_node *node, scaler *scale)
{
    if (!(node->outputs->observed & KR_INFINITE) || !linear_operands(node))
        return NULL;
    kr_values operands = kr_copy_inputs(b->arena, node);
    for (int i = 0; i < operands.count; i++) {
        kr_value *x = operands.items[i];
        bool may_clamp = x->observed & KR_INFINITE && !kr_constant_of(x);
        if (linear_operands(node) >> i & 1)
            operands.items[i] = (may_clamp ? scale : kr_scale)(b, x, 0.5);
    }
    /* Half of zero or of infinity is the same constant, and sharing would give the node itself. */
    kr_value *y = scale(b, kr_build_apart(b, node->op, operands, &node->attrs)->outputs, 2);
    if (node->op == KR_OP_AVERAGE_POOL && kr_must_pass_nan(node, 0))
        y = with_pooled_nans(b, node, y);
    y->classes = KR_HUGE | (node->outputs->observed & KR_INFINITE); /* for the rules below */
    return y;
}

static kr_value *overflow_by_leaking(kr_builder *b, const kr_node *node)
{
    return compute_at_half_scale(b, node, scale_by_leaking);
}

/* The same, for a device that lacks such a LEAKY_RELU. */
static kr_value *overflow_by_selecting(kr_builder *b, const kr_node *node)
{
    return compute_at_half_scale(b, node, scale_and_select);
}

const kr_rule kr_leaking_rules[] = {KR_RULE(KR_EVERY_OP, overflow_by_leaking), {0}};
const kr_rule kr_selecting_rules[] = {KR_RULE(KR_EVERY_OP, overflow_by_selecting), {0}};

/* On x86, the XNNPACK of TensorFlow Lite 2.12 and older clamps a NaN to minus infinity. */
static kr_value *refuse_clamped_nan(kr_builder *b, const kr_node *node)
{
    if ((linear_operands(node) || node->op == KR_OP_SOFTMAX) && node->outputs->observed & KR_NAN)
        kr_fail(b->ctx, KR_UNSUPPORTED,
                "the model tests for a NaN that this step may give, which TensorFlow Lite 2.12 and "
                "older turn into minus infinity\nraise --litert-version to 2.13");
    return NULL;
}

const kr_rule kr_old_nan_rules[] = {KR_RULE(KR_EVERY_OP, refuse_clamped_nan), {0}};

/* The builtin kernels start an extreme from a finite number, which shows if there is no element.
 * One that is only subtracted from those elements, as in a softmax, then reaches nothing. */
static kr_value *start_extreme_from_infinity(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0];
    kr_shape terms = kr_shape_without(x->shape, ~node->attrs.axes);
    bool is_shift = true;
    KR_FOR_USES (use, node->outputs)
        is_shift &= use->user->op == KR_OP_SUB && use->user->inputs[0] == x;
    if (x->dtype != KR_F32 || is_shift || !kr_shape_may_be_empty(b->dims, terms))
        return NULL;
    double start = node->op == KR_OP_REDUCE_MAX ? -INFINITY : INFINITY;
    kr_value *count = kr_dim_scalar(b, KR_I32, kr_shape_count(b->dims, terms));
    kr_value *is_empty = kr_binary_scalar(b, KR_OP_EQUAL, count, 0);
    kr_value *open = kr_scalar(b, KR_F32, -start);
    kr_value *limit = kr_select(b, is_empty, kr_scalar(b, KR_F32, start), open);
    return kr_binary(b, start < 0 ? KR_OP_MIN : KR_OP_MAX, limit, kr_recompute(b, node));
}

/* ---- Stacked masks ---- */

enum { MASK_BUDGET = 64 }; /* values looked at */

typedef struct mask_search {
    bool counts_inputs;
    int budget;
    bool has_infinity, has_scores;
} mask_search;

/* Whether a mask may reach the node's result from this operand. What multiplies a huge constant
 * only says where, and one that has been rewritten to overflow is taken whole. */
static bool carries_mask(const kr_node *node, int operand)
{
    if (node->outputs->observed & KR_INFINITE && node->outputs->classes & KR_HUGE)
        return false;
    switch (node->op) {
    case KR_OP_MUL:
        return operand == 1 || !kr_constant_of(node->inputs[1]) ||
               !(node->inputs[1]->classes & KR_HUGE);
    case KR_OP_DIV: return operand == 0;
    case KR_OP_ADD:
    case KR_OP_SUB:
    case KR_OP_NEG:
    case KR_OP_MIN:
    case KR_OP_MAX: return true;
    default: return kr_op_is(node->op, KR_MOVES_DATA) && kr_is_data_operand(node->op, operand);
    }
}

/* The most finite masks that may be added up in one element. */
static int count_masks(mask_search *s, const kr_value *x)
{
    const kr_node *node = x->node;
    if (node->op == KR_OP_PARAMETER && !(x->classes & ~KR_ORDINARY))
        return s->counts_inputs;
    bool stacks = node->op == KR_OP_ADD || node->op == KR_OP_SUB, is_leaf = true;
    int count = 0;
    for (int i = 0; i < node->input_count; i++) {
        if (!carries_mask(node, i) || --s->budget < 0)
            continue;
        int own = count_masks(s, node->inputs[i]);
        count = stacks ? count + own : (int)kr_max64(count, own);
        is_leaf = false;
    }
    s->has_infinity |= is_leaf && x->classes & KR_INFINITE;
    s->has_scores |= is_leaf && node->op != KR_OP_CONSTANT && node->op != KR_OP_CAST;
    return is_leaf ? (x->classes & KR_HUGE) != 0 : count;
}

/* An input may be a mask too, unless it must be the scores. */
static bool may_stack_masks(const kr_value *x)
{
    mask_search known = {false, MASK_BUDGET}, possible = {true, MASK_BUDGET};
    int least = count_masks(&known, x), most = count_masks(&possible, x);
    return kr_max64(least, most - !known.has_scores) + known.has_infinity >= 2;
}

/* Divides what lies beyond 1e30 by 16. That keeps its order, and it still swallows any score. */
static kr_value *compressed(kr_builder *b, kr_value *x)
{
    bool may_be_positive = x->classes & KR_PLUS_HUGE;
    kr_value *part = kr_scale(b, x, 0x1p-4);
    x = kr_binary(b, KR_OP_MAX, x, kr_offset(b, part, -1e30));
    return may_be_positive ? kr_binary(b, KR_OP_MIN, x, kr_offset(b, part, 1e30)) : x;
}

static kr_value *with_masks_compressed(kr_builder *b, kr_value *x, int *budget)
{
    const kr_node *node = x->node;
    kr_values operands = kr_copy_inputs(b->arena, node);
    bool is_leaf = true;
    for (int i = 0; i < node->input_count; i++) {
        if (!carries_mask(node, i) || --*budget < 0)
            continue;
        operands.items[i] = with_masks_compressed(b, operands.items[i], budget);
        is_leaf = false;
    }
    if (!is_leaf)
        return kr_build(b, node->op, operands, &node->attrs);
    bool may_be_mask = x->classes & KR_HUGE || node->op == KR_OP_PARAMETER;
    return may_be_mask ? compressed(b, x) : x;
}

/* In a row that is all masked, the keys under one mask of the least float share the weight, and
 * those under two, or under minus infinity, get none. A clamped sum would make them alike. Smaller
 * masks add up without reaching the clamp, and mostly cost nothing. */
static kr_value *keep_stacked_masks_apart(kr_builder *b, const kr_node *softmax)
{
    kr_value *x = softmax->inputs[0];
    if (x->observed & KR_MINUS_INFINITY || !may_stack_masks(x))
        return NULL;
    return kr_reapply(b, softmax, with_masks_compressed(b, x, &(int){MASK_BUDGET}));
}

/* ---- XNNPACK ---- */

/* With AVX-512, XNNPACK's sigmoid (seen in LiteRT 2.4.1) is NaN beyond 4e26, as under a mask. */
static kr_value *bound_sigmoid(kr_builder *b, const kr_node *sigmoid)
{
    kr_value *x = sigmoid->inputs[0];
    if (!(x->classes & KR_HUGE))
        return NULL;
    kr_value *y = kr_unary(b, KR_OP_SIGMOID, kr_clamp(b, x, -1024, 1024));
    return kr_must_pass_nan(sigmoid, 0) ? kr_select(b, kr_is_nan(b, x), x, y) : y;
}

static kr_value *pool_nans_apart(kr_builder *b, const kr_node *pool)
{
    return kr_must_pass_nan(pool, 0) ? with_pooled_nans(b, pool, kr_recompute(b, pool)) : NULL;
}

const kr_rule kr_litert_special_rules[] = {
    KR_RULE(KR_OP_SOFTMAX, keep_stacked_masks_apart),
    KR_RULE(KR_OP_LOG_SOFTMAX, keep_stacked_masks_apart),
    KR_RULE(KR_OP_REDUCE_MIN, start_extreme_from_infinity),
    KR_RULE(KR_OP_REDUCE_MAX, start_extreme_from_infinity),
    KR_RULE(KR_OP_SIGMOID, bound_sigmoid),
    KR_RULE(KR_OP_AVERAGE_POOL, pool_nans_apart),
    {0},
};
