/* Finding the layers that cost most accuracy, and sparing them. */
#ifndef KR_PASSES_QUANTIZE_PROMOTION_H
#define KR_PASSES_QUANTIZE_PROMOTION_H

#include "passes/quantize/calibration.h"

/* These leave the graph as it is then planned. */

/* Promotes the fewest of the costliest layers that bring each result to --min-snr, or fails.
 * Returns the deviations. */
const kr_deviation *kr_reach_ratio(kr_calibration *cal, kr_trial *trial);

void kr_report_costly_layers(kr_calibration *cal, kr_trial *trial);

#endif
