/* Resize, which takes either scales or sizes and derives the other. */
#include <math.h>

#include "ir/sampling.h"
#include "targets/onnx/translate/translate.h"

static const char *const grids[KR_GRID_CROP + 1] = {
    [KR_GRID_HALF_PIXEL] = "half_pixel",      [KR_GRID_SYMMETRIC] = "half_pixel_symmetric",
    [KR_GRID_PYTORCH] = "pytorch_half_pixel", [KR_GRID_ALIGN_CORNERS] = "align_corners",
    [KR_GRID_ASYMMETRIC] = "asymmetric",
};

static bool has_scales(const kr_resize_attrs *resize)
{
    for (int axis = 0; axis < resize->size.rank; axis++)
        if (kr_has_axis(resize->axes, axis) && resize->scale[axis] != 0)
            return true;
    return false;
}

/* The scale from which the runtime would derive the right size; or 0. */
static float scale_of(kr_dims *dims, const kr_node *node, int axis)
{
    enum { DIVISOR = 256 };
    const kr_resize_attrs *resize = &node->attrs.resize;
    kr_dim from = kr_size(node->inputs[0], axis), to = kr_size(node->outputs, axis);
    if (!kr_has_axis(resize->axes, axis))
        return 1;
    float scale = resize->scale[axis];
    if (scale == 0)
        return (float)kr_whole_factor(dims, from, to);
    if (kr_is_static(from) && kr_is_static(to))
        return to != from && floorf(scale * (float)from) == (float)to ? scale : 0;
    float steps = scale * DIVISOR;
    bool is_exact = steps == floorf(steps) && scale <= DIVISOR && (scale < 1 || scale >= 2) &&
                    kr_dim_floor_div(dims, kr_dim_mul(dims, from, (int64_t)steps), DIVISOR) == to;
    return is_exact ? scale : 0;
}

bool kr_onnx_can_take_scales(kr_dims *dims, const kr_node *node)
{
    for (int axis = 0; axis < kr_rank(node->outputs); axis++)
        if (scale_of(dims, node, axis) == 0)
            return false;
    return true;
}

/* KR_ROUND_BY_SCALE is left only if the axes differ, or may. */
static kr_resize_rounding rounding_of(kr_dims *dims, const kr_node *node)
{
    if (node->attrs.resize.rounding != KR_ROUND_BY_SCALE)
        return node->attrs.resize.rounding;
    bool grows = true, shrinks = true;
    for (int axis = 0; axis < kr_rank(node->outputs); axis++) {
        float scale = scale_of(dims, node, axis);
        grows &= scale >= 1;
        shrinks &= scale > 0 && scale <= 1;
    }
    return grows ? KR_ROUND_DOWN : shrinks ? KR_ROUND_UP : KR_ROUND_BY_SCALE;
}

/* The runtime divides by a rounded ratio of the sizes, which can tip a tie. */
static bool picks_alike(const kr_node *node, int axis)
{
    kr_resize_attrs rounded = node->attrs.resize;
    kr_sampling exact = {&node->attrs.resize, axis, kr_size(node->inputs[0], axis),
                         kr_size(node->outputs, axis)};
    if (!kr_has_axis(rounded.axes, axis) || !kr_is_static(exact.from) || !kr_is_static(exact.to) ||
        (float)exact.from * (float)exact.to >= KR_EXACT_RATIO_LIMIT || !exact.from)
        return true;
    rounded.scale[axis] = kr_sampling_scale(exact);
    for (int64_t i = 0; i < exact.to; i++)
        if (kr_sampling_nearest(exact, i) !=
            kr_sampling_nearest((kr_sampling){&rounded, axis, exact.from, exact.to}, i))
            return false;
    return true;
}

