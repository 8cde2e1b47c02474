/* Running the graph on the calibration samples: to gather statistics while it is float, and then to
 * compare each quantized form of it with that. */
#ifndef KR_PASSES_QUANTIZE_TRIAL_H
#define KR_PASSES_QUANTIZE_TRIAL_H

#include "eval/program.h"
#include "passes/pass.h"
#include "passes/quantize/statistics.h"

typedef struct kr_trial {
    kr_compilation *c;
    kr_program *program;
    int measured;                    /* how many samples serve for comparing */
    const kr_constant ***references; /* for each of those, some of each float result */
} kr_trial;

/* How far one result is from the float graph's. */
typedef struct kr_deviation {
    double signal, noise;   /* sums of squares */
    int64_t count, changed; /* elements */
    bool changes_shape;
} kr_deviation;

kr_trial kr_begin_trial(kr_compilation *c);

/* Runs the graph on `count` samples, evenly spread, and adds to the statistics, which are by value
 * id and NULL where none are wanted. Results are kept for comparing if their samples are among the
 * measured ones, which a count of all, or of just as many, ensures. */
void kr_survey(kr_trial *trial, const char *purpose, int count, kr_statistics *const *statistics);

/* Runs the graph as it is now on the first `count` measured samples. Returns a deviation for each
 * result. */
const kr_deviation *kr_compare(kr_trial *trial, const char *purpose, int count);

/* The signal-to-noise ratio, in decibels, of the worst float result. */
double kr_worst_ratio(const kr_trial *trial, const kr_deviation *deviations);

void kr_report_deviations(const kr_trial *trial, const kr_deviation *deviations);

void kr_tell_progress(const kr_compilation *c, const char *purpose, int done, int total);

#endif
