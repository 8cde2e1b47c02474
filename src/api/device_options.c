/* The options that describe a device, and the target that they leave. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "api/setting.h"
#include "targets/litert/litert.h"
#include "targets/litert/profiles/micro.h"

void kr_set_profile(const kr_setting *s)
{
    s->options->device.profile = kr_find_profile(s->ctx, s->value);
}

void kr_set_max_rank(const kr_setting *s)
{
    char *end;
    long rank = strtol(s->value, &end, 10);
    if (end[strspn(end, " ")] || rank < 3)
        kr_reject_setting(s, "the rank must be a whole number, and at least 3", "4");
    s->options->device.max_rank = (int)kr_min64(rank, KR_MAX_RANK);
}

void kr_set_tile_form(const kr_setting *s)
{
    bool single_axis = strcasecmp(s->value, "single-axis") == 0;
    if (!single_axis && strcasecmp(s->value, "auto") != 0)
        kr_reject_setting(s, "the form must be auto or single-axis", "single-axis");
    s->options->device.single_axis_tiles = single_axis;
}

static kr_device_options device_for(kr_context *ctx, const kr_options *options, const char *path)
{
    kr_device_options device = options->device;
    if (!path || !kr_names_c_array(path))
        return device;
    if (device.profile && device.profile != &kr_profile_micro)
        kr_fail(ctx, KR_BAD_USAGE,
                "a C array is for --profile micro, not %s\nwrite a .tflite file instead",
                device.profile->name);
    device.profile = &kr_profile_micro;
    return device;
}

const kr_target *kr_narrow_target(kr_context *ctx, const kr_options *options,
                                  const kr_target *target, const char *path)
{
    if (options->device.single_axis_tiles && options->device.max_rank == 3)
        kr_fail(ctx, KR_BAD_USAGE,
                "--tile-form single-axis gives tiles rank 4, which --max-rank forbids\n"
                "leave one of them out");
    if (target == &kr_target_litert)
        return kr_device_target(&ctx->arena, device_for(ctx, options, path), &options->passes);
    if (options->device.profile)
        kr_fail(ctx, KR_BAD_USAGE,
                "--profile describes a device that runs LiteRT, but the target is %s\n"
                "leave it out, or write a .tflite file",
                target->title);
    if (!options->device.max_rank && !options->device.single_axis_tiles)
        return target;
    kr_target *limited = KR_COPY(&ctx->arena, kr_target, target, 1);
    kr_limit_target(limited, options->device);
    if (limited->rank_ceiling)
        limited->title = kr_format(&ctx->arena, "%s with --max-rank", target->title);
    return limited;
}
