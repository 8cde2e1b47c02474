/* Matrix products, convolution and pooling. */
#include <inttypes.h>

#include "targets/stablehlo/translate/translate.h"

/* Without it, accelerators multiply float32 with fewer digits. */
static void set_full_precision(kr_emitter *e)
{
    kr_set_text(e, "precision_config",
                "[#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]");
}

static kr_out_tensor *with_batch(kr_emitter *e, kr_out_tensor *x, kr_shape batch)
{
    kr_shape matrix = kr_shape_between(x->shape, batch.rank, batch.rank + 2);
    return kr_hlo_broadcast(e, x, kr_shape_join(e->builder->ctx, batch, matrix));
}

static kr_out_tensor *translate_matmul(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *lhs = kr_operand(e, 0), *rhs = kr_operand(e, 1);
    int rows = lhs->shape.rank - 2;
    const char *batch = "";
    if (kr_shape_is_all(kr_shape_between(rhs->shape, 0, rows), 1)) { /* one matrix serves all */
        rhs = kr_hlo_reshape(e, rhs, kr_shape_between(rhs->shape, rows, rows + 2));
    } else {
        batch = kr_hlo_axes_text(e, kr_axes_between(0, rows));
        lhs = with_batch(e, lhs, kr_shape_between(node->outputs->shape, 0, rows));
        rhs = with_batch(e, rhs, kr_shape_between(node->outputs->shape, 0, rows));
    }
    kr_out_tensor *y = kr_emit_like(e, "dot_general", KR_TENSORS(lhs, rhs));
    kr_set_text(e, "dot_dimension_numbers",
                kr_format(e->arena,
                          "#stablehlo.dot<lhs_batching_dimensions = [%s], "
                          "rhs_batching_dimensions = [%s], lhs_contracting_dimensions = [%d], "
                          "rhs_contracting_dimensions = [%d]>",
                          batch, batch, rows + !node->attrs.matmul.transpose_lhs,
                          rhs->shape.rank - 2 + node->attrs.matmul.transpose_rhs));
    set_full_precision(e);
    return y;
}

static void set_padding(kr_emitter *e, const kr_dim *before, const kr_dim *after, int count)
{
    kr_text text = {e->arena};
    for (int i = 0; i < count; i++)
        kr_text_append(&text, "%s[%" PRId64 ", %" PRId64 "]", i ? ", " : "dense<[", before[i],
                       after[i]);
    kr_text_append(&text, "]> : tensor<%dx2xi64>", count);
    kr_set_text(e, "padding", kr_text_string(&text));
}

/* For example "b, f, 0, 1": two axes have letters, and the others are the spatial ones. */
static const char *layout(kr_emitter *e, int rank, const char *letters, int first, int second)
{
    kr_text text = {e->arena};
    for (int axis = 0, spatial = 0; axis < rank; axis++) {
        int label = axis == first ? letters[0] : axis == second ? letters[1] : '0' + spatial++;
        kr_text_append(&text, "%s%c", axis ? ", " : "", label);
    }
    return kr_text_string(&text);
}

/* A transposed convolution is a plain one, with the filter reversed, over dilated data. */
static kr_out_tensor *translate_conv(kr_emitter *e, const kr_node *node)
{
    const kr_conv_attrs *conv = &node->attrs.conv;
    const kr_window *window = &conv->window;
    kr_out_tensor *x = kr_operand(e, 0), *filter = kr_operand(e, 1);
    int rank = x->shape.rank, channels = kr_channel_axis(window, rank);
    kr_dim *before = KR_COPY(e->arena, kr_dim, window->before, rank - 2);
    kr_dim *after = KR_COPY(e->arena, kr_dim, window->after, rank - 2);
    bool is_transposed = node->op == KR_OP_CONV_TRANSPOSE;
    if (is_transposed) {
        kr_axes features = KR_AXIS(conv->out_axis) | KR_AXIS(conv->in_axis);
        filter = kr_hlo_reverse(e, filter, kr_axes_between(0, rank) & ~features);
        for (int i = 0; i < rank - 2; i++) {
            int64_t reach = kr_window_span(e->builder->ctx, window, i) - 1;
            before[i] = reach - before[i];
            after[i] = reach - after[i];
        }
    }
    kr_out_tensor *y = kr_emit_like(e, "convolution", KR_TENSORS(x, filter));
    const char *data = layout(e, rank, "bf", 0, channels);
    kr_set_text(e, "dimension_numbers",
                kr_format(e->arena, "#stablehlo.conv<[%s]x[%s]->[%s]>", data,
                          layout(e, rank, "oi", conv->out_axis, conv->in_axis), data));
    kr_set_ints(e, is_transposed ? "lhs_dilation" : "window_strides", window->stride, rank - 2);
    kr_set_ints(e, "rhs_dilation", window->dilation, rank - 2);
    set_padding(e, before, after, rank - 2);
    kr_set_int(e, "feature_group_count", conv->groups);
    kr_set_int(e, "batch_group_count", 1);
    set_full_precision(e);
    if (kr_is_splat(e->builder, node->inputs[2], 0))
        return y;
    return kr_hlo_binary(e, "add", y,
                         kr_hlo_spread(e, kr_operand(e, 2), y->shape, KR_AXIS(channels)));
}

/* An entry for every axis, of which those for the batch and the channels are `neutral`. */
static const int64_t *for_all_axes(kr_emitter *e, const int64_t *spatial, int64_t neutral)
{
    kr_shape list = kr_shape_filled(kr_rank(e->node->outputs), neutral);
    for (int i = 0; i < list.rank - 2; i++)
        list.dims[kr_spatial_axis(&e->node->attrs.window, i)] = spatial[i];
    return KR_COPY(e->arena, int64_t, list.dims, list.rank);
}

/* An average has no padding by now, so all its windows have as many taps. */
static kr_out_tensor *translate_pool(kr_emitter *e, const kr_node *node)
{
    const kr_window *window = &node->attrs.window;
    int rank = kr_rank(node->outputs);
    kr_out_tensor *y = kr_hlo_reduce(e, "reduce_window", node->outputs->shape, e->row->code);
    const int64_t *size = for_all_axes(e, window->size, 1);
    kr_set_ints(e, "window_dimensions", size, rank);
    kr_set_ints(e, "window_strides", for_all_axes(e, window->stride, 1), rank);
    kr_set_ints(e, "window_dilations", for_all_axes(e, window->dilation, 1), rank);
    set_padding(e, for_all_axes(e, window->before, 0), for_all_axes(e, window->after, 0), rank);
    if (node->op == KR_OP_MAX_POOL)
        return y;
    double taps = 1;
    for (int axis = 0; axis < rank; axis++)
        taps *= (double)size[axis];
    return taps == 1 ? y : kr_hlo_binary(e, "divide", y, kr_emit_scalar(e, y->dtype, taps));
}

const kr_translation kr_hlo_products[KR_OP_COUNT] = {
    [KR_OP_MATMUL] = {.translate = translate_matmul},
    [KR_OP_CONV] = {.translate = translate_conv},
    [KR_OP_CONV_TRANSPOSE] = {.translate = translate_conv},
    [KR_OP_MAX_POOL] = {.translate = translate_pool, .code = KR_SCATTER_MAX},
    [KR_OP_AVERAGE_POOL] = {.translate = translate_pool, .code = KR_SCATTER_ADD},
};
