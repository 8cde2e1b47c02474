/* Elementwise ops, some spelled to suit Grappler and the LiteRT converter. */
#include <float.h>
#include <math.h>

#include "targets/saved_model/translate/translate.h"

kr_out_tensor *kr_tf_with_number(kr_emitter *e, const char *type, kr_out_tensor *x, double y)
{
    return kr_emit(e, type, KR_TENSORS(x, kr_emit_scalar(e, x->dtype, y)), x->dtype, x->shape);
}

/* The LiteRT converter makes one operator of this and of the next, but only of exactly these ops.
 * It has no Erf otherwise. */
static kr_out_tensor *translate_gelu(kr_emitter *e, const kr_node *node)
{
    (void)node;
    kr_out_tensor *x = kr_operand(e, 0), *half = kr_tf_with_number(e, "Mul", x, 0.5);
    kr_out_tensor *erf =
        kr_emit_like(e, "Erf", KR_TENSORS(kr_tf_with_number(e, "Mul", x, sqrt(0.5))));
    return kr_emit_like(e, "Mul", KR_TENSORS(half, kr_tf_with_number(e, "AddV2", erf, 1)));
}

static kr_out_tensor *translate_hard_swish(kr_emitter *e, const kr_node *node)
{
    (void)node;
    kr_out_tensor *x = kr_operand(e, 0);
    kr_out_tensor *gate = kr_emit_like(e, "Relu6", KR_TENSORS(kr_tf_with_number(e, "AddV2", x, 3)));
    return kr_tf_with_number(e, "Mul", kr_emit_like(e, "Mul", KR_TENSORS(x, gate)), 1.0 / 6);
}

static kr_out_tensor *translate_clamp(kr_emitter *e, const kr_node *node)
{
    return kr_emit_like(e, node->attrs.bounds.high == 6 ? "Relu6" : "Relu", kr_operands(e));
}

static kr_out_tensor *translate_prelu(kr_emitter *e, const kr_node *node)
{
    double slope = 0;
    kr_splat_of(e->builder, node->inputs[1], &slope);
    kr_out_tensor *y = kr_emit_like(e, "LeakyRelu", KR_TENSORS(kr_operand(e, 0)));
    kr_set_real(e, "alpha", slope);
    return y;
}

/* The converter moves nothing past max(x, x), though it would past an Identity. */
static kr_out_tensor *translate_barrier(kr_emitter *e, const kr_node *node)
{
    (void)node;
    kr_out_tensor *x = kr_operand(e, 0);
    return kr_emit_like(e, "Maximum", KR_TENSORS(x, x));
}

static bool is_row(kr_shape shape)
{
    return shape.rank > 1 && kr_shape_is_all(kr_shape_between(shape, 0, shape.rank - 1), 1);
}

/* A row that is broadcast goes as a vector. oneDNN (seen in TensorFlow 2.22) takes one that is
 * added to a product for its bias, and then fails unless it has one axis. */
static kr_out_tensor *translate_add(kr_emitter *e, const kr_node *node)
{
    const kr_value *sum = node->outputs;
    kr_out_tensor **terms = kr_operands(e).items;
    for (int side = 0; side < 2 && kr_is_float(sum->dtype); side++) {
        const kr_value *term = node->inputs[side];
        if (is_row(term->shape) && !kr_shape_equal(term->shape, sum->shape)) {
            terms[side] = kr_tf_reshape(e, terms[side], KR_SHAPE(kr_size(term, -1)));
            break; /* the other keeps the rank */
        }
    }
    return kr_emit_like(e, "AddV2", kr_operands(e));
}

/* Grappler would take x * x for a tree, as it does x + x: see double_by_multiplying. */
static kr_out_tensor *translate_mul(kr_emitter *e, const kr_node *node)
{
    if (node->inputs[0] == node->inputs[1] && node->outputs->dtype == KR_F32)
        return kr_emit_like(e, "Square", KR_TENSORS(kr_operand(e, 0)));
    return kr_emit_like(e, "Mul", kr_operands(e));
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

/* Grappler (seen in TensorFlow 2.22) turns a RealDiv by a constant into a product, which makes
 * 21 / 7 more than 3. It leaves a DivNoNan alone, which differs only where the divisor is 0. */
static kr_out_tensor *translate_div(kr_emitter *e, const kr_node *node)
{
    const kr_constant *divisor = kr_tf_constant_behind(node->inputs[1]);
    const char *type = "Div";
    if (kr_is_float(node->outputs->dtype))
        type = divisor && has_no_zero(e->builder->ctx, divisor) ? "DivNoNan" : "RealDiv";
    return kr_emit_like(e, type, kr_operands(e));
}

const kr_translation kr_tf_elementwise[KR_OP_COUNT] = {
    [KR_OP_BARRIER] = {.translate = translate_barrier},
    [KR_OP_ABS] = {"Abs"},
    [KR_OP_NEG] = {"Neg"},
    [KR_OP_SIGN] = {"Sign"},
    [KR_OP_FLOOR] = {"Floor"},
    [KR_OP_CEIL] = {"Ceil"},
    [KR_OP_ROUND] = {"Round"},
    [KR_OP_SQRT] = {"Sqrt"},
    [KR_OP_RSQRT] = {"Rsqrt"},
    [KR_OP_EXP] = {"Exp"},
    [KR_OP_LOG] = {"Log"},
    [KR_OP_SIN] = {"Sin"},
    [KR_OP_COS] = {"Cos"},
    [KR_OP_TANH] = {"Tanh"},
    [KR_OP_SIGMOID] = {"Sigmoid"},
    [KR_OP_GELU] = {.translate = translate_gelu},
    [KR_OP_HARD_SWISH] = {.translate = translate_hard_swish},
    [KR_OP_ELU] = {"Elu"},
    [KR_OP_NOT] = {"LogicalNot"},
    [KR_OP_CLAMP] = {.translate = translate_clamp},
    [KR_OP_CAST] = {"Cast"},
    [KR_OP_BITCAST] = {"Bitcast"},
    [KR_OP_ADD] = {.translate = translate_add},
    [KR_OP_SUB] = {"Sub"},
    [KR_OP_MUL] = {.translate = translate_mul},
    [KR_OP_DIV] = {.translate = translate_div},
    [KR_OP_MOD] = {"FloorMod"},
    [KR_OP_POW] = {"Pow"},
    [KR_OP_MIN] = {"Minimum"},
    [KR_OP_MAX] = {"Maximum"},
    [KR_OP_ATAN2] = {"Atan2"},
    [KR_OP_PRELU] = {.translate = translate_prelu},
    [KR_OP_AND] = {"LogicalAnd"},
    [KR_OP_OR] = {"LogicalOr"},
    [KR_OP_XOR] = {"BitwiseXor"},
    [KR_OP_EQUAL] = {"Equal"},
    [KR_OP_NOT_EQUAL] = {"NotEqual"},
    [KR_OP_LESS] = {"Less"},
    [KR_OP_LESS_EQUAL] = {"LessEqual"},
    [KR_OP_SELECT] = {"SelectV2"},
};
