#include "targets/common/emitter.h"

#include "ir/print.h"

/* ---- Graphs ---- */

kr_emitter *kr_begin_scope(const kr_emitter *outer)
{
    kr_emitter *e = KR_COPY(outer->arena, kr_emitter, outer, 1);
    e->sizes = (kr_table){0};
    e->outer = outer;
    return e;
}

kr_emitter *kr_begin_region(const kr_emitter *outer)
{
    kr_emitter *e = kr_begin_scope(outer);
    e->outer = NULL;
    e->graph = KR_NEW(e->arena, kr_out_graph, 1);
    KR_PUSH(e->arena, e->model->graphs, e->graph);
    return e;
}

kr_emitter *kr_begin_model(kr_module *module, const kr_dialect *dialect)
{
    kr_builder b = kr_builder_for(module);
    kr_emitter *e = kr_begin_region(
        &(kr_emitter){KR_COPY(b.arena, kr_builder, &b, 1), b.arena,
                      KR_COPY(b.arena, kr_out_model, (&(kr_out_model){module, dialect}), 1),
                      .tensors = KR_NEW(b.arena, kr_out_tensor *, module->value_count),
                      .node = module->main->result});
    e->model->main = e->graph;
    return e;
}

kr_out_tensor *kr_add_input(kr_emitter *e, kr_dtype dtype, kr_shape shape)
{
    kr_out_tensor *input = kr_new_tensor(e, dtype, shape);
    KR_PUSH(e->arena, e->graph->inputs, input);
    return input;
}

void kr_add_output(kr_emitter *e, kr_out_tensor *tensor)
{
    tensor->is_output = true;
    KR_PUSH(e->arena, e->graph->outputs, tensor);
}

kr_out_tensors kr_add_inputs(kr_emitter *e, const kr_graph *graph, kr_symbols sizes)
{
    for (int i = 0; i < graph->parameters.count; i++) {
        const kr_value *parameter = graph->parameters.items[i];
        kr_add_input(e, parameter->dtype, parameter->shape)->name =
            graph->owner ? NULL : e->model->module->input_names.items[i];
    }
    const kr_size_arithmetic *arithmetic = e->model->dialect->sizes;
    for (int i = 0; i < sizes.count; i++)
        kr_provide_sizes(e, &sizes.items[i],
                         kr_add_input(e, arithmetic->dtype, kr_shape_filled(arithmetic->rank, 1)));
    return e->graph->inputs;
}

kr_out_tensor *kr_translate_node(kr_emitter *e, const kr_node *node)
{
    if (e->row->translate)
        return e->row->translate(e, node);
    return kr_define_results(e, kr_new_op(e, e->row->type, kr_operands(e)));
}

static void translate_current(void *emitter)
{
    kr_emitter *e = emitter;
    const kr_dialect *dialect = e->model->dialect;
    const kr_node *node = e->node;
    const kr_translation *const *table = dialect->tables;
    while (*table && !(*table)[node->op].type && !(*table)[node->op].translate)
        table++;
    if (!*table)
        kr_fail(e->builder->ctx, KR_INTERNAL_ERROR, "%s has no translation", kr_ops[node->op].name);
    e->row = &(*table)[node->op];
    kr_out_tensor *result =
        (dialect->translate_node ? dialect->translate_node : kr_translate_node)(e, node);
    if (result)
        e->tensors[node->outputs->id] = result;
}

kr_out_tensors kr_emit_graph(kr_emitter *e, const kr_graph *graph, kr_out_tensor *const *arguments)
{
    kr_builder *b = e->builder;
    kr_nodes order = kr_schedule(e->arena, b->module, graph);
    for (int i = 0; i < order.count && graph->owner; i++) /* a loop's condition may come twice */
        for (int j = 0; j < order.items[i]->output_count; j++)
            e->tensors[order.items[i]->outputs[j].id] = NULL;
    for (int i = 0; i < graph->parameters.count; i++)
        e->tensors[graph->parameters.items[i]->id] = arguments[i];

    for (int i = 0; i < order.count; i++) {
        const kr_node *node = e->node = order.items[i];
        kr_prefetch_at(order, i + KR_LOOKAHEAD);
        e->operands = KR_NEW(e->arena, kr_out_tensor *, node->input_count);
        if (kr_op_is(node->op, KR_PLUMBING) || kr_try(b->ctx, translate_current, e))
            continue;
        if (!node->regions[0])
            kr_blame(b->dims, &b->ctx->error, node->origin, node->reason);
        kr_rethrow(b->ctx);
    }
    return kr_operands(e);
}

/* ---- Tensors ---- */

kr_out_tensor *kr_new_tensor(kr_emitter *e, kr_dtype dtype, kr_shape shape)
{
    kr_out_tensor *tensor = KR_NEW(e->arena, kr_out_tensor, 1);
    *tensor =
        (kr_out_tensor){dtype, shape, .index = e->graph->tensors.count, .origin = e->node->origin};
    KR_PUSH(e->arena, e->graph->tensors, tensor);
    return tensor;
}

kr_out_tensor *kr_emit_constant(kr_emitter *e, const kr_constant *data)
{
    kr_out_tensor *tensor = kr_new_tensor(e, data->dtype, data->shape);
    tensor->data = data;
    return tensor;
}

