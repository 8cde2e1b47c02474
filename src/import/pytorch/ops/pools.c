/* Pools. The variant is the number of spatial axes. */
#include <math.h>
#include <string.h>

#include "formulas/images.h"
#include "formulas/indexing.h"
#include "import/pytorch/ops/shared.h"
#include "ir/sampling.h"

static kr_window window_of(kr_aten_node *node)
{
    kr_window window = kr_aten_window(node, node->variant);
    if (!kr_aten_length(kr_aten_named(node, "stride")))
        memcpy(window.stride, window.size, sizeof window.stride);
    for (int i = 0; i < node->variant; i++)
        KR_REQUIRE(node->b, window.stride[i] > 0 && window.size[i] > 0 && window.dilation[i] > 0,
                   "a window's size, stride and dilation must be positive");
    return window;
}

/* Under ceil_mode the last window may overhang the padding, so long as it starts before it. */
static kr_window with_overhang(kr_builder *b, kr_aten_node *node, const kr_value *x,
                               kr_window window)
{
    bool rounds_up = kr_aten_flag(node, "ceil_mode");
    for (int i = 0; i < node->variant; i++) {
        kr_dim size = kr_size(x, i + 2);
        kr_dim_assume_positive(b->dims, size);
        int64_t span = kr_window_span(b->ctx, &window, i), stride = window.stride[i];
        int64_t after = kr_min64(window.after[i] + stride - 1, span - 1);
        if (kr_is_static(size)) /* no more than the last window reaches */
            after -= kr_dim_mod(b->dims, size + window.before[i] + after - span, stride);
        if (rounds_up)
            window.after[i] = kr_max64(after, window.after[i]);
    }
    return window;
}

/* An index counts through one channel of one image. */
static void import_max_pool(kr_builder *b, kr_aten_node *node)
{
    int count = node->variant;
    kr_value *input = kr_aten_input(node, 0), *x = kr_with_batch(b, input, count);
    kr_window window = with_overhang(b, node, x, window_of(node));
    kr_aten_set(node, kr_batched_like(b, kr_pool(b, KR_OP_MAX_POOL, x, window), input, count));
    if (!kr_aten_wants(node, 1))
        return;
    kr_shape plane = kr_shape_between(x->shape, 2, kr_rank(x));
    kr_value *places = kr_with_rank(b, kr_numbered(b, plane), kr_rank(x));
    kr_aten_set_output(node, 1,
                       kr_batched_like(b, kr_places_of_maxima(b, x, window, places), input, count));
}

static void import_average_pool(kr_builder *b, kr_aten_node *node)
{
    kr_value *input = kr_aten_input(node, 0), *x = kr_with_batch(b, input, node->variant);
    kr_window written = window_of(node), window = with_overhang(b, node, x, written);
    kr_window zeros = kr_aten_int(node, "count_include_pad", 1) ? written : kr_unit_window();
    double divisor = (double)kr_aten_int(node, "divisor_override", 0), area = 1;
    for (int i = 0; i < node->variant; i++)
        area *= (double)window.size[i];
    x = kr_average_with_zeros(b, x, window, divisor != 0 ? window : zeros);
    kr_aten_set(node, kr_batched_like(b, divisor != 0 ? kr_scale(b, x, area / divisor) : x, input,
                                      node->variant));
}

static void import_max_unpool(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0), *indices = kr_aten_input(node, 1);
    kr_shape plane = kr_aten_sizes(node, kr_aten_at(node, 2));
    int leading = kr_rank(x) - plane.rank;
    KR_REQUIRE(b, leading >= 1, "the input needs an axis of channels");
    kr_shape shape = kr_shape_join(b->ctx, kr_shape_between(x->shape, 0, leading), plane);
    kr_aten_named(node, "stride");
    kr_aten_named(node, "padding");
    x = kr_merge_axes(b, kr_merge_axes(b, x, leading, kr_rank(x)), 0, leading);
    indices = kr_reshape(b, indices, x->shape);
    kr_value *zeros =
        kr_full(b, x->dtype, KR_SHAPE(kr_size(x, 0), kr_shape_count(b->dims, plane)), 0);
    kr_value *coordinates = kr_element_coordinates(b, indices, 1);
    kr_aten_set(node,
                kr_reshape(b, kr_scatter_nd(b, zeros, coordinates, x, KR_SCATTER_REPLACE), shape));
}

