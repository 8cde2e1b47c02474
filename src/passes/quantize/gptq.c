#include "passes/quantize/gptq.h"

#include <stdlib.h>

#include "base/vector.h"
#include "eval/kernel.h"
#include "ir/encoding.h"

static int by_falling_variance(const void *left, const void *right)
{
    const kr_ranked *a = left, *b = right;
    return a->variance != b->variance ? (a->variance > b->variance ? -1 : 1)
                                      : (a->index < b->index ? -1 : 1);
}

void kr_sort_ranked(kr_ranked *items, int64_t count)
{
    qsort(items, (size_t)count, sizeof *items, by_falling_variance);
}

/* Eliminates the rows from `first` up to `end` from one another. `kept` gets each of them, negated,
 * as it was before its division by the pivot. */
KR_VECTORIZED static void eliminate(float *h, int64_t side, int64_t first, int64_t end, float least,
                                    float *restrict kept)
{
    for (int64_t k = end - 1; k >= first; k--) {
        float *row = h + k * side, *negated = kept + (k - first) * side;
        float pivot = row[k] = fmaxf(row[k], least);
        for (int64_t i = 0; i < k; i++) {
            negated[i] = -row[i];
            row[i] /= pivot;
        }
        for (int64_t i = first; i < k; i++) {
            float share = row[i];
            for (int64_t j = 0; j <= i; j++)
                h[i * side + j] += share * negated[j];
        }
    }
}

void kr_factor_covariance(kr_context *ctx, float *h, int64_t side, float least)
{
    enum { PANEL = 256 };
    float *kept = kr_heap_alloc(ctx, (size_t)(kr_min64(PANEL, side) * side) * sizeof(float));
    for (int64_t end = side, first; end > 0; end = first) {
        first = kr_max64(end - PANEL, 0);
        eliminate(h, side, first, end, least, kept);
        for (int64_t top = 0; top < first; top += PANEL) {
            int64_t rows = kr_min64(PANEL, first - top);
            kr_multiply(ctx, (kr_matrix){h + top * side, rows, top + rows, side},
                        (kr_matrix){h + first * side + top, rows, end - first, side, true},
                        (kr_matrix){kept, end - first, top + rows, side}, true);
        }
    }
    kr_heap_free(ctx, kept);
}

KR_VECTORIZED void kr_round_tile(kr_tile_rounding *r)
{
    float low = (float)r->range.low, high = (float)r->range.high, losses[KR_TILE] = {0};
    for (int64_t k = 0; k < r->side; k++) {
        const float *feedback = r->factors + k * r->pitch;
        const float *weights = r->weights[k], *steps = r->steps[r->has_one_step ? 0 : k];
        float owed[KR_TILE] = {0}, codes[KR_TILE], errors[KR_TILE];
        for (int64_t j = 0; j < k; j++)
            for (int t = 0; t < KR_TILE; t++)
                owed[t] += feedback[j] * r->errors[j][t];
        for (int t = 0; t < KR_TILE; t++) {
            codes[t] = kr_nearest_step((weights[t] + owed[t]) / steps[t], low, high);
            errors[t] = weights[t] - codes[t] * steps[t];
            losses[t] += feedback[k] * (errors[t] + owed[t]) * (errors[t] + owed[t]);
        }
        memcpy(r->codes[k], codes, sizeof codes);
        memcpy(r->errors[k], errors, sizeof errors);
    }
    memcpy(r->losses, losses, sizeof losses);
}
