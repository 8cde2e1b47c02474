/* Which tensors a node reads and writes, once quantize and dequantize nodes are folded into it. */
#include "ir/label.h"
#include "passes/simplify/match.h"
#include "targets/litert/litert.h"
#include "targets/litert/translate/translate.h"

/* ---- Names ---- */

/* Codes are best named for the reals that are read from them: those that they were made from may
 * have lain beyond their range. */
static const kr_label *source_tensor_of(const kr_value *value)
{
    if (value->node->op == KR_OP_QUANTIZE)
        KR_FOR_USES (use, value)
            if (use->user->op == KR_OP_DEQUANTIZE && use->user->outputs->label &&
                kr_encoding_equal(kr_encoding_of(use->user), kr_encoding_of(value->node)))
                return kr_first_label(use->user->outputs);
    return kr_first_label(value);
}

/* "NAME;INDEX[0,2,3,1]" says which tensor of the source an inner one is, and in which layout. */
static kr_out_tensor *named(kr_emitter *e, kr_out_tensor *tensor, const kr_value *value)
{
    const kr_label *label = value->node->graph->owner ? NULL : source_tensor_of(value);
    if (!label)
        return tensor;
    char axes[2 * KR_MAX_RANK] = "", *end = axes;
    for (int axis = 0; axis < label->perm.rank; axis++) {
        if (axis)
            *end++ = ',';
        *end++ = (char)('0' + label->perm.axes[axis]);
    }
    tensor->name = kr_format(e->arena, "%s;%d[%s]", label->name, tensor->index, axes);
    return tensor;
}

/* ---- Codes and reals ---- */

/* The GPU delegate has no tensors of rank 0. Those of the interface stay, and are refused. */
static kr_out_tensor *new_tensor_for(kr_emitter *e, const kr_value *value)
{
    bool is_vector = !kr_rank(value) && kr_tfl_model_of(e)->runtime == KR_TFL_GPU;
    for (const kr_use *use = value->uses; use && is_vector; use = use->next)
        is_vector = use->user->op != KR_OP_RETURN;
    return kr_new_tensor(e, value->dtype, is_vector ? KR_SHAPE(1) : value->shape);
}

static kr_out_tensor *codes_under(kr_emitter *e, const kr_node *dequantize)
{
    return kr_tfl_labelled(e, dequantize->inputs[0], kr_encoding_of(dequantize));
}

/* Reals are dequantized when they are first asked for, so never if only their codes are read. */
static kr_out_tensor *dequantized(kr_emitter *e, const kr_node *dequantize)
{
    const kr_node *reader = e->node;
    e->node = dequantize;
    kr_out_tensor *codes = codes_under(e, dequantize);
    kr_out_tensor *reals = kr_tfl_add(e, KR_TFL_DEQUANTIZE, KR_TENSORS(codes), NULL,
                                      new_tensor_for(e, dequantize->outputs));
    e->node = reader;
    return named(e, reals, dequantize->outputs);
}

kr_out_tensor *kr_tfl_materialize(kr_emitter *e, const kr_value *value)
{
    if (kr_constant_of(value))
        return kr_tfl_decoded(e, kr_constant_of(value));
    if (value->node->op == KR_OP_DEQUANTIZE)
        return dequantized(e, value->node);
    return kr_tfl_label(e, new_tensor_for(e, value), kr_tfl_label_of(e, value));
}

kr_out_tensor *kr_tfl_translate_quantize(kr_emitter *e, const kr_node *node)
{
    const kr_value *x = node->inputs[0];
    if (x->node->arithmetic == KR_INTEGER) /* its kernel has written the codes */
        return kr_tensor_of(e, node->outputs);
    kr_out_tensor *source =
        kr_litert_requantizes(node) ? codes_under(e, x->node) : kr_tensor_of(e, x);
    return kr_tfl_finish(e, KR_TFL_QUANTIZE, KR_TENSORS(source), NULL);
}

/* ---- Operands and results ---- */

