/* Rules for the forms of layers that the CPU plugin (seen in 2026.5) takes, but gets wrong. */
#include "passes/legalize/windows.h"
#include "targets/openvino/workarounds/workarounds.h"

const char kr_ov_lone_stride[] = "it may stride over one channel to a width of one";
const char kr_ov_computed_fill[] = "it would pad with 0 for a value that is not constant";

/* With AVX-512, a strided convolution of one input channel gives wrong values if its result has a
 * width of 1. Every step is computed instead, and the wanted ones are sliced out. */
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

/* Pad ignores a value that is not a constant, and pads with 0. */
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

/* The plugin caches packed filters by their address, and so gives a transposed convolution the
 * packing of a convolution with the same weights. Doubled, exactly, they are stored apart. */
static kr_value *untie_transposed_filter(kr_builder *b, const kr_node *node)
{
    kr_value *filter = node->inputs[1];
    bool is_tied = false;
    KR_FOR_USES (use, filter)
        is_tied |= use->user->op == KR_OP_CONV;
    if (!is_tied || !kr_constant_of(filter))
        return NULL;
    filter = kr_scale(b, filter, 2);
    kr_value *bias = kr_scale(b, node->inputs[2], 2);
    kr_value *y = kr_build(b, node->op, KR_VALUES(node->inputs[0], filter, bias), &node->attrs);
    return kr_scale(b, y, 0.5);
}

const kr_rule kr_ov_form_rules[] = {KR_RULE(KR_OP_CONV_TRANSPOSE, untie_transposed_filter), {0}};

const kr_lowering kr_ov_form_lowerings[] = {
    KR_LOWERING("slide by single steps", KR_OP_CONV, KR_LACKS_FORM, drop_stride),
    KR_LOWERING("pad with a computed value", KR_OP_PAD, KR_LACKS_FORM, select_fill),
    {0},
};
