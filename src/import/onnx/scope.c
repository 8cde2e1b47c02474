/* What names hold, and the inlining of subgraphs and functions. */
#include "import/onnx/importer.h"

kr_scope kr_scope_new(kr_importer *importer, const kr_proto_graph *graph, const kr_builder *b)
{
    kr_scope scope = {importer, graph, *b, KR_NEW(b->arena, kr_item, graph->definitions.count)};
    scope.builder.origin = NULL;
    return scope;
}

/* The innermost import of the graph that is under way, or NULL. */
static kr_scope *scope_of(kr_scope *scope, const kr_proto_graph *graph)
{
    while (scope && scope->graph != graph)
        scope = scope->outer;
    return scope;
}

kr_item *kr_scope_slot(kr_scope *scope, const kr_definition *definition)
{
    while (scope->graph != definition->graph)
        scope = scope->outer;
    return &scope->items[definition->slot];
}

kr_item kr_scope_get(kr_scope *scope, const kr_definition *definition)
{
    if (!definition)
        return (kr_item){KR_ITEM_OMITTED};
    kr_item *item = kr_scope_slot(scope, definition);
    if (item->kind == KR_ITEM_UNSET && definition->initializer)
        *item = kr_constant_item(&scope_of(scope, definition->graph)->builder,
                                 definition->initializer, scope->importer->options);
    return *item;
}

static kr_scope inner_scope(kr_builder *b, kr_onnx_node *node, const kr_proto_graph *graph)
{
    kr_scope *outer = node->scope;
    if (outer->depth == KR_MAX_SCOPE_DEPTH)
        kr_fail(b->ctx, KR_UNSUPPORTED, "functions and subgraphs are nested more than %d deep",
                KR_MAX_SCOPE_DEPTH);
    kr_scope scope = kr_scope_new(outer->importer, graph, b);
    const kr_scope *parent = scope_of(outer, graph->parent);
    scope.outer = outer;
    scope.depth = outer->depth + 1;
    scope.call = graph->signature ? node : parent ? parent->call : NULL;
    return scope;
}

kr_items kr_onnx_inline(kr_builder *b, kr_onnx_node *node, const kr_proto_graph *graph,
                        kr_items arguments)
{
    if (arguments.count != graph->parameters.count)
        kr_fail(b->ctx, KR_INVALID_MODEL, "its subgraph takes %d inputs, but is given %d",
                graph->parameters.count, arguments.count);
    kr_scope scope = inner_scope(b, node, graph);
    for (int i = 0; i < arguments.count; i++)
        scope.items[graph->parameters.items[i]->slot] = arguments.items[i];

    kr_import_nodes(&scope);
    if (scope.status != KR_OK)
        kr_onnx_give_up(node, scope.status);

    kr_items results = kr_items_new(b, graph->results.count);
    for (int i = 0; i < results.count; i++) {
        results.items[i] = kr_scope_get(&scope, graph->results.items[i]);
        if (results.items[i].kind == KR_ITEM_UNSET)
            kr_onnx_give_up(node, KR_UNSUPPORTED);
    }
    return results;
}

void kr_import_call(kr_builder *b, kr_onnx_node *node)
{
    const kr_proto_graph *function = node->proto->function;
    for (const kr_onnx_node *call = node->scope->call; call; call = call->scope->call)
        if (call->proto->function == function)
            kr_fail(b->ctx, KR_INVALID_MODEL, "the function calls itself");
    for (int i = 0; i < node->attribute_count; i++)
        node->attributes[i].asked = true;

    kr_items arguments = kr_items_new(b, function->parameters.count);
    for (int i = 0; i < arguments.count; i++)
        arguments.items[i] = kr_onnx_item(node, i);
    kr_onnx_set_items(node, kr_onnx_inline(b, node, function, arguments));
}
