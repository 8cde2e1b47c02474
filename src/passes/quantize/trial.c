#include "passes/quantize/trial.h"

#include "base/parallel.h"

/* A ratio from this many samples and elements is within a few tenths of a decibel. */
enum { LEAST_SAMPLES = 16, MOST_SAMPLES = 256, LEAST_ELEMENTS = 16000 };

enum { KEPT_ELEMENTS = 1 << 16 }; /* of one result of one sample */

static int result_count(const kr_trial *trial)
{
    return trial->c->module->main->result->input_count;
}

static int samples_to_measure(const kr_compilation *c)
{
    kr_dim_values *sizes =
        kr_dim_values_nominal(&c->module->ctx->arena, c->module->dims, KR_NOMINAL_SIZE);
    kr_values results = kr_graph_results(c->module->main);
    int64_t wanted = LEAST_SAMPLES;
    for (int i = 0; i < results.count; i++) {
        int64_t samples = LEAST_ELEMENTS;
        for (int axis = 0; axis < kr_rank(results.items[i]); axis++)
            if (axis > 0 || kr_is_static(kr_size(results.items[i], 0))) /* a batch is of 1 */
                samples /= kr_max64(kr_dim_evaluate(sizes, kr_size(results.items[i], axis)), 1);
        wanted = kr_max64(wanted, kr_min64(samples, MOST_SAMPLES));
    }
    return (int)kr_min64(wanted, kr_sample_count(c->samples));
}

kr_trial kr_begin_trial(kr_compilation *c)
{
    int measured = samples_to_measure(c);
    return (kr_trial){c, kr_program_new(c->module), measured,
                      KR_NEW(&c->module->ctx->arena, const kr_constant **, measured)};
}

void kr_tell_progress(const kr_compilation *c, const char *purpose, int done, int total)
{
    if (c->progress.tell && purpose)
        c->progress.tell(c->progress.argument, purpose, done, total);
}

/* One round of runs. */
typedef struct round_of_runs {
    kr_trial *trial;
    const char *purpose;
    int count, spread; /* it takes the first `count` of `spread` evenly spaced samples */
    kr_statistics *const *statistics;
    int watchable; /* values that existed when it began */
    int next_measured;
    kr_deviation *deviations;
} round_of_runs;

typedef struct run {
    const round_of_runs *round;
    kr_arena *arena;
    kr_statistics **statistics;
    const kr_constant **results;
} run;

static int spaced_sample(const kr_trial *trial, int index, int spread)
{
    return (int)((int64_t)index * kr_sample_count(trial->c->samples) / spread);
}

static const kr_constant *see(void *argument, const kr_value *value, kr_shape shape,
                              const void *elements)
{
    run *r = argument;
    const kr_statistics *wanted = r->round->statistics[value->id];
    if (!wanted)
        return NULL;
    if (!r->statistics[value->id]) {
        kr_statistics blank = {wanted->wants_histogram, wanted->wants_row_peaks,
                               wanted->wants_channels, wanted->channel_axis};
        r->statistics[value->id] = KR_COPY(r->arena, kr_statistics, &blank, 1);
    }
    kr_observe(r->arena, r->statistics[value->id], shape, elements);
    return NULL;
}

static void *run_sample(void *argument, kr_arena *arena, int index)
{
    const round_of_runs *round = argument;
    const kr_trial *trial = round->trial;
    run *r = KR_NEW(arena, run, 1);
    *r = (run){round, arena, KR_NEW(arena, kr_statistics *, round->watchable)};
    const kr_constant **inputs =
        kr_load_sample(arena, trial->c->samples, spaced_sample(trial, index, round->spread));
    r->results = kr_program_run(arena, trial->program, inputs,
                                round->statistics ? &(kr_observer){see, r} : NULL);
    return r;
}

static void perform(round_of_runs *round, void (*collect)(void *, void *, int))
{
    const kr_compilation *c = round->trial->c;
    kr_tell_progress(c, round->purpose, 0, round->count);
    kr_program_update(round->trial->program);
    kr_perform_tasks(c->module->ctx, (kr_tasks){round->count, run_sample, collect, round});
}

/* Some elements from all over a result, in float64. The place moves within each stretch, or it
 * might always meet the same channel. */
static const kr_constant *excerpt_of(kr_arena *arena, const kr_constant *result)
{
    int64_t count = kr_static_count(result->shape), stretch = count / (KEPT_ELEMENTS + 1) + 1;
    int64_t kept = count / stretch, size = kr_dtype_size(result->dtype);
    double *elements = KR_NEW(arena, double, kept);
    for (int64_t i = 0; i < kept; i++) {
        int64_t place = i * stretch + (int64_t)(kr_hash_int(0, (uint64_t)i) >> 1) % stretch;
        kr_load_reals(&elements[i], result->dtype, result->bytes + place * size, 1, 1);
    }
    return kr_constant_view(arena, KR_F64, KR_SHAPE(kept), elements, NULL);
}

