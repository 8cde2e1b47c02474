/* Brings convolution and pooling to two spatial axes, channels-last. */
#include "passes/legalize/windows.h"

static bool is_transposed_same(kr_dims *dims, const kr_window *w, int i)
{
    int64_t excess = kr_window_span(dims->ctx, w, i) - w->stride[i];
    return excess >= 0 && w->before[i] == excess / 2 && w->after[i] == excess - excess / 2;
}

static bool is_transposed_valid(const kr_window *w, int i)
{
    return w->before[i] == 0 && kr_is_static(w->after[i]) && w->after[i] <= 0 &&
           w->after[i] > -w->stride[i];
}

kr_padding kr_classify_padding(kr_dims *dims, const kr_node *node)
{
    const kr_window *w = &node->attrs.window;
    bool valid = true, same = true;
    for (int i = 0; i < kr_rank(node->outputs) - 2; i++) {
        if (node->op == KR_OP_CONV_TRANSPOSE) {
            valid &= is_transposed_valid(w, i);
            same &= is_transposed_same(dims, w, i);
            continue;
        }
        /* Trailing padding shows only in the number of steps. */
        kr_dim size = kr_size(node->inputs[0], kr_spatial_axis(w, i));
        kr_dim steps = kr_size(node->outputs, kr_spatial_axis(w, i));
        kr_dim room = kr_dim_sub(dims, size, kr_window_span(dims->ctx, w, i));
        kr_dim unpadded_steps = kr_dim_add(dims, kr_dim_floor_div(dims, room, w->stride[i]), 1);
        valid &= w->before[i] == 0 && (w->after[i] == 0 || steps == unpadded_steps);
        kr_dim most = kr_window_span(dims->ctx, w, i) - 1;
        kr_dim total = most < 2 ? most : kr_same_padding(dims, w, i, size);
        same &= steps == kr_dim_ceil_div(dims, size, w->stride[i]) &&
                w->before[i] == kr_dim_floor_div(dims, total, 2);
    }
    return valid ? KR_PADDING_VALID : same ? KR_PADDING_SAME : KR_PADDING_OTHER;
}

bool kr_is_depthwise(const kr_node *conv)
{
    const kr_conv_attrs *attrs = &conv->attrs.conv;
    return conv->op == KR_OP_CONV && attrs->groups > 1 &&
           kr_size(conv->inputs[1], attrs->in_axis) == 1;
}

static bool is_pool(const kr_node *node)
{
    return node->op == KR_OP_MAX_POOL || node->op == KR_OP_AVERAGE_POOL;
}

kr_value *kr_rewindow(kr_builder *b, const kr_node *node, kr_value *x, kr_window window)
{
    if (is_pool(node))
        return kr_pool(b, node->op, x, window);
    kr_conv_attrs conv = node->attrs.conv;
    conv.window = window;
    return kr_conv(b, node->op, x, node->inputs[1], node->inputs[2], conv);
}

kr_value *kr_pad_for_window(kr_builder *b, kr_value *x, kr_window *window, double fill)
{
    kr_shape before = kr_shape_filled(kr_rank(x), 0), after = before;
    for (int i = 0; i < kr_rank(x) - 2; i++) {
        before.dims[kr_spatial_axis(window, i)] = window->before[i];
        after.dims[kr_spatial_axis(window, i)] = window->after[i];
        window->before[i] = window->after[i] = 0;
    }
    return kr_pad(b, x, before, after, KR_PAD_CONSTANT, kr_scalar(b, x->dtype, fill));
}

const char kr_channels_are_last[] = "its channels are last";

static kr_value *to_channels_first(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (demand.objection.form != kr_channels_are_last)
        return NULL;
    kr_window window = node->attrs.window;
    int last = kr_rank(node->outputs) - 1;
    window.channels_last = false;
    kr_value *x = kr_move_axis(b, node->inputs[0], last, 1);
    return kr_move_axis(b, kr_rewindow(b, node, x, window), 1, last);
}

