#include "ir/builder.h"

#include "ir/build.h"
#include "ir/fold.h"
#include "ir/unique.h"

kr_builder kr_builder_for(kr_module *module)
{
    return (kr_builder){module->ctx, &module->ctx->arena, module->dims, module, module->main};
}

static kr_values outputs_of(kr_builder *b, const kr_node *node)
{
    kr_values outputs = {node->output_count, KR_NEW(b->arena, kr_value *, node->output_count)};
    for (int i = 0; i < node->output_count; i++)
        outputs.items[i] = &node->outputs[i];
    return outputs;
}

/* Returns the values that make `node` needless, or none; then *hash is where it belongs. */
static kr_values find_equivalent(kr_builder *b, const kr_node *node, uint64_t *hash)
{
    kr_values folded = node->activation ? KR_NO_VALUES : kr_fold(b, node);
    if (folded.count)
        return folded;
    *hash = kr_node_hash(b->ctx, node);
    const kr_node *twin = kr_unique_find(b->module, node, *hash);
    return twin ? outputs_of(b, twin) : KR_NO_VALUES;
}

static inline kr_node draft_node(kr_builder *b, kr_op op, kr_values inputs, const kr_attrs *attrs,
                                 kr_value *outputs)
{
    kr_node draft = {op,
                     .graph = b->graph,
                     .input_count = inputs.count,
                     .outputs = outputs,
                     .origin = b->origin,
                     .reason = b->reason};
    if (attrs)
        draft.attrs = *attrs;
    draft.inputs = KR_NEW(b->arena, kr_value *, inputs.count);
    for (int i = 0; i < inputs.count; i++) {
        kr_value *input = inputs.items[i];
        bool empty = kr_shape_is_empty(input->shape) && kr_shape_is_static(input->shape);
        draft.inputs[i] = empty ? kr_empty(b, input->dtype, input->shape) : kr_capture(b, input);
    }
    kr_infer(b->dims, &draft);
    for (int axis = 0; axis < outputs->shape.rank; axis++)
        kr_dim_assume_size(b->dims, outputs->shape.dims[axis]);
    return draft;
}

kr_node *kr_build_apart(kr_builder *b, kr_op op, kr_values inputs, const kr_attrs *attrs)
{
    kr_value outputs[KR_MAX_OUTPUTS] = {0};
    kr_node draft = draft_node(b, op, inputs, attrs, outputs);
    return kr_node_add(b->module, b->graph, &draft);
}

kr_values kr_build_all(kr_builder *b, kr_op op, kr_values inputs, const kr_attrs *attrs)
{
    kr_value outputs[KR_MAX_OUTPUTS] = {0};
    kr_node draft = draft_node(b, op, inputs, attrs, outputs);
    if (kr_op_is(op, KR_OPAQUE))
        return outputs_of(b, kr_node_add(b->module, b->graph, &draft));

    uint64_t hash = 0;
    kr_values equivalent = find_equivalent(b, &draft, &hash);
    if (equivalent.count)
        return equivalent;
    kr_node *node = kr_node_add(b->module, b->graph, &draft);
    kr_unique_insert(b->module, node, hash);
    return outputs_of(b, node);
}

kr_value *kr_build(kr_builder *b, kr_op op, kr_values inputs, const kr_attrs *attrs)
{
    return kr_build_all(b, op, inputs, attrs).items[0];
}

kr_values kr_rebuild(kr_builder *b, kr_node *node)
{
    if (!node->changed || node->arithmetic || kr_op_is(node->op, KR_OPAQUE | KR_PLUMBING))
        return KR_NO_VALUES;
    node->changed = false;
    uint64_t hash = 0;
    kr_values equivalent = find_equivalent(b, node, &hash);
    if (!equivalent.count)
        kr_unique_insert(b->module, node, hash);
    return equivalent;
}

kr_value *kr_capture(kr_builder *b, kr_value *value)
{
    const kr_node *producer = value->node;
    if (producer->graph == b->graph)
        return value;
    if (producer->op == KR_OP_CONSTANT || producer->op == KR_OP_DIMS)
        return kr_build(b, producer->op, KR_NO_VALUES, &producer->attrs);
    kr_node *owner = b->graph->owner;
    if (!owner || owner->op == KR_OP_COMPOSITE)
        kr_fail(b->ctx, KR_INTERNAL_ERROR, "a value is used outside its graph");

    kr_builder outer = *b;
    outer.graph = owner->graph;
    value = kr_capture(&outer, value);
    int first_argument = owner->op == KR_OP_IF;
    for (int i = first_argument + owner->attrs.control.carried; i < owner->input_count; i++)
        if (owner->inputs[i] == value)
            return b->graph->parameters.items[i - first_argument];

    kr_node_append_input(b->module, owner, value);
    for (int r = 0; r < 2; r++) {
        outer.graph = owner->regions[r];
        kr_parameter(&outer, value->dtype, value->shape);
    }
    return b->graph->parameters.items[b->graph->parameters.count - 1];
}
