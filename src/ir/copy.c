#include "ir/copy.h"

#include "ir/build.h"
#include "ir/composite.h"
#include "ir/label.h"
#include "ir/schedule.h"

void kr_set_copy(kr_copier *c, const kr_value *original, kr_value *copy)
{
    kr_pointer_map_set(c->sizes.arena, &c->values, original, copy);
}

kr_value *kr_copy_of(const kr_copier *c, const kr_value *original)
{
    return kr_pointer_map_get(&c->values, original);
}

static kr_values copy_graph(kr_copier *c, kr_builder b, const kr_graph *graph, kr_values arguments);

static kr_values copied_inputs(kr_copier *c, const kr_builder *b, const kr_node *node)
{
    kr_values inputs = kr_copy_inputs(b->arena, node);
    for (int i = 0; i < inputs.count; i++)
        inputs.items[i] = kr_copy_of(c, inputs.items[i]);
    return inputs;
}

static void copy_binder(kr_copier *c, kr_builder *b, const kr_node *binder, kr_value *x)
{
    kr_dim symbol = binder->attrs.bind.symbol;
    int axis = binder->attrs.bind.axis;
    kr_substitute_dim(&c->sizes, symbol,
                      axis >= 0 ? kr_size(x, axis)
                                : kr_scalar_as_dim(b, x, kr_dim_range(b->dims, symbol)));
}

static void copy_region(kr_copier *c, kr_builder *b, const kr_node *node, const kr_node *copy,
                        int region, kr_values arguments)
{
    kr_builder inner = kr_region(b, copy, region);
    for (int i = 0; i < node->attrs.control.carried; i++)
        arguments.items[i] = inner.graph->parameters.items[i];
    kr_return(&inner, copy_graph(c, inner, node->regions[region], arguments));
}

static kr_values copy_if(kr_copier *c, kr_builder *b, const kr_node *node, kr_values inputs)
{
    kr_values arguments = {inputs.count - 1, inputs.items + 1};
    double truth;
    if (kr_splat_of(b, inputs.items[0], &truth))
        return copy_graph(c, *b, node->regions[truth != 0 ? KR_THEN : KR_ELSE], arguments);
    kr_node *copy = kr_begin_if(b, inputs.items[0]);
    for (int r = 0; r < 2; r++)
        copy_region(c, b, node, copy, r, arguments);
    return kr_end_if(b, copy);
}

static kr_values copy_while(kr_copier *c, kr_builder *b, const kr_node *node, kr_values inputs)
{
    kr_values initial = {node->attrs.control.carried, inputs.items};
    kr_axes *varying = KR_NEW(c->sizes.arena, kr_axes, initial.count);
    for (int i = 0; i < initial.count; i++)
        varying[i] = kr_varying_axes(node, i);
    kr_node *copy = kr_begin_while(b, initial, varying);
    for (int r = 0; r < 2; r++)
        copy_region(c, b, node, copy, r, inputs);
    return kr_end_while(b, copy);
}

static kr_values copy_composite(kr_copier *c, kr_builder *b, const kr_node *node, kr_values inputs)
{
    kr_composite_attrs attrs = node->attrs.composite;
    kr_builder inner;
    kr_roles parameters;
    kr_node *copy =
        kr_begin_composite(b, attrs, kr_in_roles(inputs, attrs.operand_roles), &inner, &parameters);
    kr_values results = copy_graph(c, inner, attrs.decomposition, kr_present(b->arena, parameters));
    return kr_present(b->arena,
                      kr_end_composite(&inner, copy, kr_in_roles(results, attrs.result_roles)));
}

static kr_values build_copy(kr_copier *c, kr_builder *b, const kr_node *node)
{
    kr_values inputs = copied_inputs(c, b, node);
    kr_attrs attrs = node->attrs;
    kr_attrs_map_dims(b->arena, kr_ops[node->op].family->fields, &attrs, kr_substituted_dim,
                      &c->sizes);
    kr_value *result;
    switch (node->op) {
    case KR_OP_IF: return copy_if(c, b, node, inputs);
    case KR_OP_WHILE: return copy_while(c, b, node, inputs);
    case KR_OP_COMPOSITE: return copy_composite(c, b, node, inputs);
    case KR_OP_RETURN: return inputs;
    case KR_OP_BIND: copy_binder(c, b, node, inputs.items[0]); return KR_NO_VALUES;
    case KR_OP_NONZERO: result = kr_nonzero(b, inputs.items[0]); break;
    case KR_OP_DIMS:
        result = kr_dims_value(b, attrs.dims.dtype, attrs.dims.elements->shape,
                               (const kr_dim *)attrs.dims.elements->bytes);
        break;
    default: return kr_build_all(b, node->op, inputs, &attrs);
    }
    return (kr_values){1, KR_COPY(c->sizes.arena, kr_value *, (const void *)&result, 1)};
}

kr_values kr_copy_node(kr_copier *c, const kr_builder *b, const kr_node *node)
{
    kr_builder like = *b;
    like.origin = node->origin;
    like.reason = node->reason;
    kr_values copies = build_copy(c, &like, node);
    for (int j = 0; j < node->output_count && j < copies.count; j++) {
        kr_hand_on_labels(b->module, &node->outputs[j], copies.items[j]);
        kr_set_copy(c, &node->outputs[j], copies.items[j]);
    }
    return copies;
}

static kr_values copy_graph(kr_copier *c, kr_builder b, const kr_graph *graph, kr_values arguments)
{
    for (int i = 0; i < graph->parameters.count; i++)
        kr_set_copy(c, graph->parameters.items[i], arguments.items[i]);
    kr_nodes order = kr_schedule(c->sizes.arena, c->source, graph);
    kr_values copies = {0};
    for (int i = graph->parameters.count; i < order.count; i++)
        copies = kr_copy_node(c, &b, order.items[i]);
    return copies; /* the return comes last */
}

kr_values kr_copy_graph(kr_builder *b, const kr_graph *graph, kr_values arguments)
{
    kr_arena scratch = {b->ctx};
    kr_copier c = {b->module, {b->dims, &scratch}};
    kr_values results = copy_graph(&c, *b, graph, arguments);
    kr_arena_clear(&scratch);
    return results;
}
