/* Operators that read or write images at computed places: grids, regions and patches. */
#include "formulas/images.h"
#include "import/onnx/ops/window.h"

/* Opset 20 renamed two of the modes. */
static kr_resize_filter filter_of(kr_onnx_node *node)
{
    static const kr_resize_filter filters[] = {KR_LINEAR, KR_LINEAR, KR_NEAREST, KR_CUBIC,
                                               KR_CUBIC};
    return filters[kr_onnx_choice(node, "mode",
                                  KR_CHOICES("linear", "bilinear", "nearest", "cubic", "bicubic"))];
}

static void import_grid_sample(kr_builder *b, kr_onnx_node *node)
{
    kr_composite_attrs attrs = {.kind = KR_COMPOSITE_GRID_SAMPLE};
    attrs.grid_sample.filter = filter_of(node);
    attrs.grid_sample.padding =
        kr_onnx_choice(node, "padding_mode", KR_CHOICES("zeros", "border", "reflection"));
    attrs.grid_sample.aligned = kr_onnx_int(node, "align_corners", 0);
    kr_onnx_composite(b, node, attrs, kr_onnx_roles(node, 2, 2));
}

static void import_affine_grid(kr_builder *b, kr_onnx_node *node)
{
    kr_value *theta = kr_onnx_input(node, 0);
    kr_shape shape = kr_sizes_of(b, kr_onnx_input(node, 1));
    kr_onnx_set_output(node, 0,
                       kr_affine_grid(b, theta, shape, kr_onnx_int(node, "align_corners", 0)));
}

static void import_roi_align(kr_builder *b, kr_onnx_node *node)
{
    kr_composite_attrs attrs = {.kind = KR_COMPOSITE_ROI_ALIGN};
    attrs.roi_align.height = kr_onnx_count_or_one(b, node, "output_height");
    attrs.roi_align.width = kr_onnx_count_or_one(b, node, "output_width");
    attrs.roi_align.sampling_ratio = kr_onnx_int(node, "sampling_ratio", 0);
    attrs.roi_align.scale = kr_onnx_float(node, "spatial_scale", 1);
    attrs.roi_align.half_pixel =
        kr_onnx_choice(node, "coordinate_transformation_mode",
                       KR_CHOICES("half_pixel", "output_half_pixel")) == 0 &&
        kr_onnx_opset(node) >= 16;
    attrs.roi_align.takes_max = kr_onnx_choice(node, "mode", KR_CHOICES("avg", "max"));
    kr_onnx_composite(b, node, attrs, kr_onnx_roles(node, 3, 3));
}

static void import_max_roi_pool(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0), *boxes = kr_onnx_input(node, 1);
    kr_shape pooled = KR_SHAPE(0, 0);
    kr_onnx_spatial_list(b, node, "pooled_shape", 2, pooled.dims);
    double scale = kr_onnx_float(node, "spatial_scale", 1);
    kr_onnx_set_output(node, 0, kr_max_roi_pool(b, x, boxes, pooled, scale));
}

static void import_col2im(kr_builder *b, kr_onnx_node *node)
{
    kr_roles in = kr_onnx_roles(node, 3, 3);
    kr_composite_attrs attrs = {.kind = KR_COMPOSITE_COL2IM};
    int64_t count = kr_require_static(b->dims, kr_shape_count(b->dims, in.items[1]->shape),
                                      "the length of a list of sizes");
    kr_require_modest_rank(b, count);
    attrs.patches.window = kr_onnx_window_steps(b, node, (int)count);
    kr_onnx_composite(b, node, attrs, in);
}

static void import_deform_conv(kr_builder *b, kr_onnx_node *node)
{
    kr_roles in = kr_onnx_roles(node, 3, 5);
    kr_composite_attrs attrs = {.kind = KR_COMPOSITE_DEFORM_CONV};
    attrs.patches.window = kr_onnx_written_window(b, node, in.items[0], in.items[1]);
    attrs.patches.groups = kr_onnx_count_or_one(b, node, "group");
    attrs.patches.offset_groups = kr_onnx_count_or_one(b, node, "offset_group");
    kr_onnx_composite(b, node, attrs, in);
}

const kr_onnx_op kr_onnx_sampling_ops[] = {
    {"AffineGrid", import_affine_grid},
    {"Col2Im", import_col2im, .limits = "more than three spatial axes"},
    {"DeformConv", import_deform_conv,
     .limits = "more than three spatial axes, or a filter of dynamic shape"},
    {"GridSample", import_grid_sample, .limits = "more than three spatial axes"},
    {"MaxRoiPool", import_max_roi_pool},
    {"RoiAlign", import_roi_align},
    {"com.microsoft.GridSample", import_grid_sample},
    {0},
};
