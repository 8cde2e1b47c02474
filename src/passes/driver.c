#include <string.h>

#include "base/clock.h"
#include "ir/print.h"
#include "ir/schedule.h"
#include "ir/verify.h"
#include "passes/rewrite.h"

static const char *const phase_names[] = {"front", "middle", "back"};

static const char *declared_reason(const kr_pass *pass, int relation, const kr_pass *other)
{
    for (const kr_order *order = pass->order; order && order->other; order++)
        if ((int)order->relation == relation && order->other == other)
            return order->reason;
    return NULL;
}

/* Why `early` must run before `late`, or NULL if it need not. */
static const char *precedes(const kr_pass *early, const kr_pass *late)
{
    const char *reason = declared_reason(early, KR_BEFORE, late);
    reason = reason ? reason : declared_reason(late, KR_AFTER, early);
    return reason ? reason : early->phase < late->phase ? "its phase is earlier" : NULL;
}

/* The index of a pass that is still waiting and must run before the given one, or -1. */
static int blocker(const kr_pass *const *waiting, int count, int index)
{
    for (int i = 0; i < count; i++)
        if (waiting[i] && precedes(waiting[i], waiting[index]))
            return i;
    return -1;
}

_Noreturn static void fail_on_cycle(kr_context *ctx, const kr_pass *const *waiting, int count)
{
    int start = 0;
    while (!waiting[start])
        start++;
    for (int i = 0; i < count; i++) /* this many steps back is surely on the cycle */
        start = blocker(waiting, count, start);

    kr_text cycle = {&ctx->arena};
    int late = start;
    do {
        int early = blocker(waiting, count, late);
        kr_text_append(&cycle, "%s%s must run before %s (%s)", late == start ? "" : "; ",
                       waiting[early]->name, waiting[late]->name,
                       precedes(waiting[early], waiting[late]));
        late = early;
    } while (late != start);
    kr_fail(ctx, KR_INTERNAL_ERROR, "the passes cannot be ordered: %s", kr_text_string(&cycle));
}

kr_passes kr_order_passes(kr_context *ctx, const kr_pass *const *written, int count)
{
    const kr_pass **waiting = KR_COPY(&ctx->arena, const kr_pass *, written, count);
    kr_passes ordered = {0};
    while (ordered.count < count) {
        int next = 0;
        while (next < count && (!waiting[next] || blocker(waiting, count, next) >= 0))
            next++;
        if (next == count)
            fail_on_cycle(ctx, waiting, count);
        KR_PUSH(&ctx->arena, ordered, waiting[next]);
        waiting[next] = NULL;
    }
    return ordered;
}

typedef struct step {
    kr_compilation *c;
    const kr_pass *pass;
} step;

bool kr_is_among(const kr_pass *pass, kr_passes passes)
{
    for (int i = 0; i < passes.count; i++)
        if (passes.items[i] == pass)
            return true;
    return false;
}

static const int *count_ops(const kr_compilation *c)
{
    if (!c->options.counted)
        return NULL;
    kr_arena scratch = {c->module->ctx};
    int *counts = KR_NEW(&c->module->ctx->arena, int, KR_OP_COUNT);
    KR_FOR_ENTRIES (entry, c->module) {
        kr_nodes nodes = kr_schedule_module(&scratch, entry);
        for (int i = 0; i < nodes.count; i++)
            counts[nodes.items[i]->op] += !(kr_ops[nodes.items[i]->op].traits & KR_PLUMBING);
    }
    kr_arena_clear(&scratch);
    return counts;
}

const char *kr_rule_name(kr_arena *arena, const char *function)
{
    function += strncmp(function, "kr_", 3) == 0 ? 3 : 0;
    char *name = kr_string_from(arena, function, strlen(function));
    for (char *c = name; (c = strchr(c, '_'));)
        *c = '-';
    return name;
}

void kr_count_rule(kr_compilation *c, const char *function)
{
    if (!c->options.counts_rules)
        return;
    int at = 0;
    while (at < c->applied.count && strcmp(c->applied.items[at].name, function) != 0)
        at++;
    if (at == c->applied.count)
        KR_PUSH(&c->module->ctx->arena, c->applied, (kr_rule_count){function});
    c->applied.items[at].count++;
}

static bool run_on_entry(kr_compilation *c, const kr_pass *pass)
{
    if (pass->applies && !pass->applies(c))
        return false;
    c->pass = pass;
    pass->run(c);
    if (pass->needs_cleanup)
        kr_rewrite(c, NULL, NULL);
    return true;
}

