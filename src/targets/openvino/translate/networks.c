/* Graphs as networks: the main one, and the bodies of If and Loop. */
#include "ir/print.h"
#include "targets/common/states.h"
#include "targets/openvino/translate/translate.h"

/* ---- Control flow ----
 *
 * An If's branches take its inputs from the second on. A Loop has one body, which takes them from
 * the third on, and whose last result is the condition. */

/* The node's operands, and then the sizes that its regions read. */
static kr_out_tensors arguments_of(kr_emitter *e, kr_symbols sizes)
{
    kr_out_tensors arguments = kr_operands(e);
    for (int i = 0; i < sizes.count; i++) {
        kr_out_tensor *size = kr_emit_size(e, sizes.items[i]);
        KR_PUSH(e->arena, arguments, size);
    }
    return arguments;
}

/* Adds a region's layers to the emitter's network, and returns its results. */
static kr_out_tensors inline_region(kr_emitter *e, int region, kr_out_tensors arguments)
{
    return kr_emit_graph(kr_begin_scope(e), e->node->regions[region], arguments.items);
}

/* Gives the network a result for each of the node's. */
static kr_out_graph *end_network(kr_emitter *e, kr_out_tensors results)
{
    for (int i = 0; i < e->node->output_count; i++)
        kr_add_output(e, results.items[i]);
    return e->graph;
}

kr_out_tensor *kr_ov_translate_if(kr_emitter *e, const kr_node *node)
{
    kr_symbols sizes = kr_free_symbols(e->arena, e->model->module, node);
    kr_out_op *layer = kr_ov_new_layer(e, "If-8", arguments_of(e, sizes));
    for (int r = 0; r < 2; r++) {
        kr_emitter *branch = kr_begin_region(e);
        kr_out_tensors inputs = kr_add_inputs(branch, node->regions[r], sizes);
        layer->regions[r] = end_network(branch, inline_region(branch, r, inputs));
    }
    return kr_define_results(e, layer);
}

/* A trip, and then the condition on what it leaves. */
static kr_out_graph *loop_body(kr_emitter *e, kr_symbols sizes)
{
    kr_out_tensors inputs = kr_add_inputs(e, e->node->regions[KR_BODY], sizes);
    kr_out_tensors next = inline_region(e, KR_BODY, inputs);
    end_network(e, next);
    for (int i = next.count; i < inputs.count; i++)
        KR_PUSH(e->arena, next, inputs.items[i]);
    kr_add_output(e, inline_region(e, KR_CONDITION, next).items[0]);
    return e->graph;
}

/* A constant gets layers for each user, since the plugin may rewrite those that feed one, or move
 * them into a body. */
static void forget_constants(kr_emitter *e, const kr_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (kr_constant_of(node->inputs[i]))
            e->tensors[node->inputs[i]->id] = NULL;
}

/* The plugin's Loop has no results unless it makes a trip, so an If asks first. */
kr_out_tensor *kr_ov_translate_while(kr_emitter *e, const kr_node *node)
{
    kr_symbols sizes = kr_free_symbols(e->arena, e->model->module, node);
    kr_out_op *guard =
        kr_ov_new_layer(e, "If-8", inline_region(e, KR_CONDITION, arguments_of(e, sizes)));
    forget_constants(e, node);
    e->operands = KR_NEW(e->arena, kr_out_tensor *, node->input_count);
    kr_out_tensors values = arguments_of(e, sizes);

    kr_emitter *runs = kr_begin_region(e), *skips = kr_begin_region(e);
    kr_out_tensor *no_limit = kr_emit_scalar(runs, KR_I64, -1);
    kr_out_op *loop =
        kr_ov_new_layer(runs, "Loop-5", KR_TENSORS(no_limit, kr_emit_scalar(runs, KR_BOOL, true)));
    for (int i = 0; i < values.count; i++) {
        kr_out_tensor *value = values.items[i];
        kr_out_tensor *input = kr_add_input(runs, value->dtype, value->shape);
        kr_add_input(skips, value->dtype, value->shape);
        KR_PUSH(e->arena, guard->inputs, value);
        KR_PUSH(e->arena, loop->inputs, input);
    }
    loop->regions[0] = loop_body(kr_begin_region(e), sizes);
    kr_define_results(runs, loop);
    guard->regions[KR_THEN] = end_network(runs, loop->outputs);
    guard->regions[KR_ELSE] = end_network(skips, skips->graph->inputs);
    return kr_define_results(e, guard);
}

