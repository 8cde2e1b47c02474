/* Division, ordering and equality of dimensions. */
#include "ir/dim.h"

#include <stdlib.h>

#include "ir/polynomial.h"

enum { PROOF_DEPTH = 3 };

static const kr_expr *expr_if(const kr_dims *dims, kr_dim dim, kr_expr_kind kind)
{
    return !kr_is_static(dim) && kr_dim_expr(dims, dim)->kind == kind ? kr_dim_expr(dims, dim)
                                                                      : NULL;
}

static kr_dim binary(kr_dims *dims, kr_expr_kind kind, kr_dim a, kr_dim b)
{
    bool swap = kind != KR_EXPR_FLOOR_DIV && a > b;
    kr_dim operands[] = {swap ? b : a, swap ? a : b};
    return kr_dim_intern(dims, (kr_expr){.kind = kind, .count = 2, .operands = operands});
}

static int64_t gcd(int64_t a, int64_t b)
{
    return b == 0 ? a : gcd(b, a % b);
}

/* floor(a / divisor) for a divisor over 1, with every whole multiple taken outside. */
static kr_dim divide_by_integer(kr_dims *dims, kr_dim a, int64_t divisor)
{
    kr_polynomial all = {0}, whole = {0}, rest = {0};
    kr_polynomial_add(dims, &all, 1, a);
    whole.constant = kr_floor_div64(all.constant, divisor);
    int64_t common = divisor;
    for (int i = 0; i < all.count; i++) {
        int64_t coefficient = all.coefficients[i], excess = coefficient % divisor;
        kr_polynomial_add(dims, excess ? &rest : &whole,
                          excess ? coefficient : coefficient / divisor, all.terms[i]);
        common = gcd(common, excess < 0 ? -excess : excess);
    }
    kr_dim outside = kr_polynomial_dim(dims, &whole);
    if (rest.count == 0)
        return outside;

    int64_t remainder = all.constant % divisor;
    rest.constant = (remainder < 0 ? remainder + divisor : remainder) / common;
    for (int i = 0; i < rest.count; i++)
        rest.coefficients[i] /= common;
    divisor /= common;
    kr_dim numerator = kr_polynomial_dim(dims, &rest);

    /* floor((floor(x / c) + y) / d) = floor((x + c y) / (c d)) keeps chains of strides flat. */
    for (int i = 0; i < rest.count; i++) {
        const kr_expr *inner = expr_if(dims, rest.terms[i], KR_EXPR_FLOOR_DIV);
        if (!inner || rest.coefficients[i] != 1 || !kr_is_static(inner->operands[1]) ||
            inner->operands[1] > KR_MAX_SIZE / divisor)
            continue;
        int64_t c = inner->operands[1];
        kr_dim y = kr_dim_sub(dims, numerator, inner->self);
        kr_dim flat = kr_dim_add(dims, inner->operands[0], kr_dim_mul(dims, c, y));
        return kr_dim_add(dims, outside, divide_by_integer(dims, flat, c * divisor));
    }
    return kr_dim_add(dims, outside, binary(dims, KR_EXPR_FLOOR_DIV, numerator, divisor));
}

kr_dim kr_dim_floor_div(kr_dims *dims, kr_dim a, kr_dim b)
{
    if (b == 0)
        kr_fail(dims->ctx, KR_INVALID_MODEL, "a size is divided by zero");
    if (kr_is_static(b) && b < 0)
        return kr_dim_floor_div(dims, kr_dim_mul(dims, a, -1), kr_dim_mul(dims, b, -1));
    if (kr_is_static(b))
        return kr_is_static(a) ? kr_floor_div64(a, b) : divide_by_integer(dims, a, b);
    kr_dim quotient;
    if (kr_dim_divide_exactly(dims, a, b, &quotient))
        return quotient;
    /* A size is 0 where a tensor is empty, which must not stop the runtime. */
    b = kr_dim_range(dims, b).low == 0 ? kr_dim_max(dims, b, 1) : b;
    return kr_is_static(b) ? a : binary(dims, KR_EXPR_FLOOR_DIV, a, b);
}

kr_dim kr_dim_ceil_div(kr_dims *dims, kr_dim a, kr_dim b)
{
    if (kr_dim_range(dims, b).low >= 0)
        return kr_dim_floor_div(dims, kr_dim_add(dims, a, kr_dim_sub(dims, b, 1)), b);
    return kr_dim_mul(dims, -1, kr_dim_floor_div(dims, kr_dim_mul(dims, -1, a), b));
}

kr_dim kr_dim_mod(kr_dims *dims, kr_dim a, kr_dim b)
{
    return kr_dim_sub(dims, a, kr_dim_mul(dims, b, kr_dim_floor_div(dims, a, b)));
}

