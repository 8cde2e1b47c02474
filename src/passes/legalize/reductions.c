/* Ops that combine elements along axes. */
#include "passes/legalize/lowering.h"

/* The mean is subtracted before squaring, or a large one would swamp the variance. */
static kr_value *lower_normalize(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    kr_axes axes = node->attrs.normalize.axes;
    kr_value *centred = kr_sub(b, x, kr_reduce(b, KR_OP_REDUCE_MEAN, x, axes));
    kr_value *variance = kr_reduce(b, KR_OP_REDUCE_MEAN, kr_mul(b, centred, centred), axes);
    kr_value *padded = kr_offset(b, variance, node->attrs.normalize.epsilon);
    return kr_mul(b, centred, kr_unary(b, KR_OP_RSQRT, padded));
}

static kr_value *softmax_on_last_axis(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    int axis = node->attrs.axis, last = kr_rank(node->outputs) - 1;
    if (axis == last)
        return NULL;
    kr_value *x = kr_move_axis(b, node->inputs[0], axis, last);
    return kr_move_axis(b, kr_softmax(b, node->op, x, last), last, axis);
}

/* A sum of products, for the integer types that no matrix kernel takes. */
static kr_value *lower_matmul(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *lhs = node->inputs[0], *rhs = node->inputs[1];
    int rows = kr_rank(lhs) - 2, columns = rows + 1;
    if (node->attrs.matmul.transpose_lhs)
        lhs = kr_move_axis(b, lhs, rows, columns);
    if (node->attrs.matmul.transpose_rhs)
        rhs = kr_move_axis(b, rhs, rows, columns);
    lhs = kr_unsqueeze(b, lhs, columns + 1);
    kr_value *products = kr_mul(b, lhs, kr_unsqueeze(b, rhs, rows));
    return kr_reshape(b, kr_reduce(b, KR_OP_REDUCE_SUM, products, KR_AXIS(columns)),
                      node->outputs->shape);
}

const kr_lowering kr_reductions_lowerings[] = {
    {"spell out a normalization", KR_OP_NORMALIZE, KR_LACKS_OP, lower_normalize},
    {"take a softmax along the last axis", KR_OP_SOFTMAX, KR_LACKS_FORM, softmax_on_last_axis},
    {"take a softmax along the last axis", KR_OP_LOG_SOFTMAX, KR_LACKS_FORM, softmax_on_last_axis},
    {"multiply integer matrices", KR_OP_MATMUL, KR_LACKS_DTYPE, lower_matmul},
    {0},
};
