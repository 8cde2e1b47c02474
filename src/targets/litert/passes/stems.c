/* Integer kernels take eight channels at a time, so on a colour image they mostly multiply
 * padding. With the channels last, the columns of one stride are already adjacent in memory, and
 * can count as more channels. */
#include "passes/legalize/windows.h"
#include "passes/simplify/match.h"
#include "targets/litert/passes/passes.h"

enum { LANES = 8 };

static int64_t parts_of(int64_t size, int64_t part)
{
    return (size + part - 1) / part;
}

/* Terminates because the new stride is 1. */
static kr_value *fold_stride(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0];
    kr_conv_attrs conv = node->attrs.conv;
    kr_window *w = &conv.window;
    int64_t stride = w->stride[1];
    if (kr_rank(x) != 4 || !w->channels_last || conv.groups > 1 || stride == 1 ||
        w->dilation[1] > 1 || !kr_owns_weights(node) || !kr_is_static(kr_size(x, 2)) ||
        !kr_is_static(w->before[1]) || !kr_is_static(kr_size(node->outputs, 2)) ||
        kr_size(x, 2) % stride != 0)
        return NULL;
    int64_t channels = kr_size(node->inputs[1], conv.in_axis), columns = kr_size(x, 2) / stride;
    int64_t before = parts_of(w->before[1], stride), lead = before * stride - w->before[1];
    int64_t taps = parts_of(lead + w->size[1], stride), trail = taps * stride - lead - w->size[1];
    int64_t after = kr_size(node->outputs, 2) - 1 + taps - before - columns;
    if (after < 0 ||
        4 * taps * parts_of(stride * channels, LANES) > 3 * w->size[1] * parts_of(channels, LANES))
        return NULL;

    kr_value *filter = kr_pad(b, kr_filter_inputs_last(b, node), KR_SHAPE(0, 0, lead, 0),
                              KR_SHAPE(0, 0, trail, 0), KR_PAD_CONSTANT, NULL);
    filter =
        kr_reshape(b, filter, KR_SHAPE(kr_size(filter, 0), w->size[0], taps, stride * channels));
    x = kr_reshape(b, x, KR_SHAPE(kr_size(x, 0), kr_size(x, 1), columns, stride * channels));
    w->stride[1] = 1;
    w->before[1] = before;
    w->after[1] = after;
    return kr_conv(b, KR_OP_CONV, x, filter, node->inputs[2], (kr_conv_attrs){*w, 1, 0, 3});
}

const kr_rule kr_stem_rules[] = {
    KR_RULE(KR_OP_CONV, fold_stride),
    {0},
};
