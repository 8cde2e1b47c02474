/* The last changes before translation. They wait for quantization, which sees gelu as one op. */
#include "passes/rewrite.h"
#include "passes/simplify/match.h"
#include "targets/onnx/onnx.h"

/* The op came with opset 20, so only a model that needs that already gets it. These are the two
 * spellings that runtimes recognise. */
static kr_value *spell_out_gelu(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0];
    if (b->module->onnx_opset >= KR_ONNX_GELU_OPSET)
        return NULL;
    if (node->op == KR_OP_GELU) {
        kr_value *erf = kr_unary(b, KR_OP_ERF, kr_binary_scalar(b, KR_OP_DIV, x, M_SQRT2));
        return kr_binary_scalar(b, KR_OP_MUL, kr_mul(b, x, kr_binary_scalar(b, KR_OP_ADD, erf, 1)),
                                0.5);
    }
    kr_value *half = kr_binary_scalar(b, KR_OP_MUL, x, 0.5);
    kr_value *cubic =
        kr_binary_scalar(b, KR_OP_MUL, kr_binary_scalar(b, KR_OP_POW, x, 3), 0.044715);
    cubic = kr_binary_scalar(b, KR_OP_MUL, kr_add(b, x, cubic), sqrt(2 / M_PI));
    return kr_mul(b, half, kr_binary_scalar(b, KR_OP_ADD, kr_unary(b, KR_OP_TANH, cubic), 1));
}

/* The reshape before a transpose can add the leading unit axes that come after it. */
static kr_value *hoist_unit_axes(kr_builder *b, const kr_node *node)
{
    const kr_node *transpose = kr_private_producer_if(node->inputs[0], KR_OP_TRANSPOSE);
    if (!transpose || !kr_private_producer_if(transpose->inputs[0], KR_OP_RESHAPE))
        return NULL;
    kr_shape shape = transpose->inputs[0]->shape, to = node->outputs->shape;
    int added = to.rank - shape.rank;
    if (added <= 0 ||
        !kr_shape_equal(kr_shape_between(to, added, to.rank), transpose->outputs->shape) ||
        !kr_shape_is_all(kr_shape_between(to, 0, added), 1))
        return NULL;
    kr_perm perm = kr_perm_identity(to.rank);
    for (int i = 0; i < shape.rank; i++)
        perm.axes[added + i] = added + transpose->attrs.perm.axes[i];
    shape = kr_shape_join(b->ctx, kr_shape_filled(added, 1), shape);
    return kr_transpose(b, kr_reshape(b, transpose->inputs[0], shape), perm);
}

static const kr_rule spellings[] = {
    KR_RULE(KR_OP_GELU, spell_out_gelu),
    KR_RULE(KR_OP_GELU_TANH, spell_out_gelu),
    {0},
};

static const kr_rule savings[] = {KR_RULE(KR_OP_RESHAPE, hoist_unit_axes), {0}};

const kr_pass kr_pass_adapt_to_onnx = {
    .name = "adapt-to-onnx",
    .summary = "keeps to the source's opset, and avoids ONNX Runtime's faults",
    .target = &kr_target_onnx,
    .phase = KR_BACK,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_fuse_composites, "it reads the layers' neighbours"}),
    .run = kr_run_rules,
    .rules = KR_RULE_GROUPS({spellings, KR_REQUIRED_RULE}, {savings},
                            {kr_onnx_workarounds, KR_WORKAROUND},
                            {kr_onnx_sigmoid_rules, KR_WORKAROUND}),
};
