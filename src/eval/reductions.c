/* Kernels that combine or order the elements along axes. */
#include <math.h>
#include <stdlib.h>

#include "base/team.h"
#include "eval/floats.h"

static kr_op combining_op(kr_op reduction)
{
    switch (reduction) {
    case KR_OP_REDUCE_PROD: return KR_OP_MUL;
    case KR_OP_REDUCE_MIN: return KR_OP_MIN;
    case KR_OP_REDUCE_MAX: return KR_OP_MAX;
    default: return KR_OP_ADD;
    }
}

kr_number *kr_reduce_input(const kr_call *call, kr_op reduction, kr_shape shape)
{
    const kr_array *x = call->inputs;
    kr_op op = combining_op(reduction);
    int64_t count = kr_static_count(shape), terms = kr_array_count(x) / count;
    kr_number *totals = kr_identities(call->scratch, op, x->dtype, count);
    kr_strides total_strides = kr_strides_of(shape), strides = kr_strides_of(x->shape);
    kr_accumulate(call->ctx, op, totals, &total_strides, x, &strides, x->shape);
    if (reduction == KR_OP_REDUCE_MEAN && terms > 0)
        for (int64_t i = 0; i < count; i++)
            totals[i].real /= (double)terms;
    return totals;
}

void kr_eval_reduce(const kr_call *call)
{
    const kr_array *y = call->outputs;
    kr_store(y, 0, kr_reduce_input(call, call->op, y->shape), kr_array_count(y));
}

void kr_eval_normalize(const kr_call *call)
{
    kr_shape shape = call->inputs->shape, groups = shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (kr_has_axis(call->attrs->normalize.axes, axis))
            groups.dims[axis] = 1;
    int64_t count = kr_static_count(groups), terms = kr_static_count(shape) / count;
    kr_strides strides = kr_strides_of(groups);
    const kr_walk rows = kr_walk_rows(shape.rank, shape.dims, 1, (const int64_t *[]){strides.of});
    if (call->inputs->dtype == KR_F32 && rows.length == terms && rows.step[0] == 0) {
        for (int64_t start = 0; start < count * terms; start += terms)
            kr_normalize_floats(kr_array_at(call->outputs, start), kr_array_at(call->inputs, start),
                                terms, call->attrs->normalize.epsilon);
        return;
    }

    const kr_number *means = kr_reduce_input(call, KR_OP_REDUCE_MEAN, groups);
    kr_number *elements = KR_NEW(call->scratch, kr_number, count * terms), *x = elements;
    double *spreads = KR_NEW(call->scratch, double, count);
    kr_load(elements, call->inputs, 0, 1, count * terms);
    for (kr_walk w = rows; w.length; kr_walk_next(&w))
        for (int64_t i = 0, group = w.offset[0]; i < w.length; i++, x++, group += w.step[0]) {
            x->real -= means[group].real;
            spreads[group] += x->real * x->real;
        }
    for (int64_t group = 0; group < count; group++)
        spreads[group] = sqrt(spreads[group] / (double)terms + call->attrs->normalize.epsilon);
    x = elements;
    for (kr_walk w = rows; w.length; kr_walk_next(&w))
        for (int64_t i = 0; i < w.length; i++, x++)
            x->real /= spreads[w.offset[0] + i * w.step[0]];
    kr_store(call->outputs, 0, elements, count * terms);
}

/* The first input as lines along one axis, with room for the numbers of one. */
typedef struct lines {
    int64_t count, length, stride;
    kr_number *numbers;
} lines;

static lines lines_along(const kr_call *call, int axis)
{
    kr_axis_view v = kr_view_around(call->inputs->shape, axis);
    return (lines){v.outer * v.inner, v.size, v.inner, KR_NEW(call->scratch, kr_number, v.size)};
}

static int64_t line_start(const lines *all, int64_t line)
{
    return line / all->stride * all->stride * all->length + line % all->stride;
}

static void load_line(const kr_call *call, const lines *all, int64_t line)
{
    kr_load(all->numbers, call->inputs, line_start(all, line), all->stride, all->length);
}

