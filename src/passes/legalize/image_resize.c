/* TensorFlow and LiteRT resize axes 1 and 2 of a rank-4 tensor, with a scale that they derive from
 * the sizes. Their kernels are used only where they read the same positions as the op that they
 * stand for. */
#include "passes/legalize/image_resize.h"

#include <math.h>

#include "ir/sampling.h"

#define IMAGE_AXES (KR_AXIS(1) | KR_AXIS(2))

/* Two units of float32 rounding on an axis of 2048 elements. */
#define POSITION_TOLERANCE 0x1p-12F

enum { MAX_COMPARED_SIZE = 1 << 22, FIXED_POINT_BITS = 16 };

/* A set of kr_image_grids. */
typedef unsigned grids;
#define ALL_GRIDS (KR_ONLY(KR_IMAGE_GRID_COUNT) - 1)

/* ---- Static sizes: compare every position ---- */

/* Measured from the first element's edge for half-pixel centres, else from its middle. */
static float builtin_distance(kr_image_grid grid, kr_sampling s, int64_t i)
{
    int corners = grid == KR_IMAGE_ALIGN_CORNERS && s.to > 1;
    float step = (float)(s.from - corners) / (float)(s.to - corners);
    return ((float)i + (grid == KR_IMAGE_HALF_PIXEL ? 0.5F : 0)) * step;
}

/* Without flags, the kernel for bytes works in fixed point; and quantizing makes bytes of floats.
 */
static bool copies_same_element(kr_image_grid grid, kr_sampling s, int64_t i)
{
    int64_t wanted = kr_sampling_nearest(s, i), last = s.from - 1;
    int64_t fixed_step = (s.from << FIXED_POINT_BITS) / s.to + 1;
    if (grid == KR_IMAGE_ASYMMETRIC && kr_min64(i * fixed_step >> FIXED_POINT_BITS, last) != wanted)
        return false;
    float distance = builtin_distance(grid, s, i);
    float whole = grid == KR_IMAGE_ALIGN_CORNERS ? roundf(distance) : floorf(distance);
    return kr_min64((int64_t)whole, last) == wanted;
}

static bool blends_same_position(kr_image_grid grid, kr_sampling s, int64_t i)
{
    float last = (float)(s.from - 1);
    float position = builtin_distance(grid, s, i) - (grid == KR_IMAGE_HALF_PIXEL ? 0.5F : 0);
    float wanted = fminf(fmaxf(kr_sampling_position(s, i), 0), last);
    return fabsf(fminf(fmaxf(position, 0), last) - wanted) <= POSITION_TOLERANCE;
}

static bool samples_alike(kr_image_grid grid, kr_sampling s)
{
    bool nearest = s.resize->filter == KR_NEAREST;
    for (int64_t i = 0; i < s.to; i++)
        if (kr_sampling_is_outside(s, i) ||
            !(nearest ? copies_same_element : blends_same_position)(grid, s, i))
            return false;
    return true;
}

static grids static_grids(kr_sampling s)
{
    grids matching = 0;
    if (s.from < 1 || s.to < 1 || kr_max64(s.from, s.to) > MAX_COMPARED_SIZE)
        return 0;
    for (kr_image_grid grid = 0; grid < KR_IMAGE_GRID_COUNT; grid++)
        if (samples_alike(grid, s))
            matching |= KR_ONLY(grid);
    return matching;
}

/* ---- Dynamic sizes: compare the formulas ---- */

/* Nearest is safe only where it repeats each element, since half-pixel centres then fall far from
 * any tie. All grids but two have that factor as their period, so a short axis shows them whole. */
static grids repeating_grids(const kr_resize_attrs *resize, int axis, int64_t factor)
{
    if (!factor || resize->grid == KR_GRID_ALIGN_CORNERS || resize->grid == KR_GRID_CROP)
        return 0;
    return static_grids((kr_sampling){resize, axis, 3, 3 * kr_min64(factor, MAX_COMPARED_SIZE)}) &
           KR_ONLY(KR_IMAGE_HALF_PIXEL);
}

