/* Rounding to 4 bits in blocks, by GPTQ (passes/quantize/gptq.h).
 *
 * A block's scale is chosen only when its turn comes, since the errors before it have moved its
 * weights. The block is then rounded with each of several scales, and each row keeps the one that
 * costs its product least. */
#include <string.h>

#include "base/vector.h"
#include "eval/kernel.h"
#include "passes/decoder/compress/compress.h"
#include "passes/quantize/gptq.h"
#include "passes/quantize/weights.h"

enum { WIDEST_BLOCK = 256, LEAST_CODE = -8, GREATEST_CODE = 7 };

/* As shares of the scale at which nothing is clipped. */
#define LEAST_SCALE 0.78
#define GREATEST_SCALE 1.08
enum { SCALES_TRIED = 20 };

/* Added to each variance, as a share of the mean one. A lookup feels the errors in its rows
 * whatever the head's data is, so a table needs more. */
#define DAMPING 0.025
#define TABLE_DAMPING 0.2

/* Likewise as a share of itself, if there are as many tokens as columns. */
#define SHRINKAGE 2

/* Columns whose errors are passed on among themselves. */
typedef struct segment {
    int64_t first, side;
    kr_ranked *order; /* in which they are rounded: whole blocks follow one another */
    float *factors;   /* of their second moments, in that order */
} segment;

struct kr_feedback {
    int64_t width, block;
    KR_LIST(segment) segments;
};

/* ---- Factoring ---- */

static void transpose(float *h, int64_t side)
{
    for (int64_t i = 0; i < side; i++)
        for (int64_t j = 0; j < i; j++) {
            float lower = h[i * side + j];
            h[i * side + j] = h[j * side + i];
            h[j * side + i] = lower;
        }
}

/* Those of the scaled and rotated data. From few tokens they are mostly chance, so they are shrunk
 * toward their diagonal. */
static float *second_moments(kr_arena *arena, const kr_site *site, segment s)
{
    const kr_products *p = &site->products;
    float *h = KR_NEW(arena, float, s.side *s.side);
    const float *inverses = kr_ratios(arena, NULL, site->factors, site->width) + s.first;
    for (int64_t i = 0; p->pairs && i < s.side; i++) {
        const float *sums = p->pairs + (s.first + i) * p->segment;
        for (int64_t j = 0; j <= i; j++)
            h[i * s.side + j] = h[j * s.side + i] =
                sums[j] / (float)p->count * inverses[i] * inverses[j];
        h[i * s.side + i] *= 1 + SHRINKAGE * (float)s.side / (float)p->count;
    }
    for (int64_t i = 0; i < s.side; i++)
        if (!p->pairs)
            h[i * s.side + i] = (float)p->squares[s.first + i] * inverses[i] * inverses[i];
    if (site->is_rotated) {
        kr_rotate_elements(arena->ctx, h, s.side * s.side, site->width);
        transpose(h, s.side);
        kr_rotate_elements(arena->ctx, h, s.side * s.side, site->width);
    }
    return h;
}

static void order_columns(kr_arena *scratch, segment s, const float *h, int64_t block)
{
    kr_ranked *blocks = KR_NEW(scratch, kr_ranked, s.side / block);
    for (int64_t i = 0; i < s.side; i++)
        blocks[i / block] = (kr_ranked){i / block, blocks[i / block].variance + h[i * s.side + i]};
    kr_sort_ranked(blocks, s.side / block);
    for (int64_t k = 0; k < s.side; k++) {
        int64_t i = blocks[k / block].index * block + k % block;
        s.order[k] = (kr_ranked){i, h[i * s.side + i]};
    }
    for (int64_t k = 0; k < s.side; k += block)
        kr_sort_ranked(s.order + k, block);
}

static segment factor_segment(kr_arena *arena, const kr_site *site, segment s, float damping)
{
    kr_arena scratch = {arena->ctx};
    float *h = second_moments(&scratch, site, s);
    double mean = 0;
    for (int64_t i = 0; i < s.side; i++)
        mean += h[i * s.side + i] / (double)s.side;
    if (!isnormal((float)mean)) { /* then each weight is rounded by itself */
        memset(h, 0, (size_t)(s.side * s.side) * sizeof *h);
        mean = 1;
    }
    s.order = KR_NEW(arena, kr_ranked, s.side);
    s.factors = KR_NEW(arena, float, s.side *s.side);
    order_columns(&scratch, s, h, site->block);
    for (int64_t i = 0; i < s.side; i++) {
        for (int64_t j = 0; j <= i; j++)
            s.factors[i * s.side + j] =
                h[s.order[i].index * s.side + s.order[j].index] / (float)mean;
        s.factors[i * s.side + i] += damping;
    }
    kr_factor_covariance(arena->ctx, s.factors, s.side, damping);
    kr_arena_clear(&scratch);
    return s;
}

const kr_feedback *kr_find_feedback(kr_arena *arena, const kr_site *site)
{
    kr_feedback f = {site->width, site->block};
    float damping = (float)(site->projections.items->lookups.count ? TABLE_DAMPING : DAMPING);
    int64_t most = site->products.pairs ? site->products.segment : WIDEST_BLOCK;
    for (int64_t first = 0; first < f.width; first += most) {
        segment s = {first, kr_min64(most, f.width - first)};
        KR_PUSH(arena, f.segments, factor_segment(arena, site, s, damping));
    }
    kr_heap_free(arena->ctx, site->products.pairs);
    return KR_COPY(arena, kr_feedback, &f, 1);
}

