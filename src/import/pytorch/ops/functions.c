/* Functions of one number. Integers become floats wherever the declared result is one. */
#include <math.h>

#include "formulas/activations.h"
#include "import/pytorch/ops/shared.h"

static void import_unary(kr_builder *b, kr_aten_node *node)
{
    kr_aten_set(node, kr_unary(b, node->variant, kr_aten_operand(node, 0)));
}

static void import_abs(kr_builder *b, kr_aten_node *node)
{
    kr_aten_arg x = kr_aten_at(node, 0);
    if (kr_aten_is_complex(node, x))
        kr_aten_set(node, kr_complex_magnitude(b, kr_aten_complex(node, x, kr_aten_dtype(node))));
    else
        import_unary(b, node);
}

static void import_exp(kr_builder *b, kr_aten_node *node)
{
    if (!kr_aten_gives_complex(node)) {
        import_unary(b, node);
        return;
    }
    kr_complex z = kr_aten_complex(node, kr_aten_at(node, 0), kr_aten_dtype(node));
    kr_aten_set(node, kr_from_polar(b, kr_unary(b, KR_OP_EXP, z.real), z.imaginary));
}

static void import_composite(kr_builder *b, kr_aten_node *node)
{
    kr_aten_set(node, kr_composite_result(b, (kr_composite_attrs){.kind = node->variant},
                                          (kr_roles){{kr_aten_operand(node, 0)}}));
}

kr_value *kr_truncate(kr_builder *b, kr_value *x)
{
    kr_value *whole = kr_unary(b, KR_OP_FLOOR, kr_unary(b, KR_OP_ABS, x));
    return kr_mul(b, whole, kr_unary(b, KR_OP_SIGN, x));
}

enum { TOWARD_ZERO = -1 }; /* or an op */

static void import_rounding(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    double decimals = (double)kr_aten_int(node, "decimals", 0), power = pow(10, fabs(decimals));
    bool is_cast = node->variant == TOWARD_ZERO && !kr_is_float(kr_aten_dtype(node));
    if (kr_is_float(x->dtype) && !is_cast) {
        x = kr_binary_scalar(b, decimals < 0 ? KR_OP_DIV : KR_OP_MUL, kr_widen(b, x), power);
        x = node->variant == TOWARD_ZERO ? kr_truncate(b, x) : kr_unary(b, node->variant, x);
        x = kr_binary_scalar(b, decimals < 0 ? KR_OP_MUL : KR_OP_DIV, x, power);
    }
    kr_aten_set(node, x);
}

enum { DEGREES, ERFC, EXP2, EXPM1, FRACTION, LOG10, LOG1P, LOG2, RADIANS, RECIPROCAL, SINC };

static kr_value *sinc(kr_builder *b, kr_value *x)
{
    kr_value *angle = kr_scale(b, x, KR_TAU / 2), *is_zero = kr_binary_scalar(b, KR_OP_EQUAL, x, 0);
    kr_value *ratio = kr_div(b, kr_unary(b, KR_OP_SIN, angle), angle);
    return kr_select(b, is_zero, kr_scalar(b, x->dtype, 1), ratio);
}

static kr_value *function_of(kr_builder *b, int function, kr_value *x)
{
    switch (function) {
    case DEGREES: return kr_scale(b, x, 360 / KR_TAU);
    case ERFC: return kr_scalar_binary(b, KR_OP_SUB, 1, kr_unary(b, KR_OP_ERF, x));
    case EXP2: return kr_scalar_binary(b, KR_OP_POW, 2, x);
    /* It is never below x; saying so keeps an infinity that a target's product would round. */
    case EXPM1: return kr_binary(b, KR_OP_MAX, kr_expm1(b, x), x);
    case FRACTION: return kr_sub(b, x, kr_truncate(b, x));
    case LOG10: return kr_binary_scalar(b, KR_OP_DIV, kr_unary(b, KR_OP_LOG, x), log(10));
    case LOG1P: return kr_log1p(b, x);
    case LOG2: return kr_binary_scalar(b, KR_OP_DIV, kr_unary(b, KR_OP_LOG, x), log(2));
    case RADIANS: return kr_scale(b, x, KR_TAU / 360);
    case RECIPROCAL: return kr_scalar_binary(b, KR_OP_DIV, 1, x);
    default: return sinc(b, x);
    }
}

