/* Doing at a low rank what the target cannot do at a high one. */
#include "passes/legalize/lowering.h"

const char kr_for_rank[] = "stay within the target's rank";

/* The operands that are broadcast along an axis, a bit for each. */
static unsigned stretched_operands(const kr_node *node, int axis)
{
    unsigned operands = 0;
    for (int i = 0; i < node->input_count; i++)
        if (kr_size(node->inputs[i], axis) != kr_size(node->outputs, axis))
            operands |= 1U << i;
    return operands;
}

/* Whether each operand is known either to have the result's size along an axis, or to have 1. */
static bool is_settled(const kr_node *node, int axis)
{
    for (int i = 0; i < node->input_count; i++)
        if (stretched_operands(node, axis) >> i & 1 && kr_size(node->inputs[i], axis) != 1)
            return false;
    return true;
}

/* Merges each axis that is not among `starts` into the one before. */
static kr_shape merged_shape(kr_builder *b, kr_shape shape, kr_axes starts)
{
    kr_shape merged = {1, {1}};
    for (int axis = 0; axis < shape.rank; axis++) {
        if (kr_has_axis(starts, axis))
            merged.dims[merged.rank++] = 1;
        merged.dims[merged.rank - 1] =
            kr_dim_mul(b->dims, merged.dims[merged.rank - 1], shape.dims[axis]);
    }
    return merged;
}

/* Neighbouring axes that broadcast alike can be one. If too many remain, an operand is broadcast
 * beforehand. */
static kr_value *merge_elementwise(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (!kr_op_is(node->op, KR_ELEMENTWISE))
        return NULL;
    kr_shape shape = node->outputs->shape;
    kr_axes starts = 0;
    for (int axis = 0, last = -1; axis < shape.rank; axis++) {
        if (shape.dims[axis] == 1)
            continue;
        if (last >= 0 && (stretched_operands(node, axis) != stretched_operands(node, last) ||
                          !is_settled(node, axis) || !is_settled(node, last)))
            starts |= KR_AXIS(axis);
        last = axis;
    }
    bool fits = merged_shape(b, shape, starts).rank <= demand.objection.max_rank;
    kr_value *operands[3];
    for (int i = 0; i < node->input_count; i++) {
        kr_value *x = node->inputs[i];
        bool is_scalar = kr_shape_is_all(x->shape, 1);
        x = fits || is_scalar ? x : kr_broadcast(b, x, shape);
        operands[i] = kr_reshape(b, x, merged_shape(b, x->shape, fits ? starts : 0));
    }
    return kr_reshape(
        b, kr_build(b, node->op, (kr_values){node->input_count, operands}, &node->attrs), shape);
}

static kr_shape in_the_middle(kr_dim dim, kr_dim others)
{
    return KR_SHAPE(others, dim, others);
}

/* What the node does along one axis, done to the middle axis of x. */
static kr_value *act_along(kr_builder *b, const kr_node *node, int axis, kr_value *x)
{
    const kr_attrs *a = &node->attrs;
    switch (node->op) {
    case KR_OP_SLICE:
        return kr_slice_axis(b, x, 1, a->slice.start.dims[axis], a->slice.size.dims[axis],
                             a->slice.step.dims[axis]);
    case KR_OP_PAD:
        return kr_pad(b, x, in_the_middle(a->pad.before.dims[axis], 0),
                      in_the_middle(a->pad.after.dims[axis], 0), a->pad.mode, node->inputs[1]);
    case KR_OP_TILE: return kr_tile(b, x, in_the_middle(a->shape.dims[axis], 1));
    case KR_OP_BROADCAST:
        return kr_broadcast(b, x, kr_shape_with(x->shape, 1, a->shape.dims[axis]));
    default:
        return kr_has_axis(a->axes, axis)
                   ? kr_build(b, node->op, KR_VALUES(x), &(kr_attrs){.axes = KR_AXIS(1)})
                   : x;
    }
}

