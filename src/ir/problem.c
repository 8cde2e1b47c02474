#include "ir/problem.h"

#include <string.h>

#include "ir/print.h"

void kr_record_problem(const kr_dims *dims, kr_problems *problems, const kr_origin *origin,
                       const char *reason)
{
    kr_context *ctx = dims->ctx;
    if (kr_is_fatal(&ctx->error))
        kr_rethrow(ctx);
    if (origin && problems->count && problems->items[problems->count - 1].origin == origin)
        return;
    kr_error error = ctx->error;
    const char *bare_cause = kr_format(&ctx->arena, "%s", error.cause);
    kr_blame(dims, &error, origin, reason);
    const char *cause = kr_format(&ctx->arena, "%s", error.cause);
    const char *advice = kr_format(&ctx->arena, "%s", error.advice);
    KR_PUSH(&ctx->arena, *problems, (kr_problem){origin, error.status, cause, advice, bare_cause});
}

typedef struct group {
    kr_problem first;
    int others;
    kr_text names; /* of the first few others */
} group;

enum { NAMED_OTHERS = 2 };

static const char *cause_of(kr_arena *arena, const group *g)
{
    const char *cause = g->first.cause;
    if (!g->others)
        return cause;
    int line = (int)strcspn(cause, "\n"); /* a traceback may follow */
    return kr_format(arena, "%.*s (likewise %s: %s%s)%s", line, cause,
                     kr_count_text(arena, g->others, "other node"), kr_text_string(&g->names),
                     g->others > NAMED_OTHERS ? ", ..." : "", cause + line);
}

kr_problems kr_group_problems(kr_arena *arena, kr_problems all)
{
    KR_LIST(group *) groups = {0};
    kr_table by_kind = {0};
    for (const kr_problem *p = all.items; all.count--; p++) {
        const char *kind =
            p->origin ? kr_format(arena, "%s\n%s\n%s", p->origin->op, p->bare_cause, p->advice)
                      : NULL;
        group *g = kind ? kr_map_get(&by_kind, kind) : NULL;
        if (!g) {
            g = KR_COPY(arena, group, &((group){*p, .names = {arena}}), 1);
            KR_PUSH(arena, groups, g);
            if (kind)
                kr_map_set(arena, &by_kind, kind, g);
        } else if (g->others++ < NAMED_OTHERS) {
            kr_text_append(&g->names, "%s\"%.100s\"", g->others > 1 ? ", " : "",
                           kr_printable(arena, p->origin->name));
        }
    }
    kr_problems grouped = {0};
    for (int i = 0; i < groups.count; i++) {
        KR_PUSH(arena, grouped, groups.items[i]->first);
        grouped.items[i].cause = cause_of(arena, groups.items[i]);
    }
    return grouped;
}

void kr_fail_with(kr_context *ctx, const kr_problem *problem)
{
    kr_fail(ctx, problem->status, "%s\n%s", problem->cause, problem->advice);
}