/* The logarithm of a power of the base is whole, and models take its floor. */
static kr_value *exact_at_powers(kr_builder *b, kr_value *x, kr_value *logarithm, double base)
{
    kr_value *whole = kr_unary(b, KR_OP_ROUND, logarithm);
    kr_value *is_power = kr_binary(b, KR_OP_EQUAL, kr_scalar_binary(b, KR_OP_POW, base, whole), x);
    return kr_select(b, is_power, whole, logarithm);
}

static void import_function(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_widen(b, kr_aten_operand(node, 0)), *y = function_of(b, node->variant, x);
    kr_aten_set(node, node->variant == LOG2 ? exact_at_powers(b, x, y, 2) : y);
}

static void import_logit(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_widen(b, kr_aten_operand(node, 0));
    double margin = kr_aten_real(node, "eps", -1);
    if (margin >= 0)
        x = kr_clamp(b, x, margin, 1 - margin);
    kr_aten_set(node, kr_unary(b, KR_OP_LOG, kr_div(b, x, kr_scalar_binary(b, KR_OP_SUB, 1, x))));
}

const kr_aten_op kr_aten_functions_ops[] = {
    {"abs absolute _operator.abs", import_abs, KR_OP_ABS, KR_ATEN_COMPLEX_AWARE},
    {"acos arccos", import_composite, KR_COMPOSITE_ACOS},
    {"acosh arccosh", import_composite, KR_COMPOSITE_ACOSH},
    {"asin arcsin", import_composite, KR_COMPOSITE_ASIN},
    {"asinh arcsinh", import_composite, KR_COMPOSITE_ASINH},
    {"atan arctan", import_composite, KR_COMPOSITE_ATAN},
    {"atanh arctanh", import_composite, KR_COMPOSITE_ATANH},
    {"ceil math.ceil", import_rounding, KR_OP_CEIL},
    {"cos", import_unary, KR_OP_COS},
    {"cosh", import_composite, KR_COMPOSITE_COSH},
    {"deg2rad", import_function, RADIANS},
    {"erf special_erf", import_unary, KR_OP_ERF},
    {"erfc special_erfc", import_function, ERFC},
    {"exp", import_exp, KR_OP_EXP, KR_ATEN_COMPLEX_AWARE},
    {"exp2 special_exp2", import_function, EXP2},
    {"expm1 special_expm1", import_function, EXPM1},
    {"floor math.floor", import_rounding, KR_OP_FLOOR},
    {"frac", import_function, FRACTION},
    {"hardswish", import_unary, KR_OP_HARD_SWISH},
    {"log", import_unary, KR_OP_LOG},
    {"log10", import_function, LOG10},
    {"log1p special_log1p", import_function, LOG1P},
    {"log2", import_function, LOG2},
    {"logit special_logit", import_logit},
    {"mish", import_composite, KR_COMPOSITE_MISH},
    {"neg negative _operator.neg", import_unary, KR_OP_NEG, KR_ATEN_LINEAR},
    {"rad2deg", import_function, DEGREES},
    {"reciprocal", import_function, RECIPROCAL},
    {"round builtins.round", import_rounding, KR_OP_ROUND},
    {"rsqrt", import_unary, KR_OP_RSQRT},
    {"sigmoid special_expit", import_unary, KR_OP_SIGMOID},
    {"sign sgn", import_unary, KR_OP_SIGN},
    {"sin", import_unary, KR_OP_SIN},
    {"sinc special_sinc", import_function, SINC},
    {"sinh", import_composite, KR_COMPOSITE_SINH},
    {"sqrt torch._sym_sqrt torch.sym_sqrt", import_unary, KR_OP_SQRT},
    {"tan", import_composite, KR_COMPOSITE_TAN},
    {"tanh", import_unary, KR_OP_TANH},
    {"trunc fix math.trunc torch.sym_int", import_rounding, TOWARD_ZERO},
    {0},
};
