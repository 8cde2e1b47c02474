/* fp16, dynamic and int4: the schemes that change only weights, and need no data. */
#include "passes/decoder/compress/compress.h"
#include "passes/quantize/gauges.h"
#include "passes/quantize/schemes.h"
#include "passes/quantize/weights.h"
#include "passes/simplify/match.h"

/* Fewer elements than this save less than their scales and operators take. */
enum { LEAST_ELEMENTS = 1024, LEAST_PER_SCALE = 32 };

enum { BLOCK = 32 };

static const kr_constant *large_constant(const kr_value *value)
{
    bool is_large = value->dtype == KR_F32 && kr_constant_of(value) && !kr_is_coded(value) &&
                    kr_static_count(value->shape) >= LEAST_ELEMENTS;
    return is_large ? kr_constant_of(value) : NULL;
}

static const kr_constant *as_bytes(kr_plan *plan, const kr_constant *weights, int axis)
{
    return kr_code_as_bytes(plan->builder.arena, weights, axis,
                            plan->c->options.quantize.per_tensor, INT8_MAX);
}

bool kr_is_worth_decoding(const kr_node *node, const kr_constant *weights)
{
    int axis = kr_is_layer(node) ? kr_weights_out_axis(node) : node->attrs.axis;
    int64_t count = kr_static_count(weights->shape);
    return count >= LEAST_ELEMENTS && count / weights->shape.dims[axis] >= LEAST_PER_SCALE;
}

const kr_constant *kr_code_table(kr_plan *plan, const kr_step *gather)
{
    const kr_constant *table = large_constant(gather->operands->value);
    return table && kr_is_worth_decoding(gather->node, table)
               ? as_bytes(plan, table, gather->node->attrs.axis)
               : NULL;
}

/* Its codes then serve both, which is smaller than adding four-bit ones. */
static bool is_also_table(const kr_value *weights)
{
    KR_FOR_USES (use, weights)
        if (use->user->op == KR_OP_GATHER)
            return true;
    return false;
}

/* Layers that share weights, as the steps of a recurrent network do, share their codes. */
static const kr_constant *code_weights(kr_plan *plan, const kr_node *layer, const kr_step **coders)
{
    const kr_value *value = layer->inputs[1];
    const kr_constant *weights = kr_constant_of(value), *coded = NULL;
    const kr_step *earlier = coders[value->id];
    if (earlier && earlier->node->op == KR_OP_DENSE && layer->op == KR_OP_DENSE)
        return earlier->operands[1].coded;
    coders[value->id] = plan->by_node[layer->id];
    if (plan->c->options.quantize.scheme == KR_SCHEME_INT4 && layer->op == KR_OP_DENSE &&
        kr_size(value, 1) % BLOCK == 0 && !is_also_table(value))
        coded = kr_code_as_nibbles(plan->builder.arena, weights, BLOCK);
    return kr_takes_hybrid(plan->c, layer, coded)
               ? coded
               : as_bytes(plan, weights, kr_weights_out_axis(layer));
}

/* compress-decoder has coded the tables of tokens, and all but the smallest matrices. The tables
 * that remain are of positions, and the matrices are its own rotations. */
static bool is_left_float(const kr_compilation *c, const kr_node *node)
{
    if (!kr_is_among(&kr_pass_compress_decoder, c->finished))
        return false;
    if (node->op == KR_OP_GATHER)
        return kr_shape_is_all(
            kr_shape_between(node->inputs[0]->shape, 1, kr_rank(node->inputs[0]) - 1), 1);
    return node->op == KR_OP_DENSE && kr_constant_of(node->inputs[1]) &&
           kr_static_count(node->inputs[1]->shape) <= (int64_t)KR_ROTATION * KR_ROTATION;
}

static void plan_integer_weights(kr_plan *plan, kr_step *step, const kr_step **coders)
{
    const kr_node *node = step->node;
    if (is_left_float(plan->c, node)) {
        const kr_constant *table =
            node->op == KR_OP_GATHER ? large_constant(node->inputs[0]) : NULL;
        if (table && kr_static_count(table->shape) >= KR_MANY_WEIGHTS &&
            kr_is_worth_decoding(node, table))
            step->why_float = "it reads a table of positions";
        return;
    }
    if (node->op == KR_OP_GATHER)
        step->operands->coded = kr_code_table(plan, step);
    if (!kr_has_constant_weights(node) || !large_constant(node->inputs[1]))
        return;
    const kr_constant *coded = code_weights(plan, node, coders);
    step->arithmetic = kr_takes_hybrid(plan->c, node, coded) ? KR_HYBRID : KR_AS_TYPED;
    if (coded && (step->arithmetic || kr_is_worth_decoding(node, coded)))
        step->operands[1].coded = coded;
    if (!step->arithmetic)
        step->why_float = coded ? "it has no fast kernel for integer weights and float data"
                                : "it meets infinities or NaN";
}

/* Biases stay, since they are few and their errors do not average out. */
static void plan_half_weights(kr_plan *plan, kr_step *step, const kr_constant **halves)
{
    for (int i = 0; i < step->node->input_count && step->node->op != KR_OP_RETURN; i++) {
        const kr_value *value = step->operands[i].value;
        if (!large_constant(value) || (kr_is_layer(step->node) && i == 2))
            continue;
        if (!halves[value->id])
            halves[value->id] = kr_code_as_halves(plan->builder.arena, kr_constant_of(value));
        step->operands[i].coded = halves[value->id];
        if (!halves[value->id] && kr_is_layer(step->node))
            step->why_float = "its weights are beyond the range of float16";
    }
}

void kr_plan_weights(kr_plan *plan)
{
    kr_arena *arena = plan->builder.arena;
    int value_count = plan->c->module->value_count;
    const bool *is_kept = kr_kept_origins(plan->c);
    const kr_constant **halves = KR_NEW(arena, const kr_constant *, value_count);
    const kr_step **coders = KR_NEW(arena, const kr_step *, value_count);
    KR_FOR_STEPS (step, plan) {
        if (step->node->origin && is_kept[step->node->origin->index])
            step->why_float = kr_touches_floats(step->node) ? kr_kept_float : NULL;
        else if (plan->c->options.quantize.scheme == KR_SCHEME_FP16)
            plan_half_weights(plan, step, halves);
        else
            plan_integer_weights(plan, step, coders);
    }
}

void kr_quantize_weights(kr_compilation *c)
{
    kr_plan plan = kr_plan_new(c);
    kr_plan_weights(&plan);
    kr_report_float_steps(&plan);
    const kr_gauges *gauges =
        c->samples ? kr_set_gauges(c, kr_split_samples(c).held_out, (kr_parts){0}) : NULL;
    kr_apply_plan(&plan);
    kr_round_positions_apart(&plan);
    if (!gauges) {
        if (!kr_is_among(&kr_pass_compress_decoder, c->finished))
            kr_text_append(c->report, "snr     not measured: that takes --calibration data\n");
        return;
    }
    kr_measurement own = kr_measure(gauges, "measuring", INT32_MAX, false);
    kr_report_ratios(own, own);
}
