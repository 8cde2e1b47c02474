/* Interning of dimension expressions, with the range and the symbols of each. */
#include <string.h>

#include "ir/polynomial.h"

enum { MAX_DEPTH = 512, MAX_SYMBOLS = 256 };
#define UNBOUNDED ((int64_t)1 << 62)

static int64_t saturate(int64_t value)
{
    return kr_max64(-UNBOUNDED, kr_min64(UNBOUNDED, value));
}

static int64_t saturated_mul(int64_t a, int64_t b)
{
    int64_t product;
    if (__builtin_mul_overflow(a, b, &product))
        return (a < 0) != (b < 0) ? -UNBOUNDED : UNBOUNDED;
    return saturate(product);
}

static kr_range multiply_ranges(kr_range a, kr_range b)
{
    int64_t corners[] = {saturated_mul(a.low, b.low), saturated_mul(a.low, b.high),
                         saturated_mul(a.high, b.low), saturated_mul(a.high, b.high)};
    return (kr_range){kr_min64(kr_min64(corners[0], corners[1]), kr_min64(corners[2], corners[3])),
                      kr_max64(kr_max64(corners[0], corners[1]), kr_max64(corners[2], corners[3]))};
}

/* An open end stays open. */
static kr_range add_ranges(kr_range a, kr_range b)
{
    bool no_low = a.low == -UNBOUNDED || b.low == -UNBOUNDED;
    bool no_high = a.high == UNBOUNDED || b.high == UNBOUNDED;
    return (kr_range){no_low ? -UNBOUNDED : saturate(a.low + kr_min64(b.low, UNBOUNDED - 1)),
                      no_high ? UNBOUNDED : saturate(a.high + b.high)};
}

static kr_range divide_ranges(kr_range a, kr_range b)
{
    if (b.low < 0) {
        int64_t magnitude = kr_max64(-a.low, a.high);
        return (kr_range){-magnitude, magnitude};
    }
    int64_t least = kr_max64(b.low, 1), most = kr_max64(b.high, 1);
    return (kr_range){a.low == -UNBOUNDED ? a.low : kr_floor_div64(a.low, a.low < 0 ? least : most),
                      a.high == UNBOUNDED ? a.high
                                          : kr_floor_div64(a.high, a.high < 0 ? most : least)};
}

kr_range kr_dim_range(const kr_dims *dims, kr_dim dim)
{
    return kr_is_static(dim) ? (kr_range){dim, dim} : kr_dim_expr(dims, dim)->range;
}

static kr_range operand_range(const kr_dims *dims, kr_dim dim)
{
    kr_range range = kr_dim_range(dims, dim);
    return (kr_range){saturate(range.low), saturate(range.high)};
}

static kr_range range_of(const kr_dims *dims, const kr_expr *expr)
{
    kr_range a = operand_range(dims, expr->operands[0]);
    kr_range b = operand_range(dims, expr->operands[expr->count - 1]);
    switch (expr->kind) {
    case KR_EXPR_SUM:
        a = operand_range(dims, expr->constant);
        for (int i = 0; i < expr->count; i++) {
            kr_range coefficient = {expr->coefficients[i], expr->coefficients[i]};
            a = add_ranges(a, multiply_ranges(coefficient, operand_range(dims, expr->operands[i])));
        }
        return a;
    case KR_EXPR_PRODUCT:
        for (int i = 1; i < expr->count; i++)
            a = multiply_ranges(a, operand_range(dims, expr->operands[i]));
        return a;
    case KR_EXPR_FLOOR_DIV: return divide_ranges(a, b);
    case KR_EXPR_MIN: return (kr_range){kr_min64(a.low, b.low), kr_min64(a.high, b.high)};
    case KR_EXPR_MAX: return (kr_range){kr_max64(a.low, b.low), kr_max64(a.high, b.high)};
    default: return (kr_range){kr_max64(0, kr_min64(a.low, b.low)), kr_max64(a.high, b.high)};
    }
}

void kr_dim_refresh_ranges(kr_dims *dims)
{
    for (int i = 0; i < dims->exprs.count; i++) {
        kr_expr *expr = dims->exprs.items[i];
        if (expr->kind == KR_EXPR_SYMBOL)
            continue;
        kr_range range = range_of(dims, expr);
        expr->range.low = kr_min64(kr_max64(expr->range.low, range.low), expr->range.high);
    }
}

