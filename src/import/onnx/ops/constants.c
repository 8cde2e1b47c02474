/* Operators that compute nothing. */
#include "import/onnx/structure.h"

static kr_value *borrowed_vector(kr_builder *b, kr_dtype dtype, int count, const void *elements)
{
    return kr_constant_value(
        b, kr_constant_view(b->arena, dtype, KR_SHAPE(count), count ? elements : "", NULL));
}

/* A second form is left unasked, and so is refused. */
static kr_value *constant_of(kr_builder *b, kr_onnx_node *node)
{
    if (kr_onnx_has(node, "value"))
        return kr_constant_value(b, kr_onnx_tensor(node, "value"));
    if (kr_onnx_has(node, "sparse_value"))
        return kr_constant_value(b, kr_onnx_tensor(node, "sparse_value"));
    if (kr_onnx_has(node, "value_float"))
        return kr_scalar(b, KR_F32, kr_onnx_float(node, "value_float", 0));
    if (kr_onnx_has(node, "value_int"))
        return kr_ints(b, KR_I64, KR_SCALAR, &(int64_t){kr_onnx_int(node, "value_int", 0)});
    if (kr_onnx_has(node, "value_floats")) {
        kr_onnx_floats list = kr_onnx_float_list(node, "value_floats");
        return borrowed_vector(b, KR_F32, list.count, list.items);
    }
    if (kr_onnx_has(node, "value_ints")) {
        kr_onnx_ints list = kr_onnx_int_list(node, "value_ints");
        return borrowed_vector(b, KR_I64, list.count, list.items);
    }
    if (kr_onnx_has(node, "value_string") || kr_onnx_has(node, "value_strings"))
        kr_fail(b->ctx, KR_UNSUPPORTED, "its value is a string, which kerf does not support");
    kr_fail(b->ctx, KR_INVALID_MODEL, "it has no value");
}

static void import_constant(kr_builder *b, kr_onnx_node *node)
{
    const kr_proto_attribute *value = kr_onnx_any_attribute(node, "value");
    kr_onnx_set_item(node, 0,
                     value && value->tensor
                         ? kr_constant_item(b, value->tensor, kr_onnx_options(node))
                         : kr_tensor_item(constant_of(b, node)));
}

static void import_identity(kr_builder *b, kr_onnx_node *node)
{
    kr_item item = kr_onnx_item(node, 0);
    if (!kr_onnx_input_count(node))
        kr_fail(b->ctx, KR_INVALID_MODEL, "it has no input");
    kr_onnx_set_item(node, 0, item);
}

const kr_onnx_op kr_onnx_constants_ops[] = {
    {"Constant", import_constant, .limits = "strings are refused"},
    {"Identity", import_identity},
    {0},
};
