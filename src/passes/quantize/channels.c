#include "passes/quantize/channels.h"

#include "passes/rewrite.h"
#include "passes/simplify/match.h"

/* ---- Axes ---- */

static bool keeps_zero(kr_bounds clamp)
{
    return clamp.low <= 0 && clamp.high >= 0;
}

/* Whether dividing along this axis of the result amounts to dividing the operands. A clamp then
 * cuts a channel off sooner, but not before its codes end. */
static bool commutes(kr_builder *b, const kr_node *node, int axis)
{
    const kr_attrs *attrs = &node->attrs;
    double fill;
    switch (node->op) {
    case KR_OP_ADD:
    case KR_OP_SUB:
    case KR_OP_MUL:
    case KR_OP_PRELU:
    case KR_OP_HARD_SWISH:
    case KR_OP_CONCAT:
    case KR_OP_RESHAPE:
    case KR_OP_TRANSPOSE: return true;
    case KR_OP_CLAMP: return keeps_zero(attrs->bounds);
    case KR_OP_SLICE:
        return kr_is_static(attrs->slice.start.dims[axis]) && attrs->slice.step.dims[axis] == 1;
    case KR_OP_PAD: return kr_splat_of(b, node->inputs[1], &fill) && (fill == 0 || isinf(fill));
    case KR_OP_MAX_POOL:
    case KR_OP_AVERAGE_POOL: return axis == kr_channel_axis(&attrs->window, kr_rank(node->outputs));
    case KR_OP_RESIZE:
        return !kr_has_axis(attrs->resize.axes, axis) && attrs->resize.grid != KR_GRID_CROP;
    case KR_OP_REDUCE_SUM:
    case KR_OP_REDUCE_MEAN:
    case KR_OP_REDUCE_MIN:
    case KR_OP_REDUCE_MAX: return !kr_has_axis(attrs->axes, axis);
    default: return false;
    }
}

/* The axis of a computed operand that has the channels along this axis of the result; or -1. */
static int axis_before(kr_builder *b, const kr_node *node, int operand, int axis)
{
    const kr_value *x = node->inputs[operand];
    if (!kr_is_activation(x) || !kr_is_static(kr_size(node->outputs, axis)) ||
        !commutes(b, node, axis))
        return -1;
    bool rearranges = node->op == KR_OP_RESHAPE || node->op == KR_OP_TRANSPOSE;
    int before = rearranges ? kr_axis_in_operand(b->dims, node, operand, axis) : axis;
    if (before < 0 || before >= kr_rank(x) || !kr_is_static(kr_size(x, before)))
        return -1;
    bool may_resize = node->op == KR_OP_CONCAT || node->op == KR_OP_SLICE;
    return may_resize || kr_size(x, before) == kr_size(node->outputs, axis) ? before : -1;
}

static bool has_real_result(const kr_node *node)
{
    return node->output_count == 1 && kr_is_activation(node->outputs);
}

static void spread_forward(kr_builder *b, kr_tensor_channels *tensors, const kr_node *node)
{
    int *own = &tensors[node->outputs->id].axis;
    for (int i = 0; i < node->input_count; i++)
        for (int axis = 0, known = tensors[node->inputs[i]->id].axis;
             axis < kr_rank(node->outputs) && known >= 0 && *own < 0; axis++)
            *own = axis_before(b, node, i, axis) == known ? axis : -1;
}

static void spread_back(kr_builder *b, kr_tensor_channels *tensors, const kr_node *node)
{
    int own = tensors[node->outputs->id].axis;
    for (int i = 0; i < node->input_count && own >= 0; i++)
        if (tensors[node->inputs[i]->id].axis < 0)
            tensors[node->inputs[i]->id].axis = axis_before(b, node, i, own);
}

