/* Finding the lowest price of harm whose recipe reaches the floor.
 *
 * Predicted harm assumes small, independent errors, so each recipe is also run. The gap between
 * the measurement and the prediction then corrects the next guess. */
#include "passes/quantize/study.h"

/* Prices are on a geometric ladder, from where speed is all that counts to where nothing is
 * rounded. */
enum { RUNGS_PER_OCTAVE = 8, TOP_RUNG = 80 * RUNGS_PER_OCTAVE };
#define LEAST_PRICE 0x1p-12

enum { MOST_TRIALS = 8 };

/* Another trial is not worth its time unless it may save this share of the latency. */
#define LEAST_SAVING 0.005

/* A margin above the floor may cost these shares, if it divides the harm by so much. */
#define MARGIN_LATENCY 0.03
#define MARGIN_SIZE 0.05
#define MARGIN_GAIN 1.25

static kr_choice choice_at(const kr_study *s, kr_arena *arena, int rung)
{
    return kr_choice_at(s, arena, LEAST_PRICE * exp2((double)rung / RUNGS_PER_OCTAVE));
}

/* The lowest rung after `low` whose harm is predicted to be at most this; or else `high`. */
static int first_rung_within(const kr_study *s, int low, int high, double harm)
{
    kr_arena scratch = {s->arena->ctx};
    while (high - low > 1) {
        int middle = (low + high) / 2;
        *(choice_at(s, &scratch, middle).harm <= harm ? &high : &low) = middle;
        kr_arena_clear(&scratch);
    }
    return high;
}

static kr_outcome try_choice(kr_study *s, kr_choice choice, int rung)
{
    kr_measurement m = kr_measure_recipe(s, choice.recipe, "measuring", INT32_MAX, true);
    return (kr_outcome){choice, rung, m};
}

kr_outcome kr_search(kr_study *s, kr_choice first, int rung)
{
    double floor = kr_floor_of(s->base.options);
    kr_outcome last = try_choice(s, first, rung), best = last;
    double ratio = kr_worst_ratio(last.measurement);
    if (ratio >= floor)
        return best;

    int low = rung, high = TOP_RUNG;
    double failed_harm = INFINITY, caution = 0.1; /* in decibels */
    bool has_passed = false;
    for (int trial = 1; trial <= MOST_TRIALS && low < high; trial++) {
        /* Beyond small errors, the measurement says little about the forecast. */
        double correction =
            ratio < floor - 10 && trial == 1 ? 0 : fmin(ratio + 10 * log10(last.choice.harm), 6);
        double harm = fmin(pow(10, (correction - floor - caution) / 10), failed_harm * 0.95);
        rung = trial == MOST_TRIALS ? high : first_rung_within(s, low, high, harm);
        kr_choice choice = choice_at(s, s->arena, rung);
        if (has_passed && choice.latency > best.choice.latency * (1 - LEAST_SAVING))
            break;
        last = try_choice(s, choice, rung);
        ratio = kr_worst_ratio(last.measurement);
        if (ratio >= floor || (rung == TOP_RUNG && ratio > kr_worst_ratio(best.measurement)))
            best = last;
        has_passed |= ratio >= floor;
        *(ratio >= floor ? &high : &low) = rung;
        failed_harm = ratio >= floor ? failed_harm : choice.harm;
        caution = has_passed ? 0.1 : 2.5 * caution;
    }
    return best;
}

kr_outcome kr_widen_margin(kr_study *s, kr_outcome found)
{
    const kr_quantize_options *options = s->base.options;
    if (found.rung < 0 && (kr_is_calibrated(options->scheme) || options->min_snr < 0))
        return found;
    kr_arena scratch = {s->arena->ctx};
    int low = found.rung, high = TOP_RUNG + 1;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        kr_choice tried = choice_at(s, &scratch, middle);
        bool is_cheap = tried.latency <= found.choice.latency * (1 + MARGIN_LATENCY) &&
                        tried.size <= found.choice.size * (1 + MARGIN_SIZE);
        *(is_cheap ? &low : &high) = middle;
        kr_arena_clear(&scratch);
    }
    kr_choice choice = low < 0 ? found.choice : choice_at(s, s->arena, low);
    if (choice.harm * MARGIN_GAIN > found.choice.harm)
        return found;
    kr_outcome wider = try_choice(s, choice, low);
    return kr_worst_ratio(wider.measurement) > kr_worst_ratio(found.measurement) ? wider : found;
}
