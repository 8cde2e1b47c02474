/* Numbers that share a scale all get an error in proportion to the greatest of them. So a fold
 * harms a layer if it makes a row of its weights uneven, or the data that it reads. */
#include "passes/simplify/fold_noise.h"

#include <stdlib.h>

#include "passes/quantize/weights.h"
#include "passes/simplify/match.h"

#define MAX_HARM 1.5 /* times a layer's noise, which is 1.8 dB */

/* With a lesser peak, most of a slice's weights are subnormal in float16; or its blocks' scales. */
#define LEAST_HALF_PEAK 0x1p-12
#define LEAST_NIBBLE_PEAK 0x1p-18

#define DEAD_SHARE 0.25 /* of a trained layer's channels may have gains or weights near 0 */

typedef struct numbers {
    int64_t count;
    double *items;
} numbers;

static numbers zeros(kr_arena *arena, int64_t count)
{
    return (numbers){count, KR_NEW(arena, double, count)};
}

static numbers magnitudes_of(kr_arena *arena, const kr_value *factors, int64_t count)
{
    const double *given = kr_constant_reals(arena, kr_constant_of(factors));
    numbers all = zeros(arena, count);
    for (int64_t i = 0; i < count; i++)
        all.items[i] = fabs(given[kr_static_count(factors->shape) == 1 ? 0 : i]);
    return all;
}

static double greatest_of(numbers x)
{
    double greatest = 0;
    for (int64_t i = 0; i < x.count; i++)
        greatest = fmax(greatest, x.items[i]);
    return greatest;
}

