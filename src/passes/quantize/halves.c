/* A model with 4-bit layers often has the rest of its weights, such as its table of words, in
 * float16. They are computed with in float32, but stored as they came. */
#include "ir/encoding.h"
#include "ir/schedule.h"
#include "passes/rewrite.h"
#include "passes/simplify/match.h"

enum { LEAST_ELEMENTS = 1 << 12 };

static kr_value *store_as_halves(kr_builder *b, const kr_node *node, void *argument)
{
    (void)argument;
    if (node->op != KR_OP_GATHER && node->op != KR_OP_MATMUL && !kr_is_layer(node))
        return NULL;
    kr_values operands = kr_copy_inputs(b->arena, node);
    kr_value **weights = &operands.items[node->op != KR_OP_GATHER];
    const kr_constant *c = kr_constant_of(*weights);
    if (!c || c->dtype != KR_F32 || kr_is_coded(*weights) ||
        kr_static_count(c->shape) < LEAST_ELEMENTS || !kr_constant_is_exact_in(b->arena, c, KR_F16))
        return NULL;
    kr_coded halves = {kr_constant_cast(b->arena, c, KR_F16)};
    *weights = kr_constant_value(b, kr_constant_decode(b->arena, halves));
    return kr_build(b, node->op, operands, &node->attrs);
}

/* Each operator that computes in float32 rounds its result, for the next to widen it again. Beside
 * layers that round to 8 bits, that only takes time. */
static kr_value *skip_rounding(kr_builder *b, const kr_node *node, void *argument)
{
    (void)b;
    (void)argument;
    bool widens = node->op == KR_OP_CAST && node->inputs[0]->dtype == KR_F16 &&
                  node->outputs->dtype == KR_F32;
    const kr_node *narrowing = widens ? kr_producer_if(node->inputs[0], KR_OP_CAST) : NULL;
    return narrowing && narrowing->inputs[0]->dtype == KR_F32 ? narrowing->inputs[0] : NULL;
}

static bool is_hybrid_weight(const kr_node *node, const void *argument)
{
    (void)argument;
    return node->op == KR_OP_CONSTANT && node->attrs.constant->allows_hybrid;
}

static bool is_needed(const kr_compilation *c)
{
    return c->target->quantized && !kr_target_has(c->target, KR_OP_ADD, KR_F16) &&
           c->options.quantize.scheme == KR_UNQUANTIZED &&
           kr_any_node(c->module->main, is_hybrid_weight, NULL);
}

static void keep_halves(kr_compilation *c)
{
    kr_rewrite(c, store_as_halves, NULL);
    kr_rewrite(c, skip_rounding, NULL);
}

const kr_pass kr_pass_keep_halves = {
    .name = "keep-halves",
    .summary = "keeps a quantized model's float16 for storing its weights, and for nothing else",
    .phase = KR_FRONT,
    .order = KR_ORDER({KR_AFTER, &kr_pass_widen_floats, "that makes them float32"},
                      {KR_BEFORE, &kr_pass_simplify, "a fold would take their form from them"}),
    .condition = "the model has quantized layers, and --quantize is not given",
    .applies = is_needed,
    .run = keep_halves,
    .is_optional = true,
};
