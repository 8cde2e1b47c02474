#include "passes/simplify/match.h"
#include "targets/onnx/onnx.h"

/* ONNX Runtime moves quantization across these, or takes them for part of a layer. */
static bool is_transparent(const kr_node *node)
{
    return (kr_op_is(node->op, KR_MOVES_DATA) && node->op != KR_OP_SELECT) ||
           node->op == KR_OP_MAX_POOL || node->op == KR_OP_CLAMP;
}

/* ONNX Runtime (seen in 1.32) rounds the float weights of a layer between DequantizeLinear and
 * QuantizeLinear to one scale. A barrier on the data hides the pattern. */
static kr_value *keep_float_weights(kr_builder *b, const kr_node *layer)
{
    if (!b->module->rounding.is_calibrated || layer->arithmetic || kr_is_coded(layer->inputs[1]))
        return NULL;
    const kr_node *before = layer->inputs[0]->node, *after = layer;
    while (is_transparent(before))
        before = before->inputs[0]->node;
    do
        after = after->outputs->use_count == 1 ? after->outputs->uses->user : NULL;
    while (after && is_transparent(after));
    if (before->op != KR_OP_DEQUANTIZE || (after && after->op != KR_OP_QUANTIZE))
        return NULL;
    kr_value *y = kr_reapply(b, layer, kr_barrier(b, layer->inputs[0]));
    y->node->activation = layer->activation;
    return y;
}

const kr_rule kr_onnx_workarounds[] = {
    KR_RULE(KR_OP_DENSE, keep_float_weights),
    KR_RULE(KR_OP_CONV, keep_float_weights),
    KR_RULE(KR_OP_CONV_TRANSPOSE, keep_float_weights),
    {0},
};