kr_channels kr_spread_channel_axes(kr_calibration *cal)
{
    kr_plan *plan = &cal->plan;
    kr_channels channels = {KR_NEW(cal->arena, kr_tensor_channels, cal->value_count),
                            KR_NEW(cal->arena, kr_node_channels, cal->node_count)};
    for (int id = 0; id < cal->value_count; id++)
        channels.tensors[id] = (kr_tensor_channels){-1, KR_NO_GROUP};
    KR_FOR_NODES (node, plan->order) {
        if (!has_real_result(node))
            continue;
        if (!kr_has_constant_weights(node)) {
            spread_forward(&plan->builder, channels.tensors, node);
            continue;
        }
        int axis = channels.tensors[node->outputs->id].axis = kr_layer_channel_axis(node);
        int *data = &channels.tensors[node->inputs[0]->id].axis;
        if (*data < 0 && kr_is_activation(node->inputs[0]) &&
            kr_is_static(kr_size(node->inputs[0], axis)))
            *data = axis;
    }
    for (int n = plan->order.count - 1; n >= 0; n--)
        if (has_real_result(plan->steps[n].node))
            spread_back(&plan->builder, channels.tensors, plan->steps[n].node);

    /* Without floats, factors are applied by convolutions, which go wrong on an empty tensor. */
    bool needs_elements = cal->options->integer_only &&
                          kr_target_has_rules(plan->c->target, &kr_pass_fill_empty_tensors);
    KR_FOR_NODES (node, plan->order)
        if (needs_elements && has_real_result(node) &&
            kr_shape_may_be_empty(plan->builder.dims, node->outputs->shape))
            channels.tensors[node->outputs->id].axis = -1;
    return channels;
}

/* ---- What each node does with factors ---- */

static bool is_gate(const kr_node *product, int operand)
{
    const kr_value *x = product->inputs[operand];
    return kr_constant_of(x) || x->node->op == KR_OP_SIGMOID ||
           !kr_shape_equal(x->shape, product->outputs->shape);
}

static kr_node_channels role_of_layer(const kr_channels *channels, const kr_calibration *cal,
                                      const kr_node *layer)
{
    bool is_free = kr_owns_weights(layer) && kr_is_integer(cal->nodes[layer->id].precision) &&
                   (layer->op != KR_OP_CONV_TRANSPOSE || layer->attrs.conv.groups == 1);
    int axis = kr_layer_channel_axis(layer);
    return (kr_node_channels){is_free && channels->tensors[layer->inputs[0]->id].axis == axis,
                              is_free && !cal->options->per_tensor, .other = KR_NO_OPERAND};
}

/* A float op is worth passing only on the way to one that gives the factors. */
static kr_node_channels role_of(const kr_channels *channels, kr_calibration *cal,
                                const kr_node *node)
{
    static const kr_node_channels none = {.other = KR_NO_OPERAND};
    int axis = has_real_result(node) ? channels->tensors[node->outputs->id].axis : -1;
    if (axis < 0 || cal->nodes[node->id].barred)
        return none;
    if (kr_is_layer(node))
        return role_of_layer(channels, cal, node);
    bool is_integer = kr_is_integer(cal->nodes[node->id].precision);
    if (node->op == KR_OP_HARD_SWISH && !(is_integer && kr_can_spell_hard_swish(cal)))
        return none;

    kr_node_channels role = {true, true, true, KR_NO_OPERAND};
    if (node->op == KR_OP_PRELU || node->op == KR_OP_PAD)
        role.other = 1;
    if (node->op == KR_OP_MUL) {
        role.other = is_gate(node, 1);
        const kr_value *gate = node->inputs[role.other];
        if (!is_gate(node, role.other) || (!is_integer && !kr_constant_of(gate)))
            return none;
        role.passes = is_integer;
        role.scales_gate = channels->tensors[gate->id].axis == axis && kr_size(gate, axis) > 1 &&
                           !kr_shape_equal(gate->shape, node->outputs->shape);
    }
    int computed = 0;
    for (int i = 0; i < node->input_count; i++) {
        const kr_value *x = node->inputs[i];
        if (i == role.other || (kr_constant_of(x) && kr_op_is(node->op, KR_ELEMENTWISE)))
            continue;
        int before = axis_before(&cal->plan.builder, node, i, axis);
        if (before < 0 || before != channels->tensors[x->id].axis ||
            (!is_integer && role.passes && x->use_count > 1))
            return none;
        computed++;
    }
    return computed == 1 || (computed > 1 && (is_integer || node->op == KR_OP_CONCAT)) ? role
                                                                                       : none;
}

bool kr_takes_factors(const kr_channels *channels, const kr_node *node, int operand)
{
    const kr_node_channels *role = &channels->nodes[node->id];
    return role->takes && operand != role->other && kr_is_activation(node->inputs[operand]);
}

