/* Which weights get 4 bits.
 *
 * Two kinds do far more harm for their size than the rest, and keep 8: those that make the cached
 * values and the shared keys, whose errors every later token takes in; and the logits of the
 * likeliest tokens. */
#include "passes/decoder/compress/compress.h"
#include "passes/quantize/schemes.h"
#include "passes/simplify/match.h"

enum { MAX_STEPS_BACK = 24 };

/* One row of the vocabulary in so many keeps 8 bits. */
enum { ROWS_PER_SPARED = 12, ROW_UNIT = 64 };

enum { SPECIAL_USES = 100 }; /* that a special token is credited with */

static bool takes_blocks(const kr_compression *z, const kr_node *layer, int64_t rows, int64_t block)
{
    static const float one = 1;
    kr_shape shape = kr_shape_with(layer->inputs[1]->shape, 0, rows);
    if (rows == 0 || shape.dims[1] % block || shape.dims[1] == block)
        return false;
    const kr_constant *unit = kr_constant_view(z->arena, KR_F32, KR_SHAPE(1, 1), &one, NULL);
    kr_coded probe = {
        kr_constant_view(z->arena, KR_I8, shape, "", NULL),
        {-8, 7},
        kr_constant_view(z->arena, KR_F32, KR_SHAPE(rows, shape.dims[1] / block), "", NULL),
        unit,
        true};
    const kr_quantized_support *support = z->c->target->quantized;
    return support->takes_hybrid && support->takes_hybrid(layer, &probe);
}

static kr_projection *projection_of(const kr_compression *z, const kr_node *layer)
{
    for (int i = 0; i < z->sites.count; i++)
        for (int j = 0; j < z->sites.items[i]->projections.count; j++)
            if (z->sites.items[i]->projections.items[j].layer == layer)
                return &z->sites.items[i]->projections.items[j];
    return NULL;
}

/* The projection from which a value comes, and the rows that make it. */
static kr_projection *trace_back(const kr_compression *z, const kr_value *x, kr_range *rows)
{
    const kr_node *slice = NULL;
    for (int step = 0; step < MAX_STEPS_BACK && x->node->input_count; step++) {
        const kr_node *node = x->node;
        if (node->op == KR_OP_DENSE) {
            *rows = (kr_range){0, kr_size(x, -1)};
            int axis = slice ? kr_rank(slice->outputs) - 1 : 0;
            if (slice && kr_size(slice->inputs[0], -1) == rows->high &&
                kr_is_static(slice->attrs.slice.start.dims[axis]) &&
                kr_is_static(kr_size(slice->outputs, -1))) {
                rows->low = slice->attrs.slice.start.dims[axis];
                rows->high = rows->low + kr_size(slice->outputs, -1);
            }
            return projection_of(z, node);
        }
        if (node->op == KR_OP_SLICE && kr_sliced_axis(node) == kr_rank(x) - 1)
            slice = node;
        else if (node->op == KR_OP_TRANSPOSE)
            slice = NULL;
        x = node->inputs[node->input_count > 1 && kr_constant_of(node->inputs[0])];
    }
    return NULL;
}

/* The rows with 4 bits stay one run: the longer of those on either side. */
static void spare_source_of(const kr_compression *z, const kr_value *x)
{
    kr_range rows;
    kr_projection *p = trace_back(z, x, &rows);
    if (p && rows.low - p->first >= p->end - rows.high)
        p->end = kr_min64(p->end, kr_max64(rows.low, p->first));
    else if (p)
        p->first = kr_max64(p->first, kr_min64(rows.high, p->end));
}

/* Blocks of 64 are a tenth faster than blocks of 32, and wider ones gain little more. */
static int64_t choose_block(const kr_compression *z, const kr_site *site)
{
    for (int64_t block = 64; block >= 32; block /= 2)
        for (int i = 0; i < site->projections.count; i++) {
            const kr_projection *p = &site->projections.items[i];
            if (takes_blocks(z, p->layer, p->end - p->first, block))
                return block;
        }
    return 0;
}

/* An average of values has few outliers, so a rotation would cost more time than it is worth. */
static bool is_attended(const kr_value *x)
{
    while (x->node->op == KR_OP_RESHAPE || x->node->op == KR_OP_TRANSPOSE ||
           x->node->op == KR_OP_CAST)
        x = x->node->inputs[0];
    return x->node->op == KR_OP_COMPOSITE &&
           x->node->attrs.composite.kind == KR_COMPOSITE_ATTENTION;
}

void kr_choose_precisions(kr_compression *z)
{
    const kr_decoder *decoder = z->decoder;
    z->head =
        trace_back(z, kr_graph_results(z->c->module->main).items[decoder->logits], &(kr_range){0});
    if (!kr_wants_nibbles(z))
        return;
    for (int i = 0; i < z->sites.count; i++)
        for (int j = 0; j < z->sites.items[i]->projections.count; j++) {
            kr_projection *p = &z->sites.items[i]->projections.items[j];
            bool stays_whole = z->c->target->quantized->keeps_logits_whole && z->head &&
                               p->layer == z->head->layer;
            p->end = stays_whole ? 0 : kr_size(p->layer->outputs, -1);
        }
    for (int i = 0; i < decoder->layers.count; i++) {
        const kr_decoder_layer *layer = &decoder->layers.items[i];
        spare_source_of(z, layer->values.fresh);
        if (kr_size(layer->keys.fresh, KR_HEAD_AXIS) !=
            kr_size(layer->attention->outputs, KR_HEAD_AXIS))
            spare_source_of(z, layer->keys.fresh);
    }
    for (int i = 0; i < z->sites.count; i++) {
        kr_site *site = z->sites.items[i];
        site->block = choose_block(z, site);
        site->is_rotated = site->block && !is_attended(site->data);
        for (int j = 0; j < site->projections.count; j++) {
            kr_projection *p = &site->projections.items[j];
            if (!site->block || !takes_blocks(z, p->layer, p->end - p->first, site->block))
                p->first = p->end = 0;
        }
    }
}

/* Tokenizers number tokens roughly by frequency, but for the special ones, which may come last. So
 * the spared rows are some of the first and some of the last. */
void kr_spare_common_tokens(kr_compression *z, const double *usage)
{
    kr_projection *head = z->head;
    int64_t rows = z->decoder->vocabulary, spared = rows / ROWS_PER_SPARED / ROW_UNIT * ROW_UNIT;
    if (!head || head->end - head->first != rows)
        return;
    double *worth = usage ? KR_COPY(z->arena, double, usage, rows) : KR_NEW(z->arena, double, rows);
    kr_tokens special = z->c->options.decoder.special_tokens;
    for (int i = 0; i < special.count; i++)
        if (special.items[i] >= 0 && special.items[i] < rows)
            worth[special.items[i]] += SPECIAL_USES;
    int64_t best = 0;
    double gain = 0, best_gain = 0;
    for (int64_t last = 1; last <= spared; last++) {
        gain += worth[rows - last] - worth[spared - last];
        if (last % ROW_UNIT == 0 && gain > best_gain) {
            best = last;
            best_gain = gain;
        }
    }
    head->first = spared - best;
    head->end = rows - best;
}
