/* The lowerings that only OpenVINO needs, but for those of integers. */
#include <math.h>

#include "passes/legalize/windows.h"
#include "targets/openvino/openvino.h"

static kr_value *to_channels_first(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (demand.objection.form != kr_ov_channels_last)
        return NULL;
    kr_window window = node->attrs.window;
    int last = kr_rank(node->outputs) - 1;
    window.channels_last = false;
    kr_value *x = kr_move_axis(b, node->inputs[0], last, 1);
    return kr_move_axis(b, kr_rewindow(b, node, x, window), 1, last);
}

/* Filters are [outputs, inputs, spatial...]; a transposed convolution's has the inputs first. */
static kr_value *order_filter(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (demand.objection.form != kr_ov_filter_order)
        return NULL;
    kr_conv_attrs conv = node->attrs.conv;
    conv.out_axis = node->op == KR_OP_CONV_TRANSPOSE;
    conv.in_axis = !conv.out_axis;
    kr_value *filter = kr_filter_inputs_last(b, node);
    filter = kr_move_axis(b, filter, kr_rank(filter) - 1, conv.in_axis);
    return kr_conv(b, node->op, node->inputs[0], filter, node->inputs[2], conv);
}

static kr_value *drop_stride(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (demand.objection.form != kr_ov_lone_stride)
        return NULL;
    kr_window window = node->attrs.window;
    int last = kr_rank(node->outputs) - 1;
    int64_t stride = window.stride[last - 2];
    window.stride[last - 2] = 1;
    kr_value *all = kr_rewindow(b, node, node->inputs[0], window);
    return kr_slice_axis(b, all, last, 0, kr_size(node->outputs, last), stride);
}

static kr_value *select_fill(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (demand.objection.form != kr_ov_computed_fill)
        return NULL;
    kr_shape before = node->attrs.pad.before, after = node->attrs.pad.after;
    kr_value *x = node->inputs[0], *all = kr_full(b, KR_BOOL, x->shape, 1);
    kr_value *is_inside = kr_pad(b, all, before, after, KR_PAD_CONSTANT, NULL);
    x = kr_pad(b, x, before, after, KR_PAD_CONSTANT, NULL);
    return kr_select(b, is_inside, x, node->inputs[1]);
}

/* Box and Muller's method. */
static kr_value *normal_from_uniform(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_dim count = node->attrs.random.count;
    kr_value *pairs =
        kr_random(b, KR_OP_RANDOM_UNIFORM, KR_SHAPE(2, count), node->attrs.random.seed);
    kr_value *share = kr_scalar_binary(b, KR_OP_SUB, 1, kr_slice_axis(b, pairs, 0, 0, 1, 1));
    kr_value *radius = kr_unary(b, KR_OP_SQRT, kr_scale(b, kr_unary(b, KR_OP_LOG, share), -2));
    kr_value *angle = kr_scale(b, kr_slice_axis(b, pairs, 0, 1, 1, 1), 2 * M_PI);
    return kr_reshape(b, kr_mul(b, radius, kr_unary(b, KR_OP_COS, angle)), KR_SHAPE(count));
}

const kr_lowering kr_ov_lowerings[] = {
    KR_LOWERING("draw from a normal distribution", KR_OP_RANDOM_NORMAL, KR_LACKS_OP,
                normal_from_uniform),
    KR_LOWERING("put the channels first", KR_ANY_OP, KR_LACKS_FORM, to_channels_first),
    KR_LOWERING("order a filter as OpenVINO does", KR_ANY_OP, KR_LACKS_FORM, order_filter),
    KR_LOWERING("slide by single steps", KR_OP_CONV, KR_LACKS_FORM, drop_stride),
    KR_LOWERING("pad with a computed value", KR_OP_PAD, KR_LACKS_FORM, select_fill),
    {0},
};
