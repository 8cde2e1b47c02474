/* What the user promises of the elements of a model's inputs and outputs. */
#ifndef KR_IR_PROMISE_H
#define KR_IR_PROMISE_H

#include "ir/graph.h"

/* The bounds, moved within any that were promised for this value as an input or an output. */
kr_bounds kr_promised_bounds(const kr_module *module, const kr_value *value, kr_bounds bounds);

#endif
