/* Winograd's F(m,3) along one axis of a convolution, for m of 2 or 4. Those m rows of the result
 * come from m + 2 combinations of as many rows of the data, each convolved with one combination of
 * the filter's three rows, where the direct way takes 3m. Those convolutions may be done in the
 * same way along another axis. */
#include <math.h>

#include "base/vector.h"
#include "ir/schedule.h"
#include "passes/cost.h"
#include "passes/legalize/windows.h"
#include "passes/simplify/match.h"
#include "targets/litert/litert.h"
#include "targets/litert/passes/passes.h"
#include "targets/litert/profiles/profile.h"

enum { TAPS = 3, MAX_ROWS = 4, MAX_PRODUCTS = MAX_ROWS + TAPS - 1 };

/* F(m,3) samples polynomials at the first m + 1 of these, and at infinity. */
static const double points[MAX_PRODUCTS - 1] = {0, 1, -1, 0.5, -0.5};

/* For each spatial axis, the rows that one step gives; or 1, to convolve it directly. */
typedef struct tiling {
    int rows[KR_MAX_SPATIAL];
} tiling;

typedef struct convolution {
    kr_value *x, *bias;
    const kr_constant *filter; /* [outputs, spatial..., inputs], for one product after another */
    kr_window window;          /* channels-last */
} convolution;

/* ---- The three transforms ---- */

/* The coefficients of the product of (x - p) over the finite points, but for one. */
static void vanishing_polynomial(int rows, int skipped, double coefficients[MAX_PRODUCTS])
{
    for (int i = 0; i < MAX_PRODUCTS; i++)
        coefficients[i] = i == 0;
    for (int k = 0; k <= rows; k++)
        for (int i = MAX_PRODUCTS - 1; i >= 0 && k != skipped; i--)
            coefficients[i] = (i ? coefficients[i - 1] : 0) - points[k] * coefficients[i];
}

/* An axis of a volume, or of an image, as the height or the width of an image. */
static kr_value *as_image(kr_builder *b, kr_value *x, int *spatial)
{
    if (kr_rank(x) == 4)
        return x;
    bool is_depth = *spatial == 0;
    *spatial -= !is_depth;
    return is_depth ? kr_merge_axes(b, x, 2, 4) : kr_merge_axes(b, x, 0, 2);
}

/* One combination of the rows of each step, by a depthwise convolution. It has only the taps that
 * are not zero, for which XNNPACK has shorter kernels: every other one, or all but the ends. */
static kr_value *combine_data(kr_builder *b, const convolution *c, int spatial, int rows,
                              int product)
{
    double coefficients[MAX_PRODUCTS], taps[MAX_PRODUCTS];
    vanishing_polynomial(rows, product, coefficients);
    int64_t before = c->window.before[spatial], padding = before + c->window.after[spatial];
    bool is_even = product == 0, skips = is_even || (product > rows && before > 0);
    int first = !is_even && before > 0, last = product > rows ? rows + 1 : rows, count = 0;
    for (int i = first; i <= last; i += 1 + skips)
        taps[count++] = coefficients[i];

    kr_dim size = kr_dim_add(b->dims, kr_size(c->x, spatial + 1), padding - (TAPS - 1));
    kr_dim steps = kr_dim_ceil_div(b->dims, size, rows);
    kr_shape shape = kr_shape_with(c->x->shape, spatial + 1, steps);
    int64_t spare = kr_is_static(size) ? steps * rows - size : rows - 1;
    int64_t after = c->window.after[spatial] + spare - (rows + 1 - last);
    kr_value *x = as_image(b, c->x, &spatial);

    kr_conv_attrs attrs = {kr_unit_window(), kr_size(x, 3), 3, 0};
    attrs.window.channels_last = true;
    attrs.window.stride[spatial] = rows;
    attrs.window.dilation[spatial] = 1 + skips;
    attrs.window.before[spatial] = before - first;
    attrs.window.after[spatial] = kr_max64(after, 0);
    kr_shape column = kr_shape_with(KR_SHAPE(1, 1, 1, 1), spatial + 1, count);
    const kr_constant *filter =
        kr_constant_broadcast(b->arena, kr_constant_of(kr_reals(b, KR_F32, column, taps)),
                              kr_shape_with(column, 3, attrs.groups));
    return kr_reshape(b, kr_conv(b, KR_OP_CONV, x, kr_constant_value(b, filter), NULL, attrs),
                      shape);
}

