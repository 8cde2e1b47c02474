#include "formulas/operands.h"

kr_value *kr_as_scalar(kr_builder *b, kr_value *value, const char *what)
{
    kr_same_size(b->dims, kr_shape_count(b->dims, value->shape),
                 kr_format(b->arena, "the number of elements in %s", what), 1, "one");
    return kr_reshape(b, value, KR_SCALAR);
}

kr_value *kr_widen(kr_builder *b, kr_value *x)
{
    return kr_cast(b, x, kr_is_float(x->dtype) && x->dtype != KR_F64 ? KR_F32 : KR_F64);
}

kr_value *kr_binary_onto(kr_builder *b, kr_op op, kr_value *x, kr_value *y)
{
    kr_value *result = kr_binary(b, op, x, y);
    KR_REQUIRE(b, kr_shape_compatible(b->dims, result->shape, x->shape),
               "the shape %s does not broadcast to %s", kr_shape_text(b->dims, y->shape),
               kr_shape_text(b->dims, x->shape));
    return result;
}

kr_value *kr_pick(kr_builder *b, kr_value *x, int axis, int index)
{
    return kr_squeeze(b, kr_slice_axis(b, x, axis, index, 1, 1), KR_AXIS(axis));
}

void kr_require_shape(kr_builder *b, const kr_value *value, const char *name, kr_shape shape)
{
    KR_REQUIRE(b, kr_shape_compatible(b->dims, value->shape, shape),
               "%s must have the shape %s, not %s", name, kr_shape_text(b->dims, shape),
               kr_shape_text(b->dims, value->shape));
}

void kr_require_least_rank(kr_builder *b, const kr_value *x, int least)
{
    KR_REQUIRE(b, kr_rank(x) >= least, "the input must have rank %d or more", least);
}

void kr_require_modest_rank(kr_builder *b, int64_t rank)
{
    if (rank > KR_MAX_RANK)
        kr_fail(b->ctx, KR_UNSUPPORTED, "a tensor would have %lld axes, and kerf's limit is %d",
                (long long)rank, KR_MAX_RANK);
}

kr_shape kr_sizes_of(kr_builder *b, kr_value *value)
{
    int64_t count = kr_require_static(b->dims, kr_shape_count(b->dims, value->shape),
                                      "the length of a list of sizes");
    kr_require_modest_rank(b, count);
    kr_shape sizes = {(int)count};
    for (int i = 0; i < sizes.rank; i++)
        sizes.dims[i] = kr_element_as_dim(b, value, i);
    return sizes;
}

kr_dim kr_size_of(kr_builder *b, kr_value *value, const char *name)
{
    kr_dim size = kr_element_as_dim(b, kr_as_scalar(b, value, name), 0);
    KR_REQUIRE(b, !kr_is_static(size) || (size >= 0 && size <= KR_MAX_SIZE),
               "%s must not be negative, and must fit in 32 bits", name);
    return size;
}

kr_value *kr_pad_end(kr_builder *b, kr_value *x, int axis, kr_dim count, double fill)
{
    kr_shape none = kr_shape_filled(kr_rank(x), 0);
    return kr_pad(b, x, none, kr_shape_with(none, axis, count), KR_PAD_CONSTANT,
                  kr_scalar(b, x->dtype, fill));
}
