/* Where, and how, a quantized graph is compared with the float one.
 *
 * A *gauge* measures the signal-to-noise ratio (SQNR) of a tensor. There is one on each output, and
 * on each float tensor from which the model *decides* something: an index, a mask or a count. If
 * TopK or NMS picked another element, unrelated numbers would be compared from there on. So the
 * quantized graph can be forced to follow the float graph's decisions.
 *
 * A gauge has a *part* for each band of magnitudes that it joins, such as boxes and scores. */
#ifndef KR_PASSES_QUANTIZE_GAUGES_H
#define KR_PASSES_QUANTIZE_GAUGES_H

#include "passes/quantize/parts.h"
#include "passes/quantize/trial.h"

/* How far one part is from the float graph's. */
typedef struct kr_error_sums {
    double signal, noise;   /* sums of squares; the noise is then raised by its standard error */
    double noise_squares;   /* the sum of the squares of each sample's noise */
    double peak;            /* in the float graph */
    int64_t count, changed; /* elements */
} kr_error_sums;

typedef struct kr_gauge {
    const kr_node *reader;
    int operand;
    bool is_real;
    double powers[KR_BANDS]; /* the mean square of each part, in the float graph */
} kr_gauge;

typedef struct kr_reference kr_reference;

typedef struct kr_gauges {
    kr_compilation *c;
    kr_sample_list samples;
    KR_LIST(kr_gauge) all; /* the outputs come first */
    kr_parts parts;
    int decision_count, value_count;
    int *decisions;           /* by value id: 1 + its number, or 0 */
    kr_reference *references; /* by sample; blank for those that are not listed */
} kr_gauges;

typedef struct kr_gauge_reading {
    kr_error_sums parts[KR_BANDS];
    bool changes_shape;
} kr_gauge_reading;

typedef struct kr_measurement {
    const kr_gauges *gauges;
    int samples;
    kr_gauge_reading *readings;
} kr_measurement;

/* Runs the float graph on the samples, and keeps enough of what it gives. */
kr_gauges *kr_set_gauges(kr_compilation *c, kr_sample_list samples, kr_parts parts);

/* Runs the graph as it is now on at most so many of those samples. */
kr_measurement kr_measure(const kr_gauges *g, const char *purpose, int most,
                          bool follows_decisions);

/* ---- Reading a measurement (ratios.c) ---- */

/* The signal-to-noise ratio, in decibels, of the worst real part. */
double kr_worst_ratio(kr_measurement m);

/* Names that part, as in: the output "y". */
const char *kr_worst_place(kr_arena *arena, kr_measurement m);

/* In `own` the graph made its own decisions, and in `forced` it followed the float graph's. */
void kr_report_ratios(kr_measurement own, kr_measurement forced);

#endif
