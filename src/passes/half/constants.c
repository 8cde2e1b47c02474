/* Epsilons and factors that float16 does not hold. */
#include "passes/half/half.h"
#include "passes/quantize/weights.h"
#include "passes/simplify/match.h"

static void raise_peak(void *argument, int64_t index, const float *row, int64_t length)
{
    (void)index;
    double *peak = argument;
    *peak = fmax(*peak, kr_magnitude(kr_finite_extremes(row, length)));
}

double kr_constant_peak(kr_context *ctx, const kr_value *value)
{
    double peak = 0;
    if (value->dtype == KR_F32 && kr_constant_of(value))
        kr_visit_rows(ctx, kr_constant_of(value), raise_peak, &peak);
    return peak;
}

bool kr_is_mere_bound(const kr_use *use)
{
    kr_op op = use->user->op;
    return op == KR_OP_MIN || op == KR_OP_MAX || kr_ops[op].family == kr_ops[KR_OP_LESS].family;
}

/* ---- Epsilons ---- */

static int guarded_operand(const kr_node *node)
{
    return node->op == KR_OP_DIV;
}

double kr_lost_epsilon(kr_builder *b, const kr_node *node)
{
    double epsilon = 0;
    if (node->outputs->dtype != KR_F32 ||
        !(node->op == KR_OP_DIV || node->op == KR_OP_SQRT || node->op == KR_OP_RSQRT ||
          node->op == KR_OP_LOG ||
          (node->op == KR_OP_POW && kr_scalar_operand(b, node, &epsilon) && epsilon < 1)))
        return 0;
    const kr_node *guard = node->inputs[guarded_operand(node)]->node;
    while (guard->op == KR_OP_RESHAPE || guard->op == KR_OP_TRANSPOSE ||
           guard->op == KR_OP_BROADCAST)
        guard = guard->inputs[0]->node;
    if (guard->op == KR_OP_CLAMP)
        epsilon = guard->attrs.bounds.low;
    else if (guard->op != KR_OP_ADD || !kr_splat_of(b, guard->inputs[1], &epsilon))
        return 0;
    return epsilon > 0 && epsilon < KR_HALF_MIN ? epsilon : 0;
}

/* Where x + epsilon has become 0, f of it is f(epsilon), as nearly as float16 has it. In float32
 * that does not happen, so nothing changes. */
static kr_value *restore_epsilon(kr_builder *b, const kr_node *node)
{
    double epsilon = kr_lost_epsilon(b, node), at_epsilon;
    if (!epsilon)
        return NULL;
    kr_value *x = node->inputs[guarded_operand(node)];
    kr_value *is_lost = kr_binary_scalar(b, KR_OP_EQUAL, x, 0);
    kr_value *safe = kr_select(b, is_lost, kr_scalar(b, KR_F32, KR_HALF_MIN), x);
    if (node->op == KR_OP_DIV)
        return kr_div(b, node->inputs[0], safe);
    kr_value *alone = kr_full(b, KR_F32, kr_shape_filled(kr_rank(x), 1), epsilon);
    if (!kr_splat_of(b, kr_reapply(b, node, alone), &at_epsilon))
        return NULL;
    at_epsilon = copysign(fmin(fmax(fabs(at_epsilon), KR_HALF_MIN), KR_HALF_MAX), at_epsilon);
    kr_value *y = kr_reapply(b, node, safe);
    return kr_select(b, is_lost, kr_scalar(b, KR_F32, at_epsilon), y);
}

/* ---- Factors ---- */

/* x c = (x 2^k) (c / 2^k), with k half of c's exponent, and likewise for quotients. What lies
 * between is no further out than x or the result. */
static kr_value *split_factor(kr_builder *b, const kr_node *node)
{
    int side = kr_constant_of(node->inputs[1]) != NULL;
    double peak = kr_constant_peak(b->ctx, node->inputs[side]);
    if (peak == 0 || (peak >= KR_HALF_MIN && peak <= KR_HALF_MAX) || fabs(log2(peak)) > 30)
        return NULL;
    double half = exp2(trunc(log2(peak) / 2));
    kr_value *rest = kr_scale(b, node->inputs[side], 1 / half);
    if (side == 0)
        return kr_scale(b, kr_div(b, rest, node->inputs[1]), half);
    return kr_binary(b, node->op, kr_binary_scalar(b, node->op, node->inputs[0], half), rest);
}

const kr_rule kr_half_constant_rules[] = {
    KR_RULE(KR_ANY_ELEMENTWISE, restore_epsilon),
    KR_RULE(KR_OP_MUL, split_factor),
    KR_RULE(KR_OP_DIV, split_factor),
    {0},
};
