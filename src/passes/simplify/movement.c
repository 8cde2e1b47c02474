/* Rules that make transposes cheaper, or hand them to ops that do them for free. */
#include "passes/simplify/rules.h"

/* A transpose that leaves the elements in order is a reshape. */
static kr_value *transpose_as_reshape(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0];
    return kr_perm_keeps_order(node->attrs.perm, x->shape) ? kr_reshape(b, x, node->outputs->shape)
                                                           : NULL;
}

/* Whether the value is a transpose that only swaps the last two axes. */
static bool is_matrix_transpose(const kr_value *value)
{
    const kr_node *transpose = kr_producer_if(value, KR_OP_TRANSPOSE);
    int rank = kr_rank(value);
    return transpose && kr_perm_is_identity(kr_perm_compose(
                            transpose->attrs.perm, kr_perm_move(rank, rank - 1, rank - 2)));
}

/* A matrix product reads its right operand either way round. */
static kr_value *absorb_transpose(kr_builder *b, const kr_node *node)
{
    if (!is_matrix_transpose(node->inputs[1]))
        return NULL;
    kr_attrs attrs = node->attrs;
    attrs.matmul.transpose_rhs = !attrs.matmul.transpose_rhs;
    return kr_build(b, KR_OP_MATMUL, KR_VALUES(node->inputs[0], node->inputs[1]->node->inputs[0]),
                    &attrs);
}

const kr_rule kr_movement_rules[] = {
    {KR_OP_TRANSPOSE, transpose_as_reshape},
    {KR_OP_MATMUL, absorb_transpose},
    {0},
};
