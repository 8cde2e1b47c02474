/* Reductions and running totals that the core lacks. */
#ifndef KR_FORMULAS_REDUCTIONS_H
#define KR_FORMULAS_REDUCTIONS_H

#include "formulas/operands.h"

typedef enum kr_reduction {
    KR_REDUCE_SUM,
    KR_REDUCE_MEAN,
    KR_REDUCE_PRODUCT,
    KR_REDUCE_MINIMUM,
    KR_REDUCE_MAXIMUM,
    KR_REDUCE_L1,
    KR_REDUCE_L2,
    KR_REDUCE_SUM_SQUARE,
    KR_REDUCE_LOG_SUM,
    KR_REDUCE_LOG_SUM_EXP,
} kr_reduction;

/* `flags` has 1 for each axis to reduce, which stays, and 0 for the others. */
kr_value *kr_reduce_flagged(kr_builder *b, kr_reduction kind, kr_value *x, kr_shape flags);

kr_value *kr_cumprod(kr_builder *b, kr_value *x, int axis, bool exclusive, bool reverse);
kr_value *kr_log_cumsum_exp(kr_builder *b, kr_value *x, int axis);
kr_value *kr_running_extreme(kr_builder *b, kr_op op, kr_value *x, int axis); /* min or max */
kr_value *kr_log_add_exp(kr_builder *b, kr_value *x, kr_value *y);

kr_value *kr_log_sum_exp(kr_builder *b, kr_value *x, kr_axes axes); /* of floats */

#endif
