/* Helpers for the families' type and axis rules. */
#ifndef KR_IR_OPS_RULES_H
#define KR_IR_OPS_RULES_H

#include "ir/build.h"

#define KR_REQUIRE(dims, condition, ...)                                                           \
    ((condition) ? (void)0 : kr_fail((dims)->ctx, KR_INVALID_MODEL, __VA_ARGS__))

/* The common value of two sizes that must be equal. The names complete "%s (3) and %s (4)". */
kr_dim kr_same_size(kr_dims *dims, kr_dim a, const char *a_name, kr_dim b, const char *b_name);

void kr_require_rank(kr_dims *dims, const kr_value *value, const char *name, int rank);
void kr_require_axis(kr_dims *dims, const kr_value *value, int axis);
void kr_require_axes(kr_dims *dims, const kr_value *value, kr_axes axes);

/* A constant at any length, where kr_full would leave a long one as a broadcast. */
kr_value *kr_zero_bias(kr_builder *b, kr_dtype dtype, kr_dim count);

/* The type rule of an elementwise op, and the way to build one from operands of any ranks. */
void kr_infer_elementwise(kr_dims *dims, kr_node *node);
kr_value *kr_build_broadcasting(kr_builder *b, kr_op op, kr_values operands);

int kr_all_aligned(const kr_node *node);
int kr_first_aligned(const kr_node *node);

#endif
