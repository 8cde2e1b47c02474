/* Editing the float graph as a recipe says: its weights, its factors, and the ops that those add.
 */
#ifndef KR_PASSES_QUANTIZE_REWIRING_H
#define KR_PASSES_QUANTIZE_REWIRING_H

#include "passes/quantize/study.h"

typedef struct kr_addition {
    const kr_node *node;
    const kr_node *source; /* the node of the float graph that it serves */
    kr_precision precision;
} kr_addition;

typedef struct kr_new_statistics {
    const kr_value *value;
    kr_statistics *statistics;
} kr_new_statistics;

typedef struct kr_rewiring {
    KR_LIST(kr_addition) additions;
    KR_LIST(kr_new_statistics) statistics; /* of the values that are new, or have changed */
} kr_rewiring;

/* Only operands and labels change among the old nodes, so kr_restore_graph can undo it. */
kr_rewiring kr_rewire(kr_study *s, kr_arena *arena, kr_recipe recipe);

#endif
