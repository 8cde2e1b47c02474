/* Bounds on the elements of integer tensors, for lowerings that have a cheaper form within them. */
#ifndef KR_PASSES_LEGALIZE_RANGES_H
#define KR_PASSES_LEGALIZE_RANGES_H

#include "ir/build.h"

/* What is proved of every element; at worst, the range of its dtype. */
kr_bounds kr_integer_bounds(kr_builder *b, const kr_value *value);

/* Of an elementwise op on any two numbers within these bounds, as if nothing wrapped. */
kr_bounds kr_binary_bounds(kr_op op, kr_bounds x, kr_bounds y);

/* Whether every element of every data operand is proved to lie strictly between -limit and limit.
 */
bool kr_operands_within(kr_builder *b, const kr_node *node, double limit);

bool kr_is_within(kr_builder *b, const kr_value *value, double limit); /* the same, of one value */

/* Whether every element is proved to be a value of the dtype. */
bool kr_fits_dtype(kr_builder *b, const kr_value *value, kr_dtype dtype);

#endif
