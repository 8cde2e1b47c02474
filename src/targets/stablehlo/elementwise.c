/* Elementwise ops. StableHLO broadcasts nothing by itself, not even a scalar. */
#include "targets/stablehlo/emitter.h"

static const char *const names[KR_OP_COUNT] = {
    [KR_OP_ABS] = "abs",         [KR_OP_NEG] = "negate",
    [KR_OP_SIGN] = "sign",       [KR_OP_FLOOR] = "floor",
    [KR_OP_CEIL] = "ceil",       [KR_OP_ROUND] = "round_nearest_even",
    [KR_OP_SQRT] = "sqrt",       [KR_OP_RSQRT] = "rsqrt",
    [KR_OP_EXP] = "exponential", [KR_OP_LOG] = "log",
    [KR_OP_SIN] = "sine",        [KR_OP_COS] = "cosine",
    [KR_OP_TANH] = "tanh",       [KR_OP_SIGMOID] = "logistic",
    [KR_OP_NOT] = "not",         [KR_OP_ADD] = "add",
    [KR_OP_SUB] = "subtract",    [KR_OP_MUL] = "multiply",
    [KR_OP_DIV] = "divide",      [KR_OP_REM] = "remainder",
    [KR_OP_POW] = "power",       [KR_OP_MIN] = "minimum",
    [KR_OP_MAX] = "maximum",     [KR_OP_ATAN2] = "atan2",
    [KR_OP_AND] = "and",         [KR_OP_OR] = "or",
    [KR_OP_XOR] = "xor",         [KR_OP_EQUAL] = "EQ",
    [KR_OP_NOT_EQUAL] = "NE",    [KR_OP_LESS] = "LT",
    [KR_OP_LESS_EQUAL] = "LE",
};

static kr_hlo_value broadcasting_op(kr_hlo_emitter *e, const char *name, kr_hlo_values operands,
                                    kr_dtype dtype, const char *attributes)
{
    kr_shape shape = KR_SCALAR;
    for (int i = 0; i < operands.count; i++)
        shape = kr_shape_broadcast(e->module->dims, shape, operands.items[i].shape);
    for (int i = 0; i < operands.count; i++)
        operands.items[i] = kr_hlo_broadcast(e, operands.items[i], shape);
    return kr_hlo_op(e, name, operands, dtype, shape, attributes);
}

kr_hlo_value kr_hlo_binary(kr_hlo_emitter *e, const char *name, kr_hlo_value x, kr_hlo_value y)
{
    return broadcasting_op(e, name, KR_HLO_LIST(x, y), x.dtype, NULL);
}

kr_hlo_value kr_hlo_compare(kr_hlo_emitter *e, const char *direction, kr_hlo_value x,
                            kr_hlo_value y)
{
    return broadcasting_op(e, "compare", KR_HLO_LIST(x, y), KR_BOOL,
                           kr_format(e->arena,
                                     "comparison_direction = #stablehlo<comparison_direction %s>",
                                     direction));
}

kr_hlo_value kr_hlo_select(kr_hlo_emitter *e, kr_hlo_value condition, kr_hlo_value then,
                           kr_hlo_value otherwise)
{
    return broadcasting_op(e, "select", KR_HLO_LIST(condition, then, otherwise), then.dtype, NULL);
}

kr_hlo_value kr_hlo_convert(kr_hlo_emitter *e, kr_hlo_value x, kr_dtype dtype)
{
    return x.dtype == dtype ? x : kr_hlo_op(e, "convert", KR_HLO_LIST(x), dtype, x.shape, NULL);
}

kr_hlo_value kr_hlo_emit_unary(kr_hlo_emitter *e)
{
    kr_hlo_value x = kr_hlo_input(e, 0);
    return kr_hlo_op(e, names[e->node->op], KR_HLO_LIST(x), x.dtype, x.shape, NULL);
}

kr_hlo_value kr_hlo_emit_binary(kr_hlo_emitter *e)
{
    kr_hlo_value x = kr_hlo_input(e, 0);
    return kr_hlo_binary(e, names[e->node->op], x, kr_hlo_input(e, 1));
}

kr_hlo_value kr_hlo_emit_compare(kr_hlo_emitter *e)
{
    kr_hlo_value x = kr_hlo_input(e, 0);
    return kr_hlo_compare(e, names[e->node->op], x, kr_hlo_input(e, 1));
}

kr_hlo_value kr_hlo_emit_select(kr_hlo_emitter *e)
{
    kr_hlo_value condition = kr_hlo_input(e, 0), then = kr_hlo_input(e, 1);
    return kr_hlo_select(e, condition, then, kr_hlo_input(e, 2));
}

kr_hlo_value kr_hlo_emit_cast(kr_hlo_emitter *e)
{
    return kr_hlo_convert(e, kr_hlo_input(e, 0), e->node->outputs->dtype);
}

kr_hlo_value kr_hlo_emit_bitcast(kr_hlo_emitter *e)
{
    kr_hlo_value x = kr_hlo_input(e, 0);
    const kr_value *result = e->node->outputs;
    return kr_hlo_op(e, "bitcast_convert", KR_HLO_LIST(x), result->dtype, result->shape, NULL);
}
