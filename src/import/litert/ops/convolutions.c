/* Convolutions and pools, whose data has its channels last. Options list widths before heights. */
#include <string.h>

#include "import/litert/ops/families.h"

enum { PADDING }; /* the first field of all their options */

/* Reads a number for each spatial axis, from the fields that start at `first`. */
static void read_spatial(const kr_lite_node *node, int first, int count, int absent,
                         int64_t *numbers)
{
    if (count == 3)
        *numbers++ = kr_lite_int(node, first++, absent);
    numbers[1] = kr_lite_int(node, first, absent);
    numbers[0] = kr_lite_int(node, first + 1, absent);
}

static kr_window strided_window(kr_builder *b, const kr_lite_node *node, const kr_value *x,
                                int count)
{
    kr_require_rank(b->dims, x, "the input", count + 2);
    kr_lite_assume_filled(b, x);
    kr_window window = kr_unit_window();
    window.channels_last = true;
    read_spatial(node, PADDING + 1, count, 0, window.stride);
    return window;
}

static bool pads_to_same(const kr_lite_node *node)
{
    KR_REQUIRE(node->builder, kr_lite_byte(node, PADDING) <= KR_TFL_VALID,
               "its padding is neither SAME nor VALID");
    return kr_lite_byte(node, PADDING) == KR_TFL_SAME;
}

/* Pads for an image of this shape. The odd element goes at the end. */
static void pad_to_same(kr_dims *dims, kr_window *window, kr_shape image)
{
    for (int i = 0; i < image.rank - 2; i++) {
        kr_dim total = kr_same_padding(dims, window, i, image.dims[i + 1]);
        window->before[i] = kr_dim_floor_div(dims, total, 2);
        window->after[i] = kr_dim_sub(dims, total, window->before[i]);
    }
}

static void take_size_from_filter(kr_builder *b, kr_conv_attrs *conv, const kr_value *filter,
                                  int rank)
{
    kr_require_rank(b->dims, filter, "the filter", rank);
    for (int axis = 0; axis < rank; axis++)
        KR_REQUIRE(b, kr_require_static(b->dims, kr_size(filter, axis), "the filter's shape") > 0,
                   "the filter is empty");
    for (int i = 0; i < rank - 2; i++)
        conv->window.size[i] = kr_size(filter, kr_filter_spatial_axis(conv, i));
}

/* ---- Convolutions ---- */

/* Where each kind has its options, and the axes of its filter. */
typedef struct convolution {
    int spatial_count, activation, dilations;
    int out_axis, in_axis;
} convolution;

enum { PLAIN, DEPTHWISE, VOLUME };

static const convolution convolutions[] = {
    [PLAIN] = {2, 3, 4, 0, 3},
    [DEPTHWISE] = {2, 4, 5, 3, 0},
    [VOLUME] = {3, 4, 5, 4, 3},
};

/* It follows from the input's channels. If only running reveals those, the file may declare them.
 * If not, a depthwise convolution's options tell, and any other has one group. */
static int64_t group_count(kr_builder *b, const kr_lite_node *node, const kr_value *x,
                           const kr_value *filter, const kr_conv_attrs *conv)
{
    enum { MULTIPLIER = 3 };
    const kr_tensor_spec *declared =
        &node->scope->graph->tensors.items[node->flow->reads.items[0]].spec;
    kr_dim channels = kr_size(x, -1);
    if (!kr_is_static(channels) && declared->rank == kr_rank(x) &&
        !declared->symbols[declared->rank - 1])
        channels = declared->sizes[declared->rank - 1].low;
    if (kr_is_static(channels))
        return kr_max64(channels / kr_size(filter, conv->in_axis), 1);
    if (node->row->variant != DEPTHWISE)
        return 1;
    KR_REQUIRE(b, kr_lite_int(node, MULTIPLIER, 0) > 0, "its depth multiplier must be positive");
    return kr_size(filter, conv->out_axis) / kr_lite_int(node, MULTIPLIER, 0);
}

static kr_value *import_conv(kr_builder *b, kr_lite_node *node)
{
    enum { DATA, FILTER, BIAS };
    const convolution *kind = &convolutions[node->row->variant];
    kr_value *x = kr_lite_input(node, DATA), *filter = kr_lite_weights(node, DATA, FILTER);
    kr_conv_attrs conv = {strided_window(b, node, x, kind->spatial_count), 1, kind->out_axis,
                          kind->in_axis};
    read_spatial(node, kind->dilations, kind->spatial_count, 1, conv.window.dilation);
    take_size_from_filter(b, &conv, filter, kr_rank(x));
    conv.groups = group_count(b, node, x, filter, &conv);
    if (pads_to_same(node))
        pad_to_same(b->dims, &conv.window, x->shape);
    kr_value *y = kr_conv(b, KR_OP_CONV, x, filter, kr_lite_bias(node, DATA, FILTER, BIAS), conv);
    for (int axis = 1; axis <= kind->spatial_count; axis++) /* or LiteRT fails */
        kr_dim_assume_positive(b->dims, kr_size(y, axis));
    return kr_lite_activate(node, kind->activation, y);
}

