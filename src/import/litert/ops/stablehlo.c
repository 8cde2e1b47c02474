/* The operators of StableHLO that LiteRT runs and that have no older counterpart. Their lists are
 * int64. */
#include "formulas/indexing.h"
#include "formulas/shapes.h"
#include "import/litert/ops/families.h"

static kr_shape list_for_axes(const kr_lite_node *node, int field, int rank, kr_dim absent)
{
    kr_shape list = kr_lite_list(node, field, KR_I64);
    KR_REQUIRE(node->builder, !list.rank || list.rank == rank,
               "its lists need an entry for each axis");
    return list.rank ? list : kr_shape_filled(rank, absent);
}

/* ---- Padding ---- */

/* Puts `gap` copies of the fill between neighbours. */
static kr_value *spread_out(kr_builder *b, kr_value *x, int axis, kr_dim gap, kr_value *fill)
{
    KR_REQUIRE(b, kr_require_static(b->dims, gap, "a dilation") >= 0,
               "a dilation must be positive");
    if (gap == 0)
        return x;
    x = kr_unsqueeze(b, x, axis + 1);
    kr_shape none = kr_shape_filled(kr_rank(x), 0);
    x = kr_pad(b, x, none, kr_shape_with(none, axis + 1, gap), KR_PAD_CONSTANT, fill);
    x = kr_merge_axes(b, x, axis, axis + 2);
    return kr_slice_axis(b, x, axis, 0,
                         kr_dim_max(b->dims, kr_dim_sub(b->dims, kr_size(x, axis), gap), 0), 1);
}

/* A negative amount crops. The amounts are static. */
static kr_value *pad_or_crop(kr_builder *b, kr_value *x, kr_lite_margins amounts, kr_value *fill)
{
    kr_lite_margins added = amounts;
    for (int axis = 0; axis < kr_rank(x); axis++) {
        added.before.dims[axis] = kr_max64(amounts.before.dims[axis], 0);
        added.after.dims[axis] = kr_max64(amounts.after.dims[axis], 0);
    }
    kr_value *y = kr_pad(b, x, added.before, added.after, KR_PAD_CONSTANT, fill);
    for (int axis = 0; axis < kr_rank(x); axis++) {
        kr_dim size = kr_dim_add(b->dims, kr_size(x, axis),
                                 amounts.before.dims[axis] + amounts.after.dims[axis]);
        y = kr_slice_axis(b, y, axis, added.before.dims[axis] - amounts.before.dims[axis], size, 1);
    }
    return y;
}

static kr_value *import_pad(kr_builder *b, kr_lite_node *node)
{
    enum { BEFORE, AFTER, BETWEEN };
    kr_value *x = kr_lite_input(node, 0),
             *fill = kr_as_scalar(b, kr_lite_input(node, 1), "the fill");
    int rank = kr_rank(x);
    kr_shape gaps = list_for_axes(node, BETWEEN, rank, 0),
             before = list_for_axes(node, BEFORE, rank, 0);
    for (int axis = 0; axis < rank; axis++)
        x = spread_out(b, x, axis, gaps.dims[axis], fill);
    return pad_or_crop(b, x, (kr_lite_margins){before, list_for_axes(node, AFTER, rank, 0)}, fill);
}

static kr_value *dilate(kr_builder *b, kr_value *x, kr_shape dilations, kr_value *fill)
{
    KR_REQUIRE(b, dilations.rank == kr_rank(x), "it needs a dilation for each axis");
    for (int axis = 0; axis < dilations.rank; axis++)
        x = spread_out(b, x, axis, kr_dim_sub(b->dims, dilations.dims[axis], 1), fill);
    return x;
}

static kr_value *import_dilate(kr_builder *b, kr_lite_node *node)
{
    kr_value *x = kr_lite_input(node, 0),
             *fill = kr_as_scalar(b, kr_lite_input(node, 2), "the fill");
    return dilate(b, x, kr_lite_sizes(node, 1), fill);
}

/* ---- Windows ---- */

/* The op that an operator's subgraph consists of; KR_OP_COUNT for one that only gives its second
 * input. */
