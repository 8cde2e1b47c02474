/* Arithmetic, comparisons and activations. */
#include <math.h>

#include "formulas/shifts.h"
#include "import/litert/ops/families.h"

static kr_value *import_unary(kr_builder *b, kr_lite_node *node)
{
    return kr_unary(b, node->row->variant, kr_lite_input(node, 0));
}

static kr_value *import_square(kr_builder *b, kr_lite_node *node)
{
    kr_value *x = kr_lite_input(node, 0);
    return kr_mul(b, x, x);
}

static kr_value *import_gelu(kr_builder *b, kr_lite_node *node)
{
    enum { APPROXIMATE };
    return kr_unary(b, kr_lite_byte(node, APPROXIMATE) ? KR_OP_GELU_TANH : KR_OP_GELU,
                    kr_lite_input(node, 0));
}

enum { RELU, RELU6, RELU_N1_TO_1, RELU_0_TO_1 };

static kr_value *import_clamp(kr_builder *b, kr_lite_node *node)
{
    static const kr_bounds bounds[] = {
        [RELU] = {0, INFINITY}, [RELU6] = {0, 6}, [RELU_N1_TO_1] = {-1, 1}, [RELU_0_TO_1] = {0, 1}};
    return kr_clamp(b, kr_lite_input(node, 0), bounds[node->row->variant].low,
                    bounds[node->row->variant].high);
}

static kr_value *import_leaky_relu(kr_builder *b, kr_lite_node *node)
{
    enum { ALPHA };
    return kr_binary_scalar(b, KR_OP_PRELU, kr_lite_input(node, 0), kr_lite_float(node, ALPHA));
}

/* ---- Two operands ---- */

static kr_value *combine(kr_builder *b, const kr_lite_node *node, kr_op op)
{
    kr_value *x = kr_lite_input(node, 0);
    return kr_binary(b, op, x, kr_lite_input(node, 1));
}

static kr_value *import_binary(kr_builder *b, kr_lite_node *node)
{
    return combine(b, node, node->row->variant);
}

static kr_value *import_swapped(kr_builder *b, kr_lite_node *node)
{
    kr_value *x = kr_lite_input(node, 0);
    return kr_binary(b, node->row->variant, kr_lite_input(node, 1), x);
}

static kr_value *import_arithmetic(kr_builder *b, kr_lite_node *node)
{
    enum { ACTIVATION };
    return kr_lite_activate(node, ACTIVATION, import_binary(b, node));
}

static kr_value *import_squared_difference(kr_builder *b, kr_lite_node *node)
{
    kr_value *difference = combine(b, node, KR_OP_SUB);
    return kr_mul(b, difference, difference);
}

/* A size that is divided stays a dimension, so that the shapes made from it stay known. */
static kr_value *divide_size(kr_builder *b, kr_value *x, kr_value *y)
{
    double divisor;
    const kr_constant *sizes = kr_dim_elements(b, x);
    if (!sizes || !kr_shape_is_all(y->shape, 1) || kr_rank(y) > kr_rank(x) ||
        !kr_splat_of(b, y, &divisor) || divisor < 1 || divisor > KR_MAX_SIZE)
        return NULL;
    kr_dim *elements = KR_COPY(b->arena, kr_dim, sizes->bytes, kr_static_count(sizes->shape));
    for (int64_t i = 0; i < kr_static_count(sizes->shape); i++)
        elements[i] = kr_dim_floor_div(b->dims, elements[i], (kr_dim)divisor);
    return kr_dims_value(b, x->dtype, sizes->shape, elements);
}

/* Truncating an integer quotient rounds it up just where the two kinds of remainder differ. */
static kr_value *import_floor_div(kr_builder *b, kr_lite_node *node)
{
    kr_value *x = kr_lite_input(node, 0), *y = kr_lite_input(node, 1);
    if (kr_is_float(x->dtype))
        return kr_unary(b, KR_OP_FLOOR, kr_div(b, x, y));
    kr_value *size = divide_size(b, x, y);
    if (size)
        return size;
    kr_value *quotient = kr_div(b, x, y), *remainder = kr_sub(b, x, kr_mul(b, quotient, y));
    kr_value *is_high = kr_binary(b, KR_OP_NOT_EQUAL, remainder, kr_binary(b, KR_OP_MOD, x, y));
    return kr_sub(b, quotient, kr_cast(b, is_high, x->dtype));
}

