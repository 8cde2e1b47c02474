/* The options of quantization, and which of them go together. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "api/options/device.h"
#include "api/options/option.h"

static void set_quantize(const kr_setting *s)
{
    kr_names schemes = {0};
    for (kr_scheme scheme = KR_SCHEME_FP16; scheme <= KR_SCHEME_INT16X8; scheme++)
        KR_PUSH(&s->ctx->arena, schemes, kr_scheme_name(scheme));
    s->options->passes.quantize.scheme =
        KR_SCHEME_FP16 + kr_read_choice(s, "the scheme", schemes, "int8");
}

static void set_io_type(const kr_setting *s)
{
    static const kr_dtype dtypes[] = {KR_F32, KR_I8, KR_U8, KR_I16};
    int type = kr_read_choice(s, "the type", KR_NAMES("float32", "int8", "uint8", "int16"), "int8");
    s->options->passes.quantize.input_type = s->options->passes.quantize.output_type = dtypes[type];
}

static void set_min_snr(const kr_setting *s)
{
    char *end;
    double decibels = strtod(s->value, &end);
    end += strspn(end, " \t\r\n");
    if (!isfinite(decibels) || end == s->value || decibels < 0 ||
        (*end && strcasecmp(end, "dB") != 0))
        kr_reject_setting(s, "the ratio must be a positive number of decibels, or 0 for none",
                          "30");
    s->options->passes.quantize.min_snr = decibels > 0 ? decibels : -INFINITY;
}

static void set_keep_float(const kr_setting *s)
{
    const char *name = kr_read_nonempty(s, "the value", "/head/Conv");
    KR_PUSH(&s->ctx->arena, s->options->passes.quantize.kept_float, name);
}

static void set_calibration(const kr_setting *s)
{
    const char *data = kr_read_nonempty(s, "the value", "input=samples.npy");
    if (strcmp(data, "none") == 0)
        s->options->passes.decoder.skips_sampling = true;
    else
        KR_PUSH(&s->ctx->arena, s->options->samples.data, data);
}

/* Reads [NAME=]LIST, where the list may be written as Python or NumPy prints one. */
static kr_channel_option read_channels(const kr_setting *s, const char *example)
{
    kr_channel_option option = {0};
    const char *equals = strrchr(s->value, '=');
    const char *text = equals ? kr_split_setting(s, equals, &option.input, example) : s->value;
    double *values = KR_NEW(&s->ctx->arena, double, (int64_t)strlen(text));
    option.values = values;
    text += strspn(text, " \t[(");
    do {
        char *end;
        double number = strtod(text, &end);
        if (end == text || !isfinite(number) || !strchr(", \t\r\n])", *end))
            kr_reject_setting(s, "it must be a number, or numbers separated by commas", example);
        values[option.count++] = number;
        text = end + strspn(end, " \t");
        text += *text == ',';
    } while (text[strspn(text, " \t\r\n])")]);
    return option;
}

static const char mean_example[] = "123.675,116.28,103.53", scale_example[] = "58.395,57.12,57.375";

kr_channel_option kr_read_means(const kr_setting *s)
{
    return read_channels(s, mean_example);
}

kr_channel_option kr_read_scales(const kr_setting *s)
{
    kr_channel_option option = read_channels(s, scale_example);
    for (int i = 0; i < option.count; i++)
        if (option.values[i] == 0)
            kr_reject_setting(s, "values are divided by the scale, so it cannot be 0",
                              scale_example);
    return option;
}

static void add_for_images(const kr_setting *s, kr_channel_options *options,
                           kr_channel_option option, const char *example)
{
    if (option.count > KR_MAX_CHANNELS)
        kr_reject_setting(s, "there are more numbers than an image has channels", example);
    KR_PUSH(&s->ctx->arena, *options, option);
}

static void set_calibration_mean(const kr_setting *s)
{
    add_for_images(s, &s->options->samples.means, kr_read_means(s), mean_example);
}

static void set_calibration_scale(const kr_setting *s)
{
    add_for_images(s, &s->options->samples.scales, kr_read_scales(s), scale_example);
}

