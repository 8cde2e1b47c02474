/* The module's outputs, and what stands in for tensors that could not be imported. */
#include <string.h>

#include "import/onnx/importer.h"

kr_value *kr_stand_in(kr_scope *scope, const kr_definition *definition)
{
    kr_builder *b = &scope->builder;
    if (!definition->info)
        return NULL;
    kr_tensor_spec type = kr_proto_spec(b->arena, definition->info);
    /* Integers are often sizes, whose readers would fail for want of their values. */
    if (type.rank < 0 || !type.has_dtype || !kr_is_float(type.dtype))
        return NULL;

    kr_shape shape = {type.rank};
    double count = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        const char *symbol = type.symbols[axis];
        if (symbol && !kr_map_get(&b->dims->declared, symbol))
            return NULL;
        shape.dims[axis] = symbol ? kr_dim_declare(b->dims, symbol) : type.sizes[axis].low;
        count *= (double)kr_max64(type.sizes[axis].low, 1);
    }
    if (count > KR_MAX_SIZE)
        return NULL;
    b->dims->learning = false; /* a guess proves nothing */
    KR_PUSH(b->arena, b->module->input_names, definition->name);
    return kr_parameter(b, type.dtype, shape);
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

/* Makes outputs of all that was computed and that nothing built has used. */
static void add_frontier(kr_scope *scope, kr_named_values *outputs)
{
    kr_arena *arena = scope->builder.arena;
    bool *is_output = KR_NEW(arena, bool, scope->builder.module->value_count);
    for (int i = 0; i < outputs->count; i++)
        is_output[outputs->items[i].value->id] = true;
    for (int slot = 0; slot < scope->graph->definitions.count; slot++) {
        kr_value *value = scope->items[slot].tensor;
        if (!value || value->uses || is_output[value->id] || kr_op_is(value->node->op, KR_PLUMBING))
            continue;
        is_output[value->id] = true;
        KR_PUSH(arena, *outputs,
                (kr_named_value){scope->graph->definitions.items[slot]->name, value});
    }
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
        add_frontier(scope, &outputs);
    return outputs;
}