kr_dim kr_dim_factor(kr_dims *dims, kr_dim size, kr_dim *rest)
{
    const kr_expr *sum = expr_if(dims, size, KR_EXPR_SUM);
    const kr_expr *product = expr_if(dims, size, KR_EXPR_PRODUCT);
    kr_dim factor = sum ? llabs(sum->constant) : 1;
    for (int i = 0; sum && i < sum->count; i++)
        factor = gcd(factor, llabs(sum->coefficients[i]));
    if (product && kr_dim_range(dims, product->operands[0]).low >= 0)
        factor = product->operands[0];
    *rest = kr_dim_floor_div(dims, size, factor);
    return sum || kr_dim_range(dims, *rest).low >= 0 ? factor : 1;
}

static bool at_most(kr_dims *dims, kr_dim a, kr_dim b, int depth)
{
    kr_range left = kr_dim_range(dims, a), right = kr_dim_range(dims, b);
    if (a == b || left.high <= right.low)
        return true;
    if (left.low > right.high)
        return false;
    if (!kr_is_static(a) && !kr_is_static(b) && kr_dim_range(dims, kr_dim_sub(dims, b, a)).low >= 0)
        return true;
    if (depth-- == 0)
        return false;

    const kr_expr *e = expr_if(dims, a, KR_EXPR_MAX);
    if (e)
        return at_most(dims, e->operands[0], b, depth) && at_most(dims, e->operands[1], b, depth);
    e = expr_if(dims, b, KR_EXPR_MIN);
    if (e)
        return at_most(dims, a, e->operands[0], depth) && at_most(dims, a, e->operands[1], depth);
    e = expr_if(dims, a, KR_EXPR_MIN);
    if (e && (at_most(dims, e->operands[0], b, depth) || at_most(dims, e->operands[1], b, depth)))
        return true;
    e = expr_if(dims, b, KR_EXPR_MAX);
    if (e && (at_most(dims, a, e->operands[0], depth) || at_most(dims, a, e->operands[1], depth)))
        return true;

    /* floor(x / c) <= b exactly when x < c (b + 1). */
    e = expr_if(dims, a, KR_EXPR_FLOOR_DIV);
    if (!e || !kr_is_static(e->operands[1]) || kr_is_static(b))
        return false;
    kr_dim bound = kr_dim_mul(dims, e->operands[1], kr_dim_add(dims, b, 1));
    return at_most(dims, e->operands[0], kr_dim_sub(dims, bound, 1), depth);
}

bool kr_dim_at_most(kr_dims *dims, kr_dim a, kr_dim b)
{
    return at_most(dims, a, b, PROOF_DEPTH);
}

bool kr_dim_differ(kr_dims *dims, kr_dim a, kr_dim b)
{
    kr_range left = kr_dim_range(dims, a), right = kr_dim_range(dims, b);
    if (left.high < right.low || right.high < left.low)
        return true;
    kr_range gap = kr_dim_range(dims, kr_dim_sub(dims, a, b));
    return gap.low > 0 || gap.high < 0;
}

kr_dim kr_dim_min(kr_dims *dims, kr_dim a, kr_dim b)
{
    if (kr_dim_at_most(dims, a, b))
        return a;
    return kr_dim_at_most(dims, b, a) ? b : binary(dims, KR_EXPR_MIN, a, b);
}

kr_dim kr_dim_max(kr_dims *dims, kr_dim a, kr_dim b)
{
    if (kr_dim_at_most(dims, a, b))
        return b;
    return kr_dim_at_most(dims, b, a) ? a : binary(dims, KR_EXPR_MAX, a, b);
}

kr_dim kr_dim_clamp(kr_dims *dims, kr_dim a, kr_dim low, kr_dim high)
{
    return kr_dim_min(dims, kr_dim_max(dims, a, low), high);
}

kr_dim kr_dim_if_less(kr_dims *dims, kr_dim a, kr_dim b, kr_dim then, kr_dim otherwise)
{
    if (kr_dim_at_most(dims, b, a))
        return otherwise;
    if (kr_dim_range(dims, a).high < kr_dim_range(dims, b).low)
        return then;
    kr_dim is_less = kr_dim_clamp(dims, kr_dim_sub(dims, b, a), 0, 1);
    kr_dim change = kr_dim_mul(dims, is_less, kr_dim_sub(dims, then, otherwise));
    return kr_dim_add(dims, otherwise, change);
}

static kr_expr *open_symbol(const kr_dims *dims, kr_dim dim)
{
    kr_expr *expr = kr_dim_expr(dims, dim);
    return expr->declared && expr->equals == dim ? expr : NULL;
}

