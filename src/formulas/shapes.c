/* An axis that is chosen at run time is a kr_dim like any other, so long as ranks stay known:
 * each question about it becomes arithmetic, which folds away when it is constant. */
#include "formulas/shapes.h"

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

/* Sizes that both shapes have cancel first, so that they may be 0. */
kr_dim kr_missing_size(kr_builder *b, kr_shape from, kr_shape known)
{
    for (int i = 0; i < known.rank; i++)
        for (int j = 0; j < from.rank; j++)
            if (known.dims[i] == from.dims[j])
                known.dims[i] = from.dims[j] = 1;
    kr_dim count = kr_shape_count(b->dims, from);
    return kr_dim_floor_div(b->dims, count, kr_shape_count(b->dims, known));
}

kr_value *kr_stack(kr_builder *b, kr_values parts, int axis)
{
    kr_values slabs = {parts.count, KR_NEW(b->arena, kr_value *, parts.count)};
    for (int i = 0; i < parts.count; i++) {
        if (kr_rank(parts.items[i]) != kr_rank(parts.items[0]))
            kr_fail(b->ctx, KR_INVALID_MODEL, "tensors of ranks %d and %d cannot be stacked",
                    kr_rank(parts.items[0]), kr_rank(parts.items[i]));
        slabs.items[i] = kr_unsqueeze(b, parts.items[i], axis);
    }
    return kr_concat(b, slabs, axis);
}
