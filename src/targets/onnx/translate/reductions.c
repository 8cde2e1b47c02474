/* Ops that combine or rank elements along axes. */
#include "targets/onnx/translate/translate.h"

/* A pool refuses to be empty, but shares the layout of the convolutions around it. */
bool kr_onnx_is_global_pool(kr_builder *b, const kr_node *node)
{
    const kr_value *x = node->inputs[0];
    for (int axis = 1; axis < kr_rank(x); axis++)
        if (!kr_dim_differ(b->dims, kr_size(x, axis), 0))
            return false;
    return node->op == KR_OP_REDUCE_MEAN && x->dtype != KR_F64 && kr_rank(x) >= 4 &&
           kr_rank(x) <= 5 && /* ONNX Runtime pools no more than a volume */
           node->attrs.axes == kr_axes_between(2, kr_rank(x));
}

kr_out_tensor *kr_onnx_emit_reduce(kr_emitter *e, const kr_node *node, bool keeps_axes)
{
    static const char *const names[] = {
        [KR_OP_REDUCE_SUM] = "ReduceSum",   [KR_OP_REDUCE_MEAN] = "ReduceMean",
        [KR_OP_REDUCE_PROD] = "ReduceProd", [KR_OP_REDUCE_MIN] = "ReduceMin",
        [KR_OP_REDUCE_MAX] = "ReduceMax",   [KR_OP_ARG_MIN] = "ArgMin",
        [KR_OP_ARG_MAX] = "ArgMax",
    };
    kr_out_tensor *x = kr_tensor_of(e, node->inputs[0]), *y;
    if (kr_ops[node->op].family == &kr_family_reduce) {
        y = kr_emit_like(e, names[node->op], KR_TENSORS(x, kr_emit_axes(e, node->attrs.axes)));
    } else {
        y = kr_emit(e, names[node->op], KR_TENSORS(x), KR_I64, e->node->outputs->shape);
        kr_set_int(e, "axis", node->attrs.axis);
    }
    kr_set_int(e, "keepdims", keeps_axes);
    return y;
}

static kr_out_tensor *translate_reduce(kr_emitter *e, const kr_node *node)
{
    if (kr_onnx_is_global_pool(e->builder, node))
        return kr_emit_like(e, "GlobalAveragePool", KR_TENSORS(e->operands[0]));
    return kr_onnx_emit_reduce(e, node, true);
}

static kr_out_tensor *translate_cumsum(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *axis = kr_emit_scalar(e, KR_I64, node->attrs.cumsum.axis);
    kr_out_tensor *y = kr_emit_like(e, "CumSum", KR_TENSORS(e->operands[0], axis));
    if (node->attrs.cumsum.exclusive)
        kr_set_int(e, "exclusive", 1);
    if (node->attrs.cumsum.reverse)
        kr_set_int(e, "reverse", 1);
    return y;
}

static kr_out_tensor *translate_softmax(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *y = kr_emit_like(e, node->op == KR_OP_SOFTMAX ? "Softmax" : "LogSoftmax",
                                    KR_TENSORS(e->operands[0]));
    kr_set_int(e, "axis", node->attrs.axis);
    return y;
}

static kr_out_tensor *translate_top_k(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *k = kr_emit_size_list(e, KR_SHAPE(node->attrs.count));
    kr_out_tensor *values = kr_emit_like(e, "TopK", KR_TENSORS(e->operands[0], k));
    kr_onnx_define(e, &node->outputs[1], kr_add_result(e, values->producer, KR_I64, values->shape));
    return values;
}

const kr_translation kr_onnx_reduction_translations[KR_OP_COUNT] = {
    [KR_OP_REDUCE_SUM] = {.translate = translate_reduce},
    [KR_OP_REDUCE_MEAN] = {.translate = translate_reduce},
    [KR_OP_REDUCE_PROD] = {.translate = translate_reduce},
    [KR_OP_REDUCE_MIN] = {.translate = translate_reduce},
    [KR_OP_REDUCE_MAX] = {.translate = translate_reduce},
    [KR_OP_ARG_MIN] = {.translate = translate_reduce},
    [KR_OP_ARG_MAX] = {.translate = translate_reduce},
    [KR_OP_CUMSUM] = {.translate = translate_cumsum},
    [KR_OP_SOFTMAX] = {.translate = translate_softmax},
    [KR_OP_LOG_SOFTMAX] = {.translate = translate_softmax},
    [KR_OP_TOP_K] = {.translate = translate_top_k},
};
