#include "formulas/images.h"
#include "import/onnx/ops/layers.h"
#include "import/onnx/ops/window.h"

static bool is_same(kr_onnx_node *node)
{
    kr_auto_pad mode = kr_onnx_auto_pad(node);
    return mode == KR_SAME_UPPER || mode == KR_SAME_LOWER;
}

static bool rounds_down(kr_onnx_node *node)
{
    return !kr_onnx_int(node, "ceil_mode", 0) && !is_same(node);
}

/* What is left of a padded axis after its first window. */
static kr_dim room_along(kr_builder *b, const kr_window *window, int spatial, kr_dim size)
{
    int64_t padding = window->before[spatial] + window->after[spatial];
    return kr_dim_add(b->dims, size, padding - kr_window_span(b->ctx, window, spatial));
}

/* ONNX Runtime rounds the number of steps toward 0. So it pools what there is of a first window
 * that lacks less than a stride, and gives nothing for one that lacks less than two. */
static bool may_be_short(kr_builder *b, const kr_window *window, int spatial, kr_dim size)
{
    kr_range room = kr_dim_range(b->dims, room_along(b, window, spatial, size));
    return window->stride[spatial] > 1 && room.low < 0 && room.high > -2 * window->stride[spatial];
}

/* Under ceil_mode the last window may overhang the padding, so long as it starts before it. A
 * partial first window is had in the same way. */
static kr_window with_overhang(kr_builder *b, kr_onnx_node *node, const kr_value *x,
                               kr_window window)
{
    bool rounds_up = kr_onnx_int(node, "ceil_mode", 0);
    for (int i = 0; i < KR_MAX_SPATIAL && i + 2 < kr_rank(x) && !is_same(node); i++) {
        kr_dim size = kr_size(x, i + 2);
        if (!rounds_up && !may_be_short(b, &window, i, size))
            continue;
        int64_t span = kr_window_span(b->ctx, &window, i), stride = window.stride[i];
        int64_t after = window.after[i] + stride - 1;
        if (rounds_up || !kr_dim_may_be_zero(b->dims, size))
            after = kr_min64(after, span - 1);
        if (kr_is_static(size)) /* No more than the last window reaches. */
            after -= kr_dim_mod(b->dims, size + window.before[i] + after - span, stride);
        window.after[i] = kr_max64(after, window.after[i]);
    }
    return window;
}

/* Without ceil_mode, only a first window may overhang. */
static kr_value *drop_overhang(kr_builder *b, kr_onnx_node *node, const kr_value *x,
                               const kr_window *window, kr_value *y)
{
    if (!rounds_down(node))
        return y;
    kr_shape shape = y->shape;
    for (int i = 0; i < KR_MAX_SPATIAL && i + 2 < shape.rank; i++) {
        if (!may_be_short(b, window, i, kr_size(x, i + 2)))
            continue;
        kr_dim room = room_along(b, window, i, kr_size(x, i + 2));
        kr_dim steps = kr_dim_add(b->dims, kr_dim_floor_div(b->dims, room, window->stride[i]), 1);
        steps = kr_dim_max(b->dims, steps, 1);
        bool has_window = !kr_dim_may_be_zero(b->dims, shape.dims[i + 2]);
        shape.dims[i + 2] = has_window ? steps : kr_dim_min(b->dims, steps, shape.dims[i + 2]);
    }
    return kr_slice(b, y, kr_shape_filled(shape.rank, 0), shape, kr_shape_filled(shape.rank, 1));
}

/* ONNX Runtime pools an image that lacks pixels only if the batch is empty too. */
static kr_window read_window(kr_builder *b, kr_onnx_node *node, kr_value **x)
{
    for (int axis = 2; axis < kr_rank(*x) && !kr_dim_may_be_zero(b->dims, kr_size(*x, 0)); axis++)
        kr_dim_assume_positive(b->dims, kr_size(*x, axis));
    return kr_onnx_window(b, node, x, NULL);
}

/* Before opset 19, what a short first window lacks counts as padding. */
static kr_value *count_missing(kr_builder *b, const kr_value *x, const kr_window *window,
                               kr_value *y)
{
    kr_dim present = 1;
    double all = 1;
    for (int i = 0; i < KR_MAX_SPATIAL && i + 2 < kr_rank(x); i++) {
        if (!may_be_short(b, window, i, kr_size(x, i + 2)))
            continue;
        kr_dim lack = kr_dim_min(b->dims, room_along(b, window, i, kr_size(x, i + 2)), 0);
        present = kr_dim_mul(b->dims, present, kr_dim_add(b->dims, window->size[i], lack));
        all *= (double)window->size[i];
    }
    return all == 1 ? y : kr_mul(b, y, kr_scale(b, kr_dim_scalar(b, y->dtype, present), 1 / all));
}

