/* Going through a core graph, and the model's interface. */
#include <string.h>

#include "ir/print.h"
#include "ir/schedule.h"
#include "targets/onnx/emitter.h"

static kr_ox_translator *translator_for(kr_op op)
{
    static const kr_ox_translation *const tables[] = {
        kr_ox_reshaping_ops, kr_ox_slicing_ops,  kr_ox_enlarging_ops, kr_ox_layer_ops,
        kr_ox_reduction_ops, kr_ox_indexing_ops, kr_ox_norm_ops,      kr_ox_quantized_ops,
        kr_ox_resize_ops,    kr_ox_source_ops,   kr_ox_control_ops,   kr_ox_composite_ops,
    };
    for (int i = 0; i < KR_COUNT_OF(tables); i++)
        for (const kr_ox_translation *row = tables[i]; row->translate; row++)
            if (row->op == op)
                return row->translate;
    return kr_ox_elementwise;
}

/* Whether the node would do just the same to the int64 that its int32 operands were cast from. */
static bool can_stay_wide(const kr_ox_emitter *e, const kr_node *node)
{
    kr_op op = node->op;
    if (!kr_op_is(op, KR_MOVES_DATA) && op != KR_OP_MIN && op != KR_OP_MAX &&
        kr_ops[op].family != &kr_family_compare)
        return false;
    bool has_wide = false;
    for (int i = 0; i < node->input_count; i++) {
        if (!kr_is_data_operand(op, i))
            continue;
        if (!e->operands[i]->wide && !e->operands[i]->data)
            return false;
        has_wide |= e->operands[i]->wide != NULL;
    }
    return has_wide;
}

static void find_operands(kr_ox_emitter *e, const kr_node *node)
{
    e->operands = KR_NEW(e->arena, kr_ox_tensor *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        const kr_value *value = node->inputs[i];
        if (!e->tensors[value->id])
            e->tensors[value->id] =
                kr_ox_constant(e, kr_constant_of(value), kr_perm_identity(kr_rank(value)));
        e->operands[i] = e->tensors[value->id];
    }
    if (!can_stay_wide(e, node))
        return;
    for (int i = 0; i < node->input_count; i++)
        if (kr_is_data_operand(node->op, i))
            e->operands[i] = kr_ox_cast(e, e->operands[i], KR_I64);
}

static void translate_current(void *emitter)
{
    kr_ox_emitter *e = emitter;
    const kr_node *node = e->node;
    find_operands(e, node);
    if (kr_op_is(node->op, KR_PLUMBING) || !node->output_count || e->tensors[node->outputs->id])
        return;
    kr_ox_tensor *result = translator_for(node->op)(e, node);
    kr_ox_define(e, node->outputs,
                 node->activation ? kr_ox_clamp(e, result, *node->activation) : result);
}

kr_ox_tensors kr_ox_inline(const kr_ox_emitter *outer, const kr_graph *graph,
                           kr_ox_tensor *const *arguments)
{
    kr_builder *b = outer->builder;
    kr_ox_emitter e = {
        b, outer->arena, outer->tensors, outer->size_holders, outer->graph, outer->upright};
    e.sizes = (kr_sizes){&kr_ox_size_arithmetic, &e, b->dims, &outer->sizes};
    kr_nodes order = kr_schedule(e.arena, b->module, graph);
    for (int i = 0; i < order.count; i++) /* a loop's condition comes here twice */
        for (int j = 0; j < order.items[i]->output_count; j++)
            e.tensors[order.items[i]->outputs[j].id] = NULL;
    for (int i = 0; i < graph->parameters.count; i++)
        e.tensors[graph->parameters.items[i]->id] = arguments[i];

    for (int i = 0; i < order.count; i++) {
        e.node = order.items[i];
        kr_prefetch_at(order, i + KR_LOOKAHEAD);
        if (kr_try(b->ctx, translate_current, &e))
            continue;
        if (!e.node->regions[0])
            kr_blame(b->dims, &b->ctx->error, e.node->origin, e.node->reason);
        kr_rethrow(b->ctx);
    }
    find_operands(&e, graph->result);
    return (kr_ox_tensors){e.operands, graph->result->input_count};
}

kr_ox_tensor *kr_ox_yield(kr_ox_emitter *e, kr_ox_tensor *tensor)
{
    if (!tensor->producer || tensor->producer->graph != e->graph || tensor->is_output)
        tensor = kr_ox_add(e, "Identity", KR_OX_LIST(tensor), tensor->dtype, tensor->shape);
    tensor->is_output = true;
    KR_PUSH(e->arena, e->graph->outputs, tensor);
    return tensor;
}

/* A name that the interface has twice must stand for one tensor. */
static void add_output(kr_ox_emitter *e, kr_table *named, const char *name, kr_ox_tensor *result)
{
    kr_ox_tensor *known = kr_map_get(named, name);
    if (!known) {
        known = kr_ox_yield(e, result);
        known->name = name;
        kr_map_set(e->arena, named, name, known);
        return;
    }
    if (known != result && !known->producer)
        kr_fail(e->builder->ctx, KR_UNSUPPORTED,
                "\"%s\" names both an input and an output that now differs from it\nrename one",
                kr_printable(e->arena, name));
    KR_PUSH(e->arena, e->graph->outputs, known);
}

kr_ox_model kr_ox_translate(kr_module *module)
{
    kr_builder b = kr_builder_for(module);
    kr_ox_emitter e = {&b,
                       b.arena,
                       KR_NEW(b.arena, kr_ox_tensor *, module->value_count),
                       &(kr_ox_tensors){0},
                       KR_NEW(b.arena, kr_ox_graph, 1),
                       kr_ox_find_upright_matrices(&b),
                       .node = module->main->result};
    kr_table named = {0};
    int count = module->main->parameters.count;
    kr_ox_tensor **inputs = KR_NEW(e.arena, kr_ox_tensor *, count);
    e.graph->inputs = (kr_ox_tensors){inputs, count, count};
    for (int i = 0; i < count; i++) {
        const kr_value *parameter = module->main->parameters.items[i];
        kr_ox_tensor *input = kr_ox_new_tensor(&e, parameter->dtype, parameter->shape);
        input->name = module->input_names.items[i];
        kr_map_set(e.arena, &named, input->name, input);
        inputs[i] = input;
    }
    kr_ox_tensors results = kr_ox_inline(&e, module->main, inputs);
    for (int i = 0; i < results.count; i++)
        add_output(&e, &named, module->output_names.items[i], results.items[i]);
    return (kr_ox_model){module, e.graph};
}
