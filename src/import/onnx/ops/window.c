#include "import/onnx/ops/window.h"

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

kr_window kr_onnx_window_steps(kr_builder *b, kr_onnx_node *node, int count)
{
    KR_REQUIRE(b, count >= 1, "the input needs a batch, a channel and a spatial axis");
    if (count > KR_MAX_SPATIAL)
        kr_fail(b->ctx, KR_UNSUPPORTED, "windows have at most %d spatial axes", KR_MAX_SPATIAL);
    kr_window window = kr_unit_window();
    int64_t pads[2 * KR_MAX_SPATIAL] = {0};
    kr_onnx_spatial_list(b, node, "strides", count, window.stride);
    kr_onnx_spatial_list(b, node, "dilations", count, window.dilation);
    kr_onnx_spatial_list(b, node, "pads", 2 * count, pads);
    for (int i = 0; i < count && kr_onnx_auto_pad(node) == KR_EXPLICIT_PADS; i++) {
        window.before[i] = pads[i];
        window.after[i] = pads[count + i];
    }
    return window;
}

kr_window kr_onnx_written_window(kr_builder *b, kr_onnx_node *node, const kr_value *x,
                                 const kr_value *filter)
{
    kr_window window = kr_onnx_window_steps(b, node, kr_rank(x) - 2);
    read_size(b, node, filter, kr_rank(x) - 2, window.size);
    return window;
}

void kr_share_padding(kr_dims *dims, kr_window *window, int spatial, kr_dim total, kr_auto_pad mode)
{
    kr_dim half = kr_dim_floor_div(dims, total, 2), rest = kr_dim_sub(dims, total, half);
    window->before[spatial] = mode == KR_SAME_UPPER ? half : rest;
    window->after[spatial] = mode == KR_SAME_UPPER ? rest : half;
}

/* Under SAME, a stride that is longer than the window may leave the last elements uncovered. ONNX
 * Runtime then skips about half that many at the start; `shortfall` says how it rounds. */
static kr_value *centre_windows(kr_builder *b, kr_value *x, const kr_window *window, int spatial,
                                int shortfall)
{
    int64_t span = kr_window_span(b->ctx, window, spatial), stride = window->stride[spatial];
    if (stride - span - shortfall < 2)
        return x;
    kr_dims *dims = b->dims;
    kr_dim size = kr_size(x, spatial + 2);
    kr_dim from_last_start = kr_dim_mod(dims, kr_dim_sub(dims, size, 1), stride);
    kr_dim slack = kr_dim_sub(dims, from_last_start, span - 1 + shortfall);
    kr_dim skipped = kr_dim_floor_div(dims, kr_dim_clamp(dims, slack, 0, size), 2);
    return kr_slice_axis(b, x, spatial + 2, skipped, kr_dim_sub(dims, size, skipped), 1);
}

kr_window kr_onnx_window(kr_builder *b, kr_onnx_node *node, kr_value **x, const kr_value *filter)
{
    kr_window window = kr_onnx_written_window(b, node, *x, filter);
    kr_auto_pad mode = kr_onnx_auto_pad(node);
    if (mode != KR_SAME_UPPER && mode != KR_SAME_LOWER)
        return window;
    for (int i = 0; i < KR_MAX_SPATIAL && i + 2 < kr_rank(*x); i++) {
        if (!filter && window.size[i] > 1 && window.dilation[i] > 1)
            kr_fail(b->ctx, KR_UNSUPPORTED,
                    "ONNX and ONNX Runtime disagree on the size of a dilated pool with SAME "
                    "padding\nexport it with explicit pads");
        *x = centre_windows(b, *x, &window, i, (filter != NULL) + (mode == KR_SAME_LOWER));
        kr_dim total = kr_same_padding(b->dims, &window, i, kr_size(*x, i + 2));
        kr_share_padding(b->dims, &window, i, total, mode);
    }
    return window;
}
