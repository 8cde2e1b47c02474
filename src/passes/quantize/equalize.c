/* Evens out the channels of a tensor that one scale would serve badly, before it is calibrated.
 *
 * A few great channels, or the great part of a concatenation, leave the rest few codes. Dividing
 * each channel by a factor, and multiplying it back afterwards, changes nothing in float. Weights
 * take both steps in for free, and next to a float op a step costs one multiplication. */
#include <stdlib.h>

#include "passes/quantize/division.h"
#include "passes/quantize/weights.h"
#include "passes/simplify/match.h"

/* How many times less noise a change must promise, if it is free and if it costs a multiplication;
 * and twice that if each channel's peak is known from only this many elements. */
enum { FREE_GAIN = 2, PAID_GAIN = 4, SURE_COUNT = 256 };

enum { MAX_DEPTH = 16 };

static int rising(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* A channel that was quiet on these samples may be loud on others, so the least peaks are raised to
 * one of these quantiles: the one with which half of the samples serve all of them best. */
static const double floors[] = {0.2, 0.5, 0.9};

static double *raised_peaks(kr_arena *arena, const kr_statistics *s, double floor, bool of_half)
{
    double *peaks = KR_NEW(arena, double, s->channel_count);
    for (int64_t c = 0; c < s->channel_count; c++)
        peaks[c] = of_half ? s->channels[c].half_peak : s->channels[c].peak;
    double *sorted = KR_COPY(arena, double, peaks, s->channel_count);
    qsort(sorted, (size_t)s->channel_count, sizeof *sorted, rising);
    double least = fmax(sorted[(int64_t)(floor * (double)(s->channel_count - 1))],
                        kr_magnitude(s->extremes) * 1e-6);
    for (int64_t c = 0; c < s->channel_count; c++)
        peaks[c] = fmax(peaks[c], least);
    return peaks;
}

/* The greatest square in the tensor, once it is divided by the factors, if any. */
static double peak_square(const kr_statistics *s, const double *factors)
{
    double peak = 0;
    for (int64_t c = 0; c < s->channel_count; c++)
        peak = fmax(peak, s->channels[c].peak / (factors ? factors[c] : 1));
    return peak * peak;
}

static const kr_statistics *channels_of(const kr_equalizer *e, const kr_value *x, int axis)
{
    const kr_statistics *s = e->cal->statistics[x->id];
    double magnitude = kr_magnitude(s->extremes);
    return s->channels && s->channel_axis == axis && magnitude > 1e-15 && magnitude < 1e15 ? s
                                                                                           : NULL;
}

static bool is_worthwhile(const kr_statistics *s, double gain, double wanted)
{
    return gain > wanted * (1 + SURE_COUNT * (double)s->channel_count / (double)s->count);
}

/* ---- A tensor that layers read ---- */

/* The axis of a layer's weights that has all the channels of its data, or -1. */
static int weights_in_axis(const kr_node *layer)
{
    if (layer->op == KR_OP_DENSE || layer->attrs.conv.groups == 1)
        return layer->op == KR_OP_DENSE ? 1 : layer->attrs.conv.in_axis;
    const kr_conv_attrs *conv = &layer->attrs.conv;
    bool is_depthwise = layer->op == KR_OP_CONV && kr_size(layer->inputs[1], conv->in_axis) == 1 &&
                        kr_size(layer->inputs[1], conv->out_axis) == conv->groups;
    return is_depthwise ? conv->out_axis : -1;
}

typedef struct reading {
    const kr_statistics *s;
    kr_nodes layers;
    double *energies; /* by channel: the summed squares of the weights that it meets */
    bool mixes;       /* some layer has weights of several channels under one scale */
} reading;

static void add_energies(void *argument, int64_t index, const float *row, int64_t length)
{
    const reading *r = argument;
    int64_t count = r->s->channel_count;
    bool is_depthwise = weights_in_axis(r->layers.items[r->layers.count - 1]) ==
                        kr_weights_out_axis(r->layers.items[r->layers.count - 1]);
    for (int64_t i = 0; i < length && is_depthwise; i++)
        r->energies[index] += row[i] * row[i];
    for (int64_t first = 0; first < length && !is_depthwise; first += count)
        for (int64_t c = 0; c < count; c++)
            r->energies[c] += row[first + c] * row[first + c];
}

/* What the layers' results would get from rounding the divided tensor and the multiplied weights.
 * A row's greatest weight is taken to be three deviations, or that of its strongest channel. */
static double expected_noise(const reading *r, const double *factors)
{
    double energy = 0, strongest = 0, power = 0;
    int64_t count = r->s->channel_count;
    for (int64_t c = 0; c < count; c++) {
        double square = factors ? factors[c] * factors[c] : 1;
        energy += r->energies[c] * square;
        strongest = fmax(strongest, r->energies[c] * square);
        power += kr_channel_power(r->s, c) / square;
    }
    double from_data = energy * peak_square(r->s, factors) * (r->s->extremes.low < 0 ? 1 : 0.25);
    return from_data + (r->mixes ? power * (9 * energy / (double)count + strongest) : 0);
}

/* Factors that give the tensor this share of the evenness, and the weights the rest. */
static double *factors_for(kr_arena *arena, const reading *r, const double *peaks, double share)
{
    int64_t count = r->s->channel_count;
    double *factors = KR_NEW(arena, double, count), total = 0, logs = 0;
    for (int64_t c = 0; c < count; c++)
        total += r->energies[c];
    for (int64_t c = 0; c < count; c++) {
        double strength = sqrt(fmax(r->energies[c], total * 1e-8));
        factors[c] = pow(peaks[c], share) / pow(strength, 1 - share);
        logs += log(factors[c]);
    }
    for (int64_t c = 0; c < count; c++)
        factors[c] /= exp(logs / (double)count);
    return factors;
}

/* NULL if none are worthwhile. */
static double *best_factors(kr_arena *scratch, kr_division *d, const reading *r, kr_value *x)
{
    double before = expected_noise(r, NULL), least = before, best_floor = 0, best_share = 0;
    for (int i = 0; i < KR_COUNT_OF(floors) && isnormal(before); i++) {
        const double *peaks = raised_peaks(scratch, r->s, floors[i], true);
        for (int quarters = 2; quarters <= 4; quarters++) {
            double *factors = factors_for(scratch, r, peaks, quarters / 4.0);
            kr_divide_for_layers(d, r->layers, x, factors);
            double noise = expected_noise(r, factors);
            best_floor = noise < least ? floors[i] : best_floor;
            best_share = noise < least ? quarters / 4.0 : best_share;
            least = fmin(least, noise);
        }
    }
    if (!is_worthwhile(r->s, before / least, d->costs ? PAID_GAIN : FREE_GAIN))
        return NULL;
    double *best =
        factors_for(scratch, r, raised_peaks(scratch, r->s, best_floor, false), best_share);
    kr_divide_for_layers(d, r->layers, x, best);
    return best;
}

static void equalize_read(kr_equalizer *e, kr_arena *scratch, kr_value *x)
{
    reading r = {0};
    KR_FOR_USES (use, x) {
        kr_node *layer = use->user;
        if (layer->id >= e->cal->node_count || !kr_has_free_weights(e, layer) ||
            weights_in_axis(layer) < 0 || !channels_of(e, x, kr_layer_channel_axis(layer)))
            continue;
        r.s = e->cal->statistics[x->id];
        r.energies = r.energies ? r.energies : KR_NEW(scratch, double, r.s->channel_count);
        r.mixes |= weights_in_axis(layer) != kr_weights_out_axis(layer);
        KR_PUSH(scratch, r.layers, layer);
        kr_visit_rows(scratch->ctx,
                      kr_weight_rows(scratch, layer, kr_constant_of(layer->inputs[1])),
                      add_energies, &r);
    }
    if (!r.s)
        return;
    kr_division d = {e, r.s->channel_axis};
    double *best = best_factors(scratch, &d, &r, x);
    if (!best)
        return;
    d.edits = true;
    kr_divide_for_layers(&d, r.layers, x, best);
    for (int i = 0; i < r.layers.count; i++)
        kr_scale_operand(e->b, r.layers.items[i], 1, weights_in_axis(r.layers.items[i]),
                         r.s->channel_count, best, false);
}

/* ---- The result of a layer that only float ops read ---- */

static bool goes_to_floats(const kr_equalizer *e, const kr_value *y, int depth)
{
    KR_FOR_USES (use, y) {
        const kr_node *user = use->user;
        bool is_float = user->id >= e->cal->node_count || e->cal->nodes[user->id].dtype == KR_F32;
        if (!is_float && !(kr_op_is(user->op, KR_MOVES_DATA) && depth < MAX_DEPTH &&
                           goes_to_floats(e, user->outputs, depth + 1)))
            return false;
    }
    return true;
}

static void equalize_result(kr_equalizer *e, kr_arena *scratch, kr_node *layer)
{
    kr_value *y = layer->outputs;
    int axis = kr_layer_channel_axis(layer);
    const kr_statistics *s = channels_of(e, y, axis);
    if (!s || e->is_rescaled[layer->id] || !kr_is_homogeneous(layer->activation) ||
        e->cal->options->integer_only || !goes_to_floats(e, y, 0))
        return;
    double least = INFINITY, best_floor = 0;
    for (int i = 0; i < KR_COUNT_OF(floors); i++) {
        const double *factors = raised_peaks(scratch, s, floors[i], true);
        double noise = 0;
        for (int64_t c = 0; c < s->channel_count; c++)
            noise += factors[c] * factors[c] / (double)s->channel_count;
        noise *= peak_square(s, factors);
        best_floor = noise < least ? floors[i] : best_floor;
        least = fmin(least, noise);
    }
    if (!is_worthwhile(s, peak_square(s, NULL) / least, PAID_GAIN))
        return;
    const double *peaks = raised_peaks(scratch, s, best_floor, false);
    kr_divide_result(e, layer, peaks);
}

void kr_equalize(kr_calibration *cal)
{
    const kr_plan *plan = &cal->plan;
    kr_equalizer e = {cal, &cal->plan.builder, KR_NEW(cal->arena, bool, cal->node_count)};
    e.b->reason = "even out the channels";
    kr_arena scratch = {cal->arena->ctx};
    for (int n = 0; n < plan->count; n++) {
        const kr_node *node = plan->steps[n].node;
        for (kr_value *y = node->outputs; y < node->outputs + node->output_count; y++)
            if (kr_is_activation(y))
                equalize_read(&e, &scratch, y);
        kr_arena_clear(&scratch);
    }
    for (int n = 0; n < plan->count; n++) {
        if (kr_has_free_weights(&e, plan->steps[n].node))
            equalize_result(&e, &scratch, plan->steps[n].node);
        kr_arena_clear(&scratch);
    }
}
