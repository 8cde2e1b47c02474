/* int8 and int16x8: watch the float graph, plan, and measure what the plan gives. */
#include "passes/quantize/promotion.h"
#include "passes/quantize/schemes.h"
#include "passes/quantize/weights.h"
#include "passes/simplify/match.h"

enum { FEW_SAMPLES = 8 };

static bool is_weighted(const kr_node *node)
{
    bool has_constant_factor = node->op == KR_OP_MATMUL &&
                               (kr_constant_of(node->inputs[0]) || kr_constant_of(node->inputs[1]));
    return (has_constant_factor || kr_has_constant_weights(node)) && node->outputs->dtype == KR_F32;
}

/* The weights of a layer have no need of statistics, and reading them is not free. */
static bool is_only_weights(const kr_value *constant)
{
    KR_FOR_USES (use, constant)
        if (!kr_is_layer(use->user) || kr_use_index(use) == 0)
            return false;
    return true;
}

static kr_statistics *blank_statistics(kr_calibration *cal, const kr_value *value, bool is_final)
{
    kr_statistics *s = KR_NEW(cal->arena, kr_statistics, 1);
    if (kr_constant_of(value) && !is_only_weights(value))
        s->extremes = kr_constant_extremes(cal->arena->ctx, kr_constant_of(value));
    s->wants_histogram = is_final;
    s->wants_channels = !is_final && kr_has_constant_weights(value->node);
    s->channel_axis = s->wants_channels ? kr_layer_channel_axis(value->node) : 0;
    KR_FOR_USES (use, value) {
        const kr_node *user = use->user;
        s->wants_row_peaks |= user->op == KR_OP_SOFTMAX && user->attrs.axis == kr_rank(value) - 1;
        if (kr_has_constant_weights(user) && kr_use_index(use) == 0) {
            s->wants_channels = true;
            s->channel_axis = kr_layer_channel_axis(user);
        }
    }
    return s;
}

static void gather_statistics(kr_calibration *cal, kr_trial *trial, bool is_final)
{
    kr_module *module = cal->plan.c->module;
    kr_statistics **watched = KR_NEW(cal->arena, kr_statistics *, module->value_count);
    for (int n = 0; n < cal->plan.count; n++) {
        const kr_node *node = cal->plan.steps[n].node;
        for (const kr_value *y = node->outputs; y < node->outputs + node->output_count; y++) {
            if (y->dtype != KR_F32)
                continue;
            kr_statistics *s = cal->statistics[y->id] = blank_statistics(cal, y, is_final);
            bool has_same_numbers = node->op == KR_OP_RESHAPE || node->op == KR_OP_TRANSPOSE;
            if (has_same_numbers && !s->wants_channels && !s->wants_row_peaks &&
                kr_is_activation(node->inputs[0]))
                cal->statistics[y->id] = cal->statistics[node->inputs[0]->id];
            else if (kr_is_activation(y))
                watched[y->id] = s;
        }
    }
    if (is_final)
        kr_survey(trial, "calibrating", kr_sample_count(trial->c->samples), watched);
    else
        kr_survey(trial, "comparing channels",
                  (int)kr_max64(trial->measured / 2, kr_min64(trial->measured, FEW_SAMPLES)),
                  watched);
}

/* Watches the graph as it is now: closely, or on a few samples and only for kr_equalize. */
static kr_calibration calibrate(kr_trial *trial, bool is_final)
{
    kr_compilation *c = trial->c;
    kr_module *module = c->module;
    kr_arena *arena = &module->ctx->arena;
    kr_calibration cal = {kr_plan_new(c),
                          arena,
                          &c->options.quantize,
                          module->node_count,
                          KR_NEW(arena, kr_statistics *, module->value_count),
                          KR_NEW(arena, kr_node_choice, module->node_count),
                          KR_NEW(arena, kr_tensor_choice, module->value_count)};
    const bool *is_kept = kr_kept_origins(c);
    for (int n = 0; n < cal.plan.count; n++) {
        const kr_node *node = cal.plan.steps[n].node;
        cal.nodes[node->id].is_weighted = is_weighted(node);
        cal.nodes[node->id].barred =
            node->origin && is_kept[node->origin->index] ? kr_kept_float : NULL;
    }
    gather_statistics(&cal, trial, is_final);
    return cal;
}

void kr_plan_integers(kr_calibration *cal)
{
    do {
        for (int n = 0; n < cal->plan.count; n++)
            kr_reset_step(&cal->plan.steps[n]);
        kr_select_integer_nodes(cal);
        kr_choose_ranges(cal);
    } while (!kr_assign_encodings(cal));

    for (int n = 0; n < cal->plan.count; n++) {
        kr_step *step = &cal->plan.steps[n];
        kr_node_choice *choice = &cal->nodes[step->node->id];
        if (step->node->op != KR_OP_GATHER || step->arithmetic || choice->barred == kr_kept_float)
            continue;
        choice->table = choice->table ? choice->table : kr_code_table(&cal->plan, step);
        step->operands->coded = choice->table;
    }
    kr_apply_plan(&cal->plan);
}

void kr_quantize_calibrated(kr_compilation *c)
{
    kr_require_roundable_inputs(c);
    kr_trial trial = kr_begin_trial(c);
    kr_calibration cal;
    if (c->options.quantize.scheme == KR_SCHEME_INT8) {
        cal = calibrate(&trial, false);
        kr_select_integer_nodes(&cal);
        kr_equalize(&cal);
    }
    cal = calibrate(&trial, true);
    kr_plan_integers(&cal);
    if (cal.options->integer_only)
        kr_require_integers(&cal.plan);
    if (c->problems.count)
        return;

    const kr_deviation *deviations = kr_compare(&trial, "measuring", trial.measured);
    if (cal.options->min_snr && kr_worst_ratio(&trial, deviations) < cal.options->min_snr)
        deviations = kr_reach_ratio(&cal, &trial);
    kr_report_float_steps(&cal.plan);
    kr_report_costly_layers(&cal, &trial);
    kr_report_deviations(&trial, deviations);
    kr_program_free(trial.program);
    kr_expose_codes(&cal);
}
