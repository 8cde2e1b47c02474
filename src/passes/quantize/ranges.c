/* The range that each tensor's codes should cover: no more than its users can tell apart, which
 * keeps masks and pad values out; and within that, what gives the least squared error. */
#include "passes/quantize/calibration.h"

/* An error from clipping counts this many times one from rounding. It always has the same sign, so
 * later sums do not average it out; and new inputs will clip more than the samples did. */
#define CLIPPING_WEIGHT 4.0

/* Sixteen bits can spare one for inputs that are greater than any sample. */
#define WIDE_HEADROOM 2.0

static const kr_bounds everything = {-INFINITY, INFINITY}, nothing = {INFINITY, -INFINITY};

static bool is_sigmoid_of(const kr_plan *plan, const kr_value *gate, const kr_value *x)
{
    return gate->node->op == KR_OP_SIGMOID && kr_producer_step(plan, gate)->operands->value == x;
}

/* Beyond these bounds the operand no longer changes the result, to 1 part in 10,000; or changes it
 * only beyond the bounds that are clipped about in turn. */
static kr_bounds relevant_in_operand(const kr_calibration *cal, const kr_step *step, int index)
{
    const kr_node *node = step->node;
    if (!node->output_count || node->outputs->dtype != KR_F32 || kr_op_is(node->op, KR_OPAQUE))
        return node->op == KR_OP_BIND ? nothing : everything;
    const kr_value *x = step->operands[index].value;
    const kr_value *other = step->operands[node->input_count == 2 ? 1 - index : index].value;
    kr_bounds relevant = cal->tensors[node->outputs->id].relevant;
    relevant = node->activation ? kr_confine(relevant, *node->activation) : relevant;

    /* A float result may be read on a logarithmic scale, where its small values matter too. */
    bool is_rounded = step->arithmetic == KR_INTEGER;
    switch (node->op) {
    case KR_OP_CLAMP: return kr_confine(relevant, node->attrs.bounds);
    case KR_OP_HARD_SWISH: return (kr_bounds){-3, INFINITY};
    case KR_OP_GELU:
    case KR_OP_GELU_TANH: return (kr_bounds){-4.1, INFINITY};
    case KR_OP_TANH: return is_rounded ? (kr_bounds){-5, 5} : everything;
    case KR_OP_SIGMOID: return is_rounded ? (kr_bounds){-9.2, 9.2} : everything;
    case KR_OP_MUL:
        return is_sigmoid_of(&cal->plan, other, x) ? (kr_bounds){-11.7, INFINITY} : everything;
    case KR_OP_SOFTMAX:
        return is_rounded && cal->statistics[x->id]->wants_row_peaks
                   ? (kr_bounds){cal->statistics[x->id]->least_row_peak - 12, INFINITY}
                   : everything;
    case KR_OP_ADD: {
        kr_bounds addend = cal->statistics[other->id]->extremes;
        return isnan(addend.low)
                   ? everything
                   : (kr_bounds){relevant.low - addend.high, relevant.high - addend.low};
    }
    case KR_OP_MAX_POOL:
    case KR_OP_REDUCE_MAX:
    case KR_OP_MAX:
        return kr_confine(relevant,
                          (kr_bounds){cal->statistics[node->outputs->id]->extremes.low, INFINITY});
    case KR_OP_REDUCE_MIN:
    case KR_OP_MIN:
        return kr_confine(
            relevant, (kr_bounds){-INFINITY, cal->statistics[node->outputs->id]->extremes.high});
    default: return kr_op_is(node->op, KR_MOVES_DATA) ? relevant : everything;
    }
}

static void find_relevant_ranges(kr_calibration *cal)
{
    const kr_plan *plan = &cal->plan;
    KR_FOR_NODES (node, plan->order)
        KR_FOR_OUTPUTS (y, node)
            cal->tensors[y->id].relevant = nothing;
    for (int n = plan->order.count - 1; n >= 0; n--) {
        const kr_step *step = &plan->steps[n];
        KR_FOR_OUTPUTS (y, step->node) {
            kr_bounds *relevant = &cal->tensors[y->id].relevant;
            *relevant = relevant->low <= relevant->high ? *relevant : everything;
        }
        for (int i = 0; i < step->node->input_count; i++) {
            kr_bounds *relevant = &cal->tensors[step->operands[i].value->id].relevant;
            if (step->operands[i].value->dtype == KR_F32)
                *relevant = kr_hull(*relevant, relevant_in_operand(cal, step, i));
        }
    }
}

