/* From the names that users see in a viewer to tensors. */
#include <string.h>

#include "import/onnx/surgery/surgery.h"
#include "passes/interface/options.h"

static kr_names tensors_of(kr_arena *arena, const kr_proto_graph *graph)
{
    kr_names names = {0};
    for (int i = 0; i < graph->inputs.count; i++)
        KR_PUSH(arena, names, graph->inputs.items[i].name);
    for (int i = 0; i < graph->nodes.count; i++)
        for (int j = 0; j < graph->nodes.items[i]->output_names.count; j++)
            if (*graph->nodes.items[i]->output_names.items[j])
                KR_PUSH(arena, names, graph->nodes.items[i]->output_names.items[j]);
    for (int i = 0; i < graph->initializers.count; i++)
        KR_PUSH(arena, names, graph->initializers.items[i]->name);
    return names;
}

static const kr_proto_node *node_named(const kr_proto_graph *graph, const char *name)
{
    for (int i = 0; i < graph->nodes.count; i++)
        if (strcmp(graph->nodes.items[i]->name, name) == 0)
            return graph->nodes.items[i];
    return NULL;
}

static bool is_nested(const kr_proto_model *model, const char *name)
{
    for (int i = 0; i < model->graphs.count; i++)
        if (kr_has_name(tensors_of(&model->ctx->arena, model->graphs.items[i]), name) ||
            node_named(model->graphs.items[i], name))
            return true;
    return false;
}

const char *kr_find_tensor(const kr_proto_model *model, const char *option, const char *name)
{
    kr_context *ctx = model->ctx;
    kr_arena *arena = &ctx->arena;
    kr_names tensors = tensors_of(arena, model->main);
    if (kr_has_name(tensors, name))
        return name;

    /* Tools disagree on whether a cut at a node keeps the node, so an input must be a tensor. */
    const kr_proto_node *node = node_named(model->main, name);
    if (node && node->output_names.count == 1 && strcmp(option, "input") != 0)
        return node->output_names.items[0];
    const char *given = kr_format(arena, "--%s %s", option, kr_printable(arena, name));
    if (node)
        kr_fail(ctx, KR_BAD_USAGE,
                "%s: that is a node, not a tensor\nname one that it reads (%s) "
                "or writes (%s)",
                given, kr_names_text(arena, node->input_names),
                kr_names_text(arena, node->output_names));
    if (is_nested(model, name))
        kr_fail(ctx, KR_BAD_USAGE,
                "%s: that is inside a subgraph or a function\nname a tensor of the main graph",
                given);
    const char *nearest = kr_nearest_name(name, tensors.items, tensors.count);
    kr_fail(ctx, KR_BAD_USAGE, "%s: the model has no such tensor\n%sthe nearest name is \"%s\"",
            given, strchr(name, ',') ? "repeat the option for each tensor; " : "",
            kr_printable(arena, nearest ? nearest : ""));
}

const char *kr_source_spelling(const kr_proto_model *model, const char *name)
{
    kr_arena scratch = {model->ctx};
    kr_names tensors = tensors_of(&scratch, model->main);
    const char *found = name;
    bool is_exact = kr_has_name(tensors, name);
    for (int i = 0; !is_exact && i < tensors.count; i++)
        if (strcmp(kr_habitual_name(&scratch, tensors.items[i], 2), name) == 0)
            found = tensors.items[i];
    kr_arena_clear(&scratch);
    return found;
}