static void store_line(const kr_call *call, const lines *all, int64_t line)
{
    int64_t start = line_start(all, line), run = all->stride == 1 ? all->length : 1;
    for (int64_t i = 0; i < all->length; i += run)
        kr_store(call->outputs, start + i * all->stride, all->numbers + i, run);
}

/* Of floats, among which a NaN neither wins nor loses. */
static int64_t first_extreme(const kr_number *x, int64_t count, bool is_least)
{
    int64_t best = 0;
    double extreme = x[0].real;
    for (int64_t i = 1; i < count; i++)
        if (is_least ? x[i].real < extreme : x[i].real > extreme)
            extreme = x[best = i].real;
    return best;
}

void kr_eval_arg_reduce(const kr_call *call)
{
    lines all = lines_along(call, call->attrs->axis);
    const kr_number *x = all.numbers;
    bool is_least = call->op == KR_OP_ARG_MIN, is_real = kr_is_float(call->inputs->dtype);
    for (int64_t line = 0; line < all.count; line++) {
        load_line(call, &all, line);
        kr_number best = {.integer = is_real ? first_extreme(x, all.length, is_least) : 0};
        for (int64_t i = 1; i < all.length && !is_real; i++) {
            kr_number wins = x[is_least ? i : best.integer];
            kr_combine(call->ctx, KR_OP_LESS, call->inputs->dtype, &wins,
                       &x[is_least ? best.integer : i], 1);
            if (wins.integer)
                best.integer = i;
        }
        kr_store(call->outputs, line, &best, 1);
    }
}

void kr_eval_cumsum(const kr_call *call)
{
    lines all = lines_along(call, call->attrs->cumsum.axis);
    bool is_real = kr_is_float(call->inputs->dtype);
    for (int64_t line = 0; line < all.count; line++) {
        load_line(call, &all, line);
        kr_number total = {0};
        for (int64_t i = 0; i < all.length; i++) {
            kr_number *x = &all.numbers[call->attrs->cumsum.reverse ? all.length - 1 - i : i];
            kr_number before = total;
            if (is_real)
                total.real += x->real;
            else
                total.bits += x->bits;
            *x = call->attrs->cumsum.exclusive ? before : total;
        }
        store_line(call, &all, line);
    }
}

static void softmax(kr_number *x, int64_t count, bool logarithm)
{
    double peak = -INFINITY, total = 0;
    for (int64_t i = 0; i < count; i++)
        peak = x[i].real > peak ? x[i].real : peak;
    for (int64_t i = 0; i < count; i++) {
        double shifted = x[i].real - peak, weight = exp(shifted);
        total += weight;
        x[i].real = logarithm ? shifted : weight;
    }
    double log_total = log(total);
    for (int64_t i = 0; i < count; i++)
        x[i].real = logarithm ? x[i].real - log_total : x[i].real / total;
}

/* Lines that lie across the rows are transposed, a few at a time. */
static void softmax_of_floats(kr_context *ctx, void *argument, int64_t first, int64_t end)
{
    enum { BUNDLE = 16 };
    const kr_call *call = argument;
    kr_axis_view v = kr_view_around(call->inputs->shape, call->attrs->axis);
    size_t size =
        v.inner > 1 ? (size_t)(kr_min64(BUNDLE, v.inner) * v.size) * 2 * sizeof(float) : 0;
    float *rows = kr_heap_alloc(ctx, size);
    for (int64_t line = first, count; line < end; line += count) {
        int64_t start = line / v.inner * v.inner * v.size + line % v.inner;
        void *y = kr_array_at(call->outputs, start), *x = kr_array_at(call->inputs, start);
        count = kr_min64(kr_min64(BUNDLE, end - line), v.inner - line % v.inner);
        if (v.inner == 1) {
            kr_softmax_floats(call->op, y, x, v.size);
            continue;
        }
        float *results = rows + count * v.size;
        kr_fill_strided(&(kr_array){KR_F32, KR_SHAPE(count, v.size), rows}, x,
                        &(kr_strides){{1, v.inner}});
        for (int64_t i = 0; i < count; i++)
            kr_softmax_floats(call->op, results + i * v.size, rows + i * v.size, v.size);
        kr_strided_copy(y, (int64_t[]){v.inner, 1}, results, (int64_t[]){1, v.size}, 2,
                        (int64_t[]){v.size, count}, sizeof(float));
    }
    kr_heap_free(ctx, rows);
}

