/* Turning a model of one sample into a model of many. */
#ifndef KR_PASSES_BATCH_VECTORIZE_H
#define KR_PASSES_BATCH_VECTORIZE_H

#include "ir/graph.h"

/* Makes the module compute `count` runs at once. The inputs marked in `stacked`, whose axis 0 is
 * static, and all outputs then hold those of the runs, joined along axis 0; the runs share the
 * other inputs. Fails, naming the node, if runs could differ in a size or in the path they take.
 *
 * The module has no composites. A symbolic count is older than all its regions. */
void kr_vectorize(kr_module *module, const bool *stacked, kr_dim count);

#endif
