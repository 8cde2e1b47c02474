/* A convolution as patches times the filter, which needs no size to be static. */
#include "formulas/products.h"

/* x[batch, rows, ...] becomes [batch, rows * taps, ...], with one place for each window. */
static kr_value *gather_taps(kr_builder *b, kr_value *x, const kr_window *window, int spatial,
                             kr_dim taps)
{
    kr_dims *dims = b->dims;
    int axis = spatial + 2;
    int64_t stride = window->stride[spatial], dilation = window->dilation[spatial];
    KR_REQUIRE(b, stride >= 1 && dilation >= 1, "strides and dilations must be positive");
    if (taps == 1 && stride == 1)
        return x;
    kr_dim reach = kr_dim_mul(dims, kr_dim_sub(dims, taps, 1), dilation);
    kr_dim count = kr_dim_ceil_div(dims, kr_dim_sub(dims, kr_size(x, axis), reach), stride);
    kr_shape_check(dims, KR_SHAPE(taps, count));
    kr_value *offsets = kr_unsqueeze(b, kr_scale(b, kr_iota(b, taps), (double)dilation), 1);
    kr_value *places = kr_add(b, offsets, kr_scale(b, kr_iota(b, count), (double)stride));
    return kr_merge_axes(b, kr_move_axis(b, kr_gather(b, x, places, axis), axis, 2), 1, 3);
}

kr_value *kr_dynamic_conv(kr_builder *b, kr_value *x, kr_value *filter, kr_value *bias,
                          kr_window window, int64_t groups)
{
    kr_dims *dims = b->dims;
    int rank = kr_rank(x);
    kr_require_rank(dims, filter, "the filter", rank);
    kr_same_size(dims, kr_size(x, 1), "the input's channels",
                 kr_dim_mul(dims, kr_size(filter, 1), groups), "those that the filter expects");
    kr_shape before = kr_shape_filled(rank, 0), after = before;
    for (int axis = 2; axis < rank; axis++) {
        before.dims[axis] = window.before[axis - 2];
        after.dims[axis] = window.after[axis - 2];
    }
    x = kr_pad(b, x, before, after, KR_PAD_CONSTANT, NULL);
    for (int axis = 2; axis < rank; axis++)
        x = gather_taps(b, x, &window, axis - 2, kr_size(filter, axis));

    kr_shape result = kr_shape_with(x->shape, 1, kr_size(filter, 0));
    filter = kr_merge_axes(b, filter, 1, rank);
    x = kr_split_axis(b, kr_merge_axes(b, x, 2, rank), 1, KR_SHAPE(groups, kr_size(filter, 1)));
    kr_dim each = kr_dim_floor_div(dims, kr_size(filter, 0), groups);
    filter = kr_split_axis(b, filter, 0, KR_SHAPE(groups, each));
    kr_value *y = kr_reshape(b, kr_matmul(b, filter, x), result);
    if (!bias)
        return y;
    kr_require_shape(b, bias, "the bias", KR_SHAPE(kr_size(y, 1)));
    return kr_add(b, y, kr_along_axis(b, bias, 1, rank));
}