/* Comparisons round both sides to a fixed grid of reals first. This label makes that exact. */
static kr_out_tensor *comparable(kr_emitter *e, const kr_value *x)
{
    const kr_node *dequantize = kr_producer_if(x, KR_OP_DEQUANTIZE);
    if (dequantize)
        return kr_tfl_labelled(e, dequantize->inputs[0],
                               (kr_encoding){dequantize->inputs[0]->dtype, 0.5F});
    kr_out_tensor *codes = kr_tfl_codes(e, x);
    return kr_tfl_label(e, codes, (kr_encoding){codes->dtype, 0.5F});
}

static kr_out_tensor *integer_operand(kr_emitter *e, const kr_node *node, int index)
{
    const kr_value *x = node->inputs[index];
    if (x->dtype != KR_F32)
        return kr_tensor_of(e, x);
    if (node->outputs->dtype == KR_BOOL)
        return comparable(e, x);
    if (kr_is_layer(node) && index == 2)
        return kr_tfl_bias(e, x, kr_encoding_of(node->inputs[0]->node), e->operands[1]);
    return x->node->op == KR_OP_DEQUANTIZE ? codes_under(e, x->node) : kr_tfl_codes(e, x);
}

/* Whether its table can be stored packed. The kernel copies whole bytes, and only CAST can read
 * what it has found. */
static bool gathers_nibbles(const kr_emitter *e, const kr_node *node)
{
    const kr_constant *table = kr_constant_of(node->inputs[0]);
    if (!table || !kr_tfl_model_of(e)->has_nibbles || table->dtype != KR_I8 ||
        table->codes.low >= table->codes.high || !kr_fits_nibbles(table->codes) ||
        kr_static_count(kr_shape_between(table->shape, node->attrs.axis + 1, table->shape.rank)) %
            2)
        return false;
    KR_FOR_USES (use, node->outputs)
        if (use->user->op != KR_OP_CAST || use->user->outputs->dtype != KR_F32)
            return false;
    return true;
}

static kr_out_tensor *operand(kr_emitter *e, const kr_node *node, int index)
{
    const kr_value *x = node->inputs[index];
    if (node->arithmetic == KR_INTEGER)
        return integer_operand(e, node, index);
    if (node->arithmetic == KR_HYBRID && index == 1)
        return kr_tfl_hybrid_weights(e, x);
    if (node->op == KR_OP_GATHER && index == 0 && gathers_nibbles(e, node)) {
        kr_out_tensor *table = kr_emit_constant(e, kr_constant_of(x));
        table->is_packed = true;
        return table;
    }
    if (node->op == KR_OP_SELECT && kr_tfl_model_of(e)->runtime == KR_TFL_GPU &&
        kr_constant_of(x) &&
        kr_shape_is_all(x->shape, 1)) /* it broadcasts a number only from a scalar */
        return kr_emit_constant(e, kr_constant_reshape(e->arena, kr_constant_of(x), KR_SCALAR));
    bool is_moved = kr_tfl_passes_label(node, index);
    return kr_tfl_labelled(e, x, is_moved ? kr_tfl_label_of(e, node->outputs) : (kr_encoding){0});
}

/* The result of an integer kernel is the codes of the quantize node after it. */
static void write_into_codes(kr_emitter *e, const kr_value *reals)
{
    if (reals->use_count != 1 || reals->uses->user->op != KR_OP_QUANTIZE)
        kr_fail(e->builder->ctx, KR_INTERNAL_ERROR, "an integer result is not just quantized");
    e->tensors[reals->id] = kr_tensor_of(e, reals->uses->user->outputs);
}

kr_out_tensor *kr_tfl_translate_node(kr_emitter *e, const kr_node *node)
{
    if (node->op == KR_OP_DEQUANTIZE)
        return NULL;
    for (int i = 0; i < node->input_count && node->op != KR_OP_QUANTIZE; i++)
        e->operands[i] = operand(e, node, i);
    if (node->arithmetic == KR_INTEGER && node->outputs->dtype == KR_F32)
        write_into_codes(e, node->outputs);
    kr_out_tensor *result = kr_translate_node(e, node);
    for (int i = 0; i < node->output_count; i++)
        named(e, i ? e->tensors[node->outputs[i].id] : result, &node->outputs[i]);
    return result;
}