/* ---- Adaptive pools ---- */

typedef struct bins {
    kr_value *starts, *ends; /* int32 columns */
} bins;

/* Bin i runs from floor(i * from / to) up to ceil((i + 1) * from / to). */
static bins bins_of(kr_builder *b, kr_dim from, kr_dim to)
{
    kr_value *size = kr_dim_scalar(b, KR_I32, from), *count = kr_dim_scalar(b, KR_I32, to);
    kr_value *scaled = kr_mul(b, kr_unsqueeze(b, kr_iota(b, to), 1), size);
    kr_value *starts = kr_div(b, scaled, count);
    kr_value *reach =
        kr_dim_scalar(b, KR_I32, kr_dim_sub(b->dims, kr_dim_add(b->dims, from, to), 1));
    return (bins){starts, kr_div(b, kr_add(b, scaled, reach), count)};
}

static kr_value *average_bins(kr_builder *b, kr_value *x, int axis, kr_dim to)
{
    bins each = bins_of(b, kr_size(x, axis), to);
    kr_value *places = kr_iota(b, kr_size(x, axis));
    kr_value *inside = kr_binary(b, KR_OP_LESS_EQUAL, each.starts, places);
    inside = kr_cast(
        b, kr_binary(b, KR_OP_AND, inside, kr_binary(b, KR_OP_LESS, places, each.ends)), x->dtype);
    kr_value *weights = kr_div(b, inside, kr_cast(b, kr_sub(b, each.ends, each.starts), x->dtype));
    int last = kr_rank(x) - 1;
    x = kr_move_axis(b, x, axis, last);
    return kr_move_axis(b, kr_matmul(b, x, kr_move_axis(b, weights, 0, 1)), last, axis);
}

/* Each bin's elements are a new axis after it. A short one repeats its last. */
static kr_value *gather_bins(kr_builder *b, kr_value *x, int axis, kr_dim to)
{
    bins each = bins_of(b, kr_size(x, axis), to);
    kr_value *steps =
        kr_iota(b, kr_dim_add(b->dims, kr_dim_ceil_div(b->dims, kr_size(x, axis), to), 1));
    kr_value *places = kr_add(b, each.starts, steps);
    return kr_gather(b, x, kr_binary(b, KR_OP_MIN, places, kr_offset(b, each.ends, -1)), axis);
}

static kr_value *reduce_away(kr_builder *b, kr_op op, kr_value *x, kr_axes axes)
{
    return kr_squeeze(b, kr_reduce(b, op, x, axes), axes);
}

/* Where the bins are even, this is a plain pool or a reduction. */
static kr_value *adaptive_pool(kr_builder *b, kr_op op, kr_value *x, kr_shape to)
{
    kr_axes whole = 0, uneven = 0;
    kr_window window = kr_unit_window();
    bool has_window = false;
    for (int i = 0; i < to.rank; i++) {
        kr_dim from = kr_size(x, i + 2);
        kr_dim_assume_positive(b->dims, from);
        KR_REQUIRE(b, kr_dim_range(b->dims, to.dims[i]).high > 0, "the sizes must be positive");
        int64_t factor = to.dims[i] == 1 ? 0 : kr_whole_factor(b->dims, to.dims[i], from);
        window.size[i] = window.stride[i] = kr_max64(factor, 1);
        has_window |= factor > 1;
        *(to.dims[i] == 1 ? &whole : &uneven) |= factor ? 0 : KR_AXIS(i + 2);
    }
    x = kr_reduce(b, op == KR_OP_MAX_POOL ? KR_OP_REDUCE_MAX : KR_OP_REDUCE_MEAN, x, whole);
    x = has_window ? kr_pool(b, op, x, window) : x;
    for (int axis = 2; axis < kr_rank(x); axis++) {
        if (kr_has_axis(uneven, axis))
            x = op == KR_OP_AVERAGE_POOL
                    ? average_bins(b, x, axis, to.dims[axis - 2])
                    : reduce_away(b, KR_OP_REDUCE_MAX, gather_bins(b, x, axis, to.dims[axis - 2]),
                                  KR_AXIS(axis + 1));
    }
    return x;
}

