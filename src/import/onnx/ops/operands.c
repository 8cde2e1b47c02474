#include "import/onnx/ops/operands.h"

kr_value *kr_onnx_scalar(kr_builder *b, kr_value *value, const char *what)
{
    kr_same_size(b->dims, kr_shape_count(b->dims, value->shape),
                 kr_format(b->arena, "the number of elements in %s", what), 1, "one");
    return kr_reshape(b, value, KR_SCALAR);
}

kr_value *kr_onnx_widen(kr_builder *b, kr_value *x)
{
    return kr_cast(b, x, kr_is_float(x->dtype) && x->dtype != KR_F64 ? KR_F32 : KR_F64);
}

kr_value *kr_onnx_apply(kr_builder *b, kr_op op, kr_value *x, kr_value *y)
{
    kr_value *result = kr_binary(b, op, x, y);
    KR_REQUIRE(b, kr_shape_compatible(b->dims, result->shape, x->shape),
               "the shape %s does not broadcast to %s", kr_shape_text(b->dims, y->shape),
               kr_shape_text(b->dims, x->shape));
    return result;
}

kr_value *kr_onnx_input_of_rank(kr_builder *b, kr_onnx_node *node, int least)
{
    kr_value *x = kr_onnx_input(node, 0);
    KR_REQUIRE(b, kr_rank(x) >= least, "the input must have rank %d or more", least);
    return x;
}

int64_t kr_onnx_count(kr_builder *b, kr_onnx_node *node, const char *name)
{
    int64_t count = kr_onnx_required_int(node, name);
    KR_REQUIRE(b, count >= 1 && count <= KR_MAX_SIZE, "%s must be positive and fit in 32 bits",
               name);
    return count;
}

int64_t kr_onnx_count_or_one(kr_builder *b, kr_onnx_node *node, const char *name)
{
    return kr_onnx_has(node, name) ? kr_onnx_count(b, node, name) : 1;
}

kr_dim kr_onnx_size_input(kr_builder *b, kr_onnx_node *node, int index, const char *name)
{
    kr_dim size = kr_element_as_dim(b, kr_onnx_scalar(b, kr_onnx_input(node, index), name), 0);
    KR_REQUIRE(b, !kr_is_static(size) || (size >= 0 && size <= KR_MAX_SIZE),
               "%s must not be negative, and must fit in 32 bits", name);
    return size;
}

kr_value *kr_onnx_pick(kr_builder *b, kr_value *x, int axis, int index)
{
    return kr_squeeze(b, kr_slice_axis(b, x, axis, index, 1, 1), KR_AXIS(axis));
}

void kr_onnx_require_shape(kr_builder *b, const kr_value *value, const char *name, kr_shape shape)
{
    KR_REQUIRE(b, kr_shape_compatible(b->dims, value->shape, shape),
               "%s must have the shape %s, not %s", name, kr_shape_text(b->dims, shape),
               kr_shape_text(b->dims, value->shape));
}
