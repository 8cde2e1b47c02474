/* Formulas are operators built from core ops. They take a builder, values and plain attributes,
 * and know no file format; they check their operands, and fail with the cause.
 *
 * This file has the checks and conversions that they all share. */
#ifndef KR_FORMULAS_OPERANDS_H
#define KR_FORMULAS_OPERANDS_H

#include "ir/ops/rules.h"

/* In the next three, `name` is for the refusal. */

/* The one element of a tensor of any rank, as a scalar. */
kr_value *kr_as_scalar(kr_builder *b, kr_value *value, const char *name);

/* The same as a size, which must not be negative. */
kr_dim kr_size_of(kr_builder *b, kr_value *value, const char *name);

void kr_require_shape(kr_builder *b, const kr_value *value, const char *name, kr_shape shape);
void kr_require_least_rank(kr_builder *b, const kr_value *x, int least);
void kr_require_modest_rank(kr_builder *b, int64_t rank);

/* The elements of an integer tensor as dimensions; see kr_element_as_dim. */
kr_shape kr_sizes_of(kr_builder *b, kr_value *value);

/* A value in the float type that a formula should be worked out in: float32 for the 16-bit floats,
 * whose intermediate results would overflow or round, and float64 for integers. */
kr_value *kr_widen(kr_builder *b, kr_value *x);

/* `x op y`, where y broadcasts to the shape of x and not the other way. */
kr_value *kr_binary_onto(kr_builder *b, kr_op op, kr_value *x, kr_value *y);

/* Adds so many elements after those of one axis. */
kr_value *kr_pad_end(kr_builder *b, kr_value *x, int axis, kr_dim count, double fill);

/* The slice at one index of an axis, without that axis. */
kr_value *kr_pick(kr_builder *b, kr_value *x, int axis, int index);

#endif
