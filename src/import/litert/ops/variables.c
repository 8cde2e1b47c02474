/* Resource variables. nodes.c has turned each value that one takes into a tensor of its own. */
#include "import/litert/ops/families.h"

static kr_value *import_handle(kr_builder *b, kr_lite_node *node)
{
    (void)node;
    return kr_scalar(b, KR_I32, 0);
}

static kr_value *import_read(kr_builder *b, kr_lite_node *node)
{
    kr_slots reads = node->flow->reads;
    if (reads.count == node->op->inputs.count)
        kr_fail(b->ctx, KR_UNSUPPORTED, "only running the model reveals which variable it reads");
    return kr_flow_value(node->scope, reads.items[reads.count - 1]);
}

static kr_value *import_assign(kr_builder *b, kr_lite_node *node)
{
    KR_REQUIRE(b, !node->op->outputs.count, "it cannot have outputs");
    return kr_lite_raw_input(node, 1);
}

static kr_value *import_next_state(kr_builder *b, kr_lite_node *node)
{
    enum { LAST, FIRST };
    const int *slots = node->flow->reads.items;
    const kr_value *first = kr_flow_value(node->scope, slots[FIRST]);
    const kr_node *filled = kr_producer_if(first, KR_OP_BROADCAST);
    const kr_constant *initial = kr_constant_of(filled ? filled->inputs[0] : first);
    if (!initial || !kr_shape_is_static(first->shape))
        kr_fail(b->ctx, KR_UNSUPPORTED, "the variable's first value is not a constant");
    const kr_tensor_spec *declared = &node->op->variable->like.spec;
    bool fits = declared->rank == kr_rank(first) && declared->dtype == first->dtype;
    for (int axis = 0; fits && axis < declared->rank; axis++)
        fits = declared->symbols[axis] || declared->sizes[axis].low == kr_size(first, axis);
    if (!fits)
        kr_fail(b->ctx, KR_UNSUPPORTED,
                "the variable's first value is not of the type that it is read as");
    kr_state *state = node->op->variable->state;
    state->initial = filled ? kr_constant_broadcast(b->arena, initial, first->shape) : initial;
    state->initial_name = node->scope->graph->tensors.items[slots[FIRST]].spec.name;
    return kr_flow_value(node->scope, slots[LAST]);
}

const kr_lite_op kr_lite_variables_ops[] = {
    KR_LITE_OP(ASSIGN_VARIABLE, import_assign),
    KR_LITE_OP(READ_VARIABLE, import_read),
    KR_LITE_OP(VAR_HANDLE, import_handle),
    {KR_LITE_NEXT_STATE, import_next_state},
    {0},
};
