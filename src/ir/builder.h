/* The one way to add to a graph. It infers each node's type, folds what it can, and reuses an
 * equal node if there is one; so what it returns may be any value of the graph.
 * ir/build.h has a function for each op. */
#ifndef KR_IR_BUILDER_H
#define KR_IR_BUILDER_H

#include "ir/graph.h"

struct kr_builder {
    kr_context *ctx;
    kr_arena *arena;
    kr_dims *dims;
    kr_module *module;
    kr_graph *graph; /* where nodes go */

    /* Stamped on each new node. */
    const kr_origin *origin;
    const char *reason;

    int max_rank; /* above which a rule's work would be undone for the target; or 0 */
};

kr_builder kr_builder_for(kr_module *module);

#define KR_VALUES(...)                                                                             \
    ((kr_values){KR_COUNT_OF(((kr_value *[]){__VA_ARGS__})), (kr_value *[]){__VA_ARGS__}})
#define KR_NO_VALUES ((kr_values){0})

/* A node's operands, in a list of their own, which may be edited. */
static inline kr_values kr_copy_inputs(kr_arena *arena, const kr_node *node)
{
    return (kr_values){node->input_count,
                       KR_COPY(arena, kr_value *, node->inputs, node->input_count)};
}

/* Operands may come from enclosing graphs: they are passed in as arguments. `attrs` may be NULL. */
kr_values kr_build_all(kr_builder *b, kr_op op, kr_values inputs, const kr_attrs *attrs);
kr_value *kr_build(kr_builder *b, kr_op op, kr_values inputs, const kr_attrs *attrs);

/* A node of its own, neither folded nor shared, so that its activation or arithmetic may be set. */
kr_node *kr_build_apart(kr_builder *b, kr_op op, kr_values inputs, const kr_attrs *attrs);

/* Looks again at a node whose operands have changed. Returns what replaces it, or no values. */
kr_values kr_rebuild(kr_builder *b, kr_node *node);

/* The value as seen from the builder's graph. */
kr_value *kr_capture(kr_builder *b, kr_value *value);

#endif
