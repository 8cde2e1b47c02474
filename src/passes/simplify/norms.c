/* Normalizations that exporters spell out. */
#include "passes/layout/factors.h"
#include "passes/simplify/match.h"
#include "passes/simplify/rules.h"

/* If the value is mean(x^2) + epsilon, returns that mean. */
static const kr_node *padded_mean_square(kr_builder *b, kr_value *value, double *epsilon,
                                         kr_value **x)
{
    kr_affine padded = kr_match_affine(b, value);
    const kr_node *mean = kr_producer_if(padded.base, KR_OP_REDUCE_MEAN);
    const kr_node *square = mean ? kr_producer_if(mean->inputs[0], KR_OP_MUL) : NULL;
    if (!square || square->inputs[0] != square->inputs[1] || padded.scale != 1 ||
        !(padded.offset > 0))
        return NULL;
    *epsilon = padded.offset;
    *x = square->inputs[0];
    return mean;
}

/* y / sqrt(mean(x^2) + e) = y rsqrt(mean(x^2) + e): one division for each row, not each element.
 * That is all there is to RMS norm. */
static kr_value *divide_once(kr_builder *b, const kr_node *node)
{
    const kr_node *root = kr_producer_if(node->inputs[1], KR_OP_SQRT);
    double epsilon;
    kr_value *x;
    if (!root || !padded_mean_square(b, root->inputs[0], &epsilon, &x))
        return NULL;
    return kr_mul(b, node->inputs[0], kr_unary(b, KR_OP_RSQRT, root->inputs[0]));
}

/* d rsqrt(mean(d^2) + e) = normalize(x), where d = x - mean(x). Group norm is this between
 * reshapes. */
static kr_value *recognise_normalize(kr_builder *b, const kr_node *node)
{
    for (int side = 0; side < 2; side++) {
        const kr_node *root = kr_producer_if(node->inputs[side], KR_OP_RSQRT);
        double epsilon;
        kr_value *centred;
        const kr_node *variance =
            root ? padded_mean_square(b, root->inputs[0], &epsilon, &centred) : NULL;
        if (!variance || centred != node->inputs[1 - side] || centred->node->op != KR_OP_SUB)
            continue;
        kr_value *x = centred->node->inputs[0];
        const kr_node *mean = kr_producer_if(centred->node->inputs[1], KR_OP_REDUCE_MEAN);
        if (mean && mean->inputs[0] == x && mean->attrs.axes == variance->attrs.axes)
            return kr_normalize(b, x, mean->attrs.axes, epsilon);
    }
    return NULL;
}

/* normalize(reshape(x)) = reshape(normalize(x)), if the reshape only merges normalized axes. A
 * group norm of one group is exported so, and the merged axes would pin its layout. */
static kr_value *normalize_before_merging(kr_builder *b, const kr_node *node)
{
    const kr_node *reshape = kr_producer_if(node->inputs[0], KR_OP_RESHAPE);
    kr_factors factors;
    if (!reshape ||
        !kr_common_factors(b->dims, reshape->inputs[0]->shape, node->outputs->shape, &factors))
        return NULL;
    kr_axes sides[2] = {0, 0}; /* the axes of x that are not normalized, and those that are */
    for (int f = 0; f < factors.sizes.rank; f++)
        sides[kr_has_axis(node->attrs.normalize.axes, factors.owners[1][f])] |=
            KR_AXIS(factors.owners[0][f]);
    if (sides[0] & sides[1] ||
        __builtin_popcount(sides[1]) <=
            __builtin_popcount(node->attrs.normalize.axes & ~kr_unit_axes(node->outputs->shape)))
        return NULL;
    kr_value *y = kr_normalize(b, reshape->inputs[0], sides[1], node->attrs.normalize.epsilon);
    return kr_reshape(b, y, node->outputs->shape);
}

/* If `total` is the sum along one axis of exp(x - max(x)), returns that difference. */
static const kr_node *shifted_logits(const kr_value *total, int *axis)
{
    const kr_node *sum = kr_producer_if(total, KR_OP_REDUCE_SUM);
    const kr_node *exp = sum ? kr_producer_if(sum->inputs[0], KR_OP_EXP) : NULL;
    const kr_node *shift = exp ? kr_producer_if(exp->inputs[0], KR_OP_SUB) : NULL;
    const kr_node *max = shift ? kr_producer_if(shift->inputs[1], KR_OP_REDUCE_MAX) : NULL;
    if (!max || max->inputs[0] != shift->inputs[0] || max->attrs.axes != sum->attrs.axes)
        return NULL;
    for (*axis = 0; *axis < kr_rank(total); ++*axis)
        if (sum->attrs.axes == KR_AXIS(*axis))
            return shift;
    return NULL;
}

/* exp(s) / sum(exp(s)) = softmax(x), where s = x - max(x). */
static kr_value *recognise_softmax(kr_builder *b, const kr_node *node)
{
    int axis;
    const kr_node *shift = shifted_logits(node->inputs[1], &axis);
    if (!shift || node->inputs[1]->node->inputs[0] != node->inputs[0])
        return NULL;
    return kr_softmax(b, KR_OP_SOFTMAX, shift->inputs[0], axis);
}

/* s - log(sum(exp(s))) = log_softmax(x), likewise. */
static kr_value *recognise_log_softmax(kr_builder *b, const kr_node *node)
{
    int axis;
    const kr_node *log = kr_producer_if(node->inputs[1], KR_OP_LOG);
    const kr_node *shift = log ? shifted_logits(log->inputs[0], &axis) : NULL;
    if (!shift || shift->outputs != node->inputs[0])
        return NULL;
    return kr_softmax(b, KR_OP_LOG_SOFTMAX, shift->inputs[0], axis);
}

const kr_rule kr_norm_rules[] = {
    KR_RULE(KR_OP_DIV, recognise_softmax),
    KR_RULE(KR_OP_SUB, recognise_log_softmax),
    KR_RULE(KR_OP_NORMALIZE, normalize_before_merging),
    KR_RULE(KR_OP_DIV, divide_once),
    KR_RULE(KR_OP_MUL, recognise_normalize),
    {0},
};
