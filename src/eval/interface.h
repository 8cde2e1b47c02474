/* Checking the data that a model is given. */
#ifndef KR_EVAL_INTERFACE_H
#define KR_EVAL_INTERFACE_H

#include "ir/graph.h"

/* Gives the interface's symbols their values. Fails, naming the input, unless each has its dtype
 * and rank, and one value for each symbol explains all the sizes. */
void kr_match_inputs(kr_arena *scratch, const kr_module *module, const kr_dims *dims,
                     const kr_constant *const *inputs, kr_dim_values *symbols);

#endif
