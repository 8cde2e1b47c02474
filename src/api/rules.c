/* The catalogue of passes and rules, for `kerf passes` and --skip-rule. */
#include <string.h>

#include "api/options/option.h"
#include "passes/legalize/lowering.h"

typedef struct entry {
    const char *name;
    const kr_pass *pass;
    const kr_target *target; /* NULL if it is shared */
    kr_rule_kind kind;
    const char *purpose; /* of a lowering */
} entry;

typedef KR_LIST(entry) catalogue;

/* A rule has a row for each of its roots, and devices share tables. */
static void add(kr_arena *arena, catalogue *all, entry rule)
{
    rule.name = kr_rule_name(arena, rule.name);
    for (const entry *known = all->items; known && known < all->items + all->count; known++)
        if (known->pass == rule.pass && known->target == rule.target &&
            strcmp(known->name, rule.name) == 0)
            return;
    KR_PUSH(arena, *all, rule);
}

static void add_groups(kr_arena *arena, catalogue *all, const kr_rule_group *groups, entry owner)
{
    for (; groups && groups->rules; groups++)
        for (const kr_rule *rule = groups->rules; rule->apply; rule++)
            add(arena, all,
                (entry){rule->name, owner.pass ? owner.pass : groups->joins, owner.target,
                        groups->kind});
}

static void add_lowerings(kr_arena *arena, catalogue *all, const kr_lowering *const *tables,
                          const kr_target *target)
{
    for (; tables && *tables; tables++)
        for (const kr_lowering *rule = *tables; rule->apply; rule++)
            add(arena, all,
                (entry){rule->name, &kr_pass_legalize, target, KR_REQUIRED_RULE, rule->reason});
}

static catalogue all_rules(kr_context *ctx)
{
    catalogue all = {0};
    kr_passes passes = kr_all_passes(ctx, (kr_passes){0});
    for (int i = 0; i < passes.count; i++)
        add_groups(&ctx->arena, &all, passes.items[i]->rules, (entry){.pass = passes.items[i]});
    for (const kr_target *const *target = kr_targets; *target; target++) {
        add_groups(&ctx->arena, &all, (*target)->rules, (entry){.target = *target});
        add_lowerings(&ctx->arena, &all, (*target)->lowerings, *target);
        add_lowerings(&ctx->arena, &all, (*target)->device_lowerings, *target);
    }
    add_lowerings(&ctx->arena, &all, kr_shared_lowerings, NULL);
    return all;
}

void kr_set_skip_rule(const kr_setting *s)
{
    catalogue all = all_rules(s->ctx);
    const char **names = KR_NEW(&s->ctx->arena, const char *, all.count);
    for (int i = 0; i < all.count; i++) {
        names[i] = all.items[i].name;
        if (strcmp(names[i], s->value) != 0)
            continue;
        if (all.items[i].kind == KR_REQUIRED_RULE)
            kr_reject_setting(s, "that rule is required", "fold-scale");
        KR_PUSH(&s->ctx->arena, s->options->passes.skipped_rules, names[i]);
        return;
    }
    kr_reject_setting(s, "`kerf passes --verbose` lists no such rule",
                      kr_nearest_name(s->value, (kr_names){names, all.count}));
}

static void print_rule(kr_text *text, const entry *rule)
{
    static const char *const kinds[] = {"optional", "workaround", "required"};
    kr_text_append(text, "        rule %-34s %s", rule->name, kinds[rule->kind]);
    if (rule->target)
        kr_text_append(text, " for %s", rule->target->title);
    if (rule->purpose)
        kr_text_append(text, ", to %s", rule->purpose);
    kr_text_append(text, "\n");
}

static void list_passes(void *argument)
{
    kr_job *job = argument;
    kr_passes passes = kr_all_passes(&job->work, job->options.passes.own);
    catalogue rules = job->options.verbose ? all_rules(&job->work) : (catalogue){0};
    for (int i = 0; i < passes.count; i++) {
        kr_print_pass(&job->report, passes.items[i]);
        for (int j = 0; j < rules.count; j++)
            if (rules.items[j].pass == passes.items[i])
                print_rule(&job->report, &rules.items[j]);
    }
}

kr_status kr_list_passes(kr_job *job)
{
    return kr_job_run(job, list_passes, job);
}
