/* Running a compilation's passes again, a few at a time. */
#include "check/check.h"

const kr_pass *kr_first_lossy_pass(const kr_compilation *compiled)
{
    for (int i = 0; i < compiled->finished.count; i++)
        if (compiled->finished.items[i]->is_lossy)
            return compiled->finished.items[i];
    return NULL;
}

kr_replay kr_start_replay(const kr_subject *subject)
{
    const kr_compilation *compiled = subject->compiled;
    kr_context *ctx = compiled->module->ctx;
    kr_replay replay = {{subject->import(subject->argument), compiled->target, compiled->options}};
    replay.c.report = KR_COPY(&ctx->arena, kr_text, &(kr_text){&ctx->arena}, 1);
    replay.c.options.printed.count = 0;
    kr_passes surgery = kr_surgery_pipeline(ctx);
    kr_run_passes(&replay.c, surgery);

    for (int i = 0; i < compiled->finished.count; i++) {
        const kr_pass *pass = compiled->finished.items[i];
        if (pass->is_lossy && pass->phase != KR_FRONT) /* those after it work on its codes */
            break;
        if (!pass->is_lossy && !kr_is_among(pass, surgery))
            KR_PUSH(&ctx->arena, replay.passes, pass);
    }
    return replay;
}

void kr_replay_passes(kr_replay *replay, int count)
{
    kr_run_passes(&replay->c, (kr_passes){replay->passes.items, count, count});
    replay->passes.items += count;
    replay->passes.count -= count;
}
