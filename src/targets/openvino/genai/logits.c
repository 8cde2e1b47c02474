/* GenAI computes logits for only the last token of a prompt, if it finds their product: a MatMul of
 * three axes that comes last, or before an Add, or before Divide, Tanh and Multiply. */
#include "passes/simplify/match.h"
#include "targets/openvino/genai/genai.h"

static bool is_scaling(kr_builder *b, const kr_node *node)
{
    return (node->op == KR_OP_MUL || node->op == KR_OP_DIV) &&
           kr_scalar_operand(b, node, &(double){0});
}

/* Whether the logits follow from it by elementwise ops alone. */
static bool gives_logits(const kr_node *node)
{
    const kr_value *y = node->outputs;
    while (y->use_count == 1 && kr_op_is(y->uses->user->op, KR_ELEMENTWISE))
        y = y->uses->user->outputs;
    return y == node->graph->result->inputs[0] && !node->graph->owner;
}

/* reshape(f(x)) = f(reshape(x)), where f works on each token alone. */
static kr_value *reshape_before_logits(kr_builder *b, const kr_node *reshape)
{
    const kr_node *maker = reshape->inputs[0]->node;
    bool is_by_token = maker->op == KR_OP_DENSE || maker->op == KR_OP_TANH || is_scaling(b, maker);
    if (!is_by_token || maker->outputs->use_count > 1 || !gives_logits(reshape) ||
        kr_rank(maker->outputs) > 3 || kr_rank(reshape->outputs) != 3 ||
        kr_size(maker->outputs, -1) != kr_size(reshape->outputs, -1))
        return NULL;
    kr_value *x = maker->inputs[0];
    x = kr_reshape(b, x, kr_shape_with(reshape->outputs->shape, 2, kr_size(x, -1)));
    return kr_reapply(b, maker, x);
}

static const kr_node *unbiased_dense(kr_builder *b, const kr_value *x)
{
    const kr_node *dense = kr_private_producer_if(x, KR_OP_DENSE);
    return dense && kr_is_splat(b, dense->inputs[2], 0) ? dense : NULL;
}

/* dense(x) c = dense(x c), without a bias; and likewise a quotient that no soft cap follows. */
static kr_value *scale_before_logits(kr_builder *b, const kr_node *node)
{
    const kr_node *dense = unbiased_dense(b, node->inputs[0]);
    if (!dense || !is_scaling(b, node) || !gives_logits(node) ||
        (node->op == KR_OP_DIV && node->outputs->uses->user->op == KR_OP_TANH))
        return NULL;
    return kr_reapply(b, dense, kr_reapply(b, node, dense->inputs[0]));
}

/* tanh(dense(x)) = tanh(dense(2 x) / 2), without a bias. */
static kr_value *divide_before_soft_cap(kr_builder *b, const kr_node *tanh)
{
    const kr_node *dense = unbiased_dense(b, tanh->inputs[0]);
    if (!dense || !gives_logits(tanh))
        return NULL;
    kr_value *doubled = kr_reapply(b, dense, kr_scale(b, dense->inputs[0], 2));
    return kr_reapply(b, tanh, kr_binary_scalar(b, KR_OP_DIV, doubled, 2));
}

const kr_rule kr_genai_logits_rules[] = {
    KR_RULE(KR_OP_RESHAPE, reshape_before_logits),
    KR_RULE(KR_OP_MUL, scale_before_logits),
    KR_RULE(KR_OP_DIV, scale_before_logits),
    KR_RULE(KR_OP_TANH, divide_before_soft_cap),
    {0},
};
