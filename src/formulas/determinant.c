/* Determinants, by Gaussian elimination with partial pivoting. No rows are swapped, so that all
 * steps are alike: a pivot's row is subtracted from itself too, and being zero is not chosen again.
 */
#include "formulas/composite.h"
#include "formulas/indexing.h"
#include "formulas/repeat.h"

/* All are [matrix, row, column]. UNUSED is 1 for each row that has not been a pivot's. */
enum { MATRICES, UNUSED, PRODUCT, STATE_COUNT };

static kr_value *sum_of_rows(kr_builder *b, kr_value *chosen, kr_value *x)
{
    kr_value *rows = kr_select(b, chosen, x, kr_scalar(b, x->dtype, 0));
    return kr_reduce(b, KR_OP_REDUCE_SUM, rows, KR_AXIS(1));
}

static void eliminate_column(kr_builder *b, kr_value *index, kr_value **state, const void *argument)
{
    (void)argument;
    kr_value *a = state[MATRICES], *rows = kr_positions(b, KR_I32, a->shape, 1);
    kr_value *column = kr_gather(b, a, kr_with_rank(b, index, 1), 2);
    kr_value *best = kr_arg_reduce(b, KR_OP_ARG_MAX, kr_unary(b, KR_OP_ABS, column), 1);
    kr_value *chosen = kr_binary(b, KR_OP_EQUAL, rows, best);
    kr_value *pivot = sum_of_rows(b, chosen, column);

    /* Moving the row up past each unused one would change the sign. */
    kr_value *passed = sum_of_rows(b, kr_binary(b, KR_OP_LESS, rows, best), state[UNUSED]);
    kr_value *sign = kr_offset(b, kr_scale(b, kr_binary_scalar(b, KR_OP_MOD, passed, 2), -2), 1);
    state[PRODUCT] = kr_mul(b, state[PRODUCT], kr_mul(b, pivot, sign));
    state[UNUSED] = kr_select(b, chosen, kr_scalar(b, a->dtype, 0), state[UNUSED]);

    kr_value *singular = kr_cast(b, kr_binary_scalar(b, KR_OP_EQUAL, pivot, 0), a->dtype);
    kr_value *factors = kr_div(b, column, kr_add(b, pivot, singular));
    state[MATRICES] = kr_sub(b, a, kr_mul(b, factors, sum_of_rows(b, chosen, a)));
}

kr_roles kr_formula_det(kr_builder *b, const kr_composite_attrs *attrs, kr_roles in)
{
    (void)attrs;
    kr_value *x = in.items[0], *state[STATE_COUNT];
    kr_require_least_rank(b, x, 2);
    kr_shape batch = kr_shape_between(x->shape, 0, kr_rank(x) - 2);
    kr_dim count = kr_shape_count(b->dims, batch);
    kr_dim size = kr_same_size(b->dims, kr_size(x, -2), "the rows", kr_size(x, -1), "the columns");
    state[MATRICES] = kr_reshape(b, kr_widen(b, x), KR_SHAPE(count, size, size));
    state[UNUSED] = kr_full(b, state[MATRICES]->dtype, KR_SHAPE(count, size, 1), 1);
    state[PRODUCT] = kr_full(b, state[MATRICES]->dtype, KR_SHAPE(count, 1, 1), 1);
    kr_repeat(b, size, (kr_values){STATE_COUNT, state}, eliminate_column, NULL);
    return (kr_roles){{kr_cast(b, kr_reshape(b, state[PRODUCT], batch), x->dtype)}};
}
