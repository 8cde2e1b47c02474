/* If and Loop. Their graphs see the tensors around them, so only what a loop carries is passed. */
#include "targets/onnx/translate/translate.h"

/* The sizes that the regions need are computed out here, once. */
static void hoist_sizes(kr_emitter *e, const kr_node *node)
{
    kr_symbols symbols = kr_free_symbols(e->arena, e->builder->module, node);
    for (int i = 0; i < symbols.count; i++)
        kr_emit_size(e, symbols.items[i]);
}

static kr_emitter *begin_graph(const kr_emitter *e)
{
    kr_emitter *inner = kr_begin_region(e);
    inner->outer = e;
    return inner;
}

static kr_out_tensor *const *inline_graph(const kr_emitter *e, const kr_graph *graph,
                                          kr_out_tensor *const *arguments)
{
    return kr_emit_graph(kr_begin_scope(e), graph, arguments).items;
}

static kr_out_tensor *translate_if(kr_emitter *e, const kr_node *node)
{
    hoist_sizes(e, node);
    kr_out_op *op = kr_new_op(e, "If", KR_TENSORS(e->operands[0]));
    for (int r = 0; r < 2; r++) {
        kr_emitter *inner = begin_graph(e);
        kr_out_tensor *const *results = inline_graph(inner, node->regions[r], e->operands + 1);
        for (int i = 0; i < node->output_count; i++)
            kr_onnx_yield(inner, results[i]);
        op->regions[r] = inner->graph;
    }
    return kr_define_results(e, op);
}

/* It ends with the condition for the next trip. */
static kr_out_graph *body_of(kr_emitter *e, const kr_node *node)
{
    int carried = node->attrs.control.carried;
    const kr_graph *body = node->regions[KR_BODY];
    kr_emitter *inner = begin_graph(e);
    kr_out_tensor **state = KR_COPY(e->arena, kr_out_tensor *, e->operands, node->input_count);
    kr_add_input(inner, KR_I64, KR_SCALAR);  /* the trip's number */
    kr_add_input(inner, KR_BOOL, KR_SCALAR); /* its condition */
    for (int i = 0; i < carried; i++)
        state[i] = kr_add_input(inner, state[i]->dtype, body->parameters.items[i]->shape);

    kr_out_tensor *const *next = inline_graph(inner, body, state);
    for (int i = 0; i < carried; i++)
        state[i] = next[i];
    kr_onnx_yield(inner, *inline_graph(inner, node->regions[KR_CONDITION], state));
    for (int i = 0; i < carried; i++)
        kr_onnx_yield(inner, state[i]);
    return inner->graph;
}

static kr_out_tensor *translate_while(kr_emitter *e, const kr_node *node)
{
    hoist_sizes(e, node);
    kr_out_tensor *enters = *inline_graph(e, node->regions[KR_CONDITION], e->operands);
    kr_out_op *op = kr_new_op(e, "Loop", KR_TENSORS(NULL, enters));
    for (int i = 0; i < node->attrs.control.carried; i++)
        KR_PUSH(e->arena, op->inputs, e->operands[i]);
    op->regions[0] = body_of(e, node);
    return kr_define_results(e, op);
}

const kr_translation kr_onnx_control_translations[KR_OP_COUNT] = {
    [KR_OP_IF] = {.translate = translate_if},
    [KR_OP_WHILE] = {.translate = translate_while},
};
