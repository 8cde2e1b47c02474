/* A mixer is a layer that maps the channels of each place alone: a dense layer, or a convolution of
 * one tap. It commutes with what is linear along the other axes, distributes over a concatenation,
 * and merges with a layer before it. These rules put it where the whole costs least, and terminate
 * because that cost falls. */
#include "passes/cost.h"
#include "passes/simplify/match.h"
#include "passes/simplify/rules.h"

/* Merging multiplies the weights at conversion, which this keeps to some milliseconds. */
enum { MAX_DEPTH = 10, MAX_PARTS = 8, MAX_MERGED_PRODUCTS = 1 << 28 };

typedef struct mixer {
    kr_value *weights; /* [outputs, inputs] */
    kr_value *bias;    /* or NULL */
} mixer;

static bool is_plain_layer(const kr_node *node)
{
    return (node->op == KR_OP_DENSE || (node->op == KR_OP_CONV && node->attrs.conv.groups == 1)) &&
           node->outputs->dtype == KR_F32 && kr_owns_weights(node) &&
           !kr_shape_is_empty(node->inputs[1]->shape);
}

static bool is_mixer(const kr_node *node)
{
    const kr_window *w = &node->attrs.window;
    for (int i = 0; node->op == KR_OP_CONV && i < kr_rank(node->outputs) - 2; i++)
        if (w->size[i] != 1 || w->stride[i] != 1 || w->before[i] != 0 || w->after[i] != 0)
            return false;
    return is_plain_layer(node);
}

/* A layer's weights with a row for each output. */
static kr_value *weight_rows(kr_builder *b, const kr_node *layer)
{
    kr_value *weights = kr_move_axis(b, layer->inputs[1], kr_weights_out_axis(layer), 0);
    return kr_merge_axes(b, weights, 1, kr_rank(weights));
}

/* The axis of the operand that has these channels, if the node treats them all alike, and is
 * linear, and keeps a constant as it is; else -1. */
static int commuting_axis(kr_builder *b, const kr_node *node, int axis)
{
    switch (node->op) {
    case KR_OP_RESHAPE:
    case KR_OP_TRANSPOSE: return kr_whole_axis_in_operand(b->dims, node, 0, axis);
    case KR_OP_AVERAGE_POOL: {
        const kr_window *w = &node->attrs.window;
        for (int i = 0; i < kr_rank(node->outputs) - 2; i++)
            if (w->dilation[i] > 1 || !kr_dim_at_most(b->dims, w->before[i], w->size[i] - 1) ||
                !kr_dim_at_most(b->dims, w->after[i], w->size[i] - 1) ||
                kr_dim_may_be_zero(b->dims, kr_size(node->inputs[0], kr_spatial_axis(w, i))))
                return -1; /* a window may hold only padding */
        return axis == kr_channel_axis(w, kr_rank(node->outputs)) ? axis : -1;
    }
    case KR_OP_RESIZE:
        return kr_has_axis(node->attrs.resize.axes, axis) || node->attrs.resize.grid == KR_GRID_CROP
                   ? -1
                   : axis;
    case KR_OP_REDUCE_MEAN:
        return kr_has_axis(node->attrs.axes, axis) ||
                       kr_may_be_empty_along(b->dims, node->inputs[0]->shape, node->attrs.axes)
                   ? -1
                   : axis;
    default: return -1;
    }
}

/* ---- Costs ---- */

static double count_with(kr_builder *b, const kr_value *x, int axis, int64_t channels)
{
    return kr_likely_count(b, kr_shape_with(x->shape, axis, channels));
}

/* Of a commuting op on this many channels. The layout solver removes most transposes. */
static kr_cost step_cost(kr_builder *b, const kr_node *node, int axis, int64_t channels)
{
    if (node->op == KR_OP_RESIZE)
        return kr_resize_cost(count_with(b, node->outputs, axis, channels));
    return kr_op_is(node->op, KR_MOVES_DATA)
               ? (kr_cost){0}
               : kr_elementwise_cost(count_with(b, node->inputs[0], axis, channels));
}

static kr_cost mixing_cost(kr_builder *b, const kr_value *x, int axis, int64_t outputs)
{
    return kr_layer_cost(count_with(b, x, axis, 1), kr_size(x, axis), outputs);
}

