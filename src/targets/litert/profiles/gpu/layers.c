/* Products, and the ops that work along the channels, as the delegate reads them rightly. */
#include "passes/legalize/windows.h"
#include "targets/litert/profiles/gpu/gpu.h"

/* The hybrid FULLY_CONNECTED is of a version that the delegate does not know, but the hybrid
 * CONV_2D is not. With an image for each row, the two round alike. */
static kr_value *convolve_hybrid_rows(kr_builder *b, const kr_node *node)
{
    if (node->arithmetic != KR_HYBRID)
        return NULL;
    kr_values inputs = kr_copy_inputs(b->arena, node);
    kr_dim width = kr_size(node->inputs[1], 1);
    for (int i = 0; i < 2; i++) {
        kr_dim rows = kr_static_count(node->inputs[i]->shape) / width;
        inputs.items[i] = kr_gpu_reshape(b, node->inputs[i], KR_SHAPE(rows, 1, 1, width));
    }
    kr_attrs attrs = {.conv = {kr_unit_window(), .groups = 1, .out_axis = 0, .in_axis = 3}};
    attrs.window.channels_last = true;
    return kr_reshape(b, kr_gpu_build_like(b, node, KR_OP_CONV, inputs, &attrs),
                      node->outputs->shape);
}

/* A vector lies along the batch, and has only one channel. */
static kr_value *lay_vector_along_channels(kr_builder *b, const kr_node *node)
{
    bool is_prelu = node->op == KR_OP_PRELU;
    if (kr_rank(node->outputs) != 1 || (is_prelu && kr_splat_of(b, node->inputs[1], &(double){0})))
        return NULL;
    kr_values inputs = kr_copy_inputs(b->arena, node);
    for (int i = 0; i <= is_prelu; i++)
        inputs.items[i] =
            kr_gpu_reshape(b, inputs.items[i], KR_SHAPE(1, kr_size(inputs.items[i], 0)));
    return kr_gpu_replace(b, node, inputs, &(kr_attrs){.axis = node->op == KR_OP_SOFTMAX});
}

/* PRELU's slopes must vary along the channels. */
static kr_value *move_slopes_to_channels(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0], *slopes = node->inputs[1];
    kr_axes varying = kr_axes_between(0, kr_rank(x)) & ~kr_unit_axes(slopes->shape);
    if (!varying || kr_size(slopes, -1) != 1 || kr_splat_of(b, slopes, &(double){0}))
        return NULL;
    kr_shape around = kr_gpu_around(x->shape, __builtin_ctz(varying));
    x = kr_gpu_transpose(b, kr_gpu_reshape(b, x, around));
    slopes = kr_gpu_reshape(b, slopes, KR_SHAPE(1, 1, around.dims[1]));
    x = kr_gpu_transpose(b, kr_gpu_build_like(b, node, node->op, KR_VALUES(x, slopes), NULL));
    return kr_gpu_reshape(b, x, node->outputs->shape);
}

/* BATCH_MATMUL ignores adj_x and adj_y, and takes a lone matrix's rows for a batch. */
static kr_value *multiply_plain_batches(kr_builder *b, const kr_node *node)
{
    bool is_turned[] = {node->attrs.matmul.transpose_lhs, node->attrs.matmul.transpose_rhs};
    kr_values inputs = kr_copy_inputs(b->arena, node);
    for (int i = 0; i < 2; i++) {
        kr_value *x =
            kr_rank(node->outputs) == 2 ? kr_gpu_lift(b, inputs.items[i]) : inputs.items[i];
        inputs.items[i] = is_turned[i] ? kr_gpu_transpose(b, x) : x;
    }
    return kr_gpu_replace(b, node, inputs, &(kr_attrs){0});
}

/* BATCH_MATMUL broadcasts no batch. A constant is repeated only once it is computed. */
static kr_value *repeat_matmul_batches(kr_builder *b, const kr_node *node)
{
    kr_values inputs = kr_copy_inputs(b->arena, node);
    for (int i = 0; i < 2; i++) {
        kr_shape shape = inputs.items[i]->shape;
        for (int axis = 0; axis < shape.rank - 2 && !kr_constant_of(inputs.items[i]); axis++)
            shape.dims[axis] = kr_size(node->outputs, axis);
        inputs.items[i] = kr_gpu_broadcast(b, inputs.items[i], shape);
    }
    return kr_gpu_replace(b, node, inputs, &node->attrs);
}

/* TRANSPOSE_CONV works out SAME as for a plain convolution of the input. Where that puts the result
 * elsewhere, the whole of it is computed and then cut. */
static kr_value *crop_transposed_convolution(kr_builder *b, const kr_node *node)
{
    if (kr_classify_padding(b->dims, node) != KR_PADDING_SAME)
        return NULL;
    const kr_window *w = &node->attrs.window;
    kr_attrs whole = node->attrs;
    kr_attrs crop = {.slice = {kr_shape_filled(KR_GPU_RANK, 0), node->outputs->shape,
                               kr_shape_filled(KR_GPU_RANK, 1)}};
    bool is_misplaced = false;
    for (int i = 0; i < 2; i++) {
        kr_dim last = kr_size(node->inputs[0], 1 + i) - 1;
        is_misplaced |= kr_max64(w->size[i] - last % w->stride[i] - 1, 0) / 2 != w->before[i];
        crop.slice.start.dims[1 + i] = w->before[i];
        whole.window.before[i] = whole.window.after[i] = 0;
    }
    if (!is_misplaced)
        return NULL;
    kr_value *result = kr_gpu_build_like(b, node, node->op, kr_copy_inputs(b->arena, node), &whole);
    return kr_gpu_move(b, KR_OP_SLICE, result, crop);
}

const kr_rule kr_gpu_layer_rules[] = {
    KR_RULE(KR_OP_DENSE, convolve_hybrid_rows),
    KR_RULE(KR_OP_DENSE, lay_vector_along_channels),
    KR_RULE(KR_OP_SOFTMAX, lay_vector_along_channels),
    KR_RULE(KR_OP_PRELU, lay_vector_along_channels),
    KR_RULE(KR_OP_PRELU, move_slopes_to_channels),
    KR_RULE(KR_OP_MATMUL, multiply_plain_batches),
    KR_RULE(KR_OP_MATMUL, repeat_matmul_batches),
    KR_RULE(KR_OP_CONV_TRANSPOSE, crop_transposed_convolution),
    {0},
};