void kr_eval_softmax(const kr_call *call)
{
    int64_t length = call->inputs->shape.dims[call->attrs->axis];
    if (call->inputs->dtype == KR_F32) {
        kr_share_work(call->ctx, kr_array_count(call->inputs) / length,
                      KR_SHARED_ELEMENTS / length + 1, softmax_of_floats, (void *)call);
        return;
    }
    lines all = lines_along(call, call->attrs->axis);
    for (int64_t line = 0; line < all.count; line++) {
        load_line(call, &all, line);
        softmax(all.numbers, all.length, call->op == KR_OP_LOG_SOFTMAX);
        store_line(call, &all, line);
    }
}

typedef struct candidate {
    uint64_t key;
    int64_t index;
} candidate;

/* Rises with the number. Sorting needs a total order, so NaN is greatest. */
static uint64_t sort_key(kr_dtype dtype, kr_number x)
{
    const uint64_t sign_bit = (uint64_t)1 << 63;
    if (!kr_is_float(dtype))
        return kr_dtype_in(dtype, KR_SIGNED) ? x.bits ^ sign_bit : x.bits;
    return isnan(x.real) ? UINT64_MAX : x.real < 0 ? ~x.bits : x.bits | sign_bit;
}

static int greatest_first(const void *left, const void *right)
{
    const candidate *a = left, *b = right;
    if (a->key != b->key)
        return a->key > b->key ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

/* Sorts the candidates, and keeps the best k. Returns the key that a later one must exceed. */
static uint64_t keep_best(candidate *ranking, int64_t count, int64_t k)
{
    enum { FEW = 32 }; /* which insertion sorts in less time than qsort takes to start */
    if (count > FEW)
        qsort(ranking, (size_t)count, sizeof *ranking, greatest_first);
    for (int64_t i = 1; i < count && count <= FEW; i++) {
        candidate next = ranking[i];
        int64_t place = i;
        for (; place > 0 && ranking[place - 1].key < next.key; place--)
            ranking[place] = ranking[place - 1];
        ranking[place] = next;
    }
    return ranking[k - 1].key;
}

/* Candidates are gathered until there are twice as many as are wanted, and then cut down. So most
 * of a long line meets only a threshold, and a batch of float32 is passed over by its maximum. */
static void rank_line(const kr_array *x, int64_t start, int64_t length, int64_t k,
                      candidate *ranking)
{
    int64_t count = 0;
    uint64_t threshold = 0;
    bool is_full = false;
    for (int64_t done = 0; done < length; done += KR_BATCH) {
        kr_number batch[KR_BATCH];
        int64_t size = kr_min64(KR_BATCH, length - done);
        if (is_full && x->dtype == KR_F32) {
            kr_number peak = {kr_greatest_float(kr_array_at(x, start + done), size)};
            if (sort_key(KR_F32, peak) <= threshold)
                continue;
        }
        kr_load(batch, x, start + done, 1, size);
        for (int64_t i = 0; i < size; i++) {
            uint64_t key = sort_key(x->dtype, batch[i]);
            if (is_full && key <= threshold)
                continue;
            ranking[count++] = (candidate){key, done + i};
            if (count == 2 * k) {
                threshold = keep_best(ranking, count, k);
                count = k;
                is_full = true;
            }
        }
    }
    keep_best(ranking, count, k);
}

void kr_eval_top_k(const kr_call *call)
{
    const kr_array *x = call->inputs;
    int64_t k = call->attrs->count, length = x->shape.dims[x->shape.rank - 1];
    candidate *ranking = KR_NEW(call->scratch, candidate, kr_min64(2 * k, length));
    for (int64_t line = 0; line < kr_array_count(x) / length; line++) {
        rank_line(x, line * length, length, k, ranking);
        for (int64_t i = 0; i < k; i++) {
            kr_number value, index = {.integer = ranking[i].index};
            kr_load(&value, x, line * length + index.integer, 1, 1);
            kr_store(&call->outputs[0], line * k + i, &value, 1);
            kr_store(&call->outputs[1], line * k + i, &index, 1);
        }
    }
}
