/* Elementwise ops. */
#include <math.h>

#include "targets/onnx/translate/translate.h"

static kr_shape without_leading_units(kr_shape shape)
{
    int first = 0;
    while (first < shape.rank && shape.dims[first] == 1)
        first++;
    return kr_shape_between(shape, first, shape.rank);
}

/* The operand without the unit axes that only give it the result's rank. */
static kr_out_tensor *trimmed(kr_emitter *e, int index)
{
    const kr_value *value = e->node->inputs[index];
    kr_shape shape = without_leading_units(value->shape);
    const kr_constant *c = kr_constant_of(value);
    const kr_node *reshape = kr_producer_if(value, KR_OP_RESHAPE);
    kr_out_tensor *tensor = e->operands[index];
    if (c && shape.rank < kr_rank(value))
        tensor = kr_onnx_emit_constant(e, kr_constant_reshape(e->arena, c, shape),
                                       kr_perm_identity(shape.rank));
    else if (reshape && kr_rank(reshape->inputs[0]) < kr_rank(value) &&
             kr_shape_equal(without_leading_units(reshape->inputs[0]->shape), shape))
        tensor = kr_tensor_of(e, reshape->inputs[0]);
    return kr_onnx_emit_cast(e, tensor, e->operands[index]->dtype);
}

static kr_out_tensor *broadcasting(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *inputs[3];
    kr_dtype dtype = node->outputs->dtype;
    bool has_rank = false;
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = trimmed(e, i);
        dtype = inputs[i]->dtype; /* the last is always data */
        has_rank |= inputs[i]->shape.rank == kr_rank(node->outputs);
    }
    if (!has_rank || node->op == KR_OP_PRELU)
        inputs[0] = e->operands[0];

    const char *name = e->row->type;
    if (kr_ops[node->op].dtypes == KR_BITS && dtype != KR_BOOL)
        name = kr_format(e->arena, "Bitwise%s", name);
    return kr_emit(e, name, (kr_out_tensors){inputs, node->input_count},
                   node->outputs->dtype == KR_BOOL ? KR_BOOL : dtype, node->outputs->shape);
}

static kr_out_tensor *gelu(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *y = kr_emit_like(e, "Gelu", KR_TENSORS(e->operands[0]));
    if (node->op == KR_OP_GELU_TANH)
        kr_set_text(e, "approximate", "tanh");
    kr_require_version(e, KR_ONNX_GELU_OPSET);
    return y;
}

kr_out_tensor *kr_onnx_emit_clamp(kr_emitter *e, kr_out_tensor *x, kr_bounds bounds)
{
    if (bounds.low == 0 && bounds.high == INFINITY)
        return kr_emit_like(e, "Relu", KR_TENSORS(x));
    /* An omitted bound would be the greatest finite number. */
    return kr_emit_like(e, "Clip",
                        KR_TENSORS(x, kr_emit_scalar(e, x->dtype, bounds.low),
                                   kr_emit_scalar(e, x->dtype, bounds.high)));
}

static kr_out_tensor *clamp(kr_emitter *e, const kr_node *node)
{
    return kr_onnx_emit_clamp(e, e->operands[0], node->attrs.bounds);
}

static kr_out_tensor *prelu(kr_emitter *e, const kr_node *node)
{
    double slope;
    if (!kr_splat_of(e->builder, node->inputs[1], &slope))
        return broadcasting(e, node);
    kr_out_tensor *y = kr_emit_like(e, "LeakyRelu", KR_TENSORS(e->operands[0]));
    kr_set_real(e, "alpha", slope);
    return y;
}

static kr_out_tensor *cast(kr_emitter *e, const kr_node *node)
{
    return kr_onnx_emit_cast(e, e->operands[0], node->attrs.dtype);
}

/* Casting between integers of one size keeps the bits. */
static kr_out_tensor *bitcast(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *x = e->operands[0];
    if (!kr_is_float(x->dtype) && !kr_is_float(node->attrs.dtype))
        return cast(e, node);
    kr_out_tensor *y = kr_emit(e, "BitCast", KR_TENSORS(x), node->attrs.dtype, x->shape);
    kr_set_int(e, "to", kr_onnx_type_code(y->dtype));
    kr_require_version(e, 26);
    return y;
}

static kr_out_tensor *of_first(kr_emitter *e, const kr_node *node)
{
    (void)node;
    return kr_emit_like(e, e->row->type, KR_TENSORS(e->operands[0]));
}

static kr_out_tensor *negated(kr_emitter *e, const kr_node *node)
{
    return kr_emit_like(e, "Not", KR_TENSORS(broadcasting(e, node)));
}

static kr_out_tensor *truncated_mod(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *y = broadcasting(e, node);
    kr_set_int(e, "fmod", 1);
    return y;
}

const kr_translation kr_onnx_elementwise_translations[KR_OP_COUNT] = {
    [KR_OP_ABS] = {"Abs", broadcasting},
    [KR_OP_NEG] = {"Neg", broadcasting},
    [KR_OP_SIGN] = {"Sign", broadcasting},
    [KR_OP_FLOOR] = {"Floor", broadcasting},
    [KR_OP_CEIL] = {"Ceil", broadcasting},
    [KR_OP_ROUND] = {"Round", broadcasting},
    [KR_OP_SQRT] = {"Sqrt", broadcasting},
    [KR_OP_EXP] = {"Exp", broadcasting},
    [KR_OP_LOG] = {"Log", broadcasting},
    [KR_OP_SIN] = {"Sin", broadcasting},
    [KR_OP_COS] = {"Cos", broadcasting},
    [KR_OP_TANH] = {"Tanh", broadcasting},
    [KR_OP_SIGMOID] = {"Sigmoid", broadcasting},
    [KR_OP_ERF] = {"Erf", broadcasting},
    [KR_OP_HARD_SWISH] = {"HardSwish", broadcasting},
    [KR_OP_ELU] = {"Elu", broadcasting},
    [KR_OP_ADD] = {"Add", broadcasting},
    [KR_OP_SUB] = {"Sub", broadcasting},
    [KR_OP_MUL] = {"Mul", broadcasting},
    [KR_OP_DIV] = {"Div", broadcasting},
    [KR_OP_MOD] = {"Mod", broadcasting},
    [KR_OP_REM] = {"Mod", truncated_mod},
    [KR_OP_POW] = {"Pow", broadcasting},
    [KR_OP_MIN] = {"Min", broadcasting},
    [KR_OP_MAX] = {"Max", broadcasting},
    [KR_OP_PRELU] = {"PRelu", prelu},
    [KR_OP_NOT] = {"Not", broadcasting},
    [KR_OP_AND] = {"And", broadcasting},
    [KR_OP_OR] = {"Or", broadcasting},
    [KR_OP_XOR] = {"Xor", broadcasting},
    [KR_OP_EQUAL] = {"Equal", broadcasting},
    [KR_OP_NOT_EQUAL] = {"Equal", negated},
    [KR_OP_LESS] = {"Less", broadcasting},
    [KR_OP_LESS_EQUAL] = {"LessOrEqual", broadcasting},
    [KR_OP_SELECT] = {"Where", broadcasting},
    [KR_OP_BARRIER] = {"Sum"}, /* ONNX Runtime would remove an Identity */
    [KR_OP_ATAN2] = {"Atan", of_first},
    [KR_OP_CAST] = {.translate = cast},
    [KR_OP_BITCAST] = {.translate = bitcast},
    [KR_OP_CLAMP] = {.translate = clamp},
    [KR_OP_GELU] = {.translate = gelu},
    [KR_OP_GELU_TANH] = {.translate = gelu},
};
