/* Moving the ends of the main graph. */
#include <string.h>

#include "import/onnx/surgery/surgery.h"

const kr_proto_info *kr_info_named(kr_proto_infos infos, const char *name)
{
    for (int i = 0; i < infos.count; i++)
        if (strcmp(infos.items[i].name, name) == 0)
            return &infos.items[i];
    return NULL;
}

const kr_shape_option *kr_given_shape(const kr_import_options *options, const char *input)
{
    for (int i = 0; i < options->shapes.count; i++)
        if (strcmp(options->shapes.items[i].input, input) == 0)
            return &options->shapes.items[i];
    return NULL;
}

const kr_proto_info *kr_source_input(const kr_proto_graph *graph, const char *name)
{
    for (int i = 0; i < graph->initializers.count; i++)
        if (strcmp(graph->initializers.items[i]->name, name) == 0)
            return NULL;
    return kr_info_named(graph->inputs, name);
}

static void set_inputs(kr_arena *arena, kr_proto_graph *graph, kr_proto_infos first)
{
    int kept = 0;
    for (int i = 0; i < graph->initializers.count; i++)
        if (!kr_info_named(first, graph->initializers.items[i]->name))
            graph->initializers.items[kept++] = graph->initializers.items[i];
    graph->initializers.count = kept;

    for (int i = 0; i < graph->nodes.count; i++) {
        kr_names outputs = graph->nodes.items[i]->output_names;
        for (int j = 0; j < outputs.count; j++)
            if (kr_info_named(first, outputs.items[j]))
                outputs.items[j] = "";
    }

    kr_proto_infos inputs = {0};
    for (int i = 0; i < first.count; i++)
        KR_PUSH(arena, inputs, first.items[i]);
    for (int i = 0; i < graph->inputs.count; i++)
        if (!kr_info_named(first, graph->inputs.items[i].name))
            KR_PUSH(arena, inputs, graph->inputs.items[i]);
    graph->inputs = inputs;
}

static void set_outputs(kr_arena *arena, kr_proto_graph *graph, kr_names names)
{
    for (int i = 0; i < graph->outputs.count; i++)
        KR_PUSH(arena, graph->value_infos, graph->outputs.items[i]);
    graph->outputs.count = 0;
    for (int i = 0; i < names.count; i++) {
        const kr_proto_info *declared = kr_info_named(graph->value_infos, names.items[i]);
        KR_PUSH(arena, graph->outputs, declared ? *declared : (kr_proto_info){names.items[i]});
    }
}

/* Unused inputs that can be imported stay for now, so that options may still name their sizes. */
static void forget_unusable_inputs(kr_proto_graph *graph, const kr_import_options *options)
{
    int kept = 0;
    for (int i = 0; i < graph->parameters.count; i++) {
        kr_definition *input = graph->parameters.items[i];
        const kr_proto_info *info = input->info;
        kr_dtype dtype;
        if (input->used || (!info->container && kr_proto_has_dtype(info->element_type, &dtype) &&
                            (info->has_rank || kr_given_shape(options, input->name))))
            graph->parameters.items[kept++] = input;
    }
    graph->parameters.count = kept;
}

/* So that the model is described as it is after the cut. */
static void forget_dead_parts(kr_proto_model *model)
{
    kr_proto_graph *graph = model->main;
    graph->nodes = graph->order;
    graph->initializers.count = 0;
    for (int i = 0; i < graph->definitions.count; i++) {
        const kr_definition *definition = graph->definitions.items[i];
        if (definition->used && definition->initializer)
            KR_PUSH(&model->ctx->arena, graph->initializers, definition->initializer);
    }
    int kept = 0;
    for (int i = 0; i < model->graphs.count; i++)
        if (model->graphs.items[i]->results.count)
            model->graphs.items[kept++] = model->graphs.items[i];
    model->graphs.count = kept;
}

void kr_link_between(kr_proto_model *model, const kr_import_options *options, kr_proto_infos inputs,
                     kr_names outputs)
{
    set_inputs(&model->ctx->arena, model->main, inputs);
    if (outputs.count)
        set_outputs(&model->ctx->arena, model->main, outputs);
    kr_proto_link(model);
    forget_unusable_inputs(model->main, options);
    forget_dead_parts(model);
}
