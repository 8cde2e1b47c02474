/* The passes, in their order. */
#include "passes/half/half.h"

static bool has_half_kernels(const kr_compilation *c)
{
    return c->target->defaults_to_half;
}

const kr_pass kr_pass_bound_masks = {
    .name = "bound-masks",
    .summary = "gives softmaxes and the like finite masks, which float16 holds",
    .phase = KR_MIDDLE,
    .order = KR_ORDER({KR_AFTER, &kr_pass_simplify, "its rules expect masks as the model has them"},
                      {KR_BEFORE, &kr_pass_half_ranges, "a mask's factor is not to be split"}),
    .condition = "the device is a GPU",
    .applies = has_half_kernels,
    .run = kr_run_rules,
    .rules = KR_RULE_GROUPS({kr_mask_rules, KR_WORKAROUND}),
};

const kr_pass kr_pass_half_sums = {
    .name = "float16-sums",
    .summary = "writes norms and sums so that float16 has the range and the digits for them",
    .phase = KR_MIDDLE,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_decompose, "it would take sums and roots apart"}),
    .condition = "the device computes in float16",
    .applies = kr_computes_in_half,
    .run = kr_run_rules,
    .rules =
        KR_RULE_GROUPS({kr_half_sum_rules, KR_WORKAROUND}, {kr_half_layer_rules, KR_WORKAROUND}),
};

static kr_value *refuse_extreme_constants(kr_builder *b, const kr_node *node, void *argument)
{
    (void)argument;
    for (int i = 0; i < node->input_count; i++) {
        double peak = kr_constant_peak(b->ctx, node->inputs[i]);
        bool is_lost_divisor = node->op == KR_OP_DIV && i == 1 && peak > 0 && peak < 0x1p-24;
        if (is_lost_divisor || (peak > KR_HALF_MAX && !kr_is_mere_bound(&node->uses[i])))
            kr_fail(b->ctx, KR_UNSUPPORTED,
                    "it has a constant of magnitude %.3g, which float16 cannot hold, and the "
                    "device computes in that\nkeep it within 65504; or " KR_HALF_REMEDY,
                    peak);
    }
    return NULL;
}

static void fit_ranges(kr_compilation *c)
{
    kr_run_rules(c);
    if (c->samples && !c->problems.count)
        kr_rescale_overflows(c);
    kr_rewrite(c, refuse_extreme_constants, NULL);
}

const kr_pass kr_pass_half_ranges = {
    .name = "float16-ranges",
    .summary = "fits constants, and tensors that overflow on the samples, into float16, or refuses",
    .phase = KR_MIDDLE,
    .order =
        KR_ORDER({KR_AFTER, &kr_pass_half_sums, "a norm's squares and epsilon need nothing more"},
                 {KR_BEFORE, &kr_pass_decompose, "what it builds may need lowering"}),
    .condition = "the device computes in float16",
    .applies = kr_computes_in_half,
    .run = fit_ranges,
    .rules = KR_RULE_GROUPS({kr_half_constant_rules, KR_WORKAROUND}),
};
