/* Activations that exporters spell out. Most are x times a gate, and the gate is an affine function
 * of erf, tanh or a clamp of a polynomial in x: reading it that way matches every spelling. */
#include <math.h>

#include "passes/simplify/match.h"
#include "passes/simplify/rules.h"

enum { MAX_CANDIDATES = 4 };

/* The argument of the gate as a multiple of x plus an offset, if it is one. */
static bool is_line(kr_cubic cubic)
{
    return cubic.c[1] != 0 && cubic.c[2] == 0 && cubic.c[3] == 0;
}

/* If x * gate = factor * op(x), returns the op and sets the factor; else returns KR_OP_COUNT. */
static kr_op identify_gate(kr_builder *b, kr_affine gate, const kr_value *x, double *factor)
{
    const kr_node *core = gate.base->node;
    kr_cubic u;
    if (core->input_count != 1 || !kr_match_cubic(b, core->inputs[0], x, &u))
        return KR_OP_COUNT;

    *factor = 2 * gate.scale;
    bool is_one_plus_odd = kr_is_about(gate.offset, gate.scale) && u.c[0] == 0 && u.c[2] == 0;
    if (core->op == KR_OP_ERF && is_one_plus_odd && is_line(u) && kr_is_about(u.c[1], M_SQRT1_2))
        return KR_OP_GELU;
    if (core->op == KR_OP_TANH && is_one_plus_odd && kr_is_about(u.c[1], sqrt(M_2_PI)) &&
        kr_is_about(u.c[3], sqrt(M_2_PI) * 0.044715))
        return KR_OP_GELU_TANH;
    if (core->op != KR_OP_CLAMP || !is_line(u))
        return KR_OP_COUNT;

    /* It must rise from 0 at x = -3 until x = 3. */
    kr_bounds bounds = core->attrs.bounds;
    *factor = gate.scale * (bounds.high - bounds.low);
    return kr_is_about((bounds.low - u.c[0]) / u.c[1], -3) &&
                   kr_is_about((bounds.high - u.c[0]) / u.c[1], 3) &&
                   kr_is_about(-gate.offset, gate.scale * bounds.low)
               ? KR_OP_HARD_SWISH
               : KR_OP_COUNT;
}

/* A factor that is left over meets the rest of the formula's, and cancels there. */
static kr_value *recognise_gated(kr_builder *b, const kr_node *node)
{
    for (int side = 0; side < 2 && kr_is_float(node->outputs->dtype); side++) {
        kr_affine gate = kr_match_affine(b, node->inputs[side]);
        kr_op core = gate.base->node->op;
        if (core != KR_OP_ERF && core != KR_OP_TANH && core != KR_OP_CLAMP)
            continue;
        kr_affine x = {node->inputs[1 - side], 1, 0};
        for (int tried = 0; tried < MAX_CANDIDATES && x.offset == 0; tried++) {
            double factor;
            kr_op op = identify_gate(b, gate, x.base, &factor);
            if (op != KR_OP_COUNT && kr_shape_equal(x.base->shape, node->outputs->shape)) {
                factor *= x.scale;
                return kr_scale(b, kr_unary(b, op, x.base), kr_is_about(factor, 1) ? 1 : factor);
            }
            if (!kr_peel_affine(b, &x))
                break;
        }
    }
    return NULL;
}

/* y / (1 + exp(z)) = y sigmoid(-z), which with y = -z is SiLU. */
static kr_value *recognise_sigmoid(kr_builder *b, const kr_node *node)
{
    kr_affine divisor = kr_match_affine(b, node->inputs[1]);
    const kr_node *exp = kr_producer_if(divisor.base, KR_OP_EXP);
    if (!exp || divisor.scale != 1 || divisor.offset != 1)
        return NULL;
    kr_affine z = kr_match_affine(b, exp->inputs[0]);
    kr_value *negated =
        z.offset == 0 ? kr_scale(b, z.base, -z.scale) : kr_unary(b, KR_OP_NEG, exp->inputs[0]);
    return kr_mul(b, node->inputs[0], kr_unary(b, KR_OP_SIGMOID, negated));
}

const kr_rule kr_activation_rules[] = {
    KR_RULE(KR_OP_MUL, recognise_gated),
    KR_RULE(KR_OP_DIV, recognise_sigmoid),
    {0},
};