static grids dynamic_grids(kr_dims *dims, const kr_resize_attrs *resize, int axis, kr_dim from)
{
    kr_dim to = resize->size.dims[axis];
    if (resize->scale[axis] != 0)
        return 0;
    int64_t factor = kr_whole_factor(dims, from, to);
    if (resize->filter == KR_NEAREST)
        return repeating_grids(resize, axis, factor);
    bool never_lone = factor || kr_dim_differ(dims, to, 1);
    switch (resize->grid) {
    case KR_GRID_ASYMMETRIC: return KR_ONLY(KR_IMAGE_ASYMMETRIC);
    case KR_GRID_HALF_PIXEL: return KR_ONLY(KR_IMAGE_HALF_PIXEL);
    case KR_GRID_PYTORCH: return never_lone ? KR_ONLY(KR_IMAGE_HALF_PIXEL) : 0;
    case KR_GRID_ALIGN_CORNERS: return KR_ONLY(KR_IMAGE_ALIGN_CORNERS);
    default: return 0;
    }
}

/* ---- Choosing ---- */

/* Whether fixed point could move the elements of an axis that is not resized. */
static bool may_drift(kr_dims *dims, const kr_resize_attrs *resize, kr_dim size)
{
    return resize->filter == KR_NEAREST && !kr_dim_at_most(dims, size, 1 << FIXED_POINT_BITS);
}

static grids grids_of_axis(kr_dims *dims, const kr_node *node, int axis)
{
    const kr_resize_attrs *resize = &node->attrs.resize;
    kr_dim from = node->inputs[0]->shape.dims[axis], to = node->outputs->shape.dims[axis];
    if (!kr_has_axis(resize->axes, axis))
        return ALL_GRIDS & ~(may_drift(dims, resize, from) ? KR_ONLY(KR_IMAGE_ASYMMETRIC) : 0);
    if (kr_is_static(from) && kr_is_static(to))
        return static_grids((kr_sampling){resize, axis, from, to});
    return dynamic_grids(dims, resize, axis, from);
}

static grids grids_of_image(kr_dims *dims, const kr_node *node)
{
    return grids_of_axis(dims, node, 1) & grids_of_axis(dims, node, 2);
}

static bool has_kernel(const kr_node *node)
{
    const kr_resize_attrs *resize = &node->attrs.resize;
    if (resize->filter == KR_NEAREST)
        return kr_dtype_holds(KR_F32, node->outputs->dtype);
    return resize->filter == KR_LINEAR && !resize->antialias;
}

const char *kr_check_image_resize(kr_builder *b, const kr_node *node)
{
    if (!has_kernel(node) || node->outputs->dtype != KR_F32)
        return "it has no such filter for this type";
    if (kr_rank(node->outputs) != 4 || (node->attrs.resize.axes & ~IMAGE_AXES))
        return "it resizes only the height and width of a channels-last image";
    return grids_of_image(b->dims, node) ? NULL : "it would sample other positions";
}

kr_image_grid kr_image_resize_grid(kr_dims *dims, const kr_node *node)
{
    return (kr_image_grid)__builtin_ctz(grids_of_image(dims, node));
}

/* ---- Lowering ---- */

static kr_value *resize_only(kr_builder *b, kr_value *x, kr_resize_attrs attrs, kr_axes axes)
{
    attrs.axes = axes;
    return kr_resize(b, x, attrs);
}

/* Resizes the one or two axes from `first` up to `end` as an image's height and width. */
static kr_value *resize_as_image(kr_builder *b, kr_value *x, const kr_resize_attrs *resize,
                                 int first, int end)
{
    kr_shape shape = x->shape;
    bool is_image = shape.rank == 4 && !(kr_axes_between(first, end) & ~IMAGE_AXES);
    if (is_image && !may_drift(b->dims, resize, shape.dims[first == 1 ? 2 : 1]))
        return resize_only(b, x, *resize, kr_axes_between(first, end));
    kr_value *image = kr_merge_axes(b, kr_merge_axes(b, x, end, shape.rank), 0, first);
    int to = end - first == 2 ? 1 : 2;
    if (to == 2)
        image = kr_unsqueeze(b, image, 1);

    kr_resize_attrs attrs = *resize;
    attrs.axes = kr_axes_between(to, 3);
    for (int from = first; from < end; from++, to++) {
        attrs.size.dims[to] = shape.dims[from] = resize->size.dims[from];
        attrs.scale[to] = resize->scale[from];
        attrs.start[to] = resize->start[from];
        attrs.end[to] = resize->end[from];
    }
    return kr_reshape(b, kr_resize(b, image, attrs), shape);
}

