/* The steps of quantizing with samples. */
#include "passes/quantize/study.h"

#include "passes/quantize/schemes.h"
#include "passes/quantize/states.h"
#include "passes/quantize/weights.h"
#include "passes/simplify/match.h"

static bool is_weighted(const kr_node *node)
{
    bool has_constant_factor = node->op == KR_OP_MATMUL &&
                               (kr_constant_of(node->inputs[0]) || kr_constant_of(node->inputs[1]));
    return (has_constant_factor || kr_has_constant_weights(node)) && node->outputs->dtype == KR_F32;
}

static kr_study *begin_study(kr_compilation *c)
{
    kr_arena *arena = &c->module->ctx->arena;
    kr_study *s = KR_NEW(arena, kr_study, 1);
    *s = (kr_study){c, arena, kr_split_samples(c),
                    .base = kr_calibration_for(kr_plan_new(c), arena)};
    s->weights = KR_NEW(arena, kr_weights, s->base.node_count);
    s->harms = KR_NEW(arena, kr_harm, s->base.node_count);
    s->labels = KR_NEW(arena, const kr_label *, s->base.value_count);
    s->elements = KR_NEW(arena, double, s->base.value_count);
    s->headrooms = kr_arena_alloc(arena, s->base.value_count, sizeof *s->headrooms);
    s->sensitivities = KR_NEW(arena, double *, s->base.value_count);
    s->channels = kr_spread_channel_axes(&s->base);
    const bool *is_kept = kr_kept_origins(c);
    KR_FOR_NODES (node, s->base.plan.order) {
        s->base.nodes[node->id] = (kr_node_choice){
            is_weighted(node), node->origin && is_kept[node->origin->index] ? kr_kept_float : NULL,
            .dtype = KR_F32};
        KR_FOR_OUTPUTS (y, node)
            s->labels[y->id] = y->label;
    }
    return s;
}

/* Weights that several nodes read stay at their nearest codes, so that one copy serves all. */
static void set_nearest(kr_study *s, const kr_node *node, const kr_constant *nearest)
{
    kr_weights *w = &s->weights[node->id];
    w->nearest = nearest;
    w->can_be_decoded = nearest && kr_is_worth_decoding(node, nearest);
    if (!nearest || !kr_is_layer(node) || kr_shape_is_empty(nearest->shape))
        return;
    w->can_be_dynamic = kr_takes_hybrid(s->c, node, nearest);
    w->moments = kr_moments_new(s->arena, node, node->inputs[1]->use_count == 1);
}

/* A layer's codes, if it has the node's weights with a scale along the same axis; or NULL. */
static const kr_constant *codes_to_share(const kr_study *s, const kr_node *layer, int axis)
{
    return layer && kr_weights_out_axis(layer) == axis ? s->weights[layer->id].nearest : NULL;
}

static void code_for_integers(kr_study *s)
{
    kr_plan *plan = &s->base.plan;
    const kr_node **coders = KR_NEW(s->arena, const kr_node *, s->base.value_count);
    KR_FOR_STEPS (step, plan) {
        const kr_node *node = step->node;
        kr_node_choice *choice = &s->base.nodes[node->id];
        if (!choice->is_weighted || !kr_is_layer(node) || choice->barred)
            continue;
        const kr_node **coder = &coders[node->inputs[1]->id];
        const kr_constant *shared = *coder && (*coder)->op == node->op
                                        ? codes_to_share(s, *coder, kr_weights_out_axis(node))
                                        : NULL;
        set_nearest(s, node,
                    shared ? shared
                           : kr_nearest_bytes(s->c, node, kr_constant_of(node->inputs[1])));
        *coder = node;
        choice->barred = s->weights[node->id].nearest ? NULL : "it meets infinities or NaN";
    }
    KR_FOR_STEPS (step, plan) {
        const kr_node *node = step->node;
        if (node->op != KR_OP_GATHER || s->base.nodes[node->id].barred)
            continue;
        const kr_constant *shared =
            codes_to_share(s, coders[node->inputs[0]->id], node->attrs.axis);
        set_nearest(s, node, shared ? shared : kr_code_table(plan, step));
    }
}

/* The scheme's own plan says which weights are coded, and how. */
static void code_weights_only(kr_study *s)
{
    kr_plan *plan = &s->base.plan;
    kr_plan_weights(plan);
    KR_FOR_STEPS (step, plan) {
        const kr_node *node = step->node;
        bool has_weights = kr_is_layer(node) || node->op == KR_OP_GATHER;
        set_nearest(s, node, has_weights ? step->operands[kr_weights_operand(node)].coded : NULL);
        kr_node_choice *choice = &s->base.nodes[node->id];
        choice->why_float = step->why_float;
        if (s->weights[node->id].nearest)
            choice->precision = step->arithmetic ? KR_DYNAMIC : KR_CODED_WEIGHTS;
        kr_reset_step(step);
    }
}

static void equalize(kr_study *s)
{
    kr_choose_factors(s);
    kr_round_weights(s, true);
}

