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

bool kr_is_finite_constant(kr_builder *b, const kr_value *constant);

bool kr_is_layer(const kr_node *node); /* dense, conv or conv_transpose */

/* The axis of a layer's result that holds its output channels. */
int kr_layer_channel_axis(const kr_node *layer);

/* Whether its weights and bias are constants. */
bool kr_has_constant_weights(const kr_node *layer);

/* Whether a binary op's second operand varies only along the axis, and does not enlarge the first.
 */
bool kr_is_by_channel(const kr_node *node, int axis);

/* The layer that makes the node's first operand for it alone, if its weights and bias are constant
 * and the second operand is a constant that varies only by channel. */
const kr_node *kr_layer_before(const kr_node *node);

/* Whether a changed copy of the weights would replace them, or else is too small to matter.
 * Quantized weights are never changed. */
bool kr_owns_weights(const kr_node *layer);

/* The axis of a reshape's operand that starts where this axis of its result does, or -1. It has a
 * size other than 1, unless the given axis has that size too. */
int kr_axis_before_reshape(kr_dims *dims, const kr_node *reshape, int axis);

/* The axis of an operand that becomes this axis of the node's result, perhaps resized; or -1. */
int kr_axis_in_operand(kr_dims *dims, const kr_node *node, int operand, int axis);

/* The same op again, with another first operand. */
kr_value *kr_reapply(kr_builder *b, const kr_node *node, kr_value *first);

#endif
