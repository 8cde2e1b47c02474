/* What Grappler and the LiteRT converter do wrong as they optimize a graph. */
#include "passes/rewrite.h"
#include "targets/saved_model/saved_model.h"

/* Grappler (seen in TensorFlow 2.22) flattens sums as if they were trees, so its memory doubles
 * with each link in a chain of x + x. */
static kr_value *double_by_multiplying(kr_builder *b, const kr_node *add)
{
    return add->inputs[0] == add->inputs[1] ? kr_scale(b, add->inputs[0], 2) : NULL;
}

const kr_rule kr_tf_grappler_rules[] = {KR_RULE(KR_OP_ADD, double_by_multiplying), {0}};

const kr_constant *kr_tf_constant_behind(const kr_value *x)
{
    while (x->node->input_count == 1 &&
           (kr_op_is(x->node->op, KR_MOVES_DATA) || x->node->op == KR_OP_BARRIER))
        x = x->node->inputs[0];
    return kr_constant_of(x);
}

/* The converter (seen in TensorFlow 2.22) swaps the operands of a Sub or a Div that has a constant
 * first and a transpose second, even one that it moved there itself. A barrier keeps any away. */
static kr_value *keep_operands_in_order(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0], *y = node->inputs[1];
    if (kr_rank(y) < 2 || !kr_tf_constant_behind(x) || kr_producer_if(y, KR_OP_BARRIER))
        return NULL;
    return kr_binary(b, node->op, x, kr_barrier(b, y));
}

static const kr_rule converter_rules[] = {
    KR_RULE(KR_OP_SUB, keep_operands_in_order),
    KR_RULE(KR_OP_DIV, keep_operands_in_order),
    {0},
};

const kr_pass kr_pass_tensorflow_workarounds = {
    .name = "tensorflow-workarounds",
    .summary = "steers around what TensorFlow's converter to LiteRT gets wrong",
    .target = &kr_target_saved_model,
    .phase = KR_BACK,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_check_target, "it adds nodes"},
                      {KR_AFTER, &kr_pass_legalize, "lowerings subtract and divide too"}),
    .run = kr_run_rules,
    .rules = KR_RULE_GROUPS({converter_rules, KR_WORKAROUND}),
};
