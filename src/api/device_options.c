/* The options that describe a device, and the target that they leave. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "api/setting.h"
#include "targets/litert/litert.h"
#include "targets/litert/profiles/allowed_ops.h"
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

void kr_set_avoid(const kr_setting *s)
{
    static const char separators[] = ",; \t\r\n[](){}'\"";
    const char *name = s->value + strspn(s->value, separators);
    if (!*name)
        kr_reject_setting(s, "no operator is named", "GELU,TILE");
    while (*name) {
        size_t length = strcspn(name, separators);
        kr_avoid_operator(s->ctx, &s->options->device,
                          kr_string_from(&s->ctx->arena, name, length));
        name += length + strspn(name + length, separators);
    }
}

/* LiteRT's 2.x cannot be told from TensorFlow Lite's, which is older and so the safe reading. */
void kr_set_litert_version(const kr_setting *s)
{
    enum { FIRST_OLD_MINOR = 5 }; /* TensorFlow Lite began with 1.5, and LiteRT's 1.x ends before */
    char *end;
    long major = strtol(s->value + strspn(s->value, " vV"), &end, 10);
    long minor = end[0] == '.' && isdigit((unsigned char)end[1]) ? strtol(end + 1, &end, 10) : -1;
    if (minor < 0 || (*end != '.' && end[strspn(end, " ")]) || major < 1 || major > 2)
        kr_reject_setting(s, "this is not a version of TensorFlow Lite or LiteRT", "2.16");
    if (major == 1 && minor >= FIRST_OLD_MINOR)
        kr_reject_setting(s, "kerf writes for TensorFlow Lite 2.0 and later", "2.4");
    s->options->device.release =
        major == 1 ? KR_LITERT_1
                   : (int)kr_min64(KR_RELEASE(2, kr_min64(minor, 99)), KR_NEWEST_RELEASE);
}

static const char *flag_for_litert(const kr_device_options *device)
{
    if (device->profile)
        return "profile";
    return device->avoids_any ? "avoid" : device->release ? "litert-version" : NULL;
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
    const char *flag = flag_for_litert(&options->device);
    if (flag)
        kr_fail(ctx, KR_BAD_USAGE,
                "--%s describes a device that runs LiteRT, but the target is %s\n"
                "leave it out, or write a .tflite file",
                flag, target->title);
    if (!options->device.max_rank && !options->device.single_axis_tiles)
        return target;
    kr_target *limited = KR_COPY(&ctx->arena, kr_target, target, 1);
    kr_limit_target(limited, options->device);
    if (limited->rank_ceiling)
        limited->title = kr_format(&ctx->arena, "%s with --max-rank", target->title);
    return limited;
}
