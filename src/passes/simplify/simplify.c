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

static void simplify(kr_compilation *c)
{
    if (c->module->rounding.weights != KR_EXACT_WEIGHTS)
        kr_tie_weights(c);
    kr_run_rules(c);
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
