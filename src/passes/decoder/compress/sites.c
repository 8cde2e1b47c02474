/* Finding the weights to compress. */
#include "base/vector.h"
#include "ir/schedule.h"
#include "passes/decoder/compress/compress.h"
#include "passes/quantize/schemes.h"
#include "passes/quantize/weights.h"
#include "passes/rewrite.h"
#include "passes/simplify/match.h"
#include "passes/simplify/rules.h"

enum { LEAST_ELEMENTS = 1024, MAX_DEPTH = 16 };

/* A large constant of a float type, which did not come quantized. */
static const kr_constant *float_matrix(const kr_value *value)
{
    const kr_constant *c = kr_constant_of(value), *source = c;
    if (!c)
        return NULL;
    while (source->kind == KR_CONSTANT_RESHAPED || source->kind == KR_CONSTANT_CAST)
        source = source->parts[0];
    bool matches = kr_is_float(source->dtype) && kr_is_float(c->dtype) &&
                   source->kind != KR_CONSTANT_DECODED && c->shape.rank >= 2 &&
                   kr_shape_is_all(kr_shape_between(c->shape, 0, c->shape.rank - 2), 1) &&
                   kr_static_count(c->shape) >= LEAST_ELEMENTS;
    return matches ? c : NULL;
}

static bool is_row_lookup(const kr_node *node)
{
    return node->op == KR_OP_GATHER && node->attrs.axis == 0 && kr_rank(node->inputs[0]) == 2 &&
           float_matrix(node->inputs[0]);
}

static kr_value *in_float32(kr_builder *b, const kr_constant *c)
{
    return kr_constant_value(b, kr_constant_cast(b->arena, c, KR_F32));
}

static kr_value *unify(kr_builder *b, const kr_node *node, void *argument)
{
    (void)argument;
    bool is_product = node->op == KR_OP_MATMUL && !node->attrs.matmul.transpose_lhs;
    bool is_lookup = is_row_lookup(node);
    if (!is_product && ((node->op != KR_OP_DENSE && !is_lookup) || node->outputs->dtype == KR_F32))
        return NULL;
    const kr_constant *c = float_matrix(node->inputs[!is_lookup]);
    if (!c)
        return NULL;
    kr_dtype dtype = node->outputs->dtype;
    if (is_lookup)
        return kr_cast(b, kr_reapply(b, node, in_float32(b, c)), dtype);
    c = kr_constant_reshape(b->arena, c,
                            kr_shape_between(c->shape, c->shape.rank - 2, c->shape.rank));
    if (is_product && !node->attrs.matmul.transpose_rhs)
        c = kr_constant_permute(b->arena, c, KR_PERM(1, 0));
    kr_value *x = kr_cast(b, node->inputs[0], KR_F32);
    kr_value *bias = is_product ? NULL : kr_cast(b, node->inputs[2], KR_F32);
    kr_value *y = kr_dense(b, x, in_float32(b, c), bias);
    return kr_cast(b, kr_reshape(b, y, node->outputs->shape), dtype);
}

void kr_unify_layers(kr_compilation *c)
{
    kr_rewrite(c, unify, NULL);
    kr_tie_weights(c);
}

/* ---- Sites ---- */

typedef struct column_sums {
    double *sums, *squares;
} column_sums;

KR_VECTORIZED static void add_row(void *argument, int64_t index, const float *row, int64_t length)
{
    (void)index;
    double *restrict sums = ((column_sums *)argument)->sums;
    double *restrict squares = ((column_sums *)argument)->squares;
    for (int64_t i = 0; i < length; i++) {
        sums[i] += row[i];
        squares[i] += (double)row[i] * row[i];
    }
}

static kr_site *site_for(kr_compression *z, kr_table *sites, kr_value *data)
{
    kr_site *site = kr_pointer_map_get(sites, data);
    if (site)
        return site;
    int64_t width = kr_size(data, -1);
    site = KR_NEW(z->arena, kr_site, 1);
    *site = (kr_site){data, width, .weight_powers = KR_NEW(z->arena, double, width)};
    site->products.squares = KR_NEW(z->arena, double, width);
    kr_pointer_map_set(z->arena, sites, data, site);
    KR_PUSH(z->arena, z->sites, site);
    return site;
}

static bool is_kept(const bool *kept, const kr_node *node)
{
    return node->origin && kept[node->origin->index];
}

/* Weights that several layers share, or that are not finite, are left to the quantize pass. */
static void add_layer(kr_compression *z, kr_table *sites, kr_node *layer, const bool *kept)
{
    kr_projection p = {layer};
    const kr_value *weights = layer->inputs[1];
    KR_FOR_USES (use, weights) {
        if (use->user != layer && !is_row_lookup(use->user))
            return;
        if (use->user != layer && !is_kept(kept, use->user))
            KR_PUSH(z->arena, p.lookups, use->user);
    }
    int64_t rows = kr_size(weights, 0), width = kr_size(weights, 1);
    column_sums s = {KR_NEW(z->arena, double, width), KR_NEW(z->arena, double, width)};
    kr_visit_rows(z->arena->ctx, kr_constant_of(weights), add_row, &s);
    p.means = KR_NEW(z->arena, float, width);
    for (int64_t i = 0; i < width; i++) {
        if (!isfinite((float)s.squares[i]))
            return;
        p.means[i] = (float)(s.sums[i] / (double)rows);
    }
    kr_site *site = site_for(z, sites, layer->inputs[0]);
    for (int64_t i = 0; i < width; i++)
        site->weight_powers[i] += s.squares[i];
    KR_PUSH(z->arena, site->projections, p);
}

static bool is_made_of_tokens(const kr_decoder *decoder, const kr_value *x, int *budget)
{
    const kr_graph *main = decoder->module->main;
    for (int i = 0; x->node->op == KR_OP_PARAMETER && i < main->parameters.count; i++)
        if (main->parameters.items[i] == x)
            return decoder->inputs[i] == KR_TOKEN_IDS;
    for (int i = 0; i < x->node->input_count && --*budget > 0; i++)
        if (is_made_of_tokens(decoder, x->node->inputs[i], budget))
            return true;
    return false;
}

void kr_find_sites(kr_compression *z)
{
    kr_module *module = z->c->module;
    const bool *kept = kr_kept_origins(z->c);
    kr_nodes order = kr_schedule(z->arena, module, module->main);
    kr_table sites = {0};
    for (int n = 0; n < order.count; n++) {
        kr_node *node = order.items[n];
        if (is_kept(kept, node))
            continue;
        if (node->op == KR_OP_DENSE && kr_has_constant_weights(node) &&
            float_matrix(node->inputs[1]))
            add_layer(z, &sites, node, kept);
        if (is_row_lookup(node) &&
            is_made_of_tokens(z->decoder, node->inputs[1], &(int){MAX_DEPTH}))
            KR_PUSH(z->arena, z->lookups, node);
    }
}
