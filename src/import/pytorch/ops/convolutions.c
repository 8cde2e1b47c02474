/* Convolutions, and the patches that they read. */
#include "import/pytorch/ops/shared.h"

void kr_aten_spatial(kr_aten_node *node, const char *name, int count, int64_t *to)
{
    kr_aten_arg list = kr_aten_named(node, name);
    int length = kr_aten_length(list);
    KR_REQUIRE(node->b, length <= 1 || length == count, "%s must have 1 or %d entries", name,
               count);
    for (int i = 0; length && i < count; i++) {
        to[i] = kr_aten_int_of(node, kr_aten_item(list, i % length));
        KR_REQUIRE(node->b, to[i] >= 0, "%s must not be negative", name);
    }
}

kr_window kr_aten_window(kr_aten_node *node, int count)
{
    KR_REQUIRE(node->b, count >= 1 && count <= KR_MAX_SPATIAL, "it must have 1 to %d spatial axes",
               KR_MAX_SPATIAL);
    kr_window window = kr_unit_window();
    kr_aten_arg padding = kr_aten_named(node, "padding");
    kr_aten_spatial(node, "kernel_size", count, window.size);
    kr_aten_spatial(node, "stride", count, window.stride);
    kr_aten_spatial(node, "dilation", count, window.dilation);
    if (padding && padding->kind != KR_ATEN_TEXT) {
        kr_aten_spatial(node, "padding", count, window.before);
        kr_aten_spatial(node, "padding", count, window.after);
    }
    return window;
}

kr_value *kr_with_batch(kr_builder *b, kr_value *x, int spatial_count)
{
    KR_REQUIRE(b, kr_rank(x) == spatial_count + 1 || kr_rank(x) == spatial_count + 2,
               "the input must have rank %d or %d", spatial_count + 1, spatial_count + 2);
    return kr_with_rank(b, x, spatial_count + 2);
}

kr_value *kr_batched_like(kr_builder *b, kr_value *y, const kr_value *like, int spatial_count)
{
    return kr_rank(like) == spatial_count + 1 ? kr_squeeze(b, y, KR_AXIS(0)) : y;
}

/* What cannot be shared evenly comes after. */
static void pad_to_same(kr_builder *b, kr_window *window, const kr_value *filter)
{
    for (int i = 0; i + 2 < kr_rank(filter); i++) {
        window->size[i] = kr_require_static(b->dims, kr_size(filter, i + 2), "the filter's shape");
        int64_t total = kr_window_span(b->ctx, window, i) - 1;
        window->before[i] = total / 2;
        window->after[i] = total - total / 2;
    }
}

static void import_convolution(kr_builder *b, kr_aten_node *node)
{
    kr_value *input = kr_aten_operand(node, 0), *filter = kr_aten_operand(node, 1);
    int count = kr_rank(filter) - 2;
    bool is_transposed = kr_aten_int(node, "transposed", node->variant);
    kr_conv_attrs attrs = {kr_aten_window(node, count), kr_aten_int(node, "groups", 1),
                           is_transposed, !is_transposed};
    KR_REQUIRE(b, attrs.groups > 0, "groups must be positive");
    kr_aten_arg padding = kr_aten_named(node, "padding");
    if (padding && padding->kind == KR_ATEN_TEXT &&
        kr_aten_choice(node, "padding", KR_CHOICES("valid", "same")))
        pad_to_same(b, &attrs.window, filter);
    int64_t extra[KR_MAX_SPATIAL] = {0};
    kr_aten_spatial(node, "output_padding", count, extra);
    for (int i = 0; is_transposed && i < count; i++)
        attrs.window.after[i] -= extra[i];
    for (const char *const *name =
             KR_CHOICES("benchmark", "deterministic", "cudnn_enabled", "allow_tf32");
         *name; name++)
        kr_aten_named(node, *name);

    kr_value *x = kr_with_batch(b, input, count);
    x = kr_conv(b, is_transposed ? KR_OP_CONV_TRANSPOSE : KR_OP_CONV, x, filter,
                kr_aten_optional_operand(node, "bias"), attrs);
    for (int axis = 2; axis < kr_rank(x); axis++) /* or PyTorch fails */
        kr_dim_assume_positive(b->dims, kr_size(x, axis));
    kr_aten_set(node, kr_batched_like(b, x, input, count));
}

static void import_im2col(kr_builder *b, kr_aten_node *node)
{
    kr_value *input = kr_aten_input(node, 0), *x = kr_with_batch(b, input, 2);
    kr_window w = kr_aten_window(node, 2);
    kr_shape padding = KR_SHAPE(0, 0, w.before[0], w.before[1]);
    x = kr_pad(b, x, padding, padding, KR_PAD_CONSTANT, NULL);
    for (int i = 1; i >= 0; i--)
        x = kr_sliding_windows(b, x, i + 2, w.size[i], w.stride[i], w.dilation[i]);
    x = kr_transpose(b, x, KR_PERM(0, 1, 3, 5, 2, 4));
    kr_aten_set(node,
                kr_batched_like(b, kr_merge_axes(b, kr_merge_axes(b, x, 4, 6), 1, 4), input, 2));
}

kr_value *kr_overlap_and_add(kr_builder *b, kr_value *patches, kr_shape image, kr_window window)
{
    kr_roles in = {{patches, kr_dims_value(b, KR_I64, KR_SHAPE(image.rank), image.dims)}};
    in.items[2] = kr_ints(b, KR_I64, KR_SHAPE(image.rank), window.size);
    for (int i = 0; i < KR_MAX_SPATIAL; i++)
        window.size[i] = 1;
    return kr_composite_result(
        b, (kr_composite_attrs){.kind = KR_COMPOSITE_COL2IM, .patches = {window}}, in);
}

static void import_col2im(kr_builder *b, kr_aten_node *node)
{
    kr_value *input = kr_aten_input(node, 0);
    kr_shape image = kr_aten_sizes(node, kr_aten_at(node, 1));
    kr_window window = kr_aten_window(node, image.rank);
    kr_aten_set(node,
                kr_batched_like(b, kr_overlap_and_add(b, kr_with_batch(b, input, 1), image, window),
                                input, 1));
}

const kr_aten_op kr_aten_convolutions_ops[] = {
    {"col2im", import_col2im},
    {"conv_transpose1d conv_transpose2d conv_transpose3d", import_convolution, true},
    {"convolution _convolution conv1d conv2d conv3d", import_convolution, false},
    {"im2col", import_im2col},
    {0},
};
