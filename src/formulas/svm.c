#include "formulas/svm.h"

#include <math.h>

#include "formulas/repeat.h"

static kr_value *sum_along(kr_builder *b, kr_value *x, int axis)
{
    return kr_reduce(b, KR_OP_REDUCE_SUM, x, KR_AXIS(axis));
}

/* ---- Kernels ---- */

kr_value *kr_squared_distances(kr_builder *b, kr_value *x, kr_value *vectors)
{
    kr_require_rank(b->dims, x, "the input", 2);
    kr_require_rank(b->dims, vectors, "the vectors", 2);
    kr_same_size(b->dims, kr_size(x, 1), "the input's features", kr_size(vectors, 1), "a vector's");
    kr_value *gaps = kr_sub(b, kr_unsqueeze(b, x, 1), vectors);
    return kr_squeeze(b, sum_along(b, kr_mul(b, gaps, gaps), 2), KR_AXIS(2));
}

/* |x - v|^2 = |x|^2 - 2 x.v + |v|^2 is a matrix product, but cancels. It is used about the vectors'
 * centre, and only if gamma |v|^2 is so small there that the exponent is good to about 1e-5. */
static kr_value *radial_exponents(kr_builder *b, kr_value *x, kr_value *vectors, double gamma)
{
    static const double most = 64;
    kr_value *centre = kr_reduce(b, KR_OP_REDUCE_MEAN, vectors, KR_AXIS(0));
    kr_value *centred = kr_sub(b, vectors, centre);
    kr_value *squares = kr_squeeze(b, sum_along(b, kr_mul(b, centred, centred), 1), KR_AXIS(1));
    double greatest;
    if (!kr_splat_of(b, kr_reduce(b, KR_OP_REDUCE_MAX, squares, KR_AXIS(0)), &greatest) ||
        !(fabs(gamma) * greatest <= most))
        return kr_scale(b, kr_squared_distances(b, x, vectors), -gamma);
    x = kr_sub(b, x, centre);
    kr_value *weights = kr_scale(b, centred, 2 * gamma);
    kr_value *y = kr_dense(b, x, weights, kr_scale(b, squares, -gamma));
    return kr_sub(b, y, kr_scale(b, sum_along(b, kr_mul(b, x, x), 1), gamma));
}

kr_value *kr_kernel_values(kr_builder *b, kr_svm_kernel kernel, kr_value *x, kr_value *vectors)
{
    kr_same_size(b->dims, kr_size(x, 1), "the input's features", kr_size(vectors, 1), "a vector's");
    if (kernel.kind == KR_RADIAL_KERNEL)
        return kr_unary(b, KR_OP_EXP, radial_exponents(b, x, vectors, kernel.gamma));
    kr_value *y = kr_dense(b, x, vectors, NULL);
    if (kernel.kind == KR_LINEAR_KERNEL)
        return y;
    y = kr_offset(b, kr_scale(b, y, kernel.gamma), kernel.offset);
    return kernel.kind == KR_SIGMOID_KERNEL ? kr_unary(b, KR_OP_TANH, y)
                                            : kr_binary_scalar(b, KR_OP_POW, y, kernel.degree);
}

/* ---- Pairs of classes ---- */

static int64_t pair_count(int64_t classes)
{
    return classes * (classes - 1) / 2;
}

/* A class has a row of coefficients for each other class, so a pair's sum has a part from each. */
kr_value *kr_pairwise_decisions(kr_builder *b, kr_value *kernels, kr_value *coefficients,
                                const int64_t *counts, int classes)
{
    if (classes == 2)
        return kr_dense(b, kernels, coefficients, NULL);
    kr_values parts = {classes, KR_NEW(b->arena, kr_value *, classes)};
    int64_t pairs = pair_count(classes), start = 0, pair = 0;
    int64_t *places = KR_NEW(b->arena, int64_t, 2 * pairs);
    for (int64_t i = 0; i < classes; start += counts[i++]) {
        kr_value *own = kr_slice_axis(b, kernels, 1, start, counts[i], 1);
        parts.items[i] =
            kr_dense(b, own, kr_slice_axis(b, coefficients, 1, start, counts[i], 1), NULL);
        for (int64_t j = i + 1; j < classes; j++, pair++) {
            places[pair] = i * (classes - 1) + j - 1;
            places[pairs + pair] = j * (classes - 1) + i;
        }
    }
    kr_value *all = kr_concat(b, parts, 1);
    kr_value *first = kr_gather(b, all, kr_ints(b, KR_I32, KR_SHAPE(pairs), places), 1);
    return kr_add(b, first,
                  kr_gather(b, all, kr_ints(b, KR_I32, KR_SHAPE(pairs), places + pairs), 1));
}

/* [rows, classes, classes]: the share of each pair that goes to the class of the row, where
 * `shares` has that of the first class. The diagonal is 0. */
static kr_value *share_matrix(kr_builder *b, kr_value *shares, int classes)
{
    int64_t pairs = pair_count(classes), pair = 0;
    int64_t *places = KR_NEW(b->arena, int64_t, (int64_t)classes *classes);
    for (int64_t i = 0; i < classes; i++) {
        places[i * classes + i] = 2 * pairs;
        for (int64_t j = i + 1; j < classes; j++, pair++) {
            places[i * classes + j] = pair;
            places[j * classes + i] = pairs + pair;
        }
    }
    kr_value *rest = kr_scalar_binary(b, KR_OP_SUB, 1, shares);
    kr_value *zero = kr_full(b, shares->dtype, KR_SHAPE(kr_size(shares, 0), 1), 0);
    kr_value *all = kr_concat(b, KR_VALUES(shares, rest, zero), 1);
    return kr_gather(b, all, kr_ints(b, KR_I32, KR_SHAPE(classes, classes), places), 1);
}

