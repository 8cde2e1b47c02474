/* Turning a model of one sample into a model of many. */
#ifndef KR_PASSES_BATCH_VECTORIZE_H
#define KR_PASSES_BATCH_VECTORIZE_H

#include "ir/graph.h"

enum { KR_SHARED = -1 };

/* Makes the module compute `count` runs at once. Each input and output then holds those of the
 * runs, joined along its entry in the axes, which for an input is static. The runs share the inputs
 * whose entry is KR_SHARED. Fails, naming the node, if runs could differ in a size or in the path
 * they take.
 *
 * The module has no composites. A symbolic count is older than all its regions. */
void kr_vectorize(kr_module *module, const int *input_axes, const int *output_axes, kr_dim count);

/* Whether an op treats this axis of an operand, and the same of its result, as a list of separate
 * problems. An op that changes the number or the order of axes never counts. */
bool kr_runs_along(const kr_node *node, int operand, int axis);

#endif
