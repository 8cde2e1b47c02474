/* Resolving names, finding the live nodes and ordering them: once, however often a graph is then
 * imported. */
#include <limits.h>
#include <string.h>

#include "import/onnx/proto.h"

typedef struct linker {
    kr_context *ctx;
    kr_arena *arena;
    kr_proto_model *model;
    kr_names cuts, outputs; /* of the main graph */
    kr_table functions;     /* by signature */
    kr_proto_opsets opsets; /* of the function being linked, if any */
} linker;

static void link_graph(linker *l, kr_proto_graph *graph);

int kr_proto_opset_version(kr_proto_opsets opsets, const char *domain)
{
    for (int i = opsets.count - 1; i >= 0; i--)
        if (strcmp(opsets.items[i].domain, domain) == 0)
            return (int)kr_max64(1, kr_min64(opsets.items[i].version, INT_MAX));
    return 0;
}

static void check_opset(kr_context *ctx, kr_proto_opsets opsets)
{
    int version = kr_proto_opset_version(opsets, "");
    if (version > KR_NEWEST_OPSET)
        kr_fail(ctx, KR_UNSUPPORTED,
                "the model uses opset %d, and kerf reads opsets %d to %d\n"
                "export it with one of those, or change it with onnx.version_converter",
                version, KR_OLDEST_OPSET, KR_NEWEST_OPSET);
}

/* ONNX Runtime takes the newest version of a domain that it knows and the model does not import. */
static int implied_opset(const char *domain)
{
    if (strcmp(domain, "ai.onnx.ml") == 0)
        return KR_NEWEST_ML_OPSET;
    return *domain ? strcmp(domain, "com.microsoft") == 0 : KR_NEWEST_OPSET;
}

static kr_definition *define(linker *l, kr_proto_graph *graph, const char *name)
{
    if (kr_map_get(&graph->names, name))
        kr_fail(l->ctx, KR_INVALID_MODEL, "the name \"%s\" is defined twice",
                kr_printable(l->arena, name));
    kr_definition *definition = KR_NEW(l->arena, kr_definition, 1);
    *definition = (kr_definition){name, graph, graph->definitions.count};
    KR_PUSH(l->arena, graph->definitions, definition);
    if (*name)
        kr_map_set(l->arena, &graph->names, name, definition);
    return definition;
}

static bool is_cut(const linker *l, const kr_proto_graph *graph, const char *name)
{
    return graph == l->model->main && kr_has_name(l->cuts, name);
}

static void define_sources(linker *l, kr_proto_graph *graph)
{
    for (int i = 0; graph == l->model->main && i < l->cuts.count; i++)
        define(l, graph, l->cuts.items[i]);
    /* Of two initializers with one name the later stands, as in ONNX Runtime. */
    for (int i = graph->initializers.count - 1; i >= 0; i--) {
        kr_proto_tensor *tensor = graph->initializers.items[i];
        if (!kr_map_get(&graph->names, tensor->name))
            define(l, graph, tensor->name)->initializer = tensor;
    }
    for (int i = 0; i < graph->inputs.count; i++) {
        const kr_proto_info *info = &graph->inputs.items[i];
        const kr_definition *known = kr_map_get(&graph->names, info->name);
        if (known && (known->initializer || is_cut(l, graph, info->name)))
            continue;
        kr_definition *parameter = define(l, graph, info->name);
        parameter->info = info;
        KR_PUSH(l->arena, graph->parameters, parameter);
    }
}

static void define_outputs(linker *l, kr_proto_graph *graph, kr_proto_node *node)
{
    node->outputs = KR_NEW(l->arena, kr_definition *, node->output_names.count);
    for (int i = 0; i < node->output_names.count; i++) {
        const char *name = node->output_names.items[i];
        if (!*name || is_cut(l, graph, name))
            continue;
        node->outputs[i] = define(l, graph, name);
        node->outputs[i]->producer = node;
    }
}

static void attach_infos(kr_proto_graph *graph, kr_proto_infos infos)
{
    for (int i = 0; i < infos.count; i++) {
        kr_definition *definition = kr_map_get(&graph->names, infos.items[i].name);
        if (definition && !definition->info)
            definition->info = &infos.items[i];
    }
}

/* Finds what a name means in a graph, and makes that live. A result has no reader. */
static kr_definition *use(linker *l, kr_proto_graph *graph, const char *name,
                          const kr_proto_node *reader)
{
    kr_definition *definition = kr_map_get(&graph->names, name);
    kr_proto_node *captor = NULL;
    for (; !definition && graph->parent; graph = graph->parent) {
        captor = graph->owner;
        definition = kr_map_get(&graph->parent->names, name);
    }
    if (!definition)
        kr_fail(l->ctx, KR_INVALID_MODEL, "\"%s\" is used, but nothing in the model defines it",
                kr_printable(l->arena, name));
    if (captor)
        KR_PUSH(l->arena, captor->captures, definition);
    if (definition->initializer)
        kr_proto_load_tensor(l->model, definition->initializer);
    if (definition->producer && definition->producer->mark == KR_NODE_DEAD) {
        definition->producer->mark = KR_NODE_LIVE;
        KR_PUSH(l->arena, graph->pending, definition->producer);
    }
    definition->sole_reader = definition->used ? NULL : reader;
    definition->used = true;
    definition->use_count++;
    return definition;
}

