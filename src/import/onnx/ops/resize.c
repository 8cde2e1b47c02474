#include "import/onnx/ops/resize.h"

#include <math.h>

#include "formulas/images.h"
#include "import/onnx/node.h"

enum { UPSAMPLE, RESIZE };

typedef enum aspect_policy { STRETCH, NOT_LARGER, NOT_SMALLER } aspect_policy;

/* The choices are in the order of their enums. */
static kr_resize_attrs read_sampling(kr_onnx_node *node, bool legacy)
{
    kr_resize_attrs attrs = {
        .grid = KR_GRID_ASYMMETRIC, .rounding = KR_ROUND_BY_SCALE, .cubic_a = -0.75};
    attrs.filter = kr_onnx_choice(node, "mode", KR_CHOICES("nearest", "linear", "cubic"));
    if (legacy)
        return attrs;
    attrs.grid = kr_onnx_choice(node, "coordinate_transformation_mode",
                                KR_CHOICES("half_pixel", "half_pixel_symmetric",
                                           "pytorch_half_pixel", "align_corners", "asymmetric",
                                           "tf_half_pixel_for_nn", "tf_crop_and_resize"));
    attrs.rounding =
        kr_onnx_choice(node, "nearest_mode",
                       KR_CHOICES("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"));
    attrs.antialias = kr_onnx_int(node, "antialias", 0) && attrs.filter != KR_NEAREST;
    attrs.exclude_outside = kr_onnx_int(node, "exclude_outside", 0);
    attrs.cubic_a = kr_onnx_float(node, "cubic_coeff_a", -0.75F);
    attrs.fill = kr_onnx_float(node, "extrapolation_value", 0);
    return attrs;
}

static void read_axes(kr_builder *b, kr_onnx_node *node, kr_resize_request *r)
{
    int rank = kr_rank(r->x);
    kr_onnx_ints listed = kr_onnx_int_list(node, "axes");
    r->attrs.axes = listed.count ? kr_onnx_axes(b, listed, rank) : kr_axes_between(0, rank);
    r->attrs.size = r->x->shape;
    r->count = listed.count ? listed.count : rank;
    for (int i = 0; i < r->count; i++)
        r->axes[i] = listed.count ? kr_onnx_axis(b, listed.items[i], rank) : i;
}

/* Before opset 13, an empty tensor stood for an omitted input. */
static kr_value *optional_list(kr_onnx_node *node, int index)
{
    kr_value *list = kr_onnx_optional_input(node, index);
    return list && !kr_shape_is_empty(list->shape) ? list : NULL;
}

static kr_value *list_of(kr_builder *b, kr_value *list, const char *name, int count)
{
    kr_dim length = kr_shape_count(b->dims, list->shape);
    if (kr_dim_differ(b->dims, length, count))
        kr_fail(b->ctx, KR_INVALID_MODEL, "%s must have %d elements, not %s", name, count,
                kr_dim_text(b->dims, length));
    return kr_reshape(b, list, KR_SHAPE(count));
}

static kr_value *real_at(kr_builder *b, kr_value *list, int index)
{
    return kr_cast(b, kr_reshape(b, kr_slice_axis(b, list, 0, index, 1, 1), KR_SCALAR), KR_F32);
}

static kr_value *scales_attribute(kr_builder *b, kr_onnx_node *node)
{
    kr_onnx_floats scales = kr_onnx_float_list(node, "scales");
    const float *items = KR_COPY(b->arena, float, scales.items, scales.count);
    return kr_constant_value(
        b, kr_constant_view(b->arena, KR_F32, KR_SHAPE(scales.count), items, NULL));
}

static void read_scales(kr_builder *b, kr_onnx_node *node, kr_resize_request *r, kr_value *scales)
{
    scales = list_of(b, scales, "scales", r->count);
    for (int i = 0; i < r->count; i++) {
        int axis = r->axes[i];
        r->operands.scale[axis] = real_at(b, scales, i);
        r->attrs.size.dims[axis] = kr_scaled_size(b, kr_size(r->x, axis), r->operands.scale[axis],
                                                  kr_onnx_options(node)->resize_size_epsilon);
    }
}

