/* ONNX's BitCast keeps the size of an element. One that changes it is arithmetic on int64. */
#include "passes/legalize/lowering.h"
#include "targets/onnx/onnx.h"

static kr_dtype integer_like(kr_dtype dtype, bool is_signed)
{
    switch (kr_dtype_size(dtype)) {
    case 1: return is_signed ? KR_I8 : KR_U8;
    case 2: return is_signed ? KR_I16 : KR_U16;
    case 4: return is_signed ? KR_I32 : KR_U32;
    default: return KR_I64;
    }
}

/* What each part of an element is worth, from the lowest. */
static kr_value *place_values(kr_builder *b, kr_dtype part, int count)
{
    int64_t values[sizeof(int64_t)];
    for (int i = 0; i < count; i++)
        values[i] = INT64_C(1) << (8 * kr_dtype_size(part) * i);
    return kr_ints(b, KR_I64, KR_SHAPE(count), values);
}

static kr_value *regroup_bytes(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    kr_dtype from = x->dtype, to = node->outputs->dtype;
    int last = (int)kr_max64(kr_rank(x), kr_rank(node->outputs)) - 1;
    bool splits = kr_dtype_size(to) < kr_dtype_size(from);
    x = kr_cast(b, kr_bitcast(b, x, integer_like(from, splits)), KR_I64);
    if (splits) {
        kr_value *places = place_values(b, to, kr_dtype_size(from) / kr_dtype_size(to));
        x = kr_unsqueeze(b, x, last);
        x = kr_div(b, kr_sub(b, x, kr_binary(b, KR_OP_MOD, x, places)), places);
    } else {
        x = kr_mul(b, x, place_values(b, from, kr_dtype_size(to) / kr_dtype_size(from)));
        x = kr_squeeze(b, kr_reduce(b, KR_OP_REDUCE_SUM, x, KR_AXIS(last)), KR_AXIS(last));
    }
    return kr_bitcast(b, kr_cast(b, x, integer_like(to, true)), to);
}

const kr_lowering kr_onnx_bitcast_lowerings[] = {
    KR_LOWERING("regroup the bytes of a bitcast", KR_OP_BITCAST, KR_LACKS_FORM, regroup_bytes),
    {0},
};
