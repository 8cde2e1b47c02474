/* What TensorFlow (seen in 2.22) does with a tensor that is empty at run time. */
#include "passes/empty_tensors.h"
#include "targets/saved_model/saved_model.h"

/* A pool refuses an input in which no window fits. */
static kr_value *make_room_for_window(kr_builder *b, const kr_node *pool)
{
    kr_shape image = kr_shape_without(pool->outputs->shape, KR_AXIS(0));
    return kr_shape_may_be_empty(b->dims, image) ? kr_fill_empty_operands(b, pool) : NULL;
}

/* With oneDNN, a convolution of an empty batch can give a result with its operand's channels. */
static kr_value *fill_empty_batch(kr_builder *b, const kr_node *conv)
{
    return kr_fill_empty_operands(b, conv);
}

/* The resizes and GatherNd refuse empty data. */
static kr_value *fill_empty_source(kr_builder *b, const kr_node *node)
{
    bool is_at_risk =
        kr_shape_may_be_empty(b->dims, node->inputs[0]->shape) ||
        (node->op == KR_OP_RESIZE && kr_shape_may_be_empty(b->dims, node->outputs->shape));
    return is_at_risk ? kr_fill_empty_operands(b, node) : NULL;
}

/* With oneDNN, a product that has been fused with a sum aborts if it has no terms. */
static kr_value *fill_empty_weights(kr_builder *b, const kr_node *product)
{
    kr_shape weights = product->inputs[1]->shape;
    bool is_at_risk = weights.rank == 2 && kr_shape_may_be_empty(b->dims, weights);
    return is_at_risk ? kr_fill_empty_operands(b, product) : NULL;
}

const kr_rule kr_tf_empty_rules[] = {
    KR_RULE(KR_OP_CONV, fill_empty_batch),
    KR_RULE(KR_OP_CONV_TRANSPOSE, fill_empty_batch),
    KR_RULE(KR_OP_DENSE, fill_empty_weights),
    KR_RULE(KR_OP_MATMUL, fill_empty_weights),
    KR_RULE(KR_OP_MAX_POOL, make_room_for_window),
    KR_RULE(KR_OP_AVERAGE_POOL, make_room_for_window),
    KR_RULE(KR_OP_RESIZE, fill_empty_source),
    KR_RULE(KR_OP_GATHER_ND, fill_empty_source),
    {0},
};
