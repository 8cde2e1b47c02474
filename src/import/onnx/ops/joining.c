/* Operators that join, split, pad and crop. */
#include "formulas/shapes.h"
#include "import/onnx/ops/operands.h"

static void import_concat(kr_builder *b, kr_onnx_node *node)
{
    int64_t written =
        kr_onnx_opset(node) < 4 ? kr_onnx_int(node, "axis", 1) : kr_onnx_required_int(node, "axis");
    int axis = kr_onnx_axis(b, written, kr_rank(kr_onnx_input(node, 0)));
    kr_values parts = {kr_onnx_input_count(node)};
    parts.items = KR_NEW(b->arena, kr_value *, parts.count);
    for (int i = 0; i < parts.count; i++)
        parts.items[i] = kr_onnx_input(node, i);
    kr_onnx_set_output(node, 0, kr_concat(b, parts, axis));
}

/* The sizes of the parts, or NULL if they are to be equal. */
static kr_value *split_sizes(kr_builder *b, kr_onnx_node *node)
{
    kr_onnx_ints list = kr_onnx_int_list(node, "split");
    kr_value *sizes = list.count ? kr_ints(b, KR_I64, KR_SHAPE(list.count), list.items)
                                 : kr_onnx_optional_input(node, 1);
    if (!sizes || kr_shape_is_empty(sizes->shape))
        return NULL;
    kr_same_size(b->dims, kr_shape_count(b->dims, sizes->shape), "the number of sizes",
                 kr_onnx_output_count(node), "that of outputs");
    return sizes;
}

static void import_split(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0), *sizes = split_sizes(b, node);
    int axis = kr_onnx_axis(b, kr_onnx_int(node, "axis", 0), kr_rank(x));
    int count = kr_onnx_output_count(node);
    KR_REQUIRE(b, count > 0 && kr_onnx_int(node, "num_outputs", count) == count,
               "num_outputs must be the number of outputs");

    /* Only with num_outputs may the last of equal parts be smaller. */
    bool ragged = !sizes && kr_onnx_has(node, "num_outputs");
    kr_dim extent = kr_size(x, axis), start = 0;
    kr_dim share = (ragged ? kr_dim_ceil_div : kr_dim_floor_div)(b->dims, extent, count);
    for (int i = 0; i < count; i++) {
        kr_dim size = sizes ? kr_element_as_dim(b, sizes, i) : share;
        if (ragged && i == count - 1)
            size = kr_dim_sub(b->dims, extent, start);
        kr_onnx_set_output(node, i, kr_slice_axis(b, x, axis, start, size, 1));
        start = kr_dim_add(b->dims, start, size);
    }
    kr_same_size(b->dims, start, "the sum of the parts", extent, "the size of the axis");
}

typedef struct margins {
    kr_shape before, after;
} margins;

/* What is left of each amount above zero, after multiplying it by `sign`. */
static margins positive_part(kr_dims *dims, margins m, int sign)
{
    for (int axis = 0; axis < m.before.rank; axis++) {
        m.before.dims[axis] = kr_dim_max(dims, kr_dim_mul(dims, m.before.dims[axis], sign), 0);
        m.after.dims[axis] = kr_dim_max(dims, kr_dim_mul(dims, m.after.dims[axis], sign), 0);
    }
    return m;
}

static kr_value *crop(kr_builder *b, kr_value *x, margins cut)
{
    kr_shape size = x->shape;
    for (int axis = 0; axis < size.rank; axis++) {
        kr_dim total = kr_dim_add(b->dims, cut.before.dims[axis], cut.after.dims[axis]);
        size.dims[axis] = kr_dim_sub(b->dims, size.dims[axis], total);
    }
    return kr_slice(b, x, cut.before, size, kr_shape_filled(size.rank, 1));
}

/* Negative amounts crop. They may eat into a constant border, but the other modes repeat only what
 * the crop leaves. */
static kr_value *pad_or_crop(kr_builder *b, kr_value *x, margins m, kr_pad_mode mode,
                             kr_value *fill)
{
    margins added = positive_part(b->dims, m, 1), cut = positive_part(b->dims, m, -1);
    if (mode == KR_PAD_CONSTANT)
        return crop(b, kr_pad(b, x, added.before, added.after, mode, fill), cut);
    return kr_pad(b, crop(b, x, cut), added.before, added.after, mode, NULL);
}

static margins read_pads(kr_builder *b, kr_onnx_node *node, kr_value *pads, int rank)
{
    kr_shape axes = kr_onnx_axis_list(b, node, 0, 3, rank);
    if (!kr_onnx_optional_input(node, 3))
        axes = kr_leading_axes(rank);
    kr_same_size(b->dims, kr_shape_count(b->dims, pads->shape), "the number of pads", 2 * axes.rank,
                 "twice that of axes");
    margins m = {axes, axes};
    for (int i = 0; i < axes.rank; i++) {
        m.before.dims[i] = kr_element_as_dim(b, pads, i);
        m.after.dims[i] = kr_element_as_dim(b, pads, axes.rank + i);
    }
    m.before = kr_spread_over_axes(b, axes, m.before, kr_shape_filled(rank, 0));
    m.after = kr_spread_over_axes(b, axes, m.after, kr_shape_filled(rank, 0));
    return m;
}

static void import_pad(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0), *pads, *fill;
    if (kr_onnx_opset(node) < 11) {
        kr_onnx_ints list = kr_onnx_int_list(node, "pads");
        pads = kr_ints(b, KR_I64, KR_SHAPE(list.count), list.items);
        fill = kr_scalar(b, x->dtype, kr_onnx_float(node, "value", 0));
    } else {
        pads = kr_onnx_input(node, 1);
        fill = kr_onnx_optional_input(node, 2);
        fill = fill ? kr_as_scalar(b, fill, "constant_value") : NULL;
    }
    kr_pad_mode mode =
        kr_onnx_choice(node, "mode", KR_CHOICES("constant", "reflect", "edge", "wrap"));
    kr_onnx_set_output(node, 0,
                       pad_or_crop(b, x, read_pads(b, node, pads, kr_rank(x)), mode, fill));
}

static void import_center_crop_pad(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    int rank = kr_rank(x);
    kr_shape axes = kr_onnx_axis_list(b, node, INT32_MAX, 0, rank);
    kr_shape shape = kr_spread_over_axes(b, axes.rank ? axes : kr_leading_axes(rank),
                                         kr_sizes_of(b, kr_onnx_input(node, 1)), x->shape);
    margins added = {shape, shape};
    kr_shape start = shape;
    for (int axis = 0; axis < rank; axis++) {
        kr_dim padded = kr_dim_max(b->dims, shape.dims[axis], kr_size(x, axis));
        kr_dim growth = kr_dim_sub(b->dims, padded, kr_size(x, axis));
        added.before.dims[axis] = kr_dim_floor_div(b->dims, growth, 2);
        added.after.dims[axis] = kr_dim_sub(b->dims, growth, added.before.dims[axis]);
        start.dims[axis] =
            kr_dim_floor_div(b->dims, kr_dim_sub(b->dims, padded, shape.dims[axis]), 2);
    }
    x = kr_pad(b, x, added.before, added.after, KR_PAD_CONSTANT, NULL);
    kr_onnx_set_output(node, 0, kr_slice(b, x, start, shape, kr_shape_filled(rank, 1)));
}

const kr_onnx_op kr_onnx_joining_ops[] = {
    {"CenterCropPad", import_center_crop_pad},
    {"Concat", import_concat},
    {"Pad", import_pad, .since = 2},
    {"Split", import_split},
    {0},
};
