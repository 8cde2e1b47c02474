#include "passes/simplify/rules.h"
#include "passes/simplify/ties.h"

#define LIST(name) kr_##name##_rules,

static void simplify(kr_compilation *c)
{
    const kr_rule *last =
        kr_is_calibrated(c->options.quantize.scheme) ? kr_calibration_rules : NULL;
    const kr_rule *const tables[] = {KR_SIMPLIFY_TABLES(LIST) last, NULL};
    if (c->module->rounding.weights != KR_EXACT_WEIGHTS)
        kr_tie_weights(c);
    kr_rewrite(c, kr_apply_rules, kr_rule_set_new(&c->module->ctx->arena, tables));
}

const kr_pass kr_pass_simplify = {
    .name = "simplify",
    .summary = "recognises spelled-out ops, and folds what it can into weights",
    .phase = KR_FRONT,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_decompose, "it would undo what the target needs"}),
    .run = simplify,
    .is_optional = true,
};
