/* What the target offers a calibrated graph, beyond its table of kernels. */
#include "passes/quantize/calibration.h"

#include "passes/simplify/match.h"

kr_calibration kr_calibration_for(kr_plan plan, kr_arena *arena)
{
    const kr_module *module = plan.c->module;
    return (kr_calibration){plan,
                            arena,
                            &plan.c->options.quantize,
                            module->node_count,
                            module->value_count,
                            KR_NEW(arena, kr_statistics *, module->value_count),
                            KR_NEW(arena, kr_node_choice, module->node_count),
                            KR_NEW(arena, kr_tensor_choice, module->value_count)};
}

static bool avoids_floats(const kr_calibration *cal)
{
    return cal->options->integer_only || cal->plan.c->target->quantized->prefers_integers;
}

bool kr_can_spell_hard_swish(const kr_calibration *cal)
{
    const kr_target *target = cal->plan.c->target;
    return avoids_floats(cal) && target->ops[KR_OP_ADD].fuses_clamp &&
           kr_find_activation(target, (kr_bounds){0, 6});
}

bool kr_must_spell_hard_swish(const kr_calibration *cal, kr_precision precision)
{
    const kr_integer_support *own = &cal->plan.c->target->quantized->ops[KR_OP_HARD_SWISH];
    return kr_can_spell_hard_swish(cal) &&
           !kr_dtype_in(kr_codes_in(precision), own->dtypes & ~own->slow_dtypes);
}

kr_dtypes kr_integer_dtypes(const kr_calibration *cal, const kr_node *node)
{
    const kr_integer_support *ops = cal->plan.c->target->quantized->ops;
    bool is_spelled = node->op == KR_OP_HARD_SWISH && kr_can_spell_hard_swish(cal);
    return ops[node->op].dtypes | (is_spelled ? ops[KR_OP_ADD].dtypes & ops[KR_OP_MUL].dtypes : 0);
}

bool kr_rounds_result(const kr_calibration *cal, const kr_node *node)
{
    return !kr_is_layer(node) || !cal->plan.c->target->quantized->gives_floats;
}

kr_precision kr_rescaling_precision(const kr_calibration *cal, kr_precision a, kr_precision b)
{
    if (!avoids_floats(cal) || (!kr_is_integer(a) && !kr_is_integer(b)))
        return KR_IN_FLOAT;
    return a == KR_IN_16_BITS || b == KR_IN_16_BITS ? KR_IN_16_BITS : KR_IN_8_BITS;
}