/* Solves `zero == 0` where that fixes a declared symbol, or ties it to an older one. */
static void learn(kr_dims *dims, kr_dim zero)
{
    kr_polynomial sum = {0};
    kr_polynomial_add(dims, &sum, 1, zero);
    kr_expr *newest = sum.count ? open_symbol(dims, sum.terms[sum.count - 1]) : NULL;
    if (!newest)
        return;
    int64_t minus_coefficient = kr_checked_mul(dims->ctx, sum.coefficients[sum.count - 1], -1);
    int64_t minus_constant = kr_checked_mul(dims->ctx, sum.constant, -1);
    if (sum.count == 1 && minus_constant % minus_coefficient == 0)
        newest->equals = sum.constant / minus_coefficient;
    else if (sum.count == 2 && sum.constant == 0 && sum.coefficients[0] == minus_coefficient &&
             kr_dim_expr(dims, sum.terms[0])->declared)
        newest->equals = sum.terms[0];
    dims->equality_count += newest->equals != newest->self;
}

bool kr_dim_unify(kr_dims *dims, kr_dim a, kr_dim b, kr_dim *merged)
{
    if (a != b && kr_dim_differ(dims, a, b))
        return false;
    if (a != b && dims->listener)
        dims->listener(dims->listener_argument, a, b);
    if (a != b && dims->learning)
        learn(dims, kr_dim_sub(dims, a, b));
    *merged = kr_is_static(a) || (!kr_is_static(b) && a < b) ? a : b;
    return true;
}

/* Whether broadcasting `a` with `b` always gives `a`. */
static bool absorbs(kr_dims *dims, kr_dim a, kr_dim b)
{
    kr_range range = kr_dim_range(dims, a);
    if (a == b || b == 1 || range.low > 1 || range.high < 1)
        return true;
    const kr_expr *e = expr_if(dims, a, KR_EXPR_BROADCAST);
    if (e && (e->operands[0] == b || e->operands[1] == b))
        return true;
    /* These are 1 whenever a is: a positive size that is no greater, max(a, 1) and min(a, c). */
    if (kr_dim_range(dims, b).low >= 1 && kr_dim_at_most(dims, b, a))
        return true;
    e = expr_if(dims, b, KR_EXPR_MAX);
    if (e && ((e->operands[0] == a && e->operands[1] == 1) ||
              (e->operands[1] == a && e->operands[0] == 1)))
        return true;
    e = expr_if(dims, b, KR_EXPR_MIN);
    return e && ((e->operands[0] == a && kr_dim_range(dims, e->operands[1]).low >= 1) ||
                 (e->operands[1] == a && kr_dim_range(dims, e->operands[0]).low >= 1));
}

bool kr_dim_broadcast(kr_dims *dims, kr_dim a, kr_dim b, kr_dim *merged)
{
    if (kr_dim_differ(dims, a, 1) && kr_dim_differ(dims, b, 1))
        return kr_dim_unify(dims, a, b, merged);
    if (absorbs(dims, a, b))
        *merged = a;
    else
        *merged = absorbs(dims, b, a) ? b : binary(dims, KR_EXPR_BROADCAST, a, b);
    return true;
}

void kr_dim_assume_size(kr_dims *dims, kr_dim dim)
{
    if (dims->learning && !kr_is_static(dim)) {
        kr_range *range = &kr_dim_expr(dims, dim)->range;
        range->low = kr_max64(range->low, 0);
    }
}

/* A size that comes from data is left alone: a frame may well have nothing in it. */
static void assume_at_least(kr_dims *dims, kr_dim dim, int64_t least)
{
    kr_range range = kr_dim_range(dims, dim);
    if (range.low >= least || range.high < least || least > KR_MAX_SIZE)
        return;
    kr_expr *e = kr_dim_expr(dims, dim);
    for (int i = 0; i < e->symbol_count; i++)
        if (!kr_dim_expr(dims, e->symbols[i])->declared)
            return;
    e->range.low = least;
    if (e->kind == KR_EXPR_SUM && e->count == 1 && e->coefficients[0] > 0)
        assume_at_least(dims, e->operands[0],
                        -kr_floor_div64(e->constant - least, e->coefficients[0]));
    if (e->kind == KR_EXPR_FLOOR_DIV && kr_is_static(e->operands[1]) &&
        llabs(least) <= KR_MAX_SIZE && e->operands[1] <= KR_MAX_SIZE)
        assume_at_least(dims, e->operands[0], least * e->operands[1]);
    for (int i = 0; i < e->count && e->kind == KR_EXPR_MIN; i++)
        assume_at_least(dims, e->operands[i], least);
    for (int i = 0; i < e->count && e->kind == KR_EXPR_PRODUCT && least > 0; i++)
        if (kr_dim_range(dims, e->operands[i]).low == 0)
            assume_at_least(dims, e->operands[i], 1);
}

void kr_dim_assume_positive(kr_dims *dims, kr_dim size)
{
    if (!dims->learning || kr_dim_range(dims, size).low > 0)
        return;
    assume_at_least(dims, size, 1);
    if (kr_dim_range(dims, size).low > 0)
        kr_dim_refresh_ranges(dims);
}
