/* First finds the values that differ from run to run, and then builds each of them for all runs.
 * The others, and the nodes that compute them, stay as they are. */
#include "passes/batch/vectorize.h"

#include "ir/print.h"
#include "ir/schedule.h"
#include "passes/batch/batched.h"

typedef struct vectorizer {
    kr_builder b;
    kr_dim count;
    const int *input_axes, *output_axes;
    int value_count; /* at the start; the tables are by value id */
    bool *varies;
    kr_batched *batched;
} vectorizer;

static bool varies(const vectorizer *v, const kr_value *value)
{
    return value->id < v->value_count && v->varies[value->id];
}

static kr_batched batched(const vectorizer *v, kr_value *value)
{
    return varies(v, value) ? v->batched[value->id] : (kr_batched){value, value->shape, KR_SHARED};
}

static kr_batch batch_of(vectorizer *v)
{
    return (kr_batch){&v->b, v->count};
}

static bool has_varying_work(const vectorizer *v, const kr_node *node)
{
    bool any = node->op == KR_OP_RANDOM_UNIFORM || node->op == KR_OP_RANDOM_NORMAL;
    for (int i = 0; i < node->input_count; i++)
        any |= varies(v, node->inputs[i]);
    return any;
}

static void mark_graph(vectorizer *v, kr_graph *graph);

static void mark_parameters(vectorizer *v, const kr_node *node, int index)
{
    for (int r = 0; r < 2; r++)
        v->varies[node->regions[r]->parameters.items[index]->id] = true;
}

/* A loop's value varies on every trip if it does on any. */
static void mark_control(vectorizer *v, const kr_node *node)
{
    int first = node->op == KR_OP_IF;
    for (int i = first; i < node->input_count; i++)
        if (varies(v, node->inputs[i]))
            mark_parameters(v, node, i - first);
    const kr_graph *last = node->regions[1];
    for (bool spreads = true; spreads;) {
        spreads = false;
        for (int r = 0; r < 2; r++)
            mark_graph(v, node->regions[r]);
        for (int i = 0; i < node->attrs.control.carried; i++) {
            if (varies(v, last->result->inputs[i]) && !varies(v, last->parameters.items[i])) {
                mark_parameters(v, node, i);
                spreads = true;
            }
        }
    }
    for (int i = 0; i < node->output_count; i++)
        v->varies[node->outputs[i].id] = node->op == KR_OP_WHILE
                                             ? varies(v, last->parameters.items[i])
                                             : varies(v, node->regions[0]->result->inputs[i]) ||
                                                   varies(v, last->result->inputs[i]);
}

static void mark_graph(vectorizer *v, kr_graph *graph)
{
    kr_nodes order = kr_trim(v->b.arena, v->b.module, graph);
    for (int i = 0; i < order.count; i++) {
        const kr_node *node = order.items[i];
        if (node->regions[0])
            mark_control(v, node);
        else if (has_varying_work(v, node))
            for (int j = 0; j < node->output_count; j++)
                v->varies[node->outputs[j].id] = true;
    }
}

/* The sizes that were read from `old` are read from its heir, `shift` axes further on. */
static void move_binders(vectorizer *v, const kr_value *old, kr_value *heir, int shift)
{
    for (const kr_use *use = old->uses, *next; use; use = next) {
        next = use->next;
        if (use->user->op == KR_OP_BIND && use->user->attrs.bind.axis >= 0) {
            use->user->attrs.bind.axis += shift;
            kr_node_set_input(v->b.module, use->user, 0, heir);
        }
    }
}

/* Values enter and leave regions with the runs apart, so that their own sizes can be read. */
static kr_shape apart_shape(const vectorizer *v, const kr_value *value)
{
    return varies(v, value) ? kr_shape_insert(v->b.ctx, value->shape, 0, v->count) : value->shape;
}

static void take_apart(vectorizer *v, const kr_value *old, kr_value *apart)
{
    move_binders(v, old, apart, 1);
    v->batched[old->id] = kr_batch_joined(batch_of(v), apart);
}

static void pass_apart(vectorizer *v, kr_node *user, int index)
{
    kr_value *apart = kr_batch_apart(batch_of(v), batched(v, user->inputs[index]));
    kr_node_set_input(v->b.module, user, index, apart);
}

static kr_value *replace_parameter(vectorizer *v, int index, kr_shape shape)
{
    kr_graph *graph = v->b.graph;
    kr_value *parameter = kr_parameter(&v->b, graph->parameters.items[index]->dtype, shape);
    graph->parameters.count--;
    return graph->parameters.items[index] = parameter;
}

static void build_nodes(vectorizer *v, kr_nodes order);

