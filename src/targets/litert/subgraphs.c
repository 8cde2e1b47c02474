/* Graphs as subgraphs: the entry, and the regions of IF and WHILE. */
#include "ir/print.h"
#include "ir/schedule.h"
#include "targets/litert/emitter.h"

static void emit_current(void *emitter)
{
    kr_tfl_translate_node(emitter);
}

/* An output needs a tensor of its own, which some operator writes. */
static void add_output(kr_tfl_emitter *e, const kr_value *value)
{
    int tensor = kr_tfl_labelled(e, value, kr_tfl_output_label(e, value));
    if (kr_op_is(value->node->op, KR_PLUMBING) || value->node->op == KR_OP_DIMS ||
        e->is_output[value->id]) {
        int copy = kr_tfl_tensor_like(e, tensor, value->shape);
        kr_tfl_reshape(e, tensor, copy);
        tensor = copy;
    }
    e->is_output[value->id] = true;
    KR_PUSH(e->arena, e->subgraph->outputs, tensor);
}

static bool has_dynamic_parameter(const kr_graph *graph)
{
    for (int i = 0; i < graph->parameters.count; i++)
        if (!kr_shape_is_static(graph->parameters.items[i]->shape))
            return true;
    return false;
}

/* Whether some result is computed from constants alone. */
static bool has_fixed_result(const kr_tfl_emitter *e, const kr_graph *graph)
{
    kr_module *module = e->model->module;
    kr_nodes order = kr_schedule(e->arena, module, graph);
    int varies = ++module->visit;
    for (int i = 0; i < order.count; i++) {
        kr_node *node = order.items[i];
        if (node->op == KR_OP_PARAMETER)
            node->visit = varies;
        for (int j = 0; j < node->input_count; j++)
            if (node->inputs[j]->node->visit == varies)
                node->visit = varies;
    }
    for (int i = 0; i < graph->result->input_count; i++)
        if (graph->result->inputs[i]->node->visit != varies)
            return true;
    return false;
}

/* LiteRT prepares regions before it knows whether they run, which goes wrong in three ways. A
 * branch may fail on the very sizes that its condition excludes. A value that grows from no rows
 * to one is taken for a scalar that became a vector, and so for static. And IF frees twice a
 * result that was computed while preparing. */
static bool must_prepare_late(const kr_tfl_emitter *e, const kr_node *node)
{
    return has_dynamic_parameter(node->regions[0]) ||
           (node->op == KR_OP_IF && (has_fixed_result(e, node->regions[KR_THEN]) ||
                                     has_fixed_result(e, node->regions[KR_ELSE])));
}

/* Preparing stops at the first operator whose size depends on data, until that has run. This one
 * is an empty range over one more input, which holds 1. */
static void add_barrier(kr_tfl_emitter *e)
{
    int one = kr_tfl_new_tensor(e, KR_I32, KR_SCALAR);
    KR_PUSH(e->arena, e->subgraph->inputs, one);
    int nothing = kr_tfl_new_tensor(e, KR_I32, KR_SHAPE(0));
    kr_tfl_add(e, KR_TFL_RANGE, KR_TFL_LIST(one, one, one), KR_TFL_LIST(nothing), NULL);
}

/* Sizes that are bound outside follow the graph's own parameters. Returns the subgraph's index. */
static int emit_graph(const kr_tfl_emitter *outer, const kr_graph *graph, kr_symbols outer_sizes,
                      bool prepare_late)
{
    kr_tfl_model *model = outer->model;
    kr_tfl_emitter e = {outer->builder, outer->arena,
                        model,          KR_NEW(outer->arena, kr_tfl_subgraph, 1),
                        outer->tensors, outer->is_output};
    e.sizes = (kr_sizes){&kr_tfl_size_arithmetic, &e, e.builder->dims};
    e.node = graph->owner;
    kr_nodes order = kr_schedule(e.arena, model->module, graph);
    kr_tfl_choose_labels(&e, graph, order);
    int index = model->subgraphs.count;
    KR_PUSH(e.arena, model->subgraphs, e.subgraph);
    for (int i = 0; i < graph->parameters.count + outer_sizes.count; i++) {
        bool is_size = i >= graph->parameters.count;
        int tensor = is_size ? kr_tfl_new_tensor(&e, KR_I32, KR_SHAPE(1))
                             : kr_tfl_tensor_of(&e, graph->parameters.items[i]);
        if (is_size)
            kr_provide_size(&e.sizes, outer_sizes.items[i - graph->parameters.count], tensor);
        KR_PUSH(e.arena, e.subgraph->inputs, tensor);
    }
    if (prepare_late)
        add_barrier(&e);

    kr_context *ctx = e.builder->ctx;
    for (int i = 0; i < order.count; i++) {
        e.node = order.items[i];
        kr_prefetch_at(order, i + KR_LOOKAHEAD);
        if (kr_op_is(e.node->op, KR_PLUMBING) || kr_try(ctx, emit_current, &e))
            continue;
        if (!e.node->regions[0])
            kr_blame(e.builder->dims, &ctx->error, e.node->origin, e.node->reason);
        kr_rethrow(ctx);
    }
    for (int i = 0; i < graph->result->input_count; i++)
        add_output(&e, graph->result->inputs[i]);
    kr_tfl_protect_aliases(&e);
    if (!graph->owner)
        kr_tfl_name_source_tensors(&e, order);
    return index;
}

