/* From the names that users see in a viewer to tensors, and to the types declared for those. */
#include <string.h>

#include "import/onnx/proto.h"

/* Exporters write these for "some size": two of them need not be equal. */
static bool is_placeholder(const char *symbol)
{
    return kr_has_name(KR_NAMES("", "?", "None", "-1", "*"), symbol);
}

kr_tensor_spec kr_proto_spec(kr_arena *arena, const kr_proto_info *info)
{
    kr_tensor_spec spec = {info->name};
    spec.has_dtype = kr_proto_has_dtype(info->element_type, &spec.dtype);
    spec.rank = info->has_rank && info->dims.count <= KR_MAX_RANK ? info->dims.count : -1;
    for (int axis = 0; axis < spec.rank; axis++) {
        kr_proto_dim dim = info->dims.items[axis];
        spec.sizes[axis] = dim.size < 0 ? KR_ANY_SIZE : (kr_range){dim.size, dim.size};
        if (dim.size < 0)
            spec.symbols[axis] =
                is_placeholder(dim.symbol) ? kr_axis_symbol(arena, info->name, axis) : dim.symbol;
    }

    const char *what = kr_format(arena, "the input \"%s\"", kr_printable(arena, info->name));
    if (info->container) {
        spec.refusal = kr_format(arena, "%s is %s", what, info->container);
        spec.advice = "export the model with only tensors as its inputs";
    } else if (info->element_type && !spec.has_dtype) {
        spec.refusal = kr_proto_type_refusal(arena, what, info->element_type);
    } else if (info->dims.count > KR_MAX_RANK) {
        spec.refusal = kr_format(arena, "%s has more than %d axes", what, KR_MAX_RANK);
    }
    return spec;
}

kr_names kr_proto_tensor_names(kr_arena *arena, const kr_proto_graph *graph)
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
        if (kr_has_name(kr_proto_tensor_names(&model->ctx->arena, model->graphs.items[i]), name) ||
            node_named(model->graphs.items[i], name))
            return true;
    return false;
}

static const char *tensor_named(const kr_proto_model *model, const char *option, const char *name)
{
    kr_context *ctx = model->ctx;
    kr_arena *arena = &ctx->arena;
    kr_names tensors = kr_proto_tensor_names(arena, model->main);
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
    kr_refuse_tensor_name(ctx, option, name, tensors);
}

kr_tensor_spec kr_proto_find(kr_model *base, const char *option, const char *name)
{
    const kr_proto_model *model = (const kr_proto_model *)base;
    const kr_proto_graph *graph = model->main;
    const char *tensor = tensor_named(model, option, name);
    const kr_proto_infos declared[] = {graph->inputs, graph->outputs, graph->value_infos};
    for (int list = 0; list < KR_COUNT_OF(declared); list++)
        for (int i = 0; i < declared[list].count; i++)
            if (strcmp(declared[list].items[i].name, tensor) == 0)
                return kr_proto_spec(&model->ctx->arena, &declared[list].items[i]);
    return (kr_tensor_spec){tensor, .rank = -1};
}