static bool lists_axes(const kr_node *node)
{
    return node->op == KR_OP_REVERSE || !kr_op_is(node->op, KR_MOVES_DATA);
}

static kr_axes active_axes(const kr_node *node)
{
    if (lists_axes(node))
        return node->attrs.axes;
    kr_axes axes = 0;
    for (int axis = 0; axis < kr_rank(node->outputs); axis++)
        if (kr_size(node->inputs[0], axis) != kr_size(node->outputs, axis))
            axes |= KR_AXIS(axis);
    return axes;
}

/* Idle neighbours can be one axis, and so can those that are reduced or reversed. */
static kr_axes starts_of_runs(const kr_node *node, kr_axes active)
{
    kr_axes starts = 0, absent = kr_unit_axes(node->inputs[0]->shape) & ~active;
    for (int axis = 0, last = -1; axis < kr_rank(node->outputs); axis++) {
        if (kr_has_axis(absent, axis))
            continue;
        int busy = last < 0 ? 0 : kr_has_axis(active, last) + kr_has_axis(active, axis);
        if (busy == 1 || (busy == 2 && !lists_axes(node)))
            starts |= KR_AXIS(axis);
        last = axis;
    }
    return starts;
}

/* Of a list with an entry for each axis, that of each run's active axis, or else `idle`. */
static kr_shape entries_of_runs(kr_shape list, kr_axes starts, kr_axes active, kr_dim idle)
{
    kr_shape entries = kr_shape_filled(__builtin_popcount(starts) + 1, idle);
    for (int axis = 0, run = 0; axis < list.rank; axis++) {
        run += kr_has_axis(starts, axis);
        if (kr_has_axis(active, axis))
            entries.dims[run] = list.dims[axis];
    }
    return entries;
}

static kr_value *act_on_runs(kr_builder *b, const kr_node *node, kr_axes starts, kr_axes active)
{
    const kr_attrs *a = &node->attrs;
    kr_value *x = kr_reshape(b, node->inputs[0], merged_shape(b, node->inputs[0]->shape, starts));
    kr_shape result = merged_shape(b, node->outputs->shape, starts);
    switch (node->op) {
    case KR_OP_SLICE:
        return kr_slice(b, x, entries_of_runs(a->slice.start, starts, active, 0), result,
                        entries_of_runs(a->slice.step, starts, active, 1));
    case KR_OP_PAD:
        return kr_pad(b, x, entries_of_runs(a->pad.before, starts, active, 0),
                      entries_of_runs(a->pad.after, starts, active, 0), a->pad.mode,
                      node->inputs[1]);
    case KR_OP_TILE: return kr_tile(b, x, entries_of_runs(a->shape, starts, active, 1));
    case KR_OP_BROADCAST: return kr_broadcast(b, x, result);
    default: {
        kr_shape ones = kr_shape_filled(kr_rank(node->outputs), 1);
        kr_axes axes = kr_unit_axes(entries_of_runs(ones, starts, active, 0));
        return kr_build(b, node->op, KR_VALUES(x), &(kr_attrs){.axes = axes});
    }
    }
}

/* For ops that treat each axis by itself: in one op if the runs are few enough, and otherwise in
 * one for each axis, where the reshapes around idle axes fold away. */
static kr_value *axis_by_axis(kr_builder *b, const kr_node *node, kr_demand demand)
{
    kr_axes active = active_axes(node), starts = starts_of_runs(node, active);
    if (__builtin_popcount(active) > 1 && __builtin_popcount(starts) < demand.objection.max_rank)
        return kr_reshape(b, act_on_runs(b, node, starts, active), node->outputs->shape);
    kr_value *x = node->inputs[0];
    for (int axis = 0; axis < kr_rank(node->outputs); axis++) {
        kr_shape shape = kr_shape_with(x->shape, axis, kr_size(node->outputs, axis));
        x = kr_reshape(b, act_along(b, node, axis, kr_around_axis(b, x, axis)), shape);
    }
    return x;
}

