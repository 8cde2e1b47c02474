/* quantize and dequantize in plain arithmetic. */
#include "ir/schedule.h"
#include "ir/source_interface.h"
#include "passes/legalize/lowering.h"
#include "passes/rewrite.h"

static kr_value *spell_quantize(kr_builder *b, const kr_node *node)
{
    kr_dtype dtype = node->outputs->dtype;
    kr_value *steps = kr_unary(b, KR_OP_ROUND, kr_div(b, node->inputs[0], node->inputs[1]));
    steps = kr_add(b, steps, kr_cast(b, node->inputs[2], KR_F32));
    return kr_cast(b, kr_clamp(b, steps, kr_dtype_lowest(dtype), kr_dtype_highest(dtype)), dtype);
}

static kr_value *lower_quantize(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    return spell_quantize(b, node);
}

static kr_value *lower_dequantize(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *steps = kr_cast(b, node->inputs[0], KR_F32);
    steps = kr_sub(b, steps, kr_cast(b, node->inputs[2], KR_F32));
    return kr_mul(b, steps, node->inputs[1]);
}

#define ALL_BUT_RANK (KR_LACKS_OP | KR_LACKS_FORM | KR_LACKS_DTYPE)

const kr_lowering kr_quantization_lowerings[] = {
    KR_LOWERING("spell out a quantization", KR_OP_QUANTIZE, ALL_BUT_RANK, lower_quantize),
    KR_LOWERING("spell out a dequantization", KR_OP_DEQUANTIZE, ALL_BUT_RANK, lower_dequantize),
    {0},
};

/* ---- Codes that the model looks at ----
 *
 * A runtime's own quantize may multiply by a reciprocal and round ties its own way. That is noise
 * in the reals that the codes stand for, but an error where they are taken as integers. */

/* A source may declare that an output's codes stand for reals. */
static kr_encoding encoding_read_by(const kr_module *module, const kr_use *use)
{
    return use->user == module->main->result ? kr_declared_encoding(module, true, kr_use_index(use))
                                             : kr_encoding_of(use->user);
}

static bool shows_codes(const kr_module *module, const kr_node *quantize)
{
    KR_FOR_USES (use, quantize->outputs)
        if (use->user->op != KR_OP_BIND &&
            !kr_encoding_equal(encoding_read_by(module, use), kr_encoding_of(quantize)))
            return true;
    return false;
}

static const kr_node *source_of(const kr_value *value)
{
    const kr_node *node = value->node;
    while (node->op == KR_OP_CLAMP || kr_op_is(node->op, KR_MOVES_DATA))
        node = node->inputs[node->op == KR_OP_SELECT]->node;
    return node;
}

/* An integer kernel rounds in its own way too, but is what the model asks for. */
static bool ends_integer_op(const kr_node *quantize)
{
    const kr_node *op = source_of(quantize->inputs[0]);
    if (op->op == KR_OP_DEQUANTIZE)
        return op != quantize->inputs[0]->node;
    return op->input_count && source_of(op->inputs[0])->op == KR_OP_DEQUANTIZE;
}

static bool must_be_exact(const kr_node *node, const void *module)
{
    return node->op == KR_OP_QUANTIZE && shows_codes(module, node) && !ends_integer_op(node);
}

static kr_value *round_exactly(kr_builder *b, const kr_node *node, void *argument)
{
    (void)argument;
    b->reason = "round as the model does";
    return must_be_exact(node, b->module) ? spell_quantize(b, node) : NULL;
}

/* The codes that a chat runtime is given back are only its cache. */
static bool is_needed(const kr_compilation *c)
{
    return !c->target->keeps_quantization && !c->target->chats &&
           !c->options.quantize.integer_only &&
           kr_any_node(c->module->main, must_be_exact, c->module);
}

static void keep_codes(kr_compilation *c)
{
    kr_rewrite(c, round_exactly, NULL);
}

const kr_pass kr_pass_keep_codes = {
    .name = "keep-codes",
    .summary = "spells out the quantizations whose integers the model looks at",
    .phase = KR_MIDDLE,
    .order = KR_ORDER({KR_AFTER, &kr_pass_simplify, "it would fold the division into weights"},
                      {KR_BEFORE, &kr_pass_decompose, "what it builds needs lowering"}),
    .condition = "there is one, the target rounds in its own way, and no --integer-only",
    .applies = is_needed,
    .run = keep_codes,
};
