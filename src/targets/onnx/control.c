/* If and Loop. Their graphs see the tensors around them, so only what a loop carries is passed. */
#include "ir/schedule.h"
#include "targets/onnx/emitter.h"

/* The sizes that the regions need are computed out here, once. */
static void hoist_sizes(kr_ox_emitter *e, const kr_node *node)
{
    kr_symbols symbols = kr_free_symbols(e->arena, e->builder->module, node);
    for (int i = 0; i < symbols.count; i++)
        kr_emit_size(&e->sizes, symbols.items[i]);
}

static kr_ox_emitter within_new_graph(const kr_ox_emitter *e)
{
    kr_ox_emitter inner = *e;
    inner.graph = KR_NEW(e->arena, kr_ox_graph, 1);
    return inner;
}

static kr_ox_tensor *define_results(kr_ox_emitter *e, const kr_node *node, kr_ox_node *written)
{
    for (int i = 0; i < node->output_count; i++) {
        const kr_value *result = &node->outputs[i];
        kr_ox_define(e, result, kr_ox_add_output(e, written, result->dtype, result->shape));
    }
    return written->outputs.items[0];
}

static kr_ox_graph *branch(kr_ox_emitter *e, const kr_graph *region)
{
    kr_ox_emitter inner = within_new_graph(e);
    kr_ox_tensors results = kr_ox_inline(&inner, region, e->operands + 1);
    for (int i = 0; i < results.count; i++)
        kr_ox_yield(&inner, results.items[i]);
    return inner.graph;
}

static kr_ox_tensor *translate_if(kr_ox_emitter *e, const kr_node *node)
{
    static const char *const names[] = {[KR_THEN] = "then_branch", [KR_ELSE] = "else_branch"};
    hoist_sizes(e, node);
    kr_ox_node *written = kr_ox_add_node(e, "If", KR_OX_LIST(e->operands[0]));
    for (int r = 0; r < 2; r++)
        kr_ox_set(e,
                  (kr_ox_attribute){names[r], KR_OX_GRAPH, .graph = branch(e, node->regions[r])});
    return define_results(e, node, written);
}

static kr_ox_tensor *add_input(kr_ox_emitter *e, kr_dtype dtype, kr_shape shape)
{
    kr_ox_tensor *input = kr_ox_new_tensor(e, dtype, shape);
    KR_PUSH(e->arena, e->graph->inputs, input);
    return input;
}

/* It ends with the condition for the next trip. */
static kr_ox_graph *body_of(kr_ox_emitter *e, const kr_node *node)
{
    int carried = node->attrs.control.carried;
    const kr_graph *body = node->regions[KR_BODY];
    kr_ox_emitter inner = within_new_graph(e);
    kr_ox_tensor **state = KR_COPY(e->arena, kr_ox_tensor *, e->operands, node->input_count);
    add_input(&inner, KR_I64, KR_SCALAR);  /* the trip's number */
    add_input(&inner, KR_BOOL, KR_SCALAR); /* its condition */
    for (int i = 0; i < carried; i++)
        state[i] = add_input(&inner, state[i]->dtype, body->parameters.items[i]->shape);

    kr_ox_tensors next = kr_ox_inline(&inner, body, state);
    for (int i = 0; i < carried; i++)
        state[i] = next.items[i];
    kr_ox_yield(&inner, kr_ox_inline(&inner, node->regions[KR_CONDITION], state).items[0]);
    for (int i = 0; i < carried; i++)
        kr_ox_yield(&inner, state[i]);
    return inner.graph;
}

static kr_ox_tensor *translate_while(kr_ox_emitter *e, const kr_node *node)
{
    hoist_sizes(e, node);
    kr_ox_tensor *enters = kr_ox_inline(e, node->regions[KR_CONDITION], e->operands).items[0];
    kr_ox_node *written = kr_ox_add_node(e, "Loop", KR_OX_LIST(NULL, enters));
    for (int i = 0; i < node->attrs.control.carried; i++)
        KR_PUSH(e->arena, written->inputs, e->operands[i]);
    kr_ox_set(e, (kr_ox_attribute){"body", KR_OX_GRAPH, .graph = body_of(e, node)});
    return define_results(e, node, written);
}

const kr_ox_translation kr_ox_control_ops[] = {
    {KR_OP_IF, translate_if},
    {KR_OP_WHILE, translate_while},
    {0},
};
