/* The options that describe a device, and the target that they leave. */
#include "api/options/device.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "api/options/option.h"
#include "targets/litert/litert.h"
#include "targets/litert/lm/lm.h"
#include "targets/litert/profiles/allowed_ops.h"
#include "targets/litert/profiles/micro.h"
#include "targets/openvino/genai/genai.h"

kr_device_options *kr_edit_device(kr_context *ctx, kr_options *options)
{
    kr_device_options *device = KR_NEW(&ctx->arena, kr_device_options, 1);
    *device = kr_device_of(options);
    options->device = device;
    return device;
}

static kr_device_options *device_of(const kr_setting *s)
{
    return kr_edit_device(s->ctx, s->options);
}

static void set_profile(const kr_setting *s)
{
    device_of(s)->profile = kr_find_profile(s->ctx, s->value);
}

static void set_max_rank(const kr_setting *s)
{
    char *end;
    long rank = strtol(s->value, &end, 10);
    if (end[strspn(end, " ")] || rank < 3)
        kr_reject_setting(s, "the rank must be a whole number, and at least 3", "4");
    s->options->passes.max_rank = (int)kr_min64(rank, KR_MAX_RANK);
}

static void set_avoid(const kr_setting *s)
{
    static const char separators[] = ",; \t\r\n[](){}'\"";
    const char *name = s->value + strspn(s->value, separators);
    if (!*name)
        kr_reject_setting(s, "no operator is named", "GELU,TILE");
    while (*name) {
        size_t length = strcspn(name, separators);
        kr_avoid_operator(s->ctx, device_of(s), kr_string_from(&s->ctx->arena, name, length));
        name += length + strspn(name + length, separators);
    }
}

/* LiteRT's 2.x cannot be told from TensorFlow Lite's, which is older and so the safe reading. */
static void set_litert_version(const kr_setting *s)
{
    enum { FIRST_OLD_MINOR = 5 }; /* TensorFlow Lite began with 1.5, and LiteRT's 1.x ends before */
    char *end;
    long major = strtol(s->value + strspn(s->value, " vV"), &end, 10);
    long minor = end[0] == '.' && isdigit((unsigned char)end[1]) ? strtol(end + 1, &end, 10) : -1;
    if (minor < 0 || (*end != '.' && end[strspn(end, " ")]) || major < 1 || major > 2)
        kr_reject_setting(s, "this is not a version of TensorFlow Lite or LiteRT", "2.16");
    if (major == 1 && minor >= FIRST_OLD_MINOR)
        kr_reject_setting(s, "kerf writes for TensorFlow Lite 2.0 and later", "2.4");
    device_of(s)->release =
        major == 1 ? KR_LITERT_1
                   : (int)kr_min64(KR_RELEASE(2, kr_min64(minor, 99)), KR_NEWEST_RELEASE);
}

static void set_tile_form(const kr_setting *s)
{
    s->options->passes.single_axis_tiles =
        kr_read_choice(s, "the form", KR_NAMES("auto", "single-axis"), "single-axis") == 1;
}

/* clang-format off */
const kr_option_row kr_device_rows[] = {
    {"profile", "NAME", KR_COMPILING ", verify", set_profile, .trims = true,
     .help = "LiteRT on a cpu (the default), gpu, micro or ethos-u"},
    {"assume-float32", NULL, KR_COMPILING ", verify", KR_TURNS_ON(passes.assumes_float32),
     .help = "the app keeps a GPU, or OpenVINO, from computing in 16 bits"},
    {"avoid", "OP,...", KR_COMPILING, set_avoid, .trims = true,
     .help = "LiteRT operators that it lacks, or GROUPED_CONV"},
    {"litert-version", "X.Y", KR_COMPILING, set_litert_version, .trims = true,
     .help = "its runtime, by TensorFlow Lite's numbers, such as 2.16"},
    {"max-rank", "N", KR_COMPILING, set_max_rank, .trims = true,
     .help = "no tensor has more axes, on any target"},
    {"tile-form", "FORM", KR_COMPILING, set_tile_form, .trims = true,
     .help = "auto (the default), or single-axis: one axis in each tile"},
    {0},
};
/* clang-format on */

/* ---- The target ---- */

static const char *flag_for_litert(const kr_device_options *device)
{
    if (device->profile)
        return "profile";
    return device->avoids_any ? "avoid" : device->release ? "litert-version" : NULL;
}

static kr_device_options device_for(kr_context *ctx, kr_device_options device, const char *path)
{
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
    kr_device_options device = kr_device_of(options);
    int max_rank = options->passes.max_rank;
    if (options->passes.single_axis_tiles && max_rank == 3)
        kr_fail(ctx, KR_BAD_USAGE,
                "--tile-form single-axis gives tiles rank 4, which --max-rank forbids\n"
                "leave one of them out");
    if (target == &kr_target_openvino_genai)
        target = kr_genai_target(&ctx->arena);
    if (target == &kr_target_litert_lm)
        return kr_litert_lm_on(&ctx->arena,
                               kr_device_target(&ctx->arena, device, &options->passes));
    if (target == &kr_target_litert)
        return kr_device_target(&ctx->arena, device_for(ctx, device, path), &options->passes);
    const char *flag = flag_for_litert(&device);
    if (flag)
        kr_fail(ctx, KR_BAD_USAGE,
                "--%s describes a device that runs LiteRT, but the target is %s\n"
                "leave it out, or write a .tflite file",
                flag, target->title);
    if (!max_rank)
        return target;
    kr_target *limited = KR_COPY(&ctx->arena, kr_target, target, 1);
    limited->rank_ceiling = max_rank;
    limited->title = kr_format(&ctx->arena, "%s with --max-rank", target->title);
    return limited;
}