static kr_shape sizes_of(kr_builder *b, kr_aten_node *node)
{
    kr_shape to = kr_aten_sizes(node, kr_aten_at(node, 1));
    KR_REQUIRE(b, to.rank == 1 || to.rank == node->variant,
               "there must be a size for each spatial axis");
    return to.rank == 1 ? kr_shape_filled(node->variant, to.dims[0]) : to;
}

static void import_adaptive_average(kr_builder *b, kr_aten_node *node)
{
    kr_value *input = kr_aten_input(node, 0);
    kr_shape to = sizes_of(b, node);
    /* An image of any rank may be averaged whole. */
    if (kr_shape_is_all(to, 1) && kr_rank(input) >= to.rank) {
        kr_aten_set(node, kr_reduce(b, KR_OP_REDUCE_MEAN, input,
                                    kr_axes_between(kr_rank(input) - to.rank, kr_rank(input))));
        return;
    }
    kr_aten_set(node,
                kr_batched_like(
                    b, adaptive_pool(b, KR_OP_AVERAGE_POOL, kr_with_batch(b, input, to.rank), to),
                    input, to.rank));
}

static void import_adaptive_max(kr_builder *b, kr_aten_node *node)
{
    kr_shape to = sizes_of(b, node);
    kr_value *input = kr_aten_input(node, 0), *x = kr_with_batch(b, input, to.rank);
    kr_aten_set(node, kr_batched_like(b, adaptive_pool(b, KR_OP_MAX_POOL, x, to), input, to.rank));
    if (!kr_aten_wants(node, 1))
        return;
    kr_value *places =
        kr_with_rank(b, kr_numbered(b, kr_shape_between(x->shape, 2, kr_rank(x))), kr_rank(x));
    kr_axes taps = 0;
    for (int i = 0; i < to.rank; i++) {
        x = gather_bins(b, x, 2 * i + 2, to.dims[i]);
        places = gather_bins(b, places, 2 * i + 2, to.dims[i]);
        taps |= KR_AXIS(2 * i + 3);
    }
    kr_value *beaten = kr_binary(b, KR_OP_LESS, x, kr_reduce(b, KR_OP_REDUCE_MAX, x, taps));
    places = reduce_away(b, KR_OP_REDUCE_MIN,
                         kr_select(b, beaten, kr_scalar(b, KR_I32, INT32_MAX), places), taps);
    kr_aten_set_output(node, 1, kr_batched_like(b, places, input, to.rank));
}

const kr_aten_op kr_aten_pools_ops[] = {
    {"adaptive_avg_pool1d", import_adaptive_average, 1},
    {"adaptive_avg_pool2d _adaptive_avg_pool2d", import_adaptive_average, 2},
    {"adaptive_avg_pool3d _adaptive_avg_pool3d", import_adaptive_average, 3},
    {"adaptive_max_pool1d", import_adaptive_max, 1},
    {"adaptive_max_pool2d", import_adaptive_max, 2},
    {"adaptive_max_pool3d", import_adaptive_max, 3},
    {"avg_pool1d", import_average_pool, 1},
    {"avg_pool2d", import_average_pool, 2},
    {"avg_pool3d", import_average_pool, 3},
    {"max_pool1d max_pool1d_with_indices", import_max_pool, 1},
    {"max_pool2d max_pool2d_with_indices", import_max_pool, 2},
    {"max_pool3d max_pool3d_with_indices", import_max_pool, 3},
    {"max_unpool2d max_unpool3d", import_max_unpool},
    {0},
};