kr_value *kr_onnx_average_pool(kr_builder *b, kr_onnx_node *node, kr_value *x)
{
    kr_window window = read_window(b, node, &x);
    bool counts_padding = kr_onnx_int(node, "count_include_pad", 0);
    kr_value *y = kr_average_with_zeros(b, x, with_overhang(b, node, x, window),
                                        counts_padding ? window : kr_unit_window());
    y = drop_overhang(b, node, x, &window, y);
    return counts_padding && rounds_down(node) && kr_onnx_opset(node) < 19
               ? count_missing(b, x, &window, y)
               : y;
}

static void import_average_pool(kr_builder *b, kr_onnx_node *node)
{
    kr_onnx_set_output(node, 0, kr_onnx_average_pool(b, node, kr_onnx_input(node, 0)));
}

static void import_max_pool(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    kr_window written = read_window(b, node, &x), window = with_overhang(b, node, x, written);
    bool column_major = kr_onnx_int(node, "storage_order", 0);
    kr_value *y = kr_pool(b, KR_OP_MAX_POOL, x, window);
    kr_onnx_set_output(node, 0, drop_overhang(b, node, x, &written, y));
    if (!kr_onnx_wants_output(node, 1))
        return;

    const kr_value *input = kr_onnx_input(node, 0);
    kr_shape plane = kr_shape_between(input->shape, 2, kr_rank(x));
    kr_value *places = kr_with_rank(b, kr_numbered(b, plane), kr_rank(x));
    kr_onnx_window(b, node, &places, NULL); /* crops them like x */
    places = kr_max_pool_indices(b, x, window, places, plane, column_major);
    kr_onnx_set_output(node, 1, drop_overhang(b, node, x, &written, places));
}

static kr_shape unpooled_shape(kr_builder *b, const kr_window *window, kr_shape shape)
{
    for (int i = 0; i < KR_MAX_SPATIAL && i + 2 < shape.rank; i++) {
        int64_t stride = window->stride[i], padding = window->before[i] + window->after[i];
        int64_t excess = kr_window_span(b->ctx, window, i) - stride - padding;
        shape.dims[i + 2] =
            kr_dim_add(b->dims, kr_dim_mul(b->dims, shape.dims[i + 2], stride), excess);
    }
    return shape;
}

/* The indices count through the whole result, whether or not its shape is given. */
static void import_max_unpool(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0), *sizes = kr_onnx_optional_input(node, 2);
    kr_window window = kr_onnx_written_window(b, node, x, NULL);
    kr_shape shape = sizes ? kr_sizes_of(b, sizes) : unpooled_shape(b, &window, x->shape);
    x = kr_merge_axes(b, x, 0, kr_rank(x));
    kr_value *indices = kr_reshape(b, kr_onnx_input(node, 1), KR_SHAPE(kr_size(x, 0), 1));
    kr_value *zeros = kr_full(b, x->dtype, KR_SHAPE(kr_shape_count(b->dims, shape)), 0);
    kr_onnx_set_output(
        node, 0, kr_reshape(b, kr_scatter_nd(b, zeros, indices, x, KR_SCATTER_REPLACE), shape));
}

static double norm_order(kr_builder *b, kr_onnx_node *node)
{
    return kr_onnx_has(node, "p") ? (double)kr_onnx_count(b, node, "p") : 2;
}

static void import_lp_pool(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    kr_window window = read_window(b, node, &x);
    kr_value *y = kr_lp_pool(b, x, with_overhang(b, node, x, window), norm_order(b, node));
    kr_onnx_set_output(node, 0, drop_overhang(b, node, x, &window, y));
}

static void import_global_pool(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input_of_rank(b, node, 2);
    kr_onnx_set_output(node, 0,
                       kr_reduce(b, kr_onnx_variant(node), x, kr_axes_between(2, kr_rank(x))));
}

static void import_global_lp_pool(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input_of_rank(b, node, 2);
    kr_onnx_set_output(node, 0,
                       kr_lp_norm(b, x, kr_axes_between(2, kr_rank(x)), norm_order(b, node)));
}

#define WINDOW_LIMITS "more than three spatial axes, or dilation with SAME padding"

const kr_onnx_op kr_onnx_pools_ops[] = {
    {"AveragePool", import_average_pool, .limits = WINDOW_LIMITS},
    {"GlobalAveragePool", import_global_pool, KR_OP_REDUCE_MEAN},
    {"GlobalLpPool", import_global_lp_pool, .since = 2},
    {"GlobalMaxPool", import_global_pool, KR_OP_REDUCE_MAX},
    {"LpPool", import_lp_pool, .limits = WINDOW_LIMITS, .since = 2},
    {"MaxPool", import_max_pool, .limits = WINDOW_LIMITS},
    {"MaxUnpool", import_max_unpool, .limits = "more than three spatial axes"},
    {0},
};
