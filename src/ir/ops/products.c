/* Matrix products. */
#include "ir/ops/rules.h"

static void infer_matmul(kr_dims *dims, kr_node *node)
{
    const kr_value *lhs = node->inputs[0], *rhs = node->inputs[1];
    int rank = kr_rank(lhs);
    KR_REQUIRE(dims, rank >= 2, "a matrix must have rank 2 or more");
    kr_require_rank(dims, rhs, "the right operand", rank);
    int lhs_inner = node->attrs.matmul.transpose_lhs ? -2 : -1;
    int rhs_inner = node->attrs.matmul.transpose_rhs ? -1 : -2;
    kr_same_size(dims, kr_size(lhs, lhs_inner), "the left operand's columns",
                 kr_size(rhs, rhs_inner), "the right operand's rows");
    kr_shape batch = kr_shape_broadcast(dims, kr_shape_between(lhs->shape, 0, rank - 2),
                                        kr_shape_between(rhs->shape, 0, rank - 2));
    node->outputs->shape = kr_shape_join(
        dims->ctx, batch, KR_SHAPE(kr_size(lhs, -3 - lhs_inner), kr_size(rhs, -3 - rhs_inner)));
}

static bool has_empty_factor(const kr_node *node)
{
    return kr_shape_is_empty(node->inputs[0]->shape) || kr_shape_is_empty(node->inputs[1]->shape);
}

/* A sum of no products is zero. */
static kr_value *fold_matmul(kr_builder *b, const kr_node *node)
{
    return has_empty_factor(node) ? kr_full(b, node->outputs->dtype, node->outputs->shape, 0)
                                  : NULL;
}

const kr_family kr_family_matmul = {
    .fields = KR_FIELDS(KR_FIELD("transpose_lhs", BOOL, matmul.transpose_lhs),
                        KR_FIELD("transpose_rhs", BOOL, matmul.transpose_rhs)),
    .infer = infer_matmul,
    .fold = fold_matmul,
};

kr_value *kr_matmul(kr_builder *b, kr_value *lhs, kr_value *rhs)
{
    KR_REQUIRE(b, kr_rank(lhs) >= 2 && kr_rank(rhs) >= 2, "a matrix must have rank 2 or more");
    lhs = kr_with_rank(b, lhs, kr_rank(rhs));
    rhs = kr_with_rank(b, rhs, kr_rank(lhs));
    return kr_build(b, KR_OP_MATMUL, KR_VALUES(lhs, rhs), NULL);
}

static void infer_dense(kr_dims *dims, kr_node *node)
{
    const kr_value *x = node->inputs[0], *weights = node->inputs[1], *bias = node->inputs[2];
    kr_require_axis(dims, x, 0);
    kr_require_rank(dims, weights, "the weights", 2);
    kr_require_rank(dims, bias, "the bias", 1);
    kr_same_size(dims, kr_size(x, -1), "the input's features", kr_size(weights, 1),
                 "those that the weights expect");
    kr_dim outputs =
        kr_same_size(dims, kr_size(weights, 0), "the outputs", kr_size(bias, 0), "the biases");
    node->outputs->shape = kr_shape_with(x->shape, kr_rank(x) - 1, outputs);
}

static kr_value *fold_dense(kr_builder *b, const kr_node *node)
{
    return has_empty_factor(node) ? kr_broadcast(b, node->inputs[2], node->outputs->shape) : NULL;
}

const kr_family kr_family_dense = {.infer = infer_dense, .fold = fold_dense};

kr_value *kr_dense(kr_builder *b, kr_value *x, kr_value *weights, kr_value *bias)
{
    kr_require_rank(b->dims, weights, "the weights", 2);
    if (!bias)
        bias = kr_zero_bias(b, x->dtype, kr_size(weights, 0));
    return kr_build(b, KR_OP_DENSE, KR_VALUES(x, weights, bias), NULL);
}
