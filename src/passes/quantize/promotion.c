#include "passes/quantize/promotion.h"

#include <stdlib.h>

/* Measuring a layer takes a run or two, so a report measures only those that look worst. */
enum { SUSPECTED_LAYERS = 6, REPORTED_LAYERS = 3, SAMPLES_PER_TRIED = 8 };

typedef struct cost {
    kr_step *step;
    double ratio; /* in decibels */
} cost;

typedef KR_LIST(cost) costs;

static int worst_first(const void *left, const void *right)
{
    const cost *a = left, *b = right;
    return a->ratio != b->ratio ? (a->ratio < b->ratio ? -1 : 1) : (a->step < b->step ? -1 : 1);
}

static void sort(costs all)
{
    if (all.count)
        qsort(all.items, (size_t)all.count, sizeof(cost), worst_first);
}

static double power_of(const kr_calibration *cal, const kr_value *value)
{
    return kr_mean_square(cal->statistics[value->id]);
}

/* By value id: the share of a tensor's relative error that may reach the results. A small term of
 * a sum, such as a residual branch, passes on little. */
static const double *influences(const kr_calibration *cal)
{
    double *all = KR_NEW(cal->arena, double, cal->plan.c->module->value_count);
    for (int n = cal->plan.count - 1; n >= 0; n--) {
        const kr_step *step = &cal->plan.steps[n];
        const kr_value *y = step->node->outputs;
        bool is_real = step->node->output_count == 1 && y->dtype == KR_F32;
        double total = is_real && step->node->op == KR_OP_ADD ? power_of(cal, y) : 0;
        for (int i = 0; i < step->node->input_count; i++) {
            const kr_value *x = step->operands[i].value;
            double share = total > 0 ? fmin(power_of(cal, x) / total, 1) : 1;
            all[x->id] = fmin(all[x->id] + share * (is_real ? all[y->id] : 1), 1);
        }
    }
    return all;
}

static costs estimated_costs(kr_calibration *cal)
{
    const double *influence = influences(cal);
    costs all = {0};
    for (kr_step *step = cal->plan.steps; step < cal->plan.steps + cal->plan.count; step++)
        if (step->arithmetic == KR_INTEGER && cal->nodes[step->node->id].is_weighted)
            KR_PUSH(cal->arena, all,
                    (cost){step, -10 * log10(influence[step->node->outputs->id] *
                                             kr_estimate_noise(cal, step))});
    sort(all);
    return all;
}

static void suspend_all_but(kr_plan *plan, const kr_step *active)
{
    for (kr_step *step = plan->steps; step < plan->steps + plan->count; step++)
        step->is_suspended = active && step != active;
    kr_apply_plan(plan);
}

/* The ratio of the model's results when each layer alone is quantized. */
static void measure_costs(kr_calibration *cal, kr_trial *trial, costs layers)
{
    int samples = (trial->measured + SAMPLES_PER_TRIED - 1) / SAMPLES_PER_TRIED;
    for (int i = 0; i < layers.count; i++) {
        suspend_all_but(&cal->plan, layers.items[i].step);
        layers.items[i].ratio = kr_worst_ratio(trial, kr_compare(trial, NULL, samples));
        kr_tell_progress(trial->c, "trying layers", i + 1, layers.count);
    }
    suspend_all_but(&cal->plan, NULL);
    sort(layers);
}

static const kr_deviation *promote(kr_calibration *cal, kr_trial *trial, costs layers, int count)
{
    for (int i = 0; i < layers.count; i++)
        cal->nodes[layers.items[i].step->node->id].is_promoted = i < count;
    kr_plan_integers(cal);
    return trial ? kr_compare(trial, "measuring", trial->measured) : NULL;
}

const kr_deviation *kr_reach_ratio(kr_calibration *cal, kr_trial *trial)
{
    double wanted = cal->options->min_snr;
    costs layers = estimated_costs(cal);
    measure_costs(cal, trial, layers);

    /* Few are usually enough, so double the count until it is, and then halve the gap. */
    const kr_deviation *reached = NULL;
    int too_few = 0, enough = layers.count;
    while (!reached || enough - too_few > 1) {
        int count = reached ? (too_few + enough) / 2 : (int)kr_min64(2 * too_few + 1, enough);
        const kr_deviation *found = promote(cal, trial, layers, count);
        double ratio = kr_worst_ratio(trial, found);
        if (ratio < wanted && count == layers.count)
            kr_fail(cal->arena->ctx, KR_UNSUPPORTED,
                    "--min-snr %g is out of reach: with every layer in %s, the ratio is %.1f dB\n"
                    "ask for less, or leave out %s",
                    wanted, cal->options->integer_only ? "16 bits" : "float", ratio,
                    cal->options->integer_only ? "--integer-only" : "--io-type");
        *(ratio >= wanted ? &enough : &too_few) = count;
        reached = ratio >= wanted ? found : reached;
    }
    promote(cal, NULL, layers, enough);
    kr_text_append(trial->c->report, "spared  %d of %d layers, in %s, to reach %g dB\n", enough,
                   layers.count, cal->options->integer_only ? "16 bits" : "float", wanted);
    return reached;
}

void kr_report_costly_layers(kr_calibration *cal, kr_trial *trial)
{
    costs layers = estimated_costs(cal);
    layers.count = (int)kr_min64(layers.count, SUSPECTED_LAYERS);
    measure_costs(cal, trial, layers);
    for (int i = 0; i < layers.count && i < REPORTED_LAYERS; i++) {
        const kr_origin *origin = layers.items[i].step->node->origin;
        if (origin && isfinite(layers.items[i].ratio))
            kr_text_append(trial->c->report, "costly  %s \"%s\": %.1f dB if only it is quantized\n",
                           kr_printable(cal->arena, origin->op),
                           kr_printable(cal->arena, origin->name), layers.items[i].ratio);
    }
}
