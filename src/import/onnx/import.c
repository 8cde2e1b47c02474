/* The reader of ONNX files. */
#include "import/onnx.h"
#include "import/onnx/importer.h"
#include "import/onnx/registry.h"
#include "import/onnx/replace/edit.h"

static void select_nodes(kr_model *base, kr_names cuts, kr_names outputs)
{
    kr_proto_model *model = (kr_proto_model *)base;
    kr_proto_link(model, cuts, outputs);
    kr_tell_of_idle_replacements(model);
}

static bool needs(const kr_model *base, const char *input)
{
    const kr_definition *definition =
        kr_map_get(&((const kr_proto_model *)base)->main->names, input);
    return definition && definition->used;
}

static kr_named_values build(const kr_model *base, kr_builder *b, const kr_import_options *options,
                             kr_named_values inputs, kr_problems *problems)
{
    const kr_proto_model *model = (const kr_proto_model *)base;
    kr_table operators = kr_onnx_operator_map(b->arena, options);
    kr_importer importer = {b->ctx,
                            model,
                            options,
                            &operators,
                            b->module,
                            .allowance = KR_MAX_GROWTH,
                            .is_inlining = !problems};
    for (int i = 0; i < model->graphs.count; i++)
        importer.allowance += model->graphs.items[i]->definitions.count;

    kr_scope scope = kr_scope_new(&importer, model->main, b);
    for (int i = 0; i < inputs.count; i++) {
        const kr_definition *input = kr_map_get(&model->main->names, inputs.items[i].name);
        if (input)
            scope.items[input->slot] = kr_tensor_item(inputs.items[i].value);
    }
    kr_import_nodes(&scope);
    for (int i = 0; i < model->main->definitions.count; i++)
        model->main->definitions.items[i]->value =
            scope.items[i].kind == KR_ITEM_TENSOR ? scope.items[i].tensor : NULL;
    if (problems)
        *problems = importer.problems;
    else if (importer.problems.count)
        kr_fail_with(b->ctx, importer.problems.items);
    return kr_import_outputs(&scope);
}

static void describe(const kr_model *base, bool is_cut, kr_import *import)
{
    const kr_proto_model *model = (const kr_proto_model *)base;
    import->opset = import->module->onnx_opset = kr_proto_opset_version(model->opsets, "");
    import->producer = model->producer;
    kr_table places = {0};
    for (int g = 0; g < model->graphs.count; g++) {
        const kr_proto_graph *graph = model->graphs.items[g];
        kr_proto_nodes nodes = is_cut ? graph->order : graph->nodes;
        for (int i = 0; i < nodes.count; i++)
            kr_count_op(import, &places, nodes.items[i]->op);
    }
    kr_proto_count_parameters(model, import);
}

static const kr_reader reader = {kr_proto_find, select_nodes, needs, build, describe};

kr_model *kr_open_onnx(kr_context *ctx, const char *path, const kr_mapping *file,
                       kr_replacements replacements)
{
    kr_arena *arena = &ctx->arena;
    kr_proto_model *model = kr_proto_read(ctx, path, file);
    kr_apply_replacements(model, replacements);
    model->base.reader = &reader;

    /* An input that has an initializer is taken for that constant. */
    const kr_proto_graph *graph = model->main;
    kr_table initializers = {0};
    for (int i = 0; i < graph->initializers.count; i++)
        kr_map_set(arena, &initializers, graph->initializers.items[i]->name, model);
    for (int i = 0; i < graph->inputs.count; i++)
        if (!kr_map_get(&initializers, graph->inputs.items[i].name))
            KR_PUSH(arena, model->base.inputs, kr_proto_spec(arena, &graph->inputs.items[i]));
    for (int i = 0; i < graph->outputs.count; i++)
        KR_PUSH(arena, model->base.outputs, graph->outputs.items[i].name);
    return &model->base;
}
