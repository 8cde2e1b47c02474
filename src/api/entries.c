/* A file with several entries. Each is a conversion of its own, from its own source and options,
 * until their translations are joined. */
#include <string.h>

#include "api/options/option.h"
#include "ir/source_interface.h"

typedef struct turn {
    kr_job *job;
    void (*step)(kr_job *job);
    const kr_entry_option *entry;
} turn;

static bool have_one_source(const kr_module *a, const kr_module *b)
{
    if (!a->sources.count || !b->sources.count) /* a traced function has none */
        return a->sources.count == b->sources.count;
    return kr_is_same(a->sources.items[0]->identity, b->sources.items[0]->identity);
}

static const char *signature_of(const kr_module *module)
{
    const kr_source_interface *source = module->source_interface;
    return source && source->signature ? source->signature : "";
}

/* Entries of one source, and one signature of it, share the states that have one name. */
static const char *scope_for_states(const kr_job *job, const kr_module *module)
{
    for (int i = 0; i < job->entries.count; i++) {
        const kr_module *earlier = job->entries.items[i].import.module;
        if (!have_one_source(earlier, module))
            continue;
        if (strcmp(signature_of(earlier), signature_of(module)) == 0)
            return earlier->state_scope;
        if (module->source_interface->shares_variables)
            kr_fail(module->ctx, KR_UNSUPPORTED,
                    "the model's signatures may share variables, so kerf takes only one of them\n"
                    "convert each on its own");
    }
    return job->entries.count ? module->entry_name : NULL;
}

void kr_name_entry(const kr_job *job, kr_module *module)
{
    if (!job->facts.entry)
        return;
    kr_require_entries(module->ctx, job->facts.target);
    module->entry_name = job->facts.entry;
    module->state_scope = scope_for_states(job, module);
}

static void take_turn(void *argument)
{
    const turn *t = argument;
    kr_job *job = t->job;
    job->facts =
        (kr_facts){kr_version(), .entry = t->entry->name, .is_verbose = job->options.verbose};
    if (t->entry->model) {
        job->model = (kr_source){t->entry->model};
        job->function = NULL;
    }
    job->options.entries.count = 0; /* or the settings would only be noted again */
    for (int i = 0; i < t->entry->settings.count; i++) {
        kr_property setting = t->entry->settings.items[i];
        kr_apply_setting(&(kr_setting){&job->work, &job->options, setting.key, setting.value});
    }
    t->step(job);
    if (t->entry->name && job->facts.compiled.module->next_entry)
        kr_fail(&job->work, KR_BAD_USAGE, "a chat model has entries of its own\nleave out --entry");
    if (job->entries.count)
        kr_join_entry(job->facts.target, job->entries.items->compiled.translation,
                      job->facts.compiled.translation);
    KR_PUSH(&job->work.arena, job->entries, job->facts);
}

static void add_entry(kr_job *job, void (*step)(kr_job *job), const kr_entry_option *entry)
{
    kr_context *ctx = &job->work;
    kr_options options = job->options;
    kr_source model = job->model;
    const kr_function *function = job->function;
    bool is_done = kr_try(ctx, take_turn, &(turn){job, step, entry});
    job->options = options;
    job->model = model;
    job->function = function;
    if (is_done)
        return;
    if (!entry->name || kr_is_fatal(&ctx->error))
        kr_rethrow(ctx);
    kr_error error = ctx->error;
    kr_fail(ctx, error.status, "in the entry \"%s\": %s\n%s",
            kr_printable(&ctx->arena, entry->name), error.cause, error.advice);
}

/* The first has been taken already. */
static void add_other_signatures(kr_job *job, void (*step)(kr_job *job))
{
    const kr_source_interface *source = job->facts.import.module->source_interface;
    if (!source || !source->later_signatures.count)
        return;
    job->entries.items->entry = source->signature;
    for (int i = 0; i < source->later_signatures.count; i++) {
        kr_entry_option entry = {source->later_signatures.items[i]};
        KR_PUSH(&job->work.arena, entry.settings, (kr_property){"signature", entry.name});
        add_entry(job, step, &entry);
    }
}

void kr_for_each_entry(kr_job *job, void (*step)(kr_job *job))
{
    for (int i = 0; i < job->options.entries.count; i++)
        add_entry(job, step, &job->options.entries.items[i]);
    if (!job->options.entries.count) {
        add_entry(job, step, &(kr_entry_option){0});
        add_other_signatures(job, step);
    }
    job->facts = job->entries.items[0];
    if (job->options.reset_entry)
        kr_add_reset_entry(job->facts.target, job->facts.compiled.translation,
                           job->options.reset_entry);
    if (job->facts.entry)
        job->facts.entries = job->entries;
}
