/* Convolution and pooling. */
#include "ir/ops/rules.h"

#define WINDOW_FIELDS                                                                              \
    KR_FIELD("channels_last", BOOL, window.channels_last), KR_FIELD("size", SPATIAL, window.size), \
        KR_FIELD("stride", SPATIAL, window.stride),                                                \
        KR_FIELD("dilation", SPATIAL, window.dilation),                                            \
        KR_FIELD("before", SPATIAL, window.before), KR_FIELD("after", SPATIAL, window.after)

static const kr_field conv_fields[] = {
    WINDOW_FIELDS,
    KR_FIELD("groups", DIM, conv.groups),
    KR_FIELD("out_axis", INT, conv.out_axis),
    KR_FIELD("in_axis", INT, conv.in_axis),
    {0},
};

kr_window kr_unit_window(void)
{
    return (kr_window){.size = {1, 1, 1}, .stride = {1, 1, 1}, .dilation = {1, 1, 1}};
}

int kr_spatial_axis(const kr_window *window, int spatial)
{
    return spatial + (window->channels_last ? 1 : 2);
}

int kr_channel_axis(const kr_window *window, int rank)
{
    return window->channels_last ? rank - 1 : 1;
}

int kr_filter_spatial_axis(const kr_conv_attrs *conv, int spatial)
{
    int axis = 0;
    while (axis == conv->out_axis || axis == conv->in_axis || spatial-- > 0)
        axis++;
    return axis;
}

kr_perm kr_inputs_last_order(const kr_conv_attrs *conv, int rank)
{
    kr_perm perm = {rank, {conv->out_axis}};
    for (int i = 0; i < rank - 2; i++)
        perm.axes[i + 1] = kr_filter_spatial_axis(conv, i);
    perm.axes[rank - 1] = conv->in_axis;
    return perm;
}

int64_t kr_window_span(kr_context *ctx, const kr_window *window, int spatial)
{
    int64_t size = window->size[spatial], stride = window->stride[spatial];
    int64_t dilation = window->dilation[spatial];
    if (kr_min64(size, kr_min64(stride, dilation)) < 1 ||
        kr_max64(size, kr_max64(stride, dilation)) > KR_MAX_SIZE)
        kr_fail(ctx, KR_INVALID_MODEL,
                "kernel sizes, strides and dilations must be positive and fit in 32 bits");
    return (size - 1) * dilation + 1;
}

kr_dim kr_same_padding(kr_dims *dims, const kr_window *window, int spatial, kr_dim size)
{
    int64_t span = kr_window_span(dims->ctx, window, spatial), stride = window->stride[spatial];
    kr_dim steps = kr_dim_sub(dims, kr_dim_ceil_div(dims, size, stride), 1);
    kr_dim covered = kr_dim_add(dims, kr_dim_mul(dims, steps, stride), span);
    return kr_dim_max(dims, kr_dim_sub(dims, covered, size), 0);
}

static int spatial_rank(kr_dims *dims, const kr_value *x)
{
    KR_REQUIRE(dims, kr_rank(x) >= 3, "the input needs a batch, a channel and a spatial axis");
    if (kr_rank(x) > KR_MAX_SPATIAL + 2)
        kr_fail(dims->ctx, KR_UNSUPPORTED, "windows have at most %d spatial axes", KR_MAX_SPATIAL);
    return kr_rank(x) - 2;
}

static kr_dim slid_size(kr_dims *dims, const kr_node *node, int spatial, kr_dim size)
{
    const kr_window *window = &node->attrs.window;
    kr_dim before = window->before[spatial], after = window->after[spatial];
    KR_REQUIRE(dims, kr_dim_range(dims, before).high >= 0 && kr_dim_range(dims, after).high >= 0,
               "padding must not be negative");
    int64_t span = kr_window_span(dims->ctx, window, spatial), stride = window->stride[spatial];
    kr_dim padding = kr_dim_add(dims, before, after);
    if (!kr_is_static(padding) && padding == kr_same_padding(dims, window, spatial, size))
        return kr_dim_ceil_div(dims, size, stride);

    kr_dim padded = kr_dim_add(dims, size, padding);
    /* Up to one step short, a pool gives nothing. */
    bool is_empty = node->op != KR_OP_CONV && kr_dim_range(dims, padded).high >= span - stride;
    KR_REQUIRE(dims, is_empty || kr_dim_range(dims, padded).high >= span,
               "the window (%s) is larger than the padded input (%s)", kr_dim_text(dims, span),
               kr_dim_text(dims, padded));
    return kr_dim_add(dims, kr_dim_floor_div(dims, kr_dim_sub(dims, padded, span), stride), 1);
}

