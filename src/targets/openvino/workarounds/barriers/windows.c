/* Barriers around convolutions and pools. */
#include "targets/openvino/workarounds/barriers/barriers.h"

/* A product of two tensors may be part of a swish. */
static bool is_not_monotonic(const kr_node *user, void *builder)
{
    double slope;
    switch (user->op) {
    case KR_OP_ABS:
    case KR_OP_SQRT:
    case KR_OP_GELU:
    case KR_OP_GELU_TANH:
    case KR_OP_HARD_SWISH: return true;
    case KR_OP_PRELU: return kr_splat_of(builder, user->inputs[1], &slope) && slope < 0;
    case KR_OP_MUL: return !kr_constant_of(user->inputs[0]) && !kr_constant_of(user->inputs[1]);
    default: return false;
    }
}

/* The plugin moves an activation from after a MaxPool into the convolution before it. That changes
 * which element is the greatest, unless the activation is monotonic. */
static kr_value *keep_activation_after_pool(kr_builder *b, const kr_node *pool)
{
    return kr_ov_has_user(b, pool, is_not_monotonic) ? kr_ov_barrier_after(b, pool) : NULL;
}

/* Whether a window would hold only padding, were a Pad before the node merged into it. */
static bool has_wide_pad(kr_builder *b, const kr_node *node)
{
    const kr_node *pad = kr_producer_if(node->inputs[0], KR_OP_PAD);
    const kr_window *w = &node->attrs.window;
    for (int i = 0; pad && i < kr_rank(pad->outputs) - 2; i++) {
        kr_dim totals[] = {kr_dim_add(b->dims, pad->attrs.pad.before.dims[i + 2], w->before[i]),
                           kr_dim_add(b->dims, pad->attrs.pad.after.dims[i + 2], w->after[i])};
        for (int side = 0; side < 2; side++)
            if (kr_is_static(totals[side]) && totals[side] >= kr_window_span(b->ctx, w, i))
                return true;
    }
    return false;
}

/* OpenVINO merges a Pad into the convolution or the AvgPool after it. If a window then holds only
 * padding, the kernel may give wrong values or crash. */
static kr_value *keep_wide_pad_out_of_window(kr_builder *b, const kr_node *node)
{
    return has_wide_pad(b, node) ? kr_ov_barrier_before(b, node) : NULL;
}

/* Slices of one tensor may become one Split. */
static bool comes_from_split(const kr_value *x, int *budget)
{
    const kr_node *maker = x->node;
    int slices = 0;
    if (maker->op == KR_OP_SLICE)
        KR_FOR_USES (use, maker->inputs[0])
            slices += use->user->op == KR_OP_SLICE;
    if (slices > 1 || maker->output_count > 1)
        return true;
    for (int i = 0; kr_op_is(maker->op, KR_ELEMENTWISE) && i < maker->input_count; i++)
        if (--*budget > 0 && comes_from_split(maker->inputs[i], budget))
            return true;
    return false;
}

/* It moves the stride of a 1x1 convolution back through elementwise layers, and fails to compile if
 * that ends at a layer with several outputs. */
static kr_value *keep_stride_after_split(kr_builder *b, const kr_node *conv)
{
    const kr_window *w = &conv->attrs.window;
    bool is_pointwise = conv->attrs.conv.groups == 1, has_stride = false;
    for (int i = 0; i < kr_rank(conv->outputs) - 2; i++) {
        is_pointwise &= w->size[i] == 1;
        has_stride |= w->stride[i] > 1;
    }
    return is_pointwise && has_stride && comes_from_split(conv->inputs[0], &(int){64})
               ? kr_ov_barrier_before(b, conv)
               : NULL;
}

static bool scales_by_constant(const kr_node *user, void *builder)
{
    (void)builder;
    return (user->op == KR_OP_MUL || user->op == KR_OP_DIV) && kr_constant_of(user->inputs[1]);
}

/* It folds a factor after a grouped convolution into the filter, ahead of the Reshape that groups
 * it. A computed filter may have any shape there. */
static kr_value *keep_factor_out_of_computed_filter(kr_builder *b, const kr_node *conv)
{
    bool is_at_risk = conv->attrs.conv.groups > 1 && !kr_constant_of(conv->inputs[1]) &&
                      kr_ov_has_in_chain(b, conv, scales_by_constant);
    return is_at_risk ? kr_ov_barrier_after(b, conv) : NULL;
}

/* It merges a Pad into a transposed convolution by subtracting the amounts from that one's padding,
 * which is right only for a stride of 1. */
static kr_value *keep_pad_out_of_transposed_conv(kr_builder *b, const kr_node *conv)
{
    return kr_producer_if(conv->inputs[0], KR_OP_PAD) ? kr_ov_barrier_before(b, conv) : NULL;
}

