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
}

const kr_pass kr_pass_keep_halves = {
    .name = "keep-halves",
    .summary = "stores the float16 matrices of a quantized model as float16",
    .phase = KR_FRONT,
    .order = KR_ORDER({KR_AFTER, &kr_pass_widen_floats, "that makes them float32"},
                      {KR_BEFORE, &kr_pass_simplify, "a fold would take their form from them"}),
    .condition = "the model has quantized layers, and --quantize is not given",
    .applies = is_needed,
    .run = keep_halves,
    .is_optional = true,
};
