/* Room in a range for inputs unlike the samples.
 *
 * A tensor's *spread* is its range over all samples, divided by that of an average one. New inputs
 * may exceed the range by that factor again. The cost of that is measured by clipping the samples
 * at range / spread. The range then grows until it adds as much rounding error as it saves in
 * clipping. A pooled vector, whose rounding is harmless and whose clipping is not, gets several
 * times its range. */
#ifndef KR_PASSES_QUANTIZE_HEADROOM_H
#define KR_PASSES_QUANTIZE_HEADROOM_H

#include "passes/quantize/study.h"

typedef struct kr_tensor_harm {
    double rounding, clipping; /* harm */
} kr_tensor_harm;

typedef struct kr_clipping {
    double spread;
    kr_bounds bounds; /* at which to clip; infinite where the tensor cannot go further */
} kr_clipping;

kr_clipping kr_trial_clipping(const kr_study *s, const kr_value *value, bool equalized);

/* The factor for the range, from 1 up. */
double kr_best_headroom(kr_tensor_harm e, double spread);

double kr_harm_with(kr_tensor_harm e, double spread, double headroom);

#endif
