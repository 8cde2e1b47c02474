/* conv and conv_transpose. They pair the same positions, samples and weights (eval/window.h), and
 * differ only in which of the two sides they sum into. */
#include <string.h>

#include "base/team.h"
#include "eval/window.h"
#include "ir/build.h"

/* Elements in a tile's patches: enough for the BLAS to reach its speed, and to stay in cache. */
enum { PATCH_BUDGET = 1 << 19 };

typedef struct convolution {
    kr_context *ctx;
    const kr_window *window;
    bool spreads; /* sums into the samples, as conv_transpose does */
    int rank, channel_axis;
    int64_t groups, taps;
    kr_array positions, samples;
    int64_t position_channels, sample_channels; /* of one group */

    /* A row for each channel of the positions. It holds the sample channels and the taps, in the
     * order that the data has its channels and spatial axes. */
    kr_array filter;
    int64_t channel_step, tap_step; /* along a row */

    kr_shape tile, grid; /* the positions in a whole tile, and the tiles */
} convolution;

static kr_array filter_rows(const kr_call *call, const convolution *c, kr_dtype dtype)
{
    const kr_conv_attrs *conv = &call->attrs->conv;
    kr_perm perm = {c->rank, {c->spreads ? conv->in_axis : conv->out_axis}};
    perm.axes[c->channel_axis] = c->spreads ? conv->out_axis : conv->in_axis;
    for (int spatial = 0; spatial < c->rank - 2; spatial++)
        perm.axes[kr_spatial_axis(c->window, spatial)] = kr_filter_spatial_axis(conv, spatial);
    kr_array rows = kr_array_permute(call->scratch, &call->inputs[1], perm);
    return kr_array_as(call->scratch, &rows, dtype);
}

/* ---- Directly, in float64 ---- */

static void add_products(double *totals, const double *x, const double *weights, kr_walk w)
{
    for (; w.length; kr_walk_next(&w))
        for (int64_t i = 0; i < w.length; i++)
            totals[w.offset[0] + i * w.step[0]] +=
                x[w.offset[1] + i * w.step[1]] * weights[w.offset[2] + i * w.step[2]];
}

/* The channel axis of the walk runs over the groups, so a depthwise filter takes one walk a tap. */
static void convolve_tap(const convolution *c, int64_t index)
{
    int axis = c->channel_axis;
    kr_box all = kr_whole_box(kr_shape_with(c->positions.shape, axis, c->groups));
    kr_tap tap = kr_find_tap(c->window, index, all, c->samples.shape);
    if (kr_shape_is_empty(tap.positions.extents))
        return;
    kr_strides position_strides = kr_strides_of(c->positions.shape);
    kr_strides sample_strides = kr_strides_of(c->samples.shape);
    double *positions =
        kr_array_at(&c->positions, kr_offset_of(tap.positions.first, &position_strides));
    double *samples = kr_array_at(&c->samples, kr_offset_of(tap.first_sample, &sample_strides));
    const double *weights = kr_array_at(&c->filter, index * c->tap_step);

    int64_t row_length = c->sample_channels * c->taps;
    kr_strides steps[] = {position_strides, kr_sample_steps(c->window, c->samples.shape), {{0}}};
    steps[0].of[axis] *= c->position_channels;
    steps[1].of[axis] *= c->sample_channels;
    steps[2].of[axis] = c->position_channels * row_length;
    const int64_t *operands[] = {steps[c->spreads].of, steps[!c->spreads].of, steps[2].of};
    kr_walk walk = kr_walk_rows(c->rank, tap.positions.extents.dims, 3, operands);

    for (int64_t p = 0; p < c->position_channels; p++)
        for (int64_t s = 0; s < c->sample_channels; s++) {
            double *sides[] = {positions + p * position_strides.of[axis],
                               samples + s * sample_strides.of[axis]};
            add_products(sides[c->spreads], sides[!c->spreads],
                         weights + p * row_length + s * c->channel_step, walk);
        }
}

/* ---- As matrix products, in float32 ---- */

static void add_strided(float *totals, const kr_strides *total_strides, const float *x,
                        const kr_strides *strides, kr_shape extents)
{
    const int64_t *both[] = {total_strides->of, strides->of};
    for (kr_walk w = kr_walk_rows(extents.rank, extents.dims, 2, both); w.length; kr_walk_next(&w))
        for (int64_t i = 0; i < w.length; i++)
            totals[w.offset[0] + i * w.step[0]] += x[w.offset[1] + i * w.step[1]];
}

static bool meets_padding(const convolution *c, kr_box tile)
{
    kr_tap first = kr_find_tap(c->window, 0, tile, c->samples.shape);
    kr_tap last = kr_find_tap(c->window, c->taps - 1, tile, c->samples.shape);
    return !kr_shape_equal(first.positions.extents, tile.extents) ||
           !kr_shape_equal(last.positions.extents, tile.extents);
}