static const char *advice_for(const kr_study *s, double reached)
{
    const kr_quantize_options *options = s->base.options;
    const char *flag = options->floor_flag ? options->floor_flag : "--min-snr";
    kr_text advice = {s->arena};
    kr_text_append(&advice, "%s %g accepts that; or give more samples", flag,
                   fmax(floor(reached), 0));
    if (!options->floor_flag && !kr_lacks_floats(s->c->target))
        kr_text_append(&advice, ", or leave out %s",
                       options->integer_only ? "--integer-only" : "--io-type");
    if (kr_dtype_size(options->output_type) == 1 && !options->floor_flag)
        kr_text_append(&advice, "; --io-type int16 keeps more of an output");
    return kr_text_string(&advice);
}

static void require_floor(const kr_study *s, kr_outcome outcome)
{
    double reached = kr_worst_ratio(outcome.measurement), least = kr_floor_of(s->base.options);
    if (reached < least)
        kr_fail(s->arena->ctx, KR_UNSUPPORTED,
                "%g dB is out of reach: at best, quantizing leaves %s a signal-to-noise ratio of "
                "%.1f dB\n%s",
                least, kr_worst_place(s->arena, outcome.measurement), floor(10 * reached) / 10,
                advice_for(s, reached));
}

/* A study that shares none of the tables that refitting changes. */
static kr_study copy_for_refitting(const kr_study *s)
{
    kr_study copy = *s;
    int values = s->base.value_count, nodes = s->base.node_count;
    copy.base.tensors = KR_COPY(s->arena, kr_tensor_choice, s->base.tensors, values);
    copy.channels.tensors = KR_COPY(s->arena, kr_tensor_channels, s->channels.tensors, values);
    copy.channels.nodes = KR_COPY(s->arena, kr_node_channels, s->channels.nodes, nodes);
    copy.weights = KR_COPY(s->arena, kr_weights, s->weights, nodes);
    copy.base.statistics = KR_NEW(s->arena, kr_statistics *, values);
    for (int id = 0; id < values; id++)
        if (s->base.statistics[id])
            copy.base.statistics[id] = kr_copy_statistics(s->arena, s->base.statistics[id]);
    return copy;
}

/* Once they have judged the recipe, the held-out samples widen its ranges too; unless that puts the
 * floor out of reach. */
static kr_recipe refit(kr_study *s, kr_outcome outcome)
{
    if (kr_sample_count(s->c->samples) == 1)
        return outcome.choice.recipe;
    kr_study judged = copy_for_refitting(s);
    kr_recipe recipe = kr_copy_recipe(s, outcome.choice.recipe);
    kr_survey_held_out(s);
    kr_choose_ranges(&s->base);
    equalize(s);
    double least = kr_floor_of(s->base.options);
    if (isinf(least))
        return recipe;
    outcome = kr_search(s, outcome.choice, outcome.rung);
    if (kr_worst_ratio(outcome.measurement) >= least)
        return outcome.choice.recipe;
    *s = judged;
    return recipe;
}

/* Returns false if some node has no integer form, and must have one. */
static bool prepare_integers(kr_study *s)
{
    kr_find_usual_precisions(s);
    if (s->base.options->integer_only) {
        kr_calibration *applied = kr_apply_recipe(s, kr_plain_recipe(s, s->arena));
        kr_require_integers(&applied->plan);
        if (s->c->problems.count)
            return false;
        kr_restore_graph(s, applied);
    }
    kr_link_channels(&s->channels, &s->base);
    kr_measure_sensitivities(s);
    return true;
}

void kr_quantize_with_samples(kr_compilation *c)
{
    bool is_calibrated = kr_is_calibrated(c->options.quantize.scheme);
    kr_require_roundable_inputs(c);
    kr_study *s = begin_study(c);
    if (is_calibrated && !c->options.quantize.integer_only && c->module->states.count)
        kr_keep_states_float(&s->base);
    (is_calibrated ? code_for_integers : code_weights_only)(s);
    kr_survey(s);
    s->gauges =
        kr_set_gauges(c, s->samples.held_out, kr_find_parts(&s->base.plan, s->base.statistics));
    kr_round_weights(s, false);
    if (is_calibrated && !prepare_integers(s))
        return;
    equalize(s);
    kr_measure_harms(s);

    kr_outcome outcome = kr_search(s, kr_usual_choice(s, s->arena), -1);
    require_floor(s, outcome);
    outcome = kr_widen_margin(s, outcome);
    kr_measurement own = outcome.measurement;
    if (s->gauges->decision_count)
        own = kr_measure_recipe(s, outcome.choice.recipe, "measuring", INT32_MAX, false);
    kr_text costly = {s->arena};
    kr_report_costly_layers(s, outcome.choice.recipe, &costly);
    kr_recipe recipe = is_calibrated ? refit(s, outcome) : outcome.choice.recipe;

    kr_calibration *cal = kr_apply_recipe(s, recipe);
    if (s->base.options->integer_only)
        kr_require_integers(&cal->plan);
    kr_report_float_steps(&cal->plan);
    kr_report_spared_layers(s, recipe);
    kr_text_append(c->report, "%s", kr_text_string(&costly));
    kr_report_ratios(own, outcome.measurement);
    if (!c->problems.count)
        kr_expose_codes(cal);
}
