/* A stack is a carried value to which each trip of a loop appends a row. One of fixed size drops
 * its first row to make room. */
#ifndef KR_PASSES_LOOPS_STACKS_H
#define KR_PASSES_LOOPS_STACKS_H

#include "passes/rewrite.h"

/* The axis along which a loop's carried value is a stack, or -1. */
int kr_stacking_axis(const kr_node *loop, int index);

/* The row that a copy of the body has appended. */
kr_value *kr_last_row(kr_builder *b, kr_value *x, int axis);

/* For nest-loops: the first need dynamic shapes, and the others a scatter that works in place. */
extern const kr_rule kr_block_rules[], kr_ring_rules[];

#endif
