/* Arithmetic on tensors, and on the Python numbers that come from sizes. */
#include <math.h>

#include "formulas/reductions.h"
#include "import/pytorch/ops/shared.h"

typedef struct pair {
    kr_value *x, *y;
} pair;

static bool survives_cast(kr_builder *b, kr_value *value, kr_dtype dtype)
{
    double number;
    return value->dtype == dtype ||
           (kr_splat_of(b, value, &number) && kr_is_splat(b, kr_cast(b, value, dtype), number));
}

/* A 16-bit float meets a Python number in float32, so that 1e5 is not infinite. */
static pair operands_of(kr_builder *b, kr_aten_node *node)
{
    kr_aten_arg first = kr_aten_at(node, 0), second = kr_aten_at(node, 1);
    kr_value *x = kr_aten_value(node, first), *y = kr_aten_value(node, second);
    kr_dtype dtype = kr_aten_common_dtype(node, first, second);
    if (!kr_is_float(dtype) && kr_is_float(kr_aten_dtype(node)))
        dtype = kr_aten_dtype(node);
    if (kr_is_float(dtype) && kr_dtype_size(dtype) == 2 &&
        !(survives_cast(b, x, dtype) && survives_cast(b, y, dtype)))
        dtype = KR_F32;
    x = kr_cast(b, x, dtype);
    return (pair){x, kr_cast(b, y, dtype)};
}

static kr_value *combine(kr_builder *b, kr_op op, kr_value *x, kr_value *y)
{
    if (x->dtype == KR_BOOL && (op == KR_OP_ADD || op == KR_OP_MAX))
        op = KR_OP_OR;
    if (x->dtype == KR_BOOL && (op == KR_OP_MUL || op == KR_OP_MIN))
        op = KR_OP_AND;
    return kr_binary(b, op, x, y);
}

kr_value *kr_aten_scaled(kr_aten_node *node, kr_value *x, const char *name)
{
    kr_aten_node whole = *node;
    whole.part = -1;
    kr_aten_arg factor = kr_aten_named(node, name);
    KR_REQUIRE(node->b, !kr_aten_is_complex(node, factor), "%s must be real", name);
    return factor ? combine(node->b, KR_OP_MUL, x,
                            kr_cast(node->b, kr_aten_value(&whole, factor), x->dtype))
                  : x;
}

static void import_binary(kr_builder *b, kr_aten_node *node)
{
    pair p = operands_of(b, node);
    kr_aten_set(node, combine(b, node->variant, p.x, p.y));
}

enum { ADD, SUBTRACT, SUBTRACT_FROM };

static void import_sum(kr_builder *b, kr_aten_node *node)
{
    pair p = operands_of(b, node);
    if (node->part >= 0) {
        p.x = kr_aten_operand(node, 0);
        p.y = kr_aten_operand(node, 1);
    }
    if (node->variant == SUBTRACT_FROM)
        p = (pair){p.y, p.x};
    p.y = kr_aten_scaled(node, p.y, "alpha");
    kr_aten_set(node, combine(b, node->variant == ADD ? KR_OP_ADD : KR_OP_SUB, p.x, p.y));
}

static kr_value *times(kr_builder *b, kr_value *x, kr_value *y, const void *argument)
{
    (void)argument;
    return kr_mul(b, x, y);
}

static void import_mul(kr_builder *b, kr_aten_node *node)
{
    if (kr_aten_gives_complex(node))
        kr_aten_set(node,
                    kr_aten_multiply(node, kr_aten_at(node, 0), kr_aten_at(node, 1), times, NULL));
    else
        import_binary(b, node);
}

/* Taking the remainder off first is what keeps 1 // 0.1 at 9. */
static kr_value *floor_divide(kr_builder *b, kr_value *x, kr_value *y)
{
    if (!kr_rank(x) && !kr_rank(y) && kr_dim_elements(b, x) && kr_dim_elements(b, y) &&
        !(kr_constant_of(x) && kr_constant_of(y))) {
        kr_dim dividend = kr_element_as_dim(b, x, 0), divisor = kr_element_as_dim(b, y, 0);
        return kr_dim_scalar(b, x->dtype, kr_dim_floor_div(b->dims, dividend, divisor));
    }
    kr_value *quotient = kr_div(b, kr_sub(b, x, kr_binary(b, KR_OP_MOD, x, y)), y);
    if (!kr_is_float(x->dtype))
        return quotient;
    kr_value *by_zero = kr_binary_scalar(b, KR_OP_EQUAL, y, 0), *plain = kr_div(b, x, y);
    return kr_select(b, by_zero, plain, kr_unary(b, KR_OP_ROUND, quotient));
}

enum { EXACT, TRUNCATED, FLOORED };

static void import_div(kr_builder *b, kr_aten_node *node)
{
    if (kr_aten_gives_complex(node)) {
        kr_aten_set(node, kr_aten_divide_complex(node));
        return;
    }
    pair p = operands_of(b, node);
    int mode =
        node->variant + kr_aten_choice(node, "rounding_mode", KR_CHOICES("", "trunc", "floor"));
    kr_value *y = mode == FLOORED ? floor_divide(b, p.x, p.y) : kr_div(b, p.x, p.y);
    if (mode == TRUNCATED && kr_is_float(y->dtype))
        y = kr_truncate(b, y);
    kr_aten_set(node, y);
}

