/* Elementwise ops. StableHLO broadcasts nothing by itself, not even a scalar. */
#include "targets/stablehlo/translate/translate.h"

static kr_out_tensor *broadcasting_op(kr_emitter *e, const char *type, kr_out_tensors operands,
                                      kr_dtype dtype)
{
    kr_shape shape = KR_SCALAR;
    for (int i = 0; i < operands.count; i++)
        shape = kr_shape_broadcast(e->builder->dims, shape, operands.items[i]->shape);
    for (int i = 0; i < operands.count; i++)
        operands.items[i] = kr_hlo_broadcast(e, operands.items[i], shape);
    return kr_emit(e, type, operands, dtype, shape);
}

kr_out_tensor *kr_hlo_binary(kr_emitter *e, const char *type, kr_out_tensor *x, kr_out_tensor *y)
{
    return broadcasting_op(e, type, KR_TENSORS(x, y), x->dtype);
}

kr_out_tensor *kr_hlo_compare(kr_emitter *e, const char *direction, kr_out_tensor *x,
                              kr_out_tensor *y)
{
    kr_out_tensor *truth = broadcasting_op(e, "compare", KR_TENSORS(x, y), KR_BOOL);
    kr_set_text(e, "comparison_direction",
                kr_format(e->arena, "#stablehlo<comparison_direction %s>", direction));
    return truth;
}

kr_out_tensor *kr_hlo_select(kr_emitter *e, kr_out_tensors operands)
{
    return broadcasting_op(e, "select", operands, operands.items[1]->dtype);
}

kr_out_tensor *kr_hlo_convert(kr_emitter *e, kr_out_tensor *x, kr_dtype dtype)
{
    return x->dtype == dtype ? x : kr_emit(e, "convert", KR_TENSORS(x), dtype, x->shape);
}

static kr_out_tensor *translate_broadcasting(kr_emitter *e, const kr_node *node)
{
    return broadcasting_op(e, e->row->type, kr_operands(e), node->outputs->dtype);
}

static kr_out_tensor *translate_compare(kr_emitter *e, const kr_node *node)
{
    (void)node;
    kr_out_tensor *x = kr_operand(e, 0);
    return kr_hlo_compare(e, e->row->type, x, kr_operand(e, 1));
}

const kr_translation kr_hlo_elementwise[KR_OP_COUNT] = {
    [KR_OP_BARRIER] = {"optimization_barrier"},
    [KR_OP_ABS] = {"abs"},
    [KR_OP_NEG] = {"negate"},
    [KR_OP_SIGN] = {"sign"},
    [KR_OP_FLOOR] = {"floor"},
    [KR_OP_CEIL] = {"ceil"},
    [KR_OP_ROUND] = {"round_nearest_even"},
    [KR_OP_SQRT] = {"sqrt"},
    [KR_OP_RSQRT] = {"rsqrt"},
    [KR_OP_EXP] = {"exponential"},
    [KR_OP_LOG] = {"log"},
    [KR_OP_SIN] = {"sine"},
    [KR_OP_COS] = {"cosine"},
    [KR_OP_TANH] = {"tanh"},
    [KR_OP_SIGMOID] = {"logistic"},
    [KR_OP_NOT] = {"not"},
    [KR_OP_CAST] = {"convert"},
    [KR_OP_BITCAST] = {"bitcast_convert"},
    [KR_OP_ADD] = {"add", translate_broadcasting},
    [KR_OP_SUB] = {"subtract", translate_broadcasting},
    [KR_OP_MUL] = {"multiply", translate_broadcasting},
    [KR_OP_DIV] = {"divide", translate_broadcasting},
    [KR_OP_REM] = {"remainder", translate_broadcasting},
    [KR_OP_POW] = {"power", translate_broadcasting},
    [KR_OP_MIN] = {"minimum", translate_broadcasting},
    [KR_OP_MAX] = {"maximum", translate_broadcasting},
    [KR_OP_ATAN2] = {"atan2", translate_broadcasting},
    [KR_OP_AND] = {"and", translate_broadcasting},
    [KR_OP_OR] = {"or", translate_broadcasting},
    [KR_OP_XOR] = {"xor", translate_broadcasting},
    [KR_OP_SELECT] = {"select", translate_broadcasting},
    [KR_OP_EQUAL] = {"EQ", translate_compare},
    [KR_OP_NOT_EQUAL] = {"NE", translate_compare},
    [KR_OP_LESS] = {"LT", translate_compare},
    [KR_OP_LESS_EQUAL] = {"LE", translate_compare},
};