/* The samples fit only the first entry, and what has been told of one is not told again. */
static bool run_on_later_entry(kr_compilation *c, const kr_pass *pass, kr_module *entry)
{
    kr_module *first = c->module;
    kr_samples *samples = c->samples;
    kr_text *report = c->report, told = {&entry->ctx->arena};
    c->module = entry;
    c->samples = NULL;
    c->report = &told;
    bool has_run = run_on_entry(c, pass);
    c->module = first;
    c->samples = samples;
    c->report = report;
    if (told.length && !strstr(kr_text_string(report), told.chars))
        kr_text_append(report, "%s", told.chars);
    return has_run;
}

/* An entry that the pass appends waits for the next pass. Returns whether it applied to any. */
static bool run_on_entries(kr_compilation *c, const kr_pass *pass)
{
    kr_module *entry = c->module, *last = entry;
    while (last->next_entry)
        last = last->next_entry;
    bool has_run = run_on_entry(c, pass);
    while (entry != last)
        has_run |= run_on_later_entry(c, pass, entry = entry->next_entry);
    return has_run;
}

static void verify_if_asked(const kr_compilation *c)
{
    if (c->options.verify)
        KR_FOR_ENTRIES (entry, c->module)
            kr_verify(entry);
}

static bool run_pass(kr_compilation *c, const kr_pass *pass)
{
    int done = c->findings.passes.count;
    kr_pass_record record = {pass, .before = done ? c->findings.passes.items[done - 1].after
                                                  : count_ops(c)};
    double start = kr_milliseconds();
    if (!run_on_entries(c, pass))
        return false;
    KR_PUSH(&c->module->ctx->arena, c->finished, pass);
    record.milliseconds = kr_milliseconds() - start;
    record.after = count_ops(c);
    KR_PUSH(&c->module->ctx->arena, c->findings.passes, record);
    if (c->options.timed)
        kr_text_append(c->report, "pass    %-22s %8.2f ms\n", pass->name, record.milliseconds);
    for (int i = 0; i < c->applied.count; i++)
        kr_text_append(c->report, "rule    %s, in %s: %d\n",
                       kr_rule_name(c->report->arena, c->applied.items[i].name), pass->name,
                       c->applied.items[i].count);
    c->applied.count = 0;
    verify_if_asked(c);
    return true;
}

static void run_step(void *argument)
{
    kr_compilation *c = ((const step *)argument)->c;
    const kr_pass *pass = ((const step *)argument)->pass;
    /* A target that is made from another has that one's list of passes. */
    bool is_foreign = pass->target && pass->target->passes != c->target->passes;
    bool has_run = !is_foreign && !kr_is_among(pass, c->options.skipped) && run_pass(c, pass);
    if (!kr_is_among(pass, c->options.printed))
        return;
    kr_text_append(c->report, "after %s%s:\n", pass->name, has_run ? "" : ", which did not run");
    KR_FOR_ENTRIES (entry, c->module) {
        if (c->module->next_entry && entry->entry_name)
            kr_text_append(c->report, "entry %s:\n", entry->entry_name);
        kr_print_module(c->report, entry);
    }
}

void kr_run_passes(kr_compilation *c, kr_passes passes)
{
    kr_context *ctx = c->module->ctx;
    c->module->rounding = kr_foresee_rounding(c);
    verify_if_asked(c);
    for (int i = 0; i < passes.count; i++) {
        if (kr_try(ctx, run_step, &(step){c, passes.items[i]}))
            continue;
        if (ctx->error.status != KR_INTERNAL_ERROR)
            kr_rethrow(ctx);
        kr_fail(ctx, KR_INTERNAL_ERROR,
                "in the pass %s: %s\nthis is a bug in kerf; please report it, with the model",
                passes.items[i]->name, ctx->error.cause);
    }
}

void kr_print_pass(kr_text *text, const kr_pass *pass)
{
    kr_text_append(text, "%-7s %-22s %s\n", phase_names[pass->phase], pass->name, pass->summary);
    if (pass->is_optional)
        kr_text_append(text, "%33sunless --skip-pass names it\n", "");
    if (pass->target)
        kr_text_append(text, "%33sonly for %s\n", "", pass->target->title);
    if (pass->condition)
        kr_text_append(text, "%33sonly if %s\n", "", pass->condition);
    for (const kr_order *order = pass->order; order && order->other; order++)
        kr_text_append(text, "%33s%s %s: %s\n", "",
                       order->relation == KR_BEFORE ? "before" : "after", order->other->name,
                       order->reason);
}
