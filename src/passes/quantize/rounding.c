/* Rounding each layer's weights by GPTQ (gptq.h). The bias then takes what is left in the mean. */
#include "base/parallel.h"
#include "base/vector.h"
#include "passes/quantize/gptq.h"
#include "passes/quantize/study.h"
#include "passes/quantize/weights.h"
#include "passes/simplify/match.h"

/* Added to each variance, as a share of itself and of the mean one. It keeps errors out of
 * directions that only happened to be quiet. Eight bits can afford much more of this caution than
 * four. */
#define BYTE_DAMPING 0.3
#define NIBBLE_DAMPING 0.01

typedef struct rounder {
    kr_arena *arena;
    const kr_moments *m;
    const float *factors; /* by channel of the data; or NULL */
    kr_range range;
    int64_t rows; /* of one group */

    /* Each as [groups, rows, width]. */
    const float *weights, *steps;
    int8_t *codes;
} rounder;

static double factor_at(const rounder *r, int64_t column)
{
    return r->factors ? r->factors[column / r->m->taps] : 1;
}

static double covariance(const rounder *r, int64_t first, int64_t i, int64_t j)
{
    return kr_covariance(r->m, first, i, j) / (factor_at(r, first + i) * factor_at(r, first + j));
}

/* Factors the damped covariance. From few rows, a covariance is mostly chance, so it is also shrunk
 * toward its diagonal. */
static float *factor_covariance(const rounder *r, kr_arena *arena, int64_t first,
                                const kr_ranked *order, int64_t side)
{
    double damping = kr_fits_nibbles(r->range) ? NIBBLE_DAMPING : BYTE_DAMPING;
    double mean = 0, shrinkage = damping + (double)side / (double)r->m->count;
    for (int64_t i = 0; i < side; i++)
        mean += order[i].variance / (double)side;
    float *h = KR_NEW(arena, float, side *side);
    if (!isnormal(mean))
        return h;
    for (int64_t i = 0; i < side; i++) {
        for (int64_t j = 0; j < i; j++)
            h[i * side + j] = (float)(covariance(r, first, order[i].index, order[j].index) / mean);
        h[i * side + i] = (float)(order[i].variance / mean * (1 + shrinkage) + damping);
    }
    kr_factor_covariance(arena->ctx, h, side, (float)damping);
    return h;
}

/* `at` is the tile's first weight. */
static void round_tile(const rounder *r, int64_t at, int64_t rows, const kr_ranked *order,
                       kr_tile_rounding *tile)
{
    for (int64_t t = 0; t < rows; t++)
        for (int64_t k = 0; k < tile->side; k++) {
            int64_t i = at + t * r->m->width + order[k].index;
            tile->weights[k][t] = r->weights[i];
            tile->steps[k][t] = r->steps[i];
        }
    kr_round_tile(tile);
    for (int64_t t = 0; t < rows; t++)
        for (int64_t k = 0; k < tile->side; k++)
            r->codes[at + t * r->m->width + order[k].index] = (int8_t)tile->codes[k][t];
}

static void round_block(const rounder *r, int64_t group, int64_t start)
{
    kr_arena scratch = {r->arena->ctx};
    int64_t width = r->m->width, side = kr_min64(r->m->block, width - start);
    int64_t first = group * width + start;
    kr_ranked *order = KR_NEW(&scratch, kr_ranked, side);
    for (int64_t i = 0; i < side; i++)
        order[i] = (kr_ranked){i, fmax(covariance(r, first, i, i), 0)};
    kr_sort_ranked(order, side);
    kr_tile_column *columns = KR_NEW(&scratch, kr_tile_column, 4 * side);
    kr_tile_rounding tile = {factor_covariance(r, &scratch, first, order, side),
                             side,
                             side,
                             r->range,
                             columns,
                             columns + side,
                             .codes = columns + 2 * side,
                             .errors = columns + 3 * side};
    for (int64_t row = 0; row < r->rows; row += KR_TILE)
        round_tile(r, (group * r->rows + row) * width + start, kr_min64(KR_TILE, r->rows - row),
                   order, &tile);
    kr_arena_clear(&scratch);
}

/* ---- One layer ---- */

