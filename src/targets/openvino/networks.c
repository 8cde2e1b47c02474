/* Graphs as networks: the main one, and the bodies of If and Loop. */
#include "ir/print.h"
#include "ir/schedule.h"
#include "targets/openvino/emitter.h"

/* An emitter into the network, which knows no sizes yet. */
static kr_ov_emitter *emitter_for(const kr_ov_emitter *outer, kr_ov_network *network)
{
    kr_ov_emitter *e = KR_COPY(outer->arena, kr_ov_emitter, outer, 1);
    e->network = network;
    e->sizes = (kr_sizes){&kr_ov_size_arithmetic, e, e->builder->dims};
    return e;
}

static kr_ov_emitter *begin_network(const kr_ov_emitter *outer)
{
    return emitter_for(outer, KR_NEW(outer->arena, kr_ov_network, 1));
}

static int add_parameter(kr_ov_emitter *e, kr_dtype dtype, kr_shape shape)
{
    int port = kr_ov_add(e, "Parameter-1", NULL, (kr_ov_ports){0}, dtype, shape);
    KR_PUSH(e->arena, e->network->parameters, kr_ov_at(e, port)->layer);
    return port;
}

/* Parameters for the graph's own, and then for `size_count` sizes. */
static int *add_parameters(kr_ov_emitter *e, const kr_graph *graph, int size_count)
{
    int count = graph->parameters.count, *ports = KR_NEW(e->arena, int, count + size_count);
    for (int i = 0; i < count + size_count; i++) {
        const kr_value *value = i < count ? graph->parameters.items[i] : NULL;
        ports[i] = value ? add_parameter(e, value->dtype, value->shape)
                         : add_parameter(e, KR_I64, KR_SHAPE(1));
    }
    return ports;
}

static void add_result(kr_ov_emitter *e, int port)
{
    kr_ov_layer *result = kr_ov_new_layer(e, "Result-1", NULL, KR_OV_PORTS(port));
    KR_PUSH(e->arena, e->network->results, result);
}

/* Marks the layers that the results need. A translation may have passed others over. */
static const kr_ov_network *end_network(kr_ov_emitter *e)
{
    kr_ov_network *network = e->network;
    for (int i = 0; i < network->parameters.count; i++)
        network->parameters.items[i]->is_needed = true;
    for (int i = network->layers.count - 1; i >= 0; i--) {
        kr_ov_layer *layer = network->layers.items[i];
        layer->is_needed |= layer->output_count == 0;
        for (int j = 0; j < layer->inputs.count && layer->is_needed; j++)
            kr_ov_at(e, layer->inputs.items[j])->layer->is_needed = true;
    }
    return network;
}

static void emit_current(void *emitter)
{
    kr_ov_emitter *e = emitter;
    int port = kr_ov_emit_node(e);
    e->ports[e->node->outputs->id] = port;
}

/* Adds the graph's layers to the host's network, and returns its results. The arguments are for its
 * parameters, and then for the sizes that are bound outside it. */
static int *emit_graph(const kr_ov_emitter *host, const kr_graph *graph, const int *arguments,
                       kr_symbols sizes)
{
    kr_ov_emitter *e = emitter_for(host, host->network);
    for (int i = 0; i < graph->parameters.count; i++)
        e->ports[graph->parameters.items[i]->id] = arguments[i];
    for (int i = 0; i < sizes.count; i++)
        kr_provide_size(&e->sizes, sizes.items[i], arguments[graph->parameters.count + i]);

    kr_context *ctx = e->builder->ctx;
    kr_nodes order = kr_schedule(e->arena, e->model->module, graph);
    for (int i = 0; i < order.count; i++) {
        e->node = order.items[i];
        if (kr_op_is(e->node->op, KR_PLUMBING) || kr_try(ctx, emit_current, e))
            continue;
        if (!e->node->regions[0])
            kr_blame(e->builder->dims, &ctx->error, e->node->origin, e->node->reason);
        kr_rethrow(ctx);
    }
    int *results = KR_NEW(e->arena, int, graph->result->input_count);
    for (int i = 0; i < graph->result->input_count; i++)
        results[i] = kr_ov_input(e, i);
    return results;
}

/* ---- Control flow ---- */

/* The same elements from a layer of their own. */
static int copy_of(kr_ov_emitter *e, int port)
{
    const char *data = kr_format(e->arena, "destination_type=\"%s\"",
                                 kr_ov_element_type(kr_ov_at(e, port)->dtype));
    return kr_ov_apply(e, "Convert-1", data, KR_OV_PORTS(port));
}

/* `skipped` places, then the node's operands, then the sizes. */
static int *control_inputs(kr_ov_emitter *e, int skipped, kr_symbols sizes)
{
    int count = e->node->input_count, *ports = KR_NEW(e->arena, int, skipped + count + sizes.count);
    for (int i = 0; i < count + sizes.count; i++)
        ports[skipped + i] =
            i < count ? kr_ov_input(e, i) : kr_held_size(&e->sizes, sizes.items[i - count]);
    return ports;
}

/* A layer with the node's results. Returns the first. */
static int add_control(kr_ov_emitter *e, const char *type, kr_ov_ports inputs,
                       const kr_ov_network *first, const kr_ov_network *second)
{
    kr_ov_layer *layer = kr_ov_new_layer(e, type, NULL, inputs);
    layer->bodies[0] = first;
    layer->bodies[1] = second;
    for (int i = 0; i < e->node->output_count; i++) {
        const kr_value *value = &e->node->outputs[i];
        e->ports[value->id] = kr_ov_new_port(e, layer, value->dtype, value->shape);
    }
    return layer->first_output;
}

static const kr_ov_network *end_branch(kr_ov_emitter *e, const int *results)
{
    for (int i = 0; i < e->node->output_count; i++)
        add_result(e, results[i]);
    return end_network(e);
}

