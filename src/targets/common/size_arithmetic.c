/* Turns symbolic dimensions into a target's own arithmetic, so that the model computes them. */
#include <string.h>

#include "targets/common/emitter.h"

static const kr_size_arithmetic *arithmetic_of(const kr_emitter *e)
{
    return e->model->dialect->sizes;
}

/* ---- What is at hand ---- */

typedef struct entry {
    kr_shape shape;
    const kr_dim *elements;
    kr_out_tensor *holder;
} entry;

static size_t size_of(const entry *list)
{
    return (size_t)kr_static_count(list->shape) * sizeof(kr_dim);
}

static bool same_list(const void *item, const void *key)
{
    const entry *a = item, *b = key;
    return kr_shape_equal(a->shape, b->shape) && memcmp(a->elements, b->elements, size_of(a)) == 0;
}

static uint64_t hash_list(const entry *list)
{
    return kr_hash_bytes((uint64_t)list->shape.rank, list->elements, size_of(list));
}

kr_out_tensor *kr_find_sizes(const kr_emitter *e, kr_shape shape, const kr_dim *elements)
{
    const entry list = {shape, elements}, *known = NULL;
    for (uint64_t hash = hash_list(&list); e && !known; e = e->outer)
        known = kr_table_find(&e->sizes, hash, same_list, &list);
    return known ? known->holder : NULL;
}

void kr_provide_sizes(kr_emitter *e, const kr_dim *elements, kr_out_tensor *holder)
{
    entry list = {holder->shape,
                  KR_COPY(e->arena, kr_dim, elements, kr_static_count(holder->shape)), holder};
    kr_table_insert(e->arena, &e->sizes, hash_list(&list), KR_COPY(e->arena, entry, &list, 1));
}

/* ---- One dimension ---- */

static kr_out_tensor *combine(kr_emitter *e, kr_size_op op, kr_out_tensor *left, kr_dim right)
{
    return arithmetic_of(e)->combine(e, op, left, kr_emit_size(e, right));
}

static kr_out_tensor *emit_symbol(kr_emitter *e, const kr_node *binder)
{
    int axis = binder->attrs.bind.axis;
    return axis < 0 ? arithmetic_of(e)->read_scalar(e, binder->inputs[0])
                    : arithmetic_of(e)->read_axis(e, binder->inputs[0], axis);
}

static kr_out_tensor *emit_sum(kr_emitter *e, const kr_expr *sum)
{
    kr_out_tensor *total = NULL;
    for (int i = 0; i < sum->count; i++) {
        kr_out_tensor *term = kr_emit_size(e, sum->operands[i]);
        if (sum->coefficients[i] != 1)
            term = combine(e, KR_SIZE_MUL, term, sum->coefficients[i]);
        total = i ? arithmetic_of(e)->combine(e, KR_SIZE_ADD, total, term) : term;
    }
    return sum->constant ? combine(e, KR_SIZE_ADD, total, sum->constant) : total;
}

static kr_out_tensor *emit_broadcast(kr_emitter *e, const kr_expr *expr)
{
    kr_out_tensor *first = kr_emit_size(e, expr->operands[0]), *one = kr_emit_size(e, 1);
    kr_out_tensor *second = kr_emit_size(e, expr->operands[1]);
    return arithmetic_of(e)->select(e, (kr_out_tensor *[]){first, one, second, first});
}

static kr_out_tensor *emit_chain(kr_emitter *e, kr_size_op op, const kr_expr *expr)
{
    kr_out_tensor *result = kr_emit_size(e, expr->operands[0]);
    for (int i = 1; i < expr->count; i++)
        result = combine(e, op, result, expr->operands[i]);
    return result;
}

static kr_size_op division_for(const kr_dims *dims, const kr_expr *quotient)
{
    bool has_no_sign = kr_dim_range(dims, quotient->operands[0]).low >= 0 &&
                       kr_dim_range(dims, quotient->operands[1]).low >= 0;
    return has_no_sign ? KR_SIZE_DIV : KR_SIZE_FLOOR_DIV;
}