static kr_value *import_add_n(kr_builder *b, kr_lite_node *node)
{
    kr_value *sum = kr_lite_input(node, 0);
    for (int i = 1; i < node->op->inputs.count; i++)
        sum = kr_add(b, sum, kr_lite_input(node, i));
    return sum;
}

/* The kernel for the right confines its amounts to the width of an element. */
static kr_value *import_shift(kr_builder *b, kr_lite_node *node)
{
    bool is_right = node->op->code == KR_TFL_CODE_RIGHT_SHIFT;
    kr_value *x = kr_lite_raw_input(node, 0), *amounts = kr_lite_raw_input(node, 1);
    if (is_right)
        amounts = kr_clamp(b, amounts, 0, 8 * kr_dtype_size(x->dtype) - 1);
    return kr_shift_bits(b, x, amounts, is_right);
}

/* ---- Others ---- */

/* The older SELECT also takes a vector of conditions, for whole slices along the first axis. */
static kr_value *import_select(kr_builder *b, kr_lite_node *node)
{
    kr_value *condition = kr_lite_raw_input(node, 0);
    kr_value *then = kr_lite_input(node, 1), *otherwise = kr_lite_input(node, 2);
    if (node->op->code == KR_TFL_CODE_SELECT && kr_rank(condition) == 1 && kr_rank(then) > 1)
        condition = kr_along_axis(b, condition, 0, kr_rank(then));
    return kr_select(b, condition, then, otherwise);
}

/* How many of the boundaries each element has reached. */
static kr_value *import_bucketize(kr_builder *b, kr_lite_node *node)
{
    enum { BOUNDARIES };
    kr_flat_vector list = kr_flat_numbers(node->op->options, BOUNDARIES, KR_F32);
    KR_REQUIRE(b, list.count, "it has no boundaries");
    kr_value *x = kr_lite_input(node, 0);
    int last = kr_rank(x);
    x = kr_unsqueeze(b, kr_cast(b, x, x->dtype == KR_F64 ? KR_F64 : KR_F32), last);
    kr_value *boundaries = kr_constant_value(
        b, kr_constant_view(b->arena, KR_F32, KR_SHAPE(list.count), list.bytes, NULL));
    kr_value *is_below = kr_binary(b, KR_OP_LESS, x, kr_cast(b, boundaries, x->dtype));
    kr_value *above = kr_reduce(b, KR_OP_REDUCE_SUM, kr_cast(b, is_below, KR_I32), KR_AXIS(last));
    return kr_scalar_binary(b, KR_OP_SUB, list.count, kr_squeeze(b, above, KR_AXIS(last)));
}

