/* The lowerings that only TensorFlow Lite Micro needs. */
#include "passes/legalize/ranges.h"
#include "passes/simplify/match.h"
#include "targets/litert/profiles/micro.h"

static kr_value *join_in_groups(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_values parts = kr_copy_inputs(b->arena, node);
    int count = 0;
    for (int first = 0; first < parts.count; first += KR_MICRO_MAX_JOINED) {
        kr_values group = {(int)kr_min64(parts.count - first, KR_MICRO_MAX_JOINED),
                           parts.items + first};
        parts.items[count++] = kr_concat(b, group, node->attrs.axis);
    }
    return kr_concat(b, (kr_values){count, parts.items}, node->attrs.axis);
}

/* CAST knows nothing of uint8, but codes with a scale of 1 are the numbers themselves. */
static const kr_encoding plain_bytes = {KR_U8, 1};

/* Few kernels move uint8, so it is cast first. */
static kr_value *cast_from_bytes(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    if (x->dtype != KR_U8)
        return NULL;
    if (kr_op_is(x->node->op, KR_MOVES_DATA) && x->node->input_count == 1)
        return kr_reapply(b, x->node, kr_cast(b, x->node->inputs[0], node->attrs.dtype));
    return kr_cast(b, kr_decode(b, x, plain_bytes), node->attrs.dtype);
}

static kr_value *cast_to_bytes(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    if (node->attrs.dtype != KR_U8)
        return NULL;
    x = kr_cast(b, x, KR_I32);
    if (!kr_fits_dtype(b, x, KR_U8))
        x = kr_binary_scalar(b, KR_OP_MOD, x, UINT8_MAX + 1);
    return kr_encode(b, kr_cast(b, x, KR_F32), plain_bytes);
}

static kr_value *cast_to_bool(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    return node->attrs.dtype == KR_BOOL ? kr_binary_scalar(b, KR_OP_NOT_EQUAL, node->inputs[0], 0)
                                        : NULL;
}

static kr_value *slice_by_gathering(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_shape starts = node->attrs.slice.start, sizes = node->attrs.slice.size;
    kr_value *x = node->inputs[0];
    for (int axis = 0; axis < kr_rank(x); axis++) {
        kr_dim start = starts.dims[axis], size = sizes.dims[axis];
        int64_t step = node->attrs.slice.step.dims[axis];
        if (kr_is_static(start)) {
            x = kr_slice_axis(b, x, axis, start, size, step);
            continue;
        }
        kr_value *steps = kr_scale(b, kr_iota(b, size), (double)step);
        x = kr_gather(b, x, kr_add(b, steps, kr_dim_scalar(b, KR_I32, start)), axis);
    }
    return x;
}

static kr_value *multiply_as_row(kr_builder *b, const kr_node *dense, kr_demand demand)
{
    (void)demand;
    if (kr_rank(dense->outputs) > 1)
        return NULL;
    kr_value *row = kr_with_rank(b, dense->inputs[0], 2);
    return kr_reshape(b, kr_dense(b, row, dense->inputs[1], dense->inputs[2]),
                      dense->outputs->shape);
}

const kr_lowering kr_micro_lowerings[] = {
    KR_LOWERING("give a layer a matrix", KR_OP_DENSE, KR_LACKS_FORM, multiply_as_row),
    KR_LOWERING("join a few tensors at a time", KR_OP_CONCAT, KR_LACKS_FORM, join_in_groups),
    KR_LOWERING("cast from uint8", KR_OP_CAST, KR_LACKS_FORM, cast_from_bytes),
    KR_LOWERING("cast to uint8", KR_OP_CAST, KR_LACKS_FORM, cast_to_bytes),
    KR_LOWERING("cast to bool", KR_OP_CAST, KR_LACKS_FORM, cast_to_bool),
    KR_LOWERING("slice from a computed offset", KR_OP_SLICE, KR_LACKS_FORM, slice_by_gathering),
    {0},
};
