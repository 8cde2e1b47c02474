/* Comparisons, bits and choices. */
#include <math.h>

#include "formulas/shifts.h"
#include "import/pytorch/ops/shared.h"

enum { SWAPPED = 1 << 10 }; /* added to an op */

static void import_comparison(kr_builder *b, kr_aten_node *node)
{
    kr_op op = node->variant % SWAPPED;
    kr_dtype dtype = kr_aten_common_dtype(node, kr_aten_at(node, 0), kr_aten_at(node, 1));
    if (dtype == KR_BOOL && op != KR_OP_EQUAL && op != KR_OP_NOT_EQUAL)
        dtype = KR_I32;
    kr_value *x = kr_cast(b, kr_aten_input(node, 0), dtype);
    kr_value *y = kr_cast(b, kr_aten_input(node, 1), dtype);
    kr_aten_set(node, node->variant < SWAPPED ? kr_binary(b, op, x, y) : kr_binary(b, op, y, x));
}

static void import_bitwise(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_operand(node, 0);
    kr_aten_set(node, node->variant == KR_OP_NOT
                          ? kr_unary(b, KR_OP_NOT, x)
                          : kr_binary(b, node->variant, x, kr_aten_operand(node, 1)));
}

static void import_logical(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_cast(b, kr_aten_input(node, 0), KR_BOOL);
    kr_aten_set(node,
                node->variant == KR_OP_NOT
                    ? kr_unary(b, KR_OP_NOT, x)
                    : kr_binary(b, node->variant, x, kr_cast(b, kr_aten_input(node, 1), KR_BOOL)));
}

static void import_shift(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_operand(node, 0), *amount = kr_aten_operand(node, 1);
    kr_aten_set(node, kr_shift_bits(b, x, amount, node->variant));
}

static void import_where(kr_builder *b, kr_aten_node *node)
{
    kr_value *condition = kr_cast(b, kr_aten_input(node, 0), KR_BOOL);
    kr_value *then = kr_aten_operand(node, 1);
    kr_aten_set(node, kr_select(b, condition, then, kr_aten_operand(node, 2)));
}

static void import_masked_fill(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_operand(node, 0), *mask = kr_cast(b, kr_aten_input(node, 1), KR_BOOL);
    kr_aten_set(node, kr_select(b, mask, kr_aten_operand(node, 2), x));
}

enum { IS_NAN, IS_INFINITE, IS_FINITE, IS_POSITIVE_INFINITY, IS_NEGATIVE_INFINITY };

static kr_value *classify(kr_builder *b, int kind, kr_value *x)
{
    if (!kr_is_float(x->dtype))
        return kr_full(b, KR_BOOL, x->shape, kind == IS_FINITE);
    if (kind == IS_NAN)
        return kr_binary(b, KR_OP_NOT_EQUAL, x, x);
    if (kind == IS_INFINITE || kind == IS_FINITE)
        x = kr_unary(b, KR_OP_ABS, x);
    return kr_binary_scalar(b, kind == IS_FINITE ? KR_OP_LESS : KR_OP_EQUAL, x,
                            kind == IS_NEGATIVE_INFINITY ? -INFINITY : INFINITY);
}

static void import_class(kr_builder *b, kr_aten_node *node)
{
    kr_aten_set(node, classify(b, node->variant, kr_aten_input(node, 0)));
}

static void import_nan_to_num(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0), *y = x;
    double most = kr_greatest_finite(x->dtype);
    const struct {
        int kind;
        double number;
    } substitutes[] = {{IS_NAN, kr_aten_real(node, "nan", 0)},
                       {IS_POSITIVE_INFINITY, kr_aten_real(node, "posinf", most)},
                       {IS_NEGATIVE_INFINITY, kr_aten_real(node, "neginf", -most)}};
    for (int i = 0; i < KR_COUNT_OF(substitutes) && kr_is_float(x->dtype); i++) {
        kr_value *found = classify(b, substitutes[i].kind, x);
        y = kr_select(b, found, kr_scalar(b, x->dtype, substitutes[i].number), y);
    }
    kr_aten_set(node, y);
}

