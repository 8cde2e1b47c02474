/* A filter's tap that meets only padding multiplies zeros. On a small image with a wide dilation,
 * that is most of the work. */
#include "passes/simplify/match.h"
#include "passes/simplify/rules.h"

/* Taking the taps one by one pays if it saves this share of the products, and the layer is wide
 * enough for those to outweigh the copies. */
#define MIN_SAVING 0.4
enum { MIN_CHANNELS = 64, MAX_TAPS = 9 };

/* The steps of a window at which one tap is inside the data. */
typedef struct reach {
    int64_t first, count, source;
} reach;

static reach reach_of(const kr_node *conv, int spatial, int64_t tap)
{
    const kr_window *w = &conv->attrs.window;
    int axis = kr_spatial_axis(w, spatial);
    int64_t offset = tap * w->dilation[spatial] - w->before[spatial], stride = w->stride[spatial];
    int64_t first = kr_max64(0, -kr_floor_div64(offset, stride));
    int64_t last = kr_min64(kr_size(conv->outputs, axis) - 1,
                            kr_floor_div64(kr_size(conv->inputs[0], axis) - 1 - offset, stride));
    return (reach){first, kr_max64(0, last - first + 1), first * stride + offset};
}

static bool has_static_image(const kr_node *conv)
{
    return !kr_reads_symbols(conv) &&
           kr_shape_is_static(kr_shape_with(conv->inputs[0]->shape, 0, 1));
}

static kr_value *trim_idle_taps(kr_builder *b, const kr_node *node)
{
    if (!has_static_image(node) || !kr_owns_weights(node))
        return NULL;
    kr_conv_attrs conv = node->attrs.conv;
    kr_window *w = &conv.window;
    kr_value *filter = node->inputs[1];
    for (int i = 0; i < kr_rank(filter) - 2; i++) {
        int64_t first = 0, end = w->size[i];
        for (; first + 1 < end && w->before[i] >= w->dilation[i] && !reach_of(node, i, first).count;
             first++)
            w->before[i] -= w->dilation[i];
        for (;
             first + 1 < end && w->after[i] >= w->dilation[i] && !reach_of(node, i, end - 1).count;
             end--)
            w->after[i] -= w->dilation[i];
        if (end - first == w->size[i])
            continue;
        filter = kr_slice_axis(b, filter, kr_filter_spatial_axis(&conv, i), first, end - first, 1);
        w->dilation[i] = end - first == 1 ? 1 : w->dilation[i];
    }
    return filter == node->inputs[1]
               ? NULL
               : kr_conv(b, KR_OP_CONV, node->inputs[0], filter, node->inputs[2], conv);
}

static double useful_share(const kr_node *conv, int spatial)
{
    const kr_window *w = &conv->attrs.window;
    int64_t useful = 0;
    for (int64_t tap = 0; tap < w->size[spatial]; tap++)
        useful += reach_of(conv, spatial, tap).count;
    return (double)useful /
           (double)(w->size[spatial] * kr_size(conv->outputs, kr_spatial_axis(w, spatial)));
}

/* One tap as a pointwise convolution of the part that it reaches, padded to the whole result. */
static kr_value *apply_tap(kr_builder *b, const kr_node *node, const int64_t tap[2])
{
    kr_conv_attrs conv = node->attrs.conv;
    kr_value *x = node->inputs[0], *filter = node->inputs[1];
    kr_shape before = kr_shape_filled(4, 0), after = before;
    for (int i = 0; i < 2; i++) {
        int axis = kr_spatial_axis(&conv.window, i);
        reach r = reach_of(node, i, tap[i]);
        x = kr_slice_axis(b, x, axis, r.source, r.count, conv.window.stride[i]);
        filter = kr_slice_axis(b, filter, kr_filter_spatial_axis(&conv, i), tap[i], 1, 1);
        before.dims[axis] = r.first;
        after.dims[axis] = kr_size(node->outputs, axis) - r.first - r.count;
    }
    conv.window = kr_unit_window();
    conv.window.channels_last = node->attrs.window.channels_last;
    return kr_pad(b, kr_conv(b, KR_OP_CONV, x, filter, NULL, conv), before, after, KR_PAD_CONSTANT,
                  NULL);
}

/* Not for integer kernels, which would round each tap's result and each sum. */
static kr_value *sum_over_taps(kr_builder *b, const kr_node *node)
{
    const kr_conv_attrs *conv = &node->attrs.conv;
    const int64_t *size = conv->window.size;
    int channel_axis = kr_channel_axis(&conv->window, 4);
    if (b->module->rounding.is_calibrated || kr_rank(node->outputs) != 4 ||
        !has_static_image(node) || !kr_owns_weights(node) || conv->groups > 1 ||
        size[0] * size[1] == 1 || size[0] * size[1] > MAX_TAPS ||
        kr_min64(kr_size(node->inputs[0], channel_axis), kr_size(node->outputs, channel_axis)) <
            MIN_CHANNELS ||
        useful_share(node, 0) * useful_share(node, 1) > 1 - MIN_SAVING)
        return NULL;
    kr_value *sum = kr_along_axis(b, node->inputs[2], channel_axis, 4);
    for (int64_t row = 0; row < size[0]; row++)
        for (int64_t column = 0; column < size[1]; column++)
            if (reach_of(node, 0, row).count && reach_of(node, 1, column).count)
                sum = kr_add(b, sum, apply_tap(b, node, (int64_t[]){row, column}));
    return kr_broadcast(b, sum, node->outputs->shape);
}

const kr_rule kr_tap_rules[] = {
    KR_RULE(KR_OP_CONV, trim_idle_taps),
    KR_RULE(KR_OP_CONV, sum_over_taps),
    {0},
};
