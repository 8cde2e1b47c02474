/* Matrix products, convolution and pooling. */
#include <inttypes.h>

#include "targets/stablehlo/emitter.h"

/* Without it, accelerators multiply float32 with fewer digits. */
#define FULL_PRECISION                                                                             \
    "precision_config = [#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]"

static kr_hlo_value with_batch(kr_hlo_emitter *e, kr_hlo_value x, kr_shape batch)
{
    kr_shape matrix = kr_shape_between(x.shape, batch.rank, batch.rank + 2);
    return kr_hlo_broadcast(e, x, kr_shape_join(e->module->ctx, batch, matrix));
}

kr_hlo_value kr_hlo_emit_matmul(kr_hlo_emitter *e)
{
    const kr_node *node = e->node;
    kr_hlo_value lhs = kr_hlo_input(e, 0), rhs = kr_hlo_input(e, 1);
    int rows = lhs.shape.rank - 2;
    kr_axes batch = 0;
    if (kr_shape_is_all(kr_shape_between(rhs.shape, 0, rows), 1)) { /* one matrix serves all */
        rhs = kr_hlo_reshape(e, rhs, kr_shape_between(rhs.shape, rows, rows + 2));
    } else {
        batch = kr_axes_between(0, rows);
        lhs = with_batch(e, lhs, kr_shape_between(node->outputs->shape, 0, rows));
        rhs = with_batch(e, rhs, kr_shape_between(node->outputs->shape, 0, rows));
    }
    const char *attributes = kr_format(
        e->arena,
        "dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [%s], "
        "rhs_batching_dimensions = [%s], lhs_contracting_dimensions = [%d], "
        "rhs_contracting_dimensions = [%d]>, " FULL_PRECISION,
        kr_hlo_axes(e, batch), kr_hlo_axes(e, batch), rows + !node->attrs.matmul.transpose_lhs,
        rhs.shape.rank - 2 + node->attrs.matmul.transpose_rhs);
    return kr_hlo_op(e, "dot_general", KR_HLO_LIST(lhs, rhs), lhs.dtype, node->outputs->shape,
                     attributes);
}

static const char *padding(kr_hlo_emitter *e, kr_shape before, kr_shape after)
{
    kr_text text = {e->arena};
    for (int i = 0; i < before.rank; i++)
        kr_text_append(&text, "%s[%" PRId64 ", %" PRId64 "]", i ? ", " : "", before.dims[i],
                       after.dims[i]);
    return kr_format(e->arena, "padding = dense<[%s]> : tensor<%dx2xi64>", kr_text_string(&text),
                     before.rank);
}

/* For example [b, f, 0, 1]: two axes have letters, and the others are the spatial ones. */
static const char *layout(kr_hlo_emitter *e, int rank, const char *letters, int first, int second)
{
    kr_text text = {e->arena};
    for (int axis = 0, spatial = 0; axis < rank; axis++) {
        int label = axis == first ? letters[0] : axis == second ? letters[1] : '0' + spatial++;
        kr_text_append(&text, "%s%c", axis ? ", " : "[", label);
    }
    kr_text_append(&text, "]");
    return kr_text_string(&text);
}

static kr_shape spatial_list(const int64_t *numbers, int rank)
{
    kr_shape list = {rank - 2};
    for (int i = 0; i < list.rank; i++)
        list.dims[i] = numbers[i];
    return list;
}

/* A transposed convolution is a plain one, with the filter reversed, over dilated data. */
kr_hlo_value kr_hlo_emit_conv(kr_hlo_emitter *e)
{
    const kr_node *node = e->node;
    const kr_conv_attrs *conv = &node->attrs.conv;
    const kr_window *window = &conv->window;
    kr_hlo_value x = kr_hlo_input(e, 0), filter = kr_hlo_input(e, 1);
    int rank = x.shape.rank, channels = kr_channel_axis(window, rank);
    kr_shape before = spatial_list(window->before, rank), after = spatial_list(window->after, rank);
    bool is_transposed = node->op == KR_OP_CONV_TRANSPOSE;
    if (is_transposed) {
        kr_axes features = KR_AXIS(conv->out_axis) | KR_AXIS(conv->in_axis);
        filter = kr_hlo_reverse(e, filter, kr_axes_between(0, rank) & ~features);
        for (int i = 0; i < rank - 2; i++) {
            int64_t reach = kr_window_span(e->module->ctx, window, i) - 1;
            before.dims[i] = reach - before.dims[i];
            after.dims[i] = reach - after.dims[i];
        }
    }
    const char *data = layout(e, rank, "bf", 0, channels);
    const char *attributes = kr_format(
        e->arena,
        "dimension_numbers = #stablehlo.conv<%sx%s->%s>, %s = %s, rhs_dilation = %s, %s, "
        "feature_group_count = %" PRId64 " : i64, batch_group_count = 1 : i64, " FULL_PRECISION,
        data, layout(e, rank, "oi", conv->out_axis, conv->in_axis), data,
        is_transposed ? "lhs_dilation" : "window_strides",
        kr_hlo_array(e, spatial_list(window->stride, rank)),
        kr_hlo_array(e, spatial_list(window->dilation, rank)), padding(e, before, after),
        conv->groups);
    kr_hlo_value y = kr_hlo_op(e, "convolution", KR_HLO_LIST(x, filter), x.dtype,
                               node->outputs->shape, attributes);
    if (kr_is_splat(&(kr_builder){e->module->ctx, e->arena, e->module->dims}, node->inputs[2], 0))
        return y;
    kr_hlo_value bias = kr_hlo_spread(e, kr_hlo_input(e, 2), y.shape, KR_AXIS(channels));
    return kr_hlo_binary(e, "add", y, bias);
}

