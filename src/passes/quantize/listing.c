/* Telling which source nodes stay float. */
#include <string.h>

#include "passes/quantize/plan.h"

enum { NAMED_NODES = 3 };

typedef struct group {
    const char *op, *reason;
    int count;
    const kr_origin *named[NAMED_NODES];
} group;

typedef KR_LIST(group) groups;

static group *group_for(kr_arena *arena, groups *all, const char *op, const char *reason)
{
    for (int i = 0; i < all->count; i++)
        if (strcmp(all->items[i].op, op) == 0 && strcmp(all->items[i].reason, reason) == 0)
            return &all->items[i];
    KR_PUSH(arena, *all, (group){op, reason});
    return &all->items[all->count - 1];
}

void kr_report_float_steps(const kr_plan *plan)
{
    kr_text *report = plan->c->report;
    kr_arena *arena = report->arena;
    bool *is_listed = KR_NEW(arena, bool, plan->c->module->origins.count);
    groups all = {0};
    for (int n = 0; n < plan->count; n++) {
        const kr_origin *origin = plan->steps[n].node->origin;
        if (!plan->steps[n].why_float || !origin || is_listed[origin->index])
            continue;
        is_listed[origin->index] = true;
        group *g = group_for(arena, &all, origin->op, plan->steps[n].why_float);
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
        kr_text_append(report, ": %s\n", g->reason);
    }
}
