/* quantize and dequantize. Their operands are the data, the scale and the zero. */
#include "ir/encoding.h"
#include "ir/ops/rules.h"

static void infer_coding(kr_dims *dims, kr_node *node)
{
    kr_dtype dtype = node->inputs[2]->dtype;
    KR_REQUIRE(dims, node->inputs[1]->dtype == KR_F32, "the scale must be float32, not %s",
               kr_dtype_name(node->inputs[1]->dtype));
    if (node->op == KR_OP_QUANTIZE)
        KR_REQUIRE(dims, kr_dtype_in(dtype, KR_CODES), "there is no quantizing to %s",
                   kr_dtype_name(dtype));
    else
        KR_REQUIRE(dims, dtype == node->inputs[0]->dtype, "the zero point must be %s, not %s",
                   kr_dtype_name(node->inputs[0]->dtype), kr_dtype_name(dtype));
    kr_infer_elementwise(dims, node);
    node->outputs->dtype = node->op == KR_OP_QUANTIZE ? dtype : KR_F32;
}

/* Quantizing undoes dequantizing or a cast, and makes a clamp to wider bounds needless. */
static kr_value *fold_quantize(kr_builder *b, const kr_node *node)
{
    kr_encoding encoding = kr_encoding_of(node);
    const kr_node *before = node->inputs[0]->node;
    if (!encoding.scale)
        return NULL;
    if (before->op == KR_OP_DEQUANTIZE && kr_encoding_equal(kr_encoding_of(before), encoding))
        return before->inputs[0];
    if (before->op == KR_OP_CAST &&
        kr_encoding_equal((kr_encoding){before->inputs[0]->dtype, 1}, encoding))
        return before->inputs[0];
    kr_bounds reach = kr_encoding_bounds(encoding);
    double slack = 0.25 * encoding.scale;
    if (before->op == KR_OP_CLAMP && !before->arithmetic && !before->inputs[0]->node->arithmetic &&
        before->attrs.bounds.low <= reach.low + slack &&
        before->attrs.bounds.high >= reach.high - slack)
        return kr_encode(b, before->inputs[0], encoding);
    return NULL;
}

static const kr_constant *defer_coding(kr_arena *arena, const kr_node *node,
                                       const kr_constant *const *operands)
{
    return kr_constant_code(arena, node->op, node->outputs->shape, operands);
}

const kr_constant *kr_constant_code(kr_arena *arena, kr_op op, kr_shape shape,
                                    const kr_constant *const *operands)
{
    const kr_constant *data = operands[0];
    if (!kr_shape_equal(data->shape, shape))
        data = kr_constant_broadcast(arena, data, shape);
    kr_dtype dtype = operands[2]->dtype;
    kr_coded coded = {data, kr_codes_of(dtype), operands[1],
                      kr_constant_cast(arena, operands[2], KR_F32)};
    if (op == KR_OP_DEQUANTIZE && data->kind == KR_CONSTANT_PACKED) {
        coded.range = data->codes;
        coded.allows_hybrid = true; /* no other kernel keeps such weights small */
    }
    return op == KR_OP_QUANTIZE ? kr_constant_encode(arena, data, dtype, coded)
                                : kr_constant_decode(arena, coded);
}

const kr_family kr_family_quantize = {
    .infer = infer_coding,
    .aligned = kr_all_aligned,
    .fold = fold_quantize,
    .defer = defer_coding,
    .steering = 1 << 1 | 1 << 2,
};

const kr_family kr_family_dequantize = {
    .infer = infer_coding,
    .aligned = kr_all_aligned,
    .defer = defer_coding,
    .steering = 1 << 1 | 1 << 2,
};

kr_value *kr_quantize(kr_builder *b, kr_value *x, kr_value *scale, kr_value *zero)
{
    return kr_build_broadcasting(b, KR_OP_QUANTIZE, KR_VALUES(x, scale, zero));
}

kr_value *kr_dequantize(kr_builder *b, kr_value *codes, kr_value *scale, kr_value *zero)
{
    return kr_build_broadcasting(b, KR_OP_DEQUANTIZE, KR_VALUES(codes, scale, zero));
}
