#include "import/onnx/ops/layers.h"
#include "import/onnx/ops/window.h"

/* Under ceil_mode the last window may overhang the padding, so long as it starts before it. */
static kr_window with_overhang(kr_builder *b, kr_onnx_node *node, const kr_value *x,
                               kr_window window)
{
    kr_auto_pad mode = kr_onnx_auto_pad(node);
    if (!kr_onnx_int(node, "ceil_mode", 0) || mode == KR_SAME_UPPER || mode == KR_SAME_LOWER)
        return window;
    for (int i = 0; i < KR_MAX_SPATIAL && i + 2 < kr_rank(x); i++) {
        int64_t span = kr_window_span(b->ctx, &window, i), stride = window.stride[i];
        int64_t after = kr_min64(window.after[i] + stride - 1, span - 1);
        kr_dim size = kr_size(x, i + 2);
        if (kr_is_static(size)) /* No more than the last window reaches. */
            after -= kr_dim_mod(b->dims, size + window.before[i] + after - span, stride);
        window.after[i] = kr_max64(after, window.after[i]);
    }
    return window;
}

static kr_value *pad_spatially(kr_builder *b, kr_value *x, const kr_window *window, double fill)
{
    kr_shape before = kr_shape_filled(kr_rank(x), 0), after = before;
    for (int i = 0; i < kr_rank(x) - 2; i++) {
        before.dims[i + 2] = window->before[i];
        after.dims[i + 2] = window->after[i];
    }
    return kr_pad(b, x, before, after, KR_PAD_CONSTANT, kr_scalar(b, x->dtype, fill));
}

kr_value *kr_average_with_zeros(kr_builder *b, kr_value *x, kr_window window, kr_window zeros)
{
    for (int i = 0; i < kr_rank(x) - 2; i++) {
        window.before[i] = kr_dim_sub(b->dims, window.before[i], zeros.before[i]);
        window.after[i] = kr_dim_sub(b->dims, window.after[i], zeros.after[i]);
    }
    return kr_pool(b, KR_OP_AVERAGE_POOL, pad_spatially(b, x, &zeros, 0), window);
}

kr_value *kr_onnx_average_pool(kr_builder *b, kr_onnx_node *node, kr_value *x)
{
    kr_window window = kr_onnx_window(b, node, &x, NULL);
    kr_window zeros = kr_onnx_int(node, "count_include_pad", 0) ? window : kr_unit_window();
    return kr_average_with_zeros(b, x, with_overhang(b, node, x, window), zeros);
}

static void import_average_pool(kr_builder *b, kr_onnx_node *node)
{
    kr_onnx_set_output(node, 0, kr_onnx_average_pool(b, node, kr_onnx_input(node, 0)));
}

/* Replaces each spatial axis of x by two: the windows that `pooled` has, and their elements. */
static kr_value *unfold(kr_builder *b, kr_value *x, const kr_window *window, double fill,
                        kr_shape pooled)
{
    x = pad_spatially(b, x, window, fill);
    for (int i = pooled.rank - 3; i >= 0; i--) {
        kr_shape grid = KR_SHAPE(pooled.dims[i + 2], window->size[i]);
        kr_value *starts = kr_scale(b, kr_positions(b, KR_I32, grid, 0), (double)window->stride[i]);
        kr_value *taps = kr_scale(b, kr_positions(b, KR_I32, grid, 1), (double)window->dilation[i]);
        x = kr_gather(b, x, kr_add(b, starts, taps), i + 2);
    }
    return x;
}

static kr_value *numbered(kr_builder *b, kr_shape shape)
{
    return kr_reshape(b, kr_iota(b, kr_shape_count(b->dims, shape)), shape);
}

/* For each window, the least of the `places` at which x has its maximum y. */
static kr_value *locate_maxima(kr_builder *b, kr_value *x, const kr_window *window, kr_value *y,
                               kr_value *places)
{
    kr_shape pooled = y->shape;
    places = unfold(b, places, window, INT32_MAX, pooled);
    kr_value *elements = unfold(b, x, window, 0, pooled);
    kr_axes taps = 0;
    for (int axis = 3; axis < kr_rank(elements); axis += 2) {
        y = kr_unsqueeze(b, y, axis);
        taps |= KR_AXIS(axis);
    }
    kr_value *beaten = kr_binary(b, KR_OP_LESS, elements, y);
    places = kr_select(b, beaten, kr_scalar(b, KR_I32, INT32_MAX), places);
    return kr_reshape(b, kr_reduce(b, KR_OP_REDUCE_MIN, places, taps), pooled);
}

