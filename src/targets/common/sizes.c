#include "targets/common/sizes.h"

typedef struct entry {
    kr_dim dim;
    int holder;
} entry;

static bool is_of(const void *item, const void *dim)
{
    return ((const entry *)item)->dim == *(const kr_dim *)dim;
}

bool kr_has_size(const kr_sizes *sizes, kr_dim dim)
{
    return kr_table_find(&sizes->known, kr_hash_int(0, (uint64_t)dim), is_of, &dim) != NULL;
}

void kr_provide_size(kr_sizes *sizes, kr_dim symbol, int holder)
{
    kr_arena *arena = &sizes->dims->ctx->arena;
    kr_table_insert(arena, &sizes->known, kr_hash_int(0, (uint64_t)symbol),
                    KR_COPY(arena, entry, (&(entry){symbol, holder}), 1));
}

static int combine(kr_sizes *sizes, kr_size_op op, int left, kr_dim right)
{
    return sizes->arithmetic->combine(sizes->writer, op, left, kr_held_size(sizes, right));
}

static int emit_symbol(kr_sizes *sizes, const kr_node *binder)
{
    int axis = binder->attrs.bind.axis;
    return axis < 0 ? sizes->arithmetic->read_scalar(sizes->writer, binder->inputs[0])
                    : sizes->arithmetic->read_axis(sizes->writer, binder->inputs[0], axis);
}

static int emit_sum(kr_sizes *sizes, const kr_expr *sum)
{
    int total = 0;
    for (int i = 0; i < sum->count; i++) {
        int term = kr_held_size(sizes, sum->operands[i]);
        if (sum->coefficients[i] != 1)
            term = combine(sizes, KR_SIZE_MUL, term, sum->coefficients[i]);
        total = i ? sizes->arithmetic->combine(sizes->writer, KR_SIZE_ADD, total, term) : term;
    }
    return sum->constant ? combine(sizes, KR_SIZE_ADD, total, sum->constant) : total;
}

static int emit_broadcast(kr_sizes *sizes, const kr_expr *expr)
{
    int first = kr_held_size(sizes, expr->operands[0]), one = kr_held_size(sizes, 1);
    int second = kr_held_size(sizes, expr->operands[1]);
    return sizes->arithmetic->select(sizes->writer, first, one, second, first);
}

static int emit_chain(kr_sizes *sizes, kr_size_op op, const kr_expr *expr)
{
    int result = kr_held_size(sizes, expr->operands[0]);
    for (int i = 1; i < expr->count; i++)
        result = combine(sizes, op, result, expr->operands[i]);
    return result;
}

static kr_size_op division_for(const kr_dims *dims, const kr_expr *quotient)
{
    bool has_no_sign = kr_dim_range(dims, quotient->operands[0]).low >= 0 &&
                       kr_dim_range(dims, quotient->operands[1]).low >= 0;
    return has_no_sign ? KR_SIZE_DIV : KR_SIZE_FLOOR_DIV;
}

static int emit_expr(kr_sizes *sizes, const kr_expr *expr)
{
    switch (expr->kind) {
    case KR_EXPR_SYMBOL: return emit_symbol(sizes, expr->binder);
    case KR_EXPR_SUM: return emit_sum(sizes, expr);
    case KR_EXPR_PRODUCT: return emit_chain(sizes, KR_SIZE_MUL, expr);
    case KR_EXPR_FLOOR_DIV: return emit_chain(sizes, division_for(sizes->dims, expr), expr);
    case KR_EXPR_MIN: return emit_chain(sizes, KR_SIZE_MIN, expr);
    case KR_EXPR_MAX: return emit_chain(sizes, KR_SIZE_MAX, expr);
    default: return emit_broadcast(sizes, expr);
    }
}

int kr_held_size(kr_sizes *sizes, kr_dim dim)
{
    if (kr_is_static(dim))
        return sizes->arithmetic->constant(sizes->writer, dim);
    for (const kr_sizes *scope = sizes; scope; scope = scope->outer) {
        const entry *known =
            kr_table_find(&scope->known, kr_hash_int(0, (uint64_t)dim), is_of, &dim);
        if (known)
            return known->holder;
    }
    int holder = emit_expr(sizes, kr_dim_expr(sizes->dims, dim));
    kr_provide_size(sizes, dim, holder);
    return holder;
}
