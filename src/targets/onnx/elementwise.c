/* Elementwise ops. */
#include <math.h>
#include <string.h>

#include "passes/simplify/match.h"
#include "targets/onnx/emitter.h"

static const char *const names[KR_OP_COUNT] = {
    [KR_OP_ABS] = "Abs",
    [KR_OP_NEG] = "Neg",
    [KR_OP_SIGN] = "Sign",
    [KR_OP_FLOOR] = "Floor",
    [KR_OP_CEIL] = "Ceil",
    [KR_OP_ROUND] = "Round",
    [KR_OP_SQRT] = "Sqrt",
    [KR_OP_EXP] = "Exp",
    [KR_OP_LOG] = "Log",
    [KR_OP_SIN] = "Sin",
    [KR_OP_COS] = "Cos",
    [KR_OP_TANH] = "Tanh",
    [KR_OP_SIGMOID] = "Sigmoid",
    [KR_OP_ERF] = "Erf",
    [KR_OP_HARD_SWISH] = "HardSwish",
    [KR_OP_ELU] = "Elu",
    [KR_OP_ADD] = "Add",
    [KR_OP_SUB] = "Sub",
    [KR_OP_MUL] = "Mul",
    [KR_OP_DIV] = "Div",
    [KR_OP_MOD] = "Mod",
    [KR_OP_REM] = "Mod",
    [KR_OP_POW] = "Pow",
    [KR_OP_MIN] = "Min",
    [KR_OP_MAX] = "Max",
    [KR_OP_PRELU] = "PRelu",
    [KR_OP_NOT] = "Not",
    [KR_OP_AND] = "And",
    [KR_OP_OR] = "Or",
    [KR_OP_XOR] = "Xor",
    [KR_OP_EQUAL] = "Equal",
    [KR_OP_NOT_EQUAL] = "Equal",
    [KR_OP_LESS] = "Less",
    [KR_OP_LESS_EQUAL] = "LessOrEqual",
    [KR_OP_SELECT] = "Where",
};

static kr_shape without_leading_units(kr_shape shape)
{
    int first = 0;
    while (first < shape.rank && shape.dims[first] == 1)
        first++;
    return kr_shape_between(shape, first, shape.rank);
}

/* The operand without the unit axes that only give it the result's rank. */
static kr_ox_tensor *trimmed(kr_ox_emitter *e, int index)
{
    const kr_value *value = e->node->inputs[index];
    kr_shape shape = without_leading_units(value->shape);
    const kr_constant *c = kr_constant_of(value);
    const kr_node *reshape = kr_producer_if(value, KR_OP_RESHAPE);
    kr_ox_tensor *tensor = e->operands[index];
    if (c && shape.rank < kr_rank(value))
        tensor = kr_ox_constant(e, kr_constant_reshape(e->arena, c, shape),
                                kr_perm_identity(shape.rank));
    else if (reshape && kr_rank(reshape->inputs[0]) < kr_rank(value) &&
             kr_shape_equal(without_leading_units(reshape->inputs[0]->shape), shape))
        tensor = kr_ox_tensor_of(e, reshape->inputs[0]);
    return kr_ox_cast(e, tensor, e->operands[index]->dtype);
}

static kr_ox_tensor *broadcasting(kr_ox_emitter *e, const kr_node *node)
{
    kr_ox_tensor *inputs[3];
    kr_dtype dtype = node->outputs->dtype;
    bool has_rank = false;
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = trimmed(e, i);
        dtype = inputs[i]->dtype; /* the last is always data */
        has_rank |= inputs[i]->shape.rank == kr_rank(node->outputs);
    }
    if (!has_rank || node->op == KR_OP_PRELU)
        inputs[0] = e->operands[0];

    const char *name = names[node->op];
    if (kr_ops[node->op].dtypes == KR_BITS && dtype != KR_BOOL)
        name = kr_format(e->arena, "Bitwise%s", name);
    return kr_ox_add(e, name, (kr_ox_tensors){inputs, node->input_count},
                     node->outputs->dtype == KR_BOOL ? KR_BOOL : dtype, node->outputs->shape);
}

static kr_ox_tensor *with_number(kr_ox_emitter *e, const char *op, kr_ox_tensor *x, double number)
{
    return kr_ox_apply(e, op, KR_OX_LIST(x, kr_ox_scalar(e, x->dtype, number)));
}

/* These two are the spellings that runtimes recognise. */
static kr_ox_tensor *gelu_erf(kr_ox_emitter *e, kr_ox_tensor *x)
{
    kr_ox_tensor *erf = kr_ox_apply(e, "Erf", KR_OX_LIST(with_number(e, "Div", x, M_SQRT2)));
    kr_ox_tensor *gate = with_number(e, "Add", erf, 1);
    return with_number(e, "Mul", kr_ox_apply(e, "Mul", KR_OX_LIST(x, gate)), 0.5);
}

