/* What LiteRT's kernels (seen in 2.4.1) do with a tensor that is empty at run time. Those of other
 * ops are right. */
#include "passes/empty_tensors.h"
#include "targets/litert/workarounds/workarounds.h"

/* A softmax of empty rows reads past them, and kills the process. */
static kr_value *fill_empty_rows(kr_builder *b, const kr_node *softmax)
{
    return kr_dim_may_be_zero(b->dims, kr_size(softmax->outputs, softmax->attrs.axis))
               ? kr_fill_empty_operands(b, softmax)
               : NULL;
}

/* XNNPACK leaves the height and width of an empty batch's result unset, and makes up a row where no
 * window fits. Its matrix product refuses empty data, as do the builtin resizes and GATHER_ND. */
static kr_value *fill_empty_data(kr_builder *b, const kr_node *node)
{
    bool is_safe =
        node->op == KR_OP_GATHER_ND && !kr_shape_may_be_empty(b->dims, node->inputs[0]->shape);
    return is_safe ? NULL : kr_fill_empty_operands(b, node);
}

/* XNNPACK fuses a pad of zeros into the convolution after it, which then gets the empty data. */
static kr_value *fill_before_padding(kr_builder *b, const kr_node *pad)
{
    if (kr_reads_symbols(pad) || !kr_is_splat(b, pad->inputs[1], 0)) /* it takes no other */
        return NULL;
    KR_FOR_USES (use, pad->outputs)
        if (use->user->op == KR_OP_CONV)
            return kr_fill_empty_operands(b, pad);
    return NULL;
}

/* The builtin kernels take shared rows of no elements for rows of one, if they broadcast along an
 * earlier axis, and write past the result. */
static kr_value *fill_broadcast_rows(kr_builder *b, const kr_node *node)
{
    bool may_broadcast = false;
    for (int axis = 0; axis < kr_rank(node->outputs); axis++) {
        kr_dim x = kr_size(node->inputs[0], axis), y = kr_size(node->inputs[1], axis);
        if (may_broadcast && kr_dim_may_be_zero(b->dims, x) && kr_dim_may_be_zero(b->dims, y))
            return kr_fill_empty_operands(b, node);
        may_broadcast |= x != y;
    }
    return NULL;
}

/* ARG_MIN and ARG_MAX refuse an empty axis, even if there is no row to search. */
static kr_value *fill_empty_search(kr_builder *b, const kr_node *node)
{
    bool is_at_risk = kr_dim_may_be_zero(b->dims, kr_size(node->inputs[0], node->attrs.axis)) &&
                      kr_shape_may_be_empty(b->dims, node->outputs->shape);
    return is_at_risk ? kr_fill_empty_operands(b, node) : NULL;
}

const kr_rule kr_litert_empty_rules[] = {
    KR_RULE(KR_OP_ARG_MIN, fill_empty_search),
    KR_RULE(KR_OP_ARG_MAX, fill_empty_search),
    KR_RULE(KR_OP_ADD, fill_broadcast_rows),
    KR_RULE(KR_OP_MUL, fill_broadcast_rows),
    KR_RULE(KR_OP_MIN, fill_broadcast_rows),
    KR_RULE(KR_OP_MAX, fill_broadcast_rows),
    KR_RULE(KR_OP_MATMUL, fill_empty_data),
    KR_RULE(KR_OP_SOFTMAX, fill_empty_rows),
    KR_RULE(KR_OP_LOG_SOFTMAX, fill_empty_rows),
    KR_RULE(KR_OP_PAD, fill_before_padding),
    KR_RULE(KR_OP_CONV, fill_empty_data),
    KR_RULE(KR_OP_CONV_TRANSPOSE, fill_empty_data),
    KR_RULE(KR_OP_MAX_POOL, fill_empty_data),
    KR_RULE(KR_OP_AVERAGE_POOL, fill_empty_data),
    KR_RULE(KR_OP_RESIZE, fill_empty_data),
    KR_RULE(KR_OP_GATHER_ND, fill_empty_data),
    {0},
};
