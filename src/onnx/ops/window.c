#include "onnx/ops/window.h"

kr_auto_pad kr_onnx_auto_pad(kr_onnx_node *node)
{
    /* Some exporters write an empty string for NOTSET. */
    if (!*kr_onnx_string(node, "auto_pad", ""))
        return KR_EXPLICIT_PADS;
    return kr_onnx_choice(node, "auto_pad",
                          KR_CHOICES("NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"));
}

void kr_onnx_spatial_list(kr_builder *b, kr_onnx_node *node, const char *name, int count,
                          int64_t *to)
{
    kr_onnx_ints list = kr_onnx_int_list(node, name);
    KR_REQUIRE(b, list.count == 0 || list.count == count, "%s must have %d entries, not %d", name,
               count, list.count);
    for (int i = 0; i < list.count; i++) {
        KR_REQUIRE(b, list.items[i] >= 0 && list.items[i] <= KR_MAX_SIZE,
                   "%s must not be negative, and must fit in 32 bits", name);
        to[i] = list.items[i];
    }
}

static void read_size(kr_builder *b, kr_onnx_node *node, const kr_value *filter, int count,
                      int64_t *size)
{
    KR_REQUIRE(b, filter || kr_onnx_int_list(node, "kernel_shape").count,
               "the attribute kernel_shape is missing");
    if (filter)
        kr_require_rank(b->dims, filter, "the filter", count + 2);
    for (int i = 0; filter && i < count; i++)
        size[i] = kr_require_static(b->dims, kr_size(filter, i + 2), "the filter's shape");
    kr_onnx_spatial_list(b, node, "kernel_shape", count, size);
    for (int i = 0; filter && i < count; i++)
        kr_same_size(b->dims, size[i], "kernel_shape", kr_size(filter, i + 2), "the filter's size");
}

kr_window kr_onnx_written_window(kr_builder *b, kr_onnx_node *node, const kr_value *x,
                                 const kr_value *filter)
{
    int count = kr_rank(x) - 2;
    KR_REQUIRE(b, count >= 1, "the input needs a batch, a channel and a spatial axis");
    if (count > KR_MAX_SPATIAL)
        kr_fail(b->ctx, KR_UNSUPPORTED, "windows have at most %d spatial axes", KR_MAX_SPATIAL);
    kr_window window = kr_unit_window();
    int64_t pads[2 * KR_MAX_SPATIAL] = {0};
    read_size(b, node, filter, count, window.size);
    kr_onnx_spatial_list(b, node, "strides", count, window.stride);
    kr_onnx_spatial_list(b, node, "dilations", count, window.dilation);
    kr_onnx_spatial_list(b, node, "pads", 2 * count, pads);
    for (int i = 0; i < count && kr_onnx_auto_pad(node) == KR_EXPLICIT_PADS; i++) {
        window.before[i] = pads[i];
        window.after[i] = pads[count + i];
    }
    return window;
}

void kr_share_padding(kr_dims *dims, kr_window *window, int spatial, kr_dim total, kr_auto_pad mode)
{
    kr_dim half = kr_dim_floor_div(dims, total, 2), rest = kr_dim_sub(dims, total, half);
    window->before[spatial] = mode == KR_SAME_UPPER ? half : rest;
    window->after[spatial] = mode == KR_SAME_UPPER ? rest : half;
}

kr_window kr_onnx_window(kr_builder *b, kr_onnx_node *node, const kr_value *x,
                         const kr_value *filter)
{
    kr_window window = kr_onnx_written_window(b, node, x, filter);
    kr_auto_pad mode = kr_onnx_auto_pad(node);
    for (int i = 0; i < kr_rank(x) - 2 && (mode == KR_SAME_UPPER || mode == KR_SAME_LOWER); i++)
        kr_share_padding(b->dims, &window, i,
                         kr_same_padding(b->dims, &window, i, kr_size(x, i + 2)), mode);
    return window;
}
