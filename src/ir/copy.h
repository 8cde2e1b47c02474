/* Copying a graph through a builder, which infers every type anew and folds as it goes. */
#ifndef KR_IR_COPY_H
#define KR_IR_COPY_H

#include "ir/builder.h"

/* Builds what `graph` computes from one argument for each of its parameters, and returns its
 * results. The graph is of the builder's module, and has no fused activations or integer kernels.
 *
 * A symbol that the graph binds gives way to the size that its copy has; others stay. Nodes keep
 * their origins and reasons, and values their labels. An `if` whose condition becomes known is
 * replaced by its branch. */
kr_values kr_copy_graph(kr_builder *b, const kr_graph *graph, kr_values arguments);

#endif