kr_value *kr_pairwise_wins(kr_builder *b, kr_value *decisions, int classes)
{
    kr_value *won = kr_cast(b, kr_scalar_binary(b, KR_OP_LESS, 0, decisions), decisions->dtype);
    return kr_squeeze(b, sum_along(b, share_matrix(b, won, classes), 2), KR_AXIS(2));
}

/* ---- Coupling: minimizing p'Qp, a class at a time, while p adds up to 1 ---- */

typedef struct coupling {
    int classes;
    kr_value *q, *diagonal; /* [rows, classes, classes] and [rows, classes] */
} coupling;

/* p'Qp - Qp, which is 0 at the minimum. */
static kr_value *residuals(kr_builder *b, const coupling *c, kr_value *p)
{
    kr_value *terms = kr_mul(b, c->q, kr_unsqueeze(b, p, 1));
    kr_value *products = kr_squeeze(b, sum_along(b, terms, 2), KR_AXIS(2));
    return kr_sub(b, sum_along(b, kr_mul(b, p, products), 1), products);
}

/* [rows, 1]: 1 for the rows that take another sweep, and 0 for the others. */
static kr_value *unsettled(kr_builder *b, const coupling *c, kr_value *p)
{
    kr_value *errors = kr_unary(b, KR_OP_ABS, residuals(b, c, p));
    kr_value *worst = kr_reduce(b, KR_OP_REDUCE_MAX, errors, KR_AXIS(1));
    return kr_cast(b, kr_scalar_binary(b, KR_OP_LESS_EQUAL, 0.005 / c->classes, worst), p->dtype);
}

enum { PROBABILITIES, UNSETTLED, SWEEP };

static void adjust_class(kr_builder *b, kr_value *index, kr_value **state, const void *argument)
{
    const coupling *c = argument;
    kr_value *p = state[PROBABILITIES];
    kr_value *chosen =
        kr_cast(b, kr_binary(b, KR_OP_EQUAL, kr_iota(b, c->classes), index), p->dtype);
    kr_value *steps = kr_div(b, residuals(b, c, p), c->diagonal);
    steps = kr_mul(b, kr_mul(b, steps, chosen), state[UNSETTLED]);
    kr_value *total = kr_offset(b, sum_along(b, steps, 1), 1);
    state[PROBABILITIES] = kr_div(b, kr_add(b, p, steps), total);
}

static void build_condition(kr_builder *b)
{
    enum { MAX_SWEEPS = 100 };
    kr_value **state = b->graph->parameters.items;
    kr_value *count = kr_reshape(b, sum_along(b, state[UNSETTLED], 0), KR_SCALAR);
    kr_value *any = kr_scalar_binary(b, KR_OP_LESS, 0, count);
    kr_return(b, KR_VALUES(kr_binary(b, KR_OP_AND, any,
                                     kr_binary_scalar(b, KR_OP_LESS, state[SWEEP], MAX_SWEEPS))));
}

static void build_sweep(kr_builder *b, const coupling *c)
{
    kr_value **given = b->graph->parameters.items;
    kr_value *state[] = {given[PROBABILITIES], given[UNSETTLED], given[SWEEP]};
    kr_repeat(b, c->classes, (kr_values){UNSETTLED + 1, state}, adjust_class, c);
    state[UNSETTLED] = unsettled(b, c, state[PROBABILITIES]);
    state[SWEEP] = kr_offset(b, state[SWEEP], 1);
    kr_return(b, (kr_values){KR_COUNT_OF(state), state});
}

kr_value *kr_couple_probabilities(kr_builder *b, kr_value *chances, int classes)
{
    kr_value *wins = share_matrix(b, kr_clamp(b, chances, 1e-7, 1 - 1e-7), classes);
    kr_value *losses = kr_move_axis(b, wins, 1, 2);
    kr_value *diagonal = sum_along(b, kr_mul(b, losses, losses), 2);
    kr_value *column = kr_unsqueeze(b, kr_iota(b, classes), 1);
    kr_value *on_diagonal = kr_binary(b, KR_OP_EQUAL, column, kr_iota(b, classes));
    coupling c = {classes, kr_mul(b, diagonal, kr_cast(b, on_diagonal, wins->dtype))};
    c.q = kr_sub(b, c.q, kr_mul(b, wins, losses));
    c.diagonal = kr_squeeze(b, diagonal, KR_AXIS(2));

    kr_value *even = kr_full(b, wins->dtype, c.diagonal->shape, 1.0 / classes);
    kr_value *pending = unsettled(b, &c, even);
    kr_node *loop = kr_begin_while(b, KR_VALUES(even, pending, kr_scalar(b, KR_I32, 0)), NULL);
    kr_builder condition = kr_region(b, loop, KR_CONDITION), body = kr_region(b, loop, KR_BODY);
    build_condition(&condition);
    build_sweep(&body, &c);
    return kr_end_while(b, loop).items[PROBABILITIES];
}
