#include "targets/openvino/workarounds/barriers/barriers.h"

kr_value *kr_ov_barrier_after(kr_builder *b, const kr_node *node)
{
    const kr_value *y = node->outputs;
    bool has_one = y->use_count == 1 && y->uses->user->op == KR_OP_BARRIER;
    return has_one ? NULL : kr_barrier(b, kr_ov_duplicate(b, node));
}

kr_value *kr_ov_barrier_before(kr_builder *b, const kr_node *node)
{
    if (kr_producer_if(node->inputs[0], KR_OP_BARRIER))
        return NULL;
    kr_value *y = kr_ov_duplicate(b, node);
    kr_node_set_input(b->module, y->node, 0, kr_barrier(b, node->inputs[0]));
    return y;
}

bool kr_ov_feeds(const kr_node *node, kr_op op)
{
    KR_FOR_USES (use, node->outputs)
        if (use->user->op == op)
            return true;
    return false;
}

bool kr_ov_has_user(kr_builder *b, const kr_node *node, kr_user_test *test)
{
    return kr_leads_to(node->outputs, (kr_search){test, .argument = b});
}

bool kr_ov_has_in_chain(kr_builder *b, const kr_node *node, kr_user_test *test)
{
    return kr_leads_to(node->outputs, (kr_search){test, KR_ELEMENTWISE, 64, b});
}

/* ---- The pass ---- */

/* The rewriter offers no return to the rules, so those of loops and of the model are offered here.
 */
static kr_value *separate(kr_builder *b, const kr_node *node, void *rule_set)
{
    b->reason = "keep OpenVINO from fusing layers wrongly";
    kr_value *replacement = kr_apply_rules(b, node, rule_set);
    if (node->op == KR_OP_WHILE) {
        kr_builder body = kr_region(b, node, KR_BODY);
        kr_apply_rules(&body, body.graph->result, rule_set);
    }
    return node->regions[0] ? NULL : replacement; /* their rules edit the graph themselves */
}

static void separate_layers(kr_compilation *c)
{
    kr_rule_set *rule_set = kr_rules_of_pass(c);
    kr_builder b = kr_builder_for(c->module);
    kr_rewrite(c, separate, rule_set);
    while (kr_apply_rules(&b, b.graph->result, rule_set)) {
    } /* it stops at the first that applies */
}

const kr_pass kr_ov_pass_barriers = {
    .name = "separate-layers",
    .summary = "puts barriers between the layers that the CPU plugin would fuse wrongly",
    .target = &kr_target_openvino,
    .phase = KR_BACK,
    .order =
        KR_ORDER({KR_BEFORE, &kr_pass_fuse_composites, "its rules do not look into composites"}),
    .run = separate_layers,
    .rules = KR_RULE_GROUPS(
        {kr_ov_integer_barriers, KR_WORKAROUND}, {kr_ov_product_barriers, KR_WORKAROUND},
        {kr_ov_window_barriers, KR_WORKAROUND}, {kr_ov_movement_barriers, KR_WORKAROUND},
        {kr_ov_quantization_barriers, KR_WORKAROUND}, {kr_ov_result_barriers, KR_WORKAROUND}),
};
