/* The evaluator: what every core op means, as code. It serves constant folding and `kerf run`. */
#ifndef KR_EVAL_EVAL_H
#define KR_EVAL_EVAL_H

#include "ir/graph.h"

/* Computes one node, which has no regions and reads no symbols, on constants. Types are inferred
 * afresh from those constants. The outputs are row-major views in the arena. */
kr_node_evaluator kr_evaluate_node;

/* The same, with matrix products that are slower but equal on every processor. */
kr_node_evaluator kr_fold_node;

/* Runs the main graph on an input for each parameter, and returns an output for each result.
 * Fails, naming the input or the node, if the inputs do not fit the model. */
const kr_constant **kr_evaluate(kr_arena *arena, kr_module *module,
                                const kr_constant *const *inputs);

#endif
