#include "ir/verify.h"

#include "ir/print.h"
#include "ir/schedule.h"

typedef struct verifier {
    kr_module *module;
    kr_arena *arena;
    const kr_node *node;
} verifier;

static void require(const verifier *v, bool condition, const char *fault)
{
    if (!condition)
        kr_fail(v->module->ctx, KR_INTERNAL_ERROR, "%s", fault);
}

static void require_same_type(const verifier *v, const kr_value *a, const kr_value *b)
{
    kr_dims *dims = v->module->dims;
    if (a->dtype != b->dtype || !kr_shape_compatible(dims, a->shape, b->shape))
        kr_fail(dims->ctx, KR_INTERNAL_ERROR, "a value is %s where %s is due",
                kr_value_type_text(dims, a), kr_value_type_text(dims, b));
}

static void verify_edges(const verifier *v, const kr_node *node)
{
    for (int i = 0; i < node->input_count; i++) {
        const kr_use *use = &node->uses[i];
        require(v, node->inputs[i]->node->graph == node->graph, "an operand is from another graph");
        require(v, (use->previous ? use->previous->next : node->inputs[i]->uses) == use,
                "an operand does not list its use");
    }
    for (int i = 0; i < node->output_count; i++) {
        int count = 0;
        KR_FOR_USES (use, &node->outputs[i]) {
            require(v, use->user->inputs[kr_use_index(use)] == &node->outputs[i],
                    "a value lists a use that it does not have");
            count++;
        }
        require(v, count == node->outputs[i].use_count, "a use count is wrong");
    }
}

static void verify_symbols(const verifier *v, const kr_node *node)
{
    kr_symbols symbols = kr_free_symbols(v->arena, v->module, node);
    for (int i = 0; i < symbols.count; i++) {
        const kr_graph *home = kr_dim_expr(v->module->dims, symbols.items[i])->binder->graph;
        const kr_graph *graph = node->graph;
        while (graph != home && graph->owner)
            graph = graph->owner->graph;
        require(v, graph == home, "a symbol is read outside the region that binds it");
    }
}

static void verify_region(const verifier *v, const kr_node *node, const kr_graph *region)
{
    int first_argument = node->op == KR_OP_IF;
    require(v, region->parameters.count == node->input_count - first_argument,
            "a region has the wrong number of parameters");
    for (int i = 0; i < region->parameters.count; i++)
        require_same_type(v, region->parameters.items[i], node->inputs[first_argument + i]);

    bool is_condition = node->op == KR_OP_WHILE && region == node->regions[0];
    kr_values results = kr_graph_results(region);
    require(v, results.count == (is_condition ? 1 : node->output_count),
            "a region has the wrong number of results");
    for (int i = 0; i < results.count; i++)
        require_same_type(v, results.items[i],
                          is_condition ? &(kr_value){KR_BOOL} : &node->outputs[i]);
}

static void verify_type(const verifier *v, const kr_node *node)
{
    kr_value outputs[KR_MAX_OUTPUTS] = {0};
    kr_node draft = *node;
    draft.outputs = outputs;
    kr_infer(v->module->dims, &draft);
    require(v, draft.output_count == node->output_count, "the number of results is wrong");
    for (int i = 0; i < node->output_count; i++)
        require_same_type(v, &node->outputs[i], &outputs[i]);
}

static void verify_nodes(void *argument)
{
    verifier *v = argument;
    kr_nodes order = kr_schedule_decomposed(v->arena, v->module);
    for (int i = 0; i < order.count; i++) {
        const kr_node *node = v->node = order.items[i];
        verify_edges(v, node);
        verify_symbols(v, node);
        for (int r = 0; r < 2 && node->regions[r]; r++)
            verify_region(v, node, node->regions[r]);
        if (kr_decomposition_of(node))
            verify_region(v, node, kr_decomposition_of(node));
        if (kr_ops[node->op].family->infer)
            verify_type(v, node);
    }
}

void kr_verify(kr_module *module)
{
    kr_context *ctx = module->ctx;
    kr_arena scratch = {ctx};
    verifier v = {module, &scratch};
    bool sound = kr_try(ctx, verify_nodes, &v);
    kr_arena_clear(&scratch);
    if (!sound && kr_is_fatal(&ctx->error))
        kr_rethrow(ctx);
    if (!sound)
        kr_fail(ctx, KR_INTERNAL_ERROR, "the graph is malformed%s%s: %s", v.node ? " at " : "",
                v.node ? kr_ops[v.node->op].name : "", ctx->error.cause);
}
