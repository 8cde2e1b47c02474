/* Folding into linear layers: dense, conv and conv_transpose, whose operands are the data, the
 * weights and the bias. BatchNorm arrives here as a scale and a shift. */
#include "passes/simplify/fold_noise.h"
#include "passes/simplify/match.h"
#include "passes/simplify/rules.h"

/* x @ W = dense(x, transpose(W)) for a constant matrix. */
static kr_value *matmul_as_dense(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0], *weights = node->inputs[1];
    kr_axes batch = kr_axes_between(0, kr_rank(weights) - 2);
    if (!kr_is_float(x->dtype) || !kr_constant_of(weights) || batch & ~kr_unit_axes(weights->shape))
        return NULL;
    return kr_dense(b, x, kr_transpose(b, kr_squeeze(b, weights, batch), KR_PERM(1, 0)), NULL);
}

static kr_value *relayer(kr_builder *b, const kr_node *layer, kr_value *weights, kr_value *bias)
{
    b->origin = layer->origin;
    return kr_build(b, layer->op, KR_VALUES(layer->inputs[0], weights, bias), &layer->attrs);
}

/* layer(x, W, bias) + c = layer(x, W, bias + c), and likewise minus. */
static kr_value *fold_shift(kr_builder *b, const kr_node *node)
{
    const kr_node *layer = kr_layer_before(node);
    if (!layer)
        return NULL;
    kr_value *shift = kr_merge_axes(b, node->inputs[1], 0, kr_rank(node->inputs[1]));
    return relayer(b, layer, layer->inputs[1], kr_binary(b, node->op, layer->inputs[2], shift));
}

static kr_value *scale_outputs(kr_builder *b, const kr_node *layer, kr_value *factors)
{
    kr_value *weights = layer->inputs[1];
    const kr_conv_attrs *conv = &layer->attrs.conv;
    int rank = kr_rank(weights), out_axis = kr_weights_out_axis(layer);
    if (layer->op != KR_OP_CONV_TRANSPOSE || conv->groups == 1 || kr_size(factors, 0) == 1)
        return kr_mul(b, weights, kr_along_axis(b, factors, out_axis, rank));

    /* Here the groups lie along the filter's input axis. */
    int64_t inputs = kr_size(weights, conv->in_axis), outputs = kr_size(weights, out_axis);
    kr_value *grid = kr_reshape(b, factors, KR_SHAPE(conv->groups, 1, outputs));
    grid = kr_broadcast(b, grid, KR_SHAPE(conv->groups, inputs / conv->groups, outputs));
    grid = kr_move_axis(b, kr_merge_axes(b, grid, 0, 2), 0, conv->in_axis > out_axis);
    kr_shape shape = kr_shape_with(kr_shape_filled(rank, 1), conv->in_axis, inputs);
    return kr_mul(b, weights, kr_reshape(b, grid, kr_shape_with(shape, out_axis, outputs)));
}

/* layer(x, W, bias) * c = layer(x, W c, bias c), and likewise divided. */
static kr_value *fold_scale(kr_builder *b, const kr_node *node)
{
    const kr_node *layer = kr_layer_before(node);
    kr_value *factors = layer && kr_owns_weights(layer) ? kr_channel_factors(b, node) : NULL;
    if (!factors || !kr_may_scale_outputs(b, layer, factors))
        return NULL;
    kr_value *weights = scale_outputs(b, layer, factors);
    return relayer(b, layer, weights, kr_mul(b, layer->inputs[2], factors));
}

/* conv(pad(x)) = conv(x) with more padding, for zeros on the spatial axes. */
static kr_value *fold_padding(kr_builder *b, const kr_node *node)
{
    const kr_node *pad = kr_producer_if(node->inputs[0], KR_OP_PAD);
    if (!pad || pad->attrs.pad.mode != KR_PAD_CONSTANT || !kr_is_splat(b, pad->inputs[1], 0))
        return NULL;
    kr_attrs attrs = node->attrs;
    kr_window *window = &attrs.conv.window;
    kr_shape before = pad->attrs.pad.before, after = pad->attrs.pad.after;
    for (int i = 0; i < before.rank - 2; i++) {
        int axis = kr_spatial_axis(window, i);
        window->before[i] = kr_dim_add(b->dims, window->before[i], before.dims[axis]);
        window->after[i] = kr_dim_add(b->dims, window->after[i], after.dims[axis]);
        before.dims[axis] = after.dims[axis] = 0;
    }
    if (!kr_shape_is_all(before, 0) || !kr_shape_is_all(after, 0))
        return NULL;
    return kr_build(b, KR_OP_CONV, KR_VALUES(pad->inputs[0], node->inputs[1], node->inputs[2]),
                    &attrs);
}

/* dense(reshape(x)) = reshape(dense(x)) if the last axis stays. Exporters flatten for Gemm and
 * unflatten after it, and those reshapes then cancel. */
static kr_value *sink_reshape(kr_builder *b, const kr_node *node)
{
    const kr_node *reshape = kr_producer_if(node->inputs[0], KR_OP_RESHAPE);
    kr_value *x = reshape ? reshape->inputs[0] : NULL;
    if (!x || kr_rank(x) < 2 || kr_size(x, -1) != kr_size(reshape->outputs, -1) ||
        node->outputs->use_count > 1 || node->outputs->uses->user->op != KR_OP_RESHAPE)
        return NULL;
    return kr_reshape(b, kr_reapply(b, node, x), node->outputs->shape);
}

const kr_rule kr_linear_rules[] = {
    KR_RULE(KR_OP_DENSE, sink_reshape), KR_RULE(KR_OP_MATMUL, matmul_as_dense),
    KR_RULE(KR_OP_ADD, fold_shift),     KR_RULE(KR_OP_SUB, fold_shift),
    KR_RULE(KR_OP_MUL, fold_scale),     KR_RULE(KR_OP_DIV, fold_scale),
    KR_RULE(KR_OP_CONV, fold_padding),  {0},
};
