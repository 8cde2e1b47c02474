/* Graphs: the main function, and the regions of if and while. */
#include "targets/stablehlo/stablehlo.h"
#include "targets/stablehlo/translate/translate.h"

/* A region sees what is around it, so only the values that a loop carries are passed in. */
static kr_out_graph *translate_region(kr_emitter *e, const kr_graph *graph, kr_out_tensor **outer)
{
    kr_emitter *inner = kr_begin_region(e);
    inner->outer = e;
    kr_out_tensor **arguments = KR_COPY(e->arena, kr_out_tensor *, outer, graph->parameters.count);
    for (int i = 0; i < e->node->attrs.control.carried; i++)
        arguments[i] = kr_add_input(inner, outer[i]->dtype, outer[i]->shape);
    inner->graph->outputs = kr_emit_graph(inner, graph, arguments);
    return inner->graph;
}

static kr_out_tensor *translate_control(kr_emitter *e, const kr_node *node)
{
    bool is_if = node->op == KR_OP_IF;
    kr_out_tensors operands = kr_operands(e);
    operands.count = is_if ? 1 : node->attrs.control.carried;
    kr_out_op *op = kr_new_op(e, e->row->type, operands);
    for (int r = 0; r < 2; r++)
        op->regions[r] = translate_region(e, node->regions[r], e->operands + is_if);
    return kr_define_results(e, op);
}

static const kr_translation control[KR_OP_COUNT] = {
    [KR_OP_IF] = {"if", translate_control},
    [KR_OP_WHILE] = {"while", translate_control},
};

static const kr_dialect dialect = {
    .tables = (const kr_translation *const[]){kr_hlo_elementwise, kr_hlo_movement, kr_hlo_products,
                                              kr_hlo_reductions, control, NULL},
    .sizes = &kr_hlo_size_arithmetic,
    .transpose = "transpose",
    .reshape = kr_hlo_reshape,
};

kr_out_model *kr_hlo_translate(const kr_target *target, kr_module *module, const char *path)
{
    (void)target;
    (void)path;
    kr_emitter *e = kr_begin_model(module, &dialect);
    kr_out_tensors inputs = kr_add_inputs(e, module->main, (kr_symbols){0});
    e->graph->outputs = kr_emit_graph(e, module->main, inputs.items);
    kr_out_sweep(e->graph);
    for (int g = 0; g < e->model->graphs.count; g++) {
        kr_out_tensors tensors = e->model->graphs.items[g]->tensors;
        for (int i = 0; i < tensors.count; i++)
            if (tensors.items[i]->data && tensors.items[i]->is_used)
                tensors.items[i]->index = kr_out_store(e->model, tensors.items[i])->index;
    }
    return e->model;
}
