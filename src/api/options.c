/* Options, from the text that users type. */
#include <stdlib.h>
#include <string.h>

#include "api/setting.h"

void kr_reject_setting(const kr_setting *s, const char *fault, const char *example)
{
    kr_fail(s->ctx, KR_BAD_USAGE, "--%s %s: %s\nwrite it like --%s %s", s->name,
            kr_printable(&s->ctx->arena, s->value), fault, s->name, example);
}

static const char *kept(const kr_setting *s, const char *text, size_t length)
{
    return kr_string_from(&s->ctx->arena, text, length);
}

const char *kr_split_setting(const kr_setting *s, const char *equals, const char **name,
                             const char *example)
{
    if (!equals || equals == s->value)
        kr_reject_setting(s, "the name is missing", example);
    *name = kept(s, s->value, (size_t)(equals - s->value));
    return equals + 1;
}

static const char *skip_any(const char *text, const char *characters)
{
    return text + strspn(text, characters);
}

/* Reads a size and the blanks around it. "?" and -1 both give -1. */
static int64_t read_size(const kr_setting *s, const char **text, const char *example)
{
    const char *start = skip_any(*text, " ");
    char *end = (char *)start + 1;
    int64_t size = *start == '?' ? -1 : strtoll(start, &end, 10);
    if (end == start || size < -1 || size > KR_MAX_SIZE)
        kr_reject_setting(s, "a size must be a whole number from 0 to 2147483647", example);
    *text = skip_any(end, " ");
    return size;
}

/* Reads 8, 1..8, 1.. or ..8. */
static kr_range read_range(const kr_setting *s, const char **text, const char *example)
{
    kr_range range = {0, KR_MAX_SIZE};
    *text = skip_any(*text, " ");
    if (**text != '.')
        range.low = read_size(s, text, example);
    if (strncmp(*text, "..", 2) != 0)
        return (kr_range){range.low, range.low};
    *text = skip_any(*text + 2, " ");
    if (**text && !strchr(",x])", **text))
        range.high = read_size(s, text, example);
    if (range.low < 0 || range.high < range.low)
        kr_reject_setting(s, "a range must go from one size up to another", example);
    return range;
}

static void set_shape(const kr_setting *s)
{
    static const char example[] = "input=1,3,224,224";
    kr_shape_option option = {0};
    const char *text =
        skip_any(kr_split_setting(s, strrchr(s->value, '='), &option.input, example), " [(");
    while (*skip_any(text, " ])")) {
        if (option.shape.rank == KR_MAX_RANK)
            kr_reject_setting(s, "there are too many axes", example);
        kr_range sizes = option.ranges[option.shape.rank] = read_range(s, &text, example);
        option.shape.dims[option.shape.rank++] = sizes.low == sizes.high ? sizes.low : -1;
        if (*text == ',' || *text == 'x')
            text++;
        else if (*skip_any(text, " ])"))
            kr_reject_setting(s, "sizes are separated by commas", example);
    }
    KR_PUSH(&s->ctx->arena, s->options->import.shapes, option);
}

static void set_dim(const kr_setting *s)
{
    static const char example[] = "batch=1";
    kr_dim_option option;
    const char *text = kr_split_setting(s, strrchr(s->value, '='), &option.symbol, example);
    option.sizes = read_range(s, &text, example);
    if (*text || option.sizes.low < 0)
        kr_reject_setting(s, "the size must be one whole number, or a range such as 1..8", example);
    KR_PUSH(&s->ctx->arena, s->options->import.dims, option);
}

const char *kr_read_name(const kr_setting *s, const char **rest)
{
    const char *name = *rest;
    size_t length = strcspn(name, ",");
    if (length == 0)
        kr_fail(s->ctx, KR_BAD_USAGE, "--%s: a name is empty\nwrite it like --%s=image,mask",
                s->name, s->name);
    *rest = name[length] ? name + length + 1 : NULL;
    return kept(s, name, length);
}

static void set_channels_last(const kr_setting *s)
{
    kr_pass_options *passes = &s->options->passes;
    passes->all_channels_last |= !s->value;
    for (const char *rest = s->value; rest;) {
        const char *name = kr_read_name(s, &rest);
        KR_PUSH(&s->ctx->arena, passes->channels_last, name);
    }
}

static void set_feed(const kr_setting *s)
{
    kr_feed feed = {NULL, s->value};
    const char *equals = strchr(s->value, '=');
    if (equals)
        feed.path = kr_split_setting(s, equals, &feed.name, "input=image.npy");
    feed.path = kept(s, feed.path, strlen(feed.path));
    KR_PUSH(&s->ctx->arena, s->options->feeds, feed);
}

static void set_target(const kr_setting *s)
{
    s->options->target = kr_choose_target(s->ctx, s->value, NULL);
}

static void set_resize_size_rule(const kr_setting *s)
{
    bool epsilon = strcmp(s->value, "epsilon") == 0;
    if (!epsilon && strcmp(s->value, "float32") != 0)
        kr_reject_setting(s, "the rule must be float32 or epsilon", "epsilon");
    s->options->import.resize_size_epsilon = epsilon;
}

