/* The passes that rewrite the graph until the target accepts it. */
#include "passes/legalize/lowering.h"
#include "passes/simplify/rules.h"

const kr_lowering *const kr_shared_lowerings[] = {
#define KR_LOWERINGS(name) kr_##name##_lowerings,
#include "passes/legalize/tables.h"
#undef KR_LOWERINGS
    NULL,
};

typedef struct legalizer {
    kr_compilation *c;
    unsigned mends; /* kr_objection_kinds */
    kr_rule_set *rules;
    int first_new_node;
} legalizer;

static kr_value *try_lowerings(kr_compilation *c, kr_builder *b, const kr_node *node,
                               kr_demand demand, const kr_lowering *const *tables)
{
    /* Any op may be computed in another dtype, but for the one that means nothing else. */
    bool is_as_any = node->op != KR_OP_BITCAST || demand.objection.kind != KR_LACKS_DTYPE;
    for (; tables && *tables; tables++) {
        for (const kr_lowering *lowering = *tables; lowering->reason; lowering++) {
            bool fits = lowering->root == KR_ANY_OP ? is_as_any : lowering->root == node->op;
            if (!fits || !(lowering->mends & demand.objection.kind))
                continue;
            b->reason = lowering->reason;
            kr_value *lowered = lowering->apply(b, node, demand);
            if (lowered) {
                kr_count_rule(c, lowering->name);
                return lowered;
            }
        }
    }
    return NULL;
}

static kr_value *lower(kr_builder *b, const kr_node *node, void *argument)
{
    const legalizer *l = argument;
    const kr_target *target = l->c->target;
    b->max_rank = kr_node_rank_limit(target, b->module, node);
    kr_value *lowered = l->rules ? kr_apply_rules(b, node, l->rules) : NULL;
    if (lowered)
        return lowered;
    kr_demand demand = {target, kr_object(target, b, node)};
    if (!(demand.objection.kind & l->mends))
        return NULL;
    lowered = try_lowerings(l->c, b, node, demand, target->lowerings);
    return lowered ? lowered : try_lowerings(l->c, b, node, demand, kr_shared_lowerings);
}

static void decompose(kr_compilation *c)
{
    c->module->is_lowered = true;
    kr_rewrite(c, lower, &(legalizer){c, KR_LACKS_OP | KR_LACKS_FORM, kr_rules_of_pass(c)});
}

const kr_pass kr_pass_decompose = {
    .name = "decompose",
    .summary = "spells out the ops and forms that the target lacks",
    .phase = KR_MIDDLE,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_assign_layout, "the solver must see every transpose"}),
    .run = decompose,
};

static void legalize(kr_compilation *c)
{
    kr_rewrite(c, lower, &(legalizer){c, ~(unsigned)KR_LACKS_ROOM, kr_rules_of_pass(c)});
}

const kr_pass kr_pass_legalize = {
    .name = "legalize",
    .summary = "fits dtypes and ranks to the target, and tidies the transposes that remain",
    .phase = KR_BACK,
    .order = KR_ORDER(
        {KR_AFTER, &kr_pass_assign_layout, "merging axes would hide them from the solver"}),
    .run = legalize,
    .rules = KR_RULE_GROUPS({kr_movement_rules}),
};

void kr_lower_again(kr_compilation *c)
{
    kr_rewrite(c, lower, &(legalizer){c, ~(unsigned)KR_LACKS_ROOM});
}

static kr_value *lower_float_sum(kr_builder *b, const kr_node *node, void *argument)
{
    bool is_sum = node->op == KR_OP_REDUCE_SUM || node->op == KR_OP_REDUCE_MEAN;
    bool is_new = node->id >= ((const legalizer *)argument)->first_new_node;
    return is_new || (is_sum && !node->arithmetic) ? lower(b, node, argument) : NULL;
}

static void stage_sums(kr_compilation *c)
{
    c->module->rounding.max_whole_sum = 0;
    kr_rewrite(c, lower_float_sum,
               &(legalizer){c, ~(unsigned)KR_LACKS_ROOM, NULL, c->module->node_count});
}

static bool has_whole_sums(const kr_compilation *c)
{
    return c->module->rounding.max_whole_sum && !c->problems.count;
}

const kr_pass kr_pass_stage_sums = {
    .name = "stage-sums",
    .summary = "splits the long sums that were kept whole for an integer kernel, and got none",
    .phase = KR_BACK,
    .order = KR_ORDER({KR_AFTER, &kr_pass_join_quantized, "it settles which sums are integer"},
                      {KR_BEFORE, &kr_pass_check_target, "the target takes no long float sum"}),
    .condition = "tensors are quantized",
    .applies = has_whole_sums,
    .run = stage_sums,
};