/* The filter's polynomial at a point, over the vanishing one's there. `shape` is the result's. */
KR_VECTORIZED static void combine_taps(float *restrict sums, const kr_loose_float *restrict taps,
                                       kr_shape shape, int axis, int rows, int product)
{
    double weights[TAPS] = {0, 0, 1};
    if (product <= rows) {
        double p = points[product], divisor = 1;
        for (int k = 0; k <= rows; k++)
            divisor *= k == product ? 1 : p - points[k];
        for (int i = 0; i < TAPS; i++)
            weights[i] = i ? weights[i - 1] * p : 1 / divisor;
    }
    int64_t count = kr_static_count(shape);
    int64_t run = kr_static_count(kr_shape_between(shape, axis, shape.rank));
    const float w[] = {(float)weights[0], (float)weights[1], (float)weights[2]};
    for (float *sum = sums; sum < sums + count; sum += run, taps += TAPS * run)
        for (int64_t i = 0; i < run; i++)
            sum[i] = w[0] * taps[i] + w[1] * taps[run + i] + w[2] * taps[2 * run + i];
}

/* The first axis from this one on that is tiled; or -1. */
static int next_tiled(tiling t, int spatial)
{
    while (spatial < KR_MAX_SPATIAL && t.rows[spatial] == 1)
        spatial++;
    return spatial < KR_MAX_SPATIAL ? spatial : -1;
}

/* Writes each product's filter, `pitch` elements after the last, and returns the next place. */
static float *combine_filter(kr_arena *scratch, const kr_constant *filter, tiling t, int spatial,
                             float *to, int64_t pitch)
{
    int axis = spatial + 1, rows = t.rows[spatial], next = next_tiled(t, spatial + 1);
    kr_shape shape = kr_shape_with(filter->shape, axis, 1);
    float *partial =
        next < 0 ? NULL : kr_arena_reserve(scratch, kr_static_count(shape), sizeof *to);
    const kr_constant *rest = kr_constant_view(scratch, KR_F32, shape, partial, NULL);
    for (int i = 0; i < rows + TAPS - 1; i++) {
        combine_taps(partial ? partial : to, (const void *)filter->bytes, shape, axis, rows, i);
        to = partial ? combine_filter(scratch, rest, t, next, to, pitch) : to + pitch;
    }
    return to;
}

/* A few outputs at a time, whose taps then stay in the cache. */
static void compute_filters(kr_context *ctx, const kr_thunk *thunk, float *to)
{
    enum { BAND_SIZE = 64 << 10 };
    const kr_dim *rows = thunk->parameters.dims;
    tiling t = {{(int)rows[0], (int)rows[1], (int)rows[2]}};
    int64_t outputs = thunk->source->shape.dims[0];
    int64_t band = kr_max64(BAND_SIZE * outputs / kr_constant_size(thunk->source), 1);
    int64_t each = kr_static_count(kr_shape_with(thunk->shape, 0, 1));
    kr_arena scratch = {ctx};
    for (int64_t first = 0; first < outputs; first += band) {
        const kr_constant *part = kr_constant_slice(&scratch, thunk->source, 0, first,
                                                    kr_min64(band, outputs - first), 1);
        combine_filter(&scratch, kr_constant_dense(&scratch, part), t, next_tiled(t, 0),
                       to + first * each, outputs * each);
        kr_arena_clear(&scratch);
    }
}

/* They are several times the size of the filter, so they are computed only as they are written. */
static const kr_constant *filters_of_products(kr_context *ctx, const kr_constant *filter, tiling t)
{
    kr_thunk thunk = {compute_filters, filter, KR_SHAPE(t.rows[0], t.rows[1], t.rows[2]),
                      filter->shape};
    for (int i = next_tiled(t, 0); i >= 0; i = next_tiled(t, i + 1)) {
        thunk.shape.dims[0] *= t.rows[i] + TAPS - 1;
        thunk.shape.dims[i + 1] = 1;
    }
    return kr_constant_compute(ctx, thunk);
}