static void collect_statistics(void *argument, void *result, int index)
{
    round_of_runs *round = argument;
    kr_trial *trial = round->trial;
    const run *r = result;
    kr_arena *arena = &trial->c->module->ctx->arena;
    for (int id = 0; id < round->watchable; id++)
        if (r->statistics[id])
            kr_merge_statistics(arena, round->statistics[id], r->statistics[id], index);

    int next = round->next_measured;
    if (round->count >= trial->measured && next < trial->measured &&
        spaced_sample(trial, next, trial->measured) == spaced_sample(trial, index, round->spread)) {
        trial->references[next] = KR_NEW(arena, const kr_constant *, result_count(trial));
        for (int i = 0; i < result_count(trial); i++)
            trial->references[next][i] = excerpt_of(arena, r->results[i]);
        round->next_measured++;
    }
    kr_tell_progress(trial->c, round->purpose, index + 1, round->count);
}

void kr_survey(kr_trial *trial, const char *purpose, int count, kr_statistics *const *statistics)
{
    int watchable = statistics ? trial->c->module->value_count : 0;
    perform(&(round_of_runs){trial, purpose, count, count, statistics, watchable},
            collect_statistics);
}

static void deviate(kr_deviation *d, const kr_constant *reference, const kr_constant *found)
{
    if (!kr_shape_equal(reference->shape, found->shape)) {
        d->changes_shape = true;
        return;
    }
    const double *wanted = (const double *)reference->bytes, *got = (const double *)found->bytes;
    for (int64_t i = 0; i < reference->shape.dims[0]; i++) {
        if (!isfinite(wanted[i]))
            continue;
        d->signal += wanted[i] * wanted[i];
        d->noise += isnan(got[i]) ? INFINITY : (got[i] - wanted[i]) * (got[i] - wanted[i]);
        d->changed += got[i] != wanted[i];
        d->count++;
    }
}

static void collect_deviations(void *argument, void *result, int index)
{
    const round_of_runs *round = argument;
    const run *r = result;
    kr_arena scratch = {round->trial->c->module->ctx};
    for (int i = 0; i < result_count(round->trial); i++)
        deviate(&round->deviations[i], round->trial->references[index][i],
                excerpt_of(&scratch, r->results[i]));
    kr_arena_clear(&scratch);
    kr_tell_progress(round->trial->c, round->purpose, index + 1, round->count);
}

const kr_deviation *kr_compare(kr_trial *trial, const char *purpose, int count)
{
    round_of_runs round = {trial, purpose, count, trial->measured};
    round.deviations = KR_NEW(&trial->c->module->ctx->arena, kr_deviation, result_count(trial));
    perform(&round, collect_deviations);
    return round.deviations;
}

static double ratio_of(kr_deviation d)
{
    return d.noise > 0 ? 10 * log10(d.signal / d.noise) : INFINITY;
}

static bool is_real(const kr_trial *trial, int result)
{
    return kr_is_float(trial->c->module->main->result->inputs[result]->dtype);
}

double kr_worst_ratio(const kr_trial *trial, const kr_deviation *deviations)
{
    double worst = INFINITY;
    for (int i = 0; i < result_count(trial); i++)
        if (is_real(trial, i))
            worst = fmin(worst, ratio_of(deviations[i]));
    return worst;
}

static kr_accuracy accuracy_of(kr_deviation d, bool of_reals)
{
    if (d.count == 0)
        return (kr_accuracy){of_reals, NAN};
    return (kr_accuracy){of_reals,
                         of_reals ? ratio_of(d) : (double)(d.count - d.changed) / (double)d.count};
}

void kr_report_deviations(const kr_trial *trial, const kr_deviation *deviations)
{
    kr_compilation *c = trial->c;
    for (int i = 0; i < result_count(trial); i++) {
        kr_deviation d = deviations[i];
        kr_accuracy accuracy = accuracy_of(d, is_real(trial, i));
        KR_PUSH(&c->module->ctx->arena, c->findings.accuracy, accuracy);
        kr_text_append(c->report, "snr     %s  ",
                       kr_printable(c->report->arena, c->module->output_names.items[i]));
        if (d.count == 0)
            kr_text_append(c->report, "unknown");
        else if (accuracy.is_real)
            kr_text_append(c->report, "%.1f dB", accuracy.figure);
        else
            kr_text_append(c->report, "%.1f%% equal", 100 * accuracy.figure);
        kr_text_append(c->report, "%s\n",
                       d.changes_shape ? ", leaving out samples on which its size changed" : "");
    }
    kr_text_append(c->report, "        measured on %d of %d samples\n", trial->measured,
                   kr_sample_count(c->samples));
}
