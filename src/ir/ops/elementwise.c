#include "ir/encoding.h"
#include "ir/ops/rules.h"

void kr_infer_elementwise(kr_dims *dims, kr_node *node)
{
    kr_shape shape = node->inputs[0]->shape;
    for (int i = 1; i < node->input_count; i++) {
        kr_require_rank(dims, node->inputs[i], "each operand", shape.rank);
        shape = kr_shape_broadcast(dims, shape, node->inputs[i]->shape);
    }
    node->outputs->shape = shape;
}

static kr_value *fold_unary(kr_builder *b, const kr_node *node)
{
    (void)b;
    const kr_node *inner = kr_producer_if(node->inputs[0], node->op);
    return inner && (node->op == KR_OP_NEG || node->op == KR_OP_NOT) ? inner->inputs[0] : NULL;
}

const kr_family kr_family_unary = {
    .infer = kr_infer_elementwise,
    .aligned = kr_all_aligned,
    .fold = fold_unary,
};

kr_value *kr_unary(kr_builder *b, kr_op op, kr_value *x)
{
    return kr_build(b, op, KR_VALUES(x), NULL);
}

static kr_value *fold_clamp(kr_builder *b, const kr_node *node)
{
    kr_bounds bounds = node->attrs.bounds;
    if (bounds.low == -INFINITY && bounds.high == INFINITY)
        return node->inputs[0];
    const kr_node *inner = kr_producer_if(node->inputs[0], KR_OP_CLAMP);
    if (!inner)
        return NULL;
    bounds = kr_confine(inner->attrs.bounds, bounds);
    return kr_clamp(b, inner->inputs[0], bounds.low, bounds.high);
}

const kr_family kr_family_clamp = {
    .fields = KR_FIELDS(KR_FIELD("low", REAL, bounds.low), KR_FIELD("high", REAL, bounds.high)),
    .infer = kr_infer_elementwise,
    .aligned = kr_all_aligned,
    .fold = fold_clamp,
};

kr_value *kr_clamp(kr_builder *b, kr_value *x, double low, double high)
{
    low = fmin(low, high);
    if (kr_is_float(x->dtype))
        return kr_build(b, KR_OP_CLAMP, KR_VALUES(x), &(kr_attrs){.bounds = {low, high}});
    if (low > kr_dtype_lowest(x->dtype))
        x = kr_binary_scalar(b, KR_OP_MAX, x, low);
    return high < kr_dtype_highest(x->dtype) ? kr_binary_scalar(b, KR_OP_MIN, x, high) : x;
}

static void infer_cast(kr_dims *dims, kr_node *node)
{
    kr_infer_elementwise(dims, node);
    node->outputs->dtype = node->attrs.dtype;
}

static kr_value *fold_cast(kr_builder *b, const kr_node *node)
{
    (void)b;
    kr_value *x = node->inputs[0];
    if (x->dtype == node->attrs.dtype)
        return x;
    /* Undoing a lossless cast. Other pairs stay, since a target may need the type between. */
    const kr_node *inner = kr_producer_if(x, KR_OP_CAST);
    bool undoes = inner && inner->inputs[0]->dtype == node->attrs.dtype &&
                  kr_dtype_holds(x->dtype, node->attrs.dtype);
    return undoes ? inner->inputs[0] : NULL;
}

static const kr_constant *defer_cast(kr_arena *arena, const kr_node *node,
                                     const kr_constant *const *operands)
{
    return kr_constant_cast(arena, operands[0], node->attrs.dtype);
}

const kr_family kr_family_cast = {
    .fields = KR_FIELDS(KR_FIELD("dtype", DTYPE, dtype)),
    .infer = infer_cast,
    .aligned = kr_all_aligned,
    .fold = fold_cast,
    .defer = defer_cast,
};

kr_value *kr_cast(kr_builder *b, kr_value *x, kr_dtype dtype)
{
    return kr_build(b, KR_OP_CAST, KR_VALUES(x), &(kr_attrs){.dtype = dtype});
}

static void infer_bitcast(kr_dims *dims, kr_node *node)
{
    kr_shape shape = node->inputs[0]->shape;
    int from = kr_dtype_size(node->inputs[0]->dtype), to = kr_dtype_size(node->attrs.dtype);
    if (from > to)
        shape = kr_shape_insert(dims->ctx, shape, shape.rank, from / to);
    if (from < to) {
        KR_REQUIRE(dims, shape.rank > 0 && shape.dims[shape.rank - 1] == to / from,
                   "the last axis must hold one %s", kr_dtype_name(node->attrs.dtype));
        shape = kr_shape_between(shape, 0, shape.rank - 1);
    }
    node->outputs->dtype = node->attrs.dtype;
    node->outputs->shape = shape;
}

static int aligned_if_same_size(const kr_node *node)
{
    return kr_rank(node->inputs[0]) == kr_rank(node->outputs);
}

static kr_value *fold_bitcast(kr_builder *b, const kr_node *node)
{
    (void)b;
    kr_value *x = node->inputs[0];
    if (x->dtype != node->attrs.dtype && kr_producer_if(x, KR_OP_BITCAST))
        x = x->node->inputs[0];
    return x->dtype == node->attrs.dtype ? x : NULL;
}