static kr_value *to_column_major(kr_builder *b, kr_value *places, kr_shape plane)
{
    kr_perm reversal = {plane.rank};
    for (int axis = 0; axis < plane.rank; axis++)
        reversal.axes[axis] = plane.rank - 1 - axis;
    kr_value *table = kr_transpose(b, numbered(b, kr_shape_permute(plane, reversal)), reversal);
    return kr_gather(b, kr_merge_axes(b, table, 0, plane.rank), places, 0);
}

static void import_max_pool(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    kr_window window = kr_onnx_window(b, node, &x, NULL);
    window = with_overhang(b, node, x, window);
    bool column_major = kr_onnx_int(node, "storage_order", 0);
    kr_value *y = kr_pool(b, KR_OP_MAX_POOL, x, window);
    kr_onnx_set_output(node, 0, y);
    if (!kr_onnx_wants_output(node, 1))
        return;

    const kr_value *input = kr_onnx_input(node, 0);
    kr_shape plane = kr_shape_between(input->shape, 2, kr_rank(x));
    kr_value *places = kr_with_rank(b, numbered(b, plane), kr_rank(x));
    kr_onnx_window(b, node, &places, NULL); /* crops them like x */
    places = locate_maxima(b, x, &window, y, places);
    if (column_major)
        places = to_column_major(b, places, plane);
    kr_value *planes = numbered(
        b, kr_shape_join(b->ctx, kr_shape_between(x->shape, 0, 2), kr_shape_filled(plane.rank, 1)));
    planes = kr_mul(b, planes, kr_dim_scalar(b, KR_I32, kr_shape_count(b->dims, plane)));
    kr_onnx_set_output(node, 1, kr_cast(b, kr_add(b, places, planes), KR_I64));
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
    kr_shape shape = sizes ? kr_onnx_sizes(b, sizes) : unpooled_shape(b, &window, x->shape);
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

/* |x|^p, widened. */
static kr_value *powered(kr_builder *b, kr_value *x, double p)
{
    x = kr_onnx_widen(b, x);
    return p == 2 ? kr_mul(b, x, x) : kr_binary_scalar(b, KR_OP_POW, kr_unary(b, KR_OP_ABS, x), p);
}

static kr_value *root(kr_builder *b, kr_value *x, double p, kr_dtype dtype)
{
    return kr_cast(
        b, p == 2 ? kr_unary(b, KR_OP_SQRT, x) : kr_binary_scalar(b, KR_OP_POW, x, 1 / p), dtype);
}

static void import_lp_pool(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    kr_window window = kr_onnx_window(b, node, &x, NULL);
    window = with_overhang(b, node, x, window);
    double p = norm_order(b, node), count = 1;
    for (int i = 0; i < KR_MAX_SPATIAL; i++)
        count *= (double)window.size[i];
    kr_value *sum = kr_scale(b, kr_average_with_zeros(b, powered(b, x, p), window, window), count);
    kr_onnx_set_output(node, 0, root(b, sum, p, x->dtype));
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
    double p = norm_order(b, node);
    kr_value *sum =
        kr_reduce(b, KR_OP_REDUCE_SUM, powered(b, x, p), kr_axes_between(2, kr_rank(x)));
    kr_onnx_set_output(node, 0, root(b, sum, p, x->dtype));
}

#define WINDOW_LIMITS "more than three spatial axes, or dilation with SAME padding"

const kr_onnx_op kr_onnx_pools_ops[] = {
    {"AveragePool", import_average_pool, .limits = WINDOW_LIMITS},
    {"GlobalAveragePool", import_global_pool, KR_OP_REDUCE_MEAN},
    {"GlobalLpPool", import_global_lp_pool},
    {"GlobalMaxPool", import_global_pool, KR_OP_REDUCE_MAX},
    {"LpPool", import_lp_pool, .limits = WINDOW_LIMITS},
    {"MaxPool", import_max_pool, .limits = WINDOW_LIMITS},
    {"MaxUnpool", import_max_unpool, .limits = "more than three spatial axes"},
    {0},
};
