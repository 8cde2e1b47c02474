/* Tells the passes before quantization what it is going to do. */
#include "ir/schedule.h"
#include "passes/pass.h"

static bool has_wide_codes(const kr_node *node, const void *argument)
{
    (void)argument;
    return node->op == KR_OP_QUANTIZE && kr_dtype_size(node->outputs->dtype) > 1;
}

/* The most terms that 32 bits can add up. */
static int64_t max_terms(const kr_compilation *c)
{
    bool is_wide = c->options.quantize.scheme == KR_SCHEME_INT16X8 ||
                   kr_any_node(c->module->main, has_wide_codes, NULL);
    return INT32_MAX / (is_wide ? 1 << 15 : 1 << 8);
}

kr_rounding kr_foresee_rounding(const kr_compilation *c)
{
    const kr_quantized_support *support = c->target ? c->target->quantized : NULL;
    kr_scheme scheme = c->options.quantize.scheme;
    if (!support)
        return (kr_rounding){0};
    bool computes_in_half = c->target->defaults_to_half && !c->options.assumes_float32;
    kr_rounding rounding = {
        scheme == KR_UNQUANTIZED   ? (computes_in_half ? KR_HALF_WEIGHTS : KR_EXACT_WEIGHTS)
        : scheme == KR_SCHEME_FP16 ? KR_HALF_WEIGHTS
        : scheme == KR_SCHEME_INT4 ? KR_NIBBLE_WEIGHTS
                                   : KR_BYTE_WEIGHTS,
        .per_tensor = c->options.quantize.per_tensor,
        .groups_share_scales = !support->splits_transposed_groups,
        .computes_in_half = computes_in_half,
        .is_calibrated = kr_is_calibrated(scheme),
        .is_integer_only = c->options.quantize.integer_only,
        .gives_codes = c->options.quantize.output_type != KR_F32,
    };
    bool joins_own = rounding.is_integer_only || !c->target->keeps_quantization;
    rounding.has_integer_kernels =
        rounding.is_calibrated || (joins_own && kr_has_op(c->module->main, KR_OP_QUANTIZE));
    if (rounding.has_integer_kernels && !support->sums_in_floats)
        rounding.max_whole_sum = max_terms(c);
    return rounding;
}
