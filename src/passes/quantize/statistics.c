#include "passes/quantize/statistics.h"

#include "base/vector.h"
#include "passes/quantize/weights.h"
#include "passes/simplify/match.h"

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

static kr_bounds *channels_of(kr_arena *arena, kr_statistics *s, int64_t count)
{
    if (!s->channels)
        s->channels = KR_NEW(arena, kr_bounds, s->channel_count = count);
    return s->channels;
}

/* With the channels last, it goes down the columns of a matrix, a batch of them at once. */
KR_VECTORIZED static void bound_channels(kr_arena *arena, kr_statistics *s, kr_shape shape,
                                         const float *elements)
{
    int64_t width = shape.dims[s->channel_axis], count = kr_static_count(shape);
    int64_t run = kr_static_count(kr_shape_between(shape, s->channel_axis + 1, shape.rank));
    kr_bounds *channels = channels_of(arena, s, width);
    for (int64_t i = 0; run > 1 && i < count / run; i++)
        channels[i % width] = kr_hull(channels[i % width], kr_extremes(elements + i * run, run));
    for (int64_t first = 0; run == 1 && first < width; first += BATCH) {
        float lows[BATCH] = {0}, highs[BATCH] = {0};
        int length = (int)kr_min64(BATCH, width - first);
        for (int64_t row = first; row < count; row += width)
            for (int i = 0; i < length; i++) {
                float x = elements[row + i];
                lows[i] = x < lows[i] ? x : lows[i];
                highs[i] = x > highs[i] ? x : highs[i];
            }
        for (int i = 0; i < length; i++)
            channels[first + i] = kr_hull(channels[first + i], (kr_bounds){lows[i], highs[i]});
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
        bound_channels(arena, s, shape, elements);
}

void kr_merge_statistics(kr_arena *arena, kr_statistics *total, const kr_statistics *part)
{
    widen(total, part->extremes, part->count);
    total->least_row_peak = fmin(total->least_row_peak, part->least_row_peak);
    if (part->histogram && !isnan(total->extremes.low))
        add_histogram(histogram_of(arena, total), part->histogram);
    kr_bounds *channels = part->channels ? channels_of(arena, total, part->channel_count) : NULL;
    if (channels && !total->summed_spans)
        total->summed_spans = KR_NEW(arena, double, part->channel_count);
    for (int64_t i = 0; channels && i < part->channel_count; i++) {
        channels[i] = kr_hull(channels[i], part->channels[i]);
        total->summed_spans[i] += kr_span(part->channels[i]);
    }
    total->samples += part->count > 0;
    total->summed_extremes.low += part->extremes.low;
    total->summed_extremes.high += part->extremes.high;
}

kr_statistics *kr_copy_statistics(kr_arena *arena, const kr_statistics *s)
{
    kr_statistics *copy = KR_COPY(arena, kr_statistics, s, 1);
    if (s->histogram)
        copy->histogram = KR_COPY(arena, kr_histogram, s->histogram, 1);
    if (s->channels) {
        copy->channels = KR_COPY(arena, kr_bounds, s->channels, s->channel_count);
        copy->summed_spans = KR_COPY(arena, double, s->summed_spans, s->channel_count);
    }
    return copy;
}

double kr_tensor_spread(const kr_statistics *s, kr_bounds limits)
{
    kr_bounds average = {s->summed_extremes.low / s->samples, s->summed_extremes.high / s->samples};
    return kr_span(kr_confine(s->extremes, limits)) / kr_span(kr_confine(average, limits));
}

double kr_channel_spread(const kr_statistics *s)
{
    double logs = 0, count = 0;
    for (int64_t i = 0; i < s->channel_count; i++)
        if (s->summed_spans[i] > 0) {
            logs += log(kr_span(s->channels[i]) * s->samples / s->summed_spans[i]);
            count++;
        }
    return count ? exp(logs / count) : 1;
}

kr_statistics *kr_constant_statistics(kr_arena *arena, const kr_value *constant)
{
    kr_statistics *s = KR_NEW(arena, kr_statistics, 1);
    bool is_needed = false;
    KR_FOR_USES (use, constant)
        is_needed |= !kr_is_layer(use->user) || kr_use_index(use) == 0;
    if (is_needed && constant->dtype == KR_F32)
        s->extremes = kr_constant_extremes(arena->ctx, kr_constant_of(constant));
    return s;
}
