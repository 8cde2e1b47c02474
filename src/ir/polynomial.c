#include "ir/polynomial.h"

#include <string.h>

enum { MAX_FACTORS = 16 };

/* A product of factors in rising order; with none, it is 1. */
typedef struct monomial {
    int count;
    kr_dim factors[MAX_FACTORS];
} monomial;

_Noreturn static void fail_too_complex(kr_dims *dims)
{
    kr_fail(
        dims->ctx, KR_UNSUPPORTED,
        "a dynamic size is too complex to follow\nfix some dynamic sizes with --dim or --shape");
}

/* `term` is anything but a sum. A product whose range holds one value comes as that integer. */
static void add_term(kr_dims *dims, kr_polynomial *sum, int64_t coefficient, kr_dim term)
{
    if (kr_is_static(term)) {
        int64_t addend = kr_checked_mul(dims->ctx, coefficient, term);
        sum->constant = kr_checked_add(dims->ctx, sum->constant, addend);
        return;
    }
    int at = 0;
    while (at < sum->count && sum->terms[at] < term)
        at++;
    if (at == sum->count || sum->terms[at] != term) {
        if (sum->count == KR_MAX_TERMS)
            fail_too_complex(dims);
        for (int i = sum->count++; i > at; i--) {
            sum->terms[i] = sum->terms[i - 1];
            sum->coefficients[i] = sum->coefficients[i - 1];
        }
        sum->terms[at] = term;
        sum->coefficients[at] = 0;
    }
    sum->coefficients[at] = kr_checked_add(dims->ctx, sum->coefficients[at], coefficient);
    if (sum->coefficients[at] != 0)
        return;
    for (sum->count--; at < sum->count; at++) {
        sum->terms[at] = sum->terms[at + 1];
        sum->coefficients[at] = sum->coefficients[at + 1];
    }
}

void kr_polynomial_add(kr_dims *dims, kr_polynomial *sum, int64_t factor, kr_dim dim)
{
    if (kr_is_static(dim)) {
        add_term(dims, sum, kr_checked_mul(dims->ctx, factor, dim), 1);
        return;
    }
    const kr_expr *expr = kr_dim_expr(dims, dim);
    if (expr->kind != KR_EXPR_SUM) {
        add_term(dims, sum, factor, dim);
        return;
    }
    add_term(dims, sum, kr_checked_mul(dims->ctx, factor, expr->constant), 1);
    for (int i = 0; i < expr->count; i++)
        add_term(dims, sum, kr_checked_mul(dims->ctx, factor, expr->coefficients[i]),
                 expr->operands[i]);
}

kr_dim kr_polynomial_dim(kr_dims *dims, const kr_polynomial *sum)
{
    if (!kr_is_static(sum->constant))
        kr_fail(dims->ctx, KR_INVALID_MODEL, "a size is out of range");
    if (sum->count == 0)
        return sum->constant;
    if (sum->count == 1 && sum->constant == 0 && sum->coefficients[0] == 1)
        return sum->terms[0];
    return kr_dim_intern(dims, (kr_expr){.kind = KR_EXPR_SUM,
                                         .count = sum->count,
                                         .operands = sum->terms,
                                         .coefficients = sum->coefficients,
                                         .constant = sum->constant});
}

static int term_count(const kr_dims *dims, kr_dim dim)
{
    const kr_expr *expr = kr_is_static(dim) ? NULL : kr_dim_expr(dims, dim);
    return expr && expr->kind == KR_EXPR_SUM ? expr->count + (expr->constant != 0) : 1;
}

/* Keeps a result within KR_MAX_TERMS by making the longer sum one term, max(sum, sum). Its value
 * is the same, but less can be proved about it. */
static void seal_longer(kr_dims *dims, kr_dim *a, kr_dim *b)
{
    kr_dim *longer = term_count(dims, *a) >= term_count(dims, *b) ? a : b;
    kr_dim twice[] = {*longer, *longer};
    *longer = kr_dim_intern(dims, (kr_expr){.kind = KR_EXPR_MAX, .count = 2, .operands = twice});
}

static kr_dim add_multiple(kr_dims *dims, kr_dim a, int64_t factor, kr_dim b)
{
    if (kr_is_static(a) && kr_is_static(b)) { /* by far the commonest case */
        int64_t total = kr_checked_add(dims->ctx, a, kr_checked_mul(dims->ctx, factor, b));
        if (kr_is_static(total))
            return total;
    }
    while (term_count(dims, a) + term_count(dims, b) > KR_MAX_TERMS)
        seal_longer(dims, &a, &b);
    kr_polynomial sum;
    sum.constant = sum.count = 0; /* the arrays are large, and this is hot */
    kr_polynomial_add(dims, &sum, 1, a);
    kr_polynomial_add(dims, &sum, factor, b);
    return kr_polynomial_dim(dims, &sum);
}

