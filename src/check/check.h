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

/* ---- locate.c ---- */

typedef struct kr_verdict {
    int stray;                /* the first output that is beyond the tolerance, or -1 */
    kr_difference difference; /* of that one */
    double worst;             /* the greatest error of a float, as a share of its output's range */
} kr_verdict;

kr_verdict kr_judge_outputs(const kr_module *module, const kr_constant *const *expected,
                            const kr_constant *const *found);

/* For a case from which the `last` outputs differ, as `symptom` says; they are NULL if the graph
 * did not run. Fails with the pass and the node at fault; or if only rounding is, returns the first
 * pass after which it shows. */
const kr_pass *kr_locate_fault(const kr_subject *subject, kr_case c, const kr_constant *const *last,
                               const char *symptom);

#endif
