#include "passes/decoder/byte_cache.h"

#include <math.h>

#include "passes/simplify/match.h"

enum { MAX_DEPTH = 6 };

/* Other text goes somewhat further than the samples did. */
#define HEADROOM 1.25

/* A channel that the samples left at 0 still needs a step. */
#define LEAST_PEAK 1e-6

/* A rotary embedding turns each channel with one at some distance, which shows in how it cuts up
 * the keys. Marks each distance that may be one. */
static void find_distances(const kr_value *x, int depth, bool *is_distance, int64_t width)
{
    const kr_node *node = x->node;
    if (depth == MAX_DEPTH || kr_rank(x) < 4 || !kr_op_is(node->op, KR_ELEMENTWISE | KR_MOVES_DATA))
        return;
    if (node->op == KR_OP_SLICE) {
        int last = kr_rank(x) - 1;
        kr_dim start = node->attrs.slice.start.dims[last];
        bool is_second =
            start == kr_size(x, last) || (start == 1 && node->attrs.slice.step.dims[last] == 2);
        if (is_second && kr_is_static(start) && start < width)
            is_distance[start] = true;
    }
    for (int i = 0; i < node->input_count; i++)
        find_distances(node->inputs[i], depth + 1, is_distance, width);
}

/* Samples are short, and later positions turn a channel into its partner. Without a known partner,
 * any channel of the head may be it. */
static double reach_of(const float *peaks, int64_t channel, const bool *is_distance, int64_t width)
{
    double partner = -1, greatest = 0;
    for (int64_t distance = 0; distance < width; distance++) {
        greatest = fmax(greatest, peaks[distance]);
        if (distance == 0 || !is_distance[distance])
            continue;
        int64_t other = channel / distance % 2 ? channel - distance : channel + distance;
        partner = fmax(partner, other < width ? peaks[other] : 0);
    }
    double own = peaks[channel];
    partner = partner < 0 ? greatest : partner;
    return fmax(hypot(own, partner), HEADROOM * fmax(own, partner));
}

kr_cache_steps kr_choose_cache_steps(kr_builder *b, const kr_decoder_layer *layer,
                                     kr_cache_peaks peaks)
{
    int64_t heads = kr_size(layer->keys.fresh, KR_HEAD_AXIS);
    int64_t width = kr_size(layer->keys.fresh, KR_WIDTH_AXIS);
    bool *is_distance = KR_NEW(b->arena, bool, width);
    find_distances(layer->keys.fresh, 0, is_distance, width);
    double *keys = KR_NEW(b->arena, double, heads *width), values = LEAST_PEAK;
    for (int64_t i = 0; i < heads * width; i++)
        keys[i] = fmax(reach_of(peaks.keys + i / width * width, i % width, is_distance, width),
                       LEAST_PEAK) /
                  INT8_MAX;
    for (int64_t i = 0; i < heads * kr_size(layer->values.fresh, KR_WIDTH_AXIS); i++)
        values = fmax(values, peaks.values[i]);
    return (kr_cache_steps){keys, HEADROOM * values / INT8_MAX};
}
