/* Numbers as the unevaluated sum of two floats, which has twice the digits (Dekker, 1971). */
#ifndef KR_FORMULAS_DOUBLE_FLOAT_H
#define KR_FORMULAS_DOUBLE_FLOAT_H

#include "ir/build.h"

typedef struct kr_double_float {
    kr_value *high, *low; /* float32 */
} kr_double_float;

/* The rounded result, and its exact error. That is NaN if anything is infinite. */
kr_double_float kr_exact_sum(kr_builder *b, kr_value *x, kr_value *y);
kr_double_float kr_exact_product(kr_builder *b, kr_value *x, kr_value *y);

/* x - q y, rounded once, for a q near x / y. */
kr_value *kr_exact_remainder(kr_builder *b, kr_value *x, kr_value *q, kr_value *y);

/* ---- Arithmetic, to about 2^-46 of the operands. Infinities and NaN stay in the high part. ----
 */

/* Of any number. A float64 that is not constant takes arithmetic on int64. */
kr_double_float kr_to_double_float(kr_builder *b, kr_value *x);

/* The sum as a float64, by the same means. */
kr_value *kr_from_double_float(kr_builder *b, kr_double_float x);

/* neg, abs, floor, ceil or round. */
kr_double_float kr_double_unary(kr_builder *b, kr_op op, kr_double_float x);

/* add, sub, mul, div, mod, rem, min or max. */
kr_double_float kr_double_binary(kr_builder *b, kr_op op, kr_double_float x, kr_double_float y);

/* reduce_min, reduce_max, reduce_mean or reduce_sum. */
kr_double_float kr_double_reduce(kr_builder *b, kr_op op, kr_double_float x, kr_axes axes);

kr_value *kr_double_compare(kr_builder *b, kr_op op, kr_double_float x, kr_double_float y);
kr_value *kr_double_to_integer(kr_builder *b, kr_double_float x, kr_dtype dtype);

/* The angle within half a turn of 0 that has the same sine and cosine. */
kr_value *kr_double_to_angle(kr_builder *b, kr_double_float x);

#endif
