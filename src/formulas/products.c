#include "formulas/products.h"

#include "formulas/indexing.h"

kr_value *kr_numpy_matmul(kr_builder *b, kr_value *lhs, kr_value *rhs)
{
    bool row = kr_rank(lhs) == 1, column = kr_rank(rhs) == 1;
    lhs = row ? kr_unsqueeze(b, lhs, 0) : lhs;
    rhs = column ? kr_unsqueeze(b, rhs, 1) : rhs;
    kr_value *y = kr_matmul(b, lhs, rhs);
    kr_axes added = (row ? KR_AXIS(kr_rank(y) - 2) : 0) | (column ? KR_AXIS(kr_rank(y) - 1) : 0);
    return kr_squeeze(b, y, added);
}

/* With few choices, their weights
 * are copied out; with many, it is cheaper to apply every group and keep the chosen results. */
kr_value *kr_grouped_matmul(kr_builder *b, kr_value *x, kr_value *weights, kr_value *groups)
{
    if (kr_dim_at_most(b->dims, kr_shape_count(b->dims, groups->shape), kr_size(weights, 0))) {
        kr_value *rows = kr_reshape(b, x, KR_SHAPE(kr_size(x, 0), 1, 1, kr_size(x, 1)));
        return kr_squeeze(b, kr_matmul(b, rows, kr_gather(b, weights, groups, 0)), KR_AXIS(2));
    }
    kr_value *side_by_side = kr_merge_axes(b, kr_move_axis(b, weights, 0, 1), 1, 3);
    kr_value *all = kr_split_axis(b, kr_matmul(b, x, side_by_side), 1,
                                  KR_SHAPE(kr_size(weights, 0), kr_size(weights, 2)));
    return kr_gather_nd(b, all, kr_element_coordinates(b, groups, 1));
}