const kr_family kr_family_bitcast = {
    .fields = KR_FIELDS(KR_FIELD("dtype", DTYPE, dtype)),
    .infer = infer_bitcast,
    .aligned = aligned_if_same_size,
    .fold = fold_bitcast,
};

kr_value *kr_bitcast(kr_builder *b, kr_value *x, kr_dtype dtype)
{
    if (x->dtype == KR_BOOL || dtype == KR_BOOL)
        return kr_cast(b, x, dtype);
    return kr_build(b, KR_OP_BITCAST, KR_VALUES(x), &(kr_attrs){.dtype = dtype});
}

const kr_family kr_family_barrier = {.infer = kr_infer_elementwise};

kr_value *kr_barrier(kr_builder *b, kr_value *x)
{
    return kr_build(b, KR_OP_BARRIER, KR_VALUES(x), NULL);
}

/* Whether `x op y` is x for any x. */
static bool is_identity(kr_builder *b, kr_op op, const kr_value *y)
{
    switch (op) {
    case KR_OP_ADD:
    case KR_OP_SUB:
    case KR_OP_OR:
    case KR_OP_XOR: return kr_is_splat(b, y, 0);
    case KR_OP_MUL:
    case KR_OP_DIV:
    case KR_OP_POW: return kr_is_splat(b, y, 1);
    case KR_OP_AND: return y->dtype == KR_BOOL && kr_is_splat(b, y, 1);
    default: return false;
    }
}

/* Commuting ops keep a constant operand on the right, so that rules look only there. */
static kr_value *fold_binary(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0], *y = node->inputs[1];
    if (kr_op_is(node->op, KR_COMMUTES) && kr_constant_of(x) && !kr_constant_of(y))
        return kr_binary(b, node->op, y, x);
    if (kr_shape_equal(x->shape, node->outputs->shape) && is_identity(b, node->op, y))
        return x;
    return NULL;
}

static const kr_constant *defer_binary(kr_arena *arena, const kr_node *node,
                                       const kr_constant *const *operands)
{
    for (int side = 0; side < 2 && node->op == KR_OP_MUL && node->outputs->dtype == KR_F32;
         side++) {
        const kr_constant *large = operands[side], *factor = operands[1 - side];
        if (kr_shape_equal(large->shape, node->outputs->shape) &&
            kr_constant_size(factor) < kr_constant_size(large))
            return kr_constant_scale(arena, large, factor);
    }
    return NULL;
}

const kr_family kr_family_binary = {
    .fields = KR_FIELDS(KR_RARE_FIELD("is_modest", BOOL, is_modest)),
    .infer = kr_infer_elementwise,
    .aligned = kr_all_aligned,
    .fold = fold_binary,
    .defer = defer_binary,
};

static void infer_compare(kr_dims *dims, kr_node *node)
{
    kr_infer_elementwise(dims, node);
    node->outputs->dtype = KR_BOOL;
}

const kr_family kr_family_compare = {
    .infer = infer_compare,
    .aligned = kr_all_aligned,
    .fold = fold_binary,
};

kr_value *kr_build_broadcasting(kr_builder *b, kr_op op, kr_values operands)
{
    int rank = 0;
    for (int i = 0; i < operands.count; i++)
        rank = (int)kr_max64(rank, kr_rank(operands.items[i]));
    for (int i = 0; i < operands.count; i++)
        operands.items[i] = kr_with_rank(b, operands.items[i], rank);
    return kr_build(b, op, operands, NULL);
}

kr_value *kr_binary(kr_builder *b, kr_op op, kr_value *x, kr_value *y)
{
    return kr_build_broadcasting(b, op, KR_VALUES(x, y));
}

kr_value *kr_binary_scalar(kr_builder *b, kr_op op, kr_value *x, double y)
{
    return kr_binary(b, op, x, kr_reals(b, x->dtype, kr_shape_filled(kr_rank(x), 1), &y));
}

kr_value *kr_scalar_binary(kr_builder *b, kr_op op, double x, kr_value *y)
{
    return kr_binary(b, op, kr_reals(b, y->dtype, kr_shape_filled(kr_rank(y), 1), &x), y);
}

static void infer_select(kr_dims *dims, kr_node *node)
{
    KR_REQUIRE(dims, node->inputs[0]->dtype == KR_BOOL, "the condition must be bool, not %s",
               kr_dtype_name(node->inputs[0]->dtype));
    kr_infer_elementwise(dims, node);
}

static kr_value *fold_select(kr_builder *b, const kr_node *node)
{
    double condition = 1;
    if (node->inputs[1] != node->inputs[2] && !kr_splat_of(b, node->inputs[0], &condition))
        return NULL;
    return kr_broadcast(b, node->inputs[condition != 0 ? 1 : 2], node->outputs->shape);
}

const kr_family kr_family_select = {
    .infer = infer_select,
    .aligned = kr_all_aligned,
    .fold = fold_select,
    .steering = 1 << 0,
};

kr_value *kr_select(kr_builder *b, kr_value *condition, kr_value *then, kr_value *otherwise)
{
    return kr_build_broadcasting(b, KR_OP_SELECT, KR_VALUES(condition, then, otherwise));
}
