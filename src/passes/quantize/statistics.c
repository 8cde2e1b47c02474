#include "passes/quantize/statistics.h"

#include "base/vector.h"
#include "passes/quantize/weights.h"

enum { DROPPED_BITS = 19, BATCH = 512 };

/* Exporters mask with -10,000 or less, and no score comes near that. */
#define MASK_LEVEL (-5000.0)

KR_INLINE int leading_bits(uint32_t bits)
{
    return (int)((bits & INT32_MAX) >> DROPPED_BITS);
}

double kr_bin_magnitude(const kr_histogram *histogram, int bin)
{
    int leading = histogram->top - (KR_BINS - 1 - bin);
    uint32_t bits = ((uint32_t)leading * 2 + 1) << (DROPPED_BITS - 1);
    return bin > 0 && leading > 0 ? kr_float_from_bits(bits) : 0;
}

static void add_histogram(kr_histogram *total, const kr_histogram *part)
{
    for (int sign = 0; sign < 2; sign++)
        for (int bin = 0; bin < KR_BINS; bin++)
            total->bins[sign][kr_max64(bin - (total->top - part->top), 0)] += part->bins[sign][bin];
}

/* Makes room for the greatest magnitude seen. */
static kr_histogram *histogram_of(kr_arena *arena, kr_statistics *s)
{
    if (!s->histogram)
        s->histogram = KR_NEW(arena, kr_histogram, 1);
    kr_histogram raised = {leading_bits(kr_bits_from_float((float)kr_magnitude(s->extremes)))};
    if (raised.top > s->histogram->top) {
        add_histogram(&raised, s->histogram);
        *s->histogram = raised;
    }
    return s->histogram;
}

KR_VECTORIZED static void count_magnitudes(kr_histogram *histogram, const float *elements,
                                           int64_t count)
{
    int first = histogram->top - (KR_BINS - 1);
    for (int64_t done = 0; done < count; done += BATCH) {
        int places[BATCH], length = (int)kr_min64(BATCH, count - done);
        for (int i = 0; i < length; i++) { /* apart from the counting, so that it vectorises */
            uint32_t bits = kr_bits_from_float(elements[done + i]);
            int bin = leading_bits(bits) - first;
            places[i] = (bin > 0 ? bin : 0) + (int)(bits >> 31) * KR_BINS;
        }
        int64_t *bins = (int64_t *)histogram->bins;
        for (int i = 0; i < length; i++)
            bins[places[i]]++;
    }
}

static void find_row_peaks(kr_statistics *s, const float *elements, int64_t count, int64_t length)
{
    for (const float *row = elements; row < elements + count; row += length) {
        float peak = row[0];
        for (int64_t i = 1; i < length; i++)
            peak = row[i] > peak ? row[i] : peak;
        if (peak > MASK_LEVEL)
            s->least_row_peak = fmin(s->least_row_peak, peak);
    }
}

static void add_channel(kr_channel *total, kr_channel part)
{
    *total = (kr_channel){total->sum + part.sum, total->squares + part.squares,
                          fmax(total->peak, part.peak), fmax(total->half_peak, part.half_peak)};
}

static kr_channel *channels_of(kr_arena *arena, kr_statistics *s, int64_t count)
{
    if (!s->channels)
        s->channels = KR_NEW(arena, kr_channel, s->channel_count = count);
    return s->channels;
}

/* Sums down the columns of a matrix whose rows hold all the channels, a batch of columns at once.
 */
KR_VECTORIZED static void sum_channels(kr_arena *arena, kr_statistics *s, kr_shape shape,
                                       const float *elements)
{
    kr_channel *channels = channels_of(arena, s, shape.dims[s->channel_axis]);
    int64_t width = kr_static_count(kr_shape_between(shape, s->channel_axis, shape.rank));
    int64_t count = kr_static_count(shape), per_channel = width / s->channel_count;
    for (int64_t first = 0; first < width; first += BATCH) {
        float sums[BATCH] = {0}, squares[BATCH] = {0}, peaks[BATCH] = {0};
        int length = (int)kr_min64(BATCH, width - first);
        for (int64_t row = first; row < count; row += width)
            for (int i = 0; i < length; i++) {
                float x = elements[row + i], magnitude = fabsf(x);
                sums[i] += x;
                squares[i] += x * x;
                peaks[i] = magnitude > peaks[i] ? magnitude : peaks[i];
            }
        for (int i = 0; i < length; i++)
            add_channel(&channels[(first + i) / per_channel],
                        (kr_channel){sums[i], squares[i], peaks[i]});
    }
}

static void widen(kr_statistics *s, kr_bounds extremes, int64_t count)
{
    s->extremes = kr_join_extremes(s->extremes, extremes);
    s->count += count;
}

void kr_observe(kr_arena *arena, kr_statistics *s, kr_shape shape, const float *elements)
{
    int64_t count = kr_static_count(shape);
    if (count == 0)
        return;
    widen(s, kr_extremes(elements, count), count);
    if (s->wants_histogram && !isnan(s->extremes.low))
        count_magnitudes(histogram_of(arena, s), elements, count);
    if (s->wants_row_peaks)
        find_row_peaks(s, elements, count, shape.dims[shape.rank - 1]);
    if (s->wants_channels)
        sum_channels(arena, s, shape, elements);
}

void kr_merge_statistics(kr_arena *arena, kr_statistics *total, const kr_statistics *part,
                         int sample)
{
    widen(total, part->extremes, part->count);
    total->least_row_peak = fmin(total->least_row_peak, part->least_row_peak);
    if (part->histogram && !isnan(total->extremes.low))
        add_histogram(histogram_of(arena, total), part->histogram);
    for (int64_t i = 0; i < part->channel_count; i++) {
        kr_channel channel = part->channels[i];
        channel.half_peak = sample % 2 ? 0 : channel.peak;
        add_channel(&channels_of(arena, total, part->channel_count)[i], channel);
    }
}
