/* The graph as text. */
#ifndef KR_IR_PRINT_H
#define KR_IR_PRINT_H

#include "ir/graph.h"

/* A line for each node that runs, with regions indented under their owners. */
void kr_print_module(kr_text *text, kr_module *module);

const char *kr_value_type_text(const kr_dims *dims, const kr_value *value);

/* For example: node "/stem/Conv" (Conv) of float32[1,3,8,8], float32[4,3,1,1] */
const char *kr_origin_text(const kr_dims *dims, const kr_origin *origin);

/* Puts the origin, and the reason for a lowering if there is one, before the error's cause, and
 * gives it the usual advice for its status unless it has its own. */
void kr_blame(const kr_dims *dims, kr_error *error, const kr_origin *origin, const char *reason);

#endif
