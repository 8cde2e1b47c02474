/* Copying a graph through a builder, which infers every type anew and folds as it goes. */
#ifndef KR_IR_COPY_H
#define KR_IR_COPY_H

#include "ir/builder.h"
#include "ir/substitution.h"

/* Builds what `graph` computes from one argument for each of its parameters, and returns its
 * results. The graph is of the builder's module, and has no fused activations or integer kernels.
 *
 * A symbol that the graph binds gives way to the size that its copy has; others stay. Nodes keep
 * their origins and reasons, and values their labels. An `if` whose condition becomes known is
 * replaced by its branch. */
kr_values kr_copy_graph(kr_builder *b, const kr_graph *graph, kr_values arguments);

/* For copying only some nodes, or into another entry. The tables keep the cost to the size of what
 * is copied. Start one as `kr_copier c = {source, {dims, arena}};`. */
typedef struct kr_copier {
    kr_module *source;
    kr_substitution sizes;
    kr_table values; /* from the original to its copy */
} kr_copier;

void kr_set_copy(kr_copier *c, const kr_value *original, kr_value *copy);
kr_value *kr_copy_of(const kr_copier *c, const kr_value *original); /* or NULL */

/* Its operands have copies, and so have the binders of the symbols that it reads. */
kr_values kr_copy_node(kr_copier *c, const kr_builder *b, const kr_node *node);

#endif
