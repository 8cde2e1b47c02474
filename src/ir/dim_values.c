/* Evaluation of dimensions, given values for their symbols. */
#include <math.h>

#include "ir/dim.h"

typedef struct memo {
    int64_t value;
    uint64_t version; /* 0 while unknown */
} memo;

struct kr_dim_values {
    kr_arena *arena;
    const kr_dims *dims;
    KR_LIST(memo) memos; /* by expression */
    uint64_t version;    /* rises whenever a symbol is set, which outdates the other memos */
    bool nominal;
    int64_t nominal_size;
};

kr_dim_values *kr_dim_values_new(kr_arena *arena, const kr_dims *dims)
{
    return KR_COPY(arena, kr_dim_values, &((kr_dim_values){arena, dims, .version = 1}), 1);
}

kr_dim_values *kr_dim_values_nominal(kr_arena *arena, const kr_dims *dims, int64_t size)
{
    kr_dim_values *values = kr_dim_values_new(arena, dims);
    values->nominal = true;
    values->nominal_size = size;
    return values;
}

/* Expressions may be made after the values are. Their operands are older than they are. */
static memo *memo_of(kr_dim_values *values, kr_dim dim)
{
    while (values->memos.count <= kr_dim_index(dim))
        KR_PUSH(values->arena, values->memos, (memo){0});
    return &values->memos.items[kr_dim_index(dim)];
}

void kr_dim_values_set(kr_dim_values *values, kr_dim symbol, int64_t value)
{
    *memo_of(values, symbol) = (memo){value, ++values->version};
}

/* total + a * b. Nominal sizes are only a guess, so they saturate where real ones fail. */
static int64_t add_product(const kr_dim_values *values, int64_t total, int64_t a, int64_t b)
{
    double rough = (double)total + (double)a * (double)b;
    if (values->nominal && fabs((double)total) + fabs((double)a * (double)b) > 0x1p62)
        return (int64_t)fmax(fmin(rough, 0x1p62), -0x1p62);
    return kr_checked_add(values->dims->ctx, total, kr_checked_mul(values->dims->ctx, a, b));
}

static int64_t compute(kr_dim_values *values, const kr_expr *expr)
{
    kr_context *ctx = values->dims->ctx;
    if (expr->kind == KR_EXPR_SUM || expr->kind == KR_EXPR_PRODUCT) {
        int64_t total = expr->kind == KR_EXPR_SUM ? expr->constant : 1;
        for (int i = 0; i < expr->count; i++) {
            int64_t operand = kr_dim_evaluate(values, expr->operands[i]);
            total = expr->kind == KR_EXPR_PRODUCT
                        ? add_product(values, 0, total, operand)
                        : add_product(values, total, expr->coefficients[i], operand);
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
    memo *known = memo_of(values, dim);
    if (expr->kind == KR_EXPR_SYMBOL && known->version == 0 && values->nominal)
        return kr_max64(expr->range.low, kr_min64(expr->range.high, values->nominal_size));
    if (expr->kind == KR_EXPR_SYMBOL && known->version == 0)
        kr_fail(values->dims->ctx, KR_INTERNAL_ERROR, "the size %s is used before it is known",
                kr_dim_text(values->dims, dim));
    if (expr->kind != KR_EXPR_SYMBOL && known->version != values->version)
        *known = (memo){compute(values, expr), values->version};
    return known->value;
}
