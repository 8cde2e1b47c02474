/* Norms in float16. The delegate has one kernel, in float32, for a layer norm over the channels
 * that is spelled in just one way. Any other norm must keep its own squares in range. */
#include <float.h>

#include "formulas/norms.h"
#include "passes/half/half.h"
#include "passes/legalize/forms.h"
#include "targets/litert/profiles/gpu/gpu.h"

/* A CPU, which may run the file too, adds this many terms in order to about 1e-5. */
enum { MAX_CHANNELS = 1 << 14 };

static bool is_over_channels(const kr_value *x, kr_axes axes)
{
    return kr_rank(x) >= 2 && kr_rank(x) <= KR_GPU_RANK && axes == KR_AXIS(kr_rank(x) - 1) &&
           kr_is_static(kr_size(x, -1)) && kr_size(x, -1) <= MAX_CHANNELS;
}

const char *kr_gpu_check_mean(kr_builder *b, const kr_node *node)
{
    return is_over_channels(node->inputs[0], node->attrs.axes) ? NULL : kr_check_short_sum(b, node);
}

bool kr_gpu_fuses_norms(const kr_compilation *c)
{
    const bool *avoided = kr_as_device(c->target)->options.avoided;
    return kr_computes_in_half(c) && !avoided[KR_TFL_MEAN] && !avoided[KR_TFL_RSQRT];
}

/* Nothing else may read the steps, so they start from a mean of their own. Axes that must be merged
 * for their rank anyway are merged first. */
static kr_value *normalize_for_fusion(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0];
    kr_attrs over = {.axes = node->attrs.normalize.axes};
    int rank = kr_rank(x), first = rank - __builtin_popcount(over.axes);
    if (rank > KR_GPU_RANK && over.axes == kr_axes_between(first, rank)) {
        x = kr_merge_axes(b, x, first, rank);
        x = first < KR_GPU_RANK ? x : kr_merge_axes(b, x, 0, first - (KR_GPU_RANK - 2));
        over.axes = KR_AXIS(kr_rank(x) - 1);
    }
    double epsilon = node->attrs.normalize.epsilon;
    if (!is_over_channels(x, over.axes) || !(epsilon >= FLT_MIN))
        return NULL;
    x = kr_sub(b, x, kr_build_apart(b, KR_OP_REDUCE_MEAN, KR_VALUES(x), &over)->outputs);
    x = kr_mul(b, x, kr_inverse_rms(b, x, over.axes, epsilon));
    return kr_reshape(b, x, node->outputs->shape);
}

static kr_value *normalize_in_units(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0];
    kr_axes axes = node->attrs.normalize.axes;
    x = kr_sub(b, x, kr_reduce(b, KR_OP_REDUCE_MEAN, x, axes));
    return kr_divide_by_rms(b, x, axes, node->attrs.normalize.epsilon);
}

const kr_rule kr_gpu_fused_norm_rules[] = {KR_RULE(KR_OP_NORMALIZE, normalize_for_fusion), {0}};
const kr_rule kr_gpu_scaled_norm_rules[] = {KR_RULE(KR_OP_NORMALIZE, normalize_in_units), {0}};