const kr_lite_op kr_lite_elementwise_ops[] = {
    KR_LITE_OP(ABS, import_unary, KR_OP_ABS),
    KR_LITE_OP(ADD, import_arithmetic, KR_OP_ADD),
    KR_LITE_OP(ADD_N, import_add_n),
    KR_LITE_OP(ATAN2, import_binary, KR_OP_ATAN2),
    KR_LITE_OP(BITWISE_XOR, import_binary, KR_OP_XOR),
    KR_LITE_OP(BUCKETIZE, import_bucketize),
    KR_LITE_OP(CEIL, import_unary, KR_OP_CEIL),
    KR_LITE_OP(COS, import_unary, KR_OP_COS),
    KR_LITE_OP(DIV, import_arithmetic, KR_OP_DIV),
    KR_LITE_OP(ELU, import_unary, KR_OP_ELU),
    KR_LITE_OP(EQUAL, import_binary, KR_OP_EQUAL),
    KR_LITE_OP(EXP, import_unary, KR_OP_EXP),
    KR_LITE_OP(FLOOR, import_unary, KR_OP_FLOOR),
    KR_LITE_OP(FLOOR_DIV, import_floor_div),
    KR_LITE_OP(FLOOR_MOD, import_binary, KR_OP_MOD),
    KR_LITE_OP(GELU, import_gelu),
    KR_LITE_OP(GREATER, import_swapped, KR_OP_LESS),
    KR_LITE_OP(GREATER_EQUAL, import_swapped, KR_OP_LESS_EQUAL),
    KR_LITE_OP(HARD_SWISH, import_unary, KR_OP_HARD_SWISH),
    KR_LITE_OP(LEAKY_RELU, import_leaky_relu),
    KR_LITE_OP(LESS, import_binary, KR_OP_LESS),
    KR_LITE_OP(LESS_EQUAL, import_binary, KR_OP_LESS_EQUAL),
    KR_LITE_OP(LOG, import_unary, KR_OP_LOG),
    KR_LITE_OP(LOGICAL_AND, import_binary, KR_OP_AND),
    KR_LITE_OP(LOGICAL_NOT, import_unary, KR_OP_NOT),
    KR_LITE_OP(LOGICAL_OR, import_binary, KR_OP_OR),
    KR_LITE_OP(LOGISTIC, import_unary, KR_OP_SIGMOID),
    KR_LITE_OP(MAXIMUM, import_binary, KR_OP_MAX, KR_KEEPS_CODES),
    KR_LITE_OP(MINIMUM, import_binary, KR_OP_MIN, KR_KEEPS_CODES),
    KR_LITE_OP(MUL, import_arithmetic, KR_OP_MUL),
    KR_LITE_OP(NEG, import_unary, KR_OP_NEG),
    KR_LITE_OP(NOT_EQUAL, import_binary, KR_OP_NOT_EQUAL),
    KR_LITE_OP(POW, import_binary, KR_OP_POW),
    KR_LITE_OP(PRELU, import_binary, KR_OP_PRELU),
    KR_LITE_OP(RELU, import_clamp, RELU),
    KR_LITE_OP(RELU6, import_clamp, RELU6),
    KR_LITE_OP(RELU_0_TO_1, import_clamp, RELU_0_TO_1),
    KR_LITE_OP(RELU_N1_TO_1, import_clamp, RELU_N1_TO_1),
    KR_LITE_OP(RIGHT_SHIFT, import_shift),
    KR_LITE_OP(ROUND, import_unary, KR_OP_ROUND),
    KR_LITE_OP(RSQRT, import_unary, KR_OP_RSQRT),
    KR_LITE_OP(SELECT, import_select, .traits = KR_KEEPS_CODES),
    KR_LITE_OP(SELECT_V2, import_select, .traits = KR_KEEPS_CODES),
    KR_LITE_OP(SIGN, import_unary, KR_OP_SIGN),
    KR_LITE_OP(SIN, import_unary, KR_OP_SIN),
    KR_LITE_OP(SQRT, import_unary, KR_OP_SQRT),
    KR_LITE_OP(SQUARE, import_square),
    KR_LITE_OP(SQUARED_DIFFERENCE, import_squared_difference),
    KR_LITE_OP(STABLEHLO_ADD, import_binary, KR_OP_ADD),
    KR_LITE_OP(STABLEHLO_AND, import_binary, KR_OP_AND),
    KR_LITE_OP(STABLEHLO_MAXIMUM, import_binary, KR_OP_MAX),
    KR_LITE_OP(STABLEHLO_MINIMUM, import_binary, KR_OP_MIN),
    KR_LITE_OP(STABLEHLO_MULTIPLY, import_binary, KR_OP_MUL),
    KR_LITE_OP(STABLEHLO_SHIFT_LEFT, import_shift),
    KR_LITE_OP(SUB, import_arithmetic, KR_OP_SUB),
    KR_LITE_OP(TANH, import_unary, KR_OP_TANH),
    {0},
};
