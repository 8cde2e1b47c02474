/* Resizing. */
#include "ir/ops/rules.h"
#include "ir/sampling.h"

static void infer_resize(kr_dims *dims, kr_node *node)
{
    const kr_value *x = node->inputs[0];
    const kr_resize_attrs *resize = &node->attrs.resize;
    kr_require_axes(dims, x, resize->axes);
    KR_REQUIRE(dims, resize->filter == KR_NEAREST || kr_is_float(x->dtype),
               "only floats can be interpolated, not %s", kr_dtype_name(x->dtype));
    node->outputs->shape = x->shape;
    for (int axis = 0; axis < kr_rank(x); axis++) {
        if (!kr_has_axis(resize->axes, axis))
            continue;
        kr_dim size = resize->size.dims[axis];
        KR_REQUIRE(dims, kr_size(x, axis) != 0 || kr_dim_range(dims, size).low <= 0,
                   "an empty axis cannot be resized to %s", kr_dim_text(dims, size));
        node->outputs->shape.dims[axis] = size;
    }
}

static kr_value *fold_resize(kr_builder *b, const kr_node *node)
{
    (void)b;
    return node->attrs.resize.axes ? NULL : node->inputs[0];
}

const kr_family kr_family_resize = {
    .fields = KR_FIELDS(
        KR_FIELD("axes", AXES, resize.axes),
        KR_ENUM_FIELD("filter", resize.filter, "nearest", "linear", "cubic"),
        KR_ENUM_FIELD("grid", resize.grid, "half_pixel", "symmetric", "pytorch", "align_corners",
                      "asymmetric", "shifted", "crop"),
        KR_ENUM_FIELD("rounding", resize.rounding, "half_down", "half_up", "down", "up",
                      "by_scale"),
        KR_FIELD("antialias", BOOL, resize.antialias),
        KR_FIELD("exclude_outside", BOOL, resize.exclude_outside),
        KR_FIELD("cubic_a", REAL, resize.cubic_a), KR_FIELD("fill", REAL, resize.fill),
        KR_FIELD("size", SHAPE, resize.size), KR_FIELD("scale", AXIS_REALS, resize.scale),
        KR_FIELD("start", AXIS_REALS, resize.start), KR_FIELD("end", AXIS_REALS, resize.end)),
    .infer = infer_resize,
    .aligned = kr_first_aligned,
    .fold = fold_resize,
};

/* Whether the axis's scale says nothing that its sizes do not. */
static bool scale_is_needless(kr_dims *dims, const kr_resize_attrs *resize, int axis, kr_dim from)
{
    kr_dim to = resize->size.dims[axis];
    double scale = resize->scale[axis];
    if (!kr_resize_uses_scale(resize))
        return true;
    if (kr_is_static(from) && kr_is_static(to))
        return scale * (double)from == (double)to;
    return scale == (double)kr_whole_factor(dims, from, to);
}

static bool may_shrink(kr_dims *dims, const kr_resize_attrs *resize, int axis, kr_dim from)
{
    kr_dim to = resize->size.dims[axis];
    if (resize->scale[axis] != 0)
        return resize->scale[axis] < 1;
    return !kr_whole_factor(dims, from, to) && !kr_dim_at_most(dims, from, to);
}

static bool copies_axis(const kr_resize_attrs *resize, int axis, kr_dim from)
{
    bool whole =
        resize->grid != KR_GRID_CROP || (resize->start[axis] == 0 && resize->end[axis] == 1);
    return whole && resize->size.dims[axis] == from && resize->scale[axis] == 0;
}

/* Clears whatever has no effect, so that equal resizes look equal and targets see the plainest. */
kr_value *kr_resize(kr_builder *b, kr_value *x, kr_resize_attrs attrs)
{
    kr_require_axes(b->dims, x, attrs.axes);
    bool shrinks = false, has_scale = false;
    attrs.size.rank = kr_rank(x);
    for (int axis = 0; axis < KR_MAX_RANK; axis++) {
        if (kr_has_axis(attrs.axes, axis)) {
            if (scale_is_needless(b->dims, &attrs, axis, kr_size(x, axis)))
                attrs.scale[axis] = 0;
            if (copies_axis(&attrs, axis, kr_size(x, axis)))
                attrs.axes &= ~KR_AXIS(axis);
        }
        if (kr_has_axis(attrs.axes, axis)) {
            shrinks |= may_shrink(b->dims, &attrs, axis, kr_size(x, axis));
            has_scale |= attrs.scale[axis] != 0;
        } else {
            attrs.size.dims[axis] = 0;
            attrs.scale[axis] = attrs.start[axis] = attrs.end[axis] = 0;
        }
    }
    if (attrs.grid == KR_GRID_SYMMETRIC && !has_scale)
        attrs.grid = KR_GRID_HALF_PIXEL;
    attrs.antialias &= shrinks && attrs.filter != KR_NEAREST;
    attrs.exclude_outside &= attrs.antialias || attrs.filter == KR_CUBIC;
    return kr_build(b, KR_OP_RESIZE, KR_VALUES(x), &(kr_attrs){.resize = attrs});
}
