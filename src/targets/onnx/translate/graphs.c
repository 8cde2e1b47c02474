/* Going through a core graph, and the model's interface. */
#include "targets/onnx/translate/translate.h"

enum { USUAL_OPSET = 18 }; /* every op is written in a form that means the same from here on */

kr_out_tensor *kr_onnx_emit_cast(kr_emitter *e, kr_out_tensor *x, kr_dtype dtype)
{
    x = x->dtype == dtype ? x : kr_onnx_widest(x);
    if (x->dtype == dtype)
        return x;
    if (x->data)
        return kr_emit_constant(e, kr_constant_cast(e->arena, x->data, dtype));
    kr_out_tensor *y = kr_emit(e, "Cast", KR_TENSORS(x), dtype, x->shape);
    kr_set_int(e, "to", kr_onnx_type_code(dtype));
    return y;
}

kr_out_tensor *kr_onnx_define(kr_emitter *e, const kr_value *value, kr_out_tensor *tensor)
{
    kr_out_tensor *own = e->tensors[value->id] = kr_onnx_emit_cast(e, tensor, value->dtype);
    if (tensor->dtype != value->dtype)
        own->detail = tensor;
    return own;
}

/* Whether the node would do just the same to the int64 that its int32 operands were cast from. */
static bool can_stay_wide(const kr_emitter *e, const kr_node *node)
{
    kr_op op = node->op;
    if (!kr_op_is(op, KR_MOVES_DATA) && op != KR_OP_MIN && op != KR_OP_MAX &&
        kr_ops[op].family != &kr_family_compare)
        return false;
    bool has_wide = false;
    for (int i = 0; i < node->input_count; i++) {
        if (!kr_is_data_operand(op, i))
            continue;
        if (!e->operands[i]->detail && !e->operands[i]->data)
            return false;
        has_wide |= e->operands[i]->detail != NULL;
    }
    return has_wide;
}

static kr_out_tensor *translate_node(kr_emitter *e, const kr_node *node)
{
    kr_operands(e);
    if (e->tensors[node->outputs->id]) /* by a Split */
        return NULL;
    for (int i = 0, widens = can_stay_wide(e, node); widens && i < node->input_count; i++)
        if (kr_is_data_operand(node->op, i))
            e->operands[i] = kr_onnx_emit_cast(e, e->operands[i], KR_I64);
    kr_out_tensor *y = kr_translate_node(e, node);
    return kr_onnx_define(e, node->outputs,
                          node->activation ? kr_onnx_emit_clamp(e, y, *node->activation) : y);
}

static kr_out_tensor *materialize(kr_emitter *e, const kr_value *constant)
{
    return kr_onnx_emit_constant(e, kr_constant_of(constant), kr_perm_identity(kr_rank(constant)));
}

static const kr_dialect dialect = {
    .tables =
        (const kr_translation *const[]){
            kr_onnx_elementwise_translations, kr_onnx_reshaping_translations,
            kr_onnx_layer_translations, kr_onnx_slicing_translations,
            kr_onnx_enlarging_translations, kr_onnx_reduction_translations,
            kr_onnx_indexing_translations, kr_onnx_quantized_translations,
            kr_onnx_resize_translations, kr_onnx_source_translations, kr_onnx_control_translations,
            kr_onnx_composite_translations, NULL},
    .sizes = &kr_onnx_size_arithmetic,
    .transpose = "Transpose",
    .reshape = kr_onnx_emit_reshape,
    .translate_node = translate_node,
    .materialize = materialize,
};

kr_out_tensor *kr_onnx_yield(kr_emitter *e, kr_out_tensor *tensor)
{
    if (!tensor->producer || tensor->producer->graph != e->graph || tensor->is_output)
        tensor = kr_emit(e, "Identity", KR_TENSORS(tensor), tensor->dtype, tensor->shape);
    kr_add_output(e, tensor);
    return tensor;
}

/* A name that the interface has twice must stand for one tensor. */
static void add_output(kr_emitter *e, kr_table *named, const char *name, kr_out_tensor *result)
{
    kr_out_tensor *known = kr_map_get(named, name);
    if (!known) {
        known = kr_onnx_yield(e, result);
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

kr_out_model *kr_onnx_translate(const kr_target *target, kr_module *module, const char *path)
{
    (void)target;
    (void)path;
    kr_emitter *e = kr_begin_model(module, &dialect);
    kr_onnx_notes notes = {kr_onnx_find_upright_matrices(e->builder),
                           KR_NEW(e->arena, bool, module->value_count)};
    e->model->detail = KR_COPY(e->arena, kr_onnx_notes, &notes, 1);
    kr_require_version(e, USUAL_OPSET);

    kr_table named = {0};
    kr_out_tensors inputs = kr_add_inputs(e, module->main, (kr_symbols){0});
    for (int i = 0; i < inputs.count; i++)
        kr_map_set(e->arena, &named, inputs.items[i]->name, inputs.items[i]);
    kr_out_tensors results = kr_emit_graph(e, module->main, inputs.items);
    for (int i = 0; i < results.count; i++)
        add_output(e, &named, module->output_names.items[i], results.items[i]);
    kr_out_sweep(e->graph);
    kr_onnx_assign_names(e->model);
    return e->model;
}
