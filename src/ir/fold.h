/* The folding that the builder does to every node. */
#ifndef KR_IR_FOLD_H
#define KR_IR_FOLD_H

#include "ir/builder.h"

/* Values equal to the node's outputs that cost less, or none. The node may be a draft. */
kr_values kr_fold(kr_builder *b, const kr_node *node);

/* Folds shape arithmetic: a node over small integer tensors of which some hold symbols. */
kr_value *kr_fold_symbolic(kr_builder *b, const kr_node *node);

#endif
