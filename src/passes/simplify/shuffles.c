/* A convolution does not care in which order its input channels come. So it reads the tensors from
 * before a channel shuffle, in their own order, and its filter is shuffled instead. */
#include <stdlib.h>

#include "passes/simplify/match.h"
#include "passes/simplify/rules.h"

enum { MAX_CHANNELS = 4096, MAX_STEPS = 256, MAX_CHAIN = 4, MAX_RUNS = 16 };

/* If the node is the transpose in the middle of a shuffle along the axis, the reshape after it. */
static const kr_node *shuffle_end(const kr_node *node, int axis)
{
    const kr_node *split =
        node->op == KR_OP_TRANSPOSE ? kr_private_producer_if(node->inputs[0], KR_OP_RESHAPE) : NULL;
    if (!split || node->outputs->use_count != 1)
        return NULL;
    const kr_node *merge = node->outputs->uses->user;
    kr_shape whole = split->inputs[0]->shape, groups = split->outputs->shape;
    bool matches =
        merge->op == KR_OP_RESHAPE && whole.rank > axis && groups.rank > axis + 1 &&
        kr_shape_equal(merge->outputs->shape, whole) &&
        kr_shape_equal(kr_shape_between(groups, 0, axis), kr_shape_between(whole, 0, axis)) &&
        kr_shape_is_static(kr_shape_between(groups, axis, axis + 2)) &&
        groups.dims[axis] * groups.dims[axis + 1] == whole.dims[axis] &&
        kr_perm_is_identity(
            kr_perm_compose(node->attrs.perm, kr_perm_move(groups.rank, axis, axis + 1)));
    return matches ? merge : NULL;
}

static bool picks_channels(const kr_node *node, int axis)
{
    if (node->op != KR_OP_CONCAT && node->op != KR_OP_SLICE)
        return false;
    kr_shape shape = node->inputs[0]->shape;
    if (axis < 0 || axis >= shape.rank || !kr_is_static(shape.dims[axis]) ||
        !kr_is_static(kr_size(node->outputs, axis)))
        return false;
    if (node->op == KR_OP_CONCAT)
        return node->attrs.axis == axis;
    return kr_is_static(node->attrs.slice.start.dims[axis]) &&
           kr_shape_equal(kr_shape_with(shape, axis, 0),
                          kr_shape_with(node->outputs->shape, axis, 0));
}

static bool is_plain_conv(const kr_node *node, int axis)
{
    return node->op == KR_OP_CONV && kr_layer_channel_axis(node) == axis && kr_owns_weights(node);
}

/* Whether the op treats each channel by itself. */
static bool is_channelwise(const kr_node *node, int axis)
{
    if (is_plain_conv(node, axis))
        return node->attrs.conv.groups > 1 &&
               node->attrs.conv.groups == kr_size(node->outputs, axis) &&
               kr_size(node->inputs[1], node->attrs.conv.in_axis) == 1;
    if (node->op == KR_OP_PAD)
        return node->attrs.pad.before.dims[axis] == 0 && node->attrs.pad.after.dims[axis] == 0;
    return node->input_count == 1 && kr_op_is(node->op, KR_ELEMENTWISE);
}

static bool reaches_conv(const kr_node *node, int axis)
{
    for (int i = 0; i < MAX_CHAIN && is_channelwise(node, axis) && node->outputs->use_count == 1;
         i++)
        node = node->outputs->uses->user;
    return is_plain_conv(node, axis) && node->attrs.conv.groups == 1;
}

/* Whether all that reads the value will be rewritten too. If not, the shuffle would stay. */
static bool only_feeds_convs(const kr_value *value, int axis, int *steps)
{
    KR_FOR_USES (use, value) {
        const kr_node *user = use->user, *next = picks_channels(user, axis) ? user : NULL;
        int next_axis = axis;
        if (user->op == KR_OP_RESHAPE && user->outputs->use_count == 1) {
            next = shuffle_end(user->outputs->uses->user, axis);
        } else if (user->op == KR_OP_TRANSPOSE) {
            next = user;
            next_axis = kr_perm_invert(user->attrs.perm).axes[axis];
        }
        if (++*steps > MAX_STEPS ||
            !(next ? only_feeds_convs(next->outputs, next_axis, steps) : reaches_conv(user, axis)))
            return false;
    }
    return true;
}

typedef struct channel {
    kr_value *source;
    kr_perm turn; /* that gives the source the convolution's layout */
    int64_t index;
    int64_t position; /* among the convolution's inputs */
} channel;

typedef struct shuffle {
    const kr_node *end;
    int axis;
} shuffle;

/* Follows a channel back through slices, concatenations, shuffles and changes of layout. Notes the
 * earliest shuffle. */
