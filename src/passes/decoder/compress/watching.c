/* What is noted while the float model runs: the second moments of each site's data, and the peaks
 * of the cache. */
#include <string.h>

#include "base/vector.h"
#include "eval/kernel.h"
#include "passes/decoder/compress/compress.h"
#include "passes/quantize/gptq.h"

/* Pairs of channels are multiplied only within segments, which are as wide as memory allows. */
enum { WIDEST_SEGMENT = 2048, NARROWEST_SEGMENT = 256, PANEL = 192 };
#define ROOM_FOR_PAIRS 0x1p31

/* A few tokens, such as a text's first, are a thousand times as loud as the others, and would drown
 * them. So none counts for more than this many times the median norm. */
#define LOUDEST 6
enum { CALLS_PER_MEDIAN = 4, LEAST_ROWS = 64 };

/* A site's rows that are yet to be added. */
typedef struct pending {
    kr_site *site;
    float *rows;
    int64_t count;
} pending;

struct kr_watcher {
    kr_compression *z;
    kr_arena arena;
    int64_t capacity;  /* of each site, in rows */
    pending **pending; /* by value id */
    float **peaks;     /* likewise */
};

static int64_t choose_segment(const kr_compression *z)
{
    double columns = 0;
    for (int i = 0; i < z->sites.count; i++)
        columns += z->sites.items[i]->block ? (double)z->sites.items[i]->width : 0;
    int64_t segment = WIDEST_SEGMENT;
    while (segment > NARROWEST_SEGMENT &&
           columns * (double)segment * sizeof(float) > ROOM_FOR_PAIRS)
        segment /= 2;
    return segment;
}

static float *peaks_for(kr_watcher *w, const kr_value *fresh)
{
    if (!w->peaks[fresh->id])
        w->peaks[fresh->id] = KR_NEW(&w->arena.ctx->arena, float,
                                     kr_size(fresh, KR_HEAD_AXIS) * kr_size(fresh, KR_WIDTH_AXIS));
    return w->peaks[fresh->id];
}

kr_watcher *kr_start_watching(kr_compression *z, const kr_corpus *corpus)
{
    int64_t tokens = kr_min64(corpus->batch, corpus->sequences - corpus->held_out) * corpus->count;
    kr_context *ctx = z->arena->ctx;
    kr_watcher *w = KR_NEW(z->arena, kr_watcher, 1);
    *w = (kr_watcher){z, {ctx}, kr_max64(CALLS_PER_MEDIAN * tokens, LEAST_ROWS)};
    w->pending = KR_NEW(&w->arena, pending *, z->c->module->value_count);
    w->peaks = KR_NEW(&w->arena, float *, z->c->module->value_count);
    int64_t segment = choose_segment(z);
    for (int i = 0; i < z->sites.count; i++) {
        kr_site *site = z->sites.items[i];
        pending p = {site, kr_arena_reserve(&w->arena, w->capacity * site->width, sizeof(float))};
        w->pending[site->data->id] = KR_COPY(&w->arena, pending, &p, 1);
        if (!site->block)
            continue;
        site->products.segment = kr_min64(segment, site->width);
        size_t size = (size_t)(site->width * site->products.segment) * sizeof(float);
        site->products.pairs = memset(kr_heap_alloc(ctx, size), 0, size);
    }
    kr_cache_peaks *peaks = KR_NEW(&ctx->arena, kr_cache_peaks, z->decoder->layers.count);
    for (int i = 0; i < z->decoder->layers.count; i++) {
        peaks[i].keys = peaks_for(w, z->decoder->layers.items[i].keys.fresh);
        peaks[i].values = peaks_for(w, z->decoder->layers.items[i].values.fresh);
    }
    z->c->cache_peaks = peaks;
    return w;
}

KR_VECTORIZED static double squared_norm(const float *row, int64_t width)
{
    enum { LANES = 16 };
    double sums[LANES] = {0}, total = 0;
    for (int64_t i = 0; i < width; i += LANES)
        for (int64_t lane = 0, count = kr_min64(LANES, width - i); lane < count; lane++)
            sums[lane] += (double)row[i + lane] * row[i + lane];
    for (int lane = 0; lane < LANES; lane++)
        total += sums[lane];
    return total;
}