kr_dim kr_dim_add(kr_dims *dims, kr_dim a, kr_dim b)
{
    return add_multiple(dims, a, 1, b);
}

kr_dim kr_dim_sub(kr_dims *dims, kr_dim a, kr_dim b)
{
    return a == b ? 0 : add_multiple(dims, a, -1, b);
}

static monomial factors_of(const kr_dims *dims, kr_dim term)
{
    if (term == 1)
        return (monomial){0};
    const kr_expr *expr = kr_dim_expr(dims, term);
    if (expr->kind != KR_EXPR_PRODUCT)
        return (monomial){1, {term}};
    monomial product = {expr->count};
    memcpy(product.factors, expr->operands, (size_t)expr->count * sizeof(kr_dim));
    return product;
}

static kr_dim term_of(kr_dims *dims, const monomial *product)
{
    if (product->count < 2)
        return product->count ? product->factors[0] : 1;
    return kr_dim_intern(
        dims,
        (kr_expr){.kind = KR_EXPR_PRODUCT, .count = product->count, .operands = product->factors});
}

static kr_dim multiply_terms(kr_dims *dims, kr_dim a, kr_dim b)
{
    monomial product = factors_of(dims, a), more = factors_of(dims, b);
    if (product.count + more.count > MAX_FACTORS)
        fail_too_complex(dims);
    for (int i = 0; i < more.count; i++) {
        int at = product.count++;
        for (; at != 0 && product.factors[at - 1] > more.factors[i]; at--)
            product.factors[at] = product.factors[at - 1];
        product.factors[at] = more.factors[i];
    }
    return term_of(dims, &product);
}

kr_dim kr_dim_mul(kr_dims *dims, kr_dim a, kr_dim b)
{
    if (kr_is_static(a))
        return add_multiple(dims, 0, a, b);
    if (kr_is_static(b))
        return add_multiple(dims, 0, b, a);

    while (term_count(dims, a) * term_count(dims, b) > KR_MAX_TERMS)
        seal_longer(dims, &a, &b);
    kr_polynomial left = {0}, right = {0}, product = {0};
    kr_polynomial_add(dims, &left, 1, a);
    kr_polynomial_add(dims, &right, 1, b);
    kr_polynomial_add(dims, &product, left.constant, b);
    for (int i = 0; i < left.count; i++) {
        add_term(dims, &product, kr_checked_mul(dims->ctx, left.coefficients[i], right.constant),
                 left.terms[i]);
        for (int j = 0; j < right.count; j++) {
            kr_dim term = multiply_terms(dims, left.terms[i], right.terms[j]);
            add_term(dims, &product,
                     kr_checked_mul(dims->ctx, left.coefficients[i], right.coefficients[j]), term);
        }
    }
    return kr_polynomial_dim(dims, &product);
}

/* Orders by degree and then by factors, an order that multiplication preserves. */
static bool outranks(const monomial *a, const monomial *b)
{
    if (a->count != b->count)
        return a->count > b->count;
    for (int i = a->count - 1; i >= 0; i--)
        if (a->factors[i] != b->factors[i])
            return a->factors[i] > b->factors[i];
    return false;
}

static monomial leading_term(kr_dims *dims, kr_dim dim, int64_t *coefficient)
{
    kr_polynomial sum = {0};
    kr_polynomial_add(dims, &sum, 1, dim);
    monomial leader = {0};
    *coefficient = sum.constant;
    for (int i = 0; i < sum.count; i++) {
        monomial candidate = factors_of(dims, sum.terms[i]);
        if (outranks(&candidate, &leader)) {
            leader = candidate;
            *coefficient = sum.coefficients[i];
        }
    }
    return leader;
}

static bool cancel_factors(monomial *product, const monomial *divisor)
{
    int kept = 0, cancelled = 0;
    for (int i = 0; i < product->count; i++) {
        if (cancelled < divisor->count && product->factors[i] == divisor->factors[cancelled])
            cancelled++;
        else
            product->factors[kept++] = product->factors[i];
    }
    product->count = kept;
    return cancelled == divisor->count;
}

bool kr_dim_divide_exactly(kr_dims *dims, kr_dim a, kr_dim b, kr_dim *quotient)
{
    int64_t divisor_coefficient, coefficient;
    monomial divisor = leading_term(dims, b, &divisor_coefficient);
    *quotient = 0;
    for (int steps = 0; a != 0; steps++) {
        monomial leader = leading_term(dims, a, &coefficient);
        if (steps == KR_MAX_TERMS || divisor_coefficient <= 0 ||
            coefficient % divisor_coefficient != 0 || !cancel_factors(&leader, &divisor))
            return false;
        kr_dim part = kr_dim_mul(dims, coefficient / divisor_coefficient, term_of(dims, &leader));
        *quotient = kr_dim_add(dims, *quotient, part);
        a = kr_dim_sub(dims, a, kr_dim_mul(dims, part, b));
    }
    return true;
}
