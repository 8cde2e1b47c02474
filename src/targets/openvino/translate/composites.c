/* The composites that stay one layer: each in the forms that the CPU plugin gets right. */
#include <math.h>

#include "ir/composite.h"
#include "targets/openvino/translate/translate.h"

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
    [KR_COMPOSITE_ATTENTION] = {F32, .check = kr_ov_check_attention},
    [KR_COMPOSITE_ROTARY] = {F32},
    [KR_COMPOSITE_WINDOW_MASK] = {KR_ONLY(KR_BOOL)},
    [KR_COMPOSITE_GRID_SAMPLE] = {F32, .check = check_grid_sample},
    [KR_COMPOSITE_ROI_ALIGN] = {F32, .check = check_roi_align},
    [KR_COMPOSITE_GATHER_ELEMENTS] = {F32, .check = check_gather_elements},
    [KR_COMPOSITE_DEPTH_TO_SPACE] = {F32},
    [KR_COMPOSITE_SWISH] = {F32},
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

static const char *grid_sample_layer(kr_emitter *e, const kr_composite_attrs *attrs)
{
    static const char *const filters[] = {"nearest", "bilinear", "bicubic"};
    static const char *const paddings[] = {"zeros", "border", "reflection"};
    return kr_format(e->arena, "GridSample-9 align_corners=%s mode=%s padding_mode=%s",
                     kr_ov_truth(attrs->grid_sample.aligned), filters[attrs->grid_sample.filter],
                     paddings[attrs->grid_sample.padding]);
}

static const char *roi_align_layer(kr_emitter *e, const kr_composite_attrs *attrs)
{
    const kr_value *y = e->node->outputs;
    return kr_format(e->arena,
                     "ROIAlign-9 pooled_h=%lld pooled_w=%lld sampling_ratio=%lld "
                     "spatial_scale=%.17g mode=avg aligned_mode=%s",
                     (long long)kr_size(y, 2), (long long)kr_size(y, 3),
                     (long long)attrs->roi_align.sampling_ratio, attrs->roi_align.scale,
                     attrs->roi_align.half_pixel ? "half_pixel_for_nn" : "asymmetric");
}

/* The layer that takes the node's operands as they are. */
static const char *layer_for(kr_emitter *e, const kr_composite_attrs *attrs)
{
    switch (attrs->kind) {
    case KR_COMPOSITE_GRID_SAMPLE: return grid_sample_layer(e, attrs);
    case KR_COMPOSITE_ROI_ALIGN: return roi_align_layer(e, attrs);
    case KR_COMPOSITE_GATHER_ELEMENTS:
        return kr_format(e->arena, "GatherElements-6 axis=%d", attrs->elements.axis);
    case KR_COMPOSITE_DEPTH_TO_SPACE:
        return kr_format(e->arena, "DepthToSpace-1 block_size=%lld mode=%s",
                         (long long)attrs->shuffle.block,
                         attrs->shuffle.blocks_first ? "blocks_first" : "depth_first");
    case KR_COMPOSITE_SWISH: return "Swish-4";
    case KR_COMPOSITE_ACOS: return "Acos-1";
    case KR_COMPOSITE_ACOSH: return "Acosh-4";
    case KR_COMPOSITE_ASIN: return "Asin-1";
    case KR_COMPOSITE_ASINH: return "Asinh-4";
    case KR_COMPOSITE_ATAN: return "Atan-1";
    case KR_COMPOSITE_ATANH: return "Atanh-4";
    case KR_COMPOSITE_COSH: return "Cosh-1";
    case KR_COMPOSITE_SINH: return "Sinh-1";
    case KR_COMPOSITE_TAN: return "Tan-1";
    default: return NULL;
    }
}

kr_out_tensor *kr_ov_translate_composite(kr_emitter *e, const kr_node *node)
{
    switch (node->attrs.composite.kind) {
    case KR_COMPOSITE_RNN:
    case KR_COMPOSITE_GRU:
    case KR_COMPOSITE_LSTM: return kr_ov_translate_sequence(e, node);
    case KR_COMPOSITE_ATTENTION: return kr_ov_translate_attention(e, node);
    case KR_COMPOSITE_ROTARY: return kr_ov_translate_rotary(e, node);
    case KR_COMPOSITE_WINDOW_MASK: return kr_ov_translate_window_mask(e, node);
    default: return kr_ov_finish(e, layer_for(e, &node->attrs.composite), kr_operands(e));
    }
}
