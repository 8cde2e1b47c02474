/* Ops that copy elements into a larger tensor. */
#include "targets/onnx/translate/translate.h"

static kr_out_tensor *translate_broadcast(kr_emitter *e, const kr_node *node)
{
    kr_shape from = node->inputs[0]->shape, to = node->outputs->shape;
    for (int axis = 0; axis < from.rank; axis++)
        if (!kr_is_static(from.dims[axis]) &&
            from.dims[axis] == to.dims[axis + to.rank - from.rank])
            to.dims[axis + to.rank - from.rank] = 1; /* which Expand takes for "as it is" */
    return kr_emit_like(e, "Expand", KR_TENSORS(e->operands[0], kr_emit_size_list(e, to)));
}

static kr_out_tensor *translate_tile(kr_emitter *e, const kr_node *node)
{
    return kr_emit_like(e, "Tile",
                        KR_TENSORS(e->operands[0], kr_emit_size_list(e, node->attrs.shape)));
}

static kr_out_tensor *translate_concat(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *y = kr_emit_like(e, "Concat", (kr_out_tensors){e->operands, node->input_count});
    kr_set_int(e, "axis", node->attrs.axis);
    return y;
}

static kr_out_tensor *translate_pad(kr_emitter *e, const kr_node *node)
{
    static const char *const modes[] = {[KR_PAD_CONSTANT] = "constant",
                                        [KR_PAD_REFLECT] = "reflect",
                                        [KR_PAD_EDGE] = "edge",
                                        [KR_PAD_WRAP] = "wrap"};
    kr_pad_mode mode = node->attrs.pad.mode;
    int rank = kr_rank(node->outputs);
    kr_dim amounts[2 * KR_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        amounts[axis] = node->attrs.pad.before.dims[axis];
        amounts[rank + axis] = node->attrs.pad.after.dims[axis];
    }
    kr_out_tensor *pads = kr_emit_sizes(e, KR_SHAPE(2 * (kr_dim)rank), amounts);
    bool has_fill = mode == KR_PAD_CONSTANT && !kr_is_splat(e->builder, node->inputs[1], 0);
    kr_out_tensor *y =
        kr_emit_like(e, "Pad", KR_TENSORS(e->operands[0], pads, has_fill ? e->operands[1] : NULL));
    kr_set_text(e, "mode", modes[mode]);
    if (mode == KR_PAD_WRAP)
        kr_require_version(e, 19);
    return y;
}

const kr_translation kr_onnx_enlarging_translations[KR_OP_COUNT] = {
    [KR_OP_BROADCAST] = {.translate = translate_broadcast},
    [KR_OP_TILE] = {.translate = translate_tile},
    [KR_OP_CONCAT] = {.translate = translate_concat},
    [KR_OP_PAD] = {.translate = translate_pad},
};
