/* Ops that read, write or find elements by index. */
#include <math.h>

#include "targets/onnx/translate/translate.h"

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

static kr_out_tensor *translate_gather(kr_emitter *e, const kr_node *node)
{
    int axis = node->attrs.axis;
    const kr_value *indices =
        before_wrapping(e->builder, node->inputs[1], kr_size(node->inputs[0], axis));
    kr_out_tensor *y = kr_emit_like(
        e, "Gather", KR_TENSORS(e->operands[0], kr_onnx_widest(kr_tensor_of(e, indices))));
    kr_set_int(e, "axis", axis);
    return y;
}

static kr_out_tensor *translate_gather_nd(kr_emitter *e, const kr_node *node)
{
    (void)node;
    return kr_emit_like(e, "GatherND",
                        KR_TENSORS(e->operands[0], kr_onnx_emit_cast(e, e->operands[1], KR_I64)));
}

void kr_onnx_set_reduction(kr_emitter *e, kr_scatter_mode mode)
{
    static const char *const reductions[] = {[KR_SCATTER_ADD] = "add",
                                             [KR_SCATTER_MUL] = "mul",
                                             [KR_SCATTER_MIN] = "min",
                                             [KR_SCATTER_MAX] = "max"};
    if (mode != KR_SCATTER_REPLACE)
        kr_set_text(e, "reduction", reductions[mode]);
}

static kr_out_tensor *translate_scatter_nd(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *indices = kr_onnx_emit_cast(e, e->operands[1], KR_I64);
    kr_out_tensor *y =
        kr_emit_like(e, "ScatterND", KR_TENSORS(e->operands[0], indices, e->operands[2]));
    kr_onnx_set_reduction(e, node->attrs.scatter);
    return y;
}

static kr_out_tensor *translate_nonzero(kr_emitter *e, const kr_node *node)
{
    kr_shape shape = node->outputs->shape;
    kr_out_tensor *columns = kr_emit(e, "NonZero", KR_TENSORS(e->operands[0]), KR_I64,
                                     KR_SHAPE(shape.dims[1], shape.dims[0]));
    kr_out_tensor *rows = kr_emit_like(e, "Transpose", KR_TENSORS(columns));
    kr_set_ints(e, "perm", (int64_t[]){1, 0}, 2);
    return rows;
}

/* ONNX suppresses only above its threshold, which is therefore the float32 before the overlap. */
static kr_out_tensor *threshold_below(kr_emitter *e, const kr_value *overlap)
{
    const float step_down = 1 - 0x1p-24F;
    double known;
    if (kr_splat_of(e->builder, overlap, &known))
        return kr_emit_scalar(e, KR_F32, fminf((float)known * step_down, 1));
    kr_out_tensor *x = kr_tensor_of(e, overlap);
    x = kr_emit(e, "Mul", KR_TENSORS(x, kr_emit_scalar(e, KR_F32, step_down)), KR_F32, x->shape);
    return kr_emit(e, "Min", KR_TENSORS(x, kr_emit_scalar(e, KR_F32, 1)), KR_F32, x->shape);
}

/* The numbers of the boxes that are kept. */
static kr_out_tensor *suppress(kr_emitter *e, const kr_node *node, kr_out_tensor *most)
{
    kr_dim count = kr_size(node->inputs[0], 0), kept = kr_new_size(e->builder, KR_MAX_SIZE);
    kr_out_tensor *boxes = kr_onnx_emit_reshape(e, e->operands[0], KR_SHAPE(1, count, 4));
    kr_out_tensor *scores = kr_onnx_emit_reshape(e, e->operands[1], KR_SHAPE(1, 1, count));
    kr_out_tensor *threshold = threshold_below(e, node->inputs[2]);
    kr_out_tensor *rows =
        kr_emit(e, "NonMaxSuppression",
                KR_TENSORS(boxes, scores, most, threshold, kr_emit_scalar(e, KR_F32, 0)), KR_I64,
                KR_SHAPE(kept, 3));
    kr_out_tensor *numbers = kr_emit(e, "Gather", KR_TENSORS(rows, kr_emit_scalar(e, KR_I64, 2)),
                                     KR_I64, KR_SHAPE(kept));
    kr_set_int(e, "axis", 1);
    return numbers;
}

static kr_out_tensor *translate_nms(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *most = kr_emit_size_list(e, KR_SHAPE(node->attrs.count));
    kr_out_tensor *numbers = suppress(e, node, most);
    kr_out_tensor *kept = kr_emit(e, "Size", KR_TENSORS(numbers), KR_I64, KR_SCALAR);
    kr_onnx_define(e, &node->outputs[1], kept);
    kr_out_tensor *missing = kr_emit(e, "Sub", KR_TENSORS(most, kept), KR_I64, KR_SHAPE(1));
    kr_out_tensor *pads = kr_emit(
        e, "Concat", KR_TENSORS(kr_emit_size_list(e, KR_SHAPE(0)), missing), KR_I64, KR_SHAPE(2));
    kr_set_int(e, "axis", 0);
    return kr_emit_like(e, "Pad", KR_TENSORS(numbers, pads));
}

const kr_translation kr_onnx_indexing_translations[KR_OP_COUNT] = {
    [KR_OP_GATHER] = {.translate = translate_gather},
    [KR_OP_GATHER_ND] = {.translate = translate_gather_nd},
    [KR_OP_SCATTER_ND] = {.translate = translate_scatter_nd},
    [KR_OP_NONZERO] = {.translate = translate_nonzero},
    [KR_OP_NMS] = {.translate = translate_nms},
};
