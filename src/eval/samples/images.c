/* Rows from images: one from each, with the input's channels and size. */
#include "eval/image.h"
#include "eval/kernel.h"
#include "eval/samples/source.h"

/* Without one, the input is a single image. */
static bool has_batch_axis(const kr_sample_source *source)
{
    return source->shape.rank == 4 || source->channel_axis < 0;
}

/* Those who copy a training script's numbers often have them for pixels from 0 to 1. */
static void tell_pixel_range(kr_context *ctx, const kr_sample_source *source)
{
    bool is_normalized =
        source->mean || source->scale || source->preprocessing.mean || source->preprocessing.scale;
    if (!is_normalized && kr_is_float(source->dtype))
        kr_notify(ctx,
                  "the input \"%s\" gets pixels from 0 to 255; if the model wants them normalized, "
                  "give --calibration-mean and --calibration-scale",
                  source->name);
    bool is_raw = !source->mean && !source->scale;
    double mean = kr_number_for(is_raw ? source->preprocessing.mean : source->mean, 0, 0);
    double scale = kr_number_for(is_raw ? source->preprocessing.scale : source->scale, 0, 1);
    if ((mean > 0 && mean < 1) || (scale > 0 && scale < 1))
        kr_notify(ctx,
                  "the input \"%s\" gets (pixel - %g) / %g, which runs from %g to %g as pixels run "
                  "from 0 to 255; multiply a mean and a scale that are for 0 to 1 by 255",
                  source->name, mean, scale, (0 - mean) / scale, (255 - mean) / scale);
}

void kr_count_image_rows(kr_context *ctx, kr_sample_source *source)
{
    if (kr_shape_is_empty(source->shape))
        kr_fail(ctx, KR_BAD_USAGE, "the input \"%s\" is %s, which has no room for an image",
                source->name, source->wanted);
    kr_dim batch = has_batch_axis(source) ? source->shape.dims[0] : 1;
    source->rows_per_sample = kr_is_static(batch) ? batch : 1;
    source->row_count = source->files.count;
    for (int i = 0; i < source->files.count; i++)
        source->files.items[i].first_row = i;
    tell_pixel_range(ctx, source);
    if (source->preprocessing.reverses)
        kr_notify(ctx,
                  "the input \"%s\" is fed images as RGB, which --reverse-channels makes BGR; if "
                  "it will be fed BGR, calibrate with arrays in that order",
                  source->name);
}

/* With the weights of ITU-R BT.601, which leave a grey image as it is. */
static const kr_constant *grey_of(kr_arena *arena, const kr_constant *image)
{
    kr_shape shape = kr_shape_with(image->shape, 2, 1);
    int64_t count = kr_static_count(shape);
    const unsigned char *pixel = kr_constant_dense(arena, image)->bytes;
    unsigned char *grey = kr_arena_reserve(arena, count, 1);
    for (int64_t i = 0; i < count; i++, pixel += KR_IMAGE_CHANNELS)
        grey[i] = (299 * pixel[KR_RED] + 587 * pixel[KR_GREEN] + 114 * pixel[KR_BLUE] + 500) / 1000;
    return kr_constant_view(arena, KR_U8, shape, grey, NULL);
}

/* The kernel works in float64, so a photograph goes through it one channel at a time. */
static void resize_channel(kr_context *ctx, const kr_constant *image, int channel, kr_array *to)
{
    kr_arena scratch = {ctx};
    kr_array from = kr_array_of(&scratch, kr_constant_slice(&scratch, image, 2, channel, 1, 1));
    from.shape = kr_shape_between(from.shape, 0, 2);
    kr_attrs attrs = {.resize = {.filter = KR_LINEAR,
                                 .grid = KR_GRID_HALF_PIXEL,
                                 .antialias = true,
                                 .exclude_outside = true,
                                 .size = to->shape}};
    for (int axis = 0; axis < 2; axis++)
        if (from.shape.dims[axis] != to->shape.dims[axis])
            attrs.resize.axes |= KR_AXIS(axis);
    kr_eval_resize(&(kr_call){ctx, &scratch, KR_OP_RESIZE, &attrs, 1, 1, &from, to});
    kr_arena_clear(&scratch);
}

kr_row kr_read_image_row(kr_arena *arena, const kr_sample_source *source, const char *path)
{
    const kr_constant *image = kr_read_image(arena, path);
    int64_t channels = kr_channel_count(source);
    if (channels == 1)
        image = grey_of(arena, image);

    bool is_last = source->channel_axis == source->shape.rank - 1;
    int height_axis = source->shape.rank - 2 - is_last;
    kr_array plane = {KR_F64, kr_shape_between(source->shape, height_axis, height_axis + 2)};
    for (int axis = 0; axis < 2; axis++)
        if (!kr_is_static(plane.shape.dims[axis]))
            plane.shape.dims[axis] = image->shape.dims[axis];
    int64_t area = kr_array_count(&plane);
    double *planes = kr_arena_reserve(arena, channels * area, sizeof(double));
    for (int channel = 0; channel < channels; channel++) {
        plane.bytes = planes + channel * area;
        resize_channel(arena->ctx, image, channel, &plane);
    }

    kr_shape shape = kr_shape_insert(arena->ctx, plane.shape, 0, channels);
    image = kr_constant_view(arena, KR_F64, shape, planes, NULL);
    if (is_last)
        image = kr_constant_permute(arena, image, KR_PERM(1, 2, 0));
    if (source->shape.rank == 4)
        image = kr_constant_reshape(arena, image, kr_shape_insert(arena->ctx, image->shape, 0, 1));
    return (kr_row){image, {path, -1}};
}
