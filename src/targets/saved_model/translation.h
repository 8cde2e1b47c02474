/* Each core op that the target accepts, as TensorFlow ops. All of this is about g->node. Attributes
 * with the right default are left out. */
#ifndef KR_TARGETS_SAVED_MODEL_TRANSLATION_H
#define KR_TARGETS_SAVED_MODEL_TRANSLATION_H

#include "targets/saved_model/graph.h"

typedef struct kr_tf_translation {
    int (*emit)(kr_tf_graph *g, kr_tf_op op); /* returns the first result */
    kr_tf_op op;
} kr_tf_translation;

extern const kr_tf_translation kr_tf_elementwise[KR_OP_COUNT], kr_tf_layers[KR_OP_COUNT],
    kr_tf_indexing[KR_OP_COUNT], kr_tf_others[KR_OP_COUNT];

/* Translates a node without regions, and returns its first result. */
int kr_tf_emit_op(kr_tf_graph *g);

int kr_tf_operand(kr_tf_graph *g, int index);
kr_tf_tensors kr_tf_operands(kr_tf_graph *g);

/* These add an op whose result has the node's type: of any operands, of the node's, or of those
 * and one more. */
int kr_tf_like_result(kr_tf_graph *g, kr_tf_op op, kr_tf_tensors inputs);
int kr_tf_emit_plain(kr_tf_graph *g, kr_tf_op op);
int kr_tf_emit_with(kr_tf_graph *g, kr_tf_op op, int last);
int kr_tf_select(kr_tf_graph *g, kr_tf_tensors inputs);

int kr_tf_with_number(kr_tf_graph *g, kr_tf_op op, int x, double y);
int kr_tf_cast(kr_tf_graph *g, int x, kr_dtype dtype);

/* The node's second result is the one that the newest op calls `name`. */
void kr_tf_set_second_result(kr_tf_graph *g, const char *name);

#endif
