/* Rules for the ops that a runtime gets wrong on a tensor that is empty only while running.
 *
 * Such an op runs on operands that are *filled*: each size n that may be 0 becomes max(n, 1). Its
 * result is then *cropped* to the true shape. Neither step changes a tensor that has elements. */
#ifndef KR_PASSES_EMPTY_TENSORS_H
#define KR_PASSES_EMPTY_TENSORS_H

#include "passes/rewrite.h"

/* A workaround for a target to list under each such op. Sizes that are proved positive are free. */
kr_value *kr_fill_empty_operands(kr_builder *b, const kr_node *node);

/* The same for a runtime whose mean of nothing is NaN, and not 0. */
extern const kr_rule kr_empty_mean_rules[];

#endif