/* Row r of the result is the sum of each product times its point to the r. */
static void combine_products(kr_builder *b, kr_value *const *m, int rows, kr_value **y)
{
    for (int pair = 1; pair < rows; pair += 2) {
        kr_value *by_parity[] = {kr_add(b, m[pair], m[pair + 1]), NULL};
        by_parity[1] = kr_sub(b, m[pair], m[pair + 1]);
        double power = 1;
        for (int r = 0; r < rows; r++, power *= points[pair]) {
            kr_value *term = kr_scale(b, by_parity[r % 2], power);
            y[r] = pair == 1 ? term : kr_add(b, y[r], term);
        }
    }
    y[0] = kr_add(b, y[0], m[0]);
    y[rows - 1] = kr_add(b, y[rows - 1], m[rows + 1]);
}

/* ---- A convolution in a tiling ---- */

static kr_value *convolve(kr_builder *b, convolution c, tiling t, int spatial)
{
    if (spatial < 0)
        return kr_conv(b, KR_OP_CONV, c.x, kr_constant_value(b, c.filter), c.bias,
                       (kr_conv_attrs){c.window, 1, 0, kr_rank(c.x) - 1});

    int axis = spatial + 1, rows = t.rows[spatial], next = next_tiled(t, spatial + 1);
    int64_t share = c.filter->shape.dims[0] / (rows + TAPS - 1);
    kr_value *products[MAX_PRODUCTS] = {0}, *y[MAX_ROWS] = {0};
    for (int i = 0; i < rows + TAPS - 1; i++) {
        convolution part = {combine_data(b, &c, spatial, rows, i), .window = c.window};
        part.filter = kr_constant_slice(b->arena, c.filter, 0, i * share, share, 1);
        part.bias = i == 1 ? c.bias : NULL; /* every row has the product at 1 once */
        part.window.before[spatial] = part.window.after[spatial] = 0;
        products[i] = convolve(b, part, t, next);
    }
    combine_products(b, products, rows, y);

    kr_shape shape = y[0]->shape;
    shape.dims[axis] = kr_dim_mul(b->dims, shape.dims[axis], rows);
    kr_value *all = kr_reshape(b, kr_concat(b, (kr_values){rows, y}, axis + 1), shape);
    int64_t lost = TAPS - 1 - c.window.before[spatial] - c.window.after[spatial];
    return kr_slice_axis(b, all, axis, 0, kr_dim_sub(b->dims, kr_size(c.x, axis), lost), 1);
}

/* ---- Choosing a tiling ---- */

/* How many of each thing a convolution has. */
typedef struct extent {
    double places; /* of its result */
    int64_t inputs, outputs, taps;
} extent;

static kr_cost cost_of(kr_builder *b, const kr_node *node, extent e, tiling t, int spatial)
{
    if (spatial == kr_rank(node->outputs) - 2)
        return kr_layer_cost(e.places, e.inputs * e.taps, e.outputs);
    int rows = t.rows[spatial];
    if (rows == 1)
        return cost_of(b, node, e, t, spatial + 1);
    kr_dim size = kr_size(node->outputs, spatial + 1);
    bool is_whole = kr_dim_mod(b->dims, size, rows) == 0;
    double likely = kr_likely_count(b, KR_SHAPE(size)), results = e.places * (double)e.outputs;
    e.places *= ceil(likely / rows) / likely;
    e.taps /= TAPS;

    kr_cost cost = {0};
    double step_inputs = e.places * (double)e.inputs, step_outputs = e.places * (double)e.outputs;
    kr_add_cost(&cost, rows + TAPS - 1, kr_depthwise_cost(step_inputs, rows == 2 ? 3 : 4));
    kr_add_cost(&cost, rows + TAPS - 1, cost_of(b, node, e, t, spatial + 1));
    kr_add_cost(&cost, rows == 2 ? 4 : 13, kr_elementwise_cost(step_outputs));
    kr_add_cost(&cost, 1, kr_copy_cost(step_outputs * rows));
    kr_add_cost(&cost, !is_whole, kr_copy_cost(step_inputs * rows + results));
    return cost;
}

/* The runtime packs a filter for each layer that reads it, so a shared one counts each time. */
static double added_bytes(const kr_node *node, tiling t)
{
    double growth = 1;
    for (int i = 0; i < KR_MAX_SPATIAL; i++)
        growth *= (t.rows[i] + TAPS - 1) / (double)TAPS;
    return (growth - 1) * (double)kr_constant_size(kr_constant_of(node->inputs[1]));
}

