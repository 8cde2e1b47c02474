/* Sampling on grids, and torchvision's operators. */
#include "formulas/images.h"
#include "formulas/nms.h"
#include "import/pytorch/ops/shared.h"

static int64_t count_at(kr_aten_node *node, int position, int64_t least, int64_t most)
{
    int64_t number = kr_aten_int_of(node, kr_aten_at(node, position));
    KR_REQUIRE(node->b, number >= least && number <= most, "argument %d is out of range",
               position + 1);
    return number;
}

static void import_grid_sample(kr_builder *b, kr_aten_node *node)
{
    static const kr_resize_filter filters[] = {KR_LINEAR, KR_NEAREST, KR_CUBIC};
    kr_composite_attrs attrs = {.kind = KR_COMPOSITE_GRID_SAMPLE};
    attrs.grid_sample.filter = filters[count_at(node, 2, 0, KR_COUNT_OF(filters) - 1)];
    attrs.grid_sample.padding = count_at(node, 3, KR_GRID_ZEROS, KR_GRID_REFLECTION);
    attrs.grid_sample.aligned = kr_aten_flag(node, "align_corners");
    kr_value *x = kr_aten_operand(node, 0);
    kr_aten_set(node, kr_composite_result(b, attrs, (kr_roles){{x, kr_aten_operand(node, 1)}}));
}

static void import_affine_grid(kr_builder *b, kr_aten_node *node)
{
    kr_shape shape = kr_aten_sizes(node, kr_aten_at(node, 1));
    kr_aten_set(node, kr_affine_grid(b, kr_aten_input(node, 0), shape,
                                     kr_aten_flag(node, "align_corners")));
}

/* It keeps every box that nothing suppresses, so the boxes bound its result. */
static void import_nms(kr_builder *b, kr_aten_node *node)
{
    kr_roles in = {{kr_with_rank(b, kr_cast(b, kr_aten_input(node, 0), KR_F32), 3)}};
    in.items[KR_NMS_SCORES] = kr_with_rank(b, kr_cast(b, kr_aten_input(node, 1), KR_F32), 3);
    in.items[KR_NMS_LIMIT] = kr_full(b, KR_I64, KR_SHAPE(1), KR_MAX_RUNTIME_DIM);
    in.items[KR_NMS_OVERLAP] = kr_with_rank(b, kr_cast(b, kr_aten_input(node, 2), KR_F32), 1);
    kr_value *rows =
        kr_composite_result(b, (kr_composite_attrs){.kind = KR_COMPOSITE_NON_MAX_SUPPRESSION}, in);
    kr_aten_set(node, kr_pick(b, rows, 1, 2));
}

/* A box comes after the number of its image. */
static void import_roi_align(kr_builder *b, kr_aten_node *node)
{
    kr_composite_attrs attrs = {.kind = KR_COMPOSITE_ROI_ALIGN};
    attrs.roi_align.scale = kr_aten_real_of(node, kr_aten_at(node, 2));
    attrs.roi_align.height = count_at(node, 3, 1, KR_MAX_SIZE);
    attrs.roi_align.width = count_at(node, 4, 1, KR_MAX_SIZE);
    attrs.roi_align.sampling_ratio = kr_max64(kr_aten_int(node, "sampling_ratio", 0), 0);
    attrs.roi_align.half_pixel = kr_aten_flag(node, "aligned");
    kr_roles in = {{kr_aten_operand(node, 0)}};
    kr_value *rows = kr_aten_operand(node, 1);
    in.items[1] = kr_slice_axis(b, rows, 1, 1, 4, 1);
    in.items[2] = kr_cast(b, kr_pick(b, rows, 1, 0), KR_I64);
    kr_aten_set(node, kr_composite_result(b, attrs, in));
}

static void import_roi_pool(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_operand(node, 0), *boxes = kr_aten_operand(node, 1);
    kr_shape pooled =
        KR_SHAPE(count_at(node, 3, 1, KR_MAX_SIZE), count_at(node, 4, 1, KR_MAX_SIZE));
    kr_aten_set(node,
                kr_max_roi_pool(b, x, boxes, pooled, kr_aten_real_of(node, kr_aten_at(node, 2))));
}

static void import_deform_conv(kr_builder *b, kr_aten_node *node)
{
    enum { INPUT, FILTER, OFFSETS, MASK, BIAS };
    enum { STRIDES = 5, PADS = 7, DILATIONS = 9, GROUPS = 11 };
    static const int order[] = {INPUT, FILTER, OFFSETS, BIAS, MASK};
    kr_roles in = {0};
    for (int i = 0; i < KR_COUNT_OF(order); i++)
        in.items[i] = kr_aten_operand(node, order[i]);
    in.items[4] = kr_aten_flag(node, "use_mask") ? in.items[4] : NULL;
    kr_require_rank(b->dims, in.items[INPUT], "the input", 4);
    kr_require_rank(b->dims, in.items[FILTER], "the filter", 4);
    kr_composite_attrs attrs = {.kind = KR_COMPOSITE_DEFORM_CONV, .patches = {kr_unit_window()}};
    kr_window *window = &attrs.patches.window;
    for (int i = 0; i < 2; i++) {
        window->size[i] =
            kr_require_static(b->dims, kr_size(in.items[FILTER], i + 2), "the filter's shape");
        window->stride[i] = count_at(node, STRIDES + i, 1, KR_MAX_SIZE);
        window->before[i] = window->after[i] = count_at(node, PADS + i, 0, KR_MAX_SIZE);
        window->dilation[i] = count_at(node, DILATIONS + i, 1, KR_MAX_SIZE);
    }
    attrs.patches.groups = count_at(node, GROUPS, 1, KR_MAX_SIZE);
    attrs.patches.offset_groups = count_at(node, GROUPS + 1, 1, KR_MAX_SIZE);
    kr_aten_set(node, kr_composite_result(b, attrs, in));
}

const kr_aten_op kr_aten_vision_ops[] = {
    {"affine_grid_generator", import_affine_grid},
    {"grid_sampler grid_sampler_2d grid_sampler_3d", import_grid_sample},
    {"torchvision.deform_conv2d", import_deform_conv},
    {"torchvision.nms", import_nms},
    {"torchvision.roi_align", import_roi_align},
    {"torchvision.roi_pool", import_roi_pool},
    {0},
};
