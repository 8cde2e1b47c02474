/* The passes that rewrite the graph until the target accepts it, and say so if it does not. */
#include "ir/schedule.h"
#include "passes/legalize/lowering.h"
#include "passes/simplify/rules.h"

static const kr_lowering *const shared_lowerings[] = {
#define KR_LOWERINGS(name) kr_##name##_lowerings,
#include "passes/legalize/tables.h"
#undef KR_LOWERINGS
    NULL,
};

typedef struct legalizer {
    const kr_target *target;
    unsigned mends; /* kr_objection_kinds */
    kr_rule_set *rules;
} legalizer;

static kr_value *try_lowerings(kr_builder *b, const kr_node *node, kr_demand demand,
                               const kr_lowering *const *tables)
{
    for (; tables && *tables; tables++) {
        for (const kr_lowering *lowering = *tables; lowering->reason; lowering++) {
            if ((lowering->root != node->op && lowering->root != KR_ANY_OP) ||
                !(lowering->mends & demand.objection.kind))
                continue;
            b->reason = lowering->reason;
            kr_value *lowered = lowering->apply(b, node, demand);
            if (lowered)
                return lowered;
        }
    }
    return NULL;
}

static kr_value *lower(kr_builder *b, const kr_node *node, void *argument)
{
    const legalizer *l = argument;
    kr_value *lowered = l->rules ? kr_apply_rules(b, node, l->rules) : NULL;
    if (lowered)
        return lowered;
    kr_demand demand = {l->target, kr_object(l->target, b, node)};
    if (!(demand.objection.kind & l->mends))
        return NULL;
    lowered = try_lowerings(b, node, demand, l->target->lowerings);
    return lowered ? lowered : try_lowerings(b, node, demand, shared_lowerings);
}

static void decompose(kr_compilation *c)
{
    legalizer l = {c->target, KR_LACKS_OP | KR_LACKS_FORM};
    if (c->target->runs_as_written && c->options.quantize.scheme == KR_SCHEME_INT8)
        l.rules = kr_rule_set_new(&c->module->ctx->arena, (const kr_rule *[]){kr_stem_rules, NULL});
    kr_rewrite(c, lower, &l);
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
    static const kr_rule *const tidying[] = {kr_movement_rules, NULL};
    static const kr_rule *const tuning[] = {kr_movement_rules, kr_sibling_rules, kr_head_rules,
                                            NULL};
    const kr_rule *const *tables = c->target->runs_as_written ? tuning : tidying;
    kr_rewrite(c, lower,
               &(legalizer){c->target, ~0U, kr_rule_set_new(&c->module->ctx->arena, tables)});
}

const kr_pass kr_pass_legalize = {
    .name = "legalize",
    .summary = "fits dtypes and ranks to the target, and tidies the transposes that remain",
    .phase = KR_BACK,
    .order = KR_ORDER(
        {KR_AFTER, &kr_pass_assign_layout, "merging axes would hide them from the solver"}),
    .run = legalize,
};

typedef struct inspection {
    kr_compilation *c;
    const kr_node *node;
} inspection;

static void require_acceptance(void *argument)
{
    const inspection *i = argument;
    kr_builder b = kr_builder_for(i->c->module);
    kr_objection objection = kr_object(i->c->target, &b, i->node);
    const char *title = i->c->target->title, *op = kr_ops[i->node->op].name;
    switch (objection.kind) {
    case KR_ACCEPTED: return;
    case KR_LACKS_OP: kr_fail(b.ctx, KR_UNSUPPORTED, "%s has no %s", title, op);
    case KR_LACKS_FORM:
        kr_fail(b.ctx, KR_UNSUPPORTED, "%s cannot run this %s: %s", title, op, objection.form);
    case KR_LACKS_DTYPE:
        kr_fail(b.ctx, KR_UNSUPPORTED, "%s has no %s for %s\ncast the operands to another type",
                title, op, kr_dtype_name(kr_node_dtype(i->node)));
    case KR_LACKS_RANK:
        kr_fail(b.ctx, KR_UNSUPPORTED,
                "%s has no %s above rank %d\nreshape to fewer axes around it", title, op,
                objection.max_rank);
    }
}

static void check_target(kr_compilation *c)
{
    kr_module *module = c->module;
    kr_arena scratch = {module->ctx};
    kr_nodes order = kr_schedule_module(&scratch, module);
    for (int i = 0; i < order.count; i++) {
        const kr_node *node = order.items[i];
        kr_prefetch_at(order, i + KR_LOOKAHEAD);
        if (!node->failed && !kr_try(module->ctx, require_acceptance, &(inspection){c, node}))
            kr_record_problem(module->dims, &c->problems, node->origin, node->reason);
    }
    kr_arena_clear(&scratch);
    if (c->target->audit && c->problems.count == 0)
        c->target->audit(c->target, module, &c->problems);
}

const kr_pass kr_pass_check_target = {
    .name = "check-target",
    .summary = "lists each node that the target still refuses",
    .phase = KR_BACK,
    .order = KR_ORDER({KR_AFTER, &kr_pass_fuse_activations, "it must see what will be written"}),
    .run = check_target,
};
