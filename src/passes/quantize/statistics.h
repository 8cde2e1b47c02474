/* What calibration learns of a tensor, in memory that does not grow with the samples. */
#ifndef KR_PASSES_QUANTIZE_STATISTICS_H
#define KR_PASSES_QUANTIZE_STATISTICS_H

#include "ir/encoding.h"

/* Magnitudes are counted by their exponent and first four bits of fraction, over the 16 octaves
 * below the greatest. That needs no range beforehand, so one pass is enough, and two histograms add
 * exactly. The first bin takes all that is smaller. */
enum { KR_BINS = 256 };

typedef struct kr_histogram {
    int top;                  /* the leading bits of the magnitudes in the last bin */
    int64_t bins[2][KR_BINS]; /* positive, negative */
} kr_histogram;

typedef struct kr_statistics {
    /* What to gather, besides the extremes: */
    bool wants_histogram, wants_row_peaks, wants_channels;
    int channel_axis;

    int64_t count;         /* of elements seen */
    kr_bounds extremes;    /* as kr_extremes gives them */
    double least_row_peak; /* along the last axis, of the rows that no mask shuts; at most 0 */
    kr_histogram *histogram;
    int64_t channel_count;
    kr_bounds *channels; /* the extremes of each */

    /* Of merged statistics, the sums over the samples: */
    int samples;
    kr_bounds summed_extremes;
    double *summed_spans; /* of each channel */

    double headroom; /* a factor for the range that these call for; or 0 */
} kr_statistics;

/* Those of a constant. They are left blank for a layer's weights, which need none. */
kr_statistics *kr_constant_statistics(kr_arena *arena, const kr_value *constant);

kr_statistics *kr_copy_statistics(kr_arena *arena, const kr_statistics *s);

void kr_observe(kr_arena *arena, kr_statistics *s, kr_shape shape, const float *elements);
void kr_merge_statistics(kr_arena *arena, kr_statistics *total, const kr_statistics *part);

/* How many times the extremes span those of an average sample: within limits, or as the geometric
 * mean over the channels. */
double kr_tensor_spread(const kr_statistics *s, kr_bounds limits);
double kr_channel_spread(const kr_statistics *s);

/* The middle of the magnitudes in a bin. */
double kr_bin_magnitude(const kr_histogram *histogram, int bin);

#endif
