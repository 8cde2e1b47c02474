/* Gathers whose indices only count, or repeat. Exporters write them for a mask that is indexed by
 * ranges, for learned positions, and for a resize. */
#include "passes/simplify/match.h"
#include "passes/simplify/rules.h"

static bool counts_from_zero(kr_builder *b, const kr_constant *c)
{
    enum { LONGEST = 1 << 16 };
    int64_t count = kr_static_count(c->shape);
    if (count > LONGEST)
        return false;
    const int64_t *numbers = kr_constant_ints(b->arena, c);
    for (int64_t i = 0; i < count; i++)
        if (numbers[i] != i)
            return false;
    return true;
}

/* The only axis whose size may differ from 1; or -1. */
static int long_axis(kr_shape shape)
{
    kr_axes axes = kr_axes_between(0, shape.rank) & ~kr_unit_axes(shape);
    return axes && !(axes & (axes - 1)) ? __builtin_ctz(axes) : -1;
}

/* The axis along which each element is its own position; or -1. */
static int counting_axis(kr_builder *b, const kr_value *x)
{
    const kr_node *node = x->node;
    if (node->op == KR_OP_IOTA)
        return 0;
    if (node->op == KR_OP_CONSTANT)
        return long_axis(x->shape) >= 0 && counts_from_zero(b, node->attrs.constant)
                   ? long_axis(x->shape)
                   : -1;
    bool may_count = node->op == KR_OP_CAST || node->op == KR_OP_RESHAPE ||
                     node->op == KR_OP_BROADCAST || node->op == KR_OP_SLICE;
    const kr_value *operand = may_count ? node->inputs[0] : NULL;
    int axis = operand && kr_dtype_in(operand->dtype, KR_INDICES) ? counting_axis(b, operand) : -1;
    if (axis < 0 || node->op == KR_OP_CAST)
        return axis;
    if (node->op == KR_OP_SLICE)
        return node->attrs.slice.start.dims[axis] == 0 && node->attrs.slice.step.dims[axis] == 1
                   ? axis
                   : -1;
    if (node->op == KR_OP_RESHAPE) {
        int moved = kr_rank(x) - 1;
        while (moved >= 0 && kr_whole_axis_in_operand(b->dims, node, 0, moved) != axis)
            moved--;
        return moved;
    }
    int moved = axis + kr_rank(x) - kr_rank(operand);
    return kr_size(x, moved) == kr_size(operand, axis) ? moved : -1;
}

/* Past the end a gather fails, as it should, where a slice might not. */
static bool is_within(kr_builder *b, const kr_value *x, int axis, kr_dim count)
{
    return kr_dim_at_most(b->dims, count, kr_size(x, axis));
}

/* x[0, 1, ..., n - 1] = x[:n] */
static kr_value *gather_as_slice(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0], *indices = node->inputs[1];
    int axis = node->attrs.axis, along = counting_axis(b, indices);
    if (along < 0 || along != long_axis(indices->shape) ||
        !is_within(b, x, axis, kr_size(indices, along)))
        return NULL;
    x = kr_slice_axis(b, x, axis, 0, kr_size(indices, along), 1);
    return kr_reshape(b, x, node->outputs->shape);
}

/* x[k, k, ..., k] repeats one row, as where all tokens are of one type. */
static kr_value *gather_as_broadcast(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0], *indices = node->inputs[1];
    int axis = node->attrs.axis;
    double row;
    if (kr_shape_is_all(indices->shape, 1) || !kr_splat_of(b, indices, &row) || row < 0 ||
        row >= KR_MAX_SIZE || !is_within(b, x, axis, (int64_t)row + 1))
        return NULL;
    x = kr_slice_axis(b, x, axis, (int64_t)row, 1, 1);
    return kr_broadcast(b, kr_split_axis(b, x, axis, kr_shape_filled(kr_rank(indices), 1)),
                        node->outputs->shape);
}

