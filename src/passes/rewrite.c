#include "passes/rewrite.h"

#include <string.h>

#include "ir/print.h"
#include "ir/schedule.h"

/* More rewrites than this means that rules undo each other. */
enum { REWRITES_PER_NODE = 200, SPARE_REWRITES = 100000 };

typedef struct worklist {
    kr_compilation *c;
    kr_rewriter *rewriter;
    void *argument;
    kr_builder builder;
    kr_arena *arena;
    kr_nodes pending; /* a stack */
    kr_nodes touched; /* by the current step */
    kr_nodes doomed;
    kr_node *current;
    int64_t rewrites_left;
} worklist;

/* Decompositions are left as they were built. */
static bool is_attached(const kr_node *node)
{
    const kr_node *owner = node->graph ? node->graph->owner : NULL;
    return owner ? owner->op != KR_OP_COMPOSITE && is_attached(owner) : node->graph != NULL;
}

/* At once and all the way up, since rules read use counts. */
static void remove_if_dead(worklist *w, kr_node *root)
{
    KR_PUSH(w->arena, w->doomed, root);
    while (w->doomed.count) {
        kr_node *node = w->doomed.items[--w->doomed.count];
        if (!node->graph || !kr_node_is_dead(node))
            continue;
        kr_node_remove(w->c->module, node);
        for (int i = 0; i < node->input_count; i++)
            KR_PUSH(w->arena, w->doomed, node->inputs[i]->node);
    }
}

static void replace(worklist *w, kr_value *old, kr_value *replacement)
{
    kr_builder *b = &w->builder;
    if (old->dtype != replacement->dtype ||
        !kr_shape_compatible(b->dims, old->shape, replacement->shape))
        kr_fail(b->ctx, KR_INTERNAL_ERROR, "a rule for %s turned %s into %s",
                kr_ops[old->node->op].name, kr_value_type_text(b->dims, old),
                kr_value_type_text(b->dims, replacement));
    if (w->rewrites_left-- == 0)
        kr_fail(b->ctx, KR_INTERNAL_ERROR, "the rules for %s do not come to an end",
                kr_ops[old->node->op].name);
    kr_replace_uses(b->module, old, kr_capture(b, replacement));
}

static void step(worklist *w, kr_node *node)
{
    kr_builder *b = &w->builder;
    b->graph = node->graph;
    b->origin = node->origin;
    b->reason = node->reason;

    kr_values folded = kr_rebuild(b, node);
    for (int i = 0; i < folded.count; i++)
        replace(w, &node->outputs[i], folded.items[i]);
    if (!folded.count && w->rewriter && !kr_op_is(node->op, KR_PLUMBING)) {
        kr_value *replacement = w->rewriter(b, node, w->argument);
        if (replacement)
            replace(w, node->outputs, replacement);
    }
    remove_if_dead(w, node);
}

/* New nodes go on top, oldest uppermost, so operands are always settled before their users. */
static void queue_touched(worklist *w)
{
    for (int i = w->touched.count - 1; i >= 0; i--)
        remove_if_dead(w, w->touched.items[i]);
    while (w->touched.count)
        KR_PUSH(w->arena, w->pending, w->touched.items[--w->touched.count]);
}

static void drain(void *argument)
{
    worklist *w = argument;
    for (queue_touched(w); w->pending.count; queue_touched(w)) {
        kr_node *node = w->current = w->pending.items[--w->pending.count];
        kr_prefetch_at(w->pending, w->pending.count - KR_LOOKAHEAD);
        node->queued = false;
        if (is_attached(node) && !node->failed)
            step(w, node);
    }
}

