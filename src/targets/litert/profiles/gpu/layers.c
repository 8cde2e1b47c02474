/* Products, as the delegate reads them rightly. */
#include "targets/litert/profiles/gpu/gpu.h"

/* A vector lies along the batch, and has only one channel. */
void kr_gpu_spell_on_channels(kr_tfl_emitter *e, const kr_tfl_operator *op)
{
    int32_t *x = op->inputs.items;
    kr_shape shape = kr_gpu_shape(e, op->outputs.items[0]);
    x[0] = kr_gpu_computed(e, x[0]);
    if (shape.rank == 1) {
        x[0] = kr_gpu_reshaped(e, x[0], KR_SHAPE(1, kr_gpu_shape(e, x[0]).dims[0]));
        shape = KR_SHAPE(1, shape.dims[0]);
    }
    kr_gpu_finish(e, op, op->inputs, shape);
}

/* The hybrid FULLY_CONNECTED is of a version that the delegate does not know, but the hybrid
 * CONV_2D is not. With an image for each row, a CPU rounds the two alike. */
void kr_gpu_spell_dense(kr_tfl_emitter *e, const kr_tfl_operator *op)
{
    if (op->node->arithmetic != KR_HYBRID) {
        kr_gpu_spell_on_channels(e, op);
        return;
    }
    int32_t *x = op->inputs.items;
    kr_dim outputs = kr_gpu_shape(e, x[1]).dims[0], inputs = kr_gpu_shape(e, x[1]).dims[1];
    kr_dim rows = kr_static_count(kr_gpu_shape(e, x[0])) / inputs;
    x[0] = kr_gpu_reshaped(e, kr_gpu_computed(e, x[0]), KR_SHAPE(rows, 1, 1, inputs));
    x[1] = kr_gpu_reshaped(e, x[1], KR_SHAPE(outputs, 1, 1, inputs));
    kr_fb_table options = {{KR_FB_BYTE(KR_TFL_PADDING_VALID), KR_FB_INT(1), KR_FB_INT(1),
                            KR_FB_BYTE(kr_tfl_activation_code(op->node->activation))}};
    kr_gpu_finish(e, &(kr_tfl_operator){KR_TFL_CONV_2D, .outputs = op->outputs, &options},
                  op->inputs, KR_SHAPE(rows, 1, 1, outputs));
}

/* The delegate ignores adj_x and adj_y, broadcasts no batch, and takes a lone matrix's rows for
 * one.
 */
void kr_gpu_spell_matmul(kr_tfl_emitter *e, const kr_tfl_operator *op)
{
    bool is_turned[] = {op->node->attrs.matmul.transpose_lhs, op->node->attrs.matmul.transpose_rhs};
    kr_shape result = kr_gpu_shape(e, op->outputs.items[0]);
    result = result.rank == 2 ? kr_gpu_four(result, 1) : result;
    int32_t *x = op->inputs.items;
    for (int i = 0; i < 2; i++) {
        x[i] = kr_gpu_computed(e, x[i]);
        if (result.rank == KR_GPU_RANK)
            x[i] = kr_gpu_lifted(e, x[i]);
        if (is_turned[i])
            x[i] = kr_gpu_transposed(e, x[i]);
        kr_shape shape = kr_gpu_shape(e, x[i]);
        for (int axis = 0; axis < shape.rank - 2; axis++)
            shape.dims[axis] = result.dims[axis];
        x[i] = kr_gpu_expanded(e, x[i], shape);
    }
    kr_tfl_operator plain = *op;
    plain.options = KR_TFL_OPTIONS(KR_FB_BYTE(false), KR_FB_BYTE(false));
    kr_gpu_finish(e, &plain, op->inputs, result);
}

/* The delegate works out SAME as for a plain convolution of the input. Where that puts the result
 * elsewhere, the whole of it is computed and then cut. */
void kr_gpu_spell_conv_transpose(kr_tfl_emitter *e, const kr_tfl_operator *op)
{
    int32_t *x = op->inputs.items;
    int own = op->outputs.items[0];
    x[2] = kr_gpu_computed(e, x[2]);
    const kr_window *w = &op->node->attrs.window;
    kr_shape size = kr_gpu_shape(e, own), whole = size, start = kr_shape_filled(KR_GPU_RANK, 0);
    bool is_misplaced = false;
    for (int i = 0; i < 2 && op->options->fields[0].bits == KR_TFL_PADDING_SAME; i++) {
        kr_dim last = kr_gpu_shape(e, x[2]).dims[1 + i] - 1;
        whole.dims[1 + i] = kr_max64(last * w->stride[i] + w->size[i], size.dims[1 + i]);
        start.dims[1 + i] = w->before[i];
        is_misplaced |= kr_max64(w->size[i] - last % w->stride[i] - 1, 0) / 2 != w->before[i];
    }
    if (!is_misplaced) {
        kr_gpu_finish(e, op, op->inputs, size);
        return;
    }
    kr_fb_table options = *op->options;
    options.fields[0].bits = KR_TFL_PADDING_VALID;
    x[0] = kr_tfl_size_list(e, whole);
    int result = kr_tfl_tensor_like(e, own, whole);
    kr_tfl_add(e, op->builtin, op->inputs, KR_TFL_LIST(result), &options);
    kr_tfl_reshape(e, kr_gpu_slice(e, result, start, size), own);
}