int kr_ov_emit_if(kr_ov_emitter *e)
{
    const kr_node *node = e->node;
    kr_symbols sizes = kr_free_symbols(e->arena, e->model->module, node);
    kr_ov_ports inputs = {node->input_count + sizes.count, control_inputs(e, 0, sizes)};
    const kr_ov_network *branches[2];
    for (int r = 0; r < 2; r++) {
        kr_ov_emitter *inner = begin_network(e);
        const int *parameters = add_parameters(inner, node->regions[r], sizes.count);
        branches[r] = end_branch(inner, emit_graph(inner, node->regions[r], parameters, sizes));
    }
    return add_control(e, "If-8", inputs, branches[KR_THEN], branches[KR_ELSE]);
}

/* The plugin copies results to parameters one by one, so no result may be a view of another's. */
static bool may_view_another(const kr_graph *body, int index)
{
    const kr_value *x = body->result->inputs[index];
    while (x->node->op == KR_OP_CAST || x->node->op == KR_OP_BITCAST ||
           (kr_op_is(x->node->op, KR_MOVES_DATA) && x->node->input_count == 1))
        x = x->node->inputs[0];
    return x->node->op == KR_OP_PARAMETER && x != body->parameters.items[index];
}

/* A trip, and then the condition on what it leaves. */
static const kr_ov_network *loop_body(const kr_ov_emitter *outer, kr_symbols sizes)
{
    const kr_node *node = outer->node;
    kr_ov_emitter *e = begin_network(outer);
    int *values = add_parameters(e, node->regions[KR_BODY], sizes.count);
    const int *next = emit_graph(e, node->regions[KR_BODY], values, sizes);
    for (int i = 0; i < node->output_count; i++) {
        values[i] = next[i];
        add_result(e,
                   may_view_another(node->regions[KR_BODY], i) ? kr_ov_fence(e, next[i]) : next[i]);
    }
    add_result(e, *emit_graph(e, node->regions[KR_CONDITION], values, sizes));
    return end_network(e);
}

/* Parameters like the ports, after `skipped` places. */
static int *parameters_like(kr_ov_emitter *e, kr_ov_ports ports, int skipped)
{
    int *parameters = KR_NEW(e->arena, int, skipped + ports.count);
    for (int i = 0; i < ports.count; i++) {
        const kr_ov_port *port = kr_ov_at(e, ports.items[i]);
        parameters[skipped + i] = add_parameter(e, port->dtype, port->shape);
    }
    return parameters;
}

/* The plugin's Loop has no results unless it makes a trip, so an If asks first. */
int kr_ov_emit_while(kr_ov_emitter *e)
{
    const kr_node *node = e->node;
    kr_symbols sizes = kr_free_symbols(e->arena, e->model->module, node);
    int *inputs = control_inputs(e, 1, sizes);
    kr_ov_ports values = {node->input_count + sizes.count, inputs + 1};
    inputs[0] = *emit_graph(e, node->regions[KR_CONDITION], values.items, sizes);

    kr_ov_emitter *runs = begin_network(e), *skips = begin_network(e);
    int *loop_inputs = parameters_like(runs, values, 2);
    loop_inputs[0] = kr_ov_scalar(runs, KR_I64, -1);
    loop_inputs[1] = kr_ov_scalar(runs, KR_BOOL, true);
    int first = add_control(runs, "Loop-5", (kr_ov_ports){2 + values.count, loop_inputs},
                            loop_body(e, sizes), NULL);
    for (int i = 0; i < node->output_count; i++)
        add_result(runs, first + i);
    return add_control(e, "If-8", (kr_ov_ports){1 + values.count, inputs}, end_network(runs),
                       end_branch(skips, parameters_like(skips, values, 0)));
}

/* ---- The interface ---- */

/* A name belongs to one tensor, and a tensor here has one name. */
static void add_named_result(kr_ov_emitter *e, kr_table *named, const char *name, int port)
{
    const kr_ov_layer *namesake = kr_map_get(named, name);
    if (namesake) {
        add_result(e, namesake->output_count ? namesake->first_output : namesake->inputs.items[0]);
        return;
    }
    /* An output that is just a dynamic input reads freed memory once the size has changed. */
    const kr_ov_port *source = kr_ov_at(e, port);
    if (!source->layer->inputs.count && !kr_shape_is_static(source->shape))
        port = kr_ov_fence(e, port);
    else if (source->name)
        port = copy_of(e, port);
    kr_ov_at(e, port)->name = name;
    add_result(e, port);
    kr_map_set(e->arena, named, name, e->network->results.items[e->network->results.count - 1]);
}

kr_ov_model *kr_ov_translate(kr_module *module)
{
    kr_builder b = kr_builder_for(module);
    kr_ov_model *model = KR_NEW(b.arena, kr_ov_model, 1);
    model->module = module;
    KR_PUSH(b.arena, model->ports, (kr_ov_port){0});
    kr_ov_emitter *e = begin_network(
        &(kr_ov_emitter){&b, b.arena, model, NULL, KR_NEW(b.arena, int, module->value_count)});

    kr_table named = {0};
    const int *inputs = add_parameters(e, module->main, 0);
    for (int i = 0; i < module->input_names.count; i++) {
        kr_ov_port *port = kr_ov_at(e, inputs[i]);
        port->name = module->input_names.items[i];
        kr_map_set(b.arena, &named, port->name, port->layer);
    }
    const int *outputs = emit_graph(e, module->main, inputs, (kr_symbols){0});
    for (int i = 0; i < module->output_names.count; i++)
        add_named_result(e, &named, module->output_names.items[i], outputs[i]);
    model->main = end_network(e);
    return model;
}
