/* Operators that read a shape, or give the same elements another shape or order. */
#include "formulas/indexing.h"
#include "formulas/shapes.h"
#include "import/litert/ops/families.h"

static kr_shape shape_of_input(const kr_lite_node *node)
{
    kr_shape shape = kr_lite_raw_input(node, 0)->shape;
    shape.rank -= kr_lite_input_declaration(node, 0)->type == KR_TFL_COMPLEX64;
    return shape;
}

static kr_value *import_shape(kr_builder *b, kr_lite_node *node)
{
    kr_shape shape = shape_of_input(node);
    return kr_dims_value(b, kr_lite_output_dtype(node, 0), KR_SHAPE(shape.rank), shape.dims);
}

static kr_value *import_rank(kr_builder *b, kr_lite_node *node)
{
    return kr_scalar(b, KR_I32, shape_of_input(node).rank);
}

static kr_value *import_broadcast_args(kr_builder *b, kr_lite_node *node)
{
    kr_shape first = kr_lite_sizes(node, 0);
    kr_shape both = kr_shape_broadcast(b->dims, first, kr_lite_sizes(node, 1));
    return kr_dims_value(b, kr_lite_output_dtype(node, 0), KR_SHAPE(both.rank), both.dims);
}

/* Without a vector of sizes the options have them, where [0] stands for a scalar's. */
static kr_shape wanted_shape(const kr_lite_node *node)
{
    enum { NEW_SHAPE };
    const kr_value *sizes = kr_lite_has_input(node, 1) ? kr_lite_raw_input(node, 1) : NULL;
    if (sizes && kr_rank(sizes) == 1 && sizes->dtype == KR_I32)
        return kr_lite_sizes(node, 1);
    kr_shape shape = kr_lite_list(node, NEW_SHAPE, KR_I32);
    return kr_shape_equal(shape, KR_SHAPE(0)) ? KR_SCALAR : shape;
}

/* Whether a size may turn out to be -1. One that follows from other tensors' sizes does not. */
static bool may_be_implied(const kr_dims *dims, kr_dim size)
{
    if (kr_is_static(size) || kr_dim_range(dims, size).low >= 0)
        return size == -1;
    const kr_expr *expr = kr_dim_expr(dims, size);
    bool may = false;
    for (int i = 0; i < expr->symbol_count; i++)
        may |= kr_dim_range(dims, expr->symbols[i]).low < 0;
    return may;
}

static kr_value *import_reshape(kr_builder *b, kr_lite_node *node)
{
    kr_dims *dims = b->dims;
    kr_value *x = kr_lite_input(node, 0);
    kr_shape shape = wanted_shape(node), others = shape;
    bool has_minus_one = false;
    for (int axis = 0; axis < shape.rank; axis++) {
        KR_REQUIRE(b, kr_dim_range(dims, shape.dims[axis]).high >= -1, "a size must be -1 or more");
        KR_REQUIRE(b, shape.dims[axis] != -1 || !has_minus_one, "only one size may be -1");
        has_minus_one |= shape.dims[axis] == -1;
    }
    if (!has_minus_one && kr_shape_is_empty(shape)) /* beside a 0, no size can be implied */
        return kr_reshape(b, x, shape);
    kr_axes implied = 0;
    for (int axis = 0; axis < shape.rank; axis++)
        if (has_minus_one ? shape.dims[axis] == -1 : may_be_implied(dims, shape.dims[axis])) {
            implied |= KR_AXIS(axis);
            others.dims[axis] = kr_dim_max(dims, shape.dims[axis], 1);
        }
    for (int axis = 0; axis < shape.rank; axis++)
        if (kr_has_axis(implied, axis)) {
            kr_dim rest = kr_missing_size(b, x->shape, kr_shape_with(others, axis, 1));
            shape.dims[axis] = kr_dim_if_less(dims, shape.dims[axis], 0, rest, shape.dims[axis]);
        }
    return kr_reshape(b, x, shape);
}

