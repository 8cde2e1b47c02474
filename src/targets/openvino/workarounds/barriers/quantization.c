/* Barriers around quantize and dequantize. */
#include "passes/legalize/real_ranges.h"
#include "passes/simplify/match.h"
#include "targets/openvino/workarounds/barriers/barriers.h"

/* Whether an error in the last bits of the operands stays about as small in the result. */
static bool is_smooth(kr_builder *b, const kr_node *node)
{
    enum { MAX_FACTOR = 1 << 16 }; /* a greater one makes a mask */
    const kr_value *last = node->inputs[node->input_count - 1];
    switch (node->op) {
    case KR_OP_MUL:
        return !kr_constant_of(last) || kr_magnitude(kr_real_bounds(b, last)) < MAX_FACTOR;
    case KR_OP_DIV: return kr_constant_of(last) != NULL;
    case KR_OP_BARRIER:
    case KR_OP_ABS:
    case KR_OP_NEG:
    case KR_OP_EXP:
    case KR_OP_TANH:
    case KR_OP_SIGMOID:
    case KR_OP_ERF:
    case KR_OP_GELU:
    case KR_OP_GELU_TANH:
    case KR_OP_HARD_SWISH:
    case KR_OP_ELU:
    case KR_OP_CLAMP:
    case KR_OP_ADD:
    case KR_OP_SUB:
    case KR_OP_MIN:
    case KR_OP_MAX:
    case KR_OP_PRELU:
    case KR_OP_REDUCE_SUM:
    case KR_OP_REDUCE_MEAN:
    case KR_OP_REDUCE_MIN:
    case KR_OP_REDUCE_MAX:
    case KR_OP_SOFTMAX:
    case KR_OP_MATMUL:
    case KR_OP_MAX_POOL:
    case KR_OP_AVERAGE_POOL:
    case KR_OP_RESIZE: return true;
    default: return kr_is_layer(node) || kr_op_is(node->op, KR_MOVES_DATA);
    }
}

/* Whether every use ends in another rounding or a norm, by way of smooth ops. */
static bool hides_last_bits(kr_builder *b, const kr_value *value, int *budget)
{
    KR_FOR_USES (use, value) {
        const kr_node *user = use->user;
        double bound;
        bool seeks_infinity =
            user->op == KR_OP_NOT_EQUAL && kr_splat_of(b, user->inputs[1], &bound) && isinf(bound);
        if (user->op == KR_OP_QUANTIZE || user->op == KR_OP_NORMALIZE || user->op == KR_OP_BIND ||
            seeks_infinity)
            continue;
        if (--*budget < 0 || !is_smooth(b, user) || !hides_last_bits(b, user->outputs, budget))
            return false;
    }
    return true;
}

/* A dequantize of a quantize is written as one FakeQuantize, which lets the plugin fuse more. But
 * that computes step * scale + low, and gives 2e-7 for a zero. Where this could show, the two are
 * kept apart. */
static kr_value *keep_dequantized_zero_exact(kr_builder *b, const kr_node *dequantize)
{
    bool shows =
        kr_ov_quantize_before(dequantize) && !hides_last_bits(b, dequantize->outputs, &(int){256});
    return shows ? kr_ov_barrier_before(b, dequantize) : NULL;
}

/* In that form, the plugin moves a quantize and its dequantize from after a Concat to before it,
 * and a layer that reads them gets wrong values. */
static kr_value *keep_codes_after_concat(kr_builder *b, const kr_node *barrier)
{
    const kr_node *quantize = kr_producer_if(barrier->inputs[0], KR_OP_QUANTIZE);
    const kr_node *maker = quantize ? quantize->inputs[0]->node : NULL;
    if (maker && maker->op == KR_OP_CLAMP)
        maker = maker->inputs[0]->node;
    return maker && maker->op == KR_OP_CONCAT ? kr_barrier(b, kr_ov_barrier_before(b, quantize))
                                              : NULL;
}

/* It moves a Clamp from after a dequantize to before it, and rounds the bounds inward to codes. A
 * bound that is a code but for rounding, as when 4-bit codes are kept in 8, then loses a step. */
static kr_value *keep_clamp_after_dequantize(kr_builder *b, const kr_node *clamp)
{
    const kr_node *dequantize = kr_producer_if(clamp->inputs[0], KR_OP_DEQUANTIZE);
    kr_encoding encoding = dequantize ? kr_encoding_of(dequantize) : (kr_encoding){0};
    for (int side = 0; side < 2 && encoding.scale != 0; side++) {
        double bound = side ? clamp->attrs.bounds.high : clamp->attrs.bounds.low;
        double steps = bound / encoding.scale, code = round(steps) + encoding.zero;
        bool is_inner =
            code > kr_dtype_lowest(encoding.dtype) && code < kr_dtype_highest(encoding.dtype);
        if (bound != 0 && is_inner && fabs(steps - round(steps)) < 1e-3)
            return kr_ov_barrier_before(b, clamp);
    }
    return NULL;
}

const kr_rule kr_ov_quantization_barriers[] = {
    KR_RULE(KR_OP_DEQUANTIZE, keep_dequantized_zero_exact),
    KR_RULE(KR_OP_BARRIER, keep_codes_after_concat),
    KR_RULE(KR_OP_CLAMP, keep_clamp_after_dequantize),
    {0},
};
