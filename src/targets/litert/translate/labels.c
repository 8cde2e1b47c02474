/* The encodings that integer tensors carry.
 *
 * In the core, integers are only integers, and each dequantize node says how it reads them. In
 * LiteRT a tensor has one encoding or none, which changes what some kernels do: PAD fills with its
 * zero, CONCATENATION compares it, and XNNPACK takes no tensor without one. So each value gets the
 * label that suits it best, and a reader that needs another gets a relabelled alias. */
#include "ir/schedule.h"
#include "ir/source_interface.h"
#include "targets/litert/translate/translate.h"

bool kr_tfl_passes_label(const kr_node *node, int operand)
{
    return node->op == KR_OP_BARRIER ||
           (kr_op_is(node->op, KR_MOVES_DATA) && kr_is_data_operand(node->op, operand));
}

/* Passes what readers would like back to the operands. */
static void request(kr_encoding *labels, const kr_node *node)
{
    if (node->op == KR_OP_DEQUANTIZE)
        labels[node->inputs[0]->id] = kr_encoding_of(node);
    if (node->op == KR_OP_UPDATE_SLICE && kr_producer_if(node->inputs[1], KR_OP_QUANTIZE))
        labels[node->outputs->id] = kr_encoding_of(node->inputs[1]->node);
    for (int i = 0; i < node->input_count; i++)
        if (kr_tfl_passes_label(node, i) && !labels[node->inputs[i]->id].scale)
            labels[node->inputs[i]->id] = labels[node->outputs->id];
}

/* Codes keep their label while they are moved, and lose it in any other op. */
static void settle(kr_encoding *labels, const kr_node *node)
{
    if (node->op == KR_OP_QUANTIZE) {
        labels[node->outputs->id] = kr_encoding_of(node);
    } else if (kr_op_is(node->op, KR_MOVES_DATA) || node->op == KR_OP_BARRIER) {
        for (int i = node->input_count - 1; i >= 0; i--)
            if (kr_tfl_passes_label(node, i) && labels[node->inputs[i]->id].scale)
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

const kr_encoding *kr_tfl_choose_labels(kr_module *module)
{
    const kr_encoding *inputs = module->input_encodings;
    if (!inputs && !module->source_interface && !kr_any_node(module->main, is_coding, NULL))
        return NULL;
    kr_encoding *labels = KR_NEW(&module->ctx->arena, kr_encoding, module->value_count);
    kr_nodes order = kr_schedule_module(&module->ctx->arena, module);
    for (int i = order.count - 1; i >= 0; i--)
        request(labels, order.items[i]);
    for (int i = 0; i < module->main->parameters.count; i++) {
        kr_encoding own =
            inputs && inputs[i].scale ? inputs[i] : kr_declared_encoding(module, false, i);
        if (own.scale)
            labels[module->main->parameters.items[i]->id] = own;
    }
    for (int i = 0; i < order.count; i++)
        settle(labels, order.items[i]);
    return labels;
}

kr_encoding kr_tfl_label_of(const kr_emitter *e, const kr_value *value)
{
    const kr_encoding *labels = kr_tfl_model_of(e)->labels;
    return labels ? labels[value->id] : (kr_encoding){0};
}

kr_encoding kr_tfl_output_label(const kr_emitter *e, const kr_value *value)
{
    kr_encoding label = kr_tfl_label_of(e, value);
    KR_FOR_USES (use, value)
        if (!label.scale && use->user->op == KR_OP_DEQUANTIZE && kr_use_index(use) == 0)
            label = kr_encoding_of(use->user);
    return label;
}

kr_out_tensor *kr_tfl_label(kr_emitter *e, kr_out_tensor *tensor, kr_encoding label)
{
    if (label.scale) {
        kr_tfl_quantization quantization = {1, KR_COPY(e->arena, double, &(double){label.scale}, 1),
                                            KR_COPY(e->arena, int64_t, &(int64_t){label.zero}, 1)};
        tensor->detail = KR_COPY(e->arena, kr_tfl_quantization, &quantization, 1);
    }
    return tensor;
}

kr_out_tensor *kr_tfl_labelled(kr_emitter *e, const kr_value *value, kr_encoding label)
{
    if (kr_encoding_equal(kr_tfl_label_of(e, value), label))
        return kr_tensor_of(e, value);
    if (kr_constant_of(value))
        return kr_tfl_label(e, kr_emit_constant(e, kr_constant_of(value)), label);
    kr_out_tensor *codes = kr_tensor_of(e, value);
    kr_out_tensor *alias = kr_tfl_label(e, kr_new_tensor(e, value->dtype, value->shape), label);
    if (kr_tfl_model_of(e)->runtime == KR_TFL_MICRO) /* which has no BITCAST */
        return kr_tfl_reshape_into(e, codes, alias);
    return kr_tfl_add(e, KR_TFL_BITCAST, KR_TENSORS(codes), NULL, alias);
}
