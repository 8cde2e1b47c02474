/* Evaluation of dimensions, given values for their symbols. */
#include "ir/dim.h"

typedef struct memo {
    int64_t value;
    uint64_t version; /* 0 while unknown */
} memo;

struct kr_dim_values {
    const kr_dims *dims;
    memo *memos;
    uint64_t version; /* rises whenever a symbol is set, which outdates the other memos */
    bool nominal;
};

kr_dim_values *kr_dim_values_new(kr_arena *arena, const kr_dims *dims)
{
    kr_dim_values *values = KR_NEW(arena, kr_dim_values, 1);
    *values = (kr_dim_values){dims, KR_NEW(arena, memo, dims->exprs.count), 1};
    return values;
}

kr_dim_values *kr_dim_values_nominal(kr_arena *arena, const kr_dims *dims, int64_t size)
{
    kr_dim_values *values = kr_dim_values_new(arena, dims);
    values->nominal = true;
    for (int i = 0; i < dims->exprs.count; i++) {
        const kr_expr *expr = dims->exprs.items[i];
        if (expr->kind == KR_EXPR_SYMBOL)
            kr_dim_values_set(values, expr->self,
                              kr_max64(expr->range.low, kr_min64(expr->range.high, size)));
    }
    return values;
}

void kr_dim_values_set(kr_dim_values *values, kr_dim symbol, int64_t value)
{
    values->memos[kr_dim_index(symbol)] = (memo){value, ++values->version};
}

static int64_t compute(kr_dim_values *values, const kr_expr *expr)
{
    kr_context *ctx = values->dims->ctx;
    if (expr->kind == KR_EXPR_SUM || expr->kind == KR_EXPR_PRODUCT) {
        int64_t total = expr->kind == KR_EXPR_SUM ? expr->constant : 1;
        for (int i = 0; i < expr->count; i++) {
            int64_t operand = kr_dim_evaluate(values, expr->operands[i]);
            total = expr->kind == KR_EXPR_PRODUCT
                        ? kr_checked_mul(ctx, total, operand)
                        : kr_checked_add(ctx, total,
                                         kr_checked_mul(ctx, expr->coefficients[i], operand));
        }
        return total;
    }
    int64_t a = kr_dim_evaluate(values, expr->operands[0]);
    int64_t b = kr_dim_evaluate(values, expr->operands[1]);
    switch (expr->kind) {
    case KR_EXPR_MIN: return kr_min64(a, b);
    case KR_EXPR_MAX: return kr_max64(a, b);
    case KR_EXPR_BROADCAST: return a == 1 ? b : a;
    default:
        if (b == 0 && !values->nominal)
            kr_fail(ctx, KR_INVALID_MODEL, "a size is divided by zero");
        return b == 0 ? 0 : b == -1 ? kr_checked_mul(ctx, a, -1) : kr_floor_div64(a, b);
    }
}

int64_t kr_dim_evaluate(kr_dim_values *values, kr_dim dim)
{
    if (kr_is_static(dim))
        return dim;
    const kr_expr *expr = kr_dim_expr(values->dims, dim);
    memo *known = &values->memos[kr_dim_index(dim)];
    if (expr->kind == KR_EXPR_SYMBOL && known->version == 0)
        kr_fail(values->dims->ctx, KR_INTERNAL_ERROR, "the size %s is used before it is known",
                kr_dim_text(values->dims, dim));
    if (expr->kind != KR_EXPR_SYMBOL && known->version != values->version)
        *known = (memo){compute(values, expr), values->version};
    return known->value;
}