/* Channels-last patches that miss the padding are one strided view, in which taps that are
 * neighbours join into longer runs. */
static void copy_whole_patches(const convolution *c, kr_box tile, float *patches)
{
    const kr_window *window = c->window;
    kr_strides strides = kr_strides_of(c->samples.shape);
    kr_strides view = kr_sample_steps(window, c->samples.shape);
    kr_shape shape = kr_shape_between(tile.extents, 0, c->channel_axis);
    for (int i = 0; i < c->rank - 2; i++) {
        view.of[shape.rank] = window->size[i] > 1 ? strides.of[1 + i] * window->dilation[i] : 0;
        shape.dims[shape.rank++] = window->size[i];
    }
    view.of[shape.rank] = 1;
    shape.dims[shape.rank++] = c->sample_channels;
    kr_shape first = kr_find_tap(c->window, 0, tile, c->samples.shape).first_sample;
    kr_fill_strided(&(kr_array){KR_F32, shape, patches},
                    kr_array_at(&c->samples, kr_offset_of(first, &strides)), &view);
}

/* Copies the samples under a tile's windows to the patches, or adds the patches to them. The
 * patches are laid out like the tile, with a filter's row in place of the channels. */
static void exchange_patches(const convolution *c, kr_box tile, int64_t group, float *patches)
{
    int axis = c->channel_axis;
    kr_shape shape = kr_shape_with(tile.extents, axis, c->sample_channels * c->taps);
    kr_strides strides = kr_strides_of(shape);
    int64_t tap_stride = strides.of[axis] * c->tap_step;
    strides.of[axis] *= c->channel_step;
    tile.first.dims[axis] = group * c->sample_channels;
    tile.extents.dims[axis] = c->sample_channels;
    bool is_padded = meets_padding(c, tile);
    if (!c->spreads && c->window->channels_last && !is_padded) {
        copy_whole_patches(c, tile, patches);
        return;
    }
    if (!c->spreads && is_padded)
        memset(patches, 0, (size_t)kr_static_count(shape) * sizeof(float));

    kr_strides sample_strides = kr_strides_of(c->samples.shape);
    kr_strides steps = kr_sample_steps(c->window, c->samples.shape);
    for (int64_t i = 0; i < c->taps; i++) {
        kr_tap tap = kr_find_tap(c->window, i, tile, c->samples.shape);
        kr_shape extents = tap.positions.extents;
        if (kr_shape_is_empty(extents))
            continue;
        int64_t within =
            kr_offset_of(tap.positions.first, &strides) - kr_offset_of(tile.first, &strides);
        float *patch = patches + i * tap_stride + within;
        float *samples = kr_array_at(&c->samples, kr_offset_of(tap.first_sample, &sample_strides));
        if (c->spreads)
            add_strided(samples, &steps, patch, &strides, extents);
        else
            kr_strided_copy(patch, strides.of, samples, steps.of, c->rank, extents.dims,
                            sizeof(float));
    }
}

/* Some channels at some consecutive positions of an image, with a row for each channel. */
static kr_matrix channel_rows(const convolution *c, const kr_array *image, kr_box tile,
                              int64_t group, int64_t channels)
{
    kr_shape shape = image->shape;
    kr_strides strides = kr_strides_of(shape);
    int64_t first =
        kr_offset_of(kr_shape_with(tile.first, c->channel_axis, group * channels), &strides);
    int64_t pitch = c->window->channels_last ? shape.dims[c->channel_axis]
                                             : kr_static_count(kr_shape_between(shape, 2, c->rank));
    return (kr_matrix){kr_array_at(image, first), channels, kr_static_count(tile.extents), pitch,
                       c->window->channels_last};
}

/* Without patches, the samples themselves are the columns. */
static void convolve_tile(const convolution *c, kr_box tile, int64_t group, float *patches)
{
    int64_t row_length = c->sample_channels * c->taps;
    kr_array patched = {KR_F32, kr_shape_with(tile.extents, c->channel_axis, row_length), patches};
    kr_matrix columns = patches
                            ? channel_rows(c, &patched, kr_whole_box(tile.extents), 0, row_length)
                            : channel_rows(c, &c->samples, tile, group, row_length);
    kr_matrix positions = channel_rows(c, &c->positions, tile, group, c->position_channels);
    kr_matrix filter = {kr_array_at(&c->filter, group * c->position_channels * row_length),
                        c->position_channels, row_length, row_length};
    if (c->spreads)
        kr_multiply(c->ctx, columns, kr_matrix_transpose(filter), positions, !patches);
    if (patches)
        exchange_patches(c, tile, group, patches);
    if (!c->spreads)
        kr_multiply(c->ctx, positions, filter, columns, true);
}

