/* LiteRT's BROADCAST_TO is slow, and XNNPACK does not have it. */
#include "passes/simplify/match.h"
#include "targets/litert/passes/passes.h"

enum { MAX_DEPTH = 8 };

/* ---- Grouped-query attention ---- */

static kr_dim count_after(kr_builder *b, const kr_value *x, int axis)
{
    return kr_shape_count(b->dims, kr_shape_between(x->shape, axis + 1, kr_rank(x)));
}

/* The axis of the node's operand that ends where this one of its result does; or -1. */
static int axis_before(kr_builder *b, const kr_node *node, int axis)
{
    if (node->op == KR_OP_TRANSPOSE)
        return node->attrs.perm.axes[axis];
    if (node->op == KR_OP_MUL || node->op == KR_OP_DIV)
        return kr_scalar_operand(b, node, &(double){0}) ? axis : -1;
    if (node->op != KR_OP_RESHAPE)
        return -1;
    const kr_value *x = node->inputs[0];
    for (int i = kr_rank(x) - 1; i >= 0; i--)
        if (kr_size(x, i) != 1 && count_after(b, x, i) == count_after(b, node->outputs, axis))
            return i;
    return -1;
}

/* How many times in a row each slice along the axis is repeated; 1 if that is not known. */
static int64_t repeats_along(kr_builder *b, const kr_value *x, int axis, int depth)
{
    const kr_node *node = x->node;
    if (node->op == KR_OP_BROADCAST)
        return kr_size(node->inputs[0], axis) == 1 && kr_is_static(kr_size(x, axis))
                   ? kr_max64(kr_size(x, axis), 1)
                   : 1;
    int earlier = depth < MAX_DEPTH ? axis_before(b, node, axis) : -1;
    int64_t repeats = earlier < 0 ? 1 : repeats_along(b, node->inputs[0], earlier, depth + 1);
    return kr_dim_mod(b->dims, kr_size(x, axis), repeats) == 0 ? repeats : 1;
}

static kr_value *without_repeats(kr_builder *b, const kr_value *x, int axis, int64_t repeats)
{
    const kr_node *node = x->node;
    kr_builder as_before = kr_builder_like(b, node);
    kr_shape shape =
        kr_shape_with(x->shape, axis, kr_dim_floor_div(b->dims, kr_size(x, axis), repeats));
    if (node->op == KR_OP_BROADCAST)
        return kr_broadcast(&as_before, node->inputs[0], shape);
    kr_value *y = without_repeats(b, node->inputs[0], axis_before(b, node, axis), repeats);
    return node->op == KR_OP_RESHAPE ? kr_reshape(&as_before, y, shape)
                                     : kr_reapply(&as_before, node, y);
}

/* The heads that share keys or values are more rows of one product, and nothing is copied. */
static kr_value *share_repeated_heads(kr_builder *b, const kr_node *node)
{
    kr_value *lhs = node->inputs[0], *rhs = node->inputs[1];
    int axis = kr_rank(rhs) - 3;
    int64_t repeats =
        axis >= 0 && !node->attrs.matmul.transpose_lhs && kr_size(lhs, axis) == kr_size(rhs, axis)
            ? repeats_along(b, rhs, axis, 0)
            : 1;
    if (repeats == 1)
        return NULL;
    rhs = without_repeats(b, rhs, axis, repeats);
    kr_shape rows = kr_shape_with(lhs->shape, axis, kr_size(rhs, axis));
    rows.dims[axis + 1] = kr_dim_mul(b->dims, rows.dims[axis + 1], repeats);
    kr_value *y = kr_build(b, KR_OP_MATMUL, KR_VALUES(kr_reshape(b, lhs, rows), rhs), &node->attrs);
    return kr_reshape(b, y, node->outputs->shape);
}

const kr_rule kr_shared_head_rules[] = {KR_RULE(KR_OP_MATMUL, share_repeated_heads), {0}};

/* ---- Other broadcasts ---- */

enum { MAX_PARTS = 5, MAX_STORED = 1 << 12 }; /* that XNNPACK joins; elements */

/* A few copies along one axis are concatenated, and a small constant is stored whole. */
static kr_value *avoid_broadcast(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0], *parts[MAX_PARTS];
    kr_shape shape = node->outputs->shape;
    if (kr_constant_of(x))
        return kr_shape_is_static(shape) && kr_static_count(shape) <= MAX_STORED
                   ? kr_constant_value(b, kr_constant_broadcast(b->arena, kr_constant_of(x), shape))
                   : NULL;
    for (int axis = 0;
         axis < shape.rank && x->dtype == KR_F32 && !b->module->rounding.has_integer_kernels;
         axis++) {
        kr_dim count = shape.dims[axis];
        if (!kr_is_static(count) || count < 2 || count > MAX_PARTS ||
            !kr_shape_equal(kr_shape_with(shape, axis, 1), x->shape))
            continue;
        for (int i = 0; i < count; i++)
            parts[i] = x;
        return kr_concat(b, (kr_values){(int)count, parts}, axis);
    }
    return NULL;
}

const kr_rule kr_broadcast_rules[] = {KR_RULE(KR_OP_BROADCAST, avoid_broadcast), {0}};
