#include "targets/saved_model/translation.h"

int kr_tf_operand(kr_tf_graph *g, int index)
{
    return kr_tf_tensor_of(g, g->node->inputs[index]);
}

int kr_tf_like_result(kr_tf_graph *g, kr_tf_op op, kr_tf_tensors inputs)
{
    return kr_tf_add(g, op, inputs, g->node->outputs->dtype, g->node->outputs->shape);
}

kr_tf_tensors kr_tf_operands(kr_tf_graph *g)
{
    kr_tf_tensors all = {0};
    for (int i = 0; i < g->node->input_count; i++)
        KR_PUSH(g->arena, all, kr_tf_operand(g, i));
    return all;
}

int kr_tf_emit_with(kr_tf_graph *g, kr_tf_op op, int last)
{
    kr_tf_tensors inputs = kr_tf_operands(g);
    KR_PUSH(g->arena, inputs, last);
    return kr_tf_like_result(g, op, inputs);
}

int kr_tf_with_number(kr_tf_graph *g, kr_tf_op op, int x, double y)
{
    kr_tf_tensor type = kr_tf_at(g, x);
    return kr_tf_add(g, op, KR_TF_LIST(x, kr_tf_scalar(g, type.dtype, y)), type.dtype, type.shape);
}

int kr_tf_cast(kr_tf_graph *g, int x, kr_dtype dtype)
{
    if (kr_tf_at(g, x).dtype == dtype)
        return x;
    int result = kr_tf_add(g, KR_TF_Cast, KR_TF_LIST(x), dtype, kr_tf_at(g, x).shape);
    kr_tf_set_type(g, "DstT", dtype);
    return result;
}

int kr_tf_select(kr_tf_graph *g, kr_tf_tensors inputs)
{
    int result = kr_tf_like_result(g, KR_TF_SelectV2, inputs);
    kr_tf_set_type(g, "T", g->node->outputs->dtype);
    return result;
}

void kr_tf_set_second_result(kr_tf_graph *g, const char *name)
{
    const kr_value *value = &g->node->outputs[1];
    g->model->tensor_of[value->id] = kr_tf_result(g, name, 0, 1, value->dtype, value->shape);
}

int kr_tf_emit_plain(kr_tf_graph *g, kr_tf_op op)
{
    return kr_tf_like_result(g, op, kr_tf_operands(g));
}

static const kr_tf_translation *translation_of(kr_context *ctx, kr_op op)
{
    static const kr_tf_translation *const tables[] = {kr_tf_elementwise, kr_tf_layers,
                                                      kr_tf_indexing, kr_tf_others};
    for (int i = 0; i < KR_COUNT_OF(tables); i++)
        if (tables[i][op].emit)
            return &tables[i][op];
    kr_fail(ctx, KR_INTERNAL_ERROR, "%s is accepted but has no translation", kr_ops[op].name);
}

/* Where amounts are computed, TensorFlow infers no size at all; but a convolution further on does
 * not convert to LiteRT unless its channels are known. */
static bool hides_static_sizes(const kr_node *node)
{
    bool takes_amounts = node->op == KR_OP_PAD || node->op == KR_OP_SLICE || node->op == KR_OP_TILE;
    if (!takes_amounts || !kr_reads_symbols(node))
        return false;
    for (int axis = 0; axis < kr_rank(node->outputs); axis++)
        if (kr_is_static(kr_size(node->outputs, axis)))
            return true;
    return false;
}

int kr_tf_emit_op(kr_tf_graph *g)
{
    const kr_tf_translation *translation = translation_of(g->arena->ctx, g->node->op);
    int result = translation->emit(g, translation->op);
    return hides_static_sizes(g->node)
               ? kr_tf_reshape_by(g, result, g->node->outputs->shape, result)
               : result;
}
