/* Barriers around reductions, matrix products and attention. */
#include "targets/openvino/workarounds/barriers/barriers.h"

/* OpenVINO merges a sum of sums into one, which adds too many terms in a row to stay accurate. */
static kr_value *keep_sum_in_stages(kr_builder *b, const kr_node *sum)
{
    const kr_node *first = sum;
    kr_axes axes = sum->attrs.axes;
    while (kr_producer_if(first->inputs[0], sum->op)) {
        first = first->inputs[0]->node;
        axes |= first->attrs.axes;
    }
    return first == sum || kr_ov_is_short_sum(b, first->inputs[0], axes)
               ? NULL
               : kr_ov_barrier_before(b, sum);
}

/* Whether it is elementwise, with a constant that varies along axis 1. */
static bool reads_channels(const kr_node *user, void *builder)
{
    for (int i = 0; kr_op_is(user->op, KR_ELEMENTWISE) && i < user->input_count; i++) {
        const kr_value *operand = user->inputs[i];
        if (kr_rank(operand) > 1 && kr_size(operand, 1) != 1 && kr_constant_of(operand) &&
            !kr_splat_of(builder, operand, &(double){0}))
            return true;
    }
    return false;
}

/* Once fused into a reduction of rank 3, such a constant is applied along another axis. */
static kr_value *keep_channels_out_of_reduction(kr_builder *b, const kr_node *node)
{
    return kr_rank(node->outputs) == 3 && kr_ov_has_in_chain(b, node, reads_channels)
               ? kr_ov_barrier_after(b, node)
               : NULL;
}

static bool is_channel_prelu(const kr_node *user, void *builder)
{
    return user->op == KR_OP_PRELU && reads_channels(user, builder);
}

/* So are the slopes of a PRelu, once it is fused into a product of rank 4 or more. */
static kr_value *keep_prelu_out_of_product(kr_builder *b, const kr_node *node)
{
    return kr_rank(node->outputs) > 3 && kr_ov_has_in_chain(b, node, is_channel_prelu)
               ? kr_ov_barrier_after(b, node)
               : NULL;
}

static bool swaps_equal_axes(const kr_node *node, void *builder)
{
    (void)builder;
    return node->op == KR_OP_TRANSPOSE && kr_rank(node->outputs) == 4 &&
           node->attrs.perm.axes[3] == 3 &&
           kr_shape_equal(node->inputs[0]->shape, node->outputs->shape);
}

/* Fused attention writes its result over its queries if the two have one shape. With as many heads
 * as tokens that holds even when one is transposed, and queries are lost before they are read. */
static kr_value *keep_transpose_out_of_attention(kr_builder *b, const kr_node *node)
{
    bool is_at_risk = node->op == KR_OP_TRANSPOSE
                          ? swaps_equal_axes(node, b) && kr_ov_feeds(node, KR_OP_MATMUL)
                          : kr_ov_has_user(b, node, swaps_equal_axes);
    return is_at_risk ? kr_ov_barrier_after(b, node) : NULL;
}

static bool is_softmax(const kr_node *user, void *builder)
{
    (void)builder;
    return user->op == KR_OP_SOFTMAX;
}

/* The plugin dies while compiling if the last product of an attention gives the scores of another.
 */
static kr_value *keep_attentions_apart(kr_builder *b, const kr_node *product)
{
    return kr_producer_if(product->inputs[0], KR_OP_SOFTMAX) &&
                   kr_ov_has_in_chain(b, product, is_softmax)
               ? kr_ov_barrier_after(b, product)
               : NULL;
}

static bool is_product(const kr_node *user, void *builder)
{
    (void)builder;
    return user->op == KR_OP_MATMUL;
}

/* It fails to compile an attention whose scores are a vector, or a matrix of one row. */
static kr_value *keep_lone_row_out_of_attention(kr_builder *b, const kr_node *softmax)
{
    const kr_value *y = softmax->outputs;
    bool is_at_risk = (kr_rank(y) == 1 || (kr_rank(y) == 2 && kr_size(y, 0) == 1)) &&
                      kr_leads_to(y, (kr_search){is_product, KR_MOVES_DATA, 4, b});
    return is_at_risk ? kr_ov_barrier_before(b, softmax) : NULL;
}

/* In a blocked layout, a mean over the batch and the whole image is right only on the first run. A
 * barrier fixes the layout. */
static kr_value *keep_batch_mean_channels_first(kr_builder *b, const kr_node *node)
{
    const kr_value *x = node->inputs[0];
    kr_axes axes = node->op == KR_OP_NORMALIZE ? node->attrs.normalize.axes : node->attrs.axes;
    kr_axes kept = kr_axes_between(0, kr_rank(x)) & ~axes & ~kr_unit_axes(x->shape);
    bool is_at_risk =
        kr_rank(x) > 3 && kr_size(x, 0) != 1 && !kr_has_axis(axes, 1) && !(kept & ~KR_AXIS(1));
    return is_at_risk ? kr_ov_barrier_before(b, node) : NULL;
}

const kr_rule kr_ov_product_barriers[] = {
    KR_RULE(KR_OP_REDUCE_MEAN, keep_batch_mean_channels_first),
    KR_RULE(KR_OP_NORMALIZE, keep_batch_mean_channels_first),
    KR_RULE(KR_OP_REDUCE_SUM, keep_sum_in_stages),
    KR_RULE(KR_OP_REDUCE_MEAN, keep_sum_in_stages),
    KR_RULE(KR_OP_REDUCE_SUM, keep_channels_out_of_reduction),
    KR_RULE(KR_OP_REDUCE_MEAN, keep_channels_out_of_reduction),
    KR_RULE(KR_OP_REDUCE_PROD, keep_channels_out_of_reduction),
    KR_RULE(KR_OP_DENSE, keep_prelu_out_of_product),
    KR_RULE(KR_OP_MATMUL, keep_prelu_out_of_product),
    KR_RULE(KR_OP_DENSE, keep_transpose_out_of_attention),
    KR_RULE(KR_OP_MATMUL, keep_transpose_out_of_attention),
    KR_RULE(KR_OP_TRANSPOSE, keep_transpose_out_of_attention),
    KR_RULE(KR_OP_MATMUL, keep_attentions_apart),
    KR_RULE(KR_OP_SOFTMAX, keep_lone_row_out_of_attention),
    {0},
};
