/* What an option's value was read as, in JSON, so that `kerf verify` needs no parser of its own.
 * Jansson would not do: names and paths need not be UTF-8, and their bytes must stay. */
#include <math.h>
#include <string.h>

#include "api/options/device.h"
#include "api/options/option.h"

static const char *quoted(kr_arena *arena, const char *string)
{
    kr_text text = {arena};
    for (const unsigned char *c = (const unsigned char *)string; c && *c; c++)
        kr_text_append(&text, *c < ' ' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c", *c);
    return kr_format(arena, "\"%s\"", kr_text_string(&text));
}

/* `name` may be NULL. */
static void put(kr_text *json, const char *name, const char *value)
{
    kr_text_append(json, "%s%s: %s", json->length ? ", " : "", quoted(json->arena, name), value);
}

static const char *range(kr_arena *arena, kr_range sizes)
{
    return kr_format(arena, "[%lld, %lld]", (long long)kr_max64(sizes.low, 0),
                     (long long)(sizes.high < 0 ? KR_MAX_SIZE : sizes.high));
}

static const char *ranges(kr_arena *arena, const kr_shape_option *option)
{
    kr_text text = {arena};
    for (int i = 0; i < option->shape.rank; i++)
        kr_text_append(&text, "%s%s", i ? ", " : "", range(arena, option->ranges[i]));
    return kr_format(arena, "[%s]", kr_text_string(&text));
}

/* An infinity or NaN is a string. */
static const char *array(kr_arena *arena, const kr_constant *c)
{
    kr_text text = {arena};
    kr_text_append(&text, "{\"dtype\": \"%s\", \"shape\": %s, \"elements\": [",
                   kr_dtype_name(c->dtype), kr_shape_text(&(kr_dims){arena->ctx}, c->shape));
    const double *reals = kr_constant_reals(arena, c);
    const int64_t *integers = kr_is_float(c->dtype) ? NULL : kr_constant_ints(arena, c);
    for (int64_t i = 0; i < kr_static_count(c->shape); i++) {
        kr_text_append(&text, "%s", i ? ", " : "");
        if (integers)
            kr_text_append(&text, "%lld", (long long)integers[i]);
        else
            kr_text_append(&text, isfinite(reals[i]) ? "%.17e" : "\"%f\"", reals[i]);
    }
    return kr_format(arena, "%s]}", text.chars);
}

static void put_channels(kr_text *json, kr_channel_options options)
{
    for (const kr_channel_option *o = options.items; options.count--; o++)
        put(json, o->input,
            array(json->arena,
                  kr_constant_view(json->arena, KR_F64, KR_SHAPE(o->count), o->values, NULL)));
}

static void put_names(kr_text *json, kr_names names)
{
    for (int i = 0; i < names.count; i++)
        put(json, names.items[i], "true");
}

static void put_import(kr_text *json, const kr_import_options *o)
{
    kr_arena *arena = json->arena;
    if (o->shapes.count)
        put(json, o->shapes.items->input, ranges(arena, o->shapes.items));
    if (o->dims.count)
        put(json, o->dims.items->symbol, range(arena, o->dims.items->sizes));
    const kr_freeze_option *frozen = o->frozen.items;
    if (frozen)
        put(json, frozen->tensor,
            frozen->path ? quoted(arena, frozen->path) : array(arena, frozen->value));
    if (o->states.count)
        put(json, o->states.items->input, quoted(arena, o->states.items->output));
    if (o->batch.symbol)
        put(json, NULL, quoted(arena, o->batch.symbol));
    if (o->signature)
        put(json, NULL, quoted(arena, o->signature));
    put_names(json, o->inputs);
    put_names(json, o->outputs);
}

static void put_passes(kr_text *json, const kr_pass_options *o)
{
    kr_arena *arena = json->arena;
    put_channels(json, o->interface.means);
    put_channels(json, o->interface.scales);
    for (int i = 0; i < o->interface.layouts.count; i++) {
        kr_layout_option layout = o->interface.layouts.items[i];
        put(json, layout.name,
            kr_format(arena, layout.to ? "[\"%s\", \"%s\"]" : "[\"%s\"]", layout.from, layout.to));
    }
    const kr_range_option *promised = o->interface.ranges.items;
    if (promised)
        put(json, promised->name,
            kr_format(arena, "[%.17e, %.17e]", promised->bounds.low, promised->bounds.high));
    put_names(json, o->interface.reversed);
    put_names(json, o->channels_last);
    if (o->interface.reverses_all || o->all_channels_last || o->assumes_float32)
        put(json, NULL, "true");
    if (o->quantize.scheme)
        put(json, NULL, quoted(arena, kr_scheme_name(o->quantize.scheme)));
    if (o->quantize.min_snr != 0)
        put(json, NULL, kr_format(arena, "%.17e", fmax(o->quantize.min_snr, 0)));
}

typedef struct question {
    kr_job *job;
    const char *name, *value;
} question;

/* The options start empty, so all that they then hold comes from this one. */
static void describe(void *argument)
{
    const question *q = argument;
    kr_context *ctx = &q->job->work;
    if (!strstr(kr_find_option(ctx, q->name)->commands, "verify"))
        kr_fail(ctx, KR_BAD_USAGE, "verify does not take --%s", q->name);
    kr_options o = {0};
    kr_apply_setting(&(kr_setting){ctx, &o, q->name, q->value});
    kr_text json = {&ctx->arena};
    put_import(&json, &o.import);
    put_passes(&json, &o.passes);
    if (o.entries.count)
        put(&json, o.entries.items->name, quoted(json.arena, o.entries.items->model));
    if (o.feeds.count)
        put(&json, o.feeds.items->name, quoted(json.arena, o.feeds.items->path));
    if (kr_device_of(&o).profile)
        put(&json, NULL, quoted(json.arena, kr_device_of(&o).profile->name));
    kr_text_append(&q->job->report, "{%s}\n", kr_text_string(&json));
}

kr_status kr_read_option(kr_job *job, const char *name, const char *value)
{
    return kr_job_run(job, describe, &(question){job, name, value});
}