static kr_ox_tensor *gelu_tanh(kr_ox_emitter *e, kr_ox_tensor *x)
{
    kr_ox_tensor *half = with_number(e, "Mul", x, 0.5);
    kr_ox_tensor *cubic = with_number(e, "Mul", with_number(e, "Pow", x, 3), 0.044715);
    cubic = with_number(e, "Mul", kr_ox_apply(e, "Add", KR_OX_LIST(x, cubic)), sqrt(2 / M_PI));
    kr_ox_tensor *gate = with_number(e, "Add", kr_ox_apply(e, "Tanh", KR_OX_LIST(cubic)), 1);
    return kr_ox_apply(e, "Mul", KR_OX_LIST(half, gate));
}

/* The op came late, so only a model that has it already gets it. */
static kr_ox_tensor *gelu(kr_ox_emitter *e, const kr_node *node)
{
    if (!node->origin || strcmp(node->origin->op, "Gelu") != 0)
        return (node->op == KR_OP_GELU ? gelu_erf : gelu_tanh)(e, e->operands[0]);
    kr_ox_tensor *y = kr_ox_apply(e, "Gelu", KR_OX_LIST(e->operands[0]));
    if (node->op == KR_OP_GELU_TANH)
        kr_ox_set_string(e, "approximate", "tanh");
    y->producer->opset = 20;
    return y;
}

kr_ox_tensor *kr_ox_clamp(kr_ox_emitter *e, kr_ox_tensor *x, kr_bounds bounds)
{
    if (bounds.low == 0 && bounds.high == INFINITY)
        return kr_ox_apply(e, "Relu", KR_OX_LIST(x));
    /* An omitted bound would be the greatest finite number. */
    return kr_ox_apply(e, "Clip",
                       KR_OX_LIST(x, kr_ox_scalar(e, x->dtype, bounds.low),
                                  kr_ox_scalar(e, x->dtype, bounds.high)));
}

static kr_ox_tensor *clamp(kr_ox_emitter *e, const kr_node *node)
{
    kr_bounds bounds = node->attrs.bounds;
    kr_affine line = {node->inputs[0], 1, 0};
    bool is_unit = bounds.low == 0 && bounds.high == 1 && node->outputs->dtype != KR_F64;
    while (is_unit && kr_ox_mergeable(line.base, line.base->node->op) &&
           kr_peel_affine(e->builder, &line)) {
    }
    if (line.base == node->inputs[0] || !isnormal((float)line.scale) ||
        !isfinite((float)line.offset))
        return kr_ox_clamp(e, e->operands[0], bounds);
    kr_ox_tensor *y = kr_ox_apply(e, "HardSigmoid", KR_OX_LIST(kr_ox_tensor_of(e, line.base)));
    kr_ox_set_float(e, "alpha", line.scale);
    kr_ox_set_float(e, "beta", line.offset);
    return y;
}

static kr_ox_tensor *prelu(kr_ox_emitter *e, const kr_node *node)
{
    double slope;
    if (!kr_splat_of(e->builder, node->inputs[1], &slope))
        return broadcasting(e, node);
    kr_ox_tensor *y = kr_ox_apply(e, "LeakyRelu", KR_OX_LIST(e->operands[0]));
    kr_ox_set_float(e, "alpha", slope);
    return y;
}

/* Casting between integers of one size keeps the bits. */
static kr_ox_tensor *bitcast(kr_ox_emitter *e, kr_ox_tensor *x, kr_dtype dtype)
{
    if (!kr_is_float(x->dtype) && !kr_is_float(dtype))
        return kr_ox_cast(e, x, dtype);
    kr_ox_tensor *y = kr_ox_add(e, "BitCast", KR_OX_LIST(x), dtype, x->shape);
    kr_ox_set_int(e, "to", kr_ox_element_type(dtype));
    y->producer->opset = 26;
    return y;
}

kr_ox_tensor *kr_ox_elementwise(kr_ox_emitter *e, const kr_node *node)
{
    kr_ox_tensor *x = e->operands[0], *y;
    switch (node->op) {
    case KR_OP_CAST: return kr_ox_cast(e, x, node->attrs.dtype);
    case KR_OP_BITCAST: return bitcast(e, x, node->attrs.dtype);
    case KR_OP_CLAMP: return clamp(e, node);
    case KR_OP_GELU:
    case KR_OP_GELU_TANH: return gelu(e, node);
    case KR_OP_PRELU: return prelu(e, node);
    case KR_OP_ATAN2: return kr_ox_apply(e, "Atan", KR_OX_LIST(x));
    case KR_OP_NOT_EQUAL: return kr_ox_apply(e, "Not", KR_OX_LIST(broadcasting(e, node)));
    case KR_OP_ADD:
    case KR_OP_MUL: y = kr_ox_normalization(e, node); return y ? y : broadcasting(e, node);
    case KR_OP_REM:
        y = broadcasting(e, node);
        kr_ox_set_int(e, "fmod", 1);
        return y;
    default: return broadcasting(e, node);
    }
}