static bool can_tile(kr_builder *b, const kr_node *node, int spatial)
{
    const kr_window *w = &node->attrs.window;
    return w->size[spatial] == TAPS && w->stride[spatial] == 1 && w->dilation[spatial] == 1 &&
           kr_dim_at_most(b->dims, 1, kr_size(node->outputs, spatial + 1)) &&
           kr_dim_at_most(b->dims, 1, kr_size(node->inputs[0], spatial + 1));
}

static bool is_candidate(const kr_node *node, const void *unused)
{
    (void)unused;
    return node->op == KR_OP_CONV && node->attrs.window.channels_last &&
           node->attrs.conv.groups == 1 && node->outputs->dtype == KR_F32 &&
           kr_has_constant_weights(node) && !kr_is_coded(node->inputs[1]) &&
           !kr_reads_symbols(node) && kr_is_static(kr_size(node->inputs[0], -1)) &&
           !kr_shape_is_empty(node->inputs[1]->shape);
}

/* The first axis that is longer than 1 is tiled, and perhaps the next. A third would round too
 * much. */
static tiling best_tiling(kr_builder *b, const kr_node *node)
{
    int last = kr_rank(node->outputs) - 1, first = kr_size(node->outputs, 1) == 1 && last == 3;
    extent e = {kr_likely_count(b, kr_shape_with(node->outputs->shape, last, 1)),
                kr_size(node->inputs[0], last), kr_size(node->outputs, last), 1};
    for (int i = 0; i < last - 1; i++)
        e.taps *= node->attrs.window.size[i];
    tiling best = {{1, 1, 1}};
    kr_cost least = cost_of(b, node, e, best, 0);
    int most_across = first == 0 && can_tile(b, node, 1) ? MAX_ROWS : 1;
    for (int across = 1; across <= most_across && can_tile(b, node, first); across *= 2)
        for (int along = 2; along <= MAX_ROWS; along *= 2) {
            tiling t = {{1, across, 1}};
            t.rows[first] = along;
            kr_cost cost = cost_of(b, node, e, t, 0);
            if (kr_is_cheaper(cost, least) && kr_may_add_bytes(b->module, added_bytes(node, t))) {
                best = t;
                least = cost;
            }
        }
    return best;
}

static const char reason[] = "convolve with fewer multiplications";

static kr_value *tile_if_cheaper(kr_builder *b, const kr_node *node, int rank)
{
    if (kr_rank(node->outputs) != rank || !is_candidate(node, NULL))
        return NULL;
    tiling t = best_tiling(b, node);
    if (next_tiled(t, 0) < 0)
        return NULL;
    b->reason = reason;
    b->module->added_bytes += added_bytes(node, t);
    const kr_constant *filter = kr_constant_of(kr_filter_inputs_last(b, node));
    convolution c = {node->inputs[0], node->inputs[2], filters_of_products(b->ctx, filter, t),
                     node->attrs.window};
    return convolve(b, c, t, next_tiled(t, 0));
}

static kr_value *winograd_for_images(kr_builder *b, const kr_node *node)
{
    return tile_if_cheaper(b, node, 4);
}

static kr_value *winograd_for_volumes(kr_builder *b, const kr_node *node)
{
    return tile_if_cheaper(b, node, 5);
}

static const kr_rule image_rules[] = {KR_RULE(KR_OP_CONV, winograd_for_images), {0}};
const kr_rule kr_winograd_volume_rules[] = {KR_RULE(KR_OP_CONV, winograd_for_volumes), {0}};

bool kr_uses_winograd(const kr_compilation *c)
{
    return kr_as_device(c->target)->uses_winograd && c->options.quantize.scheme == KR_UNQUANTIZED &&
           !kr_is_among(&kr_pass_winograd, c->options.skipped);
}

static bool has_candidates(const kr_compilation *c)
{
    return kr_uses_winograd(c) && kr_any_node(c->module->main, is_candidate, NULL);
}

static void winograd(kr_compilation *c)
{
    kr_run_rules_once(c, reason);
}

const kr_pass kr_pass_winograd = {
    .name = "winograd",
    .summary = "saves multiplications in filters of three rows, where that is cheaper",
    .target = &kr_target_litert,
    .phase = KR_MIDDLE,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_legalize, "its ops must fit the target too"},
                      {KR_AFTER, &kr_pass_assign_layout, "interleaving rows would pin the layout"}),
    .condition = "the model has a convolution in float, and XNNPACK will run it",
    .applies = has_candidates,
    .run = winograd,
    .rules = KR_RULE_GROUPS({image_rules}),
    .is_optional = true,
};
