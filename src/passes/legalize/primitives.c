/* Activations, layers and sums for a target that has little more than arithmetic. */
#include <math.h>

#include "passes/legalize/lowering.h"

static kr_value *lower_gelu(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    kr_value *gate = kr_unary(b, KR_OP_ERF, kr_scale(b, x, M_SQRT1_2));
    return kr_mul(b, x, kr_offset(b, kr_scale(b, gate, 0.5), 0.5));
}

/* (1 + tanh(u)) / 2 = sigmoid(2 u), which does not cancel where u is very negative. */
static kr_value *lower_gelu_tanh(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    double slope = 2 * sqrt(2 / M_PI);
    kr_value *factor = kr_offset(b, kr_scale(b, kr_mul(b, x, x), 0.044715 * slope), slope);
    return kr_mul(b, x, kr_unary(b, KR_OP_SIGMOID, kr_mul(b, x, factor)));
}

static kr_value *lower_hard_swish(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    return kr_mul(b, x, kr_clamp(b, kr_offset(b, kr_scale(b, x, 1.0 / 6), 0.5), 0, 1));
}

/* exp(x) - 1 = tanh(x / 2) (exp(x) + 1), which does not cancel near 0. */
static kr_value *lower_elu(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    kr_value *ratio = kr_unary(b, KR_OP_TANH, kr_scale(b, x, 0.5));
    kr_value *tail = kr_mul(b, ratio, kr_offset(b, kr_unary(b, KR_OP_EXP, x), 1));
    return kr_select(b, kr_binary_scalar(b, KR_OP_LESS, x, 0), tail, x);
}

/* rem has the dividend's sign, so it is off by one divisor where that has the other. */
static kr_value *lower_mod(kr_builder *b, const kr_node *node, kr_demand demand)
{
    kr_value *y = node->inputs[1];
    if (!demand.target->ops[KR_OP_REM].dtypes ||
        (demand.objection.kind == KR_LACKS_DTYPE && !kr_is_float(y->dtype)))
        return NULL;
    kr_value *rest = kr_binary(b, KR_OP_REM, node->inputs[0], y);
    if (kr_dtype_in(y->dtype, KR_UNSIGNED))
        return rest;
    kr_value *above = kr_scalar_binary(b, KR_OP_LESS, 0, rest);
    kr_value *below = kr_binary_scalar(b, KR_OP_LESS, rest, 0);
    kr_value *off = kr_select(b, kr_binary_scalar(b, KR_OP_LESS, y, 0), above, below);
    return kr_select(b, off, kr_add(b, rest, y), rest);
}

/* The mean of nothing is 0. */
static kr_value *lower_mean(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    kr_dim terms = kr_shape_count(b->dims, kr_shape_without(x->shape, ~node->attrs.axes));
    kr_value *sum = kr_reduce(b, KR_OP_REDUCE_SUM, x, node->attrs.axes);
    return kr_div(b, sum, kr_dim_scalar(b, x->dtype, kr_dim_max(b->dims, terms, 1)));
}

static kr_value *lower_dense(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *rows = kr_with_rank(b, node->inputs[0], 2);
    kr_value *product = kr_matmul(b, rows, kr_transpose(b, node->inputs[1], KR_PERM(1, 0)));
    return kr_reshape(b, kr_add(b, product, node->inputs[2]), node->outputs->shape);
}

/* Moves the elements `distance` places along a cumsum's direction; zeros come in behind. */
static kr_value *shifted_on(kr_builder *b, const kr_node *cumsum, kr_value *x, int64_t distance)
{
    int axis = cumsum->attrs.cumsum.axis;
    bool back = cumsum->attrs.cumsum.reverse;
    kr_shape none = kr_shape_filled(kr_rank(x), 0), margin = kr_shape_with(none, axis, distance);
    x = kr_slice_axis(b, x, axis, back ? distance : 0, kr_size(x, axis) - distance, 1);
    return kr_pad(b, x, back ? none : margin, back ? margin : none, KR_PAD_CONSTANT, NULL);
}

/* Each round doubles the number of terms in every total. */
static kr_value *lower_cumsum(kr_builder *b, const kr_node *node, kr_demand demand)
{
    kr_value *totals = node->inputs[0];
    kr_dim length = kr_size(totals, node->attrs.cumsum.axis);
    if (!kr_is_static(length) || kr_has_wider_kernel(node, demand))
        return NULL;
    if (node->attrs.cumsum.exclusive)
        totals = shifted_on(b, node, totals, 1);
    for (int64_t terms = 1; terms < length; terms *= 2)
        totals = kr_add(b, totals, shifted_on(b, node, totals, terms));
    return totals;
}

/* One axis at a time, so that the rank cannot grow past any limit. */
static kr_value *lower_tile(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    for (int axis = kr_rank(x) - 1; axis >= 0; axis--) {
        kr_dim repeats = node->attrs.shape.dims[axis];
        if (repeats == 1)
            continue;
        kr_shape tiled = kr_shape_with(x->shape, axis, kr_size(node->outputs, axis));
        x = kr_merge_axes(b, kr_merge_axes(b, x, axis, kr_rank(x)), 0, axis);
        x = kr_unsqueeze(b, x, 1);
        x = kr_reshape(b, kr_broadcast(b, x, kr_shape_with(x->shape, 1, repeats)), tiled);
    }
    return x;
}

const kr_lowering kr_primitives_lowerings[] = {
    KR_LOWERING("spell out gelu", KR_OP_GELU, KR_LACKS_OP, lower_gelu),
    KR_LOWERING("spell out gelu", KR_OP_GELU_TANH, KR_LACKS_OP, lower_gelu_tanh),
    KR_LOWERING("spell out hard_swish", KR_OP_HARD_SWISH, KR_LACKS_OP, lower_hard_swish),
    KR_LOWERING("spell out elu", KR_OP_ELU, KR_LACKS_OP, lower_elu),
    KR_LOWERING("take a remainder with the divisor's sign", KR_OP_MOD, KR_LACKS_OP | KR_LACKS_DTYPE,
                lower_mod),
    KR_LOWERING("divide a sum by its number of terms", KR_OP_REDUCE_MEAN, KR_LACKS_OP, lower_mean),
    KR_LOWERING("multiply matrices and add the bias", KR_OP_DENSE, KR_LACKS_OP, lower_dense),
    KR_LOWERING("take running totals by doubling", KR_OP_CUMSUM, KR_LACKS_OP | KR_LACKS_DTYPE,
                lower_cumsum),
    KR_LOWERING("tile by broadcasting", KR_OP_TILE, KR_LACKS_OP, lower_tile),
    {0},
};