static int rising(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median_of(kr_arena *arena, numbers x)
{
    double *sorted = KR_COPY(arena, double, x.items, x.count);
    qsort(sorted, (size_t)x.count, sizeof *sorted, rising);
    return sorted[x.count / 2];
}

static bool is_even(numbers x)
{
    double greatest = greatest_of(x);
    for (int64_t i = 0; i < x.count; i++)
        if (x.items[i] * x.items[i] * MAX_HARM < greatest * greatest)
            return false;
    return true;
}

/* ---- What the weights show ---- */

typedef struct survey {
    numbers row_peaks, row_energies, column_peaks, column_energies;
    const double *factors; /* for each column; or NULL */
} survey;

static void survey_row(void *argument, int64_t index, const float *row, int64_t length)
{
    const survey *s = argument;
    double peak = 0, energy = 0;
    for (int64_t first = 0; first < length; first += s->column_peaks.count) {
        for (int64_t c = 0; c < s->column_peaks.count; c++) {
            double weight = fabsf(row[first + c]) * (s->factors ? s->factors[c] : 1);
            double *column_peak = &s->column_peaks.items[c];
            *column_peak = weight > *column_peak ? weight : *column_peak;
            s->column_energies.items[c] += weight * weight;
            peak = weight > peak ? weight : peak;
            energy += weight * weight;
        }
    }
    s->row_peaks.items[index] = peak;
    s->row_energies.items[index] = energy;
}

/* A row is an output, and a column one of a group's inputs. */
static survey survey_weights(kr_arena *arena, const kr_node *layer, const double *factors)
{
    const kr_constant *rows = kr_weight_rows(arena, layer, kr_constant_of(layer->inputs[1]));
    int64_t outputs = rows->shape.dims[0], inputs = rows->shape.dims[rows->shape.rank - 1];
    survey s = {zeros(arena, outputs), zeros(arena, outputs), zeros(arena, inputs),
                zeros(arena, inputs), factors};
    kr_visit_rows(arena->ctx, rows, survey_row, &s);
    return s;
}

static bool is_rounded(const kr_builder *b, const kr_node *layer)
{
    return b->module->rounding.weights != KR_EXACT_WEIGHTS && layer->inputs[1]->dtype == KR_F32 &&
           !kr_shape_is_empty(layer->inputs[1]->shape);
}

/* ---- The range of float16 ---- */

static bool meets_halves(kr_rounding rounding)
{
    return rounding.weights == KR_HALF_WEIGHTS || rounding.weights == KR_NIBBLE_WEIGHTS;
}

/* Whether the factors, one for all or for each, take no slice above the range, and at most this
 * share of them below it. A slice that is next to nothing already may shrink a little more. */
static bool stays_in_range(kr_rounding rounding, numbers peaks, numbers factors, double share)
{
    double least = rounding.weights == KR_HALF_WEIGHTS ? LEAST_HALF_PEAK : LEAST_NIBBLE_PEAK;
    double negligible = greatest_of(peaks) / 256;
    int64_t faint = 0;
    for (int64_t i = 0; i < peaks.count; i++) {
        double before = peaks.items[i], after = before * factors.items[i % factors.count];
        if (after > fmax(before, kr_greatest_finite(KR_F16)))
            return false;
        faint += after > 0 && after < fmin(before / (before < negligible ? 8 : 2), least);
    }
    return (double)faint <= share * (double)peaks.count;
}

/* For the slices across the factors, which meet them all. */
static numbers usual_of(kr_arena *arena, numbers factors)
{
    numbers one = zeros(arena, 1);
    one.items[0] = median_of(arena, factors);
    return one;
}

/* ---- Factors on the inputs ---- */

typedef struct noise {
    double of_weights, of_data;
} noise;

/* In the sum of a layer's squared outputs, in units that only compare. A row of data is taken to
 * peak at three deviations, or at two of its loudest channel. */
static noise noise_of(kr_rounding rounding, survey weights, numbers data_powers)
{
    double steps = 0, energy = 0, power = 0, greatest = greatest_of(weights.row_peaks);
    for (int64_t i = 0; i < weights.row_peaks.count; i++) {
        double peak = rounding.per_tensor ? greatest : weights.row_peaks.items[i];
        steps += peak * peak;
        energy += weights.row_energies.items[i];
    }
    for (int64_t c = 0; c < data_powers.count; c++)
        power += data_powers.items[c];
    double data_peak = fmax(9 * power / (double)data_powers.count, 4 * greatest_of(data_powers));
    return (noise){steps * power, energy * data_peak};
}

/* A fold does most harm if the factors are there to make the data even, as a feature scaler's are.
 * If they make it uneven instead, folding them is at least as good as it is in that case. */
static bool keeps_noise(kr_arena *arena, kr_rounding rounding, const kr_node *layer,
                        numbers factors)
{
    numbers even = zeros(arena, factors.count), unscaled = zeros(arena, factors.count);
    for (int64_t c = 0; c < factors.count; c++) {
        even.items[c] = 1;
        unscaled.items[c] = 1 / (factors.items[c] * factors.items[c]);
    }
    noise before = noise_of(rounding, survey_weights(arena, layer, NULL), even);
    noise after = noise_of(rounding, survey_weights(arena, layer, factors.items), unscaled);
    double taps = (double)kr_static_count(layer->inputs[1]->shape) /
                  (double)(factors.count * kr_size(layer->inputs[2], 0));
    return after.of_weights <= MAX_HARM * before.of_weights &&
           taps * after.of_weights + after.of_data <=
               MAX_HARM * (taps * before.of_weights + before.of_data);
}

bool kr_may_scale_inputs(kr_builder *b, const kr_node *layer, const kr_value *factors)
{
    if (!is_rounded(b, layer))
        return true;
    kr_rounding rounding = b->module->rounding;
    kr_arena scratch = {b->ctx};
    numbers sizes =
        magnitudes_of(&scratch, factors, kr_size(layer->inputs[1], kr_weights_in_axis(layer)));
    bool may = rounding.weights == KR_HALF_WEIGHTS || is_even(sizes) ||
               keeps_noise(&scratch, rounding, layer, sizes);
    if (may && meets_halves(rounding)) {
        survey weights = survey_weights(&scratch, layer, NULL);
        may = stays_in_range(rounding, weights.column_peaks, sizes, 0) &&
              stays_in_range(rounding, weights.row_peaks, usual_of(&scratch, sizes), DEAD_SHARE);
    }
    kr_arena_clear(&scratch);
    return may;
}

kr_value *kr_undone_factors(kr_builder *b, const kr_value *data, const kr_value *factors)
{
    enum { LEAST_BITS = 2 };
    int64_t count = kr_static_count(factors->shape);
    if (count < 2 || !is_rounded(b, data->uses->user))
        return NULL;
    kr_arena scratch = {b->ctx};
    numbers sizes = magnitudes_of(&scratch, factors, count), energies = zeros(&scratch, count);
    KR_FOR_USES (use, data) {
        numbers own = survey_weights(&scratch, use->user, NULL).column_energies;
        for (int64_t c = 0; c < count; c++)
            energies.items[c] += own.items[c];
    }
    double usual_size = median_of(&scratch, sizes), usual_energy = median_of(&scratch, energies);
    numbers parts = zeros(&scratch, count);
    bool is_worthwhile = false;
    for (int64_t c = 0; c < count; c++) {
        double excess = log2(sizes.items[c] / usual_size);
        double lack = log2(usual_energy / energies.items[c]) / 2;
        bool is_undone = isfinite(excess * lack) && excess * lack > 0;
        double bits = is_undone ? trunc(fabs(excess) < fabs(lack) ? excess : lack) : 0;
        parts.items[c] = exp2(bits);
        is_worthwhile |= fabs(bits) >= LEAST_BITS;
    }
    kr_value *undone = is_worthwhile ? kr_reals(b, KR_F32, factors->shape, parts.items) : NULL;
    kr_arena_clear(&scratch);
    return undone;
}

/* ---- Factors on the outputs ---- */

/* The noise in the outputs, each measured as it was before its factor, if outputs that are a
 * multiple of `scale_count` apart share a scale. */
static double shared_noise(kr_arena *arena, numbers peaks, const double *factors,
                           int64_t scale_count)
{
    numbers steps = zeros(arena, scale_count);
    double total = 0;
    for (int64_t i = 0; i < peaks.count; i++) {
        double *step = &steps.items[i % scale_count];
        *step = fmax(*step, peaks.items[i] * (factors ? factors[i] : 1));
    }
    for (int64_t i = 0; i < peaks.count; i++)
        if (!factors || factors[i] > 0)
            total += pow(steps.items[i % scale_count] / (factors ? factors[i] : 1), 2);
    return total;
}

static bool stays_even(kr_arena *arena, numbers peaks, numbers factors, int64_t scale_count)
{
    return shared_noise(arena, peaks, factors.items, scale_count) <=
           MAX_HARM * shared_noise(arena, peaks, NULL, scale_count);
}

static int64_t count_scales(kr_rounding rounding, const kr_node *layer)
{
    if (rounding.weights != KR_HALF_WEIGHTS && rounding.per_tensor)
        return 1;
    return rounding.weights != KR_HALF_WEIGHTS && rounding.groups_share_scales
               ? kr_size(layer->inputs[1], kr_weights_out_axis(layer))
               : kr_size(layer->inputs[2], 0);
}

static bool reaches_norm(const kr_value *value, int *budget)
{
    KR_FOR_USES (use, value) {
        const kr_node *user = use->user;
        if (user->op == KR_OP_NORMALIZE || user->op == KR_OP_SQRT || user->op == KR_OP_RSQRT ||
            (user->output_count && !kr_is_layer(user) && --*budget >= 0 &&
             reaches_norm(user->outputs, budget)))
            return true;
    }
    return false;
}

/* At once, but for a shift and a change of layout. */
static bool is_returned(const kr_value *value)
{
    enum { MOST_STEPS = 4 };
    for (int i = 0; i < MOST_STEPS && value->use_count == 1; i++) {
        const kr_node *user = value->uses->user;
        if (user->op == KR_OP_RETURN)
            return true;
        bool is_affine =
            (user->op == KR_OP_MUL || user->op == KR_OP_ADD) && kr_constant_of(user->inputs[1]);
        if (!is_affine && user->op != KR_OP_RESHAPE && user->op != KR_OP_TRANSPOSE)
            return false;
        value = user->outputs;
    }
    return false;
}

bool kr_may_scale_outputs(kr_builder *b, const kr_node *layer, const kr_value *factors)
{
    kr_rounding rounding = b->module->rounding;
    if (!is_rounded(b, layer))
        return true;
    int64_t outputs = kr_size(layer->inputs[2], 0), scale_count = count_scales(rounding, layer);

    /* On the way to a norm or a float output the product would stay float. On the way to a layer
     * it is rounded anyway, and folding saves the rounding before it. */
    bool rounds_product = rounding.is_calibrated && !rounding.is_integer_only &&
                          kr_static_count(factors->shape) > 1 &&
                          (reaches_norm(layer->outputs, &(int){32}) ||
                           (!rounding.gives_codes && is_returned(layer->outputs)));
    if (scale_count == outputs && !meets_halves(rounding) && !rounds_product)
        return true;
    kr_arena scratch = {b->ctx};
    numbers sizes = magnitudes_of(&scratch, factors, outputs);
    survey weights = survey_weights(&scratch, layer, NULL);
    numbers deviations = zeros(&scratch, outputs), usual = usual_of(&scratch, sizes);
    for (int64_t i = 0; i < outputs; i++)
        deviations.items[i] = sqrt(weights.row_energies.items[i]);
    bool may = stays_even(&scratch, weights.row_peaks, sizes, scale_count) &&
               (!rounds_product || stays_even(&scratch, deviations, sizes, 1)) &&
               (!meets_halves(rounding) ||
                (stays_in_range(rounding, weights.row_peaks, sizes, DEAD_SHARE) &&
                 stays_in_range(rounding, weights.column_peaks, usual, DEAD_SHARE)));
    kr_arena_clear(&scratch);
    return may;
}

/* ---- Layers side by side ---- */

static bool are_alike(double a, double b)
{
    return is_even((numbers){2, (double[]){a, b}});
}

/* An activation cuts the range that a result needs. */
static bool have_like_users(const kr_value *first, const kr_value *second)
{
    return first->use_count == 1 && second->use_count == 1 &&
           first->uses->user->op == second->uses->user->op;
}

bool kr_may_join_layers(kr_builder *b, const kr_node *first, const kr_node *second)
{
    kr_rounding rounding = b->module->rounding;
    if (!is_rounded(b, first) || !is_rounded(b, second) || rounding.weights == KR_HALF_WEIGHTS)
        return true;
    if (rounding.weights == KR_NIBBLE_WEIGHTS) /* a layer of very few outputs keeps eight bits */
        return false;
    if (!rounding.per_tensor && !rounding.is_calibrated)
        return true;
    kr_arena scratch = {b->ctx};
    const kr_node *layers[] = {first, second};
    double peaks[2], norms[2], biases[2];
    for (int i = 0; i < 2; i++) {
        survey s = survey_weights(&scratch, layers[i], NULL);
        peaks[i] = greatest_of(s.row_peaks);
        norms[i] = sqrt(greatest_of(s.row_energies));
        biases[i] =
            kr_magnitude(kr_constant_extremes(b->ctx, kr_constant_of(layers[i]->inputs[2])));
    }
    kr_arena_clear(&scratch);
    if (rounding.per_tensor && !are_alike(peaks[0], peaks[1]))
        return false;
    return !rounding.is_calibrated || (are_alike(norms[0], norms[1]) &&
                                       are_alike(norms[0] + biases[0], norms[1] + biases[1]) &&
                                       have_like_users(first->outputs, second->outputs));
}