/* Rows that are not finite count as zeros. */
KR_VECTORIZED static void clip_and_square(kr_arena *scratch, const pending *p)
{
    int64_t width = p->site->width;
    double *restrict squares = p->site->products.squares;
    kr_ranked *norms = KR_NEW(scratch, kr_ranked, p->count);
    for (int64_t i = 0; i < p->count; i++) {
        norms[i] = (kr_ranked){i, squared_norm(p->rows + i * width, width)};
        if (!isfinite(norms[i].variance)) {
            memset(p->rows + i * width, 0, (size_t)width * sizeof(float));
            norms[i].variance = 0;
        }
    }
    kr_sort_ranked(norms, p->count);
    double most = LOUDEST * LOUDEST * norms[p->count / 2].variance;
    for (int64_t i = 0; i < p->count; i++) {
        float *restrict row = p->rows + norms[i].index * width;
        float factor = norms[i].variance > most ? (float)sqrt(most / norms[i].variance) : 1;
        for (int64_t j = 0; j < width; j++) {
            row[j] *= factor;
            squares[j] += (double)row[j] * row[j];
        }
    }
}

static void add_pending(kr_context *ctx, pending *p)
{
    if (!p->count)
        return;
    kr_arena scratch = {ctx};
    clip_and_square(&scratch, p);
    kr_arena_clear(&scratch);
    kr_products *sums = &p->site->products;
    int64_t width = p->site->width;
    kr_matrix x = {p->rows, p->count, width, width};
    for (int64_t top = 0, end; sums->pairs && top < width; top = end) {
        int64_t first = top / sums->segment * sums->segment;
        end = kr_min64(kr_min64(top + PANEL, first + sums->segment), width);
        kr_matrix pairs = {sums->pairs + top * sums->segment, end - top, end - first,
                           sums->segment};
        kr_multiply(ctx, pairs, kr_matrix_transpose(kr_matrix_columns(x, top, end)),
                    kr_matrix_columns(x, first, end), true);
    }
    sums->count += p->count;
    p->count = 0;
}

static void raise_peaks(kr_context *ctx, float *peaks, kr_array fresh)
{
    kr_arena scratch = {ctx};
    const float *x = kr_array_as(&scratch, &fresh, KR_F32).bytes;
    const kr_dim *size = fresh.shape.dims;
    int64_t width = size[KR_WIDTH_AXIS];
    for (int64_t row = 0, rows = kr_array_count(&fresh) / width; row < rows; row++, x += width) {
        float *head = peaks + row / size[KR_TOKEN_AXIS] % size[KR_HEAD_AXIS] * width;
        for (int64_t i = 0; i < width; i++)
            head[i] = fabsf(x[i]) > head[i] && isfinite(x[i]) ? fabsf(x[i]) : head[i];
    }
    kr_arena_clear(&scratch);
}

void kr_watch(kr_watcher *w, const kr_value *value, kr_shape shape, const void *elements,
              int64_t counted, int64_t sequences)
{
    if (kr_shape_is_empty(shape))
        return;
    if (w->peaks[value->id])
        raise_peaks(w->arena.ctx, w->peaks[value->id],
                    (kr_array){value->dtype, shape, (void *)elements});
    pending *p = w->pending[value->id];
    if (!p)
        return;
    int64_t width = p->site->width, rows = kr_static_count(shape) / width * counted / sequences;
    for (int64_t row = 0; row < rows; row++) {
        memcpy(p->rows + p->count++ * width, (const float *)elements + row * width,
               (size_t)width * sizeof(float));
        if (p->count == w->capacity)
            add_pending(w->arena.ctx, p);
    }
}

void kr_end_watching(kr_watcher *w)
{
    for (int i = 0; i < w->z->sites.count; i++)
        add_pending(w->arena.ctx, w->pending[w->z->sites.items[i]->data->id]);
    kr_arena_clear(&w->arena);
}
