/* How far two modules that should compute the same are apart, on the same inputs. */
#ifndef KR_CHECK_COMPARE_H
#define KR_CHECK_COMPARE_H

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

    /* Sums of x * x, y * y, x * y and (x - y) * (x - y), where both are finite. */
    double signal, energy, product, noise;
} kr_difference;

double kr_cosine(const kr_difference *d);
double kr_decibels(const kr_difference *d); /* of signal to noise; infinite if there is no noise */

typedef KR_LIST(kr_difference) kr_differences;

typedef struct kr_comparison {
    kr_differences outputs;
    kr_differences tensors; /* those of the source that the passes left, in the source's order */
    const char *inputs;     /* in words, such as "2 seeded inputs" */
} kr_comparison;

#endif
