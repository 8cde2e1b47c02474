/* Replacing some dimensions by others, wherever they occur. */
#ifndef KR_IR_SUBSTITUTION_H
#define KR_IR_SUBSTITUTION_H

#include "ir/graph.h"

/* Start one as `kr_substitution s = {dims, arena};`. */
typedef struct kr_substitution {
    kr_dims *dims;
    kr_arena *arena;
    kr_table values; /* from a kr_expr to its kr_dim: those given, and those worked out from them */
} kr_substitution;

/* Does nothing if the dimension has been given a value, or has been looked up. */
void kr_substitute_dim(kr_substitution *s, kr_dim symbolic, kr_dim value);

/* What a dimension becomes. The argument is a kr_substitution. */
kr_dim_mapper kr_substituted_dim;

/* For a node that is about to be replaced: the sizes that it revealed become those of the values
 * that replace it. */
void kr_substitute_revealed(kr_substitution *s, const kr_node *node, kr_values replacements);

/* Rewrites, in place, the types and attributes throughout a graph and those within it. */
void kr_substitute_in_graph(kr_substitution *s, kr_module *module, const kr_graph *graph);

#endif
