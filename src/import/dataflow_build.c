/* Handing each node of a list to its reader, and going on after those that fail. */
#include "import/dataflow_build.h"

#include "ir/build.h"
#include "ir/label.h"

struct kr_flow_import {
    kr_problems problems;
    int64_t allowance; /* of tensors and nodes still to import; inlining multiplies them */
    kr_table searched; /* the graphs that have been searched for unknown operators */
    bool is_inlining;  /* the model is a part of a traced function */
};

typedef struct visit {
    kr_flow_scope *scope;
    const kr_flow_node *node;
    kr_builder builder;
} visit;

static kr_origin *origin_of(const kr_flow_scope *scope, const kr_flow_node *node)
{
    kr_origin *origin = kr_origin_new(scope->builder.module, node->name, node->op);
    origin->traceback = node->traceback;
    if (node->writes.count && node->writes.items[0] != KR_OMITTED)
        origin->output = scope->graph->tensors.items[node->writes.items[0]].spec.name;
    return origin;
}

kr_value *kr_flow_value(kr_flow_scope *scope, int slot)
{
    if (slot == KR_OMITTED)
        return NULL;
    const kr_flow_tensor *tensor = &scope->graph->tensors.items[slot];
    if (scope->values[slot])
        return scope->values[slot];
    if (!tensor->constant)
        kr_fail(scope->builder.ctx, KR_UNSUPPORTED, "%s\n%s",
                tensor->spec.refusal ? tensor->spec.refusal : "a tensor that it reads has no value",
                tensor->spec.advice ? tensor->spec.advice : "");
    return scope->values[slot] = kr_constant_value(&scope->builder, tensor->constant);
}

static void require_known(void *argument)
{
    const visit *v = argument;
    v->scope->model->reader->require_known(v->builder.ctx, v->node);
}

static void run_import(void *argument)
{
    visit *v = argument;
    kr_flow_scope *scope = v->scope;
    const kr_flow_node *node = v->node;
    kr_origin *origin = origin_of(scope, node);
    v->builder.origin = origin;
    origin->operands = KR_NEW(v->builder.arena, kr_value *, node->reads.count);
    for (; origin->operand_count < node->reads.count; origin->operand_count++)
        origin->operands[origin->operand_count] =
            kr_flow_value(scope, node->reads.items[origin->operand_count]);
    require_known(v);

    /* A result that is a cut keeps the value that it was given. */
    kr_value **given = KR_NEW(v->builder.arena, kr_value *, node->writes.count);
    for (int i = 0; i < node->writes.count; i++)
        given[i] =
            node->writes.items[i] == KR_OMITTED ? NULL : scope->values[node->writes.items[i]];
    scope->model->reader->import(&v->builder, scope, node);
    for (int i = 0; i < node->writes.count; i++) {
        int slot = node->writes.items[i];
        if (slot == KR_OMITTED)
            continue;
        const kr_flow_tensor *tensor = &scope->graph->tensors.items[slot];
        kr_value *value = scope->values[slot];
        if (given[i])
            scope->values[slot] = given[i];
        else if (!value && tensor->is_needed)
            kr_fail(v->builder.ctx, KR_UNSUPPORTED, "kerf cannot compute its output %d (\"%s\")", i,
                    kr_printable(v->builder.arena, tensor->spec.name));
        else if (value && !kr_constant_of(value) && !node->is_auxiliary && !scope->depth &&
                 !scope->import->is_inlining)
            kr_add_label(v->builder.module, value, tensor->spec.name, origin);
    }
}

/* Runs body(v), and records its failure unless that of an inner node explains it. */
static bool try_for_node(visit *v, void (*body)(void *), bool is_guessed)
{
    kr_flow_import *import = v->scope->import;
    kr_context *ctx = v->builder.ctx;
    int known_problems = import->problems.count;
    if (kr_try(ctx, body, v))
        return true;
    if (kr_is_fatal(&ctx->error) || import->allowance < 0)
        kr_rethrow(ctx);
    v->scope->status = ctx->error.status;
    /* A stand-in can make a sound node look invalid. */
    if (import->problems.count == known_problems &&
        !(is_guessed && ctx->error.status == KR_INVALID_MODEL))
        kr_record_problem(v->builder.dims, &import->problems,
                          v->builder.origin ? v->builder.origin : origin_of(v->scope, v->node),
                          NULL);
    return false;
}

/* All that can be said of a node without its inputs: which operators in it are unknown. */
static void search_for_unknown(kr_flow_scope *scope, const kr_flow_node *node)
{
    try_for_node(&(visit){scope, node, scope->builder}, require_known, false);
    for (int i = 0; i < node->subgraphs.count && scope->depth < KR_MAX_SCOPE_DEPTH; i++) {
        kr_flow_scope inner = *scope;
        inner.graph = node->subgraphs.items[i];
        inner.depth++;
        if (kr_pointer_map_get(&scope->import->searched, inner.graph))
            continue;
        kr_pointer_map_set(inner.builder.arena, &scope->import->searched, inner.graph,
                           scope->import);
        for (int j = 0; j < inner.graph->nodes.count; j++)
            if (inner.graph->nodes.items[j].is_live)
                search_for_unknown(&inner, &inner.graph->nodes.items[j]);
    }
}