/* Gives the builtins each axis that they sample rightly, two at a time where those are neighbours
 * on one grid. Pairs form from the last axis back, so that a volume's planes stay whole. */
static kr_value *resize_as_images(kr_builder *b, kr_value *x, const kr_resize_attrs *resize,
                                  const grids *by_axis, int end)
{
    if (end == 0)
        return x;
    if (!by_axis[end - 1])
        return resize_as_images(b, x, resize, by_axis, end - 1);
    int first = end >= 2 && (by_axis[end - 2] & by_axis[end - 1]) ? end - 2 : end - 1;
    return resize_as_image(b, resize_as_images(b, x, resize, by_axis, first), resize, first, end);
}

/* If axis 1 looks like the channels, it goes last. That is right either way, and it makes these
 * transposes cancel against those of the convolutions around. */
static kr_perm image_order(const kr_node *node)
{
    int rank = kr_rank(node->outputs);
    bool channels_first = rank >= 3 && !(node->attrs.resize.axes & kr_axes_between(0, 2));
    return channels_first ? kr_perm_move(rank, 1, rank - 1) : kr_perm_identity(rank);
}

static kr_value *lower_to_builtins(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    if (!kr_check_image_resize(b, node)) /* so the objection is to the builtin itself */
        return NULL;
    kr_perm order = image_order(node);
    kr_attrs attrs = node->attrs;
    kr_attrs_permute(kr_ops[node->op].family->fields, &attrs, order);

    grids by_axis[KR_MAX_RANK] = {0};
    kr_axes rest = attrs.resize.axes;
    for (int axis = 0; axis < order.rank && has_kernel(node); axis++) {
        if (kr_has_axis(rest, axis))
            by_axis[axis] = grids_of_axis(b->dims, node, order.axes[axis]);
        if (by_axis[axis])
            rest &= ~KR_AXIS(axis);
    }
    if (rest == attrs.resize.axes)
        return NULL;
    kr_value *y = kr_transpose(b, kr_cast(b, node->inputs[0], KR_F32), order);
    y = kr_cast(b, resize_as_images(b, y, &attrs.resize, by_axis, order.rank),
                node->outputs->dtype);
    return kr_transpose(b, resize_only(b, y, attrs.resize, rest), kr_perm_invert(order));
}

/* PyTorch's grid is the half-pixel one, on an axis that is cut to its first element if only one is
 * wanted. */
static kr_value *cut_for_lone_elements(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_resize_attrs attrs = node->attrs.resize;
    if (attrs.grid != KR_GRID_PYTORCH || attrs.filter != KR_LINEAR || attrs.antialias)
        return NULL;
    kr_value *x = node->inputs[0];
    kr_shape kept = x->shape;
    for (int axis = 0; axis < kept.rank; axis++) {
        if (!kr_has_axis(attrs.axes, axis))
            continue;
        if (attrs.scale[axis] != 0)
            return NULL;
        kr_dim most = kr_dim_if_less(b->dims, attrs.size.dims[axis], 2, 1, kept.dims[axis]);
        kept.dims[axis] = kr_dim_min(b->dims, kept.dims[axis], most);
    }
    attrs.grid = KR_GRID_HALF_PIXEL;
    x = kr_slice(b, x, kr_shape_filled(kept.rank, 0), kept, kr_shape_filled(kept.rank, 1));
    return kr_resize(b, x, attrs);
}

const kr_lowering kr_image_resize_lowerings[] = {
    KR_LOWERING("resize channels-last images", KR_OP_RESIZE, KR_LACKS_FORM, lower_to_builtins),
    KR_LOWERING("resize with half-pixel centres", KR_OP_RESIZE, KR_LACKS_FORM,
                cut_for_lone_elements),
    {0},
};
