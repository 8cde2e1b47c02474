/* The composites that stay one layer: each in the forms that the CPU plugin gets right. */
#include <math.h>

#include "ir/composite.h"
#include "targets/openvino/emitter.h"

#define F32 KR_ONLY(KR_F32)

/* ---- What is kept ---- */

static const char *check_grid_sample(kr_builder *b, const kr_node *node)
{
    (void)b;
    bool fits = kr_rank(node->outputs) == 4 && node->inputs[1]->dtype == KR_F32;
    return fits ? NULL : "it takes 2-D images and a float32 grid";
}

static const char *check_roi_align(kr_builder *b, const kr_node *node)
{
    (void)b;
    double scale = node->attrs.composite.roi_align.scale;
    if (!(scale > 0 && isfinite(scale)) || node->inputs[1]->dtype != KR_F32)
        return "it takes float32 regions and a positive scale";
    if (node->attrs.composite.roi_align.half_pixel &&
        !node->attrs.composite.roi_align.sampling_ratio)
        return "an empty region would give NaN";
    return node->attrs.composite.roi_align.takes_max ? "its maximum is of whole samples" : NULL;
}

static const char *check_gather_elements(kr_builder *b, const kr_node *node)
{
    (void)b;
    const kr_value *x = node->inputs[0], *indices = node->inputs[1];
    for (int axis = 0; axis < kr_rank(x); axis++)
        if (axis != node->attrs.composite.elements.axis &&
            kr_size(x, axis) != kr_size(indices, axis))
            return "the indices must span the other axes";
    return NULL;
}

/* Not Mish or SoftPlus: far below zero they give 0, where the result is only small. */
const kr_op_support kr_ov_composites[KR_COMPOSITE_COUNT] = {
    [KR_COMPOSITE_RNN] = {F32, .check = kr_ov_check_sequence},
    [KR_COMPOSITE_GRU] = {F32, .check = kr_ov_check_sequence},
    [KR_COMPOSITE_LSTM] = {F32, .check = kr_ov_check_sequence},
    [KR_COMPOSITE_GRID_SAMPLE] = {F32, .check = check_grid_sample},
    [KR_COMPOSITE_ROI_ALIGN] = {F32, .check = check_roi_align},
    [KR_COMPOSITE_GATHER_ELEMENTS] = {F32, .check = check_gather_elements},
    [KR_COMPOSITE_ACOS] = {F32},
    [KR_COMPOSITE_ACOSH] = {F32},
    [KR_COMPOSITE_ASIN] = {F32},
    [KR_COMPOSITE_ASINH] = {F32},
    [KR_COMPOSITE_ATAN] = {F32},
    [KR_COMPOSITE_ATANH] = {F32},
    [KR_COMPOSITE_COSH] = {F32},
    [KR_COMPOSITE_SINH] = {F32},
    [KR_COMPOSITE_TAN] = {F32},
};

/* ---- Layers ---- */

static const char *grid_sample_data(kr_ov_emitter *e, const kr_composite_attrs *attrs)
{
    static const char *const filters[] = {"nearest", "bilinear", "bicubic"};
    static const char *const paddings[] = {"zeros", "border", "reflection"};
    return kr_format(e->arena, "align_corners=\"%s\" mode=\"%s\" padding_mode=\"%s\"",
                     attrs->grid_sample.aligned ? "true" : "false",
                     filters[attrs->grid_sample.filter], paddings[attrs->grid_sample.padding]);
}

static const char *roi_align_data(kr_ov_emitter *e, const kr_composite_attrs *attrs)
{
    const kr_value *y = e->node->outputs;
    return kr_format(e->arena,
                     "pooled_h=\"%lld\" pooled_w=\"%lld\" sampling_ratio=\"%lld\" "
                     "spatial_scale=\"%s\" mode=\"avg\" aligned_mode=\"%s\"",
                     (long long)kr_size(y, 2), (long long)kr_size(y, 3),
                     (long long)attrs->roi_align.sampling_ratio,
                     kr_ov_real_text(e, attrs->roi_align.scale),
                     attrs->roi_align.half_pixel ? "half_pixel_for_nn" : "asymmetric");
}

static const char *elements_data(kr_ov_emitter *e, const kr_composite_attrs *attrs)
{
    return kr_format(e->arena, "axis=\"%d\"", attrs->elements.axis);
}

/* These take the node's operands as they are. */
static const struct {
    const char *type;
    const char *(*data)(kr_ov_emitter *e, const kr_composite_attrs *attrs);
} layers[KR_COMPOSITE_COUNT] = {
    [KR_COMPOSITE_GRID_SAMPLE] = {"GridSample-9", grid_sample_data},
    [KR_COMPOSITE_ROI_ALIGN] = {"ROIAlign-9", roi_align_data},
    [KR_COMPOSITE_GATHER_ELEMENTS] = {"GatherElements-6", elements_data},
    [KR_COMPOSITE_ACOS] = {"Acos-1"},
    [KR_COMPOSITE_ACOSH] = {"Acosh-4"},
    [KR_COMPOSITE_ASIN] = {"Asin-1"},
    [KR_COMPOSITE_ASINH] = {"Asinh-4"},
    [KR_COMPOSITE_ATAN] = {"Atan-1"},
    [KR_COMPOSITE_ATANH] = {"Atanh-4"},
    [KR_COMPOSITE_COSH] = {"Cosh-1"},
    [KR_COMPOSITE_SINH] = {"Sinh-1"},
    [KR_COMPOSITE_TAN] = {"Tan-1"},
};

int kr_ov_emit_composite(kr_ov_emitter *e)
{
    const kr_composite_attrs *attrs = &e->node->attrs.composite;
    if (!layers[attrs->kind].type)
        return kr_ov_emit_sequence(e);
    int ports[KR_MAX_ROLES];
    for (int i = 0; i < e->node->input_count; i++)
        ports[i] = kr_ov_input(e, i);
    const char *data = layers[attrs->kind].data ? layers[attrs->kind].data(e, attrs) : NULL;
    return kr_ov_finish(e, layers[attrs->kind].type, data,
                        (kr_ov_ports){.items = ports, .count = e->node->input_count});
}
