/* A negative step is a slice and a reverse; a step known only at run time is a gather. */
#include "formulas/indexing.h"

/* The elements that one axis keeps: from `first`, over `length` positions in either direction. */
typedef struct run {
    kr_dim first, length;
} run;

/* Counts a negative bound from the end. Huge ones become the ends themselves, which a symbolic
 * extent may not be provably within. */
static kr_dim position(kr_dims *dims, kr_dim bound, kr_dim extent)
{
    int64_t huge = kr_is_static(extent) ? extent : KR_MAX_SIZE - 1;
    if (kr_is_static(bound) && (bound > huge || bound < -huge))
        return bound > 0 ? extent : -1;
    return kr_dim_if_less(dims, bound, 0, kr_dim_add(dims, bound, extent), bound);
}

static run forward_run(kr_dims *dims, kr_dim start, kr_dim end, kr_dim extent)
{
    start = kr_dim_max(dims, position(dims, start, extent), 0);
    end = kr_dim_min(dims, position(dims, end, extent), extent);
    return (run){start, kr_dim_max(dims, kr_dim_sub(dims, end, start), 0)};
}

static run backward_run(kr_dims *dims, kr_dim start, kr_dim end, kr_dim extent)
{
    start = kr_dim_clamp(dims, position(dims, start, extent), 0, kr_dim_sub(dims, extent, 1));
    end = kr_dim_max(dims, position(dims, end, extent), -1);
    return (run){start, kr_dim_max(dims, kr_dim_sub(dims, start, end), 0)};
}

static kr_value *slice_by_static_step(kr_builder *b, kr_value *x, int axis, kr_dim start,
                                      kr_dim end, int64_t step)
{
    kr_dims *dims = b->dims;
    KR_REQUIRE(b, step != 0, "a step must not be 0");
    kr_dim extent = kr_size(x, axis);
    run kept = (step > 0 ? forward_run : backward_run)(dims, start, end, extent);
    int64_t stride = step > 0 ? step : -step;
    if (stride >= kr_min64(kr_dim_range(dims, extent).high, KR_MAX_SIZE)) {
        kept.length = kr_dim_min(dims, kept.length, 1); /* rounding up could overflow 32 bits */
        stride = 1;
    }
    kr_dim size = kr_dim_ceil_div(dims, kept.length, stride), lowest = kept.first;
    if (step < 0)
        lowest = kr_dim_sub(dims, lowest, kr_dim_mul(dims, kr_dim_sub(dims, size, 1), stride));
    if (!kr_is_static(lowest)) /* An empty run may start anywhere. */
        lowest = kr_dim_min(dims, lowest, extent);
    x = kr_slice_axis(b, x, axis, size == 0 ? 0 : lowest, size, stride);
    return step < 0 ? kr_reverse(b, x, KR_AXIS(axis)) : x;
}

static kr_value *slice_by_any_step(kr_builder *b, kr_value *x, int axis, kr_dim start, kr_dim end,
                                   kr_dim step)
{
    kr_dims *dims = b->dims;
    run forward = forward_run(dims, start, end, kr_size(x, axis));
    run backward = backward_run(dims, start, end, kr_size(x, axis));
    kr_dim first = kr_dim_if_less(dims, step, 0, backward.first, forward.first);
    kr_dim length = kr_dim_if_less(dims, step, 0, backward.length, forward.length);
    kr_dim stride = kr_dim_max(dims, kr_dim_max(dims, step, kr_dim_sub(dims, 0, step)), 0);
    kr_value *indices = kr_iota(b, kr_dim_ceil_div(dims, length, stride));
    indices = kr_mul(b, indices, kr_dim_scalar(b, KR_I32, step));
    indices = kr_add(b, indices, kr_dim_scalar(b, KR_I32, first));
    return kr_gather(b, x, indices, axis);
}

kr_value *kr_slice_between(kr_builder *b, kr_value *x, int axis, kr_dim start, kr_dim end,
                           kr_dim step)
{
    return (kr_is_static(step) ? slice_by_static_step : slice_by_any_step)(b, x, axis, start, end,
                                                                           step);
}
