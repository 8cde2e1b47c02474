/* Unique: sort the slices, and keep the first of each run of equal ones. */
#include <math.h>

#include "formulas/composite.h"
#include "formulas/indexing.h"
#include "formulas/repeat.h"

/* The indices that put a vector in rising order, with ties as they stood. That is top_k's order
 * for the reversed vector, reversed. */
static kr_value *rising_order(kr_builder *b, kr_value *keys)
{
    kr_dim count = kr_size(keys, 0);
    kr_value *falling = kr_top_k(b, kr_reverse(b, keys, KR_AXIS(0)), count).items[1];
    kr_value *last = kr_dim_scalar(b, KR_I32, kr_dim_sub(b->dims, count, 1));
    return kr_sub(b, last, kr_reverse(b, falling, KR_AXIS(0)));
}

/* Sorting by each column in turn, from the last, sorts the rows. */
static void sort_by_column(kr_builder *b, kr_value *step, kr_value **order, const void *argument)
{
    kr_value *keys = *(kr_value *const *)argument;
    kr_value *last = kr_dim_scalar(b, KR_I32, kr_dim_sub(b->dims, kr_size(keys, 1), 1));
    kr_value *column = kr_gather(b, keys, kr_sub(b, last, step), 1);
    *order = kr_gather(b, *order, rising_order(b, kr_gather(b, column, *order, 0)), 0);
}

/* A row of comparable numbers for each slice. NaN equals itself, and comes after infinity. */
static kr_value *keys_of(kr_builder *b, kr_value *x, int axis)
{
    kr_value *keys = kr_merge_axes(b, kr_move_axis(b, x, axis, 0), 1, kr_rank(x));
    if (!kr_is_float(x->dtype))
        return x->dtype == KR_BOOL ? kr_cast(b, keys, KR_I32) : keys;
    keys = kr_unsqueeze(b, keys, 2);
    kr_value *is_nan = kr_binary(b, KR_OP_NOT_EQUAL, keys, keys);
    keys = kr_select(b, is_nan, kr_scalar(b, x->dtype, INFINITY), keys);
    return kr_merge_axes(b, kr_concat(b, KR_VALUES(keys, kr_cast(b, is_nan, x->dtype)), 2), 1, 3);
}

static kr_value *starts_run(kr_builder *b, kr_value *sorted)
{
    kr_value *earlier = kr_offset(b, kr_iota(b, kr_size(sorted, 0)), -1);
    kr_value *previous = kr_gather(b, sorted, kr_clamp(b, earlier, 0, INFINITY), 0);
    kr_value *differs = kr_binary(b, KR_OP_NOT_EQUAL, sorted, previous);
    differs = kr_squeeze(b, kr_reduce(b, KR_OP_REDUCE_MAX, differs, KR_AXIS(1)), KR_AXIS(1));
    return kr_binary(b, KR_OP_OR, differs, kr_binary_scalar(b, KR_OP_LESS, earlier, 0));
}

kr_roles kr_formula_unique(kr_builder *b, const kr_composite_attrs *attrs, kr_roles in)
{
    kr_value *x = in.items[0];
    if (attrs->unique.axis < 0)
        x = kr_merge_axes(b, x, 0, kr_rank(x));
    int axis = (int)kr_max64(attrs->unique.axis, 0);
    kr_dim count = kr_size(x, axis);
    kr_value *keys = keys_of(b, x, axis), *order = kr_iota(b, count);
    kr_repeat(b, kr_size(keys, 1), (kr_values){1, &order}, sort_by_column, (const void *)&keys);

    kr_value *starts = starts_run(b, kr_gather(b, keys, order, 0));
    kr_value *firsts = kr_gather(b, order, kr_squeeze(b, kr_nonzero(b, starts), KR_AXIS(1)), 0);
    kr_value *runs = kr_offset(b, kr_cumsum(b, kr_cast(b, starts, KR_I32), 0, false, false), -1);
    kr_value *inverse = kr_sum_by_place(b, runs, order, count);
    kr_dim distinct = kr_size(firsts, 0);
    if (!attrs->unique.sorted) {
        kr_value *appearance = rising_order(b, firsts);
        firsts = kr_gather(b, firsts, appearance, 0);
        kr_value *places = kr_sum_by_place(b, kr_iota(b, distinct), appearance, distinct);
        inverse = kr_gather(b, places, inverse, 0);
    }
    kr_value *counts =
        kr_sum_by_place(b, kr_full(b, KR_I32, KR_SHAPE(count), 1), inverse, distinct);
    kr_roles out = {{kr_gather(b, x, firsts, axis), firsts, inverse, counts}};
    for (int role = 1; out.items[role]; role++)
        out.items[role] = kr_cast(b, out.items[role], KR_I64);
    return out;
}