/* A tensor that is guessed and has no value follows from a node that failed. */
static void import_node(kr_flow_scope *scope, const kr_flow_node *node)
{
    bool is_missing = false, is_guessed = false, is_computed = false;
    for (int i = 0; i < node->reads.count; i++) {
        int slot = node->reads.items[i];
        if (slot == KR_OMITTED)
            continue;
        is_guessed |= scope->is_guessed[slot];
        is_missing |= scope->is_guessed[slot] && !scope->values[slot];
        is_computed |= scope->values[slot] && !kr_constant_of(scope->values[slot]);
    }
    if (is_missing)
        search_for_unknown(scope, node);
    bool is_built =
        !is_missing && try_for_node(&(visit){scope, node, scope->builder}, run_import, is_guessed);
    for (int i = 0; i < node->writes.count && (is_guessed || !is_built); i++) {
        int slot = node->writes.items[i];
        if (slot == KR_OMITTED || (!scope->depth && scope->model->is_cut[slot]))
            continue;
        const kr_flow_tensor *tensor = &scope->graph->tensors.items[slot];
        scope->is_guessed[slot] = true;
        if (!is_built)
            scope->values[slot] = is_computed && !scope->depth && tensor->is_needed
                                      ? kr_stand_in(&scope->builder, &tensor->spec)
                                      : NULL;
    }
}

static void import_nodes(kr_flow_scope *scope)
{
    for (int i = 0; i < scope->graph->nodes.count; i++)
        if (scope->graph->nodes.items[i].is_live)
            import_node(scope, &scope->graph->nodes.items[i]);
}

/* Completes a scope for its graph. */
static void enter(kr_flow_scope *scope, const kr_builder *b)
{
    const kr_flow_graph *graph = scope->graph;
    scope->import->allowance -= 1 + graph->tensors.count + graph->nodes.count;
    if (scope->import->allowance < 0)
        kr_fail(b->ctx, KR_UNSUPPORTED, "the model grows too large when its subgraphs are inlined");
    if (scope->depth > KR_MAX_SCOPE_DEPTH)
        kr_fail(b->ctx, KR_UNSUPPORTED, "subgraphs are nested more than %d deep",
                KR_MAX_SCOPE_DEPTH);
    scope->builder = *b;
    scope->builder.origin = NULL;
    scope->values = KR_NEW(b->arena, kr_value *, graph->tensors.count);
    scope->is_guessed = KR_NEW(b->arena, bool, graph->tensors.count);
}

kr_values kr_flow_inline(kr_builder *b, kr_flow_scope *outer, const kr_flow_graph *graph,
                         kr_values arguments)
{
    if (arguments.count != graph->parameters.count)
        kr_fail(b->ctx, KR_INVALID_MODEL, "its subgraph takes %d inputs, but is given %d",
                graph->parameters.count, arguments.count);
    kr_flow_scope scope = {outer->import, outer->model, outer->options, graph,
                           .depth = outer->depth + 1};
    enter(&scope, b);
    for (int i = 0; i < arguments.count; i++)
        scope.values[graph->parameters.items[i]] = arguments.items[i];
    import_nodes(&scope);
    if (scope.status != KR_OK)
        kr_fail(b->ctx, scope.status, "a node within it cannot be converted");

    kr_values results = {graph->results.count, KR_NEW(b->arena, kr_value *, graph->results.count)};
    for (int i = 0; i < results.count; i++)
        results.items[i] = kr_flow_value(&scope, graph->results.items[i]);
    return results;
}

static kr_named_values outputs_of(kr_flow_scope *scope)
{
    const kr_flow_model *model = scope->model;
    kr_builder *b = &scope->builder;
    kr_named_values outputs = {0}, all = {0};
    for (int i = 0; i < model->selected.count; i++) {
        int slot = kr_flow_slot(model, model->selected.items[i]);
        if (scope->values[slot] || !scope->is_guessed[slot])
            KR_PUSH(b->arena, outputs,
                    (kr_named_value){model->selected.items[i], kr_flow_value(scope, slot)});
    }
    for (int slot = 0; scope->import->problems.count && slot < scope->graph->tensors.count; slot++)
        KR_PUSH(b->arena, all,
                (kr_named_value){scope->graph->tensors.items[slot].spec.name, scope->values[slot]});
    kr_add_frontier(b, &outputs, all);
    return outputs;
}

kr_named_values kr_flow_build(const kr_model *base, kr_builder *b, const kr_import_options *options,
                              kr_named_values inputs, kr_problems *problems)
{
    const kr_flow_model *model = (const kr_flow_model *)base;
    kr_flow_import import = {.allowance = KR_MAX_GROWTH, .is_inlining = !problems};
    for (int g = 0; g < model->graphs.count; g++)
        import.allowance +=
            1 + model->graphs.items[g]->tensors.count + model->graphs.items[g]->nodes.count;
    kr_flow_scope scope = {&import, model, options, model->graphs.items[0]};
    enter(&scope, b);
    for (int i = 0; i < inputs.count; i++)
        scope.values[kr_flow_slot(model, inputs.items[i].name)] = inputs.items[i].value;
    import_nodes(&scope);
    if (problems)
        *problems = import.problems;
    else if (import.problems.count)
        kr_fail_with(b->ctx, import.problems.items);
    return outputs_of(&scope);
}

typedef struct region {
    kr_builder *b;
    kr_flow_scope *outer;
    const kr_flow_graph *graph;
    kr_values values; /* its arguments, and then its results */
} region;

static void build_region(void *argument)
{
    region *r = argument;
    r->values = kr_flow_inline(r->b, r->outer, r->graph, r->values);
}

kr_values kr_flow_inline_region(kr_builder *b, kr_flow_scope *outer, const kr_flow_graph *graph,
                                kr_values arguments)
{
    region r = {b, outer, graph, arguments};
    bool learning = b->dims->learning;
    b->dims->learning = false;
    bool is_built = kr_try(b->ctx, build_region, &r);
    b->dims->learning = learning;
    if (!is_built)
        kr_rethrow(b->ctx);
    return r.values;
}
