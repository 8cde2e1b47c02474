/* The options that describe a device, and the target that they leave. */
#include "api/setting.h"
#include "targets/litert/litert.h"

void kr_set_profile(const kr_setting *s)
{
    s->options->device.profile = kr_find_profile(s->ctx, s->value);
}

const kr_target *kr_narrow_target(kr_context *ctx, const kr_options *options,
                                  const kr_target *target)
{
    if (target == &kr_target_litert)
        return kr_device_target(&ctx->arena, options->device, &options->passes);
    if (options->device.profile)
        kr_fail(ctx, KR_BAD_USAGE,
                "--profile describes a device that runs LiteRT, but the target is %s\n"
                "leave it out, or write a .tflite file",
                target->title);
    return target;
}