static kr_value *import_squeeze(kr_builder *b, kr_lite_node *node)
{
    enum { AXES };
    kr_value *x = kr_lite_input(node, 0);
    kr_shape list = kr_lite_list(node, AXES, KR_I32);
    kr_axes axes = list.rank ? 0 : kr_unit_axes(x->shape);
    for (int i = 0; i < list.rank; i++)
        axes |= KR_AXIS(kr_lite_axis(b, list.dims[i], kr_rank(x)));
    for (int axis = 0; axis < kr_rank(x) && !list.rank; axis++)
        if (!kr_dim_differ(b->dims, kr_size(x, axis), 1))
            kr_require_static(b->dims, kr_size(x, axis), "a size that may be squeezed");
    return kr_squeeze(b, x, axes);
}

static kr_value *import_expand_dims(kr_builder *b, kr_lite_node *node)
{
    kr_value *x = kr_lite_input(node, 0);
    return kr_unsqueeze(b, x, kr_lite_axis_input(node, 1, kr_rank(x) + 1));
}

static kr_value *import_transpose(kr_builder *b, kr_lite_node *node)
{
    kr_value *x = kr_lite_input(node, 0);
    kr_perm perm = {kr_rank(x)};
    kr_shape list = kr_lite_sizes(node, 1);
    KR_REQUIRE(b,
               list.rank == perm.rank &&
                   kr_lite_axes_input(node, 1, perm.rank) == kr_axes_between(0, perm.rank),
               "the permutation must list each axis once");
    for (int i = 0; i < perm.rank; i++)
        perm.axes[i] = (uint16_t)kr_lite_axis(b, list.dims[i], perm.rank);
    return kr_transpose(b, x, perm);
}

static kr_value *import_reverse(kr_builder *b, kr_lite_node *node)
{
    kr_value *x = kr_lite_input(node, 0);
    return kr_reverse(b, x, kr_lite_axes_input(node, 1, kr_rank(x)));
}

static kr_value *import_reverse_sequence(kr_builder *b, kr_lite_node *node)
{
    enum { TIME_AXIS, BATCH_AXIS };
    kr_value *x = kr_lite_input(node, 0);
    int time = kr_lite_axis(b, kr_lite_int(node, TIME_AXIS, 0), kr_rank(x));
    int batch = kr_lite_axis(b, kr_lite_int(node, BATCH_AXIS, 0), kr_rank(x));
    KR_REQUIRE(b, time != batch, "the sequences and the batch must lie along different axes");
    kr_perm order = kr_perm_compose(kr_perm_move(kr_rank(x), time, 0),
                                    kr_perm_move(kr_rank(x), batch + (batch < time), 0));
    x = kr_transpose(b, x, order);
    return kr_transpose(b, kr_reverse_sequences(b, x, kr_lite_indices(node, 1), 1),
                        kr_perm_invert(order));
}

static kr_value *import_broadcast_to(kr_builder *b, kr_lite_node *node)
{
    kr_value *x = kr_lite_input(node, 0);
    return kr_broadcast(b, x, kr_lite_sizes(node, 1));
}

static kr_value *import_tile(kr_builder *b, kr_lite_node *node)
{
    kr_value *x = kr_lite_input(node, 0);
    kr_shape repeats = kr_lite_sizes(node, 1);
    KR_REQUIRE(b, repeats.rank == kr_rank(x), "it needs a count for each axis");
    return kr_tile(b, x, repeats);
}

const kr_lite_op kr_lite_reshaping_ops[] = {
    KR_LITE_OP(BROADCAST_ARGS, import_broadcast_args),
    KR_LITE_OP(BROADCAST_TO, import_broadcast_to, .traits = KR_MOVES),
    KR_LITE_OP(EXPAND_DIMS, import_expand_dims, .traits = KR_MOVES),
    KR_LITE_OP(RANK, import_rank, .traits = KR_TAKES_COMPLEX),
    KR_LITE_OP(RESHAPE, import_reshape, .traits = KR_MOVES),
    KR_LITE_OP(REVERSE_SEQUENCE, import_reverse_sequence, .traits = KR_MOVES),
    KR_LITE_OP(REVERSE_V2, import_reverse, .traits = KR_MOVES),
    KR_LITE_OP(SHAPE, import_shape, .traits = KR_TAKES_COMPLEX),
    KR_LITE_OP(SQUEEZE, import_squeeze, .traits = KR_MOVES),
    KR_LITE_OP(TILE, import_tile, .traits = KR_MOVES),
    KR_LITE_OP(TRANSPOSE, import_transpose, .traits = KR_MOVES),
    {0},
};