/* Fills in the depth and the symbols. */
static void survey_operands(kr_dims *dims, kr_expr *expr)
{
    kr_dim symbols[MAX_SYMBOLS];
    int count = 0;
    for (int i = 0; i < expr->count; i++) {
        if (kr_is_static(expr->operands[i]))
            continue;
        const kr_expr *operand = kr_dim_expr(dims, expr->operands[i]);
        expr->depth = (int)kr_max64(expr->depth, operand->depth + 1);
        if (expr->depth > MAX_DEPTH || count + operand->symbol_count > MAX_SYMBOLS)
            kr_fail(dims->ctx, KR_UNSUPPORTED,
                    "a dynamic size depends on too many others\n"
                    "fix some dynamic sizes with --dim or --shape");
        for (int j = 0, at = 0; j < operand->symbol_count; j++) {
            while (at < count && symbols[at] < operand->symbols[j])
                at++;
            if (at < count && symbols[at] == operand->symbols[j])
                continue;
            memmove(symbols + at + 1, symbols + at, (size_t)(count++ - at) * sizeof(kr_dim));
            symbols[at] = operand->symbols[j];
        }
    }
    expr->symbol_count = count;
    expr->symbols = KR_COPY(&dims->ctx->arena, kr_dim, symbols, count);
}

static kr_expr *append(kr_dims *dims, kr_expr draft)
{
    kr_expr *expr = KR_COPY(&dims->ctx->arena, kr_expr, &draft, 1);
    expr->self = expr->equals = (kr_dim)((uint64_t)KR_DIM_TAG << 32 | (uint64_t)dims->exprs.count);
    KR_PUSH(&dims->ctx->arena, dims->exprs, expr);
    return expr;
}

static bool same_expr(const void *item, const void *key)
{
    const kr_expr *a = item, *b = key;
    size_t size = (size_t)a->count * sizeof(int64_t);
    return a->kind == b->kind && a->count == b->count && a->constant == b->constant &&
           memcmp(a->operands, b->operands, size) == 0 &&
           (a->kind != KR_EXPR_SUM || memcmp(a->coefficients, b->coefficients, size) == 0);
}

kr_dim kr_dim_intern(kr_dims *dims, kr_expr expr)
{
    kr_arena *arena = &dims->ctx->arena;
    size_t size = (size_t)expr.count * sizeof(int64_t);
    uint64_t hash =
        kr_hash_bytes(kr_hash_int(expr.kind, (uint64_t)expr.constant), expr.operands, size);
    if (expr.kind == KR_EXPR_SUM)
        hash = kr_hash_bytes(hash, expr.coefficients, size);
    const kr_expr *known = kr_table_find(&dims->interned, hash, same_expr, &expr);
    if (known)
        return known->self;

    expr.range = range_of(dims, &expr);
    if (expr.range.low == expr.range.high && expr.range.low > -UNBOUNDED &&
        expr.range.low < UNBOUNDED)
        return expr.range.low;
    survey_operands(dims, &expr);
    expr.operands = KR_COPY(arena, kr_dim, expr.operands, expr.count);
    if (expr.kind == KR_EXPR_SUM)
        expr.coefficients = KR_COPY(arena, int64_t, expr.coefficients, expr.count);
    kr_expr *stored = append(dims, expr);
    kr_table_insert(arena, &dims->interned, hash, stored);
    return stored->self;
}

kr_dim kr_dim_fresh(kr_dims *dims, kr_range range)
{
    kr_expr *symbol = append(dims, (kr_expr){.kind = KR_EXPR_SYMBOL, .range = range});
    symbol->symbol_count = 1;
    symbol->symbols = &symbol->self;
    symbol->name = kr_format(&dims->ctx->arena, "?%d", dims->fresh_count++);
    return symbol->self;
}

kr_dim kr_dim_declare(kr_dims *dims, const char *name)
{
    kr_expr *symbol = kr_map_get(&dims->declared, name);
    if (!symbol) {
        symbol = kr_dim_expr(dims, kr_dim_fresh(dims, (kr_range){0, KR_MAX_SIZE}));
        symbol->name = kr_string_from(&dims->ctx->arena, name, strlen(name));
        symbol->declared = true;
        kr_map_set(&dims->ctx->arena, &dims->declared, symbol->name, symbol);
    }
    kr_dim dim = symbol->self;
    while (!kr_is_static(dim) && kr_dim_expr(dims, dim)->equals != dim)
        dim = kr_dim_expr(dims, dim)->equals;
    return dim;
}

bool kr_dim_restrict(kr_dims *dims, kr_dim symbol, kr_range range)
{
    kr_range known = kr_dim_range(dims, symbol);
    kr_range both = {kr_max64(known.low, range.low), kr_min64(known.high, range.high)};
    if (both.low <= both.high && !kr_is_static(symbol)) {
        kr_expr *expr = kr_dim_expr(dims, symbol);
        expr->range = both;
        expr->stated_low = kr_max64(expr->stated_low, range.low);
    }
    return both.low <= both.high;
}

void kr_dim_limit(kr_dims *dims, kr_dim size, int64_t most)
{
    if (!kr_is_static(size) && kr_dim_expr(dims, size)->kind == KR_EXPR_SYMBOL)
        kr_dim_restrict(dims, size, (kr_range){0, most});
}