/* Puts the axes of the weights in the order of the moments' columns. */
static kr_perm column_order(const kr_node *layer, int rank)
{
    if (layer->op == KR_OP_DENSE)
        return kr_perm_identity(rank);
    return kr_perm_compose(kr_inputs_last_order(&layer->attrs.conv, rank),
                           kr_perm_move(rank, rank - 1, 1));
}

static const kr_constant *as_matrix(kr_arena *arena, const kr_node *layer, const kr_constant *c)
{
    if (layer->op == KR_OP_CONV_TRANSPOSE)
        return kr_weight_rows(arena, layer, c);
    return kr_constant_permute(arena, c, column_order(layer, c->shape.rank));
}

/* `codes` are in the order of the columns. */
static const kr_constant *with_codes(kr_arena *arena, const kr_node *layer,
                                     const kr_constant *nearest, const int8_t *codes)
{
    kr_coded coded;
    kr_constant_coded(arena, nearest, &coded);
    kr_perm order = column_order(layer, nearest->shape.rank);
    coded.codes =
        kr_constant_view(arena, KR_I8, kr_shape_permute(nearest->shape, order), codes, NULL);
    coded.codes = kr_constant_permute(arena, coded.codes, kr_perm_invert(order));
    return kr_constant_decode(arena, coded);
}

typedef struct bias_correction {
    const rounder *r;
    const float *means;
    double coverage, *bias;
} bias_correction;

KR_VECTORIZED static void correct_bias(void *argument, int64_t index, const float *rounded,
                                       int64_t length)
{
    enum { LANES = 16 };
    const bias_correction *c = argument;
    int64_t width = c->r->m->width;
    const float *exact = c->r->weights + index * length;
    const float *means = c->means + index / c->r->rows * width;
    float shifts[LANES] = {0};
    for (int64_t tap = 0; tap < length; tap += width)
        for (int64_t i = 0; i < width; i += LANES)
            for (int64_t lane = 0, count = kr_min64(LANES, width - i); lane < count; lane++)
                shifts[lane] += (exact[tap + i + lane] - rounded[tap + i + lane]) * means[i + lane];
    for (int lane = 0; lane < LANES; lane++)
        c->bias[index] += c->coverage * shifts[lane];
}

static const double *corrected_bias(const rounder *r, const kr_constant *rounded)
{
    const kr_node *layer = r->m->layer;
    const kr_constant *bias = kr_constant_of(layer->inputs[2]);
    int64_t columns = r->m->groups * r->m->width;
    float *means = KR_NEW(r->arena, float, columns);
    for (int64_t i = 0; i < columns; i++)
        means[i] = (float)(kr_column_mean(r->m, i) / factor_at(r, i));
    bias_correction c = {
        r, means, 1,
        KR_COPY(r->arena, double, kr_constant_reals(r->arena, bias), bias->shape.dims[0])};
    for (int i = 0; layer->op == KR_OP_CONV_TRANSPOSE && i < kr_rank(layer->outputs) - 2; i++)
        c.coverage /= (double)layer->attrs.window.stride[i];
    kr_visit_rows(r->arena->ctx, as_matrix(r->arena, layer, rounded), correct_bias, &c);
    return c.bias;
}

static bool is_usable(const kr_moments *m)
{
    bool is_finite = m && m->count > 0;
    for (int64_t i = 0; is_finite && i < m->groups * m->width; i++)
        is_finite = isfinite(m->sums[i]) &&
                    (!m->block || isfinite(m->products[i * m->block + i % m->width % m->block]));
    return is_finite;
}

/* ---- All layers, on all cores ---- */

typedef struct job {
    const kr_node *layer;
    const float *factors;
    const kr_constant *exact, *nearest;
} job;

typedef struct rounding {
    kr_study *study;
    bool equalized;
    KR_LIST(job) jobs;
} rounding;

typedef struct result {
    const int8_t *codes; /* NULL for the nearest */
    const double *bias;
} result;

