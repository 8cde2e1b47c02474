/* Running the graph, as it is now, on some of the calibration samples. */
#ifndef KR_PASSES_QUANTIZE_TRIAL_H
#define KR_PASSES_QUANTIZE_TRIAL_H

#include "eval/program.h"
#include "passes/pass.h"

typedef KR_LIST(int) kr_sample_list;

/* Ranges are fitted to some samples, and judged on the others. A lone sample is in both lists. */
typedef struct kr_sample_split {
    kr_sample_list fitted, held_out;
} kr_sample_split;

kr_sample_split kr_split_samples(const kr_compilation *c);

/* At most so many of them, evenly spread. */
kr_sample_list kr_some_samples(kr_arena *arena, kr_sample_list all, int most);

/* A sample in the types that the inputs now have, which a pass may have changed. */
const kr_constant **kr_inputs_for(kr_arena *arena, const kr_module *module,
                                  const kr_samples *samples, int index);

typedef struct kr_run {
    kr_arena *arena;
    const kr_program *program;
    const kr_constant *const *inputs;
    int index; /* in the trial's list */
} kr_run;

/* `perform` and `collect` are as in kr_tasks. */
typedef struct kr_trial {
    const char *purpose; /* for the progress bar; or NULL */
    kr_sample_list samples;
    void *(*perform)(void *argument, kr_run run);
    void (*collect)(void *argument, void *result, int index);
    void *argument;
    int most_at_once;
} kr_trial;

void kr_run_trial(const kr_compilation *c, kr_trial trial);

void kr_tell_progress(const kr_compilation *c, const char *purpose, int done, int total);

/* One index from each of `count` equal stretches of `total`. Its place in the stretch varies, or it
 * might always meet the same channel, or the same kind of sample. */
int64_t kr_stratified_index(int64_t stretch, int64_t count, int64_t total, uint64_t seed);

#endif
