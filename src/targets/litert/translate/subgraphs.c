/* Graphs as subgraphs: the entry, and the regions of IF and WHILE. */
#include "ir/source_interface.h"
#include "targets/litert/workarounds/workarounds.h"

/* An output needs a tensor of its own, which some operator writes. */
static void add_output(kr_emitter *e, const kr_graph *graph, int index)
{
    const kr_value *value = graph->result->inputs[index];
    kr_encoding label =
        graph->owner ? (kr_encoding){0} : kr_declared_encoding(e->model->module, true, index);
    kr_out_tensor *tensor =
        kr_tfl_labelled(e, value, label.scale ? label : kr_tfl_output_label(e, value));
    if (kr_op_is(value->node->op, KR_PLUMBING) || value->node->op == KR_OP_DIMS ||
        tensor->is_output)
        tensor = kr_tfl_reshape(e, tensor, value->shape);
    kr_add_output(e, tensor);
}

static bool has_dynamic_parameter(const kr_graph *graph)
{
    for (int i = 0; i < graph->parameters.count; i++)
        if (!kr_shape_is_static(graph->parameters.items[i]->shape))
            return true;
    return false;
}

/* Whether some result is computed from constants alone. */
static bool has_fixed_result(const kr_emitter *e, const kr_graph *graph)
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

/* LiteRT (seen in 2.4.1) prepares regions before it knows whether they run, which goes wrong in
 * three ways. A branch may fail on the very sizes that its condition excludes. A value that grows
 * from no rows to one is taken for a scalar that became a vector, and so for static. And IF frees
 * twice a result that was computed while preparing. */
static bool must_prepare_late(const kr_emitter *e, const kr_node *node)
{
    return has_dynamic_parameter(node->regions[0]) ||
           (node->op == KR_OP_IF && (has_fixed_result(e, node->regions[KR_THEN]) ||
                                     has_fixed_result(e, node->regions[KR_ELSE])));
}

/* Preparing stops at the first operator whose size depends on data, until that has run. This one
 * is an empty range over one more input, which holds 1. */
static void stop_preparing(kr_emitter *e)
{
    kr_out_tensor *one = kr_add_input(e, KR_I32, KR_SCALAR);
    kr_tfl_add(e, KR_TFL_RANGE, KR_TENSORS(one, one, one), NULL,
               kr_new_tensor(e, KR_I32, KR_SHAPE(0)));
}

/* Sizes that are bound outside follow the graph's own parameters. */
static kr_out_graph *emit_graph(kr_emitter *e, const kr_graph *graph, kr_symbols outer_sizes,
                                bool prepare_late)
{
    kr_out_tensors inputs = kr_add_inputs(e, graph, outer_sizes);
    for (int i = 0; i < graph->parameters.count; i++)
        kr_tfl_label(e, inputs.items[i], kr_tfl_label_of(e, graph->parameters.items[i]));
    if (prepare_late)
        stop_preparing(e);
    kr_emit_graph(e, graph, inputs.items);
    for (int i = 0; i < graph->result->input_count; i++)
        add_output(e, graph, i);
    if (kr_tfl_model_of(e)->runtime == KR_TFL_GPU) /* an unused result would be one more output */
        kr_out_sweep(e->graph);
    if (kr_tfl_model_of(e)->runtime == KR_TFL_LITERT && !graph->owner)
        kr_tfl_protect_outputs(e);
    kr_tfl_protect_aliases(e);
    return e->graph;
}

static void add_symbols(kr_emitter *e, kr_symbols *symbols, kr_dim dim)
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
static kr_symbols sizes_for_regions(kr_emitter *e)
{
    kr_symbols sizes = kr_free_symbols(e->arena, e->model->module, e->node);
    for (int i = 0; i < e->node->input_count; i++)
        for (int axis = 0; axis < kr_rank(e->node->inputs[i]); axis++)
            add_symbols(e, &sizes, kr_size(e->node->inputs[i], axis));
    return sizes;
}

/* LiteRT (seen in 2.4.1) leaves out a WHILE's unread copy of an operand, but keeps room for its
 * declared size. A region's arena is made, and copied as it grows, on each entry. */