/* For ops with one `axis` attribute. Keeping the last axis last keeps a softmax legal. */
static kr_value *around_the_axis(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    int axis = node->attrs.axis;
    kr_values inputs = {node->input_count, KR_NEW(b->arena, kr_value *, node->input_count)};
    for (int i = 0; i < inputs.count; i++) {
        kr_value *x = node->inputs[i];
        if (!kr_is_data_operand(node->op, i))
            inputs.items[i] = kr_merge_axes(b, x, 0, kr_rank(x));
        else
            inputs.items[i] =
                axis == kr_rank(x) - 1 ? kr_merge_axes(b, x, 0, axis) : kr_around_axis(b, x, axis);
    }
    kr_attrs attrs = node->attrs;
    attrs.axis = 1;
    return kr_reshape(b, kr_build(b, node->op, inputs, &attrs), node->outputs->shape);
}

/* For ops along the last axis of their first operand. */
static kr_value *as_matrix(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_values inputs = kr_copy_inputs(b->arena, node);
    inputs.items[0] = kr_merge_axes(b, inputs.items[0], 0, kr_rank(inputs.items[0]) - 1);
    kr_values results = kr_build_all(b, node->op, inputs, &node->attrs);
    for (int i = 1; i < results.count; i++)
        kr_replace_uses(b->module, &node->outputs[i],
                        kr_reshape(b, results.items[i], node->outputs[i].shape));
    return kr_reshape(b, results.items[0], node->outputs->shape);
}

static kr_value *merge_batches(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    int batch_rank = kr_rank(node->outputs) - 2;
    kr_shape batch = kr_shape_between(node->outputs->shape, 0, batch_rank);
    kr_value *operands[2];
    for (int i = 0; i < 2; i++) {
        kr_value *x = node->inputs[i];
        if (!kr_shape_is_all(kr_shape_between(x->shape, 0, batch_rank), 1))
            x = kr_broadcast(
                b, x, kr_shape_join(b->ctx, batch, KR_SHAPE(kr_size(x, -2), kr_size(x, -1))));
        operands[i] = kr_merge_axes(b, x, 0, batch_rank);
    }
    return kr_reshape(b, kr_build(b, KR_OP_MATMUL, (kr_values){2, operands}, &node->attrs),
                      node->outputs->shape);
}

#define LOWER(op, apply) KR_LOWERING(kr_for_rank, KR_OP_##op, KR_LACKS_RANK, apply)

const kr_lowering kr_ranks_lowerings[] = {
    KR_LOWERING(kr_for_rank, KR_ANY_OP, KR_LACKS_RANK, merge_elementwise),
    LOWER(SLICE, axis_by_axis),
    LOWER(PAD, axis_by_axis),
    LOWER(TILE, axis_by_axis),
    LOWER(BROADCAST, axis_by_axis),
    LOWER(REVERSE, axis_by_axis),
    LOWER(REDUCE_SUM, axis_by_axis),
    LOWER(REDUCE_MEAN, axis_by_axis),
    LOWER(REDUCE_PROD, axis_by_axis),
    LOWER(REDUCE_MIN, axis_by_axis),
    LOWER(REDUCE_MAX, axis_by_axis),
    LOWER(ARG_MIN, around_the_axis),
    LOWER(ARG_MAX, around_the_axis),
    LOWER(CUMSUM, around_the_axis),
    LOWER(SOFTMAX, around_the_axis),
    LOWER(LOG_SOFTMAX, around_the_axis),
    LOWER(CONCAT, around_the_axis),
    LOWER(GATHER, around_the_axis),
    LOWER(DENSE, as_matrix),
    LOWER(TOP_K, as_matrix),
    LOWER(MATMUL, merge_batches),
    {0},
};
