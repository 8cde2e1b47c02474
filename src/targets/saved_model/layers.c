/* Dense layers, convolutions and pools. */
#include "passes/legalize/windows.h"
#include "targets/saved_model/translation.h"

/* TensorFlow fuses a BiasAdd into the convolution before it, with a kernel that lacks groups. It
 * swaps a computed bias for a constant that is added next, even one of another size. */
static int add_bias(kr_tf_graph *g, int product, bool may_fuse)
{
    if (kr_is_splat(&g->model->builder, g->node->inputs[2], 0))
        return product;
    return kr_tf_add(g,
                     may_fuse && kr_constant_of(g->node->inputs[2]) ? KR_TF_BiasAdd : KR_TF_AddV2,
                     KR_TF_LIST(product, kr_tf_operand(g, 2)), KR_F32, kr_tf_at(g, product).shape);
}

static int emit_dense(kr_tf_graph *g, kr_tf_op op)
{
    kr_shape shape = g->node->outputs->shape;
    const kr_value *weights = g->node->inputs[1];
    int input = kr_tf_operand(g, 0);
    if (shape.rank > 2 &&
        (!kr_shape_is_static(weights->shape) || kr_shape_is_empty(weights->shape))) {
        int product =
            kr_tf_like_result(g, KR_TF_BatchMatMulV2, KR_TF_LIST(input, kr_tf_operand(g, 1)));
        kr_tf_set_bool(g, "adj_y", true);
        return add_bias(g, product, false);
    }
    kr_dim rows =
        kr_shape_count(g->model->builder.dims, kr_shape_between(shape, 0, shape.rank - 1));
    int x = kr_tf_reshape(g, input, KR_SHAPE(rows, kr_size(weights, 1)));
    int product = kr_tf_add(g, op, KR_TF_LIST(x, kr_tf_operand(g, 1)), KR_F32,
                            KR_SHAPE(rows, kr_size(weights, 0)));
    kr_tf_set_bool(g, "transpose_b", true);
    int sum = add_bias(g, product, true);
    return shape.rank == 2 ? sum : kr_tf_reshape_by(g, sum, shape, input);
}

/* An entry for each axis, with 1 for the batch and the channels. */
static void set_spatial(kr_tf_graph *g, const char *key, const int64_t *spatial)
{
    kr_shape list = kr_shape_filled(kr_rank(g->node->outputs), 1);
    for (int axis = 1; axis < list.rank - 1; axis++)
        list.dims[axis] = spatial[axis - 1];
    kr_tf_set_ints(g, key, list);
}

static int slide(kr_tf_graph *g, kr_tf_op op, kr_tf_tensors inputs)
{
    int result = kr_tf_like_result(g, op, inputs);
    bool is_same = kr_classify_padding(g->model->builder.dims, g->node) == KR_PADDING_SAME;
    kr_tf_set_string(g, "padding", is_same ? "SAME" : "VALID");
    set_spatial(g, "strides", g->node->attrs.window.stride);
    return result;
}

/* The CPU's kernel has no dilations, and one stride for both axes. */
static bool has_depthwise_kernel(const kr_node *node)
{
    const kr_window *w = &node->attrs.window;
    return kr_is_depthwise(node) && w->dilation[0] == 1 && w->dilation[1] == 1 &&
           w->stride[0] == w->stride[1];
}

static int emit_depthwise(kr_tf_graph *g)
{
    const kr_value *filter = g->node->inputs[1];
    int64_t groups = g->node->attrs.conv.groups;
    kr_shape shape = KR_SHAPE(kr_size(filter, 0), kr_size(filter, 1), groups,
                              kr_dim_floor_div(g->model->builder.dims, kr_size(filter, 3), groups));
    const kr_constant *weights = kr_constant_of(filter);
    int by_group = weights ? kr_tf_constant(g, kr_constant_reshape(g->arena, weights, shape))
                           : kr_tf_reshape(g, kr_tf_operand(g, 1), shape);
    int product = slide(g, KR_TF_DepthwiseConv2dNative, KR_TF_LIST(kr_tf_operand(g, 0), by_group));
    return add_bias(g, product, true);
}

static int emit_conv(kr_tf_graph *g, kr_tf_op op)
{
    const kr_conv_attrs *conv = &g->node->attrs.conv;
    if (has_depthwise_kernel(g->node))
        return emit_depthwise(g);
    int x = kr_tf_operand(g, 0), filter = kr_tf_operand(g, 1);
    int product =
        slide(g, kr_rank(g->node->outputs) == 4 ? op : KR_TF_Conv3D, KR_TF_LIST(x, filter));
    set_spatial(g, "dilations", conv->window.dilation);
    return add_bias(g, product, conv->groups == 1);
}

/* With SAME or VALID padding, a spatial size is the data's times the stride, plus a constant. */
static int spread_size(kr_tf_graph *g, int x, int axis)
{
    kr_dims *dims = g->model->builder.dims;
    kr_dim size = kr_size(g->node->outputs, axis);
    if (kr_is_static(size))
        return kr_tf_size(g, size);
    int64_t stride = g->node->attrs.window.stride[axis - 1];
    kr_dim rest =
        kr_dim_sub(dims, size, kr_dim_mul(dims, kr_size(g->node->inputs[0], axis), stride));
    int steps = kr_tf_axis_size(g, x, axis);
    int spread =
        kr_tf_add(g, KR_TF_Mul, KR_TF_LIST(steps, kr_tf_size(g, stride)), KR_I32, KR_SCALAR);
    return kr_tf_add(g, KR_TF_AddV2, KR_TF_LIST(spread, kr_tf_size(g, rest)), KR_I32, KR_SCALAR);
}

static int spread_shape(kr_tf_graph *g, int x, int filter)
{
    if (kr_shape_is_static(g->node->outputs->shape))
        return kr_tf_size_list(g, g->node->outputs->shape);
    int batch = kr_tf_axis_size(g, x, 0), height = spread_size(g, x, 1),
        width = spread_size(g, x, 2);
    return kr_tf_pack(g, KR_TF_LIST(batch, height, width, kr_tf_axis_size(g, filter, 2)));
}

static int emit_conv_transpose(kr_tf_graph *g, kr_tf_op op)
{
    int x = kr_tf_operand(g, 0), filter = kr_tf_operand(g, 1), shape = spread_shape(g, x, filter);
    int product = slide(g, op, KR_TF_LIST(shape, filter, x));
    kr_tf_set_type(g, "T", KR_F32);
    return add_bias(g, product, true);
}

static int emit_pool(kr_tf_graph *g, kr_tf_op op)
{
    int pooled = slide(g, op, kr_tf_operands(g));
    set_spatial(g, "ksize", g->node->attrs.window.size);
    return pooled;
}

const kr_tf_translation kr_tf_layers[KR_OP_COUNT] = {
    [KR_OP_DENSE] = {emit_dense, KR_TF_MatMul},
    [KR_OP_CONV] = {emit_conv, KR_TF_Conv2D},
    [KR_OP_CONV_TRANSPOSE] = {emit_conv_transpose, KR_TF_Conv2DBackpropInput},
    [KR_OP_MAX_POOL] = {emit_pool, KR_TF_MaxPool},
    [KR_OP_AVERAGE_POOL] = {emit_pool, KR_TF_AvgPool},
};
