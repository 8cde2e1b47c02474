#include "targets/common/sources.h"

_Noreturn void kr_refuse_to_overwrite(kr_context *ctx, const char *path)
{
    kr_fail(ctx, KR_BAD_USAGE, "%s is part of the input\nchoose another output path",
            kr_printable(&ctx->arena, path));
}

void kr_protect_sources(const kr_module *module, const char *path)
{
    for (int i = 0; i < module->sources.count; i++)
        if (kr_mapping_is_at(module->sources.items[i], path))
            kr_refuse_to_overwrite(module->ctx, path);
}
