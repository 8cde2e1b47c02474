/* Attention is two matrix products around a softmax. What costs extra is what exporters add to
 * each score: a scale (see scales.c), a mask applied by selecting, and a guard against NaN. */
#include <math.h>

#include "passes/simplify/match.h"
#include "passes/simplify/rules.h"

enum { MAX_DEPTH = 8 };

/* Whether a value is finite, as far as the activations that enter a matrix product are. */
static bool is_finite(kr_builder *b, const kr_value *value, int depth)
{
    const kr_node *node = value->node;
    if (node->op == KR_OP_CONSTANT)
        return kr_is_finite_constant(b, value);
    if (node->op == KR_OP_MATMUL || !kr_is_float(kr_node_dtype(node)))
        return true;
    double factor;
    bool shrinks = (node->op == KR_OP_MUL || node->op == KR_OP_DIV) &&
                   kr_scalar_operand(b, node, &factor) &&
                   (node->op == KR_OP_MUL ? fabs(factor) <= 1 : fabs(factor) >= 1);
    if (depth == MAX_DEPTH || node->input_count > 3 ||
        !(shrinks || kr_op_is(node->op, KR_MOVES_DATA)))
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (kr_is_data_operand(node->op, i) && !is_finite(b, node->inputs[i], depth + 1))
            return false;
    return true;
}

/* softmax(select(keep, scores, m)) = softmax(scores + select(keep, 0, m)) for an m so low that it
 * swallows any score. The selection is then as small as the mask, and often constant. */
static kr_value *add_mask(kr_builder *b, const kr_node *node)
{
    const kr_node *select = kr_private_producer_if(node->inputs[0], KR_OP_SELECT);
    for (int kept = 1; select && kept < 3; kept++) {
        kr_value *scores = select->inputs[kept];
        double fill;
        if (!kr_splat_of(b, select->inputs[3 - kept], &fill) || !(fill <= -1e30) ||
            !kr_shape_equal(scores->shape, node->outputs->shape) || kr_constant_of(scores) ||
            !is_finite(b, scores, 0))
            continue;
        kr_value *sides[] = {kr_scalar(b, scores->dtype, 0), NULL};
        sides[1] = kr_scalar(b, scores->dtype, fill);
        kr_value *mask = kr_select(b, select->inputs[0], sides[kept - 1], sides[2 - kept]);
        return kr_reapply(b, node, kr_add(b, scores, mask));
    }
    return NULL;
}

/* Where a value differs from an infinity. A sum is judged by its terms, since some runtimes add
 * with saturation. */
static kr_value *avoids(kr_builder *b, kr_value *value, double infinity, int depth)
{
    const kr_node *sum = depth < MAX_DEPTH ? kr_producer_if(value, KR_OP_ADD) : NULL;
    if (!sum)
        return infinity < 0 ? kr_scalar_binary(b, KR_OP_LESS, infinity, value)
                            : kr_binary_scalar(b, KR_OP_LESS, value, infinity);
    for (int side = 0; side < 2; side++)
        if (is_finite(b, sum->inputs[side], 0))
            return avoids(b, sum->inputs[1 - side], infinity, depth + 1);
    kr_value *first = avoids(b, sum->inputs[0], infinity, depth + 1);
    return kr_binary(b, KR_OP_AND, first, avoids(b, sum->inputs[1], infinity, depth + 1));
}

/* The rows of a mask that leave a softmax something to weigh. */
static kr_value *open_rows(kr_builder *b, kr_value *mask, int axis)
{
    kr_value *any = kr_reduce(b, KR_OP_REDUCE_MAX, avoids(b, mask, -INFINITY, 0), KR_AXIS(axis));
    kr_value *all = kr_reduce(b, KR_OP_REDUCE_MIN, avoids(b, mask, INFINITY, 0), KR_AXIS(axis));
    return kr_binary(b, KR_OP_AND, any, all);
}

/* select(isnan(p), fill, p), with p = softmax(scores + mask), fills the rows that the mask shuts.
 * Those can be told from the mask alone; often there are none. */
static kr_value *drop_nan_guard(kr_builder *b, const kr_node *node)
{
    kr_value *fill = node->inputs[1], *weights = node->inputs[2];
    const kr_node *test = kr_producer_if(node->inputs[0], KR_OP_NOT_EQUAL);
    const kr_node *softmax = kr_producer_if(weights, KR_OP_SOFTMAX);
    if (!test || !softmax || test->inputs[0] != weights || test->inputs[1] != weights ||
        !kr_shape_equal(weights->shape, node->outputs->shape))
        return NULL;
    if (is_finite(b, softmax->inputs[0], 0))
        return weights;

    const kr_node *sum = kr_producer_if(softmax->inputs[0], KR_OP_ADD);
    if (!sum)
        return NULL;
    for (int side = 0; side < 2 && kr_is_splat(b, fill, 0); side++) {
        kr_value *scores = sum->inputs[side], *mask = sum->inputs[1 - side];
        if (kr_constant_of(scores) || !is_finite(b, scores, 0))
            continue;
        if (is_finite(b, mask, 0))
            return weights;
        kr_value *open = open_rows(b, mask, softmax->attrs.axis);
        kr_value *safe = kr_select(b, open, mask, kr_scalar(b, mask->dtype, 0));
        weights = kr_reapply(b, softmax, kr_add(b, scores, safe));
        return kr_mul(b, weights, kr_cast(b, open, mask->dtype));
    }
    return kr_select(b, open_rows(b, sum->outputs, softmax->attrs.axis), weights, fill);
}

const kr_rule kr_attention_rules[] = {
    KR_RULE(KR_OP_SOFTMAX, add_mask),
    KR_RULE(KR_OP_SELECT, drop_nan_guard),
    {0},
};
