/* Nodes by op, operands and attributes, so that none is built twice.
 *
 * Most values have one user, and in a long graph each probe of a table misses the cache. So a node
 * is interned in its newest operand if that place is free, and only otherwise in module->unique. */
#ifndef KR_IR_UNIQUE_H
#define KR_IR_UNIQUE_H

#include "ir/graph.h"

uint64_t kr_node_hash(kr_context *ctx, const kr_node *node);

/* An interned node that is equal to this one, or NULL. */
kr_node *kr_unique_find(const kr_module *module, const kr_node *node, uint64_t hash);
void kr_unique_insert(kr_module *module, kr_node *node, uint64_t hash);

/* Must come before its operands change. Does nothing if the node is not interned. */
void kr_unique_remove(kr_module *module, kr_node *node);

#endif
