/* An axis that is chosen at run time is a kr_dim like any other, so long as ranks stay known:
 * each question about it becomes arithmetic, which folds away when it is constant. */
#include "import/onnx/ops/operands.h"

kr_dim kr_dim_is(kr_dims *dims, kr_dim a, kr_dim b)
{
    kr_dim gap = kr_dim_sub(dims, a, b);
    kr_dim rising = kr_dim_add(dims, 1, gap), falling = kr_dim_sub(dims, 1, gap);
    return kr_dim_clamp(dims, kr_dim_min(dims, rising, falling), 0, 1);
}

static kr_dim only_if_equal(kr_dims *dims, kr_dim a, kr_dim b, kr_dim then)
{
    return kr_dim_mul(dims, kr_dim_is(dims, a, b), then);
}

static kr_shape written_axes(kr_builder *b, kr_onnx_node *node, int since, int index)
{
    if (kr_onnx_opset(node) >= since) {
        kr_value *axes = kr_onnx_optional_input(node, index);
        return axes ? kr_onnx_sizes(b, axes) : KR_SCALAR;
    }
    kr_onnx_ints axes = kr_onnx_int_list(node, "axes");
    return kr_onnx_sizes(b, kr_ints(b, KR_I64, KR_SHAPE(axes.count), axes.items));
}

kr_shape kr_onnx_axis_list(kr_builder *b, kr_onnx_node *node, int since, int index, int rank)
{
    kr_shape axes = written_axes(b, node, since, index);
    for (int i = 0; i < axes.rank; i++) {
        kr_dim axis = axes.dims[i];
        axes.dims[i] = kr_is_static(axis)
                           ? kr_onnx_axis(b, axis, rank)
                           : kr_dim_clamp(b->dims, kr_dim_mod(b->dims, axis, rank), 0, rank - 1);
    }
    return axes;
}

kr_shape kr_leading_axes(int count)
{
    kr_shape axes = {count};
    for (int i = 0; i < count; i++)
        axes.dims[i] = i;
    return axes;
}

kr_axes kr_axis_set(kr_shape axes)
{
    kr_axes set = 0;
    for (int i = 0; i < axes.rank; i++)
        set |= KR_AXIS(axes.dims[i]);
    return set;
}

static void require_distinct(kr_builder *b, kr_shape axes, int rank)
{
    KR_REQUIRE(b, axes.rank <= rank, "%d axes are listed, but there are only %d", axes.rank, rank);
    for (int i = 0; i < axes.rank; i++)
        for (int j = 0; j < i; j++)
            KR_REQUIRE(b, axes.dims[i] != axes.dims[j], "axis %s is listed twice",
                       kr_dim_text(b->dims, axes.dims[i]));
}

kr_shape kr_spread_over_axes(kr_builder *b, kr_shape axes, kr_shape items, kr_shape defaults)
{
    require_distinct(b, axes, defaults.rank);
    KR_REQUIRE(b, items.rank == axes.rank, "a list has %d entries for %d axes", items.rank,
               axes.rank);
    kr_shape spread = defaults;
    for (int axis = 0; axis < spread.rank; axis++)
        for (int i = 0; i < axes.rank; i++) {
            kr_dim change = kr_dim_sub(b->dims, items.dims[i], defaults.dims[axis]);
            spread.dims[axis] = kr_dim_add(b->dims, spread.dims[axis],
                                           only_if_equal(b->dims, axes.dims[i], axis, change));
        }
    return spread;
}

kr_shape kr_axis_flags(kr_builder *b, kr_shape axes, int rank)
{
    kr_shape flags = kr_shape_filled(rank, 0);
    for (int axis = 0; axis < rank; axis++)
        for (int i = 0; i < axes.rank; i++)
            flags.dims[axis] =
                kr_dim_max(b->dims, flags.dims[axis], kr_dim_is(b->dims, axes.dims[i], axis));
    return flags;
}

/* Where the axes that are not listed lie, in order. */
static kr_shape unlisted_axes(kr_builder *b, kr_shape axes, int rank)
{
    require_distinct(b, axes, rank);
    kr_shape flags = kr_axis_flags(b, axes, rank), unlisted = kr_shape_filled(rank - axes.rank, 0);
    kr_dim passed = 0;
    for (int axis = 0; axis < rank; axis++) {
        /* The i-th lies beyond this axis if no more than i have been passed. */
        passed = kr_dim_add(b->dims, passed, kr_dim_sub(b->dims, 1, flags.dims[axis]));
        for (int i = 0; i < unlisted.rank; i++)
            unlisted.dims[i] =
                kr_dim_add(b->dims, unlisted.dims[i], kr_dim_if_less(b->dims, i, passed, 0, 1));
    }
    return unlisted;
}

kr_shape kr_shape_without_listed(kr_builder *b, kr_shape shape, kr_shape axes)
{
    if (kr_shape_is_static(axes))
        return kr_shape_without(shape, kr_axis_set(axes));
    kr_shape kept = unlisted_axes(b, axes, shape.rank), result = kr_shape_filled(kept.rank, 0);
    for (int i = 0; i < kept.rank; i++)
        for (int axis = i; axis <= i + axes.rank; axis++)
            result.dims[i] =
                kr_dim_add(b->dims, result.dims[i],
                           only_if_equal(b->dims, kept.dims[i], axis, shape.dims[axis]));
    return result;
}

kr_shape kr_shape_with_listed(kr_builder *b, kr_shape shape, kr_shape axes)
{
    int rank = kr_shape_join(b->ctx, shape, axes).rank;
    return kr_spread_over_axes(b, unlisted_axes(b, axes, rank), shape, kr_shape_filled(rank, 1));
}

kr_shape kr_shape_around_axis(kr_dims *dims, kr_shape shape, kr_dim axis)
{
    kr_shape view = KR_SHAPE(0, 0, 0);
    for (int i = 0; i < shape.rank; i++) {
        kr_dim chosen = kr_dim_is(dims, axis, i);
        int bounds[] = {0, i, i + 1, shape.rank};
        for (int part = 0; part < 3; part++) {
            kr_dim size =
                kr_shape_count(dims, kr_shape_between(shape, bounds[part], bounds[part + 1]));
            view.dims[part] = kr_dim_add(dims, view.dims[part], kr_dim_mul(dims, chosen, size));
        }
    }
    return view;
}

int kr_onnx_running_axis(kr_builder *b, kr_onnx_node *node, kr_value **x)
{
    kr_shape axes = kr_onnx_axis_list(b, node, 0, 1, kr_rank(*x));
    KR_REQUIRE(b, axes.rank == 1, "there must be one axis");
    if (kr_is_static(axes.dims[0]))
        return (int)axes.dims[0];
    *x = kr_reshape(b, *x, kr_shape_around_axis(b->dims, (*x)->shape, axes.dims[0]));
    return 1;
}
