/* Telling which source nodes stay float. */
#include <string.h>

#include "passes/quantize/plan.h"
#include "passes/simplify/match.h"

enum { NAMED_NODES = 3 };

const char kr_among_floats[] = "it is not between integer operations";

typedef struct group {
    const char *op, *why;
    int count;
    const kr_origin *named[NAMED_NODES];
} group;

typedef KR_LIST(group) groups;

static group *group_for(kr_arena *arena, groups *all, const char *op, const char *reason)
{
    for (int i = 0; i < all->count; i++)
        if (strcmp(all->items[i].op, op) == 0 && strcmp(all->items[i].why, reason) == 0)
            return &all->items[i];
    KR_PUSH(arena, *all, (group){op, reason});
    return &all->items[all->count - 1];
}

/* Of the nodes that a source node became, the one with a reason of its own speaks for all. */
static const char **reasons_by_origin(const kr_plan *plan)
{
    const char **reasons =
        KR_NEW(plan->builder.arena, const char *, plan->c->module->origins.count);
    KR_FOR_STEPS (step, plan) {
        const char **reason = step->node->origin ? &reasons[step->node->origin->index] : NULL;
        if (reason && step->why_float && (!*reason || *reason == kr_among_floats))
            *reason = step->why_float;
    }
    /* What was added around an integer layer does not make that float. */
    KR_FOR_STEPS (step, plan)
        if (step->arithmetic && kr_is_layer(step->node) && step->node->origin &&
            reasons[step->node->origin->index] == kr_among_floats)
            reasons[step->node->origin->index] = NULL;
    return reasons;
}

void kr_report_float_steps(const kr_plan *plan)
{
    kr_text *report = plan->c->report;
    kr_arena *arena = report->arena;
    const char **reasons = reasons_by_origin(plan);
    plan->c->findings.why_float = reasons;
    groups all = {0};
    for (int i = 0; i < plan->c->module->origins.count; i++) {
        const kr_origin *origin = plan->c->module->origins.items[i];
        if (!reasons[i])
            continue;
        group *g = group_for(arena, &all, origin->op, reasons[i]);
        if (g->count++ < NAMED_NODES)
            g->named[g->count - 1] = origin;
    }
    for (int i = 0; i < all.count; i++) {
        const group *g = &all.items[i];
        kr_text_append(report, "float   %s", kr_printable(arena, g->op));
        for (int j = 0; j < g->count && j < NAMED_NODES; j++)
            kr_text_append(report, "%s \"%s\"", j ? "," : "",
                           kr_printable(arena, g->named[j]->name));
        if (g->count > NAMED_NODES)
            kr_text_append(report, " and %d more", g->count - NAMED_NODES);
        kr_text_append(report, ": %s\n", g->why);
    }
}

typedef struct refusal {
    const kr_plan *plan;
    const kr_step *step;
} refusal;

static void refuse(void *argument)
{
    const refusal *r = argument;
    const kr_target *target = r->plan->c->target;
    const char *op = kr_ops[r->step->node->op].name;
    if (kr_lacks_floats(target))
        kr_fail(r->plan->builder.ctx, KR_UNSUPPORTED,
                "%s has no floats, and this %s would stay float, since %s", target->title, op,
                r->step->why_float);
    kr_fail(r->plan->builder.ctx, KR_UNSUPPORTED,
            "this %s would stay float, since %s\nleave out --integer-only, or change the model", op,
            r->step->why_float);
}

void kr_require_integers(kr_plan *plan)
{
    KR_FOR_STEPS (step, plan)
        if (step->why_float && !kr_try(plan->builder.ctx, refuse, &(refusal){plan, step}))
            kr_record_problem(plan->builder.dims, &plan->c->problems, step->node->origin,
                              step->node->reason);
}
