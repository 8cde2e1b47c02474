/* Checks for a target's table (see kr_op_support), each asking for a form that the shared
 * lowerings can bring a node to. */
#ifndef KR_PASSES_LEGALIZE_FORMS_H
#define KR_PASSES_LEGALIZE_FORMS_H

#include "ir/builder.h"

/* No float goes straight to a narrow or unsigned integer. */
const char *kr_check_wrapping_cast(kr_builder *b, const kr_node *node);

const char *kr_check_same_shapes(kr_builder *b, const kr_node *node);

/* For a runtime that adds terms in order. */
const char *kr_check_short_sum(kr_builder *b, const kr_node *node);

const char *kr_check_last_axis(kr_builder *b, const kr_node *node);

/* A channels-last image, padded SAME or VALID. Only a plain convolution has dilations or groups. */
const char *kr_check_image_window(kr_builder *b, const kr_node *node);

/* A reduction by int32 row numbers [count, 1], into rows that hold its identity, or `start`. */
const char *kr_check_segment_scatter(kr_builder *b, const kr_node *node);
const char *kr_check_scatter_from(kr_builder *b, const kr_node *node, double start);

#endif