static void build_region(vectorizer *v, const kr_node *node, int region)
{
    kr_builder outer = v->b;
    v->b = kr_region(&outer, node, region);
    kr_graph *graph = v->b.graph;
    kr_nodes order = kr_schedule(outer.arena, outer.module, graph);
    for (int i = 0; i < graph->parameters.count; i++) {
        const kr_value *old = graph->parameters.items[i];
        if (varies(v, old))
            take_apart(v, old, replace_parameter(v, i, apart_shape(v, old)));
    }
    build_nodes(v, order);
    v->b.origin = node->origin;
    bool is_condition = node->op == KR_OP_WHILE && region == KR_CONDITION;
    for (int i = 0; i < node->output_count && !is_condition; i++)
        if (varies(v, &node->outputs[i]))
            pass_apart(v, graph->result, i);
    v->b = outer;
}

static void replace_outputs(vectorizer *v, kr_node *node)
{
    kr_value *old = node->outputs, *types = KR_NEW(v->b.arena, kr_value, node->output_count);
    for (int i = 0; i < node->output_count; i++)
        types[i] = (kr_value){old[i].dtype, apart_shape(v, &old[i])};
    kr_node_set_outputs(v->b.module, node, types, node->output_count);
    for (int i = 0; i < node->output_count; i++)
        if (varies(v, &old[i]))
            take_apart(v, &old[i], &node->outputs[i]);
        else
            kr_replace_uses(v->b.module, &old[i], &node->outputs[i]);
}

static void build_control(vectorizer *v, kr_node *node)
{
    int first = node->op == KR_OP_IF;
    if (varies(v, first ? node->inputs[0] : node->regions[KR_CONDITION]->result->inputs[0]))
        kr_refuse_batch(batch_of(v), "its condition depends on each sample's values");
    for (int i = first; i < node->input_count; i++)
        if (varies(v, node->regions[0]->parameters.items[i - first]))
            pass_apart(v, node, i);
    for (int r = 0; r < 2; r++)
        build_region(v, node, r);
    replace_outputs(v, node);
}

static void build_node(vectorizer *v, const kr_node *node)
{
    kr_batched *operands = KR_NEW(v->b.arena, kr_batched, node->input_count);
    kr_batched results[KR_MAX_OUTPUTS];
    for (int i = 0; i < node->input_count; i++)
        operands[i] = batched(v, node->inputs[i]);
    kr_batch_node(batch_of(v), node, operands, results);
    for (int i = 0; i < node->output_count; i++)
        v->batched[node->outputs[i].id] = results[i];
}

static void build_nodes(vectorizer *v, kr_nodes order)
{
    for (int i = 0; i < order.count; i++) {
        kr_node *node = order.items[i];
        v->b.origin = node->origin;
        if (node->regions[0])
            build_control(v, node);
        else if (node->op != KR_OP_RETURN && has_varying_work(v, node))
            build_node(v, node);
    }
}

static void stack_input(vectorizer *v, int index)
{
    const kr_value *old = v->b.graph->parameters.items[index];
    int axis = v->input_axes[index];
    kr_dim size = kr_dim_mul(v->b.dims, v->count, kr_size(old, axis));
    kr_value *parameter = replace_parameter(v, index, kr_shape_with(old->shape, axis, size));
    move_binders(v, old, parameter, 0);
    v->batched[old->id] = (kr_batched){parameter, old->shape, axis};
}

static void vectorize_main(void *argument)
{
    vectorizer *v = argument;
    kr_module *module = v->b.module;
    kr_graph *graph = module->main;
    for (int i = 0; i < graph->parameters.count; i++)
        v->varies[graph->parameters.items[i]->id] = v->input_axes[i] != KR_SHARED;
    mark_graph(v, graph);

    kr_nodes order = kr_schedule(v->b.arena, module, graph);
    for (int i = 0; i < graph->parameters.count; i++)
        if (v->input_axes[i] != KR_SHARED)
            stack_input(v, i);
    build_nodes(v, order);
    for (int i = 0; i < graph->result->input_count; i++) {
        kr_value *joined =
            kr_batch_along(batch_of(v), batched(v, graph->result->inputs[i]), v->output_axes[i]);
        kr_node_set_input(module, graph->result, i, joined);
    }
    kr_sweep(v->b.arena, module);
}

void kr_vectorize(kr_module *module, const int *input_axes, const int *output_axes, kr_dim count)
{
    kr_context *ctx = module->ctx;
    vectorizer v = {kr_builder_for(module), count, input_axes, output_axes, module->value_count};
    v.varies = KR_NEW(&ctx->arena, bool, v.value_count);
    v.batched = KR_NEW(&ctx->arena, kr_batched, v.value_count);
    if (kr_try(ctx, vectorize_main, &v))
        return;
    kr_blame(module->dims, &ctx->error, v.b.origin, NULL);
    kr_rethrow(ctx);
}
