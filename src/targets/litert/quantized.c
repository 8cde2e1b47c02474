/* Which tensors a node reads and writes, once quantize and dequantize nodes are folded into it. */
#include "passes/simplify/match.h"
#include "targets/litert/emitter.h"
#include "targets/litert/litert.h"

static int codes_under(kr_tfl_emitter *e, const kr_node *dequantize)
{
    return kr_tfl_labelled(e, dequantize->inputs[0], kr_encoding_of(dequantize));
}

int kr_tfl_dequantized(kr_tfl_emitter *e, const kr_node *dequantize)
{
    const kr_node *reader = e->node;
    e->node = dequantize;
    int codes = codes_under(e, dequantize);
    int reals = kr_tfl_new_tensor(e, KR_F32, dequantize->outputs->shape);
    kr_tfl_add(e, KR_TFL_DEQUANTIZE, KR_TFL_LIST(codes), KR_TFL_LIST(reals), NULL);
    e->node = reader;
    return reals;
}

/* QUANTIZE cannot turn int16 into uint8; Micro's pairs uint8 with nothing but int8. */
static bool needs_signed_step(const kr_tfl_emitter *e, kr_dtype from, kr_dtype to)
{
    if (e->model->runtime == KR_TFL_MICRO)
        return from != KR_I8 && to != KR_I8 && (from == KR_U8 || to == KR_U8);
    return from == KR_I16 && to == KR_U8;
}

/* The tensor, or the same reals in a dtype from which there is a kernel. */
static int quantizable(kr_tfl_emitter *e, int source, kr_encoding from, kr_encoding to)
{
    if (!needs_signed_step(e, kr_tfl_at(e, source)->dtype, to.dtype))
        return source;
    int bytes = kr_tfl_new_tensor(e, KR_I8, e->node->outputs->shape);
    kr_tfl_label(e, bytes, kr_encoding_as(to.dtype == KR_U8 ? to : from, KR_I8));
    kr_tfl_add(e, KR_TFL_QUANTIZE, KR_TFL_LIST(source), KR_TFL_LIST(bytes), NULL);
    return bytes;
}

static void emit_quantize(kr_tfl_emitter *e)
{
    const kr_value *x = e->node->inputs[0];
    kr_encoding to = kr_encoding_of(e->node), from = kr_encoding_of(x->node);
    bool requantizes = from.scale && kr_litert_can_rescale(from, to);
    int source = requantizes ? codes_under(e, x->node) : kr_tfl_quantizable_reals(e, e->node);
    kr_tfl_finish(e, KR_TFL_QUANTIZE, KR_TFL_LIST(quantizable(e, source, from, to)), NULL);
}

/* ---- Operands ---- */

/* Comparisons round both sides to a fixed grid of reals first. This label makes that exact. */
static int comparable(kr_tfl_emitter *e, const kr_value *x)
{
    const kr_node *dequantize = kr_producer_if(x, KR_OP_DEQUANTIZE);
    if (dequantize)
        return kr_tfl_labelled(e, dequantize->inputs[0],
                               (kr_encoding){dequantize->inputs[0]->dtype, 0.5F});
    int codes = kr_tfl_codes(e, x);
    return kr_tfl_label(e, codes, (kr_encoding){kr_tfl_at(e, codes)->dtype, 0.5F});
}

static int integer_operand(kr_tfl_emitter *e, int index)
{
    const kr_node *node = e->node;
    const kr_value *x = node->inputs[index];
    if (x->dtype != KR_F32)
        return kr_tfl_tensor_of(e, x);
    if (node->outputs->dtype == KR_BOOL)
        return comparable(e, x);
    if (kr_is_layer(node) && index == 2)
        return kr_tfl_bias(e, x, kr_encoding_of(node->inputs[0]->node), kr_tfl_input(e, 1));
    return x->node->op == KR_OP_DEQUANTIZE ? codes_under(e, x->node) : kr_tfl_codes(e, x);
}

static int operand(kr_tfl_emitter *e, int index)
{
    const kr_node *node = e->node;
    const kr_value *x = node->inputs[index];
    if (node->arithmetic == KR_INTEGER)
        return integer_operand(e, index);
    if (node->arithmetic == KR_HYBRID && index == 1)
        return kr_tfl_hybrid_weights(e, x);
    bool is_moved = kr_op_is(node->op, KR_MOVES_DATA) && kr_is_data_operand(node->op, index);
    return kr_tfl_labelled(e, x, is_moved ? kr_tfl_label_of(e, node->outputs) : (kr_encoding){0});
}

/* The result of an integer kernel is the codes of the quantize node after it. */
static void write_into_codes(kr_tfl_emitter *e)
{
    const kr_value *reals = e->node->outputs;
    if (reals->use_count != 1 || reals->uses->user->op != KR_OP_QUANTIZE)
        kr_fail(e->builder->ctx, KR_INTERNAL_ERROR, "an integer result is not just quantized");
    int codes = kr_tfl_tensor_of(e, reals->uses->user->outputs);
    e->tensors[reals->id] = 1 + codes;
}

void kr_tfl_translate_node(kr_tfl_emitter *e)
{
    const kr_node *node = e->node;
    if (node->op == KR_OP_DEQUANTIZE) /* see kr_tfl_tensor_of */
        return;
    if (node->op == KR_OP_QUANTIZE) {
        if (node->inputs[0]->node->arithmetic != KR_INTEGER)
            emit_quantize(e);
        return;
    }
    e->operands.count = 0;
    for (int i = 0; i < node->input_count; i++) {
        int tensor = operand(e, i);
        KR_PUSH(e->arena, e->operands, tensor);
    }
    if (node->arithmetic == KR_INTEGER && node->outputs->dtype == KR_F32)
        write_into_codes(e);
    kr_tfl_emit_node(e);
}
