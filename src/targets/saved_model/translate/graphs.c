/* The main graph, and the regions of If and While, which become functions. */
#include <string.h>

#include "targets/saved_model/translate/translate.h"

bool kr_tf_is_stateful(const kr_out_graph *graph)
{
    for (int i = 0; i < graph->ops.count; i++) {
        const kr_out_op *op = graph->ops.items[i];
        if (strstr(op->type, "Random") || strstr(op->type, "Stateful") ||
            strcmp(op->type, "If") == 0 || strcmp(op->type, "While") == 0)
            return true;
    }
    return false;
}

/* Sizes that are bound outside follow the region's own parameters. A While carries all its
 * operands, so its body hands back those that do not change. */
static kr_out_graph *translate_region(const kr_emitter *outer, int index, kr_symbols sizes)
{
    const kr_graph *region = outer->node->regions[index];
    kr_emitter *e = kr_begin_region(outer);
    kr_out_tensors inputs = kr_add_inputs(e, region, sizes);
    kr_out_tensors results = kr_emit_graph(e, region, inputs.items);
    bool is_body = outer->node->op == KR_OP_WHILE && index == KR_BODY;
    for (int i = 0; i < (is_body ? inputs : results).count; i++)
        kr_add_output(e, (i < results.count ? results : inputs).items[i]);
    return e->graph;
}

static kr_out_tensor *translate_control(kr_emitter *e, const kr_node *node)
{
    kr_symbols sizes = kr_free_symbols(e->arena, e->builder->module, node);
    kr_out_tensors inputs = kr_operands(e);
    for (int i = 0; i < sizes.count; i++) {
        kr_out_tensor *size = kr_emit_size(e, sizes.items[i]);
        KR_PUSH(e->arena, inputs, size);
    }
    if (node->op == KR_OP_IF) /* any list would be true */
        inputs.items[0] = kr_tf_reshape(e, inputs.items[0], KR_SCALAR);
    kr_out_op *op = kr_new_op(e, e->row->type, inputs);
    for (int r = 0; r < 2; r++)
        op->regions[r] = translate_region(e, r, sizes);
    if (!kr_tf_is_stateful(op->regions[0]) && !kr_tf_is_stateful(op->regions[1]))
        op->type = kr_format(e->arena, "Stateless%s", op->type);

    kr_out_tensor *first = kr_define_results(e, op);
    for (int i = node->output_count; node->op == KR_OP_WHILE && i < inputs.count; i++)
        kr_add_result(e, op, inputs.items[i]->dtype, inputs.items[i]->shape);
    return first;
}

static const kr_translation control[KR_OP_COUNT] = {
    [KR_OP_IF] = {"If", translate_control},
    [KR_OP_WHILE] = {"While", translate_control},
};

/* TensorFlow (seen in 2.22) infers no size at all where amounts are computed, but its converter
 * takes no convolution whose channels are unknown. A Reshape states the static sizes again. */
static bool hides_static_sizes(const kr_node *node)
{
    bool takes_amounts = node->op == KR_OP_PAD || node->op == KR_OP_SLICE || node->op == KR_OP_TILE;
    if (!takes_amounts || !kr_reads_symbols(node))
        return false;
    for (int axis = 0; axis < kr_rank(node->outputs); axis++)
        if (kr_is_static(kr_size(node->outputs, axis)))
            return true;
    return false;
}

static kr_out_tensor *translate_node(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *y = kr_translate_node(e, node);
    return hides_static_sizes(node) ? kr_tf_reshape_by(e, y, y->shape, y) : y;
}

static const kr_dialect dialect = {
    .tables = (const kr_translation *const[]){kr_tf_elementwise, kr_tf_layers, kr_tf_indexing,
                                              kr_tf_others, control, NULL},
    .sizes = &kr_tf_size_arithmetic,
    .transpose = "Transpose",
    .reshape = kr_tf_reshape,
    .translate_node = translate_node,
};

kr_out_model *kr_tf_translate(const kr_target *target, kr_module *module, const char *path)
{
    (void)target;
    kr_emitter *e = kr_begin_model(module, &dialect);
    kr_out_tensors inputs = kr_add_inputs(e, module->main, (kr_symbols){0});
    e->graph->outputs = kr_emit_graph(e, module->main, inputs.items);
    kr_out_sweep(e->graph);
    kr_tf_encode(e, path);
    return e->model;
}
