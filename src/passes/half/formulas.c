/* Formulas that float32 has room for as models spell them, and float16 has not: exp overflows from
 * 11.1 on. */
#include "formulas/activations.h"
#include "formulas/reductions.h"
#include "passes/half/half.h"
#include "passes/legalize/real_ranges.h"
#include "passes/simplify/match.h"

/* If the value is exp(x), and nothing shows that x is small: x. Else NULL. */
static kr_value *unbounded_exponent(kr_builder *b, const kr_value *value)
{
    const kr_node *exp = kr_producer_if(value, KR_OP_EXP);
    if (!exp || value->dtype != KR_F32)
        return NULL;
    kr_value *x = exp->inputs[0];
    const kr_node *peak = x->node->op == KR_OP_SUB ? x->node->inputs[1]->node : NULL;
    if (peak && peak->op == KR_OP_CLAMP)
        peak = peak->inputs[0]->node;
    return (peak && peak->op == KR_OP_REDUCE_MAX) || kr_real_bounds(b, x).high <= 0 ? NULL : x;
}

/* log(1 + exp(x)) = softplus(x) */
static kr_value *stabilize_softplus(kr_builder *b, const kr_node *log)
{
    kr_affine sum = kr_match_affine(b, log->inputs[0]);
    kr_value *x = sum.scale == 1 && sum.offset == 1 ? unbounded_exponent(b, sum.base) : NULL;
    return x ? kr_softplus(b, x) : NULL;
}

/* log(sum(exp(x))), with the greatest element taken out first. */
static kr_value *stabilize_log_sum_exp(kr_builder *b, const kr_node *log)
{
    const kr_node *sum = log->inputs[0]->node;
    if (sum->op == KR_OP_RESHAPE)
        sum = sum->inputs[0]->node;
    kr_value *x = sum->op == KR_OP_REDUCE_SUM ? unbounded_exponent(b, sum->inputs[0]) : NULL;
    return x ? kr_reshape(b, kr_log_sum_exp(b, x, sum->attrs.axes), log->outputs->shape) : NULL;
}

/* exp(x) / sum(exp(x)), likewise. */
static kr_value *stabilize_softmax(kr_builder *b, const kr_node *node)
{
    const kr_node *sum = kr_producer_if(node->inputs[1], KR_OP_REDUCE_SUM);
    kr_value *x =
        sum && sum->inputs[0] == node->inputs[0] ? unbounded_exponent(b, node->inputs[0]) : NULL;
    if (!x)
        return NULL;
    kr_value *peak = kr_reduce(b, KR_OP_REDUCE_MAX, x, sum->attrs.axes);
    kr_value *weights = kr_unary(b, KR_OP_EXP, kr_sub(b, x, peak));
    return kr_div(b, weights, kr_reduce(b, KR_OP_REDUCE_SUM, weights, sum->attrs.axes));
}

static kr_value *squared(const kr_value *value)
{
    const kr_node *product = kr_producer_if(value, KR_OP_MUL);
    return product && product->inputs[0] == product->inputs[1] ? product->inputs[0] : NULL;
}

/* mean(x^2) - mean(x)^2 = mean((x - mean(x))^2), which does not cancel. */
static kr_value *centre_before_squaring(kr_builder *b, const kr_node *node)
{
    const kr_value *terms[2] = {node->inputs[0], squared(node->inputs[1])};
    for (int i = 0; i < 2; i++) {
        if (terms[i] && terms[i]->node->op == KR_OP_RESHAPE)
            terms[i] = terms[i]->node->inputs[0];
        if (!terms[i] || terms[i]->node->op != KR_OP_REDUCE_MEAN)
            return NULL;
    }
    const kr_node *square = terms[0]->node, *mean = terms[1]->node;
    if (squared(square->inputs[0]) != mean->inputs[0] || square->attrs.axes != mean->attrs.axes ||
        !kr_shape_equal(node->inputs[0]->shape, node->inputs[1]->shape))
        return NULL;
    kr_value *centred = kr_sub(b, mean->inputs[0], mean->outputs);
    return kr_reshape(b, kr_reapply(b, square, kr_mul(b, centred, centred)), node->outputs->shape);
}

const kr_rule kr_half_formula_rules[] = {
    KR_RULE(KR_OP_LOG, stabilize_softplus),
    KR_RULE(KR_OP_LOG, stabilize_log_sum_exp),
    KR_RULE(KR_OP_DIV, stabilize_softmax),
    KR_RULE(KR_OP_SUB, centre_before_squaring),
    {0},
};
