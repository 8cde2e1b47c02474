/* The lowerings for a device that computes only in floats. */
#include "passes/simplify/match.h"
#include "targets/litert/passes/passes.h"
#include "targets/litert/profiles/gpu/gpu.h"

/* Bytes can enter only as codes, here of themselves. */
static kr_value *cast_through_float(kr_builder *b, const kr_node *node, kr_demand demand)
{
    kr_value *x = node->inputs[0];
    kr_dtype to = node->outputs->dtype;
    if (x->dtype == KR_I64 || to == KR_I64)
        return kr_cast_through_int32(b, node, demand);
    if (to != KR_F32 && to != KR_I32 && to != KR_BOOL)
        return NULL;
    if (x->dtype == KR_I8 || x->dtype == KR_U8)
        return kr_cast(b, kr_decode(b, x, (kr_encoding){x->dtype, 1}), to);
    return x->dtype == KR_I32 || x->dtype == KR_BOOL ? kr_cast(b, kr_cast(b, x, KR_F32), to) : NULL;
}

static kr_value *add_bias_apart(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    if (!kr_is_layer(node) || kr_constant_of(node->inputs[2]))
        return NULL;
    kr_value *x = node->inputs[0], *weights = node->inputs[1];
    kr_value *product = node->op == KR_OP_DENSE
                            ? kr_dense(b, x, weights, NULL)
                            : kr_conv(b, node->op, x, weights, NULL, node->attrs.conv);
    return kr_add(b, product,
                  kr_along_axis(b, node->inputs[2], kr_layer_channel_axis(node), kr_rank(product)));
}

/* Truth values are the reals 0 and 1. */
static kr_value *logic_in_floats(kr_builder *b, const kr_node *node, kr_demand demand)
{
    static const kr_op in_floats[KR_OP_COUNT] = {
        [KR_OP_NOT] = KR_OP_SUB,
        [KR_OP_AND] = KR_OP_MIN,
        [KR_OP_OR] = KR_OP_MAX,
        [KR_OP_XOR] = KR_OP_NOT_EQUAL,
        [KR_OP_EQUAL] = KR_OP_EQUAL,
        [KR_OP_NOT_EQUAL] = KR_OP_NOT_EQUAL,
        [KR_OP_REDUCE_MIN] = KR_OP_REDUCE_MIN,
        [KR_OP_REDUCE_MAX] = KR_OP_REDUCE_MAX,
    };
    (void)demand;
    if (!in_floats[node->op] || kr_node_dtype(node) != KR_BOOL)
        return NULL;
    kr_values reals = kr_copy_inputs(b->arena, node);
    for (int i = 0; i < reals.count; i++)
        reals.items[i] = kr_cast(b, reals.items[i], KR_F32);
    kr_value *result = node->op == KR_OP_NOT
                           ? kr_scalar_binary(b, KR_OP_SUB, 1, reals.items[0])
                           : kr_build(b, in_floats[node->op], reals, &node->attrs);
    return kr_cast(b, result, KR_BOOL);
}

/* A cast rounds toward 0. From 2^23 on, every float32 is whole. */
static kr_value *round_by_casting(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    kr_value *is_small = kr_binary_scalar(b, KR_OP_LESS, kr_unary(b, KR_OP_ABS, x), 0x1p23);
    kr_value *whole = kr_cast(b, kr_cast(b, x, KR_I32), x->dtype);
    bool is_floor = node->op == KR_OP_FLOOR;
    kr_value *is_past = kr_binary(b, KR_OP_LESS, is_floor ? x : whole, is_floor ? whole : x);
    kr_value *step = kr_cast(b, is_past, x->dtype);
    return kr_select(b, is_small, kr_binary(b, is_floor ? KR_OP_SUB : KR_OP_ADD, whole, step), x);
}

/* Those that floats can stand in for are gone by now. */
static kr_value *refuse_integers(kr_builder *b, const kr_node *node, kr_demand demand)
{
    kr_dtype dtype = kr_node_dtype(node);
    b->reason = node->reason;
    if (kr_dtype_in(dtype, KR_INTEGERS) && node->op != KR_OP_DEQUANTIZE)
        kr_fail(
            b->ctx, KR_UNSUPPORTED,
            "%s computes only with floats, not with %s, and floats might give other numbers here",
            demand.target->title, kr_dtype_name(dtype));
    return NULL;
}

const kr_lowering kr_gpu_lowerings[] = {
    KR_LOWERING("cast by way of float32", KR_OP_CAST, KR_LACKS_FORM, cast_through_float),
    KR_LOWERING("add a bias that is computed", KR_ANY_OP, KR_LACKS_FORM, add_bias_apart),
    KR_LOWERING("compute truth values as floats", KR_ANY_OP, KR_LACKS_OP | KR_LACKS_DTYPE,
                logic_in_floats),
    KR_LOWERING("round by casting", KR_OP_FLOOR, KR_LACKS_OP, round_by_casting),
    KR_LOWERING("round by casting", KR_OP_CEIL, KR_LACKS_OP, round_by_casting),
    KR_LOWERING("compute with integers", KR_ANY_OP, KR_LACKS_DTYPE, refuse_integers),
    {0},
};