/* ---- Rounding ---- */

/* Moves a block's weights to where they best make up for the blocks before. On entry `moves` has
 * what those owe to each column. */
KR_VECTORIZED static void compensate(const kr_tile_rounding *r, kr_tile_column *moves)
{
    for (int64_t k = 0; k < r->side; k++) {
        float move[KR_TILE];
        memcpy(move, moves[k], sizeof move);
        for (int64_t j = 0; j < k; j++)
            for (int t = 0; t < KR_TILE; t++)
                move[t] -= r->factors[k * r->pitch + j] * moves[j][t];
        memcpy(moves[k], move, sizeof move);
        for (int t = 0; t < KR_TILE; t++)
            r->weights[k][t] += move[t];
    }
}

KR_VECTORIZED static void find_unclipped_scales(const kr_tile_rounding *r, float *restrict scales)
{
    for (int64_t k = 0; k < r->side; k++)
        for (int t = 0; t < KR_TILE; t++) {
            float weight = r->weights[k][t];
            float needed = weight * (weight < 0 ? 1.0F / LEAST_CODE : 1.0F / GREATEST_CODE);
            scales[t] = needed > scales[t] ? needed : scales[t];
        }
}

static void round_with_best_scales(kr_tile_rounding *r)
{
    kr_tile_column unclipped = {0}, best, least_losses;
    find_unclipped_scales(r, unclipped);
    for (int i = 0; i < SCALES_TRIED; i++) {
        double share = LEAST_SCALE + (GREATEST_SCALE - LEAST_SCALE) * i / (SCALES_TRIED - 1);
        for (int t = 0; t < KR_TILE; t++)
            r->steps[0][t] = kr_storable_scale(unclipped[t] * (float)share);
        kr_round_tile(r);
        for (int t = 0; t < KR_TILE; t++)
            if (i == 0 || r->losses[t] < least_losses[t]) {
                least_losses[t] = r->losses[t];
                best[t] = r->steps[0][t];
            }
    }
    memcpy(r->steps, best, sizeof best);
    kr_round_tile(r);
}

typedef struct rounding {
    const kr_feedback *feedback;
    const float *weights;
    int64_t rows;
    int8_t *codes;
    float *scales;

    /* A row for each column, in the order of rounding. */
    kr_matrix errors; /* in all the segment */
    kr_matrix owed;   /* to the present block */
} rounding;

/* The block that begins at the given place in the order, for the rows from `top` on. */
static void round_block(const rounding *r, const segment *s, int64_t place, int64_t top)
{
    int64_t width = r->feedback->width, block = r->feedback->block;
    int64_t rows = kr_min64(KR_TILE, r->rows - top), at = top * width + s->first;
    const kr_ranked *order = s->order + place;
    kr_tile_column weights[WIDEST_BLOCK], codes[WIDEST_BLOCK], moves[WIDEST_BLOCK], scales;
    kr_tile_rounding tile = {s->factors + place * s->side + place,
                             block,
                             s->side,
                             {LEAST_CODE, GREATEST_CODE},
                             weights,
                             &scales,
                             .has_one_step = true,
                             codes,
                             moves};
    for (int64_t k = 0; k < block; k++) {
        memcpy(moves[k], r->owed.elements + k * r->owed.pitch + top, sizeof moves[k]);
        for (int64_t t = 0; t < KR_TILE; t++)
            weights[k][t] = t < rows ? r->weights[at + t * width + order[k].index] : 0;
    }
    compensate(&tile, moves);
    round_with_best_scales(&tile);
    for (int64_t t = 0; t < rows; t++) {
        r->scales[(at + t * width + order->index) / block] = scales[t];
        for (int64_t k = 0; k < block; k++) {
            int64_t i = at + t * width + order[k].index;
            r->codes[i] = (int8_t)codes[k][t];
            r->errors.elements[(place + k) * r->errors.pitch + top + t] =
                r->weights[i] - codes[k][t] * scales[t];
        }
    }
}

void kr_round_blocks(kr_context *ctx, const kr_feedback *feedback, const float *weights,
                     int64_t rows, int8_t *codes, float *scales)
{
    kr_arena scratch = {ctx};
    int64_t block = feedback->block, padded = (rows + KR_TILE - 1) / KR_TILE * KR_TILE;
    int64_t widest = feedback->segments.items->side;
    rounding r = {feedback,
                  weights,
                  rows,
                  codes,
                  scales,
                  {KR_NEW(&scratch, float, widest *padded), 0, padded, padded},
                  {KR_NEW(&scratch, float, block *padded), block, padded, padded}};
    for (int i = 0; i < feedback->segments.count; i++) {
        const segment *s = &feedback->segments.items[i];
        memset(r.owed.elements, 0, (size_t)(block * padded) * sizeof(float));
        for (int64_t place = 0; place < s->side; place += block) {
            kr_matrix shares = {s->factors + place * s->side, block, place, s->side};
            r.errors.rows = place;
            if (place)
                kr_multiply(ctx, r.owed, shares, r.errors, false);
            for (int64_t top = 0; top < rows; top += KR_TILE)
                round_block(&r, s, place, top);
        }
    }
    kr_arena_clear(&scratch);
}