/* Scales all the axes alike, by the least or the greatest of the ratios asked for. */
static void keep_aspect(kr_builder *b, kr_resize_request *r, aspect_policy policy)
{
    kr_value *scale = NULL;
    for (int i = 0; i < r->count; i++) {
        kr_dim size = kr_size(r->x, r->axes[i]), from = kr_dim_max(b->dims, size, 1);
        kr_dim wanted = kr_dim_add(b->dims, r->attrs.size.dims[r->axes[i]],
                                   kr_dim_sub(b->dims, from, size)); /* 0 / 0 counts as 1 */
        kr_value *to = kr_dim_scalar(b, KR_F32, wanted);
        kr_value *ratio = kr_div(b, to, kr_dim_scalar(b, KR_F32, from));
        scale = scale ? kr_binary(b, policy == NOT_LARGER ? KR_OP_MIN : KR_OP_MAX, scale, ratio)
                      : ratio;
    }
    for (int i = 0; i < r->count; i++) {
        int axis = r->axes[i];
        r->operands.scale[axis] = scale;
        r->attrs.size.dims[axis] = kr_rounded_size(b, kr_size(r->x, axis), scale);
    }
}

static void read_sizes(kr_builder *b, kr_resize_request *r, kr_value *sizes, aspect_policy policy)
{
    kr_shape listed = kr_sizes_of(b, list_of(b, sizes, "sizes", r->count));
    kr_shape_check(b->dims, listed);
    for (int i = 0; i < r->count; i++)
        r->attrs.size.dims[r->axes[i]] = listed.dims[i];
    if (policy != STRETCH)
        keep_aspect(b, r, policy);
}

/* ONNX Runtime also takes a region that covers all the axes when only some are listed. */
static void read_region(kr_builder *b, kr_resize_request *r, kr_value *roi)
{
    int rank = kr_rank(r->x);
    bool covers_all =
        roi && r->count < rank && kr_shape_equal(roi->shape, KR_SHAPE(2 * (kr_dim)rank));
    int count = covers_all ? rank : r->count;
    roi = roi ? list_of(b, roi, "roi", 2 * count) : NULL;
    for (int i = 0; i < r->count; i++) {
        int axis = r->axes[i], index = covers_all ? axis : i;
        r->operands.start[axis] = roi ? real_at(b, roi, index) : kr_scalar(b, KR_F32, 0);
        r->operands.end[axis] = roi ? real_at(b, roi, count + index) : kr_scalar(b, KR_F32, 1);
    }
}

static void read_operands(kr_builder *b, kr_onnx_node *node, kr_resize_request *r)
{
    aspect_policy policy = kr_onnx_choice(node, "keep_aspect_ratio_policy",
                                          KR_CHOICES("stretch", "not_larger", "not_smaller"));
    kr_value *scales = optional_list(node, 2), *sizes = optional_list(node, 3);
    if (!scales == !sizes)
        kr_fail(b->ctx, KR_INVALID_MODEL, "exactly one of scales and sizes must be given");
    if (scales)
        read_scales(b, node, r, scales);
    else
        read_sizes(b, r, sizes, policy);
    if (r->attrs.grid == KR_GRID_CROP)
        read_region(b, r, optional_list(node, 1));
}

static bool to_attribute(kr_builder *b, const kr_value *operand, float *attribute)
{
    double number = 0;
    if (operand && !kr_splat_of(b, operand, &number))
        return false;
    *attribute = (float)number;
    return true;
}

