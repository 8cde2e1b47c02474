/* Views that are transposes, broadcasts or slices. */
#include "formulas/indexing.h"
#include "formulas/shapes.h"
#include "import/pytorch/ops/shared.h"

/* ---- Transposes ---- */

static void set_transposed(kr_builder *b, kr_aten_node *node, kr_value *x, kr_perm perm)
{
    node->placement = (kr_placement){KR_TRANSPOSED, perm};
    kr_aten_set(node, kr_transpose(b, x, perm));
}

static void import_permute(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    kr_shape axes = kr_aten_axis_list(node, kr_aten_at(node, 1), kr_rank(x));
    kr_perm perm = {axes.rank};
    for (int i = 0; i < perm.rank; i++)
        perm.axes[i] = (uint16_t)axes.dims[i];
    set_transposed(b, node, x, perm);
}

enum { GIVEN_AXES, LAST_TWO, ALL_AXES };

static void import_transpose(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    int rank = kr_rank(x), pair[] = {(int)kr_max64(rank - 2, 0), (int)kr_max64(rank - 1, 0)};
    for (int i = 0; i < 2 && node->variant == GIVEN_AXES; i++)
        pair[i] = kr_aten_wrap_axis(node, kr_aten_int_of(node, kr_aten_at(node, 1 + i)), rank);
    kr_perm perm = kr_perm_identity(rank);
    for (int axis = 0; axis < rank; axis++)
        if (node->variant == ALL_AXES)
            perm.axes[axis] = (uint16_t)(rank - 1 - axis);
        else if (axis == pair[0] || axis == pair[1])
            perm.axes[axis] = (uint16_t)(pair[0] + pair[1] - axis);
    set_transposed(b, node, x, perm);
}

kr_perm kr_moving_axes(int rank, kr_shape from, kr_shape to)
{
    kr_perm perm = {rank};
    for (int i = 0; i < from.rank; i++)
        perm.axes[to.dims[i]] = (uint16_t)from.dims[i];
    for (int axis = 0, next = 0; axis < rank; axis++) {
        while (!kr_has_axis(kr_axis_set(to), axis) && kr_has_axis(kr_axis_set(from), next))
            next++;
        if (!kr_has_axis(kr_axis_set(to), axis))
            perm.axes[axis] = (uint16_t)next++;
    }
    return perm;
}

static void import_move_axes(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    kr_shape from = kr_aten_axis_list(node, kr_aten_at(node, 1), kr_rank(x));
    kr_shape to = kr_aten_axis_list(node, kr_aten_at(node, 2), kr_rank(x));
    KR_REQUIRE(b, from.rank == to.rank, "each axis that moves needs a destination");
    set_transposed(b, node, x, kr_moving_axes(kr_rank(x), from, to));
}

/* ---- Broadcasts ---- */

/* One that repeats nothing may be written to. */
static void set_expanded(kr_builder *b, kr_aten_node *node, int index, kr_value *x, kr_shape shape)
{
    kr_aten_set_output(node, index, kr_broadcast(b, x, shape));
    if (kr_shape_count(b->dims, shape) == kr_shape_count(b->dims, x->shape))
        node->placement.kind = KR_IN_ORDER;
}

static void import_expand(kr_builder *b, kr_aten_node *node)
{
    kr_shape shape = kr_aten_sizes(node, kr_aten_at(node, 1));
    kr_value *x = kr_with_rank(b, kr_aten_input(node, 0), shape.rank);
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] == -1)
            shape.dims[axis] = kr_size(x, axis);
    kr_aten_named(node, "implicit");
    set_expanded(b, node, 0, x, shape);
}

static void import_expand_as(kr_builder *b, kr_aten_node *node)
{
    kr_shape shape = kr_aten_input(node, 1)->shape;
    set_expanded(b, node, 0, kr_aten_input(node, 0), shape);
}

