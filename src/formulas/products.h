/* Products beyond the core's matmul. */
#ifndef KR_FORMULAS_PRODUCTS_H
#define KR_FORMULAS_PRODUCTS_H

#include "formulas/operands.h"

/* A vector is a row on the left and a column on the right, and the result lacks that axis. */
kr_value *kr_numpy_matmul(kr_builder *b, kr_value *lhs, kr_value *rhs);

/* y[m, s] = x[m] times weights[groups[m, s]], for weights[G, K, N]. */
kr_value *kr_grouped_matmul(kr_builder *b, kr_value *x, kr_value *weights, kr_value *groups);

/* As in NumPy, with an equation such as "bij,bjk->bik". There is at least one operand. */
kr_value *kr_einsum(kr_builder *b, const char *written, kr_values operands);

/* Of each matrix along the last two axes. A singular one gives infinities or NaN. */
kr_value *kr_inverse(kr_builder *b, kr_value *x);

/* A convolution of channels-first images, for a filter[outputs, inputs, size...] whose shape may be
 * dynamic. The window's size is not read, and the bias may be NULL. */
kr_value *kr_dynamic_conv(kr_builder *b, kr_value *x, kr_value *filter, kr_value *bias,
                          kr_window window, int64_t groups);

#endif
