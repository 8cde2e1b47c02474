/* Registering a program's own operators and passes with a job. */
#include <string.h>

#include "api/job.h"
#include "import/onnx.h"
#include "import/trace/operation.h"

typedef struct registration {
    kr_job *job;
    const char *name;
    kr_callback callback;
    const char *summary, *before;
} registration;

static void require_complete(const registration *r)
{
    if (!r->name || !*r->name || !r->callback.call)
        kr_fail(&r->job->settings, KR_BAD_USAGE, "registering needs a name and a callback");
}

static void add_operator(void *argument)
{
    const registration *r = argument;
    kr_arena *arena = &r->job->settings.arena;
    require_complete(r);
    KR_PUSH(arena, r->job->options.import.own_operators,
            kr_operator_from(arena, r->name, r->callback));
}

kr_status kr_register_operator(kr_job *job, const char *name, kr_operation_callback *callback,
                               void *argument)
{
    return kr_job_set(job, add_operator, &(registration){job, name, {callback, argument}});
}

static void add_pass(void *argument)
{
    const registration *r = argument;
    kr_context *ctx = &r->job->settings;
    kr_passes *own = &r->job->options.passes.own;
    require_complete(r);
    kr_passes passes = kr_all_passes(ctx, *own);
    const kr_pass *before = NULL;
    bool is_early = true;
    for (int i = 0; i < passes.count; i++) {
        const kr_pass *pass = passes.items[i];
        if (strcmp(pass->name, r->name) == 0)
            kr_fail(ctx, KR_BAD_USAGE, "there is already a pass %s", pass->name);
        if (is_early && r->before && strcmp(pass->name, r->before) == 0)
            before = pass;
        is_early &= pass != &kr_pass_decompose;
    }
    if (!before)
        kr_fail(ctx, KR_BAD_USAGE,
                "the pass %s cannot run before \"%s\"\n"
                "name decompose, or a pass that `kerf passes` lists above it",
                r->name, r->before ? r->before : "");
    KR_PUSH(&ctx->arena, *own,
            kr_pass_from(&ctx->arena, r->name, r->summary ? r->summary : "", before, r->callback));
}

kr_status kr_register_pass(kr_job *job, const char *name, const char *summary, const char *before,
                           kr_operation_callback *callback, void *argument)
{
    return kr_job_set(job, add_pass,
                      &(registration){job, name, {callback, argument}, summary, before});
}
