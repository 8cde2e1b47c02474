/* Elementwise ops, some spelled to suit Grappler and the LiteRT converter. */
#include <float.h>
#include <math.h>

#include "targets/saved_model/translation.h"

/* The LiteRT converter knows this and the next by their exact spelling, and has no Erf. */
static int emit_gelu(kr_tf_graph *g, kr_tf_op op)
{
    int x = kr_tf_operand(g, 0), half = kr_tf_with_number(g, KR_TF_Mul, x, 0.5);
    int erf = kr_tf_like_result(g, op, KR_TF_LIST(kr_tf_with_number(g, KR_TF_Mul, x, sqrt(0.5))));
    return kr_tf_like_result(g, KR_TF_Mul,
                             KR_TF_LIST(half, kr_tf_with_number(g, KR_TF_AddV2, erf, 1)));
}

static int emit_hard_swish(kr_tf_graph *g, kr_tf_op op)
{
    int x = kr_tf_operand(g, 0);
    int gate = kr_tf_like_result(g, op, KR_TF_LIST(kr_tf_with_number(g, KR_TF_AddV2, x, 3)));
    return kr_tf_with_number(g, KR_TF_Mul, kr_tf_like_result(g, KR_TF_Mul, KR_TF_LIST(x, gate)),
                             1.0 / 6);
}

static int emit_clamp(kr_tf_graph *g, kr_tf_op op)
{
    return kr_tf_emit_plain(g, g->node->attrs.bounds.high == 6 ? KR_TF_Relu6 : op);
}

static int emit_prelu(kr_tf_graph *g, kr_tf_op op)
{
    double slope = 0;
    kr_splat_of(&g->model->builder, g->node->inputs[1], &slope);
    int result = kr_tf_like_result(g, op, KR_TF_LIST(kr_tf_operand(g, 0)));
    kr_tf_set_float(g, "alpha", (float)slope);
    return result;
}

static int emit_cast(kr_tf_graph *g, kr_tf_op op)
{
    (void)op;
    return kr_tf_cast(g, kr_tf_operand(g, 0), g->node->outputs->dtype);
}

static int emit_bitcast(kr_tf_graph *g, kr_tf_op op)
{
    const kr_value *result = g->node->outputs;
    kr_dtype number = result->dtype == KR_BOOL ? KR_U8 : result->dtype;
    int bits = kr_tf_add(g, op, kr_tf_operands(g), number, result->shape);
    kr_tf_set_type(g, "type", number);
    return kr_tf_cast(g, bits, result->dtype);
}

static bool is_row(kr_shape shape)
{
    int last = shape.rank - 1;
    return last > 0 && kr_shape_equal(kr_shape_between(shape, 0, last), kr_shape_filled(last, 1));
}

/* oneDNN takes a row that is added to a product for its bias, which must then have one axis. */
static int addend(kr_tf_graph *g, int side)
{
    const kr_value *own = g->node->inputs[side], *other = g->node->inputs[1 - side];
    kr_op maker = other->node->op;
    bool is_product = maker == KR_OP_MATMUL || maker == KR_OP_DENSE || maker == KR_OP_CONV;
    bool is_spread = kr_rank(other) >= kr_rank(own) && !kr_shape_equal(own->shape, other->shape);
    int x = kr_tf_operand(g, side);
    if (is_product && is_spread && is_row(own->shape))
        return kr_tf_reshape(g, x, KR_SHAPE(kr_size(own, kr_rank(own) - 1)));
    return x;
}

/* Grappler flattens sums and products as trees, so that a chain of x + x or x * x would cost it
 * memory that doubles with each link. */
static int emit_add(kr_tf_graph *g, kr_tf_op op)
{
    if (g->node->inputs[0] == g->node->inputs[1])
        return kr_tf_with_number(g, KR_TF_Mul, kr_tf_operand(g, 0), 2);
    int left = addend(g, 0), right = addend(g, 1);
    return kr_tf_like_result(g, op, KR_TF_LIST(left, right));
}

static int emit_mul(kr_tf_graph *g, kr_tf_op op)
{
    bool squares = g->node->inputs[0] == g->node->inputs[1] && g->node->outputs->dtype == KR_F32;
    return squares ? kr_tf_like_result(g, KR_TF_Square, KR_TF_LIST(kr_tf_operand(g, 0)))
                   : kr_tf_emit_plain(g, op);
}

/* The constant of which the value is a rearrangement, such as a broadcast; or NULL. */
static const kr_constant *constant_behind(const kr_value *x)
{
    while (kr_op_is(x->node->op, KR_MOVES_DATA) && x->node->input_count == 1)
        x = x->node->inputs[0];
    return kr_constant_of(x);
}

/* The LiteRT converter swaps the operands of a Sub or a Div that has a constant first and a
 * transpose second, even one that it moved there itself. It moves none past max(y, y). */
static bool may_be_swapped(const kr_node *node)
{
    return constant_behind(node->inputs[0]) && kr_rank(node->outputs) > 1;
}