/* The summed squared error of rounding to steps within a range. */
static double error_within(const kr_histogram *histogram, kr_bounds extent, kr_bounds range,
                           double step, double clipping_weight)
{
    double total = 0;
    for (int sign = 0; sign < 2; sign++) {
        double end = sign ? -extent.low : extent.high, limit = sign ? -range.low : range.high;
        for (int bin = 1; bin < KR_BINS; bin++) {
            if (!histogram->bins[sign][bin])
                continue;
            double x = fmin(kr_bin_magnitude(histogram, bin), end), excess = fmax(x - limit, 0);
            total += (double)histogram->bins[sign][bin] *
                     (fmin(x * x, step * step / 12) + clipping_weight * excess * excess);
        }
    }
    return total;
}

/* Draws in each end in turn while that lessens the error, which has one valley. */
static kr_bounds best_byte_range(const kr_histogram *histogram, kr_bounds extent)
{
    static const double shrinking = 0.97;
    kr_bounds best = extent;
    double least = error_within(histogram, extent, best, (best.high - best.low) / 255, 0);
    for (int side = 0, failures = 0; failures < 2; side ^= 1) {
        kr_bounds tried = {best.low * (side ? shrinking : 1), best.high * (side ? 1 : shrinking)};
        double error =
            error_within(histogram, extent, tried, (tried.high - tried.low) / 255, CLIPPING_WEIGHT);
        failures = error < least ? 0 : failures + 1;
        best = error < least ? tried : best;
        least = fmin(least, error);
    }
    return best;
}

static kr_bounds extent_of(const kr_calibration *cal, const kr_value *value)
{
    kr_bounds extremes = cal->statistics[value->id]->extremes;
    return isnan(extremes.low)
               ? everything
               : kr_hull(kr_confine(extremes, cal->tensors[value->id].relevant), (kr_bounds){0, 0});
}

kr_bounds kr_limits_of(const kr_calibration *cal, const kr_value *value)
{
    const kr_node *node = value->node;
    kr_bounds limits = cal->tensors[value->id].relevant;
    kr_bounds fixed = kr_integer_support_for(&cal->plan, node)->fixed_range;
    if (node->op == KR_OP_CLAMP || fixed.low != fixed.high)
        limits = kr_confine(limits, node->op == KR_OP_CLAMP ? node->attrs.bounds : fixed);
    return node->activation ? kr_confine(limits, *node->activation) : limits;
}

static kr_bounds range_for(const kr_calibration *cal, const kr_value *value, bool has_bytes)
{
    const kr_statistics *s = cal->statistics[value->id];
    kr_bounds range = extent_of(cal, value);
    if (kr_constant_of(value) || !isfinite(kr_magnitude(range)))
        return range;
    /* A model's greatest results are its answer. And under a mask, the histogram sees little else.
     */
    if (has_bytes && cal->tensors[value->id].feeds_layer && s->histogram &&
        kr_magnitude(s->extremes) < 64 * kr_magnitude(range))
        range = best_byte_range(s->histogram, range);
    double room = fmax(s->headroom, has_bytes ? 1 : WIDE_HEADROOM);
    kr_bounds roomy = {range.low * room, range.high * room};
    return kr_hull(range, kr_confine(roomy, kr_limits_of(cal, value)));
}

/* By value id: whether it is made or read in 8 bits; or else is float, in a scheme of 8 bits. */
static const bool *find_bytes(const kr_calibration *cal, kr_arena *arena)
{
    bool *has_bytes = KR_NEW(arena, bool, cal->value_count);
    bool *has_words = KR_NEW(arena, bool, cal->value_count);
    KR_FOR_STEPS (step, &cal->plan) {
        kr_dtype dtype = cal->nodes[step->node->id].dtype;
        bool *marks = kr_is_wide(dtype) ? has_words : has_bytes;
        for (int i = 0; i < step->node->input_count && dtype != KR_F32; i++)
            marks[step->operands[i].value->id] = true;
        if (step->node->output_count && dtype != KR_F32)
            marks[step->node->outputs->id] = true;
    }
    for (int id = 0; id < cal->value_count; id++)
        has_bytes[id] |= !has_words[id] && cal->options->scheme == KR_SCHEME_INT8;
    return has_bytes;
}

void kr_choose_ranges(kr_calibration *cal)
{
    kr_arena scratch = {cal->arena->ctx};
    const bool *has_bytes = find_bytes(cal, &scratch);
    kr_find_paths_to_layers(cal);
    find_relevant_ranges(cal);
    KR_FOR_NODES (node, cal->plan.order)
        KR_FOR_OUTPUTS (y, node)
            if (y->dtype == KR_F32)
                cal->tensors[y->id].range = range_for(cal, y, has_bytes[y->id]);
    kr_arena_clear(&scratch);
}
