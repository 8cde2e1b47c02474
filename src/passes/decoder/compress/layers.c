/* Building the layers anew, on coded weights. */
#include <string.h>

#include "base/parallel.h"
#include "eval/kernel.h"
#include "passes/decoder/compress/compress.h"
#include "passes/quantize/weights.h"
#include "passes/simplify/match.h"

enum { ROWS_AT_ONCE = 128, MAX_PARTS = 3 };

static const kr_constant *allowing_hybrid(kr_arena *arena, const kr_constant *c)
{
    kr_coded coded;
    kr_constant_coded(arena, c, &coded);
    coded.allows_hybrid = true;
    return kr_constant_decode(arena, coded);
}

/* ---- The weights of a site with blocks, on all cores ---- */

typedef struct coding {
    const kr_constant *weights;
    const float *means;          /* to take from each row; or NULL */
    const kr_feedback *feedback; /* NULL for 8 bits */
    int64_t blocks;              /* in a row */
    bool rotates;
    int8_t *codes;
    float *scales;
} coding;

static void round_to_bytes(const float *row, int64_t width, int8_t *codes, float *scale)
{
    *scale = fmaxf((float)kr_magnitude(kr_extremes(row, width)) / INT8_MAX, 0x1p-60F);
    for (int64_t i = 0; i < width; i++)
        codes[i] = (int8_t)kr_nearest_step(row[i] / *scale, -INT8_MAX, INT8_MAX);
}

static void *code_some_rows(void *argument, kr_arena *arena, int index)
{
    const coding *c = argument;
    int64_t width = c->weights->shape.dims[1], top = (int64_t)index * ROWS_AT_ONCE;
    int64_t rows = kr_min64(ROWS_AT_ONCE, c->weights->shape.dims[0] - top);
    float *w = kr_copy_elements(arena, kr_constant_slice(arena, c->weights, 0, top, rows, 1));
    if (c->rotates)
        kr_rotate_elements(arena->ctx, w, rows * width, width);
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t i = 0; c->means && i < width; i++)
            w[row * width + i] -= c->means[i];
        if (!c->feedback)
            round_to_bytes(w + row * width, width, c->codes + (top + row) * width,
                           c->scales + top + row);
    }
    if (c->feedback)
        kr_round_blocks(arena->ctx, c->feedback, w, rows, c->codes + top * width,
                        c->scales + top * c->blocks);
    return NULL;
}

static void collect_nothing(void *argument, void *result, int index)
{
    (void)argument, (void)result, (void)index;
}

/* In 8 bits after all, if the scales of blocks would not fit float16. */
static const kr_constant *code_rows(kr_arena *arena, coding c)
{
    static const float zero = 0;
    kr_shape shape = c.weights->shape, grid = KR_SHAPE(shape.dims[0], c.feedback ? c.blocks : 1);
    c.codes = c.codes ? c.codes : kr_arena_reserve(arena, kr_static_count(shape), 1);
    c.scales = KR_NEW(arena, float, kr_static_count(grid));
    int tasks = (int)((shape.dims[0] - 1) / ROWS_AT_ONCE + 1);
    kr_perform_tasks(arena->ctx, (kr_tasks){tasks, code_some_rows, collect_nothing, &c});
    kr_constant_release(c.weights);
    if (c.feedback && !kr_suits_halves(kr_extremes(c.scales, kr_static_count(grid)).high)) {
        c.feedback = NULL;
        return code_rows(arena, c);
    }
    kr_coded coded = {kr_constant_view(arena, KR_I8, shape, c.codes, NULL),
                      c.feedback ? (kr_range){-8, 7} : (kr_range){-INT8_MAX, INT8_MAX},
                      kr_constant_view(arena, KR_F32, grid, c.scales, NULL),
                      kr_constant_view(arena, KR_F32, KR_SHAPE(1, 1), &zero, NULL), true};
    return kr_constant_decode(arena, coded);
}

/* ---- A matrix ---- */

/* Scaled and rotated as its site is, it is these runs of rows, each plus the means. */
typedef struct coded_matrix {
    int count;
    kr_value *parts[MAX_PARTS];
    int64_t firsts[MAX_PARTS];
    kr_value *means; /* one row; or NULL */
} coded_matrix;

static kr_value *row_of(kr_builder *b, const float *numbers, int64_t width)
{
    return kr_constant_value(b,
                             kr_constant_view(b->arena, KR_F32, KR_SHAPE(1, width), numbers, NULL));
}

/* The rows of a vocabulary have much in common, on which no bits need be spent. */
static const float *rotated_means(kr_arena *arena, const kr_site *site, const kr_projection *p)
{
    float *means = KR_COPY(arena, float, p->means, site->width);
    for (int64_t i = 0; site->factors && i < site->width; i++)
        means[i] *= site->factors[i];
    kr_rotate_elements(arena->ctx, means, site->width, site->width);
    return means;
}

