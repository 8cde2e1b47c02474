/* Tensors of indices: counting from the end, and turning them into coordinates. */
#include "formulas/indexing.h"

enum { PROOF_BUDGET = 64 }; /* values looked at */

static bool is_nonnegative(kr_builder *b, const kr_value *value, int *budget);

static bool elements_are_nonnegative(kr_builder *b, const kr_constant *c, bool are_dims)
{
    kr_arena scratch = {b->ctx};
    const int64_t *elements = kr_constant_ints(&scratch, c);
    int64_t least = 0;
    for (int64_t i = 0, count = kr_static_count(c->shape); i < count; i++)
        least = kr_min64(least, are_dims ? kr_dim_range(b->dims, elements[i]).low : elements[i]);
    kr_arena_clear(&scratch);
    return least == 0;
}

static bool operands_are_nonnegative(kr_builder *b, const kr_node *node, int *budget)
{
    for (int i = 0; i < node->input_count; i++)
        if (kr_is_data_operand(node->op, i) && !is_nonnegative(b, node->inputs[i], budget))
            return false;
    return true;
}

/* A parameter of a decomposition is its composite's operand. */
static bool is_nonnegative_operand(kr_builder *b, const kr_value *parameter, int *budget)
{
    const kr_graph *graph = parameter->node->graph;
    for (int i = 0;
         graph->owner && kr_decomposition_of(graph->owner) && i < graph->parameters.count; i++)
        if (graph->parameters.items[i] == parameter)
            return is_nonnegative(b, graph->owner->inputs[i], budget);
    return false;
}

/* Takes it that arithmetic on int32 and int64 indices does not overflow. */
static bool is_nonnegative(kr_builder *b, const kr_value *value, int *budget)
{
    const kr_node *node = value->node;
    if (!kr_dtype_in(value->dtype, KR_INDICES) || --*budget < 0)
        return false;
    switch (node->op) {
    case KR_OP_CONSTANT: return elements_are_nonnegative(b, node->attrs.constant, false);
    case KR_OP_DIMS: return elements_are_nonnegative(b, node->attrs.dims.elements, true);
    case KR_OP_COMPOSITE:
        return is_nonnegative(b, kr_decomposition_of(node)->result->inputs[value - node->outputs],
                              budget);
    case KR_OP_PARAMETER: return is_nonnegative_operand(b, value, budget);
    case KR_OP_IOTA:
    case KR_OP_ARG_MIN:
    case KR_OP_ARG_MAX:
    case KR_OP_NONZERO:
    case KR_OP_ABS: return true;
    case KR_OP_TOP_K: return value == &node->outputs[1];
    case KR_OP_MOD: return is_nonnegative(b, node->inputs[1], budget);
    case KR_OP_MAX:
        return is_nonnegative(b, node->inputs[1], budget) ||
               is_nonnegative(b, node->inputs[0], budget);
    case KR_OP_CAST:
        return kr_dtype_holds(value->dtype, node->inputs[0]->dtype) &&
               (kr_dtype_lowest(node->inputs[0]->dtype) == 0 ||
                is_nonnegative(b, node->inputs[0], budget));
    case KR_OP_ADD:
    case KR_OP_MUL:
    case KR_OP_DIV:
    case KR_OP_REM:
    case KR_OP_MIN:
    case KR_OP_CUMSUM:
    case KR_OP_REDUCE_SUM: return operands_are_nonnegative(b, node, budget);
    default: return kr_op_is(node->op, KR_MOVES_DATA) && operands_are_nonnegative(b, node, budget);
    }
}

kr_value *kr_wrap_indices(kr_builder *b, kr_value *indices, kr_value *extent)
{
    KR_REQUIRE(b, kr_dtype_in(indices->dtype, KR_INDICES), "indices must be int32 or int64, not %s",
               kr_dtype_name(indices->dtype));
    if (is_nonnegative(b, indices, &(int){PROOF_BUDGET}))
        return indices;
    kr_value *negative = kr_binary_scalar(b, KR_OP_LESS, indices, 0);
    return kr_select(b, negative, kr_add(b, indices, extent), indices);
}

kr_value *kr_wrap_axis_indices(kr_builder *b, kr_value *indices, kr_dim extent)
{
    return kr_wrap_indices(b, indices, kr_dim_scalar(b, indices->dtype, extent));
}

kr_value *kr_positions(kr_builder *b, kr_dtype dtype, kr_shape shape, int axis)
{
    return kr_along_axis(b, kr_cast(b, kr_iota(b, shape.dims[axis]), dtype), axis, shape.rank);
}

kr_value *kr_element_coordinates(kr_builder *b, kr_value *indices, int axis)
{
    kr_value *parts[KR_MAX_RANK];
    int rank = kr_rank(indices);
    for (int i = 0; i < rank; i++) {
        kr_value *part = i == axis ? indices : kr_positions(b, indices->dtype, indices->shape, i);
        parts[i] = kr_unsqueeze(b, kr_broadcast(b, part, indices->shape), rank);
    }
    return kr_concat(b, (kr_values){rank, parts}, rank);
}

kr_value *kr_sum_by_place(kr_builder *b, kr_value *terms, kr_value *places, kr_dim count)
{
    kr_value *blank = kr_full(b, terms->dtype, KR_SHAPE(count), 0);
    places = kr_unsqueeze(b, places, kr_rank(places));
    return kr_scatter_nd(b, blank, places, terms, KR_SCATTER_ADD);
}
