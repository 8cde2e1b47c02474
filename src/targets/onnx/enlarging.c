/* Ops that copy elements into a larger tensor. */
#include "targets/onnx/emitter.h"

static kr_ox_tensor *translate_broadcast(kr_ox_emitter *e, const kr_node *node)
{
    kr_shape from = node->inputs[0]->shape, to = node->outputs->shape;
    for (int axis = 0; axis < from.rank; axis++)
        if (!kr_is_static(from.dims[axis]) &&
            from.dims[axis] == to.dims[axis + to.rank - from.rank])
            to.dims[axis + to.rank - from.rank] = 1; /* which Expand takes for "as it is" */
    return kr_ox_apply(e, "Expand", KR_OX_LIST(e->operands[0], kr_ox_size_list(e, to)));
}

static kr_ox_tensor *translate_tile(kr_ox_emitter *e, const kr_node *node)
{
    return kr_ox_apply(e, "Tile",
                       KR_OX_LIST(e->operands[0], kr_ox_size_list(e, node->attrs.shape)));
}

static kr_ox_tensor *translate_concat(kr_ox_emitter *e, const kr_node *node)
{
    kr_ox_tensor *y = kr_ox_apply(e, "Concat", (kr_ox_tensors){e->operands, node->input_count});
    kr_ox_set_int(e, "axis", node->attrs.axis);
    return y;
}

static kr_ox_tensor *translate_pad(kr_ox_emitter *e, const kr_node *node)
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
    kr_ox_tensor *pads = kr_ox_sizes(e, KR_SHAPE(2 * (kr_dim)rank), amounts);
    bool has_fill = mode == KR_PAD_CONSTANT && !kr_is_splat(e->builder, node->inputs[1], 0);
    kr_ox_tensor *y =
        kr_ox_apply(e, "Pad", KR_OX_LIST(e->operands[0], pads, has_fill ? e->operands[1] : NULL));
    kr_ox_set_string(e, "mode", modes[mode]);
    if (mode == KR_PAD_WRAP)
        y->producer->opset = 19;
    return y;
}

const kr_ox_translation kr_ox_enlarging_ops[] = {
    {KR_OP_BROADCAST, translate_broadcast},
    {KR_OP_TILE, translate_tile},
    {KR_OP_CONCAT, translate_concat},
    {KR_OP_PAD, translate_pad},
    {0},
};
