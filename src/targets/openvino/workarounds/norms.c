#include "passes/simplify/match.h"
#include "targets/openvino/workarounds/workarounds.h"

/* MVN (seen in 2026.5) takes its mean in one stage. Over a million numbers near 200 that is off by
 * 0.2, which a small deviation magnifies. The mean of what is centred already is near 0. */
static kr_value *centre_before_long_norm(kr_builder *b, const kr_node *norm)
{
    enum { MAX_TERMS = 1 << 18 };
    kr_value *x = norm->inputs[0];
    kr_axes axes = norm->attrs.normalize.axes;
    kr_dim terms = kr_shape_count(b->dims, kr_shape_without(x->shape, ~axes));
    const kr_node *centring = kr_producer_if(x, KR_OP_SUB);
    if (kr_dim_at_most(b->dims, terms, MAX_TERMS) ||
        (centring && !kr_constant_of(centring->inputs[1]) &&
         !(axes & ~kr_unit_axes(centring->inputs[1]->shape))))
        return NULL;
    return kr_reapply(b, norm, kr_sub(b, x, kr_reduce(b, KR_OP_REDUCE_MEAN, x, axes)));
}

const kr_rule kr_ov_norm_rules[] = {KR_RULE(KR_OP_NORMALIZE, centre_before_long_norm), {0}};