static kr_op combiner_of(const kr_lite_node *node)
{
    const kr_lite_subgraph *body = node->op->callees.items[0];
    kr_slots inputs = body->flow.parameters, outputs = body->flow.results;
    if (!body->operators.count && inputs.count >= 2 && outputs.count &&
        outputs.items[0] == inputs.items[1])
        return KR_OP_COUNT;
    switch (body->operators.count == 1 ? body->operators.items->code : -1) {
    case KR_TFL_CODE_ADD:
    case KR_TFL_CODE_STABLEHLO_ADD: return KR_OP_ADD;
    case KR_TFL_CODE_MUL:
    case KR_TFL_CODE_STABLEHLO_MULTIPLY: return KR_OP_MUL;
    case KR_TFL_CODE_MAXIMUM:
    case KR_TFL_CODE_STABLEHLO_MAXIMUM: return KR_OP_MAX;
    case KR_TFL_CODE_MINIMUM:
    case KR_TFL_CODE_STABLEHLO_MINIMUM: return KR_OP_MIN;
    case KR_TFL_CODE_LOGICAL_AND:
    case KR_TFL_CODE_STABLEHLO_AND: return KR_OP_AND;
    case KR_TFL_CODE_LOGICAL_OR:
    case KR_TFL_CODE_STABLEHLO_OR: return KR_OP_OR;
    default:
        kr_fail(node->builder->ctx, KR_UNSUPPORTED,
                "its subgraph is not one sum, product, extreme or logical operator");
    }
}

typedef struct windows {
    kr_shape sizes, strides, dilations;
} windows;

/* NULL unless they make a pool, which has a batch and channels that they leave alone. */
static kr_value *as_max_pool(kr_builder *b, kr_value *x, const windows *w)
{
    int rank = kr_rank(x);
    kr_axes alone = kr_unit_axes(w->sizes) & kr_unit_axes(w->strides);
    if (rank < 3 || rank > KR_MAX_SPATIAL + 2 || !kr_has_axis(alone, 0) ||
        !(alone & (KR_AXIS(1) | KR_AXIS(rank - 1))))
        return NULL;
    kr_window window = kr_unit_window();
    window.channels_last = !kr_has_axis(alone, 1);
    for (int i = 0; i < rank - 2; i++) {
        int axis = kr_spatial_axis(&window, i);
        window.size[i] = w->sizes.dims[axis];
        window.stride[i] = w->strides.dims[axis];
        window.dilation[i] = w->dilations.dims[axis];
    }
    return kr_pool(b, KR_OP_MAX_POOL, x, window);
}

static kr_value *reduce_along(kr_builder *b, kr_value *x, const windows *w, int axis, kr_op op)
{
    kr_window window = {
        .size = {w->sizes.dims[axis]}, {w->strides.dims[axis]}, {w->dilations.dims[axis]}};
    kr_dim room = kr_dim_sub(b->dims, kr_size(x, axis), kr_window_span(b->ctx, &window, 0) - 1);
    kr_dim count = kr_dim_ceil_div(b->dims, kr_dim_max(b->dims, room, 0), window.stride[0]);
    if (window.size[0] == 1)
        return kr_slice_axis(b, x, axis, 0, count, window.stride[0]);
    kr_shape grid = KR_SHAPE(count, window.size[0]);
    kr_value *starts = kr_scale(b, kr_positions(b, KR_I32, grid, 0), (double)window.stride[0]);
    kr_value *taps = kr_scale(b, kr_positions(b, KR_I32, grid, 1), (double)window.dilation[0]);
    kr_op reduction = op == KR_OP_ADD                     ? KR_OP_REDUCE_SUM
                      : op == KR_OP_MUL                   ? KR_OP_REDUCE_PROD
                      : op == KR_OP_MAX || op == KR_OP_OR ? KR_OP_REDUCE_MAX
                                                          : KR_OP_REDUCE_MIN;
    x = kr_reduce(b, reduction, kr_gather(b, x, kr_add(b, starts, taps), axis), KR_AXIS(axis + 1));
    return kr_squeeze(b, x, KR_AXIS(axis + 1));
}

static kr_value *reduce_windows(kr_builder *b, kr_value *x, const windows *w, kr_op op,
                                kr_value *initial)
{
    KR_REQUIRE(b, op != KR_OP_COUNT && (x->dtype == KR_BOOL) == (op == KR_OP_AND || op == KR_OP_OR),
               "its operation does not suit its input");
    kr_value *y = op == KR_OP_MAX ? as_max_pool(b, x, w) : NULL;
    for (int axis = 0; !y && axis < kr_rank(x); axis++)
        x = reduce_along(b, x, w, axis, op);
    y = y ? y : x;
    return op == KR_OP_MAX && kr_is_splat(b, initial, -INFINITY) ? y : kr_binary(b, op, y, initial);
}