/* ---- The model ---- */

static kr_out_tensor *translate_node(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *y = e->row->translate ? e->row->translate(e, node)
                                         : kr_ov_finish(e, e->row->type, kr_operands(e));
    forget_constants(e, node);
    return node->activation ? kr_ov_clamp(e, y, *node->activation) : y;
}

static kr_out_tensor *materialize(kr_emitter *e, const kr_value *constant)
{
    return kr_ov_weights(e, kr_constant_of(constant), constant->shape);
}

static const kr_dialect dialect = {
    .tables =
        (const kr_translation *const[]){kr_ov_elementwise_translations, kr_ov_translations, NULL},
    .sizes = &kr_ov_size_arithmetic,
    .transpose = "Transpose",
    .reshape = kr_ov_reshape,
    .translate_node = translate_node,
    .materialize = materialize,
};

/* A name belongs to one tensor, and a tensor has one name. A Convert to its own type copies it. */
static void add_output(kr_emitter *e, kr_table *named, const char *name, kr_out_tensor *result)
{
    kr_out_tensor *known = kr_map_get(named, name);
    if (!known) {
        known = result->name ? kr_ov_convert(e, result, result->dtype) : result;
        known->name = name;
        kr_map_set(e->arena, named, name, known);
    } else if (known != result && !known->producer && !known->data) {
        kr_fail(e->builder->ctx, KR_UNSUPPORTED,
                "\"%s\" names both an input and an output that now differs from it\nrename one",
                kr_printable(e->arena, name));
    }
    kr_add_output(e, known);
}

/* The file need not order its layers, so a ReadValue can take the place of an input afterwards. */
static kr_out_op *read_variable(kr_emitter *e, const kr_state *state)
{
    kr_out_tensor *initial = state->initial_output
                                 ? kr_take_port(&e->graph->outputs, state->initial_output)
                                 : kr_emit_constant(e, kr_initial_state(e->model->module, state));
    kr_out_tensor *value = kr_take_port(&e->graph->inputs, state->input);
    value->producer = kr_ov_new_layer(e, "ReadValue-6", KR_TENSORS(initial));
    value->producer->name = state->input;
    KR_PUSH(e->arena, value->producer->outputs, value);
    return value->producer;
}

/* Marks what the outputs need, and leaves the graph as it is. */
static void mark_needed(kr_arena *arena, kr_out_graph graph)
{
    graph.ops.items = KR_COPY(arena, kr_out_op *, graph.ops.items, graph.ops.count);
    kr_out_sweep(&graph);
}

/* OpenVINO loads no Assign whose ReadValue leads nowhere, so only the states that are read get one.
 * What they are assigned may read more of them. */
static void add_variables(kr_emitter *e)
{
    kr_states states = e->model->module->states;
    KR_LIST(kr_out_op *) reads = {0};
    kr_out_tensors nexts = {0};
    for (const kr_state *state = states.items; states.count--; state++) {
        if (!state->is_variable)
            continue;
        KR_PUSH(e->arena, reads, read_variable(e, state));
        KR_PUSH(e->arena, nexts, kr_take_port(&e->graph->outputs, state->output));
    }
    for (bool has_grown = reads.count > 0; has_grown;) {
        mark_needed(e->arena, *e->graph);
        has_grown = false;
        for (int i = 0; i < reads.count; i++) {
            if (!nexts.items[i] || !reads.items[i]->outputs.items[0]->is_used)
                continue;
            kr_out_tensor *assigned = kr_ov_apply(e, "Assign-6", KR_TENSORS(nexts.items[i]));
            assigned->producer->name = reads.items[i]->name;
            has_grown = assigned->is_used = true;
            nexts.items[i] = NULL;
        }
    }
}

kr_out_model *kr_ov_translate(const kr_target *target, kr_module *module, const char *path)
{
    (void)target;
    (void)path;
    kr_emitter *e = kr_begin_model(module, &dialect);
    kr_table named = {0};
    kr_out_tensors inputs = kr_add_inputs(e, module->main, (kr_symbols){0});
    for (int i = 0; i < inputs.count; i++)
        kr_map_set(e->arena, &named, inputs.items[i]->name, inputs.items[i]);
    kr_out_tensors results = kr_emit_graph(e, module->main, inputs.items);
    for (int i = 0; i < results.count; i++)
        add_output(e, &named, module->output_names.items[i], results.items[i]);
    add_variables(e);
    kr_out_sweep(e->graph);
    return e->model;
}
