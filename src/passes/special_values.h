/* What the targets' rules for the pass keep-infinities share. Those rules may read `classes`
 * and `observed` of the node's operands and result. */
#ifndef KR_PASSES_SPECIAL_VALUES_H
#define KR_PASSES_SPECIAL_VALUES_H

#include "passes/legalize/float_classes.h"
#include "passes/rewrite.h"

/* For a runtime whose exp, clamp, min and max lose a NaN. */
extern const kr_rule kr_elementwise_nan_rules[];

/* For one whose softmax gives NaN only for some elements of a row that is all NaN. */
extern const kr_rule kr_softmax_nan_rules[];

kr_value *kr_is_nan(kr_builder *b, kr_value *x);

/* Whether the node's operand may be a NaN that is observed in its result. */
bool kr_must_pass_nan(const kr_node *node, int operand);

/* The node's result from a copy of the node, so that its replacement can use it. */
kr_value *kr_recompute(kr_builder *b, const kr_node *node);

#endif
