/* The module's outputs, and what stands in for tensors that could not be imported. */
#include <string.h>

#include "import/onnx/importer.h"

kr_value *kr_stand_in_for(kr_scope *scope, const kr_definition *definition)
{
    if (!definition->info)
        return NULL;
    kr_tensor_spec type = kr_proto_spec(scope->builder.arena, definition->info);
    return kr_stand_in(&scope->builder, &type);
}

static bool is_taken(const kr_importer *importer, const char *name)
{
    for (int i = 0; i < importer->added_outputs.count; i++)
        if (strcmp(importer->added_outputs.items[i].name, name) == 0)
            return true;
    return kr_map_get(&importer->model->main->names, name) != NULL;
}

void kr_onnx_add_model_output(kr_onnx_node *node, const char *suffix, kr_value *value)
{
    kr_importer *importer = node->scope->importer;
    kr_arena *arena = node->builder.arena;
    const char *stem = kr_format(arena, "%s_%s", node->proto->output_names.items[0], suffix);
    const char *name = stem;
    for (int number = 2; is_taken(importer, name); number++)
        name = kr_format(arena, "%s_%d", stem, number);
    KR_PUSH(arena, importer->added_outputs, (kr_named_value){name, value});
}

static kr_named_values all_tensors(const kr_scope *scope)
{
    kr_definitions definitions = scope->graph->definitions;
    kr_named_values tensors = {0};
    for (int slot = 0; slot < definitions.count; slot++)
        KR_PUSH(scope->builder.arena, tensors,
                (kr_named_value){definitions.items[slot]->name, scope->items[slot].tensor});
    return tensors;
}

kr_named_values kr_import_outputs(kr_scope *scope)
{
    kr_builder *b = &scope->builder;
    const kr_importer *importer = scope->importer;
    kr_definitions results = scope->graph->results;
    if (!results.count)
        kr_fail(b->ctx, KR_INVALID_MODEL, "the model has no outputs");
    kr_named_values outputs = {0};
    for (int i = 0; i < results.count; i++) {
        kr_item item = kr_scope_get(scope, results.items[i]);
        if (item.tensor)
            KR_PUSH(b->arena, outputs, (kr_named_value){results.items[i]->name, item.tensor});
        else if (!importer->problems.count)
            kr_fail(b->ctx, KR_UNSUPPORTED,
                    "the output \"%s\" is %s\nexport the model with only tensors as its outputs",
                    kr_printable(b->arena, results.items[i]->name),
                    item.kind == KR_ITEM_SEQUENCE ? "a sequence" : "an empty optional");
    }
    for (int i = 0; i < importer->added_outputs.count; i++)
        KR_PUSH(b->arena, outputs, importer->added_outputs.items[i]);
    if (importer->problems.count)
        kr_add_frontier(b, &outputs, all_tensors(scope));
    return outputs;
}
