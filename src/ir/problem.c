#include "ir/problem.h"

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
    kr_blame(dims, &error, origin, reason);
    const char *cause = kr_format(&ctx->arena, "%s", error.cause);
    const char *advice = kr_format(&ctx->arena, "%s", error.advice);
    KR_PUSH(&ctx->arena, *problems, (kr_problem){origin, error.status, cause, advice});
}

void kr_fail_with(kr_context *ctx, const kr_problem *problem)
{
    kr_fail(ctx, problem->status, "%s\n%s", problem->cause, problem->advice);
}