/* x[i, j] = x, with more axes, if i and j count along axes that are in that order. */
static kr_value *gather_nd_as_slice(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0];
    const kr_node *parts = kr_producer_if(node->inputs[1], KR_OP_CONCAT);
    int last = kr_rank(node->inputs[1]) - 1, axes[KR_MAX_RANK];
    if (!parts || parts->attrs.axis != last || parts->input_count != kr_size(parts->outputs, last))
        return NULL;
    kr_shape shape = node->outputs->shape, spread = shape;
    for (int axis = 0; axis < last; axis++)
        spread.dims[axis] = 1;
    for (int i = 0; i < parts->input_count; i++) {
        axes[i] = counting_axis(b, parts->inputs[i]);
        if (axes[i] <= (i ? axes[i - 1] : -1) || axes[i] == last ||
            !is_within(b, x, i, shape.dims[axes[i]]))
            return NULL;
        spread.dims[axes[i]] = shape.dims[axes[i]];
    }
    for (int i = 0; i < parts->input_count; i++)
        x = kr_slice_axis(b, x, i, 0, shape.dims[axes[i]], 1);
    return kr_broadcast(b, kr_reshape(b, x, spread), shape);
}

/* The constant, with one element left of each axis along which it only repeats. */
static const kr_constant *without_repeats(kr_arena *arena, const kr_constant *c)
{
    kr_context *ctx = arena->ctx;
    for (int axis = 0; axis < c->shape.rank; axis++) {
        const kr_constant *first = kr_constant_slice(arena, c, axis, 0, 1, 1);
        const kr_constant *repeated = kr_constant_broadcast(arena, first, c->shape);
        if (kr_constant_same(c, repeated) ||
            (kr_constant_hash(ctx, c) == kr_constant_hash(ctx, repeated) &&
             kr_constant_equal(ctx, c, repeated)))
            c = first;
    }
    return c;
}

/* Gathers along each leading axis. Those that may shrink x come first, so that no step is larger
 * than both ends. The others go from the inside out, so that the largest moves the longest rows. */
static kr_value *gather_each(kr_builder *b, kr_value *x, const kr_constant *const *lists, int count)
{
    kr_axes growing = 0;
    for (int axis = 0; axis < count; axis++)
        if (kr_dim_at_most(b->dims, kr_size(x, axis), kr_static_count(lists[axis]->shape)))
            growing |= KR_AXIS(axis);
    for (int round = 0; round < 2; round++)
        for (int axis = count; axis-- > 0;) {
            if (kr_has_axis(growing, axis) != round)
                continue;
            kr_value *list = kr_constant_value(b, lists[axis]);
            x = kr_gather(b, x, kr_merge_axes(b, list, 0, kr_rank(list)), axis);
        }
    return x;
}

/* x[i[:, None], j] = x[:, j][i], if no two coordinates vary along one axis. Their table is as large
 * as the result, and a bicubic resize has sixteen. */
static kr_value *gather_axis_by_axis(kr_builder *b, const kr_node *node)
{
    enum { LEAST_SIZE = 16 << 10 };
    const kr_constant *table = kr_constant_of(node->inputs[1]);
    if (!table || kr_constant_size(table) < LEAST_SIZE)
        return NULL;
    int last = table->shape.rank - 1, count = (int)table->shape.dims[last];
    const kr_constant **lists = KR_NEW(b->arena, const kr_constant *, count);
    kr_shape shape = node->outputs->shape, spread = shape;
    kr_perm order = {0}; /* of the result's axes, as the gathers leave them */
    kr_axes taken = 0;
    for (int i = 0; i < count; i++) {
        lists[i] = without_repeats(b->arena, kr_constant_slice(b->arena, table, last, i, 1, 1));
        kr_axes own = kr_axes_between(0, last) & ~kr_unit_axes(lists[i]->shape);
        if (own & taken)
            return NULL;
        taken |= own;
        for (int axis = 0; axis < last; axis++)
            if (kr_has_axis(own, axis))
                order.axes[order.rank++] = axis;
    }
    for (int axis = 0; axis < shape.rank; axis++)
        if (!kr_has_axis(taken, axis)) {
            order.axes[order.rank++] = axis;
            spread.dims[axis] = axis < last ? 1 : shape.dims[axis];
        }
    kr_value *y = gather_each(b, node->inputs[0], lists, count);
    y = kr_transpose(b, kr_reshape(b, y, kr_shape_permute(spread, order)), kr_perm_invert(order));
    return kr_broadcast(b, y, shape);
}

const kr_rule kr_lookup_rules[] = {
    KR_RULE(KR_OP_GATHER, gather_as_slice),
    KR_RULE(KR_OP_GATHER, gather_as_broadcast),
    KR_RULE(KR_OP_GATHER_ND, gather_nd_as_slice),
    KR_RULE(KR_OP_GATHER_ND, gather_axis_by_axis),
    {0},
};
