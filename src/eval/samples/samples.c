/* Pairs the options with the model's inputs, and the inputs' rows into samples. */
#include <limits.h>
#include <string.h>

#include "eval/samples/source.h"
#include "ir/state.h"

struct kr_samples {
    int count, source_count;
    kr_sample_source *sources; /* one that is carried has no path */
    const kr_constant **const *states;
};

_Noreturn static void refuse_name(const kr_module *module, const char *flag, const char *text,
                                  const char *value)
{
    kr_arena *arena = &module->ctx->arena;
    kr_fail(module->ctx, KR_BAD_USAGE,
            "--%s%s%s names no input\nwrite it like --%s NAME=%s; the inputs are: %s", flag,
            *text ? " " : "", kr_printable(arena, text), flag, value,
            kr_names_text(arena, module->input_names));
}

/* Names and paths may both contain "=", so the longest input name that fits is taken. */
static void assign_data(const kr_module *module, kr_sample_source *sources, const char *text)
{
    kr_sample_source *source = NULL;
    const char *path = text;
    for (int i = 0; i < module->input_names.count; i++) {
        size_t length = strlen(module->input_names.items[i]);
        if (strncmp(text, module->input_names.items[i], length) == 0 && text[length] == '=' &&
            text + length >= path) {
            source = &sources[i];
            path = text + length + 1;
        }
    }
    if (!source && kr_only_input(module) >= 0 && (!strchr(text, '=') || !kr_entry_at(text).error))
        source = &sources[kr_only_input(module)];
    if (!source)
        refuse_name(module, "calibration", text, "DATA");
    if (source->path || !*path)
        kr_fail(module->ctx, KR_BAD_USAGE,
                "--calibration gives the input \"%s\" %s\ngive it one file or one folder",
                source->name, *path ? "data twice" : "an empty path");
    source->path = path;
}

/* An option without a name is for the only input, or else for all that are given images. */
static bool is_meant(const kr_module *module, const kr_sample_source *sources, int input,
                     const char *name)
{
    return name ? strcmp(name, module->input_names.items[input]) == 0
                : input == kr_only_input(module) || sources[input].has_images;
}

/* For each input, the last option that names it, or else the last that is meant for it. */
static const kr_channel_option **assign_numbers(const kr_module *module,
                                                const kr_sample_source *sources,
                                                kr_channel_options options, const char *flag)
{
    const kr_channel_option **chosen =
        KR_NEW(&module->ctx->arena, const kr_channel_option *, module->input_names.count);
    for (int i = 0; i < options.count; i++) {
        const kr_channel_option *option = &options.items[i];
        bool is_used = false;
        for (int input = 0; input < module->input_names.count; input++) {
            if (!is_meant(module, sources, input, option->input))
                continue;
            is_used = true;
            if (option->input || !chosen[input] || !chosen[input]->input)
                chosen[input] = option;
        }
        if (!is_used)
            refuse_name(module, flag, option->input ? option->input : "", "NUMBER,...");
    }
    return chosen;
}

static void expect_channels_last(const kr_module *module, kr_sample_source *source)
{
    kr_perm order = kr_perm_move(source->shape.rank, 1, source->shape.rank - 1);
    source->shape = kr_shape_permute(source->shape, order);
    source->wanted = kr_shape_text(module->dims, source->shape);
    source->turn = kr_perm_invert(order);
    if (source->preprocessing.channel_axis >= 0)
        source->preprocessing.channel_axis = source->turn.axes[source->preprocessing.channel_axis];
}