static kr_value *to_channels_last(kr_builder *b, const kr_node *node, kr_demand demand)
{
    kr_window window = node->attrs.window;
    if (window.channels_last || !demand.target->has_channels_last)
        return NULL;
    int last = kr_rank(node->outputs) - 1;
    window.channels_last = true;
    kr_value *x = kr_move_axis(b, node->inputs[0], 1, last);
    return kr_move_axis(b, kr_rewindow(b, node, x, window), last, 1);
}

/* A channels-last window of two of another's axes; -1 stands for an axis that is left alone. */
static kr_window plane_of(const kr_window *window, int rows, int columns)
{
    kr_window plane = kr_unit_window();
    plane.channels_last = true;
    for (int i = 0; i < 2; i++) {
        int from = i == 0 ? rows : columns;
        if (from < 0)
            continue;
        plane.size[i] = window->size[from];
        plane.stride[i] = window->stride[from];
        plane.dilation[i] = window->dilation[from];
        plane.before[i] = window->before[from];
        plane.after[i] = window->after[from];
    }
    return plane;
}

kr_value *kr_filter_inputs_last(kr_builder *b, const kr_node *node)
{
    kr_perm perm = kr_inputs_last_order(&node->attrs.conv, kr_rank(node->outputs));
    return kr_transpose(b, node->inputs[1], perm);
}

static kr_value *order_filter(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (demand.objection.form != kr_wrong_filter_order)
        return NULL;
    const kr_conv_attrs *old = &node->attrs.conv;
    kr_conv_attrs conv = kr_with_filter_order(demand.target, node);
    kr_perm perm = {kr_rank(node->outputs)};
    perm.axes[conv.out_axis] = old->out_axis;
    perm.axes[conv.in_axis] = old->in_axis;
    for (int i = 0; i < perm.rank - 2; i++)
        perm.axes[kr_filter_spatial_axis(&conv, i)] = kr_filter_spatial_axis(old, i);
    kr_value *filter = kr_transpose(b, node->inputs[1], perm);
    return kr_conv(b, node->op, node->inputs[0], filter, node->inputs[2], conv);
}

static kr_value *line_as_plane(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (kr_rank(node->outputs) != 3 || !demand.target->has_channels_last)
        return NULL;
    kr_window plane = plane_of(&node->attrs.window, -1, 0);
    kr_value *x = kr_unsqueeze(b, node->inputs[0], 1);
    if (is_pool(node))
        return kr_squeeze(b, kr_pool(b, node->op, x, plane), KR_AXIS(1));
    kr_value *filter = kr_unsqueeze(b, kr_filter_inputs_last(b, node), 1);
    kr_conv_attrs conv = {plane, node->attrs.conv.groups, 0, 3};
    return kr_squeeze(b, kr_conv(b, node->op, x, filter, node->inputs[2], conv), KR_AXIS(1));
}

/* A box's maximum, like its mean, is taken over each plane and then across the planes. */
static kr_value *pool_volume(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (kr_rank(node->outputs) != 5 || !demand.target->has_channels_last)
        return NULL;
    kr_value *x = node->inputs[0];
    const kr_window *window = &node->attrs.window;
    kr_value *planes = kr_pool(b, node->op, kr_merge_axes(b, x, 0, 2), plane_of(window, 1, 2));
    kr_value *stack =
        kr_split_axis(b, kr_merge_axes(b, planes, 1, 3), 0, kr_shape_between(x->shape, 0, 2));
    return kr_reshape(b, kr_pool(b, node->op, stack, plane_of(window, 0, -1)),
                      node->outputs->shape);
}