static int emit_in_order(kr_tf_graph *g, kr_tf_op op)
{
    int x = kr_tf_operand(g, 0), y = kr_tf_operand(g, 1);
    kr_tf_tensor second = kr_tf_at(g, y);
    if (may_be_swapped(g->node))
        y = kr_tf_add(g, KR_TF_Maximum, KR_TF_LIST(y, y), second.dtype, second.shape);
    return kr_tf_like_result(g, op, KR_TF_LIST(x, y));
}

static bool has_no_zero(kr_context *ctx, const kr_constant *c)
{
    kr_arena scratch = {ctx};
    const double *elements = kr_constant_reals(&scratch, c);
    int64_t count = kr_static_count(c->shape), at = 0;
    while (at < count && fabs(elements[at]) >= FLT_MIN)
        at++;
    kr_arena_clear(&scratch);
    return at == count;
}

/* Grappler turns a RealDiv by a constant into a product, which makes 21 / 7 more than 3. It leaves
 * a DivNoNan alone. */
static int emit_div(kr_tf_graph *g, kr_tf_op op)
{
    const kr_constant *divisor = constant_behind(g->node->inputs[1]);
    if (kr_is_float(g->node->outputs->dtype))
        op = divisor && has_no_zero(g->arena->ctx, divisor) ? KR_TF_DivNoNan : KR_TF_RealDiv;
    return emit_in_order(g, op);
}

static int emit_select(kr_tf_graph *g, kr_tf_op op)
{
    (void)op;
    return kr_tf_select(g, kr_tf_operands(g));
}

const kr_tf_translation kr_tf_elementwise[KR_OP_COUNT] = {
    [KR_OP_ABS] = {kr_tf_emit_plain, KR_TF_Abs},
    [KR_OP_NEG] = {kr_tf_emit_plain, KR_TF_Neg},
    [KR_OP_SIGN] = {kr_tf_emit_plain, KR_TF_Sign},
    [KR_OP_FLOOR] = {kr_tf_emit_plain, KR_TF_Floor},
    [KR_OP_CEIL] = {kr_tf_emit_plain, KR_TF_Ceil},
    [KR_OP_ROUND] = {kr_tf_emit_plain, KR_TF_Round},
    [KR_OP_SQRT] = {kr_tf_emit_plain, KR_TF_Sqrt},
    [KR_OP_RSQRT] = {kr_tf_emit_plain, KR_TF_Rsqrt},
    [KR_OP_EXP] = {kr_tf_emit_plain, KR_TF_Exp},
    [KR_OP_LOG] = {kr_tf_emit_plain, KR_TF_Log},
    [KR_OP_SIN] = {kr_tf_emit_plain, KR_TF_Sin},
    [KR_OP_COS] = {kr_tf_emit_plain, KR_TF_Cos},
    [KR_OP_TANH] = {kr_tf_emit_plain, KR_TF_Tanh},
    [KR_OP_SIGMOID] = {kr_tf_emit_plain, KR_TF_Sigmoid},
    [KR_OP_GELU] = {emit_gelu, KR_TF_Erf},
    [KR_OP_HARD_SWISH] = {emit_hard_swish, KR_TF_Relu6},
    [KR_OP_ELU] = {kr_tf_emit_plain, KR_TF_Elu},
    [KR_OP_NOT] = {kr_tf_emit_plain, KR_TF_LogicalNot},
    [KR_OP_CLAMP] = {emit_clamp, KR_TF_Relu},
    [KR_OP_CAST] = {emit_cast, KR_TF_Cast},
    [KR_OP_BITCAST] = {emit_bitcast, KR_TF_Bitcast},
    [KR_OP_ADD] = {emit_add, KR_TF_AddV2},
    [KR_OP_SUB] = {emit_in_order, KR_TF_Sub},
    [KR_OP_MUL] = {emit_mul, KR_TF_Mul},
    [KR_OP_DIV] = {emit_div, KR_TF_Div},
    [KR_OP_MOD] = {kr_tf_emit_plain, KR_TF_FloorMod},
    [KR_OP_POW] = {kr_tf_emit_plain, KR_TF_Pow},
    [KR_OP_MIN] = {kr_tf_emit_plain, KR_TF_Minimum},
    [KR_OP_MAX] = {kr_tf_emit_plain, KR_TF_Maximum},
    [KR_OP_ATAN2] = {kr_tf_emit_plain, KR_TF_Atan2},
    [KR_OP_PRELU] = {emit_prelu, KR_TF_LeakyRelu},
    [KR_OP_AND] = {kr_tf_emit_plain, KR_TF_LogicalAnd},
    [KR_OP_OR] = {kr_tf_emit_plain, KR_TF_LogicalOr},
    [KR_OP_XOR] = {kr_tf_emit_plain, KR_TF_BitwiseXor},
    [KR_OP_EQUAL] = {kr_tf_emit_plain, KR_TF_Equal},
    [KR_OP_NOT_EQUAL] = {kr_tf_emit_plain, KR_TF_NotEqual},
    [KR_OP_LESS] = {kr_tf_emit_plain, KR_TF_Less},
    [KR_OP_LESS_EQUAL] = {kr_tf_emit_plain, KR_TF_LessEqual},
    [KR_OP_SELECT] = {emit_select, KR_TF_SelectV2},
};
