#include "ir/schedule.h"
#include "passes/half/half.h"
#include "passes/simplify/rules.h"

#define GROUP(name) {kr_##name##_rules},

static bool is_calibrated(const kr_compilation *c)
{
    return kr_is_calibrated(c->options.quantize.scheme);
}

static bool has_exact_weights(const kr_compilation *c)
{
    return c->module->rounding.weights == KR_EXACT_WEIGHTS &&
           !kr_has_op(c->module->main, KR_OP_QUANTIZE);
}

/* A batch norm is folded before any rule takes its convolution apart, or looks along a chain. */
static kr_value *fold_into_conv(kr_builder *b, const kr_node *node, void *rules)
{
    bool is_affine =
        (node->op == KR_OP_MUL || node->op == KR_OP_ADD) && kr_constant_of(node->inputs[1]);
    return is_affine && kr_private_producer_if(node->inputs[0], KR_OP_CONV)
               ? kr_apply_rules(b, node, rules)
               : NULL;
}

static void simplify(kr_compilation *c)
{
    if (c->module->rounding.weights != KR_EXACT_WEIGHTS || kr_is_for_chat(c))
        kr_tie_weights(c);
    kr_rule_set *rules = kr_rules_of_pass(c);
    if (kr_has_op(c->module->main, KR_OP_CONV))
        kr_rewrite(c, fold_into_conv, rules);
    kr_rewrite(c, kr_apply_rules, rules);
}

const kr_pass kr_pass_simplify = {
    .name = "simplify",
    .summary = "recognises spelled-out ops, and folds what it can into weights",
    .phase = KR_FRONT,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_decompose, "it would undo what the target needs"}),
    .run = simplify,
    .rules =
        KR_RULE_GROUPS(KR_SIMPLIFY_TABLES(GROUP){kr_calibration_rules, .applies = is_calibrated},
                       {kr_mixer_rules, .applies = has_exact_weights},
                       {kr_branch_rules, .applies = has_exact_weights},
                       {kr_half_formula_rules, KR_WORKAROUND, kr_computes_in_half}),
    .is_optional = true,
};
