/* Ops that read, write or find elements by index. */
#include <math.h>

#include "targets/onnx/emitter.h"

static bool holds_only(kr_builder *b, const kr_value *value, kr_dim size)
{
    const kr_constant *known = kr_dim_elements(b, value);
    return known && kr_static_count(known->shape) == 1 && *(const kr_dim *)known->bytes == size;
}

/* Gather counts from the end itself, and so needs no `i < 0 ? i + size : i`. */
static const kr_value *before_wrapping(kr_builder *b, const kr_value *indices, kr_dim size)
{
    const kr_node *select = kr_producer_if(indices, KR_OP_SELECT);
    const kr_node *less = select ? kr_producer_if(select->inputs[0], KR_OP_LESS) : NULL;
    const kr_node *sum = select ? kr_producer_if(select->inputs[1], KR_OP_ADD) : NULL;
    if (!less || !sum)
        return indices;
    const kr_value *given = select->inputs[2];
    int side = sum->inputs[1] == given;
    bool wraps = less->inputs[0] == given && holds_only(b, less->inputs[1], 0) &&
                 sum->inputs[side] == given && holds_only(b, sum->inputs[!side], size);
    return wraps ? given : indices;
}

static kr_ox_tensor *translate_gather(kr_ox_emitter *e, const kr_node *node)
{
    int axis = node->attrs.axis;
    const kr_value *indices =
        before_wrapping(e->builder, node->inputs[1], kr_size(node->inputs[0], axis));
    kr_ox_tensor *y = kr_ox_apply(
        e, "Gather", KR_OX_LIST(e->operands[0], kr_ox_widest(kr_ox_tensor_of(e, indices))));
    kr_ox_set_int(e, "axis", axis);
    return y;
}

static kr_ox_tensor *translate_gather_nd(kr_ox_emitter *e, const kr_node *node)
{
    (void)node;
    return kr_ox_apply(e, "GatherND",
                       KR_OX_LIST(e->operands[0], kr_ox_cast(e, e->operands[1], KR_I64)));
}

void kr_ox_set_reduction(kr_ox_emitter *e, kr_scatter_mode mode)
{
    static const char *const reductions[] = {[KR_SCATTER_ADD] = "add",
                                             [KR_SCATTER_MUL] = "mul",
                                             [KR_SCATTER_MIN] = "min",
                                             [KR_SCATTER_MAX] = "max"};
    if (mode != KR_SCATTER_REPLACE)
        kr_ox_set_string(e, "reduction", reductions[mode]);
}

static kr_ox_tensor *translate_scatter_nd(kr_ox_emitter *e, const kr_node *node)
{
    kr_ox_tensor *indices = kr_ox_cast(e, e->operands[1], KR_I64);
    kr_ox_tensor *y =
        kr_ox_apply(e, "ScatterND", KR_OX_LIST(e->operands[0], indices, e->operands[2]));
    kr_ox_set_reduction(e, node->attrs.scatter);
    return y;
}

static kr_ox_tensor *translate_nonzero(kr_ox_emitter *e, const kr_node *node)
{
    kr_shape shape = node->outputs->shape;
    kr_ox_tensor *columns = kr_ox_add(e, "NonZero", KR_OX_LIST(e->operands[0]), KR_I64,
                                      KR_SHAPE(shape.dims[1], shape.dims[0]));
    kr_ox_tensor *rows = kr_ox_apply(e, "Transpose", KR_OX_LIST(columns));
    kr_ox_set_ints(e, "perm", (int64_t[]){1, 0}, 2);
    return rows;
}

/* ONNX suppresses only above its threshold, which is therefore the float32 before the overlap. */
static kr_ox_tensor *threshold_below(kr_ox_emitter *e, const kr_value *overlap)
{
    const float step_down = 1 - 0x1p-24F;
    double known;
    if (kr_splat_of(e->builder, overlap, &known))
        return kr_ox_scalar(e, KR_F32, fminf((float)known * step_down, 1));
    kr_ox_tensor *x = kr_ox_tensor_of(e, overlap);
    x = kr_ox_add(e, "Mul", KR_OX_LIST(x, kr_ox_scalar(e, KR_F32, step_down)), KR_F32, x->shape);
    return kr_ox_add(e, "Min", KR_OX_LIST(x, kr_ox_scalar(e, KR_F32, 1)), KR_F32, x->shape);
}

/* The numbers of the boxes that are kept. */
static kr_ox_tensor *suppress(kr_ox_emitter *e, const kr_node *node, kr_ox_tensor *most)
{
    kr_dim count = kr_size(node->inputs[0], 0), kept = kr_new_size(e->builder, KR_MAX_SIZE);
    kr_ox_tensor *boxes = kr_ox_reshape(e, e->operands[0], KR_SHAPE(1, count, 4));
    kr_ox_tensor *scores = kr_ox_reshape(e, e->operands[1], KR_SHAPE(1, 1, count));
    kr_ox_tensor *threshold = threshold_below(e, node->inputs[2]);
    kr_ox_tensor *rows =
        kr_ox_add(e, "NonMaxSuppression",
                  KR_OX_LIST(boxes, scores, most, threshold, kr_ox_scalar(e, KR_F32, 0)), KR_I64,
                  KR_SHAPE(kept, 3));
    kr_ox_tensor *numbers = kr_ox_add(e, "Gather", KR_OX_LIST(rows, kr_ox_scalar(e, KR_I64, 2)),
                                      KR_I64, KR_SHAPE(kept));
    kr_ox_set_int(e, "axis", 1);
    return numbers;
}

static kr_ox_tensor *translate_nms(kr_ox_emitter *e, const kr_node *node)
{
    kr_ox_tensor *most = kr_ox_size_list(e, KR_SHAPE(node->attrs.count));
    kr_ox_tensor *numbers = suppress(e, node, most);
    kr_ox_tensor *kept = kr_ox_add(e, "Size", KR_OX_LIST(numbers), KR_I64, KR_SCALAR);
    kr_ox_define(e, &node->outputs[1], kept);
    kr_ox_tensor *missing = kr_ox_add(e, "Sub", KR_OX_LIST(most, kept), KR_I64, KR_SHAPE(1));
    kr_ox_tensor *pads = kr_ox_add(
        e, "Concat", KR_OX_LIST(kr_ox_size_list(e, KR_SHAPE(0)), missing), KR_I64, KR_SHAPE(2));
    kr_ox_set_int(e, "axis", 0);
    return kr_ox_apply(e, "Pad", KR_OX_LIST(numbers, pads));
}

const kr_ox_translation kr_ox_indexing_ops[] = {
    {KR_OP_GATHER, translate_gather},
    {KR_OP_GATHER_ND, translate_gather_nd},
    {KR_OP_SCATTER_ND, translate_scatter_nd},
    {KR_OP_NONZERO, translate_nonzero},
    {KR_OP_NMS, translate_nms},
    {0},
};
