/* Logarithms, exponentials, and the trigonometric and hyperbolic functions that the core lacks. */
#include <math.h>

#include "formulas/activations.h"
#include "formulas/composite.h"

/* log(1 + x) has only absolute accuracy. A damped Newton step on tanh(y / 2) = x / (x + 2) makes
 * that relative. x must be finite, and not near -1. */
static kr_value *finite_log1p(kr_builder *b, kr_value *x)
{
    kr_value *u = kr_offset(b, x, 1), *y = kr_unary(b, KR_OP_LOG, u);
    kr_value *ratio = kr_unary(b, KR_OP_TANH, kr_scale(b, y, 0.5));
    kr_value *residual = kr_sub(b, x, kr_mul(b, ratio, kr_offset(b, x, 2)));
    return kr_add(b, y, kr_div(b, residual, u));
}

kr_value *kr_log1p(kr_builder *b, kr_value *x)
{
    kr_value *small = kr_binary_scalar(b, KR_OP_LESS, kr_unary(b, KR_OP_ABS, x), 0.5);
    kr_value *plain = kr_unary(b, KR_OP_LOG, kr_offset(b, x, 1));
    kr_value *near = kr_select(b, small, finite_log1p(b, x), plain);
    /* Not every target's logarithm keeps infinity and NaN. */
    return kr_select(b, kr_binary_scalar(b, KR_OP_LESS, x, INFINITY), near, x);
}

/* tanh(x / 2) * (exp(x) + 1) */
kr_value *kr_expm1(kr_builder *b, kr_value *x)
{
    kr_value *ratio = kr_unary(b, KR_OP_TANH, kr_scale(b, x, 0.5));
    return kr_mul(b, ratio, kr_offset(b, kr_unary(b, KR_OP_EXP, x), 1));
}

/* max(x, 0) + log1p(exp(-|x|)). Its quotient becomes a sigmoid, which XNNPACK gets wrong for huge
 * arguments; exp is 0 long before those. */
kr_value *kr_softplus(kr_builder *b, kr_value *x)
{
    kr_value *distance = kr_clamp(b, kr_unary(b, KR_OP_ABS, x), -INFINITY, 1024);
    kr_value *decay = kr_unary(b, KR_OP_EXP, kr_unary(b, KR_OP_NEG, distance));
    kr_value *excess = finite_log1p(b, decay);
    return kr_add(b, kr_clamp(b, x, 0, INFINITY), excess);
}

/* x * tanh(softplus(x)) = x * n / (n + 2), where n = e (e + 2) and e = exp(x). From 20 on, the
 * fraction is 1; in float16 it is from 5.5 on, just before n would overflow. */
static kr_value *mish_of(kr_builder *b, kr_value *x)
{
    double limit = b->module->rounding.computes_in_half ? 5.5 : 20;
    kr_value *e = kr_unary(b, KR_OP_EXP, kr_clamp(b, x, -INFINITY, limit));
    kr_value *n = kr_mul(b, e, kr_offset(b, e, 2));
    return kr_mul(b, x, kr_div(b, n, kr_offset(b, n, 2)));
}

static kr_value *tan_of(kr_builder *b, kr_value *x)
{
    kr_value *sine = kr_unary(b, KR_OP_SIN, x);
    return kr_div(b, sine, kr_unary(b, KR_OP_COS, x));
}

/* sqrt((1 - x) (1 + x)) */
static kr_value *other_leg(kr_builder *b, kr_value *x)
{
    kr_value *below = kr_scalar_binary(b, KR_OP_SUB, 1, x);
    return kr_unary(b, KR_OP_SQRT, kr_mul(b, below, kr_offset(b, x, 1)));
}

static kr_value *asin_of(kr_builder *b, kr_value *x)
{
    return kr_binary(b, KR_OP_ATAN2, x, other_leg(b, x));
}

static kr_value *acos_of(kr_builder *b, kr_value *x)
{
    return kr_binary(b, KR_OP_ATAN2, other_leg(b, x), x);
}

static kr_value *atan_of(kr_builder *b, kr_value *x)
{
    return kr_binary_scalar(b, KR_OP_ATAN2, x, 1);
}

