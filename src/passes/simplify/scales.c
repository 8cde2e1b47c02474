/* Moves a multiplication by one number to where it is free: into some layer's weights. */
#include <math.h>

#include "passes/simplify/match.h"
#include "passes/simplify/rules.h"

enum { MAX_DEPTH = 12 };

/* The factor of x * c or x / c, if it is moderate enough not to take anything out of range. */
static bool factor_of(kr_builder *b, const kr_node *node, double *factor)
{
    if ((node->op != KR_OP_MUL && node->op != KR_OP_DIV) || !kr_is_float(node->outputs->dtype) ||
        !kr_scalar_operand(b, node, factor))
        return false;
    *factor = node->op == KR_OP_DIV ? 1 / *factor : *factor;
    return fabs(*factor) > 0x1p-20 && fabs(*factor) < 0x1p20;
}

/* Whether op(x) c = op(x c), where x is the given operand. */
static bool passes_scale(const kr_node *node, int operand)
{
    switch (node->op) {
    case KR_OP_MATMUL: return true;
    case KR_OP_RESHAPE:
    case KR_OP_TRANSPOSE:
    case KR_OP_SLICE:
    case KR_OP_REDUCE_MEAN:
    case KR_OP_AVERAGE_POOL: return operand == 0;
    default: return false;
    }
}

/* The value times the factor, if that can be had by scaling weights upstream; else NULL. It builds
 * only on the way back from such a layer, and fold_scale then takes the product in. */
static kr_value *scale_upstream(kr_builder *b, kr_value *value, double factor, int depth)
{
    const kr_node *node = value->node;
    if (value->use_count > 1 || depth == MAX_DEPTH)
        return NULL;
    if (kr_owns_weights(node))
        return kr_scale(b, value, factor);
    for (int i = 0; i < 2 && passes_scale(node, i); i++) {
        kr_value *operands[] = {node->inputs[0], node->inputs[node->input_count - 1]};
        operands[i] = scale_upstream(b, operands[i], factor, depth + 1);
        if (!operands[i])
            continue;
        b->origin = node->origin;
        return kr_build(b, node->op, (kr_values){node->input_count, operands}, &node->attrs);
    }
    return NULL;
}

static kr_value *hoist_scale(kr_builder *b, const kr_node *node)
{
    double factor;
    if (!factor_of(b, node, &factor) || kr_is_layer(node->inputs[0]->node))
        return NULL;
    return scale_upstream(b, node->inputs[0], factor, 0);
}

/* (x a) b = x (a b), when either is a power of two: then nothing rounds differently. */
static kr_value *merge_scales(kr_builder *b, const kr_node *node)
{
    const kr_node *inner = node->inputs[0]->node;
    double first, second;
    int exponent;
    if (inner->op != KR_OP_MUL || !factor_of(b, node, &second) || !factor_of(b, inner, &first) ||
        (fabs(frexp(first, &exponent)) != 0.5 && fabs(frexp(second, &exponent)) != 0.5))
        return NULL;
    return kr_scale(b, inner->inputs[0], first * second);
}

/* hard_swish(x) 6 / 6, as recognition leaves it. */
static kr_value *cancel_scales(kr_builder *b, const kr_node *node)
{
    const kr_node *inner = node->inputs[0]->node;
    double first, second;
    if (!factor_of(b, node, &second) || !factor_of(b, inner, &first))
        return NULL;
    kr_op source = inner->inputs[0]->node->op;
    bool is_smooth =
        source == KR_OP_HARD_SWISH || source == KR_OP_GELU || source == KR_OP_GELU_TANH;
    return is_smooth && kr_is_about(first * second, 1) ? inner->inputs[0] : NULL;
}

/* x / c = x (1 / c), which rounds differently, but by far less than codes will. */
static kr_value *multiply_instead(kr_builder *b, const kr_node *node)
{
    if (node->outputs->dtype != KR_F32 || !kr_constant_of(node->inputs[1]))
        return NULL;
    kr_value *reciprocal = kr_scalar_binary(b, KR_OP_DIV, 1, node->inputs[1]);
    return kr_is_finite_constant(b, reciprocal) ? kr_mul(b, node->inputs[0], reciprocal) : NULL;
}

/* (x a) b = x (a b), likewise. Uneven gains that the next ones undo would be rounded in between. */
static kr_value *merge_gains(kr_builder *b, const kr_node *node)
{
    const kr_node *inner = kr_producer_if(node->inputs[0], KR_OP_MUL);
    if (!inner || inner->outputs->use_count > 1 || node->outputs->dtype != KR_F32 ||
        !kr_constant_of(node->inputs[1]) || !kr_constant_of(inner->inputs[1]) ||
        !kr_shape_equal(node->inputs[1]->shape, inner->inputs[1]->shape))
        return NULL;
    kr_value *gains = kr_mul(b, inner->inputs[1], node->inputs[1]);
    return kr_is_finite_constant(b, gains) ? kr_mul(b, inner->inputs[0], gains) : NULL;
}

const kr_rule kr_calibration_rules[] = {
    KR_RULE(KR_OP_DIV, multiply_instead),
    KR_RULE(KR_OP_MUL, merge_gains),
    {0},
};

const kr_rule kr_scale_rules[] = {
    KR_RULE(KR_OP_MUL, merge_scales),  KR_RULE(KR_OP_MUL, cancel_scales),
    KR_RULE(KR_OP_DIV, cancel_scales), KR_RULE(KR_OP_MUL, hoist_scale),
    KR_RULE(KR_OP_DIV, hoist_scale),   {0},
};
