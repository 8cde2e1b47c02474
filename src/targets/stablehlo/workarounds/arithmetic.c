/* Arithmetic that XLA or IREE gets wrong. */
#include <math.h>

#include "passes/rewrite.h"
#include "targets/common/steps.h"
#include "targets/stablehlo/stablehlo.h"

/* XLA (seen in jaxlib 0.10.2) multiplies by the reciprocal of a divisor that is constant or
 * broadcast, so floor(41 / 41) is 0. A barrier stops that. It also makes XLA store the divisor
 * whole, so it goes only where the last digit matters. */
static kr_value *hide_divisor_from_xla(kr_builder *b, const kr_node *div)
{
    kr_value *y = div->inputs[1];
    if (!kr_is_float(y->dtype) || kr_producer_if(y, KR_OP_BARRIER) || !kr_meets_step(div->outputs))
        return NULL;
    return kr_div(b, div->inputs[0], kr_barrier(b, kr_broadcast(b, y, div->outputs->shape)));
}

static kr_value *is_whole(kr_builder *b, kr_value *x)
{
    return kr_binary(b, KR_OP_EQUAL, kr_unary(b, KR_OP_FLOOR, x), x);
}

/* IREE (seen in 3.14) takes a power as exp(y log x), which is NaN for a negative base, for 0 to the
 * 0 and for 1 to infinity. So it gets only |x|, and those cases are selected. The barrier marks
 * that power, so that the rule ends. */
static kr_value *take_power_of_magnitude(kr_builder *b, const kr_node *pow)
{
    kr_value *x = pow->inputs[0], *y = pow->inputs[1];
    if (kr_producer_if(y, KR_OP_BARRIER))
        return NULL;
    kr_value *magnitude = kr_unary(b, KR_OP_ABS, x), *one = kr_scalar(b, x->dtype, 1);
    kr_value *power = kr_binary(b, KR_OP_POW, magnitude, kr_barrier(b, y));
    kr_value *is_one = kr_binary(b, KR_OP_EQUAL, magnitude, one);
    is_one = kr_binary(b, KR_OP_OR, is_one, kr_binary_scalar(b, KR_OP_EQUAL, y, 0));
    power = kr_select(b, is_one, one, power);

    kr_value *is_even = is_whole(b, kr_scale(b, y, 0.5)), *is_real = is_whole(b, y);
    kr_value *of_negative = kr_select(b, is_even, power, kr_unary(b, KR_OP_NEG, power));
    of_negative = kr_select(b, is_real, of_negative, kr_scalar(b, x->dtype, NAN));
    return kr_select(b, kr_binary_scalar(b, KR_OP_LESS, x, 0), of_negative, power);
}

static const kr_rule rules[] = {
    KR_RULE(KR_OP_DIV, hide_divisor_from_xla),
    KR_RULE(KR_OP_POW, take_power_of_magnitude),
    {0},
};

const kr_pass kr_pass_stablehlo_workarounds = {
    .name = "stablehlo-workarounds",
    .summary = "steers around what XLA and IREE get wrong",
    .target = &kr_target_stablehlo,
    .phase = KR_BACK,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_check_target, "it adds nodes"},
                      {KR_AFTER, &kr_pass_legalize, "lowerings make quotients and powers too"}),
    .run = kr_run_rules,
    .rules = KR_RULE_GROUPS({rules, KR_WORKAROUND}),
};