/* An entry for every axis, of which those for the batch and the channels are `neutral`. */
static kr_shape full_list(const kr_node *pool, const int64_t *numbers, int64_t neutral)
{
    kr_shape list = kr_shape_filled(kr_rank(pool->outputs), neutral);
    for (int i = 0; i < list.rank - 2; i++)
        list.dims[kr_spatial_axis(&pool->attrs.window, i)] = numbers[i];
    return list;
}

static kr_hlo_value reduce_window(kr_hlo_emitter *e, kr_hlo_value x, kr_shape shape,
                                  kr_scatter_mode mode)
{
    const kr_node *pool = e->node;
    const kr_window *window = &pool->attrs.window;
    const char *attributes = kr_format(
        e->arena, "window_dimensions = %s, window_strides = %s, window_dilations = %s, %s",
        kr_hlo_array(e, full_list(pool, window->size, 1)),
        kr_hlo_array(e, full_list(pool, window->stride, 1)),
        kr_hlo_array(e, full_list(pool, window->dilation, 1)),
        padding(e, full_list(pool, window->before, 0), full_list(pool, window->after, 0)));
    kr_hlo_value identity = kr_hlo_scalar(e, x.dtype, kr_scatter_identity(mode, x.dtype));
    return kr_hlo_combining_op(e, "reduce_window", KR_HLO_LIST(x, identity), shape, attributes,
                               mode);
}

/* How many of the taps lie within the data, at each step along one spatial axis. */
static kr_hlo_value taps_within(kr_hlo_emitter *e, int spatial)
{
    const kr_window *w = &e->node->attrs.window;
    const kr_value *y = e->node->outputs;
    int axis = kr_spatial_axis(w, spatial);
    int64_t steps = kr_size(y, axis), extent = kr_size(e->node->inputs[0], axis);
    int64_t *counts = KR_NEW(e->arena, int64_t, steps);
    for (int64_t step = 0; step < steps; step++) {
        int64_t start = step * w->stride[spatial] - w->before[spatial];
        int64_t first = kr_max64(-kr_floor_div64(start, w->dilation[spatial]), 0);
        int64_t last = kr_floor_div64(extent - 1 - start, w->dilation[spatial]);
        counts[step] = kr_max64(kr_min64(last + 1, w->size[spatial]) - first, 0);
    }
    kr_shape shape = kr_shape_with(kr_shape_filled(kr_rank(y), 1), axis, steps);
    const kr_constant *list = kr_constant_view(e->arena, KR_I64, shape, counts, NULL);
    return kr_hlo_constant(e, kr_constant_cast(e->arena, list, y->dtype));
}

kr_hlo_value kr_hlo_emit_pool(kr_hlo_emitter *e)
{
    const kr_window *window = &e->node->attrs.window;
    kr_hlo_value x = kr_hlo_input(e, 0);
    if (e->node->op == KR_OP_MAX_POOL)
        return reduce_window(e, x, e->node->outputs->shape, KR_SCATTER_MAX);

    kr_hlo_value sums = reduce_window(e, x, e->node->outputs->shape, KR_SCATTER_ADD);
    double unpadded_taps = 1;
    for (int i = 0; i < x.shape.rank - 2; i++) {
        if (window->before[i] || window->after[i])
            sums = kr_hlo_binary(e, "divide", sums, taps_within(e, i));
        else
            unpadded_taps *= (double)window->size[i];
    }
    if (unpadded_taps == 1)
        return sums;
    return kr_hlo_binary(e, "divide", sums, kr_hlo_scalar(e, x.dtype, unpadded_taps));
}
