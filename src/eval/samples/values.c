/* From the numbers in a file to those that the input takes. */
#include <math.h>

#include "eval/samples/source.h"

const char *kr_place_text(kr_arena *arena, kr_place place)
{
    const char *path = kr_printable(arena, place.path);
    return place.index < 0 ? path
                           : kr_format(arena, "sample %lld of %s", (long long)place.index, path);
}

const char *kr_sizes_text(kr_arena *arena, kr_shape shape)
{
    return kr_shape_text(&(kr_dims){arena->ctx}, shape);
}

static bool could_be_channels(kr_dim size)
{
    return size == 1 || size == 3 || size == 4;
}

/* An input of rank 3 is one image, or else a batch of grey ones, which has no such axis. */
static int find_channel_axis(kr_context *ctx, const kr_sample_source *source)
{
    kr_shape shape = source->shape;
    if (shape.rank != 3 && shape.rank != 4)
        kr_fail(ctx, KR_BAD_USAGE,
                "the input \"%s\" is %s, which is not the shape of an image\n"
                "give it .npy files that hold the very values it takes",
                source->name, source->wanted);
    int first = shape.rank - 3, last = shape.rank - 1;
    bool is_first = could_be_channels(shape.dims[first]);
    bool is_last = could_be_channels(shape.dims[last]);
    if (is_first != is_last)
        return is_first ? first : last;
    if (is_first &&
        (source->preprocessing.channel_axis == first || source->preprocessing.channel_axis == last))
        return source->preprocessing.channel_axis;
    if (is_first || shape.rank == 4)
        kr_fail(
            ctx, KR_BAD_USAGE,
            "the input \"%s\" is %s, where %s axis %d %s axis %d could hold 1, 3 or 4 channels\n"
            "fix its sizes with --shape, or give it .npy files that hold the very values it takes",
            source->name, source->wanted, is_first ? "both" : "neither", first,
            is_first ? "and" : "nor", last);
    return -1;
}

int64_t kr_channel_count(const kr_sample_source *source)
{
    return source->channel_axis < 0 ? 1 : source->shape.dims[source->channel_axis];
}

static bool is_by_channel(const kr_channel_option *option)
{
    return option && option->count > 1;
}

static void check_count(kr_context *ctx, const kr_sample_source *source,
                        const kr_channel_option *option, const char *flag)
{
    int channels = (int)kr_channel_count(source);
    if (is_by_channel(option) && option->count != channels)
        kr_fail(ctx, KR_BAD_USAGE,
                "--%s has %d numbers, but the input \"%s\" is %s, with %d channel%s\n"
                "give one number, or one for each channel",
                flag, option->count, source->name, source->wanted, channels,
                channels == 1 ? "" : "s");
}

/* Of a mean or a scale that says where its channels are; otherwise -1. */
static int stated_axis(const kr_sample_source *source)
{
    const kr_channel_option *option = is_by_channel(source->mean) ? source->mean : source->scale;
    return is_by_channel(option) && option->axis ? source->shape.rank + option->axis : -1;
}

void kr_settle_channels(kr_context *ctx, kr_sample_source *source)
{
    bool needed = source->has_images || is_by_channel(source->mean) || is_by_channel(source->scale);
    source->channel_axis = stated_axis(source);
    if (needed && source->channel_axis < 0)
        source->channel_axis = find_channel_axis(ctx, source);
    check_count(ctx, source, source->mean, "calibration-mean");
    check_count(ctx, source, source->scale, "calibration-scale");
}

static void refuse_pair(kr_context *ctx, const kr_sample_source *source, const char *flag,
                        const char *conflict)
{
    kr_fail(ctx, KR_BAD_USAGE,
            "--%s and %s for the input \"%s\"\n"
            "drop --%s: calibration data are what the converted model is fed",
            flag, conflict, source->name, flag);
}

void kr_check_preprocessing(kr_context *ctx, const kr_sample_source *source, kr_dtype original)
{
    kr_preprocessing preprocessing = source->preprocessing;
    if (source->mean && preprocessing.mean)
        refuse_pair(ctx, source, "calibration-mean", "--mean would each subtract a mean");
    if (source->scale && preprocessing.scale &&
        source->scale->values[0] == preprocessing.scale->values[0])
        refuse_pair(ctx, source, "calibration-scale", "--scale would each divide by that scale");
    if (source->scale && kr_is_float(original) && !kr_is_float(preprocessing.dtype))
        refuse_pair(ctx, source, "calibration-scale",
                    "--input-type would leave only a few whole numbers");
}

static void normalize(const kr_sample_source *source, kr_shape shape, int64_t position,
                      double *values)
{
    int64_t count = kr_static_count(shape);
    int64_t run = kr_static_count(kr_shape_between(shape, source->channel_axis + 1, shape.rank));
    int64_t channel = source->channel_axis == 0 ? position : 0; /* a row may be one channel */
    for (int64_t start = 0; start < count; start += run, channel++) {
        double mean = kr_number_for(source->mean, channel, 0);
        double scale = kr_number_for(source->scale, channel, 1);
        for (int64_t i = start; i < start + run; i++)
            values[i] = (values[i] - mean) / scale;
    }
}

static void check_values(kr_arena *arena, const kr_sample_source *source, kr_place place,
                         const double *values, int64_t count)
{
    bool is_float = kr_is_float(source->dtype);
    double high = is_float ? kr_greatest_finite(source->dtype) : kr_dtype_highest(source->dtype);
    double low = is_float ? -high : kr_dtype_lowest(source->dtype);
    for (int64_t i = 0; i < count; i++) {
        double value = values[i];
        if (value >= low && value <= high && (is_float || value == floor(value)))
            continue;
        if (!isfinite(value))
            kr_fail(arena->ctx, KR_INVALID_MODEL,
                    "%s holds %s\nremove that sample: ranges come from finite values",
                    kr_place_text(arena, place), isnan(value) ? "NaN" : "an infinity");
        kr_fail(arena->ctx, KR_INVALID_MODEL, "%s gives %.15g, but the input \"%s\" is %s",
                kr_place_text(arena, place), value, source->name, kr_dtype_name(source->dtype));
    }
}

void kr_store_row(kr_arena *arena, const kr_sample_source *source, kr_row row, int64_t position,
                  void *to)
{
    const kr_constant *found = kr_constant_dense(arena, row.values);
    int64_t count = kr_static_count(found->shape);
    double *values = kr_arena_reserve(arena, count, sizeof(double));
    kr_load_reals(values, found->dtype, found->bytes, 1, count);
    bool is_changed = source->mean || source->scale || source->has_images;
    if (is_changed)
        normalize(source, found->shape, position, values);
    for (int64_t i = 0; source->has_images && !kr_is_float(source->dtype) && i < count; i++)
        values[i] = nearbyint(values[i]);
    check_values(arena, source, row.place, values, count);
    if (is_changed)
        kr_store_reals(to, source->dtype, values, count);
    else /* a double would round the largest integers */
        kr_convert_elements(to, source->dtype, found->bytes, found->dtype, count);
}