/* The variables that every subgraph is given come back unchanged. */
static void pass_variables_on(const kr_lite_node *node)
{
    const kr_flow_node *flow = node->flow;
    for (int i = 0; i < flow->reads.count - node->op->inputs.count; i++)
        kr_lite_set_output(
            node, node->op->outputs.count + i,
            kr_flow_value(node->scope, flow->reads.items[node->op->inputs.count + i]));
}

static kr_value *import_reduce_window(kr_builder *b, kr_lite_node *node)
{
    enum { SIZES, STRIDES, INPUT_DILATIONS, DILATIONS, PADDING };
    kr_value *x = kr_lite_raw_input(node, 0),
             *initial = kr_as_scalar(b, kr_lite_raw_input(node, 1), "the initial value");
    int rank = kr_rank(x);
    windows w = {list_for_axes(node, SIZES, rank, 1)};
    w.strides = list_for_axes(node, STRIDES, rank, 1);
    w.dilations = list_for_axes(node, DILATIONS, rank, 1);
    kr_flat_vector pairs = kr_flat_numbers(node->op->options, PADDING, KR_I64);
    KR_REQUIRE(b, !pairs.count || pairs.count == 2 * rank,
               "its padding needs two amounts for each axis");
    kr_lite_margins amounts = {kr_shape_filled(rank, 0), kr_shape_filled(rank, 0)};
    for (int i = 0; i < pairs.count; i++) {
        int64_t amount = kr_flat_int_at(pairs, i);
        KR_REQUIRE(b, amount >= INT32_MIN && amount <= INT32_MAX,
                   "its padding does not fit in 32 bits");
        (i % 2 ? &amounts.after : &amounts.before)->dims[i / 2] = amount;
    }
    x = pad_or_crop(b, dilate(b, x, list_for_axes(node, INPUT_DILATIONS, rank, 1), initial),
                    amounts, initial);
    pass_variables_on(node);
    return reduce_windows(b, x, &w, combiner_of(node), initial);
}

/* The older form, which has its lists as inputs and no padding. */
static kr_value *import_plain_reduce_window(kr_builder *b, kr_lite_node *node)
{
    enum { FUNCTION };
    static const kr_op ops[] = {KR_OP_COUNT, KR_OP_ADD, KR_OP_MUL, KR_OP_MIN,
                                KR_OP_MAX,   KR_OP_AND, KR_OP_OR};
    int function = kr_lite_int(node, FUNCTION, 0);
    KR_REQUIRE(b, function > 0 && function < KR_COUNT_OF(ops), "it has no such function");
    kr_value *x = kr_lite_raw_input(node, 0),
             *initial = kr_as_scalar(b, kr_lite_raw_input(node, 1), "the initial value");
    windows w;
    kr_shape *lists[] = {&w.sizes, &w.strides, &w.dilations};
    for (int i = 0; i < KR_COUNT_OF(lists); i++) {
        *lists[i] = kr_lite_sizes(node, 2 + i);
        KR_REQUIRE(b, lists[i]->rank == kr_rank(x), "its lists need an entry for each axis");
        for (int axis = 0; axis < kr_rank(x); axis++)
            kr_require_static(b->dims, lists[i]->dims[axis], "the window's shape");
    }
    return reduce_windows(b, x, &w, ops[function], initial);
}

/* ---- Gathering and scattering ----
 *
 * Both pair each element of a tensor of windows with one of the operand. Some axes of that tensor
 * run through a window, and the others through the vectors of indices at which windows start. */

typedef struct pairing {
    kr_axes window_axes;    /* of the windows */
    kr_axes collapsed_axes; /* of the operand, along which a window has one element and no axis */
    kr_shape indexed_axes;  /* of the operand, for each entry of a vector */
    kr_value *starts;       /* int32, with the vectors along the last axis */
} pairing;