/* clang-format off */
const kr_option_row kr_quantize_rows[] = {
    {"quantize", "SCHEME", KR_COMPILING ", verify", set_quantize, .trims = true,
     .help = "fp16, dynamic or int4, which change only weights;\n"
             "int8 or int16x8, which need --calibration"},
    {"calibration", "[NAME=]DATA", KR_COMPILING, set_calibration, .is_per_entry = true,
     .help = "an input's samples: a .npy file whose axis 0 counts them,\n"
             "or a folder of .npy files or of JPEG and PNG images;\n"
             "for a GPU or OpenVINO, they also show what overflows float16;\n"
             "for a language model, token ids, or none for no text at all"},
    {"calibration-mean", "[NAME=]M", KR_COMPILING, set_calibration_mean, .is_per_entry = true,
     .help = "the input gets (pixel - M) / S, for pixels from 0 to 255"},
    {"calibration-scale", "[NAME=]S", KR_COMPILING, set_calibration_scale, .is_per_entry = true,
     .help = "M and S are one number, or one for each channel: R,G,B"},
    {"per-tensor", NULL, KR_COMPILING, KR_TURNS_ON(passes.quantize.per_tensor),
     .help = "one scale for a layer's weights, not one for each channel"},
    {"io-type", "TYPE", KR_COMPILING, set_io_type, .trims = true,
     .help = "float32 (the default), int8, uint8 or int16"},
    {"min-snr", "DB", KR_COMPILING ", verify", set_min_snr, .trims = true,
     .help = "spare layers until the signal-to-noise ratio reaches this;\n"
             "20 for int8 and int16x8 unless given, and 0 for no floor"},
    {"keep-float", "NAME", KR_COMPILING, set_keep_float, .is_per_entry = true,
     .help = "leave this node unquantized"},
    {"integer-only", NULL, KR_COMPILING, KR_TURNS_ON(passes.quantize.integer_only),
     .help = "fail rather than leave an op in float"},
    {0},
};
/* clang-format on */

/* ---- Which go together ---- */

static void refuse_if(kr_context *ctx, bool contradicts, const char *cause, const char *advice)
{
    if (contradicts)
        kr_fail(ctx, KR_BAD_USAGE, "%s\n%s", cause, advice);
}

void kr_check_quantize_options(kr_context *ctx, const kr_options *options, const kr_target *target)
{
    static const char calibrate[] = "use --quantize int8 or int16x8, with --calibration";
    const kr_quantize_options *q = &options->passes.quantize;
    const kr_sample_options *samples = &options->samples;
    bool calibrated = kr_is_calibrated(q->scheme), has_data = samples->data.count > 0;
    if (calibrated && !has_data)
        kr_fail(ctx, KR_BAD_USAGE,
                "--quantize %s needs data, from which to find the ranges of activations\n"
                "add --calibration [NAME=]DATA, or use --quantize dynamic, which needs none",
                kr_scheme_name(q->scheme));
    const kr_profile *profile = kr_device_of(options).profile;
    bool has_own_scales = !q->scheme && (q->integer_only || (profile && profile->lacks_floats));
    refuse_if(ctx, !calibrated && !has_own_scales && kr_exposes_codes(q),
              "--io-type needs ranges for the inputs and outputs, which only calibration finds",
              calibrate);
    refuse_if(ctx, q->scheme && !calibrated && q->integer_only,
              "--integer-only needs integer activations, which only calibration gives", calibrate);
    refuse_if(ctx, q->min_snr > 0 && (!has_data || q->scheme <= KR_SCHEME_FP16),
              "--min-snr chooses among the layers of a calibrated model",
              "use --quantize int8, int16x8, dynamic or int4, with --calibration");
    bool may_overflow =
        (target->defaults_to_half || target->mixes_precisions) && !options->passes.assumes_float32;
    refuse_if(ctx, !q->scheme && has_data && !may_overflow,
              "--calibration has no use without --quantize, on a device that computes in float32",
              "add --quantize int8");
    refuse_if(ctx, !q->scheme && q->kept_float.count, "--keep-float has no use without --quantize",
              "add --quantize with a scheme");
    refuse_if(ctx, q->per_tensor && !calibrated && q->scheme != KR_SCHEME_DYNAMIC,
              "--per-tensor is about the scales of int8 weights",
              "use it with --quantize dynamic, int8 or int16x8");
    refuse_if(ctx, q->integer_only && q->kept_float.count,
              "--keep-float asks for float ops, which --integer-only forbids",
              "drop one of the two");
    refuse_if(ctx, !has_data && (samples->means.count || samples->scales.count),
              "--calibration-mean and --calibration-scale apply to calibration data, not the model",
              "add --calibration [NAME=]DATA; or to change the model, use --mean and --scale");
    for (int i = 0; i < options->passes.interface.types.count; i++)
        refuse_if(ctx,
                  kr_exposes_codes(q) && options->passes.interface.types.items[i].dtype == KR_F32,
                  "--input-type asks for a float32 input, which --io-type would turn into codes",
                  "drop one of the two");
}
