/* Checking a compilation against the model as it was imported. */
#ifndef KR_CHECK_CHECK_H
#define KR_CHECK_CHECK_H

#include "check/cases.h"
#include "check/compare.h"
#include "passes/pass.h"

typedef struct kr_subject {
    const kr_compilation *compiled;  /* without problems */
    const kr_constant *const *feeds; /* by input; NULL where there is none */

    /* Passes edit a module in place, so earlier forms of it are made anew. */
    kr_module *(*import)(void *argument);
    void *argument;
} kr_subject;

/* ---- check.c ---- */

/* Fails if the passes have changed what the model computes. Else it adds to the report. */
void kr_check(const kr_subject *subject, kr_text *report);

kr_comparison kr_compare_tensors(const kr_subject *subject);

/* ---- replay.c ---- */

typedef struct kr_replay {
    kr_compilation c;
    kr_passes passes; /* that are yet to run, of those that the subject ran before it quantized */
} kr_replay;

/* Imports the model again, and makes the changes of meaning that the user asked for. */
kr_replay kr_start_replay(const kr_subject *subject);
void kr_replay_passes(kr_replay *replay, int count);

/* The first pass that quantized; or NULL. */
const kr_pass *kr_first_lossy_pass(const kr_compilation *compiled);

/* ---- feeds.c ---- */

/* Gives the feeds the types and axis orders of the inputs of a replay that has just started. */
const kr_constant **kr_fit_feeds(const kr_compilation *c, const kr_constant *const *feeds);

/* ---- judge.c ---- */

typedef struct kr_verdict {
    const char *symptom; /* the first thing that is beyond the tolerance, in words; or NULL */
    enum { KR_SHOWS_NOWHERE, KR_SHOWS_WITHIN, KR_SHOWS_IN_OUTPUT, KR_DOES_NOT_RUN } extent;
    double worst;     /* the greatest error of a float output, as a share of its range */
    int tensor_count; /* of the labelled tensors that were compared */
} kr_verdict;

kr_verdict kr_judge_outputs(const kr_module *module, const kr_constant *const *expected,
                            const kr_constant *const *found);

/* Runs the module, and judges its outputs and then its labelled tensors. */
kr_verdict kr_judge(kr_arena *scratch, const kr_snapshot *expected, kr_module *module);

/* Whether floats differ by at most this share of their peak, and other types not at all. */
bool kr_agrees(const kr_difference *d, double tolerance);

/* A few roundings, if the type is coarser than float32; else 0. */
double kr_coarse_rounding(kr_dtype dtype);

/* ---- locate.c ---- */

/* For inputs on which `last`, the subject before it quantized, shows the symptom. Fails with the
 * pass and the node at fault, and returns only if rounding is. */
void kr_locate_fault(const kr_subject *subject, kr_module *last, const kr_constant *const *inputs,
                     const char *symptom);

/* ---- losses.c ---- */

/* Reports what quantizing cost. Fails if a float output has less than `least` dB. */
void kr_judge_losses(const kr_compilation *compiled, const kr_comparison *found, double least,
                     kr_text *report);

#endif
