/* Dense layers, convolutions and pools. */
#include "passes/legalize/windows.h"
#include "targets/saved_model/translate/translate.h"

/* TensorFlow (seen in 2.22) fuses a BiasAdd into the convolution before it, with a kernel that
 * lacks groups. If the bias is computed, Grappler swaps it for a constant that is added next, even
 * one of another size. Neither happens to an AddV2. */
static kr_out_tensor *add_bias(kr_emitter *e, kr_out_tensor *product, bool may_fuse)
{
    const kr_value *bias = e->node->inputs[2];
    if (kr_is_splat(e->builder, bias, 0))
        return product;
    return kr_emit(e, may_fuse && kr_constant_of(bias) ? "BiasAdd" : "AddV2",
                   KR_TENSORS(product, kr_operand(e, 2)), KR_F32, product->shape);
}

static kr_out_tensor *translate_dense(kr_emitter *e, const kr_node *node)
{
    kr_shape shape = node->outputs->shape;
    kr_out_tensor *input = kr_operand(e, 0), *weights = kr_operand(e, 1);
    if (shape.rank > 2 &&
        (!kr_shape_is_static(weights->shape) || kr_shape_is_empty(weights->shape))) {
        kr_out_tensor *product = kr_emit_like(e, "BatchMatMulV2", KR_TENSORS(input, weights));
        kr_set_bool(e, "adj_y", true);
        return add_bias(e, product, false);
    }
    kr_dim rows = kr_shape_count(e->builder->dims, kr_shape_between(shape, 0, shape.rank - 1));
    kr_out_tensor *x = kr_tf_reshape(e, input, KR_SHAPE(rows, weights->shape.dims[1]));
    x = kr_emit(e, "MatMul", KR_TENSORS(x, weights), KR_F32,
                KR_SHAPE(rows, weights->shape.dims[0]));
    kr_set_bool(e, "transpose_b", true);
    x = add_bias(e, x, true);
    return shape.rank == 2 ? x : kr_tf_reshape_by(e, x, shape, input);
}

/* An entry for each axis, with 1 for the batch and the channels. */
static void set_spatial(kr_emitter *e, const char *name, const int64_t *spatial)
{
    kr_shape list = kr_shape_filled(kr_rank(e->node->outputs), 1);
    for (int axis = 1; axis < list.rank - 1; axis++)
        list.dims[axis] = spatial[axis - 1];
    kr_set_ints(e, name, list.dims, list.rank);
}

static kr_out_tensor *slide(kr_emitter *e, const char *type, kr_out_tensors inputs)
{
    kr_out_tensor *y = kr_define_results(e, kr_new_op(e, type, inputs));
    bool is_same = kr_classify_padding(e->builder->dims, e->node) == KR_PADDING_SAME;
    kr_set_text(e, "padding", is_same ? "SAME" : "VALID");
    set_spatial(e, "strides", e->node->attrs.window.stride);
    return y;
}

/* The CPU's kernel has no dilations, and one stride for both axes. */
static bool has_depthwise_kernel(const kr_node *node)
{
    const kr_window *w = &node->attrs.window;
    return kr_is_depthwise(node) && w->dilation[0] == 1 && w->dilation[1] == 1 &&
           w->stride[0] == w->stride[1];
}

static kr_out_tensor *translate_conv(kr_emitter *e, const kr_node *node)
{
    const kr_conv_attrs *conv = &node->attrs.conv;
    kr_out_tensor *x = kr_operand(e, 0), *filter = kr_operand(e, 1);
    if (has_depthwise_kernel(node)) {
        const kr_dim *size = filter->shape.dims;
        kr_dim multiplier = kr_dim_floor_div(e->builder->dims, size[3], conv->groups);
        filter = kr_tf_reshape(e, filter, KR_SHAPE(size[0], size[1], conv->groups, multiplier));
        return add_bias(e, slide(e, "DepthwiseConv2dNative", KR_TENSORS(x, filter)), true);
    }
    x = slide(e, x->shape.rank == 4 ? "Conv2D" : "Conv3D", KR_TENSORS(x, filter));
    set_spatial(e, "dilations", conv->window.dilation);
    return add_bias(e, x, conv->groups == 1);
}

/* With SAME or VALID padding, a spatial size is the data's times the stride, plus a constant. */
static kr_out_tensor *translate_conv_transpose(kr_emitter *e, const kr_node *node)
{
    kr_shape shape = node->outputs->shape;
    kr_out_tensor *x = kr_operand(e, 0), *filter = kr_operand(e, 1);
    kr_tf_read_sizes(e, shape, x);
    kr_tf_read_sizes(e, shape, filter);
    for (int axis = 1; axis < 3; axis++)
        kr_tf_derive_size(e, shape.dims[axis], x, axis, node->attrs.window.stride[axis - 1]);
    x = slide(e, "Conv2DBackpropInput", KR_TENSORS(kr_emit_size_list(e, shape), filter, x));
    return add_bias(e, x, true);
}

static kr_out_tensor *translate_pool(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *y = slide(e, e->row->type, kr_operands(e));
    set_spatial(e, "ksize", node->attrs.window.size);
    return y;
}

const kr_translation kr_tf_layers[KR_OP_COUNT] = {
    [KR_OP_DENSE] = {.translate = translate_dense},
    [KR_OP_CONV] = {.translate = translate_conv},
    [KR_OP_CONV_TRANSPOSE] = {.translate = translate_conv_transpose},
    [KR_OP_MAX_POOL] = {"MaxPool", translate_pool},
    [KR_OP_AVERAGE_POOL] = {"AvgPool", translate_pool},
};