static void *round_layer(void *argument, kr_arena *arena, int index)
{
    const rounding *all = argument;
    job j = all->jobs.items[index];
    const kr_moments *m = all->study->weights[j.layer->id].moments;
    kr_arena scratch = {arena->ctx};
    rounder r = {arena,
                 m,
                 j.factors,
                 j.nearest->codes,
                 kr_size(j.layer->inputs[2], 0) / m->groups,
                 kr_copy_elements(&scratch, as_matrix(arena, j.layer, j.exact))};
    if (m->block) {
        r.steps =
            kr_copy_elements(&scratch, as_matrix(arena, j.layer, kr_constant_steps(j.nearest)));
        r.codes = kr_arena_reserve(arena, kr_static_count(j.exact->shape), 1);
        for (int64_t group = 0; group < m->groups; group++)
            for (int64_t start = 0; start < m->width; start += m->block)
                round_block(&r, group, start);
    }
    result done = {
        r.codes,
        corrected_bias(&r, r.codes ? with_codes(arena, j.layer, j.nearest, r.codes) : j.nearest)};
    kr_arena_clear(&scratch);
    return KR_COPY(arena, result, &done, 1);
}

static void keep_rounded(void *argument, void *outcome, int index)
{
    const rounding *all = argument;
    const result *done = outcome;
    job j = all->jobs.items[index];
    kr_arena *arena = all->study->arena;
    kr_rounded *rounded = &all->study->weights[j.layer->id].rounded[all->equalized];
    if (done->codes)
        rounded->weights =
            with_codes(arena, j.layer, j.nearest,
                       KR_COPY(arena, int8_t, done->codes, kr_static_count(j.exact->shape)));
    kr_shape shape = rounded->bias->shape;
    rounded->bias =
        kr_constant_cast(arena,
                         kr_constant_view(arena, KR_F64, shape,
                                          KR_COPY(arena, double, done->bias, shape.dims[0]), NULL),
                         KR_F32);
    kr_tell_progress(all->study->c, "rounding weights", index + 1, all->jobs.count);
}

const kr_constant *kr_absorb_factors(kr_arena *arena, const kr_node *layer,
                                     const kr_constant *weights, const float *factors)
{
    if (!factors)
        return weights;
    int in_axis = kr_weights_in_axis(layer), out_axis = kr_weights_out_axis(layer);
    int64_t groups = layer->op == KR_OP_CONV ? layer->attrs.conv.groups : 1;
    if (groups == 1)
        return kr_scale_along(arena, weights, in_axis, factors);

    int64_t inputs = weights->shape.dims[in_axis], outputs = weights->shape.dims[out_axis];
    const kr_constant *grid =
        kr_constant_view(arena, KR_F32, KR_SHAPE(groups, 1, inputs), factors, NULL);
    grid = kr_constant_broadcast(arena, grid, KR_SHAPE(groups, outputs / groups, inputs));
    grid =
        kr_constant_permute(arena, grid, out_axis < in_axis ? KR_PERM(0, 1, 2) : KR_PERM(2, 0, 1));
    kr_shape shape = kr_shape_with(kr_shape_filled(weights->shape.rank, 1), in_axis, inputs);
    grid = kr_constant_reshape(arena, kr_constant_dense(arena, grid),
                               kr_shape_with(shape, out_axis, outputs));
    return kr_constant_scale(arena, weights, grid);
}

void kr_round_weights(kr_study *s, bool equalized)
{
    rounding all = {s, equalized};
    KR_FOR_NODES (node, s->base.plan.order) {
        kr_weights *w = &s->weights[node->id];
        if (!w->nearest)
            continue;
        job j = {node, NULL, kr_constant_of(node->inputs[kr_weights_operand(node)]), w->nearest};
        if (equalized) {
            w->rounded[true] = w->rounded[false];
            j.factors = kr_takes_factors(&s->channels, node, 0)
                            ? s->channels.tensors[node->inputs[0]->id].factors
                            : NULL;
            if (!j.factors)
                continue;
            j.exact = kr_absorb_factors(s->arena, node, j.exact, j.factors);
            j.nearest = kr_nearest_bytes(s->c, node, j.exact);
        }
        w->rounded[equalized] =
            (kr_rounded){j.nearest, kr_is_layer(node) ? kr_constant_of(node->inputs[2]) : NULL};
        if (is_usable(w->moments))
            KR_PUSH(s->arena, all.jobs, j);
    }
    kr_perform_tasks(s->arena->ctx, (kr_tasks){all.jobs.count, round_layer, keep_rounded, &all});
}