/* e + 1 / (4 e), where e = exp(|x|) / 2 is formed from exp(|x| / 2), which overflows later. */
static kr_value *cosh_of(kr_builder *b, kr_value *x)
{
    kr_value *root = kr_unary(b, KR_OP_EXP, kr_scale(b, kr_unary(b, KR_OP_ABS, x), 0.5));
    kr_value *e = kr_mul(b, kr_scale(b, root, 0.5), root);
    return kr_add(b, e, kr_scalar_binary(b, KR_OP_DIV, 0.25, e));
}

static kr_value *sinh_of(kr_builder *b, kr_value *x)
{
    kr_value *ratio = kr_unary(b, KR_OP_TANH, x);
    return kr_mul(b, ratio, cosh_of(b, x));
}

/* log1p(excess), where 1 + excess tends to 2 x, and overflows before its logarithm would. From
 * the threshold on, x * x + 1 is x * x; float32's also suits float16. */
static kr_value *area(kr_builder *b, kr_value *x, kr_value *excess)
{
    kr_value *huge = kr_scalar_binary(b, KR_OP_LESS, x->dtype == KR_F64 ? 0x1p28 : 0x1p13, x);
    kr_value *limit = kr_offset(b, kr_unary(b, KR_OP_LOG, x), M_LN2);
    return kr_select(b, huge, limit, finite_log1p(b, excess));
}

static kr_value *with_sign_of(kr_builder *b, kr_value *x, kr_value *magnitude)
{
    return kr_mul(b, magnitude, kr_unary(b, KR_OP_SIGN, x));
}

/* log1p(a + a / (r + sqrt(r^2 + 1))), where a = |x| and r = 1 / a. If r^2 overflows, the quotient
 * is negligible. */
static kr_value *asinh_of(kr_builder *b, kr_value *x)
{
    kr_value *a = kr_unary(b, KR_OP_ABS, x), *r = kr_scalar_binary(b, KR_OP_DIV, 1, a);
    kr_value *root = kr_unary(b, KR_OP_SQRT, kr_offset(b, kr_mul(b, r, r), 1));
    return with_sign_of(b, x, area(b, a, kr_add(b, a, kr_div(b, a, kr_add(b, r, root)))));
}

/* log1p(x - 1 + sqrt(x - 1) sqrt(x + 1)) */
static kr_value *acosh_of(kr_builder *b, kr_value *x)
{
    kr_value *below = kr_offset(b, x, -1), *root = kr_unary(b, KR_OP_SQRT, below);
    root = kr_mul(b, root, kr_unary(b, KR_OP_SQRT, kr_offset(b, x, 1)));
    return area(b, x, kr_add(b, below, root));
}

/* log1p(2 a / (1 - a)) / 2, where a = |x| */
static kr_value *atanh_of(kr_builder *b, kr_value *x)
{
    kr_value *a = kr_unary(b, KR_OP_ABS, x);
    kr_value *odds = kr_div(b, a, kr_scalar_binary(b, KR_OP_SUB, 1, a));
    return with_sign_of(b, x, kr_scale(b, kr_log1p(b, kr_scale(b, odds, 2)), 0.5));
}

kr_roles kr_formula_function(kr_builder *b, const kr_composite_attrs *attrs, kr_roles in)
{
    static kr_value *(*const functions[KR_COMPOSITE_COUNT])(kr_builder *, kr_value *) = {
        [KR_COMPOSITE_ACOS] = acos_of,         [KR_COMPOSITE_ACOSH] = acosh_of,
        [KR_COMPOSITE_ASIN] = asin_of,         [KR_COMPOSITE_ASINH] = asinh_of,
        [KR_COMPOSITE_ATAN] = atan_of,         [KR_COMPOSITE_ATANH] = atanh_of,
        [KR_COMPOSITE_COSH] = cosh_of,         [KR_COMPOSITE_SINH] = sinh_of,
        [KR_COMPOSITE_TAN] = tan_of,           [KR_COMPOSITE_MISH] = mish_of,
        [KR_COMPOSITE_SOFTPLUS] = kr_softplus,
    };
    kr_value *x = in.items[0];
    return (kr_roles){{kr_cast(b, functions[attrs->kind](b, kr_widen(b, x)), x->dtype)}};
}
