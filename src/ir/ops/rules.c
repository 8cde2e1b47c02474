#include "ir/ops/rules.h"

kr_dim kr_same_size(kr_dims *dims, kr_dim a, const char *a_name, kr_dim b, const char *b_name)
{
    kr_dim merged;
    KR_REQUIRE(dims, kr_dim_unify(dims, a, b, &merged), "%s (%s) and %s (%s) must be equal", a_name,
               kr_dim_text(dims, a), b_name, kr_dim_text(dims, b));
    return merged;
}

void kr_require_rank(kr_dims *dims, const kr_value *value, const char *name, int rank)
{
    KR_REQUIRE(dims, kr_rank(value) == rank, "%s must have rank %d, not the shape %s", name, rank,
               kr_shape_text(dims, value->shape));
}

void kr_require_axis(kr_dims *dims, const kr_value *value, int axis)
{
    KR_REQUIRE(dims, axis >= 0 && axis < kr_rank(value), "the shape %s has no axis %d",
               kr_shape_text(dims, value->shape), axis);
}

void kr_require_axes(kr_dims *dims, const kr_value *value, kr_axes axes)
{
    for (int axis = 0; axes >> axis; axis++)
        if (kr_has_axis(axes, axis))
            kr_require_axis(dims, value, axis);
}

int kr_all_aligned(const kr_node *node)
{
    return node->input_count;
}

int kr_first_aligned(const kr_node *node)
{
    (void)node;
    return 1;
}

kr_value *kr_zero_bias(kr_builder *b, kr_dtype dtype, kr_dim count)
{
    if (!kr_is_static(count))
        return kr_full(b, dtype, KR_SHAPE(count), 0);
    const kr_constant *zero = kr_constant_of(kr_reals(b, dtype, KR_SHAPE(1), &(double){0}));
    return kr_constant_value(b, kr_constant_broadcast(b->arena, zero, KR_SHAPE(count)));
}
