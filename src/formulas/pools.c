/* Pools that the core lacks. */
#include "formulas/images.h"
#include "formulas/indexing.h"

static kr_value *pad_spatially(kr_builder *b, kr_value *x, const kr_window *window, double fill)
{
    kr_shape before = kr_shape_filled(kr_rank(x), 0), after = before;
    for (int i = 0; i < kr_rank(x) - 2; i++) {
        before.dims[i + 2] = window->before[i];
        after.dims[i + 2] = window->after[i];
    }
    return kr_pad(b, x, before, after, KR_PAD_CONSTANT, kr_scalar(b, x->dtype, fill));
}

kr_value *kr_average_with_zeros(kr_builder *b, kr_value *x, kr_window window, kr_window zeros)
{
    for (int i = 0; i < kr_rank(x) - 2; i++) {
        window.before[i] = kr_dim_sub(b->dims, window.before[i], zeros.before[i]);
        window.after[i] = kr_dim_sub(b->dims, window.after[i], zeros.after[i]);
    }
    return kr_pool(b, KR_OP_AVERAGE_POOL, pad_spatially(b, x, &zeros, 0), window);
}

/* Replaces each spatial axis of x by two: the windows that `pooled` has, and their elements. */
static kr_value *unfold(kr_builder *b, kr_value *x, const kr_window *window, double fill,
                        kr_shape pooled)
{
    x = pad_spatially(b, x, window, fill);
    for (int i = pooled.rank - 3; i >= 0; i--) {
        kr_shape grid = KR_SHAPE(pooled.dims[i + 2], window->size[i]);
        kr_value *starts = kr_scale(b, kr_positions(b, KR_I32, grid, 0), (double)window->stride[i]);
        kr_value *taps = kr_scale(b, kr_positions(b, KR_I32, grid, 1), (double)window->dilation[i]);
        x = kr_gather(b, x, kr_add(b, starts, taps), i + 2);
    }
    return x;
}

kr_value *kr_numbered(kr_builder *b, kr_shape shape)
{
    return kr_reshape(b, kr_iota(b, kr_shape_count(b->dims, shape)), shape);
}

kr_value *kr_places_of_maxima(kr_builder *b, kr_value *x, kr_window window, kr_value *places)
{
    kr_value *y = kr_pool(b, KR_OP_MAX_POOL, x, window);
    kr_shape pooled = y->shape;
    places = unfold(b, places, &window, INT32_MAX, pooled);
    kr_value *elements = unfold(b, x, &window, 0, pooled);
    kr_axes taps = 0;
    for (int axis = 3; axis < kr_rank(elements); axis += 2) {
        y = kr_unsqueeze(b, y, axis);
        taps |= KR_AXIS(axis);
    }
    kr_value *beaten = kr_binary(b, KR_OP_LESS, elements, y);
    places = kr_select(b, beaten, kr_scalar(b, KR_I32, INT32_MAX), places);
    return kr_reshape(b, kr_reduce(b, KR_OP_REDUCE_MIN, places, taps), pooled);
}

static kr_value *to_column_major(kr_builder *b, kr_value *places, kr_shape plane)
{
    kr_perm reversal = {plane.rank};
    for (int axis = 0; axis < plane.rank; axis++)
        reversal.axes[axis] = plane.rank - 1 - axis;
    kr_value *table = kr_transpose(b, kr_numbered(b, kr_shape_permute(plane, reversal)), reversal);
    return kr_gather(b, kr_merge_axes(b, table, 0, plane.rank), places, 0);
}

/* |x|^p, widened. */
static kr_value *powered(kr_builder *b, kr_value *x, double p)
{
    x = kr_widen(b, x);
    return p == 2 ? kr_mul(b, x, x) : kr_binary_scalar(b, KR_OP_POW, kr_unary(b, KR_OP_ABS, x), p);
}

static kr_value *root(kr_builder *b, kr_value *x, double p, kr_dtype dtype)
{
    return kr_cast(
        b, p == 2 ? kr_unary(b, KR_OP_SQRT, x) : kr_binary_scalar(b, KR_OP_POW, x, 1 / p), dtype);
}

kr_value *kr_max_pool_indices(kr_builder *b, kr_value *x, kr_window window, kr_value *places,
                              kr_shape plane, bool column_major)
{
    places = kr_places_of_maxima(b, x, window, places);
    if (column_major)
        places = to_column_major(b, places, plane);
    kr_value *planes = kr_numbered(
        b, kr_shape_join(b->ctx, kr_shape_between(x->shape, 0, 2), kr_shape_filled(plane.rank, 1)));
    planes = kr_mul(b, planes, kr_dim_scalar(b, KR_I32, kr_shape_count(b->dims, plane)));
    return kr_cast(b, kr_add(b, places, planes), KR_I64);
}

kr_value *kr_lp_pool(kr_builder *b, kr_value *x, kr_window window, double p)
{
    double count = 1;
    for (int i = 0; i < KR_MAX_SPATIAL; i++)
        count *= (double)window.size[i];
    kr_value *sum = kr_scale(b, kr_average_with_zeros(b, powered(b, x, p), window, window), count);
    return root(b, sum, p, x->dtype);
}

kr_value *kr_lp_norm(kr_builder *b, kr_value *x, kr_axes axes, double p)
{
    return root(b, kr_reduce(b, KR_OP_REDUCE_SUM, powered(b, x, p), axes), p, x->dtype);
}
