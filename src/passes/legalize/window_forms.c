/* The padding, dilation and grouping that a target's channels-last windows lack. */
#include "passes/legalize/windows.h"

const char kr_lacks_padding[] = "it cannot pad in this way";

static bool objects_to_padding(kr_builder *b, const kr_node *node, kr_demand demand)
{
    return demand.objection.form == kr_lacks_padding ||
           kr_classify_padding(b->dims, node) == KR_PADDING_OTHER;
}

static kr_value *pad_then_convolve(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (!objects_to_padding(b, node, demand))
        return NULL;
    kr_window window = node->attrs.window;
    kr_value *x = kr_pad_for_window(b, node->inputs[0], &window, 0);
    return kr_rewindow(b, node, x, window);
}

static bool is_dilated(const kr_window *window)
{
    return window->dilation[0] != 1 || window->dilation[1] != 1 || window->dilation[2] != 1;
}

/* A value that no maximum prefers. Zero is the cheapest to pad with, and will do after a ReLU. */
static double losing_value(const kr_value *x)
{
    while (x->node->op == KR_OP_TRANSPOSE || x->node->op == KR_OP_RESHAPE)
        x = x->node->inputs[0];
    const kr_node *clamp = kr_producer_if(x, KR_OP_CLAMP);
    bool is_positive = clamp && clamp->attrs.bounds.low >= 0 && clamp->attrs.bounds.high >= 0;
    return is_positive ? 0 : kr_dtype_lowest(x->dtype);
}

/* The maximum or the mean of an unpadded window's taps, axis by axis. */
static kr_value *pool_by_slices(kr_builder *b, const kr_node *node, kr_value *x,
                                const kr_window *window)
{
    bool is_max = node->op == KR_OP_MAX_POOL;
    for (int i = 0; i < kr_rank(x) - 2; i++) {
        int axis = kr_spatial_axis(window, i);
        kr_value *total =
            kr_slice_axis(b, x, axis, 0, kr_size(node->outputs, axis), window->stride[i]);
        for (int64_t tap = 1; tap < window->size[i]; tap++) {
            kr_value *slice = kr_slice_axis(b, x, axis, tap * window->dilation[i],
                                            kr_size(node->outputs, axis), window->stride[i]);
            total = kr_binary(b, is_max ? KR_OP_MAX : KR_OP_ADD, total, slice);
        }
        x = is_max ? total : kr_binary_scalar(b, KR_OP_DIV, total, (double)window->size[i]);
    }
    return x;
}

static kr_value *pool_padded(kr_builder *b, const kr_node *node, kr_value *x, double fill,
                             bool by_slices)
{
    kr_window window = node->attrs.window;
    x = kr_pad_for_window(b, x, &window, fill);
    return by_slices ? pool_by_slices(b, node, x, &window) : kr_rewindow(b, node, x, window);
}

/* An average over added zeros is divided by the share of each window that is not padding. */
static kr_value *pad_then_pool(kr_builder *b, const kr_node *node, kr_demand demand)
{
    kr_value *x = node->inputs[0];
    kr_padding padding = kr_classify_padding(b->dims, node);
    bool by_slices = is_dilated(&node->attrs.window) || demand.objection.kind == KR_LACKS_DTYPE;
    if (!by_slices && !objects_to_padding(b, node, demand))
        return NULL;
    if (node->op == KR_OP_MAX_POOL)
        return pool_padded(b, node, x, losing_value(x), by_slices);

    kr_value *average = pool_padded(b, node, x, 0, by_slices);
    if (padding == KR_PADDING_VALID)
        return average;
    kr_shape image = kr_shape_with(x->shape, 0, 1);
    image.dims[kr_channel_axis(&node->attrs.window, image.rank)] = 1;
    kr_value *ones = kr_full(b, x->dtype, image, 1);
    kr_value *share = pool_padded(b, node, ones, 0, by_slices);
    if (by_slices) /* a dilated window may miss the whole input, and then gives 0 */
        share = kr_binary_scalar(b, KR_OP_MAX, share, 0x1p-14);
    return kr_div(b, average, share);
}

