/* Attention is two matrix products around a softmax. What costs extra is what exporters add to
 * each score: a scale (see scales.c), a mask applied by selecting, and a guard against NaN. */
#include <float.h>
#include <math.h>

#include "passes/simplify/match.h"
#include "passes/simplify/rules.h"

enum { MAX_DEPTH = 8 };

/* A mask from here on swallows any score, and two of them may overflow. */
#define LEAST_MASK 1e30
#define MAX_SCORE 1e20

/* Whether a value's magnitude is below the limit, taking that of a matrix product to be. */
static bool is_below(kr_builder *b, const kr_value *value, double limit, int depth)
{
    const kr_node *node = value->node;
    if (node->op == KR_OP_CONSTANT)
        return kr_is_constant_below(b, value, limit);
    if (node->op == KR_OP_MATMUL || node->op == KR_OP_TANH || !kr_is_float(kr_node_dtype(node)))
        return limit > MAX_SCORE;
    if (depth == MAX_DEPTH || node->input_count > 3)
        return false;
    double factor;
    if ((node->op == KR_OP_MUL || node->op == KR_OP_DIV) && kr_scalar_operand(b, node, &factor)) {
        double gain = fabs(node->op == KR_OP_MUL ? factor : 1 / factor);
        return is_below(b, node->inputs[0], gain <= 1 ? limit : fmin(limit, FLT_MAX) / gain,
                        depth + 1);
    }
    for (int i = 0; i < node->input_count; i++)
        if (kr_is_data_operand(node->op, i) &&
            !(kr_op_is(node->op, KR_MOVES_DATA) && is_below(b, node->inputs[i], limit, depth + 1)))
            return false;
    return node->input_count > 0;
}

static bool is_finite(kr_builder *b, const kr_value *value)
{
    return is_below(b, value, INFINITY, 0);
}

static bool is_unmasked(kr_builder *b, const kr_value *value)
{
    return is_below(b, value, LEAST_MASK, 0);
}

/* softmax(select(keep, scores, m)) = softmax(scores + select(keep, 0, m)) for an m so low that it
 * swallows any score. The selection is then as small as the mask, and often constant. */
static kr_value *add_mask(kr_builder *b, const kr_node *node)
{
    const kr_node *select = kr_private_producer_if(node->inputs[0], KR_OP_SELECT);
    for (int kept = 1; select && kept < 3; kept++) {
        kr_value *scores = select->inputs[kept];
        double fill;
        if (!kr_splat_of(b, select->inputs[3 - kept], &fill) || !(fill <= -LEAST_MASK) ||
            !kr_shape_equal(scores->shape, node->outputs->shape) || kr_constant_of(scores) ||
            !is_unmasked(b, scores))
            continue;
        kr_value *sides[] = {kr_scalar(b, scores->dtype, 0), NULL};
        sides[1] = kr_scalar(b, scores->dtype, fill);
        kr_value *mask = kr_select(b, select->inputs[0], sides[kept - 1], sides[2 - kept]);
        return kr_reapply(b, node, kr_add(b, scores, mask));
    }
    return NULL;
}

/* A sum without those of its terms that cannot make it infinite. */
static kr_value *masks_in(kr_builder *b, kr_value *value, int depth)
{
    const kr_node *sum = depth < MAX_DEPTH ? kr_producer_if(value, KR_OP_ADD) : NULL;
    if (!sum)
        return value;
    for (int side = 0; side < 2; side++)
        if (is_unmasked(b, sum->inputs[side]))
            return masks_in(b, sum->inputs[1 - side], depth + 1);
    kr_value *first = masks_in(b, sum->inputs[0], depth + 1);
    return kr_add(b, first, masks_in(b, sum->inputs[1], depth + 1));
}

/* The rows of masked scores that leave a softmax something to weigh. */
static kr_value *open_rows(kr_builder *b, kr_value *scores, int axis)
{
    kr_value *mask = masks_in(b, scores, 0);
    kr_value *any = kr_scalar_binary(b, KR_OP_LESS, -INFINITY, mask);
    any = kr_reduce(b, KR_OP_REDUCE_MAX, any, KR_AXIS(axis));
    kr_value *all = kr_binary_scalar(b, KR_OP_LESS, mask, INFINITY);
    return kr_binary(b, KR_OP_AND, any, kr_reduce(b, KR_OP_REDUCE_MIN, all, KR_AXIS(axis)));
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
    if (is_finite(b, softmax->inputs[0]))
        return weights;

    const kr_node *sum = kr_producer_if(softmax->inputs[0], KR_OP_ADD);
    if (!sum)
        return NULL;
    for (int side = 0; side < 2 && kr_is_splat(b, fill, 0); side++) {
        kr_value *scores = sum->inputs[side], *mask = sum->inputs[1 - side];
        if (kr_constant_of(scores) || !is_unmasked(b, scores))
            continue;
        if (is_finite(b, mask))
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
