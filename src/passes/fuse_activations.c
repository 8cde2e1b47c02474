/* Lets an op apply the clamp that follows it, which saves a trip through memory. */
#include "passes/rewrite.h"

static bool can_fuse(const kr_target *target, const kr_value *x)
{
    return x->use_count == 1 && !x->node->activation && target->ops[x->node->op].fuses_clamp;
}

/* clamp(concat(parts)) = concat(clamp(parts)), if each part can then take it in. */
static kr_value *clamp_parts(kr_builder *b, const kr_target *target, const kr_node *clamp)
{
    const kr_node *concat = kr_private_producer_if(clamp->inputs[0], KR_OP_CONCAT);
    for (int i = 0; concat && i < concat->input_count; i++)
        if (!can_fuse(target, concat->inputs[i]))
            return NULL;
    if (!concat)
        return NULL;
    kr_values parts = {concat->input_count, KR_NEW(b->arena, kr_value *, concat->input_count)};
    for (int i = 0; i < parts.count; i++)
        parts.items[i] = kr_build(b, KR_OP_CLAMP, KR_VALUES(concat->inputs[i]), &clamp->attrs);
    return kr_concat(b, parts, concat->attrs.axis);
}

static kr_value *fuse(kr_builder *b, const kr_node *clamp, void *argument)
{
    const kr_target *target = ((const kr_compilation *)argument)->target;
    if (clamp->op != KR_OP_CLAMP)
        return NULL;
    kr_value *x = clamp->inputs[0];
    if (!can_fuse(target, x))
        return clamp_parts(b, target, clamp);
    x->node->activation = kr_find_activation(target, clamp->attrs.bounds);
    if (!x->node->activation)
        return NULL;
    x->label = NULL;
    return x;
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
    .is_optional = true,
};
