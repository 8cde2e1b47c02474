/* Moves arithmetic in a float type that the target lacks to float32. */
#include "ir/schedule.h"
#include "passes/rewrite.h"

typedef struct widening {
    const kr_target *target;
    int first_own_node; /* by id */
} widening;

/* Whether it is the narrowing that this pass put after a producer, and not one of the model's. */
static bool was_widened(const widening *w, const kr_value *x)
{
    return x->node->op == KR_OP_CAST && x->node->id >= w->first_own_node && x->dtype != KR_F32;
}

/* Moving float64 takes no arithmetic, so it need not lose digits. */
static bool moves_exact_doubles(const widening *w, const kr_node *node)
{
    bool exact = kr_op_is(node->op, KR_MOVES_DATA) && kr_node_dtype(node) == KR_F64;
    for (int i = 0; i < node->input_count; i++)
        exact &= !was_widened(w, node->inputs[i]);
    return exact;
}

static bool is_foreign(const widening *w, const kr_node *node)
{
    kr_dtype dtype = kr_node_dtype(node);
    return kr_is_float(dtype) && !kr_target_has(w->target, KR_OP_ADD, dtype) && node->input_count &&
           node->op != KR_OP_CAST && node->op != KR_OP_BITCAST &&
           !kr_op_is(node->op, KR_OPAQUE | KR_PLUMBING) && !moves_exact_doubles(w, node);
}

static bool is_foreign_to(const kr_node *node, const void *w)
{
    return is_foreign(w, node);
}

static bool has_foreign_floats(const kr_compilation *c)
{
    return kr_any_node(c->module->main, is_foreign_to,
                       &(widening){c->target, c->module->node_count});
}

/* What is dequantized need not be rounded to a narrower float, and so stays known for what it is.
 */
static kr_value *widened(const widening *w, kr_builder *b, kr_value *x)
{
    const kr_constant *c = kr_constant_of(x);
    const kr_constant *reals = c ? kr_constant_before_cast(c) : NULL;
    if (reals)
        return kr_constant_value(b, kr_constant_reshape(b->arena, reals, c->shape));
    const kr_node *cast = kr_producer_if(x, KR_OP_CAST);
    bool is_dequantized = cast && kr_producer_if(cast->inputs[0], KR_OP_DEQUANTIZE);
    return was_widened(w, x) || is_dequantized ? x->node->inputs[0] : kr_cast(b, x, KR_F32);
}

/* Nor need what is about to be quantized. */
static kr_value *quantize_unrounded(const widening *w, kr_builder *b, const kr_node *node)
{
    const kr_node *cast = kr_producer_if(node->inputs[0], KR_OP_CAST);
    if (!cast || !was_widened(w, cast->inputs[0]))
        return NULL;
    return kr_quantize(b, widened(w, b, cast->inputs[0]), node->inputs[1], node->inputs[2]);
}

static kr_value *widen(kr_builder *b, const kr_node *node, void *argument)
{
    const widening *w = argument;
    if (!is_foreign(w, node))
        return node->op == KR_OP_QUANTIZE ? quantize_unrounded(w, b, node) : NULL;
    kr_dtype dtype = kr_node_dtype(node);
    kr_notify(b->ctx, "%s computes the model's %s operations in float32", w->target->title,
              kr_dtype_name(dtype));

    kr_values inputs = kr_copy_inputs(b->arena, node);
    for (int i = 0; i < inputs.count; i++)
        if (inputs.items[i]->dtype == dtype)
            inputs.items[i] = widened(w, b, inputs.items[i]);
    kr_values results = kr_build_all(b, node->op, inputs, &node->attrs);
    b->reason = "compute in float32";
    return kr_recast_results(b, node, results);
}

static void widen_floats(kr_compilation *c)
{
    kr_rewrite(c, widen, &(widening){c->target, c->module->node_count});
}

const kr_pass kr_pass_widen_floats = {
    .name = "widen-floats",
    .summary = "computes float16, bfloat16 and float64 in float32",
    .phase = KR_FRONT,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_simplify,
                       "folding a scale into narrow weights would round them again"}),
    .condition = "the model computes in a float type that the target lacks",
    .applies = has_foreign_floats,
    .run = widen_floats,
};
