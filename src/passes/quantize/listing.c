/* Telling which source nodes stay float. */
#include <string.h>

#include "passes/quantize/schemes.h"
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

/* A vector is a bias or some scales, however long. */
static bool is_large_matrix(kr_shape shape)
{
    int long_axes = 0;
    for (int axis = 0; axis < shape.rank; axis++)
        long_axes += shape.dims[axis] > 1;
    return long_axes > 1 && kr_static_count(shape) >= KR_MANY_WEIGHTS;
}

/* The schemes that serve to make weights small look only at layers and tables. */
static const char *why_float(const kr_plan *plan, const kr_step *step)
{
    kr_scheme scheme = plan->c->options.quantize.scheme;
    bool was_listed = plan->c->findings.why_float != NULL;
    if (step->why_float || was_listed || (scheme != KR_SCHEME_DYNAMIC && scheme != KR_SCHEME_INT4))
        return step->why_float;
    for (int i = 0; i < step->node->input_count; i++) {
        const kr_value *x = step->operands[i].value;
        if (x->dtype == KR_F32 && kr_constant_of(x) && !kr_is_coded(x) &&
            !step->operands[i].coded && is_large_matrix(x->shape))
            return "it has many weights, but not as a layer or a table that has a form in integers";
    }
    return NULL;
}

/* Of the nodes that a source node became, the one with a reason of its own speaks for all. */
static const char **reasons_by_origin(const kr_plan *plan)
{
    const char **reasons =
        KR_NEW(plan->builder.arena, const char *, plan->c->module->origins.count);
    KR_FOR_STEPS (step, plan) {
        const char **reason = step->node->origin ? &reasons[step->node->origin->index] : NULL;
        if (reason && why_float(plan, step) && (!*reason || *reason == kr_among_floats))
            *reason = why_float(plan, step);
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