static kr_dim spread_size(kr_dims *dims, const kr_node *node, int spatial, kr_dim size)
{
    const kr_window *window = &node->attrs.window;
    int64_t span = kr_window_span(dims->ctx, window, spatial);
    kr_dim last_start = kr_dim_mul(dims, kr_dim_sub(dims, size, 1), window->stride[spatial]);
    kr_dim padding = kr_dim_add(dims, window->before[spatial], window->after[spatial]);
    return kr_dim_sub(dims, kr_dim_add(dims, last_start, span), padding);
}

static void infer_spatial(kr_dims *dims, kr_node *node)
{
    const kr_window *window = &node->attrs.window;
    kr_shape shape = node->inputs[0]->shape;
    for (int i = 0, count = spatial_rank(dims, node->inputs[0]); i < count; i++) {
        kr_dim *size = &shape.dims[kr_spatial_axis(window, i)];
        *size = (node->op == KR_OP_CONV_TRANSPOSE ? spread_size : slid_size)(dims, node, i, *size);
    }
    node->outputs->shape = shape;
}

const kr_family kr_family_pool = {.fields = KR_FIELDS(WINDOW_FIELDS), .infer = infer_spatial};

kr_value *kr_pool(kr_builder *b, kr_op op, kr_value *x, kr_window window)
{
    return kr_build(b, op, KR_VALUES(x), &(kr_attrs){.window = window});
}

static kr_dim output_channels(kr_dims *dims, kr_op op, const kr_value *filter,
                              const kr_conv_attrs *conv)
{
    KR_REQUIRE(dims, conv->groups >= 1, "the number of groups must be positive");
    return kr_dim_mul(dims, kr_size(filter, conv->out_axis), op == KR_OP_CONV ? 1 : conv->groups);
}

static void infer_conv(kr_dims *dims, kr_node *node)
{
    const kr_value *x = node->inputs[0], *filter = node->inputs[1], *bias = node->inputs[2];
    const kr_conv_attrs *conv = &node->attrs.conv;
    kr_require_rank(dims, filter, "the filter", spatial_rank(dims, x) + 2);
    kr_require_rank(dims, bias, "the bias", 1);
    for (int i = 0; i < kr_rank(x) - 2; i++)
        kr_same_size(dims, kr_size(filter, kr_filter_spatial_axis(conv, i)), "the filter's size",
                     conv->window.size[i], "the window's");

    int channel_axis = kr_channel_axis(&conv->window, kr_rank(x));
    kr_dim outputs = output_channels(dims, node->op, filter, conv);
    kr_dim inputs =
        kr_dim_mul(dims, kr_size(filter, conv->in_axis), node->op == KR_OP_CONV ? conv->groups : 1);
    kr_same_size(dims, kr_size(x, channel_axis), "the input's channels", inputs,
                 "those that the filter expects");
    kr_same_size(dims, outputs, "the output channels", kr_size(bias, 0), "the biases");
    KR_REQUIRE(dims,
               kr_dim_mod(dims, inputs, conv->groups) == 0 &&
                   kr_dim_mod(dims, outputs, conv->groups) == 0,
               "the channels do not divide into %s groups", kr_dim_text(dims, conv->groups));
    infer_spatial(dims, node);
    node->outputs->shape.dims[channel_axis] = outputs;
}

const kr_family kr_family_conv = {.fields = conv_fields, .infer = infer_conv};
const kr_family kr_family_conv_transpose = {.fields = conv_fields, .infer = infer_conv};

kr_value *kr_conv(kr_builder *b, kr_op op, kr_value *x, kr_value *filter, kr_value *bias,
                  kr_conv_attrs attrs)
{
    int count = spatial_rank(b->dims, x);
    kr_require_rank(b->dims, filter, "the filter", count + 2);
    for (int axis = 0; axis < kr_rank(filter); axis++)
        kr_require_static(b->dims, kr_size(filter, axis), "the filter's shape");
    for (int i = 0; i < count; i++)
        attrs.window.size[i] = kr_size(filter, kr_filter_spatial_axis(&attrs, i));
    if (!bias)
        bias = kr_zero_bias(b, x->dtype, output_channels(b->dims, op, filter, &attrs));
    return kr_build(b, op, KR_VALUES(x, filter, bias), &(kr_attrs){.conv = attrs});
}
