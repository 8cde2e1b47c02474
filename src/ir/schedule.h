/* Putting nodes in order. */
#ifndef KR_IR_SCHEDULE_H
#define KR_IR_SCHEDULE_H

#include "ir/graph.h"

/* What running the graph takes: its parameters, then each node after its operands and after the
 * binders of the symbols that it reads, and last the return. Regions are not entered. */
kr_nodes kr_schedule(kr_arena *arena, kr_module *module, const kr_graph *graph);

/* The same for every graph of the module, each region just before its owner. */
kr_nodes kr_schedule_module(kr_arena *arena, kr_module *module);

/* Likewise, with the decompositions of composites: all that the evaluator runs. */
kr_nodes kr_schedule_decomposed(kr_arena *arena, kr_module *module);

/* As kr_schedule_module, with the binders that nothing reads yet. */
kr_nodes kr_schedule_with_binders(kr_arena *arena, kr_module *module);

/* Removes all that neither a result nor a binder depends on, and returns that schedule. */
kr_nodes kr_sweep(kr_arena *arena, kr_module *module);

/* Removes all else from one graph, and returns its kr_schedule. Unlike a sweep, this keeps a binder
 * that nothing reads only if it takes a size from the shape of a value that stays. */
kr_nodes kr_trim(kr_arena *arena, kr_module *module, kr_graph *graph);

/* Whether any node passes the test. Much cheaper than a schedule, but dead nodes may count. */
bool kr_any_node(const kr_graph *graph, bool (*test)(const kr_node *node, const void *argument),
                 const void *argument);

bool kr_has_op(const kr_graph *graph, kr_op op); /* likewise */

typedef KR_LIST(kr_dim) kr_symbols;

/* The symbols that a node reads and that are bound outside it, each once. */
kr_symbols kr_free_symbols(kr_arena *arena, kr_module *module, const kr_node *node);

#endif