static kr_axes rising_axes(const kr_lite_node *node, int field, int rank)
{
    kr_shape list = kr_lite_list(node, field, KR_I64);
    for (int i = 0; i < list.rank; i++)
        KR_REQUIRE(node->builder,
                   list.dims[i] >= (i ? list.dims[i - 1] + 1 : 0) && list.dims[i] < rank,
                   "its axes must be in range, and rise");
    return kr_axis_set(list);
}

/* The options have the same four fields in a row. */
static pairing read_pairing(kr_builder *b, const kr_lite_node *node, int first, const kr_value *x)
{
    pairing p = {.collapsed_axes = rising_axes(node, first + 1, kr_rank(x))};
    p.indexed_axes = kr_lite_list(node, first + 2, KR_I64);
    p.starts = kr_cast(
        b, kr_clamp(b, kr_lite_indices(node, 1), -KR_MAX_RUNTIME_DIM, KR_MAX_RUNTIME_DIM), KR_I32);
    int64_t axis = kr_flat_int(node->op->options, first + 3, KR_I64, 0);
    if (axis == kr_rank(p.starts))
        p.starts = kr_unsqueeze(b, p.starts, (int)axis);
    int last = kr_rank(p.starts) - 1,
        window_rank = kr_rank(x) - __builtin_popcount(p.collapsed_axes);
    p.starts = kr_move_axis(b, p.starts, kr_lite_axis(b, axis, last + 1), last);
    kr_same_size(b->dims, kr_size(p.starts, last), "the length of an index", p.indexed_axes.rank,
                 "the number of indexed axes");
    kr_require_modest_rank(b, last + window_rank + 1);
    p.window_axes = rising_axes(node, first, last + window_rank);
    KR_REQUIRE(b, __builtin_popcount(p.window_axes) == window_rank,
               "a window needs an axis for each that is not collapsed");
    return p;
}

/* The shape of all the windows, each of which has these sizes along the operand's axes. */
static kr_shape windows_shape(const pairing *p, kr_shape sizes)
{
    sizes = kr_shape_without(sizes, p->collapsed_axes);
    kr_shape shape = {kr_rank(p->starts) - 1 + sizes.rank};
    for (int axis = 0, window = 0; axis < shape.rank; axis++)
        shape.dims[axis] = kr_has_axis(p->window_axes, axis) ? sizes.dims[window++]
                                                             : kr_size(p->starts, axis - window);
    return shape;
}

/* Where the windows start along one axis of the operand, lined up with them. */
static kr_value *starts_along(kr_builder *b, const pairing *p, int axis, int rank)
{
    for (int i = 0; i < p->indexed_axes.rank; i++)
        if (p->indexed_axes.dims[i] == axis)
            return kr_reshape(b, kr_pick(b, p->starts, kr_rank(p->starts) - 1, i),
                              windows_shape(p, kr_shape_filled(rank, 1)));
    return kr_scalar(b, KR_I32, 0);
}

/* The coordinates for gather_nd, along the operand's first `count` axes. Windows that reach outside
 * the operand are moved in, and *is_inside tells the elements that had no need of that. */
static kr_value *coordinates_of(kr_builder *b, const pairing *p, const kr_value *x, kr_shape sizes,
                                int count, kr_value **is_inside)
{
    kr_shape shape = windows_shape(p, sizes);
    shape.rank -= kr_rank(x) - count;
    kr_values parts = {count, KR_NEW(b->arena, kr_value *, count)};
    kr_axes unused = p->window_axes;
    for (int axis = 0; axis < count; axis++) {
        kr_value *start = starts_along(b, p, axis, kr_rank(x));
        start = kr_reshape(
            b, start, kr_shape_between(start->shape, 0, (int)kr_min64(kr_rank(start), shape.rank)));
        kr_value *offsets = kr_scalar(b, KR_I32, 0);
        if (!kr_has_axis(p->collapsed_axes, axis)) {
            offsets = kr_positions(b, KR_I32, shape, __builtin_ctz(unused));
            unused &= unused - 1;
        }
        kr_value *last = kr_dim_scalar(
            b, KR_I32, kr_dim_sub(b->dims, kr_size(x, axis), is_inside ? 1 : sizes.dims[axis]));
        kr_value *wanted = is_inside ? kr_add(b, start, offsets) : start;
        kr_value *nearest = kr_clamp(b, kr_binary(b, KR_OP_MIN, wanted, last), 0, INFINITY);
        if (is_inside)
            *is_inside =
                kr_binary(b, KR_OP_AND, *is_inside, kr_binary(b, KR_OP_EQUAL, nearest, wanted));
        parts.items[axis] =
            kr_broadcast(b, is_inside ? nearest : kr_add(b, nearest, offsets), shape);
    }
    return kr_stack(b, parts, shape.rank);
}