/* Without blocks, the codes are computed only as they are written. */
static coded_matrix code_matrix(const kr_compression *z, kr_builder *b, const kr_site *site,
                                const kr_projection *p, const kr_feedback *feedback)
{
    const kr_constant *weights = kr_constant_of(p->layer->inputs[1]);
    if (site->factors)
        weights = kr_scale_along(b->arena, weights, 1, site->factors);
    if (!site->block) {
        weights =
            kr_code_as_bytes(b->arena, weights, 0, z->c->options.quantize.per_tensor, INT8_MAX);
        return (coded_matrix){1, {kr_constant_value(b, allowing_hybrid(b->arena, weights))}};
    }
    const float *means = p == z->head && site->is_rotated ? rotated_means(b->arena, site, p) : NULL;
    coded_matrix m = {.means = means ? row_of(b, means, site->width) : NULL};
    int64_t bounds[] = {0, p->first, p->end, weights->shape.dims[0]};
    for (int i = 0; i < MAX_PARTS; i++) {
        if (bounds[i] == bounds[i + 1])
            continue;
        coding c = {
            kr_constant_slice(b->arena, weights, 0, bounds[i], bounds[i + 1] - bounds[i], 1), means,
            i == 1 ? feedback : NULL, site->width / site->block, site->is_rotated};
        m.firsts[m.count] = bounds[i];
        m.parts[m.count++] = kr_constant_value(b, code_rows(b->arena, c));
    }
    return m;
}

static kr_value *multiply(kr_builder *b, kr_value *x, const coded_matrix *m, kr_value *bias)
{
    kr_value *products[MAX_PARTS];
    for (int i = 0; i < m->count; i++) {
        kr_value *part = kr_slice_axis(b, bias, 0, m->firsts[i], kr_size(m->parts[i], 0), 1);
        products[i] = kr_dense(b, x, m->parts[i], part);
    }
    kr_value *y = kr_concat(b, (kr_values){m->count, products}, kr_rank(x) - 1);
    return m->means ? kr_add(b, y, kr_dense(b, x, m->means, NULL)) : y;
}

static kr_value *look_up(kr_builder *b, kr_value *indices, const coded_matrix *m)
{
    kr_value *found = NULL;
    indices = m->count > 1 ? kr_cast(b, indices, KR_I32) : indices;
    for (int i = 0; i < m->count; i++) {
        double first = (double)m->firsts[i], last = (double)kr_size(m->parts[i], 0) - 1;
        kr_value *within =
            m->count > 1 ? kr_clamp(b, kr_offset(b, indices, -first), 0, last) : indices;
        kr_value *rows = kr_gather(b, m->parts[i], within, 0);
        if (found) {
            kr_value *is_earlier = kr_binary_scalar(b, KR_OP_LESS, indices, first);
            rows = kr_select(b, kr_unsqueeze(b, is_earlier, kr_rank(indices)), found, rows);
        }
        found = rows;
    }
    return m->means ? kr_add(b, found, kr_squeeze(b, m->means, KR_AXIS(0))) : found;
}

/* ---- A site ---- */

static kr_value *unscale(kr_builder *b, kr_value *x, const kr_site *site)
{
    if (!site->factors)
        return x;
    kr_value *row = row_of(b, kr_ratios(b->arena, NULL, site->factors, site->width), site->width);
    return kr_mul(b, x, kr_squeeze(b, row, KR_AXIS(0)));
}

static void replace_projection(const kr_compression *z, kr_builder *b, const kr_site *site,
                               const kr_projection *p, const kr_feedback *feedback)
{
    kr_builder own = kr_builder_like(b, p->layer);
    coded_matrix m = code_matrix(z, &own, site, p, feedback);
    kr_value *x = p->layer->inputs[0];
    x = site->is_scaled ? x : unscale(b, x, site);
    x = site->is_rotated ? kr_rotate_channels(b, x) : x;
    kr_replace_uses(b->module, p->layer->outputs, multiply(&own, x, &m, p->layer->inputs[2]));
    for (int i = 0; i < p->lookups.count; i++) {
        const kr_node *gather = p->lookups.items[i];
        own = kr_builder_like(b, gather);
        kr_value *rows = look_up(&own, gather->inputs[1], &m);
        rows = site->is_rotated ? kr_rotate_channels(&own, rows) : rows;
        kr_replace_uses(b->module, gather->outputs, unscale(&own, rows, site));
    }
}

void kr_compress_site(const kr_compression *z, const kr_site *site)
{
    kr_arena scratch = {z->arena->ctx};
    kr_builder b = kr_builder_for(z->c->module);
    b.origin = site->projections.items->layer->origin;
    b.reason = "even out the channels for rounding";
    const kr_feedback *feedback = site->block ? kr_find_feedback(&scratch, site) : NULL;
    for (int i = 0; i < site->projections.count; i++)
        replace_projection(z, &b, site, &site->projections.items[i], feedback);
    kr_arena_clear(&scratch);
}

void kr_compress_lookup(const kr_compression *z, const kr_node *gather)
{
    if (!gather->outputs->use_count) /* its table was a layer's too */
        return;
    kr_builder b = kr_builder_for(z->c->module);
    b.origin = gather->origin;
    const kr_constant *table = kr_code_as_bytes(b.arena, kr_constant_of(gather->inputs[0]), 0,
                                                z->c->options.quantize.per_tensor, INT8_MAX);
    if (table)
        kr_replace_uses(b.module, gather->outputs,
                        kr_reapply(&b, gather, kr_constant_value(&b, table)));
}