static const kr_pass *named_pass(const kr_setting *s)
{
    kr_passes passes = kr_all_passes(s->ctx, s->options->passes.own);
    const char **names = KR_NEW(&s->ctx->arena, const char *, passes.count);
    for (int i = 0; i < passes.count; i++) {
        names[i] = passes.items[i]->name;
        if (strcmp(names[i], s->value) == 0)
            return passes.items[i];
    }
    kr_reject_setting(s, "`kerf passes` lists no such pass",
                      kr_nearest_name(s->value, names, passes.count));
}

static void set_skip_pass(const kr_setting *s)
{
    const kr_pass *pass = named_pass(s);
    if (!pass->is_optional)
        kr_reject_setting(s, "`kerf passes` lists no such pass that can be skipped", "winograd");
    KR_PUSH(&s->ctx->arena, s->options->passes.skipped, pass);
}

static void set_print_after(const kr_setting *s)
{
    KR_PUSH(&s->ctx->arena, s->options->passes.printed, named_pass(s));
}

static void set_time_passes(const kr_setting *s)
{
    s->options->passes.timed = true;
}

static void set_check(const kr_setting *s)
{
    s->options->checks = true;
}

static void set_verbose(const kr_setting *s)
{
    s->options->verbose = s->options->passes.counts_rules = true;
}

static void set_verify_passes(const kr_setting *s)
{
    s->options->passes.verify = true;
}

static const struct {
    const char *name;
    kr_setter *set;
    enum { NO_VALUE, OPTIONAL_VALUE, VALUE, WORDS } takes; /* blanks around words mean nothing */
    bool edits_onnx;
} table[] = {
    {"avoid", kr_set_avoid, WORDS},
    {"batch", kr_set_batch, WORDS},
    {"calibration", kr_set_calibration, VALUE},
    {"calibration-mean", kr_set_calibration_mean, VALUE},
    {"calibration-scale", kr_set_calibration_scale, VALUE},
    {"channels-last", set_channels_last, OPTIONAL_VALUE},
    {"check", set_check, NO_VALUE},
    {"dim", set_dim, VALUE},
    {"feed", set_feed, VALUE},
    {"fused-argmax", kr_set_fused_argmax, WORDS},
    {"input-type", kr_set_input_type, WORDS},
    {"freeze", kr_set_freeze, VALUE},
    {"input", kr_set_input, VALUE},
    {"integer-only", kr_set_integer_only, NO_VALUE},
    {"io-type", kr_set_io_type, WORDS},
    {"json", kr_set_json, NO_VALUE},
    {"keep-float", kr_set_keep_float, VALUE},
    {"layout", kr_set_layout, WORDS},
    {"litert-version", kr_set_litert_version, WORDS},
    {"max-rank", kr_set_max_rank, WORDS},
    {"mean", kr_set_mean, VALUE},
    {"min-snr", kr_set_min_snr, WORDS},
    {"nms", kr_set_nms, WORDS, true},
    {"output", kr_set_output, VALUE},
    {"per-tensor", kr_set_per_tensor, NO_VALUE},
    {"profile", kr_set_profile, WORDS},
    {"print-after", set_print_after, WORDS},
    {"quantize", kr_set_quantize, WORDS},
    {"replace", kr_set_replace, VALUE, true},
    {"report", kr_set_report, VALUE},
    {"resize-size-rule", set_resize_size_rule, VALUE, true},
    {"reverse-channels", kr_set_reverse_channels, OPTIONAL_VALUE},
    {"scale", kr_set_scale, VALUE},
    {"shape", set_shape, VALUE},
    {"skip-pass", set_skip_pass, WORDS},
    {"skip-rule", kr_set_skip_rule, WORDS},
    {"time-passes", set_time_passes, NO_VALUE},
    {"tile-form", kr_set_tile_form, WORDS},
    {"to", set_target, WORDS},
    {"verbose", set_verbose, NO_VALUE},
    {"verify-passes", set_verify_passes, NO_VALUE},
};

/* A script saved on Windows ends each line's last argument with a carriage return. */
static const char *trimmed(const kr_setting *s)
{
    static const char blanks[] = " \t\r\n";
    const char *start = skip_any(s->value, blanks);
    size_t length = strlen(start);
    while (length && strchr(blanks, start[length - 1]))
        length--;
    return kept(s, start, length);
}

void kr_apply_setting(const kr_setting *s)
{
    for (int i = 0; i < KR_COUNT_OF(table); i++) {
        if (strcmp(table[i].name, s->name) != 0)
            continue;
        if (s->value ? table[i].takes == NO_VALUE : table[i].takes >= VALUE)
            kr_fail(s->ctx, KR_BAD_USAGE, "--%s %s value", s->name,
                    s->value ? "takes no" : "needs a");
        const char *value = table[i].takes == WORDS ? trimmed(s) : s->value;
        table[i].set(&(kr_setting){s->ctx, s->options, s->name, value});
        if (table[i].edits_onnx)
            s->options->onnx_option = table[i].name;
        return;
    }
    kr_fail(s->ctx, KR_BAD_USAGE, "there is no option --%s", kr_printable(&s->ctx->arena, s->name));
}

static void apply(void *setting)
{
    kr_apply_setting(setting);
}

kr_status kr_set_option(kr_job *job, const char *name, const char *value)
{
    return kr_job_set(job, apply, &(kr_setting){&job->settings, &job->options, name, value});
}