static void trace(channel *c, int conv_axis, shuffle *earliest)
{
    for (int steps = 0; steps < MAX_STEPS; steps++) {
        int axis = c->turn.axes[conv_axis];
        const kr_node *node = c->source->node;
        const kr_node *swap = node->op == KR_OP_RESHAPE ? node->inputs[0]->node : NULL;
        if (swap && shuffle_end(swap, axis)) {
            int64_t groups = kr_size(swap->inputs[0], axis), size = kr_size(swap->outputs, axis);
            c->index = c->index % groups * size + c->index / groups;
            c->source = swap->inputs[0]->node->inputs[0];
            if (!earliest->end || node->id < earliest->end->id)
                *earliest = (shuffle){node, axis};
        } else if (node->op == KR_OP_TRANSPOSE) {
            c->turn = kr_perm_compose(node->attrs.perm, c->turn);
            c->source = node->inputs[0];
        } else if (!picks_channels(node, axis)) {
            return;
        } else if (node->op == KR_OP_SLICE) {
            c->index =
                node->attrs.slice.start.dims[axis] + c->index * node->attrs.slice.step.dims[axis];
            c->source = node->inputs[0];
        } else {
            kr_value **part = node->inputs;
            for (; c->index >= kr_size(*part, axis); part++)
                c->index -= kr_size(*part, axis);
            c->source = *part;
        }
    }
}

static int by_source(const void *left, const void *right)
{
    const channel *a = left, *b = right;
    int64_t order = a->source != b->source ? a->source->id - b->source->id
                    : a->index != b->index ? a->index - b->index
                                           : a->position - b->position;
    return (order > 0) - (order < 0);
}

static bool follows(const channel *c, const channel *previous)
{
    return c->source == previous->source && c->index == previous->index + 1 &&
           kr_perm_is_identity(kr_perm_compose(c->turn, kr_perm_invert(previous->turn)));
}

/* The channels as a concatenation of whole runs, or NULL if they are too scattered. */
static kr_value *join_runs(kr_builder *b, const channel *channels, int64_t count, int axis)
{
    int64_t starts[MAX_RUNS + 1] = {0};
    int runs = 1;
    for (int64_t i = 1; i < count; i++) {
        if (follows(&channels[i], &channels[i - 1]))
            continue;
        if (runs == MAX_RUNS)
            return NULL;
        starts[runs++] = i;
    }
    starts[runs] = count;
    kr_value *parts[MAX_RUNS];
    for (int i = 0; i < runs; i++) {
        const channel *first = &channels[starts[i]];
        parts[i] = kr_slice_axis(b, kr_transpose(b, first->source, first->turn), axis, first->index,
                                 starts[i + 1] - starts[i], 1);
    }
    return kr_concat(b, (kr_values){runs, parts}, axis);
}

/* The node over channels that come in the given order. */
static kr_value *reorder(kr_builder *b, const kr_node *node, kr_value *x, kr_value *order)
{
    if (node->op != KR_OP_CONV)
        return kr_reapply(b, node, x);
    const kr_conv_attrs *conv = &node->attrs.conv;
    bool is_depthwise = conv->groups > 1;
    b->origin = node->origin;
    kr_value *filter =
        kr_gather(b, node->inputs[1], order, is_depthwise ? conv->out_axis : conv->in_axis);
    kr_value *bias = is_depthwise ? kr_gather(b, node->inputs[2], order, 0) : node->inputs[2];
    return kr_conv(b, KR_OP_CONV, x, filter, bias, *conv);
}

static kr_value *shuffle_filter(kr_builder *b, const kr_node *node)
{
    const kr_node *chain[MAX_CHAIN + 1] = {node};
    kr_value *x = node->inputs[0];
    int axis = kr_layer_channel_axis(node), length = 1, steps = 0;
    for (; length <= MAX_CHAIN && x->use_count == 1 && is_channelwise(x->node, axis);
         x = x->node->inputs[0])
        chain[length++] = x->node;
    kr_dim count = kr_size(x, axis);
    bool is_moved = x->node->op == KR_OP_RESHAPE || x->node->op == KR_OP_TRANSPOSE ||
                    picks_channels(x->node, axis);
    if (!is_plain_conv(node, axis) || node->attrs.conv.groups > 1 || !kr_is_static(count) ||
        count > MAX_CHANNELS || !is_moved)
        return NULL;

    shuffle earliest = {0};
    kr_arena scratch = {b->ctx};
    channel *channels = KR_NEW(&scratch, channel, count);
    int64_t *order = KR_NEW(&scratch, int64_t, count);
    for (int64_t i = 0; i < count; i++) {
        channels[i] = (channel){x, kr_perm_identity(kr_rank(x)), i, i};
        trace(&channels[i], axis, &earliest);
    }
    kr_value *result = NULL;
    if (earliest.end && only_feeds_convs(earliest.end->outputs, earliest.axis, &steps)) {
        qsort(channels, (size_t)count, sizeof *channels, by_source);
        result = join_runs(b, channels, count, axis);
    }
    for (int64_t i = 0; i < count; i++)
        order[i] = channels[i].position;
    while (result && length)
        result = reorder(b, chain[--length], result, kr_ints(b, KR_I32, KR_SHAPE(count), order));
    kr_arena_clear(&scratch);
    return result;
}

const kr_rule kr_shuffle_rules[] = {
    KR_RULE(KR_OP_CONV, shuffle_filter),
    {0},
};
