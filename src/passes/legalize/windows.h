/* What a target's checks share with the lowerings of convolution and pooling. */
#ifndef KR_PASSES_LEGALIZE_WINDOWS_H
#define KR_PASSES_LEGALIZE_WINDOWS_H

#include "passes/legalize/lowering.h"

typedef enum kr_padding {
    KR_PADDING_VALID, /* none that matters */
    KR_PADDING_SAME,  /* just enough for ceil(size / stride) steps, the odd cell at the end */
    KR_PADDING_OTHER,
} kr_padding;

/* The name that TensorFlow's family of runtimes has for a node's padding. */
kr_padding kr_classify_padding(kr_dims *dims, const kr_node *node);

/* Whether it is a convolution with several groups, of one input each. */
bool kr_is_depthwise(const kr_node *conv);

/* An objection that has the padding spelled out, whatever its name. */
extern const char kr_lacks_padding[];

/* An objection that has the channels moved to axis 1. */
extern const char kr_channels_are_last[];

/* An objection that has a convolution split into one for each group. */
extern const char kr_has_groups[];

/* The node again, over other data and with another window. */
kr_value *kr_rewindow(kr_builder *b, const kr_node *node, kr_value *x, kr_window window);

/* Adds `fill` around the spatial axes as the window says, and clears the window's padding. */
kr_value *kr_pad_for_window(kr_builder *b, kr_value *x, kr_window *window, double fill);

/* A convolution's filter as [outputs, spatial..., inputs]. */
kr_value *kr_filter_inputs_last(kr_builder *b, const kr_node *node);

#endif