/* The axes whose operands are all known go to the core op, and the others to its formula. */
static kr_value *resize_axes(kr_builder *b, kr_value *x, const kr_resize_request *r, kr_axes axes)
{
    kr_resize_attrs known = r->attrs, computed = r->attrs;
    known.axes = 0;
    for (int axis = 0; axis < kr_rank(x); axis++)
        if (kr_has_axis(axes, axis) &&
            to_attribute(b, r->operands.scale[axis], &known.scale[axis]) &&
            to_attribute(b, r->operands.start[axis], &known.start[axis]) &&
            to_attribute(b, r->operands.end[axis], &known.end[axis]))
            known.axes |= KR_AXIS(axis);
    computed.axes = axes & ~known.axes;
    if (computed.axes)
        x = kr_expand_resize(b, x, &computed, &r->operands);
    return kr_resize(b, x, known);
}

static kr_value *saturated(kr_builder *b, kr_value *x, kr_dtype dtype)
{
    return kr_clamp(b, x, kr_dtype_lowest(dtype), kr_dtype_highest(dtype));
}

/* What is whole in exact arithmetic, a flat region above all, may come out a little short. */
static kr_value *nudged_outward(kr_builder *b, kr_value *x)
{
    return kr_add(b, x, kr_clamp(b, kr_scale(b, x, 0x1p-21), -0x1p-8, 0x1p-8));
}

/* The reference rounds once. ONNX Runtime truncates; but when it antialiases, it rounds halves up
 * after each axis, from the last to the first. */
static kr_value *interpolate_integers(kr_builder *b, const kr_resize_request *r,
                                      bool as_onnx_runtime)
{
    kr_dtype dtype = r->x->dtype;
    kr_value *y =
        kr_cast(b, r->x, as_onnx_runtime || kr_dtype_holds(KR_F32, dtype) ? KR_F32 : KR_F64);
    if (!as_onnx_runtime) {
        y = kr_unary(b, KR_OP_ROUND, resize_axes(b, y, r, r->attrs.axes));
        return kr_cast(b, saturated(b, y, dtype), dtype);
    }
    if (!r->attrs.antialias)
        return kr_cast(b, nudged_outward(b, resize_axes(b, y, r, r->attrs.axes)), dtype);
    for (int axis = kr_rank(y) - 1; axis >= 0; axis--) {
        kr_value *resized = resize_axes(b, y, r, r->attrs.axes & KR_AXIS(axis));
        if (resized != y)
            y = saturated(b, kr_unary(b, KR_OP_FLOOR, kr_offset(b, resized, 0.5)), dtype);
    }
    return kr_cast(b, y, dtype);
}

static void import_resize(kr_builder *b, kr_onnx_node *node)
{
    bool legacy = kr_onnx_variant(node) == UPSAMPLE || kr_onnx_opset(node) < 11;
    kr_resize_request r = {kr_onnx_input(node, 0), .attrs = read_sampling(node, legacy)};
    read_axes(b, node, &r);
    if (!legacy)
        read_operands(b, node, &r);
    else if (kr_onnx_opset(node) < 9)
        read_scales(b, node, &r, scales_attribute(b, node));
    else
        read_scales(b, node, &r, kr_onnx_input(node, 1));

    bool as_onnx_runtime = kr_follow_onnx_runtime(b, &r);
    for (int axis = 0; axis < kr_rank(r.x) && !kr_resize_uses_scale(&r.attrs); axis++)
        r.operands.scale[axis] = NULL;
    bool rounds = r.attrs.filter != KR_NEAREST && !kr_is_float(r.x->dtype);
    if (as_onnx_runtime && !kr_is_float(r.x->dtype))
        r.attrs.fill = trunc(r.attrs.fill);
    kr_onnx_set_output(node, 0,
                       rounds ? interpolate_integers(b, &r, as_onnx_runtime)
                              : resize_axes(b, r.x, &r, r.attrs.axes));
}

const kr_onnx_op kr_onnx_resize_ops[] = {
    {"Resize", import_resize, RESIZE},
    {"Upsample", import_resize, UPSAMPLE, .since = 7},
    {0},
};