/* ---- Planning ---- */

/* How to mix the channels of x; and the costs of that and of the nodes that it makes needless. */
typedef struct plan {
    enum { NO_WAY, HERE, EARLIER, MERGED, BY_PARTS } way;
    kr_value *x;
    int axis;
    const struct plan *operands; /* one if it is done earlier; or one for each part */
    kr_cost spent, saved;
} plan;

static plan best_plan(kr_builder *b, kr_value *x, int axis, int64_t outputs, int depth);

static void include(plan *p, const plan *operand)
{
    p->way = operand->way == NO_WAY ? NO_WAY : p->way;
    kr_add_cost(&p->spent, 1, operand->spent);
    kr_add_cost(&p->saved, 1, operand->saved);
}

static plan plan_by_parts(kr_builder *b, kr_value *x, int axis, int64_t outputs, int depth)
{
    const kr_node *concat = x->node;
    plan *parts = KR_NEW(b->arena, plan, concat->input_count), p = {BY_PARTS, x, axis, parts};
    kr_add_cost(&p.spent, concat->input_count - 1,
                kr_elementwise_cost(count_with(b, x, axis, outputs)));
    p.saved = kr_copy_cost(kr_likely_count(b, x->shape));
    bool gains = false; /* or the same products are only written in more ops */
    for (int i = 0; i < concat->input_count; i++) {
        if (!kr_is_static(kr_size(concat->inputs[i], axis)))
            return (plan){NO_WAY};
        parts[i] = best_plan(b, concat->inputs[i], axis, outputs, depth + 1);
        include(&p, &parts[i]);
        gains |= parts[i].way != HERE;
    }
    return gains ? p : (plan){NO_WAY};
}

/* The plan that makes x needless, if there is one. */
static plan plan_without(kr_builder *b, kr_value *x, int axis, int64_t outputs, int depth)
{
    const kr_node *node = x->node;
    if (x->use_count > 1 || depth == MAX_DEPTH)
        return (plan){NO_WAY};
    if (node->op == KR_OP_CONCAT && node->attrs.axis == axis && node->input_count <= MAX_PARTS)
        return plan_by_parts(b, x, axis, outputs, depth);
    if (is_plain_layer(node) && kr_layer_channel_axis(node) == axis &&
        kr_static_count(node->inputs[1]->shape) <= MAX_MERGED_PRODUCTS / outputs)
        return (plan){MERGED, x, axis, .spent = kr_cost_with_outputs(b, node, outputs),
                      .saved = kr_cost_with_outputs(b, node, kr_size(x, axis))};
    int earlier_axis = commuting_axis(b, node, axis);
    if (earlier_axis < 0)
        return (plan){NO_WAY};
    plan operand = best_plan(b, node->inputs[0], earlier_axis, outputs, depth + 1);
    plan p = {EARLIER,
              x,
              axis,
              KR_COPY(b->arena, plan, &operand, 1),
              step_cost(b, node, axis, outputs),
              step_cost(b, node, axis, kr_size(x, axis))};
    include(&p, &operand);
    return p;
}

static plan best_plan(kr_builder *b, kr_value *x, int axis, int64_t outputs, int depth)
{
    plan other = plan_without(b, x, axis, outputs, depth);
    bool is_image = axis == 1 && kr_rank(x) <= 2 + KR_MAX_SPATIAL;
    if (axis != kr_rank(x) - 1 && !is_image)
        return other;
    plan here = {HERE, x, axis};
    if (depth == 0 && other.way == NO_WAY)
        return here;
    here.spent = mixing_cost(b, x, axis, outputs);
    kr_cost as_it_is = here.spent;
    kr_add_cost(&as_it_is, 1, other.saved);
    return other.way != NO_WAY && kr_is_cheaper(other.spent, as_it_is) ? other : here;
}

/* ---- Building ---- */

static kr_value *mix_here(kr_builder *b, kr_value *x, int axis, mixer m)
{
    if (axis == kr_rank(x) - 1)
        return kr_dense(b, x, m.weights, m.bias);
    kr_shape taps = kr_shape_filled(kr_rank(x) - 2, 1);
    kr_value *filter = kr_reshape(b, m.weights, kr_shape_join(b->ctx, m.weights->shape, taps));
    return kr_conv(b, KR_OP_CONV, x, filter, m.bias, (kr_conv_attrs){kr_unit_window(), 1, 0, 1});
}