/* What one tap along the depth reads of a padded volume, with depth as batch. */
static kr_value *planes_under(kr_builder *b, const kr_node *node, kr_value *x, int64_t tap)
{
    const kr_window *window = &node->attrs.window;
    x = kr_slice_axis(b, x, 1, tap * window->dilation[0], kr_size(node->outputs, 1),
                      window->stride[0]);
    return kr_merge_axes(b, x, 0, 2);
}

/* Puts the planes of all taps side by side, as more channels of each group. */
static kr_value *convolve_stacked(kr_builder *b, const kr_node *node, kr_value *x, kr_value *filter,
                                  kr_conv_attrs conv)
{
    int taps = (int)kr_size(filter, 1);
    kr_values parts = {taps, KR_NEW(b->arena, kr_value *, taps)};
    for (int tap = 0; tap < taps; tap++)
        parts.items[tap] = kr_split_axis(b, planes_under(b, node, x, tap), 3,
                                         conv.groups > 1 ? KR_SHAPE(conv.groups, kr_size(filter, 4))
                                                         : KR_SHAPE(kr_size(filter, 4)));
    int rank = kr_rank(parts.items[0]);
    x = kr_merge_axes(b, kr_concat(b, parts, rank - 1), 3, rank);
    filter = kr_merge_axes(b, kr_move_axis(b, filter, 1, 3), 3, 5);
    return kr_conv(b, KR_OP_CONV, x, filter, node->inputs[2], conv);
}

/* A sum, over the filter's depth, of plane convolutions. Integer kernels would round each term and
 * each sum, so they get one convolution, as does data that is smaller than a term; but a depthwise
 * one would lose its fast kernel by that. */
static kr_value *convolve_volume(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (kr_rank(node->outputs) != 5 || !demand.target->has_channels_last)
        return NULL;
    const kr_window *window = &node->attrs.window;
    kr_window depth = plane_of(window, 0, -1);
    kr_value *x = kr_pad_for_window(b, node->inputs[0], &depth, 0);
    kr_value *filter = kr_filter_inputs_last(b, node), *sum = NULL;
    kr_conv_attrs conv = {plane_of(window, 1, 2), node->attrs.conv.groups, 0, 3};
    bool is_thin = window->size[0] * kr_size(filter, 4) * conv.groups <= kr_size(filter, 0);
    if ((b->module->rounding.is_calibrated || is_thin) && !kr_is_depthwise(node))
        return kr_reshape(b, convolve_stacked(b, node, x, filter, conv), node->outputs->shape);
    for (int64_t tap = 0; tap < window->size[0]; tap++) {
        kr_value *planes = planes_under(b, node, x, tap);
        kr_value *layer = kr_squeeze(b, kr_slice_axis(b, filter, 1, tap, 1, 1), KR_AXIS(1));
        kr_value *term = kr_conv(b, KR_OP_CONV, planes, layer, sum ? NULL : node->inputs[2], conv);
        sum = sum ? kr_add(b, sum, term) : term;
    }
    return kr_reshape(b, sum, node->outputs->shape);
}

#define LOWER(reason, op, apply) KR_LOWERING(reason, KR_OP_##op, KR_LACKS_FORM, apply)
#define LOWER_ALL(reason, apply)                                                                   \
    LOWER(reason, CONV, apply), LOWER(reason, CONV_TRANSPOSE, apply),                              \
        LOWER(reason, MAX_POOL, apply), LOWER(reason, AVERAGE_POOL, apply)

const kr_lowering kr_windows_lowerings[] = {
    LOWER("order a filter's axes", CONV, order_filter),
    LOWER("order a filter's axes", CONV_TRANSPOSE, order_filter),
    LOWER_ALL("put the channels first", to_channels_first),
    LOWER_ALL("put the channels last", to_channels_last),
    LOWER_ALL("treat a line as an image", line_as_plane),
    LOWER("pool a volume as images", MAX_POOL, pool_volume),
    LOWER("pool a volume as images", AVERAGE_POOL, pool_volume),
    LOWER("convolve a volume as images", CONV, convolve_volume),
    {0},
};