static const char *check_nearest(kr_builder *b, const kr_node *node)
{
    for (int axis = 0; axis < kr_rank(node->outputs); axis++)
        if (!picks_alike(node, axis))
            return "it would break a tie the other way";
    return rounding_of(b->dims, node) == KR_ROUND_BY_SCALE ? "it rounds both ways" : NULL;
}

static bool can_interpolate(const kr_resize_attrs *resize, int rank)
{
    bool is_spatial = !(resize->axes & kr_axes_between(0, 2));
    if (resize->filter == KR_CUBIC)
        return rank == 2 || (rank == 4 && is_spatial);
    return rank == 2 || rank == 3 || ((rank == 4 || rank == 5) && is_spatial);
}

const char *kr_onnx_check_resize(kr_builder *b, const kr_node *node)
{
    const kr_dtypes dtypes =
        KR_ONLY(KR_F32) | KR_ONLY(KR_F16) | KR_ONLY(KR_I8) | KR_ONLY(KR_U8) | KR_ONLY(KR_I32);
    const kr_resize_attrs *resize = &node->attrs.resize;
    if (!kr_dtype_in(node->outputs->dtype, dtypes) || !grids[resize->grid])
        return "it has no kernel for this type or these coordinates";
    if (has_scales(resize) && !kr_onnx_can_take_scales(b->dims, node))
        return "its sizes do not follow from its scales";
    if (resize->filter == KR_NEAREST)
        return check_nearest(b, node);
    return can_interpolate(resize, kr_rank(node->outputs)) ? NULL : "it interpolates only images";
}

static kr_out_tensor *resize_by_scales(kr_emitter *e, const kr_node *node)
{
    int rank = kr_rank(node->outputs);
    float *scales = KR_NEW(e->arena, float, rank);
    for (int axis = 0; axis < rank; axis++)
        scales[axis] = scale_of(e->builder->dims, node, axis);
    const kr_constant *list = kr_constant_view(e->arena, KR_F32, KR_SHAPE(rank), scales, NULL);
    return kr_emit_like(e, "Resize", KR_TENSORS(e->operands[0], NULL, kr_emit_constant(e, list)));
}

static kr_out_tensor *translate_resize(kr_emitter *e, const kr_node *node)
{
    static const char *const filters[] = {
        [KR_NEAREST] = "nearest", [KR_LINEAR] = "linear", [KR_CUBIC] = "cubic"};
    static const char *const roundings[KR_ROUND_BY_SCALE + 1] = {
        [KR_ROUND_HALF_DOWN] = "round_prefer_floor",
        [KR_ROUND_HALF_UP] = "round_prefer_ceil",
        [KR_ROUND_DOWN] = "floor",
        [KR_ROUND_UP] = "ceil"};
    const kr_resize_attrs *resize = &node->attrs.resize;
    kr_out_tensor *y = kr_onnx_can_take_scales(e->builder->dims, node)
                           ? resize_by_scales(e, node)
                           : kr_emit_like(e, "Resize",
                                          KR_TENSORS(e->operands[0], NULL, NULL,
                                                     kr_emit_size_list(e, node->outputs->shape)));
    kr_set_text(e, "mode", filters[resize->filter]);
    kr_set_text(e, "coordinate_transformation_mode", grids[resize->grid]);
    if (resize->filter == KR_NEAREST)
        kr_set_text(e, "nearest_mode", roundings[rounding_of(e->builder->dims, node)]);
    if (resize->filter == KR_CUBIC)
        kr_set_real(e, "cubic_coeff_a", resize->cubic_a);
    if (resize->antialias)
        kr_set_int(e, "antialias", 1);
    if (resize->exclude_outside && (resize->filter == KR_CUBIC || resize->antialias))
        kr_set_int(e, "exclude_outside", 1);
    if (resize->grid == KR_GRID_SYMMETRIC)
        kr_require_version(e, 19);
    return y;
}

const kr_translation kr_onnx_resize_translations[KR_OP_COUNT] = {
    [KR_OP_RESIZE] = {.translate = translate_resize},
};