/* Pads with zeros where an amount is positive, and cuts where it is negative. */
static kr_value *resize_margins(kr_builder *b, kr_value *x, int axis, kr_dim before, kr_dim after)
{
    kr_dims *dims = b->dims;
    kr_shape none = kr_shape_filled(kr_rank(x), 0);
    kr_dim size = kr_dim_add(dims, kr_size(x, axis), kr_dim_add(dims, before, after));
    x = kr_pad(b, x, kr_shape_with(none, axis, kr_dim_max(dims, before, 0)),
               kr_shape_with(none, axis, kr_dim_max(dims, after, 0)), KR_PAD_CONSTANT, NULL);
    return kr_slice_axis(b, x, axis, kr_dim_max(dims, kr_dim_sub(dims, 0, before), 0), size, 1);
}

/* Computes the uncut result, and cuts it. */
static kr_value *spread_then_cut(kr_builder *b, const kr_node *node, kr_demand demand)
{
    kr_window window = node->attrs.window;
    if (kr_rank(node->outputs) != 4 || node->attrs.conv.groups > 1 || is_dilated(&window) ||
        !objects_to_padding(b, node, demand))
        return NULL;
    for (int i = 0; i < 2; i++) {
        if (!kr_dim_at_most(b->dims, 0, window.before[i]) || !kr_is_static(window.after[i]) ||
            window.after[i] <= -window.stride[i])
            return NULL;
        window.before[i] = 0;
        window.after[i] = kr_min64(window.after[i], 0);
    }
    kr_value *y = kr_rewindow(b, node, node->inputs[0], window);
    for (int i = 0; i < 2; i++) {
        int axis = kr_spatial_axis(&window, i);
        y = kr_slice_axis(b, y, axis, node->attrs.window.before[i], kr_size(node->outputs, axis),
                          1);
    }
    return y;
}

/* Puts stride - 1 zeros after each element of an axis. */
static kr_value *interleave_zeros(kr_builder *b, kr_value *x, int axis, int64_t stride)
{
    kr_shape spread = kr_shape_with(x->shape, axis, kr_dim_mul(b->dims, kr_size(x, axis), stride));
    x = kr_merge_axes(b, kr_merge_axes(b, x, axis + 1, kr_rank(x)), 0, axis + 1);
    x = kr_pad(b, kr_unsqueeze(b, x, 1), KR_SHAPE(0, 0, 0), KR_SHAPE(0, stride - 1, 0),
               KR_PAD_CONSTANT, NULL);
    return kr_reshape(b, x, spread);
}

/* A transposed convolution is a plain one, with the filter reversed, over data spread with zeros.
 */
static kr_value *spread_then_convolve(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    int last = kr_rank(x) - 1;
    int64_t groups = node->attrs.conv.groups;
    kr_window window = node->attrs.window;
    for (int i = 0; i < last - 1; i++) {
        int axis = kr_spatial_axis(&window, i);
        int64_t span = kr_window_span(b->ctx, &window, i);
        x = interleave_zeros(b, x, axis, window.stride[i]);
        x = resize_margins(b, x, axis, kr_dim_sub(b->dims, span - 1, window.before[i]),
                           kr_dim_sub(b->dims, span - window.stride[i], window.after[i]));
        window.stride[i] = 1;
        window.before[i] = window.after[i] = 0;
    }
    kr_value *filter = kr_reverse(b, kr_filter_inputs_last(b, node), kr_axes_between(1, last));
    filter = kr_split_axis(b, filter, last, KR_SHAPE(groups, kr_size(filter, last) / groups));
    filter = kr_merge_axes(b, kr_move_axis(b, filter, last, 0), 0, 2);
    return kr_conv(b, KR_OP_CONV, x, filter, node->inputs[2],
                   (kr_conv_attrs){window, groups, 0, last});
}

const kr_lowering kr_window_forms_lowerings[] = {
    KR_LOWERING("pad before a convolution", KR_OP_CONV, KR_LACKS_FORM, pad_then_convolve),
    KR_LOWERING("spell out a pool", KR_OP_MAX_POOL, KR_LACKS_FORM | KR_LACKS_DTYPE, pad_then_pool),
    KR_LOWERING("spell out a pool", KR_OP_AVERAGE_POOL, KR_LACKS_FORM, pad_then_pool),
    KR_LOWERING("cut a transposed convolution", KR_OP_CONV_TRANSPOSE, KR_LACKS_FORM,
                spread_then_cut),
    KR_LOWERING("spell out a transposed convolution", KR_OP_CONV_TRANSPOSE, KR_LACKS_FORM,
                spread_then_convolve),
    {0},
};