static kr_out_tensor *emit_expr(kr_emitter *e, const kr_expr *expr)
{
    kr_out_tensor *own = arithmetic_of(e)->spell ? arithmetic_of(e)->spell(e, expr) : NULL;
    if (own)
        return own;
    switch (expr->kind) {
    case KR_EXPR_SYMBOL: return emit_symbol(e, expr->binder);
    case KR_EXPR_SUM: return emit_sum(e, expr);
    case KR_EXPR_PRODUCT: return emit_chain(e, KR_SIZE_MUL, expr);
    case KR_EXPR_FLOOR_DIV: return emit_chain(e, division_for(e->builder->dims, expr), expr);
    case KR_EXPR_MIN: return emit_chain(e, KR_SIZE_MIN, expr);
    case KR_EXPR_MAX: return emit_chain(e, KR_SIZE_MAX, expr);
    default: return emit_broadcast(e, expr);
    }
}

kr_out_tensor *kr_emit_size(kr_emitter *e, kr_dim dim)
{
    return kr_emit_sizes(e, kr_shape_filled(arithmetic_of(e)->rank, 1), &dim);
}

/* ---- Lists ---- */

int64_t kr_static_run(const kr_dim *list, int64_t count)
{
    int64_t run = 0;
    while (run < count && kr_is_static(list[run]))
        run++;
    return run;
}

static kr_out_tensor *constant_list(kr_emitter *e, kr_shape shape, const kr_dim *elements)
{
    const kr_size_arithmetic *arithmetic = arithmetic_of(e);
    int64_t count = kr_static_count(shape);
    for (int64_t i = 0; i < count && arithmetic->narrow; i++)
        if (elements[i] < INT32_MIN || elements[i] > INT32_MAX)
            kr_fail(e->builder->ctx, KR_UNSUPPORTED, "%s holds sizes in 32 bits, and one is %lld",
                    arithmetic->narrow, (long long)elements[i]);
    void *bytes = KR_NEW(e->arena, int64_t, count);
    kr_store_ints(bytes, arithmetic->dtype, elements, count);
    return kr_emit_constant(e, kr_constant_view(e->arena, arithmetic->dtype, shape, bytes, NULL));
}

static kr_out_tensor *compute_list(kr_emitter *e, kr_shape shape, const kr_dim *elements)
{
    int64_t count = kr_static_count(shape);
    int rank = arithmetic_of(e)->rank;
    if (kr_static_run(elements, count) == count)
        return constant_list(e, shape, elements);
    if (shape.rank == rank && count == 1)
        return emit_expr(e, kr_dim_expr(e->builder->dims, elements[0]));
    if (rank && shape.rank != rank)
        return e->model->dialect->reshape(e, kr_emit_sizes(e, KR_SHAPE(count), elements), shape);

    kr_out_tensors parts = {0};
    for (int64_t at = 0; at < count;) {
        kr_shape piece = rank ? KR_SHAPE(kr_max64(kr_static_run(elements + at, count - at), 1))
                              : kr_shape_between(shape, 1, shape.rank);
        kr_out_tensor *part = kr_emit_sizes(e, piece, elements + at);
        KR_PUSH(e->arena, parts, part);
        at += kr_static_count(piece);
    }
    return arithmetic_of(e)->join(e, parts, shape);
}

kr_out_tensor *kr_emit_sizes(kr_emitter *e, kr_shape shape, const kr_dim *elements)
{
    kr_out_tensor *holder = kr_find_sizes(e, shape, elements);
    if (holder)
        return holder;
    kr_purpose purpose = e->purpose;
    e->purpose = KR_FOR_SIZES;
    holder = compute_list(e, shape, elements);
    e->purpose = purpose;
    kr_provide_sizes(e, elements, holder);
    return holder;
}

kr_out_tensor *kr_emit_size_list(kr_emitter *e, kr_shape list)
{
    return kr_emit_sizes(e, KR_SHAPE(list.rank), list.dims);
}

kr_out_tensor *kr_translate_dims(kr_emitter *e, const kr_node *node)
{
    return kr_emit_sizes(e, node->outputs->shape, (const kr_dim *)node->attrs.dims.elements->bytes);
}

kr_shape kr_with_size_implied(kr_shape shape)
{
    for (int axis = 0; axis < shape.rank && !kr_shape_is_empty(shape); axis++)
        if (!kr_is_static(shape.dims[axis]) && kr_shape_is_static(kr_shape_with(shape, axis, -1)))
            return kr_shape_with(shape, axis, -1);
    return shape;
}
