/* Inverses, by Gauss-Jordan elimination with partial pivoting. No rows are swapped, so that all
 * steps are alike; they are put in order at the end. */
#include "formulas/indexing.h"
#include "formulas/products.h"
#include "formulas/repeat.h"

/* All are [matrix, row, column]. PIVOTS has the column for which each row was chosen, or -1. */
enum { AUGMENTED, PIVOTS, STATE_COUNT };

static kr_value *chosen_row(kr_builder *b, kr_value *chosen, kr_value *x)
{
    return kr_reduce(b, KR_OP_REDUCE_SUM, kr_select(b, chosen, x, kr_scalar(b, x->dtype, 0)),
                     KR_AXIS(1));
}

static void clear_column(kr_builder *b, kr_value *index, kr_value **state, const void *argument)
{
    (void)argument;
    kr_value *a = state[AUGMENTED], *column = kr_gather(b, a, kr_with_rank(b, index, 1), 2);
    kr_value *is_free = kr_binary_scalar(b, KR_OP_LESS, state[PIVOTS], 0),
             *sizes = kr_unary(b, KR_OP_ABS, column);
    sizes = kr_select(b, is_free, sizes, kr_scalar(b, a->dtype, -1));
    kr_value *best = kr_arg_reduce(b, KR_OP_ARG_MAX, sizes, 1);
    kr_value *chosen = kr_binary(b, KR_OP_EQUAL, kr_positions(b, KR_I32, a->shape, 1), best);
    kr_value *row = chosen_row(b, chosen, a);
    row = kr_div(b, row, chosen_row(b, chosen, column));
    state[AUGMENTED] = kr_select(b, chosen, row, kr_sub(b, a, kr_mul(b, column, row)));
    state[PIVOTS] = kr_select(b, chosen, index, state[PIVOTS]);
}

kr_value *kr_inverse(kr_builder *b, kr_value *x)
{
    kr_require_least_rank(b, x, 2);
    kr_dim size = kr_same_size(b->dims, kr_size(x, -2), "the rows", kr_size(x, -1), "the columns");
    kr_value *a = kr_merge_axes(b, kr_widen(b, x), 0, kr_rank(x) - 2);
    kr_value *identity = kr_cast(b, kr_diagonal_mask(b, KR_OP_EQUAL, false, a->shape, 0), a->dtype);
    kr_value *state[STATE_COUNT] = {
        kr_concat(b, KR_VALUES(a, kr_broadcast(b, identity, a->shape)), 2)};
    state[PIVOTS] = kr_full(b, KR_I32, kr_shape_with(a->shape, 2, 1), -1);
    kr_repeat(b, size, (kr_values){STATE_COUNT, state}, clear_column, NULL);

    /* The left half is now a permutation, which its transpose undoes. */
    kr_value *order = kr_move_axis(b, kr_slice_axis(b, state[AUGMENTED], 2, 0, size, 1), 1, 2);
    kr_value *y = kr_matmul(b, order, kr_slice_axis(b, state[AUGMENTED], 2, size, size, 1));
    return kr_cast(b, kr_reshape(b, y, x->shape), x->dtype);
}