/* M (W x + c) + d = (M W) x + (M c + d) */
static kr_value *merge(kr_builder *b, const kr_node *layer, mixer m)
{
    int out_axis = kr_weights_out_axis(layer), rank = kr_rank(layer->inputs[1]);
    kr_shape shape = kr_shape_permute(layer->inputs[1]->shape, kr_perm_move(rank, out_axis, 0));
    kr_value *weights = kr_matmul(b, m.weights, weight_rows(b, layer));
    weights = kr_reshape(b, weights, kr_shape_with(shape, 0, kr_size(weights, 0)));
    weights = kr_move_axis(b, weights, 0, out_axis);
    kr_value *bias = kr_dense(b, layer->inputs[2], m.weights, m.bias);
    return kr_build(b, layer->op, KR_VALUES(layer->inputs[0], weights, bias), &layer->attrs);
}

static kr_value *carry_out(kr_builder *b, const plan *p, mixer m)
{
    const kr_node *node = p->x->node;
    if (p->way == HERE)
        return mix_here(b, p->x, p->axis, m);
    if (p->way == MERGED)
        return merge(b, node, m);
    kr_builder as_before = kr_builder_like(b, node);
    if (p->way == EARLIER) {
        kr_value *y = carry_out(b, p->operands, m);
        kr_shape shape = kr_shape_with(p->x->shape, p->axis, kr_size(m.weights, 0));
        return node->op == KR_OP_RESHAPE ? kr_reshape(&as_before, y, shape)
                                         : kr_reapply(&as_before, node, y);
    }
    kr_value *sum = NULL;
    for (int64_t i = 0, first = 0; i < node->input_count; i++) {
        int64_t width = kr_size(node->inputs[i], p->axis);
        mixer part = {kr_slice_axis(b, m.weights, 1, first, width, 1), sum ? NULL : m.bias};
        kr_value *term = carry_out(b, &p->operands[i], part);
        sum = sum ? kr_add(b, sum, term) : term;
        first += width;
    }
    return sum;
}

/* ---- Rules ---- */

static kr_value *mix_earlier(kr_builder *b, const kr_node *node)
{
    if (!is_mixer(node))
        return NULL;
    int axis = kr_layer_channel_axis(node);
    plan p = best_plan(b, node->inputs[0], axis, kr_size(node->outputs, axis), 0);
    if (p.way == HERE || p.way == NO_WAY)
        return NULL;
    return carry_out(b, &p, (mixer){weight_rows(b, node), node->inputs[2]});
}

/* pool(mix(x)) = mix(pool(x)), and likewise for whatever else leaves fewer places. */
static kr_value *mix_later(kr_builder *b, const kr_node *node)
{
    const kr_node *layer = node->inputs[0]->node;
    int axis =
        node->inputs[0]->use_count == 1 && is_mixer(layer) ? kr_layer_channel_axis(layer) : -1;
    if (axis < 0 || commuting_axis(b, node, axis) != axis)
        return NULL;
    int64_t inputs = kr_size(layer->inputs[0], axis), outputs = kr_size(layer->outputs, axis);
    if (!kr_is_static(inputs))
        return NULL;
    kr_cost before = step_cost(b, node, axis, outputs), after = step_cost(b, node, axis, inputs);
    kr_add_cost(&before, 1, kr_cost_with_outputs(b, layer, outputs));
    kr_add_cost(&after, 1, kr_layer_cost(count_with(b, node->outputs, axis, 1), inputs, outputs));
    if (!kr_is_cheaper(after, before))
        return NULL;
    kr_builder as_before = kr_builder_like(b, layer);
    return kr_reapply(&as_before, layer, kr_reapply(b, node, layer->inputs[0]));
}

const kr_rule kr_mixer_rules[] = {
    KR_RULE(KR_OP_DENSE, mix_earlier),      KR_RULE(KR_OP_CONV, mix_earlier),
    KR_RULE(KR_OP_AVERAGE_POOL, mix_later), KR_RULE(KR_OP_RESIZE, mix_later),
    KR_RULE(KR_OP_REDUCE_MEAN, mix_later),  {0},
};
