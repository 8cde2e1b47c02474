/* Layers that round their data as they run. */
#include "passes/quantize/schemes.h"
#include "passes/simplify/match.h"

bool kr_takes_hybrid(const kr_compilation *c, const kr_node *layer, const kr_constant *weights)
{
    const kr_quantized_support *support = c->target->quantized;
    kr_coded coded;
    return support->takes_hybrid && kr_constant_coded(&c->module->ctx->arena, weights, &coded) &&
           support->takes_hybrid(layer, &coded);
}

bool kr_rounds_as_dense(const kr_target *target, const kr_node *layer)
{
    const kr_conv_attrs *conv = &layer->attrs.conv;
    const kr_window *w = &conv->window;
    bool is_pointwise = layer->op == KR_OP_CONV && w->channels_last && conv->groups == 1 &&
                        conv->out_axis < conv->in_axis;
    for (int i = 0; is_pointwise && i < kr_rank(layer->outputs) - 2; i++)
        is_pointwise =
            w->size[i] == 1 && w->stride[i] == 1 && w->before[i] == 0 && w->after[i] == 0;
    return is_pointwise && target->quantized && target->quantized->rounds_positions_apart;
}

void kr_round_positions_apart(kr_plan *plan)
{
    kr_builder *b = &plan->builder;
    KR_FOR_NODES (conv, plan->order) {
        if (conv->arithmetic != KR_HYBRID || !kr_rounds_as_dense(plan->c->target, conv))
            continue;
        const kr_constant *filter = kr_constant_of(conv->inputs[1]);
        filter = kr_constant_reshape(
            b->arena, filter, KR_SHAPE(kr_size(conv->outputs, -1), kr_size(conv->inputs[0], -1)));
        kr_node draft = *conv;
        draft.op = KR_OP_DENSE;
        draft.attrs = (kr_attrs){0};
        b->graph = conv->graph;
        draft.inputs =
            (kr_value *[]){conv->inputs[0], kr_constant_value(b, filter), conv->inputs[2]};
        if (kr_object(plan->c->target, b, &draft).kind != KR_ACCEPTED ||
            !kr_takes_hybrid(plan->c, &draft, filter))
            continue;
        kr_node *dense = kr_node_add(b->module, conv->graph, &draft);
        dense->activation = conv->activation;
        dense->arithmetic = KR_HYBRID;
        kr_replace_uses(b->module, conv->outputs, dense->outputs);
    }
}