/* The operand's last axes need no coordinates if the windows take them whole, and last. */
static int addressed_rank(const pairing *p, const kr_value *x, kr_shape sizes)
{
    int count = kr_rank(x);
    for (int place = windows_shape(p, sizes).rank - 1; count > 1 && place >= 0; count--, place--)
        if (kr_has_axis(p->collapsed_axes, count - 1) || !kr_has_axis(p->window_axes, place) ||
            sizes.dims[count - 1] != kr_size(x, count - 1))
            break;
    return count;
}

static kr_value *import_gather(kr_builder *b, kr_lite_node *node)
{
    enum { PAIRING = 0, SIZES = 4 };
    kr_value *x = kr_lite_input(node, 0);
    kr_require_least_rank(b, x, 1);
    pairing p = read_pairing(b, node, PAIRING, x);
    kr_shape sizes = list_for_axes(node, SIZES, kr_rank(x), 1);
    return kr_gather_nd(b, x, coordinates_of(b, &p, x, sizes, addressed_rank(&p, x, sizes), NULL));
}

/* An update that falls outside the operand goes to one more row, which is dropped. */
static kr_value *import_scatter(kr_builder *b, kr_lite_node *node)
{
    enum { PAIRING = 1 };
    kr_value *x = kr_lite_raw_input(node, 0), *updates = kr_lite_raw_input(node, 2);
    kr_require_least_rank(b, x, 1);
    pairing p = read_pairing(b, node, PAIRING, x);
    kr_shape sizes = kr_shape_filled(kr_rank(x), 1),
             own = kr_shape_without(updates->shape, ~p.window_axes);
    kr_require_rank(b->dims, updates, "the updates", windows_shape(&p, sizes).rank);
    for (int axis = 0, next = 0; axis < sizes.rank; axis++)
        if (!kr_has_axis(p.collapsed_axes, axis))
            sizes.dims[axis] = own.dims[next++];
    kr_value *is_inside = kr_scalar(b, KR_BOOL, true);
    kr_value *places = coordinates_of(b, &p, x, sizes, kr_rank(x), &is_inside);
    kr_shape none = kr_shape_filled(kr_rank(x), 0), spare = kr_shape_with(none, 0, kr_size(x, 0));
    is_inside = kr_unsqueeze(b, is_inside, kr_rank(is_inside));
    places =
        kr_select(b, is_inside, places, kr_dims_value(b, KR_I32, KR_SHAPE(spare.rank), spare.dims));

    kr_op op = combiner_of(node);
    kr_scatter_mode mode = op == KR_OP_COUNT                   ? KR_SCATTER_REPLACE
                           : op == KR_OP_ADD                   ? KR_SCATTER_ADD
                           : op == KR_OP_MUL                   ? KR_SCATTER_MUL
                           : op == KR_OP_MAX || op == KR_OP_OR ? KR_SCATTER_MAX
                                                               : KR_SCATTER_MIN;
    kr_value *y = kr_pad(b, x, none, kr_shape_with(none, 0, 1), KR_PAD_CONSTANT, NULL);
    pass_variables_on(node);
    return kr_slice_axis(b, kr_scatter(b, y, places, updates, mode), 0, 0, kr_size(x, 0), 1);
}

const kr_lite_op kr_lite_stablehlo_ops[] = {
    KR_LITE_OP(DILATE, import_dilate, .traits = KR_KEEPS_CODES),
    KR_LITE_OP(REDUCE_WINDOW, import_plain_reduce_window),
    KR_LITE_OP(STABLEHLO_GATHER, import_gather, .traits = KR_KEEPS_CODES),
    KR_LITE_OP(STABLEHLO_PAD, import_pad, .traits = KR_KEEPS_CODES),
    KR_LITE_OP(STABLEHLO_REDUCE_WINDOW, import_reduce_window),
    KR_LITE_OP(STABLEHLO_SCATTER, import_scatter),
    {0},
};