/* Whether each position has just the sample in its own place. */
static bool is_pointwise(const convolution *c)
{
    for (int spatial = 0; spatial < c->rank - 2; spatial++) {
        int axis = kr_spatial_axis(c->window, spatial);
        if (c->window->stride[spatial] != 1 || c->window->before[spatial] != 0 ||
            c->positions.shape.dims[axis] != c->samples.shape.dims[axis])
            return false;
    }
    return c->taps == 1;
}

static void convolve_tiles(kr_context *ctx, void *argument, int64_t first, int64_t end)
{
    convolution c = *(const convolution *)argument;
    c.ctx = ctx;
    kr_shape shape = kr_shape_with(c.positions.shape, c.channel_axis, 1);
    size_t size = (size_t)(kr_static_count(c.tile) * c.sample_channels * c.taps) * sizeof(float);
    float *patches = is_pointwise(&c) ? NULL : kr_heap_alloc(ctx, size);
    for (int64_t index = first; index < end; index++) {
        kr_box tile = {kr_index_at(c.grid, index), c.tile};
        for (int axis = 0; axis < c.rank; axis++) {
            tile.first.dims[axis] *= c.tile.dims[axis];
            tile.extents.dims[axis] =
                kr_min64(c.tile.dims[axis], shape.dims[axis] - tile.first.dims[axis]);
        }
        for (int64_t group = 0; group < c.groups; group++)
            convolve_tile(&c, tile, group, patches);
    }
    kr_heap_free(ctx, patches);
}

/* Tiles are whole along the later spatial axes, so that their positions are consecutive. Those of
 * a conv_transpose add into the same samples, so one thread does them all. */
static void convolve_in_tiles(convolution *c)
{
    kr_shape shape = c->grid = kr_shape_with(c->positions.shape, c->channel_axis, 1);
    c->tile = kr_shape_filled(c->rank, 1);
    int64_t row_length = c->sample_channels * c->taps, room = PATCH_BUDGET / row_length;
    for (int spatial = c->rank - 3; spatial >= 0 && room > 0; spatial--) {
        int axis = kr_spatial_axis(c->window, spatial);
        c->grid.dims[axis] = (shape.dims[axis] - 1) / room + 1;
        c->tile.dims[axis] = (shape.dims[axis] - 1) / c->grid.dims[axis] + 1;
        room /= shape.dims[axis];
    }
    int64_t count = kr_static_count(c->grid);
    int64_t grain = KR_SHARED_PRODUCTS / kr_array_count(&c->filter) / kr_static_count(c->tile) + 1;
    kr_share_work(c->ctx, count, c->spreads ? count : grain, convolve_tiles, c);
}

/* All but the tensors. */
static convolution describe(const kr_call *call)
{
    const kr_conv_attrs *conv = &call->attrs->conv;
    convolution c = {call->ctx, &conv->window, call->op == KR_OP_CONV_TRANSPOSE,
                     call->inputs->shape.rank, .groups = conv->groups};
    c.channel_axis = kr_channel_axis(c.window, c.rank);
    c.taps = kr_tap_count(c.ctx, c.window, c.rank);
    const kr_array *sides[] = {call->outputs, call->inputs};
    c.position_channels = sides[c.spreads]->shape.dims[c.channel_axis] / c.groups;
    c.sample_channels = sides[!c.spreads]->shape.dims[c.channel_axis] / c.groups;
    c.channel_step = c.window->channels_last ? 1 : c.taps;
    c.tap_step = c.window->channels_last ? c.sample_channels : 1;
    return c;
}

void kr_eval_conv(const kr_call *call)
{
    if (kr_slide_depthwise(call))
        return;
    convolution c = describe(call);
    bool depthwise = c.groups > 1 && kr_min64(c.position_channels, c.sample_channels) == 1;
    kr_dtype dtype = depthwise || call->outputs->dtype == KR_F64 ? KR_F64 : KR_F32;
    kr_array x = kr_array_as(call->scratch, &call->inputs[0], dtype);
    kr_array y = kr_stage_output(call->scratch, call->outputs, dtype);
    c.positions = c.spreads ? x : y;
    c.samples = c.spreads ? y : x;
    c.filter = filter_rows(call, &c, dtype);

    kr_strides along_channels = {0};
    along_channels.of[c.channel_axis] = 1;
    kr_fill_strided(&y, kr_array_as(call->scratch, &call->inputs[2], dtype).bytes, &along_channels);
    if (dtype == KR_F32 && kr_array_count(&x) > 0)
        convolve_in_tiles(&c);
    else if (kr_array_count(&x) > 0)
        for (int64_t tap = 0; tap < c.taps; tap++)
            convolve_tap(&c, tap);
    kr_deliver_output(call->outputs, &y);
}
