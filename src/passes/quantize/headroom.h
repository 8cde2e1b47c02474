/* Room in a range for inputs unlike the samples.
 *
 * A tensor's *spread* is how far its loudest sample exceeds an average one. New inputs may exceed
 * the loudest by as much again. What that would cost is measured by clipping the samples at their
 * range over the spread; and the range then grows until rounding costs as much as it saves. A
 * pooled vector, whose rounding is harmless and whose clipping is not, gets several times its
 * range. */
#ifndef KR_PASSES_QUANTIZE_HEADROOM_H
#define KR_PASSES_QUANTIZE_HEADROOM_H

#include "passes/quantize/study.h"

typedef struct kr_exposure {
    double rounding, clipping; /* harm */
} kr_exposure;

typedef struct kr_strain {
    double spread;
    kr_bounds bounds; /* at which to clip; infinite where the tensor cannot go further */
} kr_strain;

kr_strain kr_strain_of(const kr_study *s, const kr_value *value, bool equalized);

/* The factor for the range, from 1 up. */
double kr_best_headroom(kr_exposure e, double spread);

double kr_harm_with(kr_exposure e, double spread, double headroom);

#endif