kr_out_tensor *kr_emit_filled(kr_emitter *e, kr_dtype dtype, kr_shape shape, double number)
{
    void *bytes = KR_NEW(e->arena, double, 1);
    kr_store_reals(bytes, dtype, &number, 1);
    const kr_constant *one =
        kr_constant_view(e->arena, dtype, kr_shape_filled(shape.rank, 1), bytes, NULL);
    return kr_emit_constant(e, kr_constant_broadcast(e->arena, one, shape));
}

kr_out_tensor *kr_emit_scalar(kr_emitter *e, kr_dtype dtype, double number)
{
    return kr_emit_filled(e, dtype, KR_SCALAR, number);
}

kr_out_tensor *kr_emit_axes(kr_emitter *e, kr_axes axes)
{
    kr_shape list = {0};
    for (int axis = 0; axis < KR_MAX_RANK; axis++)
        if (kr_has_axis(axes, axis))
            list.dims[list.rank++] = axis;
    return kr_emit_size_list(e, list);
}

kr_out_tensor *kr_tensor_of(kr_emitter *e, const kr_value *value)
{
    if (e->tensors[value->id])
        return e->tensors[value->id];
    const kr_dialect *dialect = e->model->dialect;
    kr_purpose purpose = e->purpose;
    e->purpose = kr_constant_of(value) ? KR_FOR_CONSTANTS : purpose;
    kr_out_tensor *made = dialect->materialize ? dialect->materialize(e, value)
                                               : kr_emit_constant(e, kr_constant_of(value));
    e->purpose = purpose;
    return e->tensors[value->id] = made;
}

kr_out_tensor *kr_operand(kr_emitter *e, int index)
{
    if (!e->operands[index])
        e->operands[index] = kr_tensor_of(e, e->node->inputs[index]);
    return e->operands[index];
}

kr_out_tensors kr_operands(kr_emitter *e)
{
    for (int i = 0; i < e->node->input_count; i++)
        kr_operand(e, i);
    return (kr_out_tensors){e->operands, e->node->input_count, e->node->input_count};
}

/* ---- Ops ---- */

kr_out_op *kr_new_op(kr_emitter *e, const char *type, kr_out_tensors inputs)
{
    inputs.items = KR_COPY(e->arena, kr_out_tensor *, inputs.items, inputs.count);
    inputs.capacity = inputs.count;
    kr_out_op *op = KR_NEW(e->arena, kr_out_op, 1);
    *op = (kr_out_op){type, .inputs = inputs, .graph = e->graph, .node = e->node,
                      .purpose = e->purpose};
    op->outputs = (kr_out_tensors){KR_NEW(e->arena, kr_out_tensor *, 1), 0, 1};
    KR_PUSH(e->arena, e->graph->ops, op);
    return op;
}

kr_out_tensor *kr_add_result(kr_emitter *e, kr_out_op *op, kr_dtype dtype, kr_shape shape)
{
    kr_out_tensor *tensor = kr_new_tensor(e, dtype, shape);
    tensor->producer = op;
    KR_PUSH(e->arena, op->outputs, tensor);
    return tensor;
}

kr_out_tensor *kr_define_results(kr_emitter *e, kr_out_op *op)
{
    for (int i = 0; i < e->node->output_count; i++) {
        const kr_value *result = &e->node->outputs[i];
        e->tensors[result->id] = kr_add_result(e, op, result->dtype, result->shape);
    }
    return op->outputs.items[0];
}

kr_out_tensor *kr_emit(kr_emitter *e, const char *type, kr_out_tensors inputs, kr_dtype dtype,
                       kr_shape shape)
{
    return kr_add_result(e, kr_new_op(e, type, inputs), dtype, shape);
}

kr_out_tensor *kr_emit_like(kr_emitter *e, const char *type, kr_out_tensors inputs)
{
    return kr_emit(e, type, inputs, inputs.items[0]->dtype, e->node->outputs->shape);
}

void kr_set_attribute(kr_emitter *e, kr_out_attribute attribute)
{
    kr_out_op *op = kr_last_op(e);
    KR_PUSH(e->arena, op->attributes, attribute);
}

void kr_set_int(kr_emitter *e, const char *name, int64_t number)
{
    kr_set_attribute(
        e, (kr_out_attribute){name, KR_AN_INT, 1, .ints = KR_COPY(e->arena, int64_t, &number, 1)});
}

void kr_set_bool(kr_emitter *e, const char *name, bool truth)
{
    static const int64_t numbers[] = {0, 1};
    kr_set_attribute(e, (kr_out_attribute){name, KR_A_BOOL, 1, .ints = &numbers[truth]});
}

void kr_set_real(kr_emitter *e, const char *name, double number)
{
    kr_set_attribute(
        e, (kr_out_attribute){name, KR_A_REAL, 1, .reals = KR_COPY(e->arena, double, &number, 1)});
}

void kr_set_text(kr_emitter *e, const char *name, const char *text)
{
    kr_set_attribute(e, (kr_out_attribute){name, KR_A_TEXT, 1,
                                           .texts = KR_COPY(e->arena, const char *, &text, 1)});
}

void kr_set_ints(kr_emitter *e, const char *name, const int64_t *numbers, int count)
{
    kr_set_attribute(e, (kr_out_attribute){name, KR_INTS, count,
                                           .ints = KR_COPY(e->arena, int64_t, numbers, count)});
}