static void import_broadcast_all(kr_builder *b, kr_aten_node *node)
{
    kr_values all = kr_aten_values(node, kr_aten_at(node, 0));
    kr_shape shape = KR_SCALAR;
    for (int i = 0; i < all.count; i++)
        shape = kr_shape_broadcast(b->dims, shape, all.items[i]->shape);
    for (int i = 0; i < all.count; i++)
        set_expanded(b, node, i, all.items[i], shape);
}

static void import_meshgrid(kr_builder *b, kr_aten_node *node)
{
    kr_values all = kr_aten_values(node, kr_aten_at(node, 0));
    kr_require_modest_rank(b, all.count);
    bool swaps = kr_aten_choice(node, "indexing", KR_CHOICES("ij", "xy")) && all.count > 1;
    kr_shape shape = {all.count};
    for (int i = 0; i < all.count; i++)
        shape.dims[swaps && i < 2 ? 1 - i : i] = kr_shape_count(b->dims, all.items[i]->shape);
    for (int i = 0; i < all.count; i++)
        set_expanded(b, node, i,
                     kr_along_axis(b, all.items[i], swaps && i < 2 ? 1 - i : i, all.count), shape);
}

/* ---- Slices ---- */

static kr_dim from_start(kr_builder *b, kr_dim index, kr_dim extent)
{
    return kr_dim_if_less(b->dims, index, 0, kr_dim_add(b->dims, index, extent), index);
}

static kr_value *take_run(kr_aten_node *node, int index, kr_value *x, kr_placement run)
{
    kr_value *y = kr_slice_axis(node->b, x, run.axis, run.start, run.size, 1);
    if (kr_aten_wants(node, index))
        node->placement = (kr_placement){KR_IN_RUN, .axis = run.axis, run.start, run.size};
    kr_aten_set_output(node, index, y);
    return y;
}

static kr_value *sliced_input(kr_aten_node *node, int *axis)
{
    kr_value *x = kr_aten_input(node, 0);
    kr_require_least_rank(node->b, x, 1);
    *axis = kr_aten_axis(node, "dim", 0, kr_rank(x));
    return x;
}

static void take_between(kr_aten_node *node, int index, kr_value *x, int axis, kr_dim start,
                         kr_dim end, kr_dim step)
{
    kr_builder *b = node->b;
    kr_value *y = kr_slice_between(b, x, axis, start, end, step);
    kr_aten_set_output(node, index, y);
    if (step != 1 || !kr_aten_wants(node, index))
        return;
    start = kr_is_static(start) ? kr_max64(kr_min64(start, KR_MAX_SIZE), -KR_MAX_SIZE) : start;
    start = kr_dim_clamp(b->dims, from_start(b, start, kr_size(x, axis)), 0, kr_size(x, axis));
    node->placement = (kr_placement){KR_IN_RUN, .axis = axis, start, kr_size(y, axis)};
}

void kr_aten_slice(kr_builder *b, kr_aten_node *node)
{
    int axis;
    kr_value *x = sliced_input(node, &axis);
    kr_dim start = kr_aten_dim(node, "start", 0), end = kr_aten_dim(node, "end", kr_size(x, axis));
    kr_dim step = kr_aten_dim(node, "step", 1);
    KR_REQUIRE(b, kr_dim_range(b->dims, step).high > 0, "the step must be positive");
    take_between(node, 0, x, axis, start, end, step);
}

static void import_narrow(kr_builder *b, kr_aten_node *node)
{
    int axis;
    kr_value *x = sliced_input(node, &axis);
    kr_dim start = from_start(b, kr_aten_dim(node, "start", 0), kr_size(x, axis));
    take_run(node, 0, x, (kr_placement){.axis = axis, start, kr_aten_dim(node, "length", 0)});
}

static kr_value *take_one(kr_aten_node *node, int output, kr_value *x, int axis, kr_dim index)
{
    kr_axes dropped = KR_AXIS(axis);
    return kr_squeeze(node->b, take_run(node, output, x, (kr_placement){.axis = axis, index, 1}),
                      dropped);
}