/* It folds a constant factor into the next convolution's filter whenever their shapes broadcast,
 * even if the factor varies over the batch or the image. */
static kr_value *keep_factor_out_of_filter(kr_builder *b, const kr_node *node)
{
    for (int i = 0; i < node->input_count; i++) {
        const kr_constant *factor = kr_constant_of(node->inputs[i]);
        if (factor && !kr_shape_is_all(kr_shape_without(factor->shape, KR_AXIS(1)), 1) &&
            (kr_ov_feeds(node, KR_OP_CONV) || kr_ov_feeds(node, KR_OP_CONV_TRANSPOSE)))
            return kr_ov_barrier_after(b, node);
    }
    return NULL;
}

static bool is_sum(const kr_node *user, void *builder)
{
    (void)builder;
    if (user->op != KR_OP_ADD && user->op != KR_OP_SUB)
        return false;
    for (int i = 0; i < 2; i++) {
        const kr_constant *term = kr_constant_of(user->inputs[i]);
        if (term && kr_shape_is_all(kr_shape_without(term->shape, KR_AXIS(1)), 1))
            return false; /* a bias */
    }
    return true;
}

static bool may_broadcast_sum(const kr_node *user, void *builder)
{
    if (!is_sum(user, builder))
        return false;
    kr_shape left = user->inputs[0]->shape, right = user->inputs[1]->shape;
    return !kr_shape_equal(left, right) && !(kr_shape_is_static(left) && kr_shape_is_static(right));
}

/* It lets a convolution accumulate into the tensor that is added to it. If one of the two turns out
 * to be broadcast while running, it reads and writes beyond that tensor; and on a dynamic signal of
 * one channel, the sum is always wrong. A float convolution with
 * an activation is left alone, so a PRelu of slope 1, which costs nothing, will do for a barrier.
 */
static kr_value *keep_broadcast_sum_out_of_conv(kr_builder *b, const kr_node *conv)
{
    const kr_value *x = conv->inputs[0];
    bool is_lone_signal = kr_rank(x) == 3 && kr_size(x, 1) == 1 && !kr_shape_is_static(x->shape);
    if (!kr_ov_has_in_chain(b, conv, is_lone_signal ? is_sum : may_broadcast_sum))
        return NULL;
    if (kr_producer_if(conv->inputs[0], KR_OP_DEQUANTIZE))
        return kr_ov_barrier_after(b, conv);
    if (conv->activation || conv->outputs->use_count > 1 || kr_ov_feeds(conv, KR_OP_PRELU))
        return NULL;
    kr_value *one = kr_with_rank(b, kr_scalar(b, KR_F32, 1), kr_rank(conv->outputs));
    return kr_build_apart(b, KR_OP_PRELU, KR_VALUES(kr_ov_duplicate(b, conv), one), NULL)->outputs;
}

/* The result of a dynamic transposed convolution loses track of its channels-last layout while it
 * has one channel and a width of 1, and a Slice then cuts the wrong axis. A barrier fixes the
 * layout. */
static kr_value *keep_transposed_conv_channels_first(kr_builder *b, const kr_node *conv)
{
    const kr_value *y = conv->outputs;
    bool is_at_risk = kr_rank(y) > 3 && !kr_shape_is_static(y->shape) && kr_size(y, 1) == 1 &&
                      !kr_dim_differ(b->dims, kr_size(y, -1), 1);
    return is_at_risk ? kr_ov_barrier_after(b, conv) : NULL;
}

const kr_rule kr_ov_window_barriers[] = {
    KR_RULE(KR_OP_MAX_POOL, keep_activation_after_pool),
    KR_RULE(KR_OP_CONV, keep_wide_pad_out_of_window),
    KR_RULE(KR_OP_AVERAGE_POOL, keep_wide_pad_out_of_window),
    KR_RULE(KR_OP_CONV, keep_stride_after_split),
    KR_RULE(KR_OP_CONV, keep_factor_out_of_computed_filter),
    KR_RULE(KR_OP_CONV_TRANSPOSE, keep_factor_out_of_computed_filter),
    KR_RULE(KR_OP_CONV, keep_broadcast_sum_out_of_conv),
    KR_RULE(KR_OP_CONV_TRANSPOSE, keep_pad_out_of_transposed_conv),
    KR_RULE(KR_OP_CONV_TRANSPOSE, keep_transposed_conv_channels_first),
    KR_RULE(KR_OP_MUL, keep_factor_out_of_filter),
    KR_RULE(KR_OP_DIV, keep_factor_out_of_filter),
    {0},
};
