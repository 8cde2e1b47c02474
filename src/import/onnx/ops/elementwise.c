/* Arithmetic, comparisons, logic and casts. */
#include <math.h>

#include "formulas/shifts.h"
#include "import/onnx/held.h"
#include "import/onnx/ops/operands.h"

static void import_unary(kr_builder *b, kr_onnx_node *node)
{
    kr_onnx_set_output(node, 0, kr_unary(b, kr_onnx_variant(node), kr_onnx_input(node, 0)));
}

/* Before opset 7, the second operand lines up with the first from `axis` on; and PRelu's slope, if
 * it is a vector, with the channels. */
static kr_value *second_operand(kr_builder *b, kr_onnx_node *node)
{
    const kr_value *x = kr_onnx_input(node, 0);
    kr_value *y = kr_onnx_input(node, 1);
    if (kr_onnx_opset(node) >= 7)
        return y;
    bool is_slopes = kr_onnx_variant(node) == KR_OP_PRELU && kr_rank(y) == 1 && kr_rank(x) > 1;
    if ((!kr_onnx_has(node, "axis") && !is_slopes) || kr_shape_is_all(y->shape, 1))
        return y;
    int later = kr_rank(x) - kr_rank(y) - kr_onnx_axis(b, kr_onnx_int(node, "axis", 1), kr_rank(x));
    KR_REQUIRE(b, later >= 0, "from that axis on, the second operand does not fit in the first");
    return kr_reshape(b, y, kr_shape_join(b->ctx, y->shape, kr_shape_filled(later, 1)));
}

static void import_binary(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0), *y = second_operand(b, node);
    kr_onnx_set_output(node, 0, kr_binary(b, kr_onnx_variant(node), x, y));
}

static void import_swapped(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0), *y = second_operand(b, node);
    kr_onnx_set_output(node, 0, kr_binary(b, kr_onnx_variant(node), y, x));
}

static void import_variadic(kr_builder *b, kr_onnx_node *node)
{
    kr_value *result = kr_onnx_input(node, 0);
    for (int i = 1; i < kr_onnx_input_count(node); i++)
        result = kr_binary(b, kr_onnx_variant(node), result, kr_onnx_input(node, i));
    kr_onnx_set_output(node, 0, result);
}

static void import_mean(kr_builder *b, kr_onnx_node *node)
{
    kr_value *first = kr_onnx_input(node, 0), *sum = kr_widen(b, first);
    int count = kr_onnx_input_count(node);
    for (int i = 1; i < count; i++)
        sum = kr_add(b, sum, kr_widen(b, kr_onnx_input(node, i)));
    kr_onnx_set_output(node, 0,
                       kr_cast(b, kr_binary_scalar(b, KR_OP_DIV, sum, count), first->dtype));
}

static void import_reciprocal(kr_builder *b, kr_onnx_node *node)
{
    kr_onnx_set_output(node, 0, kr_scalar_binary(b, KR_OP_DIV, 1, kr_onnx_input(node, 0)));
}

static void import_mod(kr_builder *b, kr_onnx_node *node)
{
    kr_op op = kr_onnx_int(node, "fmod", 0) ? KR_OP_REM : KR_OP_MOD;
    kr_value *x = kr_onnx_input(node, 0), *y = kr_onnx_input(node, 1);
    kr_onnx_set_output(node, 0, kr_binary(b, op, x, y));
}

/* The exponent may have any type; the result has the base's. */
static void import_pow(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0), *exponent = second_operand(b, node), *base = x;
    if (exponent->dtype != x->dtype && (kr_is_float(x->dtype) || kr_is_float(exponent->dtype)))
        base = kr_widen(b, x);
    kr_value *power = kr_binary(b, KR_OP_POW, base, kr_cast(b, exponent, base->dtype));
    kr_onnx_set_output(node, 0, kr_cast(b, power, x->dtype));
}

static void import_bit_shift(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0), *amount = kr_onnx_input(node, 1);
    KR_REQUIRE(b, kr_onnx_has(node, "direction"), "the attribute direction is missing");
    bool right = kr_onnx_choice(node, "direction", KR_CHOICES("LEFT", "RIGHT"));
    kr_onnx_set_output(node, 0, kr_shift_bits(b, x, amount, right));
}

static void import_where(kr_builder *b, kr_onnx_node *node)
{
    kr_value *condition = kr_onnx_input(node, 0);
    kr_value *then = kr_onnx_input(node, 1), *otherwise = kr_onnx_input(node, 2);
    kr_onnx_set_output(node, 0, kr_select(b, condition, then, otherwise));
}

/* op is max for the lower bound and min for the upper one. The builder merges two clamps. */
static kr_value *apply_bound(kr_builder *b, kr_onnx_node *node, kr_op op, kr_value *x)
{
    bool lower = op == KR_OP_MAX;
    double number = lower ? -kr_greatest_finite(x->dtype) : kr_greatest_finite(x->dtype);
    kr_value *bound = kr_onnx_optional_input(node, lower ? 1 : 2);
    if (kr_onnx_opset(node) < 11 && kr_onnx_has(node, lower ? "min" : "max"))
        number = kr_onnx_float(node, lower ? "min" : "max", 0);
    if (bound && !kr_splat_of(b, kr_as_scalar(b, bound, "a bound"), &number))
        return kr_binary(b, op, x, kr_reshape(b, bound, KR_SCALAR));
    if (isnan(number))
        return x;
    return lower ? kr_clamp(b, x, number, INFINITY) : kr_clamp(b, x, -INFINITY, number);
}

