/* Lets an op apply the clamp that follows it, which saves a trip through memory. */
#include "passes/rewrite.h"

static kr_value *fuse(kr_builder *b, const kr_node *clamp, void *argument)
{
    (void)b;
    const kr_target *target = ((const kr_compilation *)argument)->target;
    if (clamp->op != KR_OP_CLAMP)
        return NULL;
    kr_value *x = clamp->inputs[0];
    if (x->use_count > 1 || x->node->activation || !target->ops[x->node->op].fuses_clamp)
        return NULL;
    x->node->activation = kr_find_activation(target, clamp->attrs.bounds);
    return x->node->activation ? x : NULL;
}

static void fuse_activations(kr_compilation *c)
{
    kr_rewrite(c, fuse, c);
}

const kr_pass kr_pass_fuse_activations = {
    .name = "fuse-activations",
    .summary = "moves ReLU and its kin into the op before",
    .phase = KR_BACK,
    .order = KR_ORDER({KR_AFTER, &kr_pass_legalize, "no rule knows of a fused activation"}),
    .run = fuse_activations,
};
