#include "formulas/products.h"
#include "import/onnx/ops/layers.h"
#include "import/onnx/ops/window.h"

/* With SAME padding, ONNX Runtime shifts windows that are shorter than a stride of more than this.
 */
enum { MAX_UNSHIFTED_STRIDE = 3 };

static kr_window dynamic_window(kr_builder *b, kr_onnx_node *node, const kr_value *x,
                                const kr_value *filter)
{
    kr_dims *dims = b->dims;
    kr_window window = kr_onnx_window_steps(b, node, kr_rank(x) - 2);
    kr_require_rank(dims, filter, "the filter", kr_rank(x));
    kr_onnx_has(node, "kernel_shape"); /* the filter tells */
    kr_auto_pad mode = kr_onnx_auto_pad(node);
    if (mode != KR_SAME_UPPER && mode != KR_SAME_LOWER)
        return window;
    for (int i = 0; i < KR_MAX_SPATIAL && i + 2 < kr_rank(x); i++) {
        kr_dim taps = kr_size(filter, i + 2), stride = window.stride[i];
        KR_REQUIRE(b, stride >= 1, "strides must be positive");
        if (stride > MAX_UNSHIFTED_STRIDE)
            kr_fail(b->ctx, KR_UNSUPPORTED,
                    "with SAME padding and so long a stride, the filter's "
                    "size must be known at conversion\nfix it with --dim or --shape");
        kr_dim reach = kr_dim_mul(dims, kr_dim_sub(dims, taps, 1), window.dilation[i]);
        kr_dim room = kr_dim_mod(dims, kr_dim_sub(dims, kr_size(x, i + 2), 1), stride);
        kr_share_padding(dims, &window, i, kr_dim_max(dims, kr_dim_sub(dims, reach, room), 0),
                         mode);
    }
    return window;
}

kr_value *kr_onnx_convolve(kr_builder *b, kr_onnx_node *node, kr_value *x, kr_value *filter,
                           kr_value *bias)
{
    bool is_sized = kr_shape_is_static(kr_shape_between(filter->shape, 2, kr_rank(filter)));
    kr_conv_attrs attrs = {.out_axis = 0, .in_axis = 1};
    attrs.window =
        is_sized ? kr_onnx_window(b, node, &x, filter) : dynamic_window(b, node, x, filter);
    attrs.groups = kr_onnx_count_or_one(b, node, "group");
    kr_value *y = kr_shape_is_static(filter->shape)
                      ? kr_conv(b, KR_OP_CONV, x, filter, bias, attrs)
                      : kr_dynamic_conv(b, x, filter, bias, attrs.window, attrs.groups);
    for (int axis = 2; axis < kr_rank(y); axis++) /* or ONNX Runtime fails */
        kr_dim_assume_positive(b->dims, kr_size(y, axis));
    return y;
}

kr_value *kr_onnx_conv(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0), *filter = kr_onnx_input(node, 1);
    return kr_onnx_convolve(b, node, x, filter, kr_onnx_optional_input(node, 2));
}

static void import_conv(kr_builder *b, kr_onnx_node *node)
{
    kr_onnx_set_output(node, 0, kr_onnx_conv(b, node));
}

/* output_shape, which may also list the batch and the channels. Returns whether there is one. */
static bool read_output_shape(kr_builder *b, kr_onnx_node *node, int count, int64_t *sizes)
{
    int listed = kr_onnx_int_list(node, "output_shape").count,
        skipped = listed == count + 2 ? 2 : 0;
    int64_t all[KR_MAX_SPATIAL + 2] = {0};
    kr_onnx_spatial_list(b, node, "output_shape", count + skipped, all);
    for (int i = 0; i < count; i++)
        sizes[i] = all[skipped + i];
    return listed > 0;
}

/* Padding is cut from the full result. output_padding, and an output_shape that is larger than the
 * full result, extend its far end. */
static kr_window transposed_window(kr_builder *b, kr_onnx_node *node, const kr_value *x,
                                   const kr_value *filter)
{
    kr_dims *dims = b->dims;
    kr_window window = kr_onnx_written_window(b, node, x, filter);
    kr_auto_pad mode = kr_onnx_auto_pad(node);
    int count = kr_rank(x) - 2;
    int64_t extra[KR_MAX_SPATIAL] = {0}, wanted[KR_MAX_SPATIAL];
    kr_onnx_spatial_list(b, node, "output_padding", count, extra);
    bool sized = read_output_shape(b, node, count, wanted);
    for (int i = 0; i < count; i++) {
        /* By how much the result exceeds size * stride, before any is cut. */
        kr_dim excess = kr_window_span(b->ctx, &window, i) + extra[i] - window.stride[i];
        if (sized) {
            kr_dim spread = kr_dim_mul(dims, kr_size(x, i + 2), window.stride[i]);
            excess = kr_dim_add(dims, excess, kr_dim_sub(dims, spread, wanted[i]));
        }
        if (sized || mode == KR_SAME_UPPER || mode == KR_SAME_LOWER)
            kr_share_padding(dims, &window, i, kr_dim_max(dims, excess, 0), mode);
        if (sized)
            window.after[i] = kr_dim_sub(dims, excess, window.before[i]);
        window.after[i] = kr_dim_sub(dims, window.after[i], extra[i]);
    }
    return window;
}

static void import_conv_transpose(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0), *filter = kr_onnx_input(node, 1);
    kr_conv_attrs attrs = {transposed_window(b, node, x, filter), .out_axis = 1, .in_axis = 0};
    attrs.groups = kr_onnx_count_or_one(b, node, "group");
    kr_value *bias = kr_onnx_optional_input(node, 2);
    kr_onnx_set_output(node, 0, kr_conv(b, KR_OP_CONV_TRANSPOSE, x, filter, bias, attrs));
}

#define WINDOW_LIMITS "more than three spatial axes"

const kr_onnx_op kr_onnx_convolutions_ops[] = {
    {"Conv", import_conv, .limits = WINDOW_LIMITS},
    {"ConvTranspose", import_conv_transpose,
     .limits = WINDOW_LIMITS ", or a filter of dynamic shape"},
    {0},
};
