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

typedef struct kr_channel {
    double sum, squares, peak;
    double half_peak; /* over every other sample, to show how well such a peak foretells others */
} kr_channel;

typedef struct kr_statistics {
    /* What to gather, besides the extremes: */
    bool wants_histogram, wants_row_peaks, wants_channels;
    int channel_axis;

    int64_t count;         /* of elements seen */
    kr_bounds extremes;    /* as kr_extremes gives them */
    double least_row_peak; /* along the last axis, of the rows that no mask shuts; at most 0 */
    kr_histogram *histogram;
    int64_t channel_count;
    kr_channel *channels;
} kr_statistics;

void kr_observe(kr_arena *arena, kr_statistics *s, kr_shape shape, const float *elements);
void kr_merge_statistics(kr_arena *arena, kr_statistics *total, const kr_statistics *part,
                         int sample);

/* The middle of the magnitudes in a bin. */
double kr_bin_magnitude(const kr_histogram *histogram, int bin);

static inline double kr_channel_mean(const kr_statistics *s, int64_t channel)
{
    return s->channels[channel].sum * (double)s->channel_count / (double)s->count;
}

static inline double kr_channel_power(const kr_statistics *s, int64_t channel)
{
    return s->channels[channel].squares * (double)s->channel_count / (double)s->count;
}

#endif