bool kr_is_rounded(const kr_calibration *cal, const kr_value *value)
{
    bool is_rounded =
        kr_is_integer(cal->nodes[value->node->id].precision) && kr_rounds_result(cal, value->node);
    KR_FOR_USES (use, value)
        is_rounded |= kr_is_integer(cal->nodes[use->user->id].precision);
    return is_rounded;
}

/* ---- Groups and lanes ---- */

static int *new_sets(kr_arena *arena, int64_t count)
{
    int *parents = KR_NEW(arena, int, count);
    for (int i = 0; i < count; i++)
        parents[i] = i;
    return parents;
}

static int root_of(int *parents, int64_t item)
{
    while (parents[item] != item)
        item = parents[item] = parents[parents[item]];
    return (int)item;
}

static void unite(int *parents, int64_t a, int64_t b)
{
    int root = root_of(parents, b);
    parents[root_of(parents, a)] = root;
}

typedef struct linker {
    kr_channels *channels;
    int64_t *first_channels; /* by value id, counting through all tensors */
    int *tensors, *lanes;    /* disjoint sets */
} linker;

static void link_node(const linker *l, const kr_node *node)
{
    const kr_value *y = node->outputs;
    int axis = l->channels->tensors[y->id].axis;
    int64_t offset = node->op == KR_OP_SLICE ? -node->attrs.slice.start.dims[axis] : 0;
    for (int i = 0; i < node->input_count; i++) {
        if (!kr_takes_factors(l->channels, node, i))
            continue;
        const kr_value *x = node->inputs[i];
        int64_t count = kr_count_channels(l->channels, x);
        unite(l->tensors, x->id, y->id);
        for (int64_t c = 0; c < count && !l->channels->nodes[node->id].scales_gate; c++)
            if (offset + c >= 0 && offset + c < kr_size(y, axis))
                unite(l->lanes, l->first_channels[x->id] + c,
                      l->first_channels[y->id] + offset + c);
        offset += node->op == KR_OP_CONCAT && node->attrs.axis == axis ? count : 0;
    }
}

/* `numbers` has, by root, 1 + the number of a group, and then that of a lane. */
static void enlist(const linker *l, kr_arena *arena, const kr_value *value, int *const *numbers)
{
    kr_channels *channels = l->channels;
    int *group_number = &numbers[0][root_of(l->tensors, value->id)];
    if (!*group_number) {
        KR_PUSH(arena, channels->groups, (kr_group){0});
        *group_number = channels->groups.count;
    }
    kr_group *group = &channels->groups.items[*group_number - 1];
    KR_PUSH(arena, group->members, value);
    int *lanes = KR_NEW(arena, int, kr_count_channels(channels, value));
    for (int64_t c = 0; c < kr_count_channels(channels, value); c++) {
        int *lane_number = &numbers[1][root_of(l->lanes, l->first_channels[value->id] + c)];
        *lane_number = *lane_number ? *lane_number : ++group->lane_count;
        lanes[c] = *lane_number - 1;
    }
    channels->tensors[value->id].group = *group_number - 1;
    channels->tensors[value->id].lanes = lanes;
}

void kr_link_channels(kr_channels *channels, kr_calibration *cal)
{
    const kr_plan *plan = &cal->plan;
    kr_arena scratch = {cal->arena->ctx};
    linker l = {channels, KR_NEW(&scratch, int64_t, cal->value_count)};
    int64_t total = 0;
    KR_FOR_NODES (node, plan->order) {
        KR_FOR_OUTPUTS (y, node) {
            l.first_channels[y->id] = total;
            total += kr_count_channels(channels, y);
        }
    }
    if (total < INT32_MAX) {
        l.tensors = new_sets(&scratch, cal->value_count);
        l.lanes = new_sets(&scratch, total);
        KR_FOR_NODES (node, plan->order) {
            channels->nodes[node->id] = role_of(channels, cal, node);
            if (channels->nodes[node->id].passes)
                link_node(&l, node);
        }
        int *numbers[] = {KR_NEW(&scratch, int, cal->value_count), KR_NEW(&scratch, int, total)};
        KR_FOR_NODES (node, plan->order)
            KR_FOR_OUTPUTS (y, node)
                if (channels->tensors[y->id].axis >= 0)
                    enlist(&l, cal->arena, y, numbers);
    }
    kr_arena_clear(&scratch);
}
