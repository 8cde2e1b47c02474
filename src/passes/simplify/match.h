/* Reading a formula whatever way an exporter has spelled it. */
#ifndef KR_PASSES_SIMPLIFY_MATCH_H
#define KR_PASSES_SIMPLIFY_MATCH_H

#include "ir/build.h"

/* c[0] + c[1] x + c[2] x^2 + c[3] x^3 */
typedef struct kr_cubic {
    double c[4];
} kr_cubic;

/* Whether a float value is a cubic in x, built by arithmetic with single numbers. */
bool kr_match_cubic(kr_builder *b, const kr_value *value, const kr_value *x, kr_cubic *cubic);

/* scale * base + offset */
typedef struct kr_affine {
    kr_value *base;
    double scale, offset;
} kr_affine;

/* Peels off one step of arithmetic with a single number. Returns false if there is none. */
bool kr_peel_affine(kr_builder *b, kr_affine *affine);

/* Peels off all such steps. */
kr_affine kr_match_affine(kr_builder *b, kr_value *value);

/* Whether a constant is `exact` but for float32 rounding, or for being typed to six digits. */
bool kr_is_about(double found, double exact);

/* The one number in a binary op's second operand, if that does not enlarge the result. */
bool kr_scalar_operand(kr_builder *b, const kr_node *node, double *number);

bool kr_is_constant_below(kr_builder *b, const kr_value *constant, double magnitude);
bool kr_is_finite_constant(kr_builder *b, const kr_value *constant);

bool kr_is_layer(const kr_node *node); /* dense, conv or conv_transpose */

/* The axis of a layer's result that holds its output channels. */
int kr_layer_channel_axis(const kr_node *layer);

/* The axes of a layer's weights that have its outputs and its inputs; see kr_conv. A transposed
 * convolution has the outputs of one group there, so output i is at i modulo the axis's size. */
int kr_weights_out_axis(const kr_node *layer);
int kr_weights_in_axis(const kr_node *layer);

/* Whether its weights and bias are constants. */
bool kr_has_constant_weights(const kr_node *layer);

/* Whether a binary op's second operand varies only along the axis, and does not enlarge the first.
 */
bool kr_is_by_channel(const kr_node *node, int axis);

/* The layer that makes the node's first operand for it alone, if its weights and bias are constant
 * and the second operand is a constant that varies only by channel. */
const kr_node *kr_layer_before(const kr_node *node);

/* What such a mul or div multiplies the channels by, as a vector; NULL unless all are finite. */
kr_value *kr_channel_factors(kr_builder *b, const kr_node *node);

/* Whether a changed copy of the weights would replace them, or else is too small to matter.
 * Quantized weights are never changed. */
bool kr_owns_weights(const kr_node *layer);

/* The axis of an operand that becomes this axis of the node's result, perhaps resized; or -1. */
int kr_axis_in_operand(kr_dims *dims, const kr_node *node, int operand, int axis);

/* Likewise, but -1 if it is resized. */
int kr_whole_axis_in_operand(kr_dims *dims, const kr_node *node, int operand, int axis);

/* The one axis that a slice shortens, if it has a step of 1 there; else -1. */
int kr_sliced_axis(const kr_node *slice);

/* A builder whose nodes have the origin and the reason of this one. */
kr_builder kr_builder_like(const kr_builder *b, const kr_node *node);

/* The same op again, with another first operand. */
kr_value *kr_reapply(kr_builder *b, const kr_node *node, kr_value *first);

#endif