static kr_shape unread_shape(kr_emitter *e, const kr_out_tensor *operand)
{
    kr_shape shape = operand->shape;
    if (shape.rank && e->node->graph->owner && has_dynamic_parameter(e->node->graph) &&
        kr_tfl_model_of(e)->runtime == KR_TFL_LITERT)
        shape.dims[0] = kr_new_size(e->builder, KR_MAX_SIZE);
    return shape;
}

static kr_out_tensor *emit_control(kr_emitter *e, const kr_node *node)
{
    kr_symbols sizes = sizes_for_regions(e);
    kr_out_tensors inputs = kr_operands(e);
    for (int i = 0; i < sizes.count; i++) {
        kr_out_tensor *size = kr_emit_size(e, sizes.items[i]);
        KR_PUSH(e->arena, inputs, size);
    }
    kr_out_tensor *result = kr_tfl_finish(e, e->row->code, inputs, NULL);
    kr_out_op *op = kr_last_op(e);
    bool prepare_late = kr_tfl_model_of(e)->runtime == KR_TFL_LITERT && must_prepare_late(e, node);
    if (prepare_late)
        KR_PUSH(e->arena, op->inputs, kr_emit_sizes(e, KR_SCALAR, &(kr_dim){1}));
    int indices[2];
    for (int r = 0; r < 2; r++) {
        indices[r] = e->model->graphs.count;
        op->regions[r] = emit_graph(kr_begin_region(e), node->regions[r], sizes, prepare_late);
    }
    op->detail = KR_COPY(e->arena, kr_fb_table,
                         KR_TFL_OPTIONS(KR_FB_INT(indices[0]), KR_FB_INT(indices[1])), 1);

    /* A WHILE carries all its operands, so the body hands back those that do not change. */
    kr_out_graph *body = op->regions[KR_BODY];
    for (int i = node->output_count; node->op == KR_OP_WHILE && i < op->inputs.count; i++) {
        kr_add_result(e, op, op->inputs.items[i]->dtype, unread_shape(e, op->inputs.items[i]));
        KR_PUSH(e->arena, body->outputs, body->inputs.items[i]);
    }
    return result;
}

static kr_out_tensor *emit_nothing(kr_emitter *e, const kr_node *node)
{
    (void)node;
    return kr_operand(e, 0);
}

static const kr_translation other_translations[KR_OP_COUNT] = {
    [KR_OP_BARRIER] = {NULL, emit_nothing},
    [KR_OP_IF] = {NULL, emit_control, KR_TFL_IF},
    [KR_OP_WHILE] = {NULL, emit_control, KR_TFL_WHILE},
    [KR_OP_QUANTIZE] = {NULL, kr_tfl_translate_quantize},
    [KR_OP_DEQUANTIZE] = {"DEQUANTIZE"}, /* when its reals are first read */
};

static const kr_dialect dialect = {
    .tables = (const kr_translation *const[]){kr_tfl_translations, other_translations, NULL},
    .sizes = &kr_tfl_sizes,
    .transpose = "TRANSPOSE",
    .reshape = kr_tfl_reshape,
    .translate_node = kr_tfl_translate_node,
    .materialize = kr_tfl_materialize,
};

static void require_small_sizes(kr_dims *dims, const kr_out_graph *graph)
{
    for (int i = 0; i < graph->tensors.count; i++) {
        const kr_shape *shape = &graph->tensors.items[i]->shape;
        for (int axis = 0; axis < shape->rank; axis++)
            if (kr_is_static(shape->dims[axis]) && shape->dims[axis] > INT32_MAX)
                kr_fail(dims->ctx, KR_UNSUPPORTED, "LiteRT cannot hold a tensor of the shape %s",
                        kr_shape_text(dims, *shape));
    }
}

kr_out_model *kr_tfl_translate(kr_module *module, kr_tfl_model detail)
{
    kr_emitter *e = kr_begin_model(module, &dialect);
    detail.labels = kr_tfl_choose_labels(module);
    e->model->detail = KR_COPY(e->arena, kr_tfl_model, &detail, 1);
    emit_graph(e, module->main, (kr_symbols){0}, false);
    for (int i = 0; i < e->graph->outputs.count; i++)
        e->graph->outputs.items[i]->name = module->output_names.items[i];
    kr_tfl_add_variables(e);
    for (int i = 0; i < e->model->graphs.count; i++)
        require_small_sizes(module->dims, e->model->graphs.items[i]);
    kr_tfl_tell_of_data_sizes(module);
    return e->model;
}