/* `graph` and `owner` are NULL for a function's defaults, which can capture nothing. */
static void link_attributes(linker *l, kr_proto_attributes attributes, kr_proto_graph *graph,
                            kr_proto_node *owner)
{
    for (int i = 0; i < attributes.count; i++) {
        const kr_proto_attribute *attribute = attributes.items[i];
        if (attribute->tensor)
            kr_proto_load_tensor(l->model, attribute->tensor);
        if (attribute->graph) {
            attribute->graph->parent = graph;
            attribute->graph->owner = owner;
            link_graph(l, attribute->graph);
        }
    }
}

static void link_node(linker *l, kr_proto_graph *graph, kr_proto_node *node)
{
    node->inputs = KR_NEW(l->arena, kr_definition *, node->input_names.count);
    for (int i = 0; i < node->input_names.count; i++)
        if (*node->input_names.items[i])
            node->inputs[i] = use(l, graph, node->input_names.items[i], node);
    link_attributes(l, node->attributes, graph, node);
    node->opset = kr_proto_opset_version(l->opsets, node->domain);
    if (!node->opset)
        node->opset = kr_proto_opset_version(l->model->opsets, node->domain);
    if (!node->opset)
        node->opset = implied_opset(node->domain);
    node->function =
        kr_map_get(&l->functions, kr_proto_signature(l->arena, node->op, node->overload));
}

typedef struct frame {
    kr_proto_node *node;
    int next; /* inputs first, then captures */
} frame;

typedef KR_LIST(frame) frames;

/* The next node of the graph that the frame's node reads and that has no place yet, or NULL. */
static kr_proto_node *next_unordered(const kr_proto_graph *graph, frame *f)
{
    int input_count = f->node->input_names.count;
    while (f->next < input_count + f->node->captures.count) {
        int index = f->next++;
        const kr_definition *read = index < input_count
                                        ? f->node->inputs[index]
                                        : f->node->captures.items[index - input_count];
        if (read && read->graph == graph && read->producer &&
            read->producer->mark != KR_NODE_ORDERED)
            return read->producer;
    }
    return NULL;
}

static void enter(linker *l, frames *stack, kr_proto_node *node)
{
    if (node->mark == KR_NODE_ENTERED)
        kr_fail(l->ctx, KR_INVALID_MODEL, "the graph has a cycle through node \"%s\"",
                kr_printable(l->arena, node->name));
    node->mark = KR_NODE_ENTERED;
    KR_PUSH(l->arena, *stack, (frame){node});
}

/* Keeps the file's order where that is sound. The stack is our own: graphs can be very deep. */
static void order_nodes(linker *l, kr_proto_graph *graph)
{
    frames stack = {0};
    for (int i = 0; i < graph->nodes.count; i++) {
        if (graph->nodes.items[i]->mark == KR_NODE_LIVE)
            enter(l, &stack, graph->nodes.items[i]);
        while (stack.count) {
            kr_proto_node *next = next_unordered(graph, &stack.items[stack.count - 1]);
            if (next) {
                enter(l, &stack, next);
                continue;
            }
            kr_proto_node *node = stack.items[--stack.count].node;
            node->mark = KR_NODE_ORDERED;
            KR_PUSH(l->arena, graph->order, node);
        }
    }
}

static void link_graph(linker *l, kr_proto_graph *graph)
{
    define_sources(l, graph);
    for (int i = 0; i < graph->nodes.count; i++)
        define_outputs(l, graph, graph->nodes.items[i]);
    attach_infos(graph, graph->outputs);
    attach_infos(graph, graph->value_infos);

    bool is_main = graph == l->model->main;
    for (int i = 0; i < (is_main ? l->outputs.count : graph->outputs.count); i++) {
        const char *name = is_main ? l->outputs.items[i] : graph->outputs.items[i].name;
        KR_PUSH(l->arena, graph->results, use(l, graph, name, NULL));
    }
    while (graph->pending.count)
        link_node(l, graph, graph->pending.items[--graph->pending.count]);
    order_nodes(l, graph);
}

static void unlink_graph(kr_proto_graph *graph)
{
    graph->names = (kr_table){0};
    graph->definitions = graph->parameters = graph->results = (kr_definitions){0};
    graph->pending = graph->order = (kr_proto_nodes){0};
    for (int i = 0; i < graph->nodes.count; i++) {
        graph->nodes.items[i]->mark = KR_NODE_DEAD;
        graph->nodes.items[i]->captures.count = 0;
    }
}

void kr_proto_link(kr_proto_model *model, kr_names cuts, kr_names outputs)
{
    linker l = {model->ctx, &model->ctx->arena, model, cuts, outputs};
    for (int i = 0; i < model->graphs.count; i++) {
        kr_proto_graph *graph = model->graphs.items[i];
        unlink_graph(graph);
        if (graph->signature)
            kr_map_set(l.arena, &l.functions, graph->signature, graph);
    }
    check_opset(l.ctx, model->opsets);
    link_graph(&l, model->main);

    for (int i = 0; i < model->graphs.count; i++) {
        kr_proto_graph *function = model->graphs.items[i];
        if (!function->signature)
            continue;
        l.opsets = function->opsets;
        check_opset(l.ctx, l.opsets);
        link_attributes(&l, function->defaults, NULL, NULL);
        link_graph(&l, function);
    }
}