static void add_symbols(kr_tfl_emitter *e, kr_symbols *symbols, kr_dim dim)
{
    const kr_expr *expr = kr_is_static(dim) ? NULL : kr_dim_expr(e->builder->dims, dim);
    for (int i = 0; expr && i < expr->symbol_count; i++) {
        bool is_new = true;
        for (int j = 0; j < symbols->count; j++)
            is_new &= symbols->items[j] != expr->symbols[i];
        if (is_new)
            KR_PUSH(e->arena, *symbols, expr->symbols[i]);
    }
}

/* Some operators are told the shape of their result, so a region may need the symbols in its
 * operands' shapes as well as those that its nodes read. */
static kr_symbols sizes_for_regions(kr_tfl_emitter *e)
{
    kr_symbols sizes = kr_free_symbols(e->arena, e->model->module, e->node);
    for (int i = 0; i < e->node->input_count; i++)
        for (int axis = 0; axis < kr_rank(e->node->inputs[i]); axis++)
            add_symbols(e, &sizes, kr_size(e->node->inputs[i], axis));
    return sizes;
}

void kr_tfl_emit_control(kr_tfl_emitter *e)
{
    const kr_node *node = e->node;
    kr_symbols sizes = sizes_for_regions(e);
    kr_tfl_indices inputs = {0}, outputs = {0};
    for (int i = 0; i < node->input_count; i++)
        KR_PUSH(e->arena, inputs, kr_tfl_input(e, i));
    for (int i = 0; i < sizes.count; i++)
        KR_PUSH(e->arena, inputs, kr_tfl_size_list(e, KR_SHAPE(sizes.items[i])));
    for (int i = 0; i < node->output_count; i++) {
        int tensor = kr_tfl_tensor_of(e, &node->outputs[i]);
        KR_PUSH(e->arena, outputs, tensor);
    }
    bool prepare_late = e->model->runtime == KR_TFL_LITERT && must_prepare_late(e, node);
    if (prepare_late)
        KR_PUSH(e->arena, inputs, kr_tfl_sizes(e, KR_SCALAR, &(kr_dim){1}));
    int first = emit_graph(e, node->regions[0], sizes, prepare_late);
    int second = emit_graph(e, node->regions[1], sizes, prepare_late);

    /* A WHILE carries all its operands, so the body hands back those that do not change. */
    kr_tfl_subgraph *body = e->model->subgraphs.items[second];
    for (int i = 0; node->op == KR_OP_WHILE && i < inputs.count; i++) {
        if (i < node->output_count)
            continue;
        kr_tfl_tensor operand = e->subgraph->tensors.items[inputs.items[i]];
        int unused = kr_tfl_new_tensor(e, operand.dtype, operand.shape);
        KR_PUSH(e->arena, outputs, unused);
        KR_PUSH(e->arena, body->outputs, body->inputs.items[i]);
    }
    kr_tfl_add(e, node->op == KR_OP_IF ? KR_TFL_IF : KR_TFL_WHILE, inputs, outputs,
               KR_TFL_OPTIONS(KR_FB_INT(first), KR_FB_INT(second)));
}

kr_tfl_model *kr_tfl_translate(kr_module *module, kr_tfl_runtime runtime)
{
    kr_builder b = kr_builder_for(module);
    kr_tfl_model *model = KR_NEW(b.arena, kr_tfl_model, 1);
    *model = (kr_tfl_model){module, runtime};
    kr_tfl_emitter outside = {&b,
                              b.arena,
                              model,
                              NULL,
                              KR_NEW(b.arena, int, module->value_count),
                              KR_NEW(b.arena, bool, module->value_count)};
    emit_graph(&outside, module->main, (kr_symbols){0}, false);

    kr_tfl_subgraph *entry = model->subgraphs.items[0];
    for (int i = 0; i < entry->inputs.count; i++)
        entry->tensors.items[entry->inputs.items[i]].name = module->input_names.items[i];
    for (int i = 0; i < entry->outputs.count; i++)
        entry->tensors.items[entry->outputs.items[i]].name = module->output_names.items[i];
    return model;
}
