/* Runtimes are careless with infinities and NaN. This pass finds the few places where a model's
 * results depend on them, and applies the target's rules there. */
#include "passes/special_values.h"

#include <math.h>

kr_value *kr_is_nan(kr_builder *b, kr_value *x)
{
    return kr_binary(b, KR_OP_NOT_EQUAL, x, x);
}

bool kr_must_pass_nan(const kr_node *node, int operand)
{
    return node->outputs->observed & node->inputs[operand]->observed & KR_NAN;
}

kr_value *kr_recompute(kr_builder *b, const kr_node *node)
{
    return kr_build_apart(b, node->op, kr_copy_inputs(b->arena, node), &node->attrs)->outputs;
}

/* For a NaN, exp gives 0 in XNNPACK (seen in LiteRT 2.4.1) and infinity in OpenVINO (2026.5).
 * Their minima and maxima give the other operand, and their clamps may give a bound. */
static kr_value *pass_nan_through(kr_builder *b, const kr_node *node)
{
    kr_value *y = NULL;
    for (int i = 0; i < node->input_count; i++) {
        kr_value *x = node->inputs[i];
        if (!kr_must_pass_nan(node, i))
            continue;
        y = y ? y : kr_recompute(b, node);
        y = kr_select(b, kr_is_nan(b, x), x, y);
    }
    return y;
}

const kr_rule kr_elementwise_nan_rules[] = {
    KR_RULE(KR_OP_EXP, pass_nan_through),
    KR_RULE(KR_OP_CLAMP, pass_nan_through),
    KR_RULE(KR_OP_MIN, pass_nan_through),
    KR_RULE(KR_OP_MAX, pass_nan_through),
    {0},
};

/* OpenVINO (seen in 2026.5) and TensorFlow (2.22) give weights of 0 beside a NaN or a positive
 * infinity. Its own weight is NaN, and so then is the row's sum. */
static kr_value *spread_nan_along_row(kr_builder *b, const kr_node *softmax)
{
    if (!(softmax->outputs->observed & KR_NAN) ||
        !(softmax->inputs[0]->observed & (KR_NAN | KR_PLUS_INFINITY)))
        return NULL;
    kr_value *y = kr_recompute(b, softmax);
    kr_value *total = kr_reduce(b, KR_OP_REDUCE_SUM, y, KR_AXIS(softmax->attrs.axis));
    kr_value *is_spoilt = kr_is_nan(b, total);
    return kr_select(b, is_spoilt, kr_scalar(b, y->dtype, NAN), y);
}

const kr_rule kr_softmax_nan_rules[] = {
    KR_RULE(KR_OP_SOFTMAX, spread_nan_along_row),
    KR_RULE(KR_OP_LOG_SOFTMAX, spread_nan_along_row),
    {0},
};

static void keep_special_values(kr_compilation *c)
{
    kr_builder b = kr_builder_for(c->module);
    kr_classify_floats(&b, !c->module->rounding.is_calibrated);
    kr_run_rules_once(c, "keep infinities and NaN");
}

static bool has_rules(const kr_compilation *c)
{
    return kr_target_has_rules(c->target, &kr_pass_keep_infinities) &&
           !c->module->rounding.is_integer_only && !c->problems.count;
}

const kr_pass kr_pass_keep_infinities = {
    .name = "keep-infinities",
    .summary = "keeps the infinities and NaNs that the model's results depend on",
    .phase = KR_MIDDLE,
    .order = KR_ORDER({KR_AFTER, &kr_pass_decompose, "lowerings divide and add too"},
                      {KR_BEFORE, &kr_pass_assign_layout, "the solver must see the new ops"}),
    .condition = "the target's kernels lose some, and no --integer-only",
    .applies = has_rules,
    .run = keep_special_values,
};