static kr_sample_source *find_sources(const kr_module *module, const kr_sample_options *options)
{
    kr_context *ctx = module->ctx;
    int count = module->input_names.count;
    kr_sample_source *sources = KR_NEW(&ctx->arena, kr_sample_source, count);
    for (int i = 0; i < count; i++) {
        const kr_value *input = module->main->parameters.items[i];
        kr_preprocessing preprocessing = options->preprocessing
                                             ? options->preprocessing[i]
                                             : (kr_preprocessing){input->dtype, .channel_axis = -1};
        sources[i] = (kr_sample_source){kr_printable(&ctx->arena, module->input_names.items[i]),
                                        kr_shape_text(module->dims, input->shape),
                                        preprocessing.dtype,
                                        input->shape,
                                        .turn = kr_perm_identity(kr_rank(input)),
                                        .preprocessing = preprocessing};
        if (kr_has_name(options->channels_last, module->input_names.items[i]))
            expect_channels_last(module, &sources[i]);
    }
    for (int i = 0; i < options->data.count; i++)
        assign_data(module, sources, options->data.items[i]);
    for (int i = 0; i < count; i++) {
        if (!sources[i].path && kr_is_required_state(module, false, i))
            continue;
        if (!sources[i].path)
            kr_fail(ctx, KR_BAD_USAGE,
                    "the input \"%s\" has no calibration data\nadd --calibration %s=DATA",
                    sources[i].name, sources[i].name);
        kr_find_sample_files(ctx, &sources[i]);
    }
    return sources;
}

static int count_samples(kr_context *ctx, kr_sample_source *source)
{
    kr_settle_channels(ctx, source);
    (source->has_images ? kr_count_image_rows : kr_count_array_rows)(ctx, source);
    const char *path = kr_printable(&ctx->arena, source->path);
    long long rows = source->row_count, batch = source->rows_per_sample;
    if (rows == 0)
        kr_fail(ctx, KR_INVALID_MODEL, "%s holds no samples", path);
    if (rows < batch)
        kr_fail(ctx, KR_INVALID_MODEL,
                "the input \"%s\" is %s, a batch of %lld, but %s has data for only %lld",
                source->name, source->wanted, batch, path, rows);
    if (rows / batch > INT_MAX)
        kr_fail(ctx, KR_UNSUPPORTED, "%s holds more than %d samples", path, INT_MAX);
    if (rows % batch)
        kr_notify(ctx,
                  "the input \"%s\" takes batches of %lld, which leaves %lld of the %lld "
                  "samples in %s unused",
                  source->name, batch, rows % batch, rows, path);
    return (int)(rows / batch);
}

kr_samples *kr_open_samples(const kr_module *module, const kr_sample_options *options)
{
    kr_context *ctx = module->ctx;
    kr_sample_source *sources = find_sources(module, options);
    const kr_channel_option **means =
        assign_numbers(module, sources, options->means, "calibration-mean");
    const kr_channel_option **scales =
        assign_numbers(module, sources, options->scales, "calibration-scale");

    kr_samples samples = {0, module->input_names.count, sources};
    const kr_sample_source *first = NULL;
    for (int i = 0; i < samples.source_count; i++) {
        if (!sources[i].path)
            continue;
        sources[i].mean = means[i];
        sources[i].scale = scales[i];
        kr_check_preprocessing(ctx, &sources[i], module->main->parameters.items[i]->dtype);
        int count = count_samples(ctx, &sources[i]);
        if (first && count != samples.count)
            kr_fail(
                ctx, KR_INVALID_MODEL,
                "the inputs have different numbers of samples: %d for \"%s\" and %d for \"%s\"\n"
                "give each input a value for every sample",
                samples.count, first->name, count, sources[i].name);
        first = first ? first : &sources[i];
        samples.count = count;
    }
    return KR_COPY(&ctx->arena, kr_samples, &samples, 1);
}

int kr_sample_count(const kr_samples *samples)
{
    return samples->count;
}

static kr_row read_row(kr_arena *arena, const kr_sample_source *source, int64_t row)
{
    const kr_sample_file *file = source->files.items;
    for (int count = source->files.count; count > 1; count -= count / 2)
        if (file[count / 2].first_row <= row)
            file += count / 2;
    return source->has_images ? kr_read_image_row(arena, source, file->path)
                              : kr_read_array_row(arena, source, file->path, row - file->first_row);
}

