/* Ops that only move elements, as the delegate reads them rightly. */
#include <math.h>

#include "targets/litert/profiles/gpu/gpu.h"

/* CONCATENATION fails on a constant part below rank 4. */
static kr_value *join_constants_at_rank_4(kr_builder *b, const kr_node *node)
{
    bool has_constant = false;
    for (int i = 0; i < node->input_count; i++)
        has_constant |= kr_constant_of(node->inputs[i]) != NULL;
    if (!has_constant)
        return NULL;
    kr_values parts = kr_copy_inputs(b->arena, node);
    for (int i = 0; i < parts.count; i++)
        parts.items[i] = kr_gpu_lift(b, parts.items[i]);
    int axis = node->attrs.axis + KR_GPU_RANK - kr_rank(node->outputs);
    return kr_gpu_replace(b, node, parts, &(kr_attrs){.axis = axis});
}

/* SLICE needs rank 3 or 4, and STRIDED_SLICE misreads rank 3. */
static kr_value *slice_at_rank_4(kr_builder *b, const kr_node *node)
{
    kr_shape start = node->attrs.slice.start, size = node->attrs.slice.size,
             step = node->attrs.slice.step;
    if (size.rank == 3 && kr_shape_is_all(step, 1))
        return NULL;
    kr_attrs attrs = {.slice = {kr_gpu_four(start, 0), kr_gpu_four(size, 1), kr_gpu_four(step, 1)}};
    return kr_gpu_replace(b, node, KR_VALUES(kr_gpu_lift(b, node->inputs[0])), &attrs);
}

/* Below rank 4, PAD is refused or misread. */
static kr_value *pad_at_rank_4(kr_builder *b, const kr_node *node)
{
    kr_attrs attrs = {
        .pad = {kr_gpu_four(node->attrs.pad.before, 0), kr_gpu_four(node->attrs.pad.after, 0)}};
    return kr_gpu_replace(b, node, KR_VALUES(kr_gpu_lift(b, node->inputs[0]), node->inputs[1]),
                          &attrs);
}

static bool can_fill(kr_builder *b, const kr_node *pad)
{
    double fill;
    if (!kr_splat_of(b, pad->inputs[1], &fill))
        return false;
    if (pad->outputs->dtype != KR_F32)
        return fill == kr_gpu_encoding_of(pad->outputs).zero;
    return pad->arithmetic ? fill == 0 : isfinite(fill) && fill == trunc(fill);
}

/* PADV2 reads its fill as a float32, and prints that into its kernel with six decimals. */
static kr_value *concatenate_margins(kr_builder *b, const kr_node *node)
{
    if (can_fill(b, node))
        return NULL;
    kr_value *x = node->inputs[0];
    kr_value *fill = kr_gpu_reshape(b, node->inputs[1], kr_shape_filled(kr_rank(x), 1));
    for (int axis = 0; axis < kr_rank(x); axis++) {
        kr_dim amounts[] = {node->attrs.pad.before.dims[axis], node->attrs.pad.after.dims[axis]};
        kr_values parts = {0, (kr_value *[3]){0}};
        for (int side = 0; side < 2; side++) {
            if (side == 1)
                parts.items[parts.count++] = x;
            if (amounts[side])
                parts.items[parts.count++] =
                    kr_gpu_broadcast(b, fill, kr_shape_with(x->shape, axis, amounts[side]));
        }
        if (parts.count > 1)
            x = kr_gpu_build_like(b, node, KR_OP_CONCAT, parts, &(kr_attrs){.axis = axis});
    }
    return x;
}

/* GATHER takes only a vector of int32 indices, and its kernel for the width is malformed. */
static kr_value *gather_along_height(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0], *indices = kr_cast(b, node->inputs[1], KR_I32);
    x = kr_gpu_reshape(b, x,
                       kr_shape_insert(b->ctx, kr_gpu_around(x->shape, node->attrs.axis), 2, 1));
    indices = kr_merge_axes(b, indices, 0, kr_rank(indices));
    return kr_gpu_replace(b, node, KR_VALUES(x, indices), &(kr_attrs){.axis = 1});
}

const kr_rule kr_gpu_move_rules[] = {
    KR_RULE(KR_OP_CONCAT, join_constants_at_rank_4),
    KR_RULE(KR_OP_SLICE, slice_at_rank_4),
    KR_RULE(KR_OP_PAD, pad_at_rank_4),
    KR_RULE(KR_OP_PAD, concatenate_margins),
    KR_RULE(KR_OP_GATHER, gather_along_height),
    {0},
};

/* ---- Only for speed ---- */

static kr_value *store_small_broadcast(kr_builder *b, const kr_node *node)
{
    enum { MOST_STORED = 1 << 16 };
    kr_shape shape = node->outputs->shape;
    bool is_stored = kr_constant_of(node->inputs[0]) && kr_static_count(shape) <= MOST_STORED;
    return is_stored ? kr_gpu_broadcast(b, node->inputs[0], shape) : NULL;
}

/* Outside an integer kernel, a reshape or a transpose folds into those that the rules add. An
 * input's codes may have their encoding only from the dequantize, which then stays. */
static kr_value *rearrange_codes_directly(kr_builder *b, const kr_node *quantize)
{
    const kr_node *move = quantize->inputs[0]->node;
    if ((move->op != KR_OP_RESHAPE && move->op != KR_OP_TRANSPOSE) || !move->arithmetic)
        return NULL;
    const kr_node *dequantize = kr_producer_if(move->inputs[0], KR_OP_DEQUANTIZE);
    if (!dequantize ||
        (dequantize->inputs[0]->node->op == KR_OP_PARAMETER && !b->module->input_encodings))
        return NULL;
    b->origin = move->origin;
    return kr_build(b, move->op, KR_VALUES(dequantize->inputs[0]), &move->attrs);
}

const kr_rule kr_gpu_optional_rules[] = {
    KR_RULE(KR_OP_BROADCAST, store_small_broadcast),
    KR_RULE(KR_OP_QUANTIZE, rearrange_codes_directly),
    {0},
};
