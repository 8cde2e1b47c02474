/* How far two modules that should compute the same are apart, on the same inputs. */
#ifndef KR_CHECK_COMPARE_H
#define KR_CHECK_COMPARE_H

#include "eval/program.h"
#include "ir/label.h"

/* Of one tensor, over all the inputs tried. Where the source has NaN, nothing is compared. */
typedef struct kr_difference {
    const char *name;
    const kr_origin *origin; /* that computes it; or NULL */
    kr_dtype dtype;          /* in the source */
    bool changes_shape;      /* on some input, whose elements are then left out */
    int64_t count, unequal;  /* of the elements compared */
    double largest_error;    /* infinite if only one side is finite */
    double peak;             /* the greatest finite magnitude in the source */

    /* Sums of x * x, y * y, x * y and (x - y) * (x - y), where the source is finite. */
    double signal, energy, product, noise;
} kr_difference;

typedef KR_LIST(kr_difference) kr_differences;

typedef struct kr_comparison {
    kr_differences outputs;
    kr_differences tensors; /* those of the source that the passes left, in the source's order */
    const char *inputs;     /* in words, such as "2 seeded inputs" */
} kr_comparison;

/* ---- Numbers (difference.c) ---- */

/* Both are row-major views. */
void kr_add_difference(kr_difference *d, const kr_constant *expected, const kr_constant *found);

double kr_cosine(const kr_difference *d);
double kr_decibels(const kr_difference *d); /* of signal to noise; infinite if there is no noise */

/* From the least finite element of a row-major view to the greatest; or if they are one, from 0. */
double kr_spread(const kr_constant *c);

/* For example: off by up to 0.03, where values reach 4.2 */
const char *kr_difference_text(kr_arena *arena, const kr_difference *d);

/* ---- Running (run.c) ---- */

/* As kr_evaluate, but it takes and gives the source's reals where the module has codes, and casts
 * inputs that the module has narrowed. If the module fails or loops too long, it returns NULL and
 * leaves the context's error set. */
const kr_constant **kr_try_as_source(kr_arena *arena, kr_module *module,
                                     const kr_constant *const *inputs, kr_observer observer);

/* ---- Labelled tensors (snapshot.c) ---- */

/* What they held in one run. */
typedef struct kr_snapshot {
    kr_arena *arena;
    const kr_constant *const *inputs, *const *outputs;
    struct kr_kept_tensor *tensors; /* by label index */
    int64_t size;
} kr_snapshot;

/* Given an `other` module whose labels are numbered alike, it keeps only what both have. */
kr_snapshot *kr_take_snapshot(kr_arena *arena, kr_module *module, const kr_constant *const *inputs,
                              kr_module *other);

/* Runs a module whose labels are numbered alike, and adds to the differences, which are by label
 * index. With `isolates`, each tensor is set right once it is compared, so that a difference
 * counts only where it arises. Returns as kr_try_as_source. */
const kr_constant **kr_compare_with_snapshot(const kr_snapshot *snapshot, kr_module *module,
                                             kr_difference *differences, bool isolates);

#endif
