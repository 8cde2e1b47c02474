/* The encodings that integer tensors carry.
 *
 * In the core, integers are only integers, and each dequantize node says how it reads them. In
 * LiteRT a tensor has one encoding or none, which changes what some kernels do: PAD fills with its
 * zero, CONCATENATION compares it, and XNNPACK takes no tensor without one. So each value gets the
 * label that suits it best, and a reader that needs another gets a relabelled alias. */
#include "ir/schedule.h"
#include "targets/litert/emitter.h"

/* Passes what readers would like back to the operands. */
static void request(kr_encoding *labels, const kr_node *node)
{
    if (node->op == KR_OP_DEQUANTIZE)
        labels[node->inputs[0]->id] = kr_encoding_of(node);
    else if (kr_op_is(node->op, KR_MOVES_DATA) && labels[node->outputs->id].scale)
        for (int i = 0; i < node->input_count; i++)
            if (kr_is_data_operand(node->op, i) && !labels[node->inputs[i]->id].scale)
                labels[node->inputs[i]->id] = labels[node->outputs->id];
}

/* Codes keep their label while they are moved, and lose it in any other op. */
static void settle(kr_encoding *labels, const kr_node *node)
{
    if (node->op == KR_OP_QUANTIZE) {
        labels[node->outputs->id] = kr_encoding_of(node);
    } else if (kr_op_is(node->op, KR_MOVES_DATA)) {
        for (int i = node->input_count - 1; i >= 0; i--)
            if (kr_is_data_operand(node->op, i) && labels[node->inputs[i]->id].scale)
                labels[node->outputs->id] = labels[node->inputs[i]->id];
    } else if (node->op != KR_OP_PARAMETER) {
        for (int i = 0; i < node->output_count; i++)
            labels[node->outputs[i].id] = (kr_encoding){0};
    }
}

static bool is_coding(const kr_node *node, const void *unused)
{
    (void)unused;
    return node->op == KR_OP_QUANTIZE || node->op == KR_OP_DEQUANTIZE;
}

void kr_tfl_choose_labels(kr_tfl_emitter *e, const kr_graph *graph, kr_nodes order)
{
    const kr_encoding *inputs = graph->owner ? NULL : e->model->module->input_encodings;
    if (!inputs && !kr_any_node(graph, is_coding, NULL))
        return;
    e->labels = KR_NEW(e->arena, kr_encoding, e->model->module->value_count);
    for (int i = order.count - 1; i >= 0; i--)
        request(e->labels, order.items[i]);
    for (int i = 0; inputs && i < graph->parameters.count; i++)
        if (inputs[i].scale)
            e->labels[graph->parameters.items[i]->id] = inputs[i];
    for (int i = 0; i < order.count; i++)
        settle(e->labels, order.items[i]);
}

kr_encoding kr_tfl_label_of(const kr_tfl_emitter *e, const kr_value *value)
{
    return e->labels ? e->labels[value->id] : (kr_encoding){0};
}

kr_encoding kr_tfl_output_label(const kr_tfl_emitter *e, const kr_value *value)
{
    kr_encoding label = kr_tfl_label_of(e, value);
    KR_FOR_USES (use, value)
        if (!label.scale && use->user->op == KR_OP_DEQUANTIZE && kr_use_index(use) == 0)
            label = kr_encoding_of(use->user);
    return label;
}

int kr_tfl_label(kr_tfl_emitter *e, int tensor, kr_encoding label)
{
    if (label.scale) {
        kr_tfl_quantization quantization = {1, KR_COPY(e->arena, double, &(double){label.scale}, 1),
                                            KR_COPY(e->arena, int64_t, &(int64_t){label.zero}, 1)};
        kr_tfl_at(e, tensor)->quantization =
            KR_COPY(e->arena, kr_tfl_quantization, &quantization, 1);
    }
    return tensor;
}

int kr_tfl_labelled(kr_tfl_emitter *e, const kr_value *value, kr_encoding label)
{
    if (kr_encoding_equal(kr_tfl_label_of(e, value), label))
        return kr_tfl_tensor_of(e, value);
    if (kr_constant_of(value))
        return kr_tfl_label(e, kr_tfl_constant(e, kr_constant_of(value)), label);
    int codes = kr_tfl_tensor_of(e, value);
    int alias = kr_tfl_label(e, kr_tfl_new_tensor(e, value->dtype, value->shape), label);
    if (e->model->runtime == KR_TFL_MICRO) /* which has no BITCAST */
        kr_tfl_reshape(e, codes, alias);
    else
        kr_tfl_add(e, KR_TFL_BITCAST, KR_TFL_LIST(codes), KR_TFL_LIST(alias), NULL);
    return alias;
}
