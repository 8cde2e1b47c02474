#include "passes/simplify/rules.h"

static void simplify(kr_compilation *c)
{
    static const kr_rule *const tables[] = {
        kr_algebra_rules, kr_activation_rules, kr_norm_rules,  kr_attention_rules,
        kr_linear_rules,  kr_scale_rules,      kr_split_rules, NULL};
    kr_rewrite(c, kr_apply_rules, kr_rule_set_new(&c->module->ctx->arena, tables));
}

const kr_pass kr_pass_simplify = {
    .name = "simplify",
    .summary = "recognises spelled-out ops, and folds what it can into weights",
    .phase = KR_FRONT,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_decompose, "it would undo what the target needs"}),
    .run = simplify,
};
