/* Goes through the translated operators, and respells each. */
#include "targets/litert/profiles/gpu/gpu.h"

static void spell_plain(kr_tfl_emitter *e, const kr_tfl_operator *op)
{
    op->inputs.items[0] = kr_gpu_computed(e, op->inputs.items[0]);
    kr_tfl_add(e, op->builtin, op->inputs, op->outputs, op->options);
}

static void spell_reshape(kr_tfl_emitter *e, const kr_tfl_operator *op)
{
    kr_gpu_spell_reshape(e, op->inputs.items[0], op->outputs.items[0]);
}

/* The delegate looks through the DEQUANTIZE of a float16 constant, which tidying puts back. After
 * that of codes it would see weights that vary, and fail on most. */
static void spell_dequantize(kr_tfl_emitter *e, const kr_tfl_operator *op)
{
    int x = op->inputs.items[0];
    if (!kr_gpu_is_constant(e, x)) {
        spell_plain(e, op);
        return;
    }
    if (kr_tfl_at(e, x)->quantization)
        kr_notify(e->builder->ctx, "some 8-bit weights are stored as float32: the GPU delegate "
                                   "cannot dequantize them on loading");
    kr_gpu_spell_reshape(e, kr_tfl_constant(e, kr_gpu_decoded(e, x)), op->outputs.items[0]);
}

static kr_gpu_speller *const spellers[KR_TFL_BUILTIN_COUNT] = {
    [KR_TFL_ADD] = kr_gpu_spell_binary,
    [KR_TFL_SUB] = kr_gpu_spell_binary,
    [KR_TFL_MUL] = kr_gpu_spell_binary,
    [KR_TFL_DIV] = kr_gpu_spell_binary,
    [KR_TFL_POW] = kr_gpu_spell_binary,
    [KR_TFL_MINIMUM] = kr_gpu_spell_binary,
    [KR_TFL_MAXIMUM] = kr_gpu_spell_binary,
    [KR_TFL_PRELU] = kr_gpu_spell_prelu,
    [KR_TFL_SELECT_V2] = kr_gpu_spell_select,
    [KR_TFL_CAST] = kr_gpu_spell_cast,
    [KR_TFL_DEQUANTIZE] = spell_dequantize,
    [KR_TFL_SOFTMAX] = kr_gpu_spell_on_channels,
    [KR_TFL_FULLY_CONNECTED] = kr_gpu_spell_dense,
    [KR_TFL_BATCH_MATMUL] = kr_gpu_spell_matmul,
    [KR_TFL_TRANSPOSE_CONV] = kr_gpu_spell_conv_transpose,
    [KR_TFL_RESHAPE] = spell_reshape,
    [KR_TFL_BROADCAST_TO] = kr_gpu_spell_broadcast,
    [KR_TFL_CONCATENATION] = kr_gpu_spell_concat,
    [KR_TFL_SLICE] = kr_gpu_spell_slice,
    [KR_TFL_STRIDED_SLICE] = kr_gpu_spell_slice,
    [KR_TFL_PAD] = kr_gpu_spell_pad,
    [KR_TFL_PADV2] = kr_gpu_spell_pad,
    [KR_TFL_GATHER] = kr_gpu_spell_gather,
};

static bool is_comparison(kr_tfl_builtin builtin)
{
    return builtin == KR_TFL_EQUAL || builtin == KR_TFL_NOT_EQUAL || builtin == KR_TFL_LESS ||
           builtin == KR_TFL_LESS_EQUAL;
}

/* Every reader of truth values becomes a SELECT_V2. */
static bool is_read_once(const kr_value *truths)
{
    return truths->use_count == 1 && truths->uses->user->op != KR_OP_RETURN;
}

static bool can_hold(const kr_tfl_emitter *e, kr_tfl_indices tensors)
{
    for (int i = 0; i < tensors.count; i++)
        if (kr_gpu_shape_fault(kr_tfl_at(e, tensors.items[i])))
            return false;
    return true;
}

/* An operator that is past mending stays for the audit. */
static void spell(kr_tfl_emitter *e, const kr_tfl_operator *op)
{
    e->node = op->node;
    if (!can_hold(e, op->inputs) || !can_hold(e, op->outputs))
        kr_tfl_add(e, op->builtin, op->inputs, op->outputs, op->options);
    else if (is_comparison(op->builtin))
        kr_gpu_spell_comparison(e, op, is_read_once(op->node->outputs));
    else
        (spellers[op->builtin] ? spellers[op->builtin] : spell_plain)(e, op);
}

/* The delegate has no tensors of rank 0. Those of the interface stay, and are refused. */
static void turn_scalars_into_vectors(kr_tfl_emitter *e)
{
    for (int i = 0; i < e->subgraph->operators.count; i++) {
        int result = e->subgraph->operators.items[i].outputs.items[0];
        if (kr_gpu_shape(e, result).rank == 0 && !kr_gpu_is_output(e, result))
            kr_tfl_at(e, result)->shape = KR_SHAPE(1);
    }
}

void kr_gpu_adapt(kr_tfl_model *model)
{
    kr_builder b = kr_builder_for(model->module);
    kr_tfl_emitter e = {&b, b.arena, model, model->subgraphs.items[0]};
    e.sizes = (kr_sizes){&kr_tfl_size_arithmetic, &e, b.dims};
    turn_scalars_into_vectors(&e);
    kr_tfl_operators translated = kr_gpu_take_operators(&e);
    for (int i = 0; i < translated.count; i++)
        spell(&e, &translated.items[i]);
    kr_gpu_tidy(&e);
}