/* The rows of a sample, joined. It has the place of the first. */
static kr_row read_sample(kr_arena *arena, const kr_sample_source *source, int index)
{
    kr_arena scratch = {arena->ctx};
    kr_row sample = {0};
    kr_shape each = {0};
    unsigned char *bytes = NULL;
    for (int64_t i = 0, size = 0; i < source->rows_per_sample; i++) {
        kr_row row = read_row(&scratch, source, index * source->rows_per_sample + i);
        if (i == 0) {
            sample.place = row.place;
            each = row.values->shape;
            size = kr_static_count(each) * kr_dtype_size(source->dtype);
            bytes = kr_arena_reserve(arena, source->rows_per_sample, (size_t)size);
        }
        if (!kr_shape_equal(row.values->shape, each))
            kr_fail(arena->ctx, KR_INVALID_MODEL,
                    "%s is %s and %s is %s, so they cannot share a batch of the input \"%s\"\n"
                    "give them one size, or make the batch 1 with --shape",
                    kr_place_text(arena, sample.place), kr_sizes_text(arena, each),
                    kr_place_text(arena, row.place), kr_sizes_text(arena, row.values->shape),
                    source->name);
        kr_store_row(&scratch, source, row, i, bytes + i * size);
        kr_arena_clear(&scratch);
    }
    each.dims[0] *= source->rows_per_sample;
    sample.values = kr_constant_view(arena, source->dtype, each, bytes, NULL);
    return sample;
}

/* Axes that have one symbol must have one size. */
static void check_pair(kr_arena *arena, const kr_sample_source *a, kr_row x,
                       const kr_sample_source *b, kr_row y)
{
    for (int i = 0; i < a->shape.rank; i++)
        for (int j = 0; j < b->shape.rank; j++)
            if (a->shape.dims[i] == b->shape.dims[j] &&
                x.values->shape.dims[i] != y.values->shape.dims[j])
                kr_fail(arena->ctx, KR_INVALID_MODEL,
                        "%s is %s and %s is %s, but the inputs \"%s\" and \"%s\" are %s and %s\n"
                        "check that the files pair up in order of name",
                        kr_place_text(arena, x.place), kr_sizes_text(arena, x.values->shape),
                        kr_place_text(arena, y.place), kr_sizes_text(arena, y.values->shape),
                        a->name, b->name, a->wanted, b->wanted);
}

const kr_constant **kr_load_sample(kr_arena *arena, const kr_samples *samples, int index)
{
    const kr_sample_source *sources = samples->sources;
    kr_row *rows = KR_NEW(arena, kr_row, samples->source_count);
    const kr_constant **inputs = KR_NEW(arena, const kr_constant *, samples->source_count);
    for (int i = 0; i < samples->source_count; i++) {
        if (!sources[i].path) {
            inputs[i] = samples->states ? samples->states[index][i] : NULL;
            continue;
        }
        rows[i] = read_sample(arena, &sources[i], index);
        for (int j = 0; j < i; j++)
            if (sources[j].path)
                check_pair(arena, &sources[j], rows[j], &sources[i], rows[i]);
        inputs[i] =
            kr_constant_dense(arena, kr_constant_permute(arena, rows[i].values, sources[i].turn));
    }
    return inputs;
}

bool kr_is_carried(const kr_samples *samples, int input)
{
    return input < samples->source_count && !samples->sources[input].path;
}

kr_samples *kr_samples_with_states(kr_arena *arena, const kr_samples *samples,
                                   const kr_constant **const *states)
{
    kr_samples *copy = KR_COPY(arena, kr_samples, samples, 1);
    copy->states = states;
    return copy;
}

void kr_turn_samples(kr_samples *samples, int input, kr_perm perm)
{
    samples->sources[input].turn = kr_perm_compose(samples->sources[input].turn, perm);
}

bool kr_is_sample_file(const kr_samples *samples, const char *path)
{
    kr_entry wanted = kr_entry_at(path);
    for (int i = 0; !wanted.error && i < samples->source_count; i++)
        for (int j = 0; j < samples->sources[i].files.count; j++)
            if (kr_is_at(wanted.identity, samples->sources[i].files.items[j].path))
                return true;
    return false;
}
