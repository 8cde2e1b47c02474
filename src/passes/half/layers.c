/* The dense layers of LiteRT's GPU kernels (seen in 2.4.1) keep a running total in float16, so each
 * term is rounded to the size of that total. Trained transformers have a few outlying channels,
 * which make it large for all the terms after them. Four shorter totals have half the error. */
#include "passes/half/half.h"
#include "passes/quantize/weights.h"
#include "passes/simplify/match.h"

/* Pieces cost copies and launches, which only a large layer on many rows makes up for. For a few
 * rows, the kernel shares a sum among threads anyway. */
enum { MOST_PIECES = 4, LEAST_TERMS = 128, LEAST_WEIGHTS = 1 << 19, LEAST_ROWS = 8 };

static void add_energies(void *argument, int64_t index, const float *row, int64_t length)
{
    (void)index;
    double *energies = argument;
    for (int64_t i = 0; i < length; i++)
        energies[i] += row[i] * row[i];
}

/* Whether the weights of some input have under half the mean energy. Either they make up for an
 * outlying channel, or those of another input amplify one. */
static bool has_uneven_inputs(kr_context *ctx, const kr_constant *weights)
{
    kr_arena scratch = {ctx};
    int64_t count = weights->shape.dims[1];
    double *energies = KR_NEW(&scratch, double, count), mean = 0, least = INFINITY;
    kr_visit_rows(ctx, weights, add_energies, energies);
    for (int64_t i = 0; i < count; i++) {
        mean += energies[i] / (double)count;
        least = fmin(least, energies[i]);
    }
    kr_arena_clear(&scratch);
    return least < mean / 2;
}

static kr_value *multiply_in_pieces(kr_builder *b, const kr_node *layer)
{
    kr_value *x = layer->inputs[0], *weights = layer->inputs[1];
    if (b->module->rounding.weights != KR_HALF_WEIGHTS || !kr_owns_weights(layer) ||
        !kr_shape_is_static(x->shape) || kr_producer_if(x, KR_OP_SLICE))
        return NULL;
    int64_t terms = kr_size(x, -1), pieces = kr_min64(terms / LEAST_TERMS, MOST_PIECES);
    if (pieces < 2 || kr_static_count(weights->shape) < LEAST_WEIGHTS ||
        kr_static_count(x->shape) < LEAST_ROWS * terms ||
        !has_uneven_inputs(b->ctx, kr_constant_of(weights)))
        return NULL;
    int64_t length = (terms + 4 * pieces - 1) / (4 * pieces) * 4; /* channels come in fours */
    kr_value *total = NULL;
    for (int64_t start = 0; start < terms; start += length) {
        int64_t size = kr_min64(length, terms - start);
        kr_value *data = kr_slice_axis(b, x, kr_rank(x) - 1, start, size, 1);
        kr_value *piece = kr_dense(b, data, kr_slice_axis(b, weights, 1, start, size, 1),
                                   total ? NULL : layer->inputs[2]);
        total = total ? kr_add(b, total, piece) : piece;
    }
    return total;
}

const kr_rule kr_half_layer_rules[] = {KR_RULE(KR_OP_DENSE, multiply_in_pieces), {0}};