/* A bound that is left out is still finite, so Clip never yields an infinity. */
static void import_clip(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = apply_bound(b, node, KR_OP_MAX, kr_onnx_input(node, 0));
    kr_onnx_set_output(node, 0, apply_bound(b, node, KR_OP_MIN, x));
}

static void cast_input(kr_builder *b, kr_onnx_node *node, kr_dtype dtype, int held_type)
{
    bool saturates = kr_onnx_int(node, "saturate", 1);
    kr_onnx_has(node, "round_mode"); /* only for float8e8m0 */
    kr_value *x = kr_onnx_numbers_input(node, 0);
    KR_REQUIRE(b, x, "its input 0 is missing");
    kr_float_format format = kr_proto_float_format(held_type);
    if (held_type && !format.mantissa_bits)
        kr_fail(b->ctx, KR_UNSUPPORTED, "%s",
                kr_proto_type_refusal(b->arena, "its result", held_type));
    x = held_type ? kr_round_to_narrow_floats(b, x, format, saturates) : kr_cast(b, x, dtype);
    kr_onnx_set_held_output(node, 0, x, held_type);
}

static void import_cast(kr_builder *b, kr_onnx_node *node)
{
    /* skl2onnx casts labels to the strings that they are. */
    if (kr_onnx_required_int(node, "to") == KR_PROTO_STRING &&
        kr_onnx_held_type(node, 0) == KR_PROTO_STRING) {
        kr_onnx_set_item(node, 0, kr_onnx_item(node, 0));
        return;
    }
    int held_type = kr_onnx_narrow_type(node, "to");
    cast_input(b, node, held_type ? KR_F32 : kr_onnx_dtype(node, "to", KR_F32), held_type);
}

static void import_cast_like(kr_builder *b, kr_onnx_node *node)
{
    int held_type = kr_onnx_held_type(node, 1);
    cast_input(b, node, held_type ? KR_F32 : kr_onnx_input(node, 1)->dtype, held_type);
}

static void import_is_nan(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    kr_onnx_set_output(node, 0, kr_binary(b, KR_OP_NOT_EQUAL, x, x));
}

static void import_is_inf(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    KR_REQUIRE(b, kr_is_float(x->dtype), "only floats can be infinite");
    bool negative = kr_onnx_int(node, "detect_negative", 1);
    bool positive = kr_onnx_int(node, "detect_positive", 1);
    if (negative && positive)
        x = kr_unary(b, KR_OP_ABS, x);
    kr_onnx_set_output(node, 0,
                       negative || positive
                           ? kr_binary_scalar(b, KR_OP_EQUAL, x, positive ? INFINITY : -INFINITY)
                           : kr_full(b, KR_BOOL, x->shape, 0));
}

#define CAST_LIMITS "to float8e8m0, or to integers of fewer than 8 bits"

const kr_onnx_op kr_onnx_elementwise_ops[] = {
    {"Abs", import_unary, KR_OP_ABS},
    {"Add", import_binary, KR_OP_ADD},
    {"And", import_binary, KR_OP_AND},
    {"BitShift", import_bit_shift},
    {"BitwiseAnd", import_binary, KR_OP_AND},
    {"BitwiseNot", import_unary, KR_OP_NOT},
    {"BitwiseOr", import_binary, KR_OP_OR},
    {"BitwiseXor", import_binary, KR_OP_XOR},
    {"Cast", import_cast, .limits = CAST_LIMITS, .since = 6},
    {"CastLike", import_cast_like, .limits = CAST_LIMITS},
    {"Ceil", import_unary, KR_OP_CEIL},
    {"Clip", import_clip},
    {"Cos", import_unary, KR_OP_COS},
    {"Div", import_binary, KR_OP_DIV},
    {"Equal", import_binary, KR_OP_EQUAL},
    {"Exp", import_unary, KR_OP_EXP},
    {"Floor", import_unary, KR_OP_FLOOR},
    {"Greater", import_swapped, KR_OP_LESS},
    {"GreaterOrEqual", import_swapped, KR_OP_LESS_EQUAL},
    {"HardSwish", import_unary, KR_OP_HARD_SWISH},
    {"IsInf", import_is_inf},
    {"IsNaN", import_is_nan},
    {"Less", import_binary, KR_OP_LESS},
    {"LessOrEqual", import_binary, KR_OP_LESS_EQUAL},
    {"Log", import_unary, KR_OP_LOG},
    {"Max", import_variadic, KR_OP_MAX},
    {"Mean", import_mean},
    {"Min", import_variadic, KR_OP_MIN},
    {"Mod", import_mod},
    {"Mul", import_binary, KR_OP_MUL},
    {"Neg", import_unary, KR_OP_NEG},
    {"Not", import_unary, KR_OP_NOT},
    {"Or", import_binary, KR_OP_OR},
    {"PRelu", import_binary, KR_OP_PRELU},
    {"Pow", import_pow},
    {"Reciprocal", import_reciprocal},
    {"Round", import_unary, KR_OP_ROUND},
    {"Sigmoid", import_unary, KR_OP_SIGMOID},
    {"Sign", import_unary, KR_OP_SIGN},
    {"Sin", import_unary, KR_OP_SIN},
    {"Sqrt", import_unary, KR_OP_SQRT},
    {"Sub", import_binary, KR_OP_SUB},
    {"Sum", import_variadic, KR_OP_ADD},
    {"Tanh", import_unary, KR_OP_TANH},
    {"Where", import_where},
    {"Xor", import_binary, KR_OP_XOR},
    {0},
};