void kr_aten_select(kr_builder *b, kr_aten_node *node)
{
    int axis;
    kr_value *x = sliced_input(node, &axis);
    kr_dim size = x->shape.dims[axis];
    kr_dim_assume_positive(b->dims, size);
    kr_dim index = from_start(b, kr_aten_dim(node, "index", 0), size);
    kr_aten_set(node, take_one(node, 0, x, axis, index));
}

static void import_unbind(kr_builder *b, kr_aten_node *node)
{
    int axis;
    kr_value *x = sliced_input(node, &axis);
    kr_same_size(b->dims, x->shape.dims[axis], "the size of the axis", node->output_count,
                 "the number of results");
    for (int i = 0; i < node->output_count; i++)
        if (kr_aten_wants(node, i))
            kr_aten_set_output(node, i, take_one(node, i, x, axis, i));
}

enum { BY_SIZE, BY_COUNT, EVENLY };

/* The size of each part but the last, which has the rest. */
static kr_dim part_size(kr_builder *b, int variant, kr_dim given, kr_dim whole, int index)
{
    if (variant == BY_SIZE)
        return given;
    if (variant == BY_COUNT)
        return kr_dim_ceil_div(b->dims, whole, given);
    return kr_dim_ceil_div(b->dims, kr_dim_sub(b->dims, whole, index), given);
}

static void import_split(kr_builder *b, kr_aten_node *node)
{
    int axis;
    kr_value *x = sliced_input(node, &axis);
    kr_aten_arg given = kr_aten_at(node, 1);
    bool is_list = given && given->kind == KR_ATEN_LIST;
    kr_dim start = 0, whole = kr_size(x, axis);
    for (int i = 0; i < node->output_count; i++) {
        kr_dim size = kr_dim_sub(b->dims, whole, start);
        if (is_list)
            size = kr_aten_dim_of(node, kr_aten_item(given, i));
        else if (i + 1 < node->output_count)
            size = part_size(b, node->variant, kr_aten_dim_of(node, given), whole, i);
        if (kr_aten_wants(node, i))
            take_run(node, i, x, (kr_placement){.axis = axis, start, size});
        start = kr_dim_add(b->dims, start, size);
    }
}

static void import_split_at(kr_builder *b, kr_aten_node *node)
{
    (void)b;
    int axis;
    kr_value *x = sliced_input(node, &axis);
    kr_aten_arg places = kr_aten_at(node, 1);
    for (int i = 0; i < node->output_count; i++) {
        kr_dim start = i ? kr_aten_dim_of(node, kr_aten_item(places, i - 1)) : 0;
        kr_dim end = i < kr_aten_length(places) ? kr_aten_dim_of(node, kr_aten_item(places, i))
                                                : kr_size(x, axis);
        take_between(node, i, x, axis, start, end, 1);
    }
}

enum { VIEW = KR_ATEN_VIEW | KR_ATEN_LINEAR };

const kr_aten_op kr_aten_views_ops[] = {
    {"broadcast_tensors", import_broadcast_all, .traits = KR_ATEN_LINEAR},
    {"chunk unsafe_chunk", import_split, BY_COUNT, VIEW},
    {"expand broadcast_to", import_expand, .traits = VIEW},
    {"expand_as", import_expand_as, .traits = VIEW},
    {"meshgrid", import_meshgrid},
    {"movedim moveaxis", import_move_axes, .traits = VIEW},
    {"narrow", import_narrow, .traits = VIEW},
    {"numpy_T", import_transpose, ALL_AXES, VIEW},
    {"permute", import_permute, .traits = VIEW},
    {"select", kr_aten_select, .traits = VIEW},
    {"slice", kr_aten_slice, .traits = VIEW},
    {"split split_with_sizes unsafe_split unsafe_split_with_sizes", import_split, BY_SIZE, VIEW},
    {"t mT matrix_transpose", import_transpose, LAST_TWO, VIEW},
    {"tensor_split.indices", import_split_at, .traits = VIEW},
    {"tensor_split.sections", import_split, EVENLY, VIEW},
    {"transpose swapaxes swapdims", import_transpose, GIVEN_AXES, VIEW},
    {"unbind", import_unbind, .traits = VIEW},
    {0},
};