static void import_square(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_operand(node, 0);
    kr_aten_set(node, kr_mul(b, x, x));
}

/* self + value * (tensor1 op tensor2) */
static void import_add_combined(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_operand(node, 0), *y = kr_aten_operand(node, 1);
    y = kr_aten_scaled(node, y, "value");
    kr_aten_set(node, kr_add(b, x, kr_binary(b, node->variant, y, kr_aten_operand(node, 2))));
}

static void import_lerp(kr_builder *b, kr_aten_node *node)
{
    kr_value *start = kr_aten_operand(node, 0);
    kr_value *span = kr_sub(b, kr_aten_operand(node, 1), start);
    kr_aten_set(node, kr_add(b, start, kr_mul(b, span, kr_aten_operand(node, 2))));
}

static kr_value *apply_bound(kr_builder *b, kr_op op, kr_value *x, kr_value *bound)
{
    double number;
    if (!bound)
        return x;
    if (kr_rank(bound) || !kr_is_float(x->dtype) || !kr_splat_of(b, bound, &number) ||
        isnan(number))
        return combine(b, op, x, bound);
    return op == KR_OP_MAX ? kr_clamp(b, x, number, INFINITY) : kr_clamp(b, x, -INFINITY, number);
}

/* A bound beyond a narrow integer's range would wrap. */
static kr_value *bound_of(kr_builder *b, kr_aten_node *node, const char *name)
{
    kr_value *bound = kr_aten_optional(node, name);
    kr_dtype dtype = kr_aten_dtype(node);
    if (bound && !kr_is_float(dtype) && bound->dtype != KR_BOOL)
        bound = kr_clamp(b, bound, kr_dtype_lowest(dtype), kr_dtype_highest(dtype));
    return bound ? kr_cast(b, bound, dtype) : NULL;
}

static void import_clamp(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_operand(node, 0);
    x = apply_bound(b, KR_OP_MAX, x, bound_of(b, node, "min"));
    kr_aten_set(node, apply_bound(b, KR_OP_MIN, x, bound_of(b, node, "max")));
}

/* fmax and fmin pass over a NaN. */
static void import_number_extreme(kr_builder *b, kr_aten_node *node)
{
    pair p = operands_of(b, node);
    kr_value *x = kr_select(b, kr_binary(b, KR_OP_EQUAL, p.x, p.x), p.x, p.y);
    kr_value *y = kr_select(b, kr_binary(b, KR_OP_EQUAL, p.y, p.y), p.y, p.x);
    kr_aten_set(node, combine(b, node->variant, x, y));
}

static void import_hypot(kr_builder *b, kr_aten_node *node)
{
    pair p = operands_of(b, node);
    kr_aten_set(node, kr_complex_magnitude(b, (kr_complex){p.x, p.y}));
}

static void import_log_add_exp(kr_builder *b, kr_aten_node *node)
{
    pair p = operands_of(b, node);
    kr_aten_set(node, kr_log_add_exp(b, p.x, p.y));
}

static void import_xlogy(kr_builder *b, kr_aten_node *node)
{
    pair p = operands_of(b, node);
    kr_value *is_zero = kr_binary_scalar(b, KR_OP_EQUAL, p.x, 0);
    is_zero = kr_binary(b, KR_OP_AND, is_zero, kr_binary(b, KR_OP_EQUAL, p.y, p.y));
    kr_value *product = kr_mul(b, p.x, kr_unary(b, KR_OP_LOG, p.y));
    kr_aten_set(node, kr_select(b, is_zero, kr_scalar(b, product->dtype, 0), product));
}

const kr_aten_op kr_aten_arithmetic_ops[] = {
    {"add _operator.add", import_sum, ADD, KR_ATEN_LINEAR},
    {"addcdiv", import_add_combined, KR_OP_DIV},
    {"addcmul", import_add_combined, KR_OP_MUL},
    {"atan2 arctan2", import_binary, KR_OP_ATAN2},
    {"clamp clamp_min clamp_max clip", import_clamp},
    {"div divide true_divide _operator.truediv", import_div, EXACT, KR_ATEN_COMPLEX_AWARE},
    {"floor_divide _operator.floordiv", import_div, FLOORED},
    {"fmax", import_number_extreme, KR_OP_MAX},
    {"fmin", import_number_extreme, KR_OP_MIN},
    {"fmod", import_binary, KR_OP_REM},
    {"hypot", import_hypot},
    {"lerp", import_lerp},
    {"logaddexp", import_log_add_exp},
    {"maximum max.other torch.sym_max", import_binary, KR_OP_MAX},
    {"minimum min.other torch.sym_min", import_binary, KR_OP_MIN},
    {"mul multiply _operator.mul", import_mul, KR_OP_MUL, KR_ATEN_COMPLEX_AWARE},
    {"pow float_power _operator.pow", import_binary, KR_OP_POW},
    {"remainder _operator.mod", import_binary, KR_OP_MOD},
    {"rsub", import_sum, SUBTRACT_FROM, KR_ATEN_LINEAR},
    {"square", import_square},
    {"sub subtract _operator.sub", import_sum, SUBTRACT, KR_ATEN_LINEAR},
    {"xlogy", import_xlogy},
    {0},
};
