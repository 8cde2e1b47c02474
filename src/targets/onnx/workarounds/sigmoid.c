#include "targets/common/flow.h"
#include "targets/onnx/onnx.h"

/* Whether it may tell one small number from another. */
static bool shows_small_values(const kr_node *user, void *unused)
{
    (void)unused;
    return user->op == KR_OP_RETURN || user->regions[0] || user->op == KR_OP_LOG ||
           user->op == KR_OP_SQRT || user->op == KR_OP_RSQRT || user->op == KR_OP_DIV ||
           user->op == KR_OP_TOP_K || user->op == KR_OP_ARG_MAX;
}

/* ONNX Runtime's Sigmoid (seen in 1.32) errs by 1e-7 however small its result is, and gives 0 from
 * -18 on. That is an ONNX model's own meaning, but the runtimes of other sources keep the digits.
 */
static kr_value *keep_small_sigmoid_exact(kr_builder *b, const kr_node *sigmoid)
{
    const kr_value *y = sigmoid->outputs;
    if (b->module->onnx_opset || y->dtype != KR_F32 || sigmoid->arithmetic || sigmoid->activation ||
        !kr_leads_to(y, (kr_search){shows_small_values, KR_MOVES_DATA, 16}))
        return NULL;
    kr_value *odds = kr_unary(b, KR_OP_EXP, kr_unary(b, KR_OP_NEG, sigmoid->inputs[0]));
    return kr_scalar_binary(b, KR_OP_DIV, 1, kr_offset(b, odds, 1));
}

const kr_rule kr_onnx_sigmoid_rules[] = {KR_RULE(KR_OP_SIGMOID, keep_small_sigmoid_exact), {0}};