/* It undoes a convolution of an image of the given shape, and has that one's padding. */
static kr_value *spread_to(kr_builder *b, kr_value *x, kr_value *filter, kr_value *bias,
                           kr_conv_attrs conv, kr_shape image, bool is_same)
{
    kr_dims *dims = b->dims;
    kr_window *window = &conv.window;
    KR_REQUIRE(b, image.rank == kr_rank(x), "the output's shape must have %d sizes", kr_rank(x));
    if (is_same)
        pad_to_same(dims, window, image);
    for (int i = 0; i < image.rank - 2; i++) {
        int64_t span = kr_window_span(b->ctx, window, i), stride = window->stride[i];
        kr_dim size = image.dims[i + 1], given = kr_size(x, i + 1);
        kr_dim starts = is_same ? size : kr_dim_sub(dims, size, span - 1);
        kr_same_size(dims, given, "the input's size", kr_dim_ceil_div(dims, starts, stride),
                     "the one that the output's shape implies");
        kr_dim full = kr_dim_add(dims, kr_dim_mul(dims, kr_dim_sub(dims, given, 1), stride), span);
        window->after[i] = kr_dim_sub(dims, kr_dim_sub(dims, full, size), window->before[i]);
    }
    return kr_conv(b, KR_OP_CONV_TRANSPOSE, x, filter, bias, conv);
}

static kr_value *import_transposed(kr_builder *b, kr_lite_node *node)
{
    enum { SHAPE, FILTER, DATA, BIAS };
    const convolution *kind = &convolutions[node->row->variant];
    kr_value *x = kr_lite_input(node, DATA), *filter = kr_lite_weights(node, DATA, FILTER);
    kr_conv_attrs conv = {strided_window(b, node, x, kind->spatial_count), 1, 0, 3};
    if (node->row->variant == VOLUME) {
        conv.out_axis = 3;
        conv.in_axis = 4;
        read_spatial(node, kind->dilations, kind->spatial_count, 1, conv.window.dilation);
    }
    take_size_from_filter(b, &conv, filter, kr_rank(x));
    kr_value *bias = kr_lite_bias(node, DATA, FILTER, BIAS);
    kr_value *y =
        spread_to(b, x, filter, bias, conv, kr_lite_sizes(node, SHAPE), pads_to_same(node));
    return kr_lite_activate(node, kind->activation, y);
}

/* MediaPipe's, which XNNPACK runs. Its options are a C struct, and it has no shape among its
 * inputs: the result is larger than the input by as much as the file declares. */
static kr_value *import_transposed_with_bias(kr_builder *b, kr_lite_node *node)
{
    enum { SAME = 1, VALID };
    struct {
        int32_t padding, stride_width, stride_height;
    } options;
    kr_flat_vector bytes = node->op->custom_options;
    KR_REQUIRE(b, bytes.count >= (int)sizeof options, "its options are missing");
    memcpy(&options, bytes.bytes, sizeof options);
    KR_REQUIRE(b, options.padding == SAME || options.padding == VALID,
               "its padding is neither SAME nor VALID");

    kr_value *x = kr_lite_input(node, 0), *filter = kr_lite_input(node, 1);
    kr_shape from = kr_lite_input_declaration(node, 0)->shape;
    kr_shape to = ((const kr_lite_tensor *)kr_lite_output_tensor(node, 0)->declaration)->shape;
    KR_REQUIRE(b, kr_rank(x) == 4 && from.rank == 4 && to.rank == 4,
               "its input and output must have rank 4");
    kr_conv_attrs conv = {kr_unit_window(), 1, 0, 3};
    conv.window.channels_last = true;
    conv.window.stride[0] = options.stride_height;
    conv.window.stride[1] = options.stride_width;
    take_size_from_filter(b, &conv, filter, 4);
    for (int axis = 1; axis <= 2; axis++) {
        kr_dim growth = kr_dim_sub(b->dims, kr_size(x, axis), from.dims[axis]);
        to.dims[axis] = kr_dim_add(b->dims, to.dims[axis],
                                   kr_dim_mul(b->dims, growth, conv.window.stride[axis - 1]));
    }
    return spread_to(b, x, filter, kr_lite_input(node, 2), conv, to, options.padding == SAME);
}

/* ---- Pools ---- */

static kr_value *import_pool(kr_builder *b, kr_lite_node *node)
{
    enum { SIZES = 3, ACTIVATION = 5 };
    bool is_norm = node->op->code == KR_TFL_CODE_L2_POOL_2D;
    kr_value *x = kr_lite_input(node, 0);
    kr_window window = strided_window(b, node, x, 2);
    read_spatial(node, SIZES, 2, 0, window.size);
    if (pads_to_same(node))
        pad_to_same(b->dims, &window, x->shape);
    kr_value *y = kr_pool(b, node->row->variant, is_norm ? kr_mul(b, x, x) : x, window);
    return kr_lite_activate(node, ACTIVATION, is_norm ? kr_unary(b, KR_OP_SQRT, y) : y);
}

const kr_lite_op kr_lite_convolutions_ops[] = {
    KR_LITE_OP(AVERAGE_POOL_2D, import_pool, KR_OP_AVERAGE_POOL, KR_KEEPS_CODES),
    KR_LITE_OP(CONV_2D, import_conv, PLAIN),
    KR_LITE_OP(CONV_3D, import_conv, VOLUME),
    KR_LITE_OP(CONV_3D_TRANSPOSE, import_transposed, VOLUME),
    KR_LITE_OP(CUSTOM, import_transposed_with_bias, .custom = "Convolution2DTransposeBias"),
    KR_LITE_OP(DEPTHWISE_CONV_2D, import_conv, DEPTHWISE),
    KR_LITE_OP(L2_POOL_2D, import_pool, KR_OP_AVERAGE_POOL),
    KR_LITE_OP(MAX_POOL_2D, import_pool, KR_OP_MAX_POOL, KR_KEEPS_CODES),
    KR_LITE_OP(TRANSPOSE_CONV, import_transposed, PLAIN),
    {0},
};