void kr_rewrite(kr_compilation *c, kr_rewriter *rewriter, void *argument)
{
    kr_module *module = c->module;
    kr_context *ctx = module->ctx;
    kr_arena scratch = {ctx};
    worklist w = {c, rewriter, argument, kr_builder_for(module), &scratch};

    kr_nodes order = kr_sweep(&scratch, module);
    for (int i = order.count - 1; i >= 0; i--) {
        order.items[i]->queued = true;
        KR_PUSH(&scratch, w.pending, order.items[i]);
    }
    w.rewrites_left = (int64_t)order.count * REWRITES_PER_NODE + SPARE_REWRITES;

    module->observer = &w.touched;
    while (!kr_try(ctx, drain, &w)) {
        if (ctx->error.status == KR_INTERNAL_ERROR || kr_is_fatal(&ctx->error)) {
            module->observer = NULL;
            kr_blame(module->dims, &ctx->error, w.builder.origin, w.builder.reason);
            kr_rethrow(ctx);
        }
        kr_record_problem(module->dims, &c->problems, w.builder.origin, w.builder.reason);
        w.current->failed = true;
    }
    module->observer = NULL;
    kr_arena_clear(&scratch);
}

kr_value *kr_recast_results(kr_builder *b, const kr_node *node, kr_values results)
{
    for (int i = 1; i < results.count; i++)
        kr_replace_uses(b->module, &node->outputs[i],
                        kr_cast(b, results.items[i], node->outputs[i].dtype));
    return kr_cast(b, results.items[0], node->outputs->dtype);
}

struct kr_rule_set {
    kr_compilation *c;
    KR_LIST(const kr_rule *) by_root[KR_OP_COUNT];
};

static bool is_skipped(kr_compilation *c, const kr_rule *rule, kr_rule_kind kind)
{
    kr_context *ctx = c->module->ctx;
    for (int i = 0; i < c->options.skipped_rules.count; i++) {
        const char *name = c->options.skipped_rules.items[i];
        if (strcmp(name, kr_rule_name(&ctx->arena, rule->name)) != 0)
            continue;
        if (kind == KR_WORKAROUND)
            kr_notify(ctx, "without the workaround %s, %s may give wrong results", name,
                      c->target->title);
        return true;
    }
    return false;
}

static void add_group(kr_rule_set *set, const kr_rule_group *group)
{
    if (group->applies && !group->applies(set->c))
        return;
    for (const kr_rule *rule = group->rules; rule->apply; rule++) {
        if (is_skipped(set->c, rule, group->kind))
            continue;
        for (kr_op op = 0; op < KR_OP_COUNT; op++)
            if (op == rule->root || rule->root == KR_EVERY_OP ||
                (rule->root == KR_ANY_ELEMENTWISE && kr_op_is(op, KR_ELEMENTWISE)))
                KR_PUSH(&set->c->module->ctx->arena, set->by_root[op], rule);
    }
}

kr_rule_set *kr_rules_of_pass(kr_compilation *c)
{
    kr_rule_set *set = KR_NEW(&c->module->ctx->arena, kr_rule_set, 1);
    set->c = c;
    for (const kr_rule_group *group = c->pass->rules; group && group->rules; group++)
        add_group(set, group);
    for (const kr_rule_group *group = c->target->rules; group && group->rules; group++)
        if (group->joins == c->pass)
            add_group(set, group);
    return set;
}

bool kr_target_has_rules(const kr_target *target, const kr_pass *pass)
{
    for (const kr_rule_group *group = target->rules; group && group->rules; group++)
        if (group->joins == pass)
            return true;
    return false;
}

kr_value *kr_apply_rules(kr_builder *b, const kr_node *node, void *argument)
{
    const kr_rule_set *set = argument;
    for (int i = 0; i < set->by_root[node->op].count; i++) {
        const kr_rule *rule = set->by_root[node->op].items[i];
        kr_value *replacement = rule->apply(b, node);
        if (replacement) {
            kr_count_rule(set->c, rule->name);
            return replacement;
        }
    }
    return NULL;
}

void kr_run_rules(kr_compilation *c)
{
    kr_rewrite(c, kr_apply_rules, kr_rules_of_pass(c));
}

typedef struct single_round {
    kr_rule_set *rules;
    int first_new_node;
    const char *reason;
} single_round;

static kr_value *apply_to_old_node(kr_builder *b, const kr_node *node, void *argument)
{
    const single_round *round = argument;
    b->reason = round->reason;
    return node->id < round->first_new_node ? kr_apply_rules(b, node, round->rules) : NULL;
}

void kr_run_rules_once(kr_compilation *c, const char *reason)
{
    kr_rewrite(c, apply_to_old_node,
               &(single_round){kr_rules_of_pass(c), c->module->node_count, reason});
}