static void import_is_close(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0), *y = kr_aten_input(node, 1);
    kr_value *close = kr_binary(b, KR_OP_EQUAL, x, y);
    if (kr_aten_flag(node, "equal_nan")) {
        kr_value *both = classify(b, IS_NAN, x);
        both = kr_binary(b, KR_OP_AND, both, classify(b, IS_NAN, y));
        close = kr_binary(b, KR_OP_OR, close, both);
    }
    x = kr_is_float(x->dtype) ? x : kr_cast(b, x, KR_F32);
    y = kr_cast(b, y, x->dtype);
    kr_value *error = kr_unary(b, KR_OP_ABS, kr_sub(b, x, y));
    kr_value *allowed = kr_scale(b, kr_unary(b, KR_OP_ABS, y), kr_aten_real(node, "rtol", 1e-5));
    allowed = kr_offset(b, allowed, kr_aten_real(node, "atol", 1e-8));
    kr_value *within = kr_binary(b, KR_OP_LESS_EQUAL, error, allowed);
    within = kr_binary(b, KR_OP_AND, within, classify(b, IS_FINITE, error));
    kr_aten_set(node, kr_binary(b, KR_OP_OR, close, within));
}

static void import_is_in(kr_builder *b, kr_aten_node *node)
{
    kr_dtype dtype = kr_aten_common_dtype(node, kr_aten_at(node, 0), kr_aten_at(node, 1));
    kr_value *x = kr_cast(b, kr_aten_input(node, 0), dtype);
    kr_value *tests = kr_cast(b, kr_aten_input(node, 1), dtype);
    tests = kr_merge_axes(b, tests, 0, kr_rank(tests));
    kr_value *hits = kr_binary(b, KR_OP_EQUAL, kr_unsqueeze(b, x, kr_rank(x)), tests);
    hits = kr_reshape(b, kr_reduce(b, KR_OP_REDUCE_MAX, hits, KR_AXIS(kr_rank(x))), x->shape);
    kr_aten_named(node, "assume_unique");
    kr_aten_set(node, kr_aten_flag(node, "invert") ? kr_unary(b, KR_OP_NOT, hits) : hits);
}

const kr_aten_op kr_aten_logic_ops[] = {
    {"bitwise_and __and__ _operator.and_", import_bitwise, KR_OP_AND},
    {"bitwise_left_shift __lshift__ _operator.lshift", import_shift, false},
    {"bitwise_not torch.sym_not _operator.not_", import_bitwise, KR_OP_NOT},
    {"bitwise_or __or__ _operator.or_", import_bitwise, KR_OP_OR},
    {"bitwise_right_shift __rshift__ _operator.rshift", import_shift, true},
    {"bitwise_xor __xor__", import_bitwise, KR_OP_XOR},
    {"eq _operator.eq", import_comparison, KR_OP_EQUAL},
    {"ge greater_equal _operator.ge", import_comparison, KR_OP_LESS_EQUAL + SWAPPED},
    {"gt greater _operator.gt", import_comparison, KR_OP_LESS + SWAPPED},
    {"isclose", import_is_close},
    {"isfinite", import_class, IS_FINITE},
    {"isin", import_is_in},
    {"isinf", import_class, IS_INFINITE},
    {"isnan", import_class, IS_NAN},
    {"isneginf", import_class, IS_NEGATIVE_INFINITY},
    {"isposinf", import_class, IS_POSITIVE_INFINITY},
    {"le less_equal _operator.le", import_comparison, KR_OP_LESS_EQUAL},
    {"logical_and", import_logical, KR_OP_AND},
    {"logical_not", import_logical, KR_OP_NOT},
    {"logical_or", import_logical, KR_OP_OR},
    {"logical_xor", import_logical, KR_OP_XOR},
    {"lt less _operator.lt", import_comparison, KR_OP_LESS},
    {"masked_fill", import_masked_fill, .traits = KR_ATEN_LINEAR},
    {"nan_to_num", import_nan_to_num},
    {"ne not_equal _operator.ne", import_comparison, KR_OP_NOT_EQUAL},
    {"where torch.sym_ite", import_where, .traits = KR_ATEN_LINEAR},
    {0},
};
