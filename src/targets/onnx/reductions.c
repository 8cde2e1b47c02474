/* Ops that combine or rank elements along axes. */
#include "targets/onnx/emitter.h"

/* A pool refuses to be empty, but shares the layout of the convolutions around it. */
bool kr_ox_is_global_pool(kr_builder *b, const kr_node *node)
{
    const kr_value *x = node->inputs[0];
    for (int axis = 1; axis < kr_rank(x); axis++)
        if (!kr_dim_differ(b->dims, kr_size(x, axis), 0))
            return false;
    return node->op == KR_OP_REDUCE_MEAN && x->dtype != KR_F64 && kr_rank(x) >= 4 &&
           node->attrs.axes == kr_axes_between(2, kr_rank(x));
}

kr_ox_tensor *kr_ox_reduce(kr_ox_emitter *e, const kr_node *node, bool keeps_axes)
{
    static const char *const names[] = {
        [KR_OP_REDUCE_SUM] = "ReduceSum",   [KR_OP_REDUCE_MEAN] = "ReduceMean",
        [KR_OP_REDUCE_PROD] = "ReduceProd", [KR_OP_REDUCE_MIN] = "ReduceMin",
        [KR_OP_REDUCE_MAX] = "ReduceMax",   [KR_OP_ARG_MIN] = "ArgMin",
        [KR_OP_ARG_MAX] = "ArgMax",
    };
    kr_ox_tensor *x = kr_ox_tensor_of(e, node->inputs[0]), *y;
    if (kr_ops[node->op].family == &kr_family_reduce) {
        y = kr_ox_apply(e, names[node->op], KR_OX_LIST(x, kr_ox_axes(e, node->attrs.axes)));
    } else {
        y = kr_ox_add(e, names[node->op], KR_OX_LIST(x), KR_I64, e->node->outputs->shape);
        kr_ox_set_int(e, "axis", node->attrs.axis);
    }
    kr_ox_set_int(e, "keepdims", keeps_axes);
    return y;
}

static kr_ox_tensor *translate_reduce(kr_ox_emitter *e, const kr_node *node)
{
    if (kr_ox_is_global_pool(e->builder, node))
        return kr_ox_apply(e, "GlobalAveragePool", KR_OX_LIST(e->operands[0]));
    return kr_ox_reduce(e, node, true);
}

static kr_ox_tensor *translate_cumsum(kr_ox_emitter *e, const kr_node *node)
{
    kr_ox_tensor *axis = kr_ox_scalar(e, KR_I64, node->attrs.cumsum.axis);
    kr_ox_tensor *y = kr_ox_apply(e, "CumSum", KR_OX_LIST(e->operands[0], axis));
    if (node->attrs.cumsum.exclusive)
        kr_ox_set_int(e, "exclusive", 1);
    if (node->attrs.cumsum.reverse)
        kr_ox_set_int(e, "reverse", 1);
    return y;
}

static kr_ox_tensor *translate_softmax(kr_ox_emitter *e, const kr_node *node)
{
    kr_ox_tensor *y = kr_ox_apply(e, node->op == KR_OP_SOFTMAX ? "Softmax" : "LogSoftmax",
                                  KR_OX_LIST(e->operands[0]));
    kr_ox_set_int(e, "axis", node->attrs.axis);
    return y;
}

static kr_ox_tensor *translate_top_k(kr_ox_emitter *e, const kr_node *node)
{
    kr_ox_tensor *k = kr_ox_size_list(e, KR_SHAPE(node->attrs.count));
    kr_ox_tensor *values = kr_ox_apply(e, "TopK", KR_OX_LIST(e->operands[0], k));
    kr_ox_define(e, &node->outputs[1],
                 kr_ox_add_output(e, values->producer, KR_I64, values->shape));
    return values;
}

const kr_ox_translation kr_ox_reduction_ops[] = {
    {KR_OP_REDUCE_SUM, translate_reduce},  {KR_OP_REDUCE_MEAN, translate_reduce},
    {KR_OP_REDUCE_PROD, translate_reduce}, {KR_OP_REDUCE_MIN, translate_reduce},
    {KR_OP_REDUCE_MAX, translate_reduce},  {KR_OP_ARG_MIN, translate_reduce},
    {KR_OP_ARG_MAX, translate_reduce},     {KR_OP_CUMSUM, translate_cumsum},
    {KR_OP_SOFTMAX, translate_softmax},    {KR_OP_LOG_SOFTMAX, translate_softmax},
    {KR_OP_TOP_K, translate_top_k},        {0},
};
