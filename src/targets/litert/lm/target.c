#include "targets/litert/lm/lm.h"

const kr_target kr_target_litert_lm = {
    .name = "litert-lm",
    .title = "LiteRT-LM",
    .extension = ".litertlm",
};

const kr_target *kr_litert_lm_on(kr_arena *arena, const kr_target *device)
{
    const kr_profile *profile = kr_as_device(device)->options.profile;
    if (profile != &kr_profile_cpu)
        kr_fail(arena->ctx, KR_BAD_USAGE,
                "a .litertlm file is for the CPU, not for --profile %s\nleave that out, or write a "
                ".tflite file",
                profile->name);
    kr_device *copy = KR_COPY(arena, kr_device, kr_as_device(device), 1);
    copy->arena = arena;
    copy->target = *device;
    copy->target.name = kr_target_litert_lm.name;
    copy->target.title = kr_target_litert_lm.title;
    copy->target.chats = true;
    copy->target.keeps_interface = false;
    copy->target.serialize = kr_lm_write_file;
    return &copy->target;
}
