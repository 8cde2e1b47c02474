/* Convolution, pooling and resizing as layers. */
#include "passes/legalize/windows.h"
#include "ir/sampling.h"
#include "targets/openvino/translate/translate.h"

/* Describes the node's window to the last layer. Negative padding extends the result of a
 * transposed convolution. */
static void set_window(kr_emitter *e, const kr_node *node)
{
    kr_window window = node->attrs.window;
    kr_padding padding = node->op == KR_OP_CONV_TRANSPOSE
                             ? KR_PADDING_OTHER
                             : kr_classify_padding(e->builder->dims, node);
    bool is_automatic = padding == KR_PADDING_SAME && kr_reads_symbols(node);
    int64_t extension[KR_MAX_SPATIAL] = {0};
    int count = kr_rank(node->outputs) - 2;
    for (int i = 0; i < count; i++) {
        if (is_automatic || padding == KR_PADDING_VALID)
            window.before[i] = window.after[i] = 0;
        extension[i] = kr_max64(-window.after[i], 0);
        window.after[i] += extension[i];
    }
    kr_set_text(e, "auto_pad", is_automatic ? "same_upper" : "explicit");
    kr_set_ints(e, "strides", window.stride, count);
    kr_set_ints(e, "pads_begin", window.before, count);
    kr_set_ints(e, "pads_end", window.after, count);
    if (node->op == KR_OP_CONV_TRANSPOSE)
        kr_set_ints(e, "output_padding", extension, count);
}

kr_out_tensor *kr_ov_translate_conv(kr_emitter *e, const kr_node *node)
{
    const char *type = e->row->type;
    int64_t groups = node->attrs.conv.groups;
    kr_shape shape = node->inputs[1]->shape;
    if (groups > 1) {
        type = kr_format(e->arena, "Group%s", type);
        shape.dims[0] = kr_dim_floor_div(e->builder->dims, shape.dims[0], groups);
        shape = kr_shape_insert(e->builder->ctx, shape, 0, groups);
    }
    kr_out_tensor *x = kr_operand(e, 0), *filter = kr_ov_shaped(e, node->inputs[1], shape);
    kr_out_tensor *y = kr_ov_finish(e, type, KR_TENSORS(x, filter));
    set_window(e, node);
    kr_set_ints(e, "dilations", node->attrs.window.dilation, y->shape.rank - 2);
    return kr_ov_add_bias(e, y, 1);
}

kr_out_tensor *kr_ov_translate_pool(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *y = kr_ov_finish(e, e->row->type, kr_operands(e));
    set_window(e, node);
    kr_set_ints(e, "kernel", node->attrs.window.size, y->shape.rank - 2);
    return y;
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

kr_out_tensor *kr_ov_translate_resize(kr_emitter *e, const kr_node *node)
{
    static const char *const modes[] = {
        [KR_NEAREST] = "nearest", [KR_LINEAR] = "linear_onnx", [KR_CUBIC] = "cubic"};
    const kr_resize_attrs *resize = &node->attrs.resize;
    kr_shape shape = node->outputs->shape, none = {0};
    const char *layer = kr_format(
        e->arena,
        "Interpolate-11 mode=%s shape_calculation_mode=sizes coordinate_transformation_mode=%s "
        "nearest_mode=round_prefer_floor antialias=false cube_coeff=%.17g",
        modes[resize->filter],
        grids[resize->filter == KR_NEAREST ? KR_GRID_HALF_PIXEL : resize->grid], resize->cubic_a);
    kr_out_tensor *x = kr_operand(e, 0);
    kr_out_tensor *sizes = kr_emit_size_list(e, kr_shape_between(shape, 2, shape.rank));
    x = kr_ov_finish(e, layer,
                     KR_TENSORS(x, sizes, kr_emit_axes(e, kr_axes_between(2, shape.rank))));
    kr_set_ints(e, "pads_begin", none.dims, shape.rank);
    kr_set_ints(e, "pads_end", none.dims, shape.rank);
    return x;
}
