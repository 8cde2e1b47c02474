/* A convolution with a few outputs leaves most of a matrix kernel's vector empty. With the channels
 * last, neighbouring pixels are adjacent in memory, so one step can give several as more channels.
 */
#include "passes/cost.h"
#include "passes/legalize/windows.h"
#include "passes/simplify/match.h"
#include "targets/litert/passes/passes.h"

enum { MAX_PIXELS = 8 };

/* Of a step that gives this many pixels, whose windows overlap. */
static kr_cost cost_with(kr_builder *b, const kr_node *node, int pixels)
{
    const kr_window *w = &node->attrs.window;
    int64_t taps = w->size[0] * (w->size[1] + (pixels - 1) * w->stride[1]);
    kr_cost cost =
        kr_layer_cost(kr_likely_count(b, kr_shape_with(node->outputs->shape, 3, 1)) / pixels,
                      taps * kr_size(node->inputs[0], 3), pixels * kr_size(node->outputs, 3));
    kr_add_cost(&cost, pixels > 1, kr_copy_cost(0)); /* the reshape is a call */
    return cost;
}

static int best_pixels(kr_builder *b, const kr_node *node)
{
    int best = 1;
    for (int pixels = 2; pixels <= MAX_PIXELS && kr_size(node->outputs, 2) % pixels == 0;
         pixels *= 2)
        if (kr_is_cheaper(cost_with(b, node, pixels), cost_with(b, node, best)))
            best = pixels;
    return best;
}

/* Terminates because the stride grows, until windows no longer overlap enough. */
static kr_value *convolve_neighbours_together(kr_builder *b, const kr_node *node)
{
    kr_window w = node->attrs.window;
    if (kr_rank(node->outputs) != 4 || !w.channels_last || node->attrs.conv.groups > 1 ||
        node->outputs->dtype != KR_F32 || w.dilation[1] > 1 || w.size[1] <= w.stride[1] ||
        !kr_owns_weights(node) || !kr_is_static(kr_size(node->inputs[0], 3)) ||
        !kr_shape_is_static(kr_shape_between(node->outputs->shape, 1, 4)) ||
        kr_shape_is_empty(node->outputs->shape))
        return NULL;
    int pixels = best_pixels(b, node);
    if (pixels == 1)
        return NULL;

    kr_value *filter = kr_filter_inputs_last(b, node), *shifted[MAX_PIXELS], *biases[MAX_PIXELS];
    for (int i = 0; i < pixels; i++) {
        shifted[i] =
            kr_pad(b, filter, KR_SHAPE(0, 0, i * w.stride[1], 0),
                   KR_SHAPE(0, 0, (pixels - 1 - i) * w.stride[1], 0), KR_PAD_CONSTANT, NULL);
        biases[i] = node->inputs[2];
    }
    w.stride[1] *= pixels;
    filter = kr_concat(b, (kr_values){pixels, shifted}, 0);
    kr_value *bias = kr_concat(b, (kr_values){pixels, biases}, 0);
    kr_value *y =
        kr_conv(b, KR_OP_CONV, node->inputs[0], filter, bias, (kr_conv_attrs){w, 1, 0, 3});
    return kr_reshape(b, y, node->outputs->shape);
}

const kr_rule kr_narrow_rules[] = {KR_RULE(KR_OP_CONV, convolve_neighbours_together), {0}};
