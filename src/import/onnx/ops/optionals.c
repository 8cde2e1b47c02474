/* Optionals. Whether one is empty is known at conversion, and one that is not is its element. */
#include "import/onnx/structure.h"

static bool has_element(kr_item item)
{
    return item.kind == KR_ITEM_TENSOR || item.kind == KR_ITEM_SEQUENCE;
}

static void import_optional(kr_builder *b, kr_onnx_node *node)
{
    kr_item item = kr_onnx_item(node, 0);
    if (!kr_onnx_has(node, "type") && !has_element(item))
        kr_fail(b->ctx, KR_INVALID_MODEL, "it has neither an element nor a type");
    kr_onnx_set_item(node, 0, has_element(item) ? item : (kr_item){KR_ITEM_EMPTY_OPTIONAL});
}

static void import_has_element(kr_builder *b, kr_onnx_node *node)
{
    kr_onnx_set_output(node, 0, kr_scalar(b, KR_BOOL, has_element(kr_onnx_item(node, 0))));
}

static void import_get_element(kr_builder *b, kr_onnx_node *node)
{
    kr_item item = kr_onnx_item(node, 0);
    if (!has_element(item))
        kr_fail(b->ctx, KR_INVALID_MODEL, "the optional is empty");
    kr_onnx_set_item(node, 0, item);
}

const kr_onnx_op kr_onnx_optionals_ops[] = {
    {"Optional", import_optional},
    {"OptionalGetElement", import_get_element},
    {"OptionalHasElement", import_has_element},
    {0},
};
