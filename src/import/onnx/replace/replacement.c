#include "import/onnx/replace/replacement.h"

void kr_reject_replacement(kr_context *ctx, const kr_replacement *r, const char *cause,
                           const char *advice)
{
    kr_fail(ctx, KR_FILE_ERROR, "%s: %s\n%s", r->place, cause, advice);
}

void kr_reject_name(kr_context *ctx, const kr_replacement *r, const char *owner, const char *what,
                    const char *name, kr_names names)
{
    kr_arena *arena = &ctx->arena;
    const char *nearest = kr_nearest_name(name, names);
    kr_reject_replacement(
        ctx, r, kr_format(arena, "%s has no %s \"%s\"", owner, what, kr_printable(arena, name)),
        nearest ? kr_format(arena, "the nearest name, \"%s\"", kr_printable(arena, nearest)) : "");
}
