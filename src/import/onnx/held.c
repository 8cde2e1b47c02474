#include "import/onnx/held.h"

#include "import/onnx/importer.h"

kr_value *kr_onnx_numbers_input(kr_onnx_node *node, int index)
{
    kr_item item = kr_onnx_item(node, index);
    return kr_proto_is_narrow(item.held_type) ? item.tensor : kr_onnx_optional_input(node, index);
}

int kr_onnx_held_type(kr_onnx_node *node, int index)
{
    return kr_onnx_item(node, index).held_type;
}

void kr_onnx_set_held_output(kr_onnx_node *node, int index, kr_value *value, int held_type)
{
    kr_onnx_set_item(node, index, (kr_item){KR_ITEM_TENSOR, value, .held_type = held_type});
}

int kr_onnx_narrow_type(kr_onnx_node *node, const char *name)
{
    int64_t element_type = kr_onnx_int(node, name, 0);
    return kr_proto_is_narrow(element_type) ? (int)element_type : 0;
}

bool kr_passes_held_type(const kr_onnx_node *node)
{
    kr_names moving =
        KR_NAMES("Expand", "Flatten", "Gather", "Reshape", "Slice", "Split", "Squeeze", "Tile",
                 "Transpose", "Unsqueeze", "ai.onnx.ml.ArrayFeatureExtractor");
    return kr_has_name(moving, node->proto->op) && !kr_is_own_operator(node);
}

void kr_check_held_outputs(kr_scope *scope)
{
    kr_builder *b = &scope->builder;
    for (int i = 0; i < scope->graph->results.count; i++) {
        const kr_definition *result = scope->graph->results.items[i];
        kr_item item = kr_scope_get(scope, result);
        if (!item.held_type)
            continue;
        const char *what =
            kr_format(b->arena, "the output \"%s\"", kr_printable(b->arena, result->name));
        if (item.held_type != KR_PROTO_STRING || kr_constant_of(item.tensor))
            kr_fail(b->ctx, KR_UNSUPPORTED, "%s",
                    kr_proto_type_refusal(b->arena, what, item.held_type));
        kr_notify(b->ctx,
                  "%s holds strings, so it gives each label's place in the model's list of "
                  "them instead, from 0",
                  what);
    }
}
