/* Convolution, pooling and resizing as layers. */
#include "passes/legalize/windows.h"
#include "ir/sampling.h"
#include "targets/openvino/emitter.h"

static void append_list(kr_ov_emitter *e, kr_text *data, const char *name, const int64_t *numbers)
{
    kr_text_append(data, " %s=\"%s\"", name,
                   kr_ov_list_text(e, numbers, kr_rank(e->node->outputs) - 2));
}

/* Negative padding extends the result of a transposed convolution. */
static kr_text window_text(kr_ov_emitter *e)
{
    const kr_node *node = e->node;
    kr_window window = node->attrs.window;
    kr_padding padding = node->op == KR_OP_CONV_TRANSPOSE
                             ? KR_PADDING_OTHER
                             : kr_classify_padding(e->builder->dims, node);
    bool is_automatic = padding == KR_PADDING_SAME && kr_reads_symbols(node);
    int64_t extension[KR_MAX_SPATIAL] = {0};
    for (int i = 0; i < KR_MAX_SPATIAL; i++) {
        if (is_automatic || padding == KR_PADDING_VALID)
            window.before[i] = window.after[i] = 0;
        extension[i] = kr_max64(-window.after[i], 0);
        window.after[i] += extension[i];
    }
    kr_text data = {e->arena};
    kr_text_append(&data, "auto_pad=\"%s\"", is_automatic ? "same_upper" : "explicit");
    append_list(e, &data, "strides", window.stride);
    append_list(e, &data, "pads_begin", window.before);
    append_list(e, &data, "pads_end", window.after);
    if (node->op == KR_OP_CONV_TRANSPOSE)
        append_list(e, &data, "output_padding", extension);
    return data;
}

/* The plugin takes a Pad into the convolution after it, and then errs on windows of only padding.
 */
static bool follows_wide_pad(kr_ov_emitter *e)
{
    const kr_node *pad = kr_producer_if(e->node->inputs[0], KR_OP_PAD);
    const kr_window *w = &e->node->attrs.window;
    for (int i = 0; pad && i < kr_rank(pad->outputs) - 2; i++) {
        kr_dim margins[][2] = {{pad->attrs.pad.before.dims[i + 2], w->before[i]},
                               {pad->attrs.pad.after.dims[i + 2], w->after[i]}};
        for (int side = 0; side < 2; side++) {
            kr_dim total = kr_dim_add(e->builder->dims, margins[side][0], margins[side][1]);
            if (kr_is_static(total) && total >= kr_window_span(e->builder->ctx, w, i))
                return true;
        }
    }
    return false;
}

int kr_ov_emit_conv(kr_ov_emitter *e)
{
    static const char *const types[2][2] = {
        {"Convolution-1", "GroupConvolution-1"},
        {"ConvolutionBackpropData-1", "GroupConvolutionBackpropData-1"},
    };
    const kr_node *node = e->node;
    int64_t groups = node->attrs.conv.groups;
    kr_shape shape = node->inputs[1]->shape;
    if (groups > 1) {
        shape.dims[0] = kr_dim_floor_div(e->builder->dims, shape.dims[0], groups);
        shape = kr_shape_insert(e->builder->ctx, shape, 0, groups);
    }
    kr_text data = window_text(e);
    append_list(e, &data, "dilations", node->attrs.window.dilation);
    int x = kr_ov_input(e, 0), filter = kr_ov_shaped(e, node->inputs[1], shape);
    if (follows_wide_pad(e))
        x = kr_ov_fence(e, x);
    const char *type = types[node->op == KR_OP_CONV_TRANSPOSE][groups > 1];
    return kr_ov_add_bias(e, kr_ov_finish(e, type, data.chars, KR_OV_PORTS(x, filter)), 1);
}

int kr_ov_emit_pool(kr_ov_emitter *e)
{
    bool is_max = e->node->op == KR_OP_MAX_POOL;
    kr_text data = window_text(e);
    append_list(e, &data, "kernel", e->node->attrs.window.size);
    kr_text_append(&data, " rounding_type=\"floor\"%s", is_max ? "" : " exclude-pad=\"true\"");
    return kr_ov_finish(e, is_max ? "MaxPool-1" : "AvgPool-1", data.chars,
                        KR_OV_PORTS(kr_ov_input(e, 0)));
}

/* ---- Resizing ---- */

enum { MAX_FACTOR = 1 << 10 };

static const char *const grids[KR_GRID_CROP + 1] = {
    [KR_GRID_HALF_PIXEL] = "half_pixel",
    [KR_GRID_PYTORCH] = "pytorch_half_pixel",
    [KR_GRID_ALIGN_CORNERS] = "align_corners",
    [KR_GRID_ASYMMETRIC] = "asymmetric",
};

/* Only then are a nearest resize's positions safely far from ties. All grids but two have the
 * factor as their period, so a short axis shows them whole. */
static bool repeats_elements(kr_dims *dims, const kr_node *node, int axis)
{
    const kr_resize_attrs *resize = &node->attrs.resize;
    int64_t factor = kr_whole_factor(dims, kr_size(node->inputs[0], axis), resize->size.dims[axis]);
    if (!factor || factor > MAX_FACTOR || resize->grid == KR_GRID_ALIGN_CORNERS ||
        resize->grid == KR_GRID_CROP)
        return false;
    for (int64_t i = 0; i < 3 * factor; i++)
        if (kr_sampling_nearest((kr_sampling){resize, axis, 3, 3 * factor}, i) != i / factor)
            return false;
    return true;
}

bool kr_ov_can_interpolate(kr_dims *dims, const kr_node *node)
{
    const kr_resize_attrs *resize = &node->attrs.resize;
    int rank = kr_rank(node->outputs);
    if (rank > 5 || (resize->axes & kr_axes_between(0, 2)) || resize->antialias ||
        resize->exclude_outside || (resize->filter == KR_CUBIC && rank != 4))
        return false;
    for (int axis = 2; axis < rank; axis++) {
        if (resize->scale[axis] != 0 ||
            (resize->filter == KR_NEAREST && kr_has_axis(resize->axes, axis) &&
             !repeats_elements(dims, node, axis)))
            return false;
    }
    return resize->filter == KR_NEAREST || grids[resize->grid];
}

int kr_ov_emit_resize(kr_ov_emitter *e)
{
    static const char *const modes[] = {
        [KR_NEAREST] = "nearest", [KR_LINEAR] = "linear_onnx", [KR_CUBIC] = "cubic"};
    const kr_resize_attrs *resize = &e->node->attrs.resize;
    kr_shape shape = e->node->outputs->shape;
    const char *none = kr_ov_list_text(e, kr_shape_filled(shape.rank, 0).dims, shape.rank);
    const char *data = kr_format(
        e->arena,
        "mode=\"%s\" shape_calculation_mode=\"sizes\" coordinate_transformation_mode=\"%s\" "
        "nearest_mode=\"round_prefer_floor\" antialias=\"false\" pads_begin=\"%s\" "
        "pads_end=\"%s\" cube_coeff=\"%s\"",
        modes[resize->filter],
        grids[resize->filter == KR_NEAREST ? KR_GRID_HALF_PIXEL : resize->grid], none, none,
        kr_ov_real_text(e, resize->cubic_a));
    int x = kr_ov_input(e, 0), sizes = kr_ov_size_list(e, kr_shape_between(shape, 2, shape.rank));
    return kr_ov_finish(e, "Interpolate-11", data,
                        KR_OV_PORTS(x, sizes, kr_ov_axes(e, kr_axes_between(2, shape.rank))));
}
