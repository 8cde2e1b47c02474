/* A convolution does not care in which order its input channels come. So it reads the tensors from
 * before a channel shuffle, in their own order, and its filter is shuffled instead. */
#include <stdlib.h>

#include "passes/simplify/match.h"
#include "passes/simplify/rules.h"

enum { CHANNELS = 1, MAX_CHANNELS = 4096, MAX_STEPS = 256, MAX_CHAIN = 4, MAX_RUNS = 16 };

/* If the node is the transpose in the middle of a shuffle, the reshape that ends it. */
static const kr_node *shuffle_end(const kr_node *node)
{
    const kr_node *split =
        node->op == KR_OP_TRANSPOSE ? kr_private_producer_if(node->inputs[0], KR_OP_RESHAPE) : NULL;
    if (!split || node->outputs->use_count != 1)
        return NULL;
    const kr_node *merge = node->outputs->uses->user;
    kr_shape whole = split->inputs[0]->shape, groups = split->outputs->shape;
    bool matches =
        merge->op == KR_OP_RESHAPE && whole.rank > CHANNELS && groups.rank > CHANNELS + 1 &&
        kr_shape_equal(merge->outputs->shape, whole) && groups.dims[0] == whole.dims[0] &&
        kr_shape_is_static(kr_shape_between(groups, CHANNELS, CHANNELS + 2)) &&
        groups.dims[CHANNELS] * groups.dims[CHANNELS + 1] == whole.dims[CHANNELS] &&
        kr_perm_is_identity(
            kr_perm_compose(node->attrs.perm, kr_perm_move(groups.rank, CHANNELS, CHANNELS + 1)));
    return matches ? merge : NULL;
}

static bool picks_channels(const kr_node *node)
{
    if (node->op != KR_OP_CONCAT && node->op != KR_OP_SLICE)
        return false;
    kr_shape shape = node->inputs[0]->shape;
    if (shape.rank <= CHANNELS || !kr_is_static(shape.dims[CHANNELS]) ||
        !kr_is_static(kr_size(node->outputs, CHANNELS)))
        return false;
    if (node->op == KR_OP_CONCAT)
        return node->attrs.axis == CHANNELS;
    return kr_is_static(node->attrs.slice.start.dims[CHANNELS]) &&
           kr_shape_equal(kr_shape_with(shape, CHANNELS, 0),
                          kr_shape_with(node->outputs->shape, CHANNELS, 0));
}

static bool is_plain_conv(const kr_node *node)
{
    return node->op == KR_OP_CONV && !node->attrs.window.channels_last && kr_owns_weights(node);
}

/* Whether the op treats each channel by itself. */
static bool is_channelwise(const kr_node *node)
{
    if (is_plain_conv(node))
        return node->attrs.conv.groups > 1 &&
               node->attrs.conv.groups == kr_size(node->outputs, CHANNELS) &&
               kr_size(node->inputs[1], node->attrs.conv.in_axis) == 1;
    return node->input_count == 1 && kr_op_is(node->op, KR_ELEMENTWISE);
}

static bool reaches_conv(const kr_node *node)
{
    for (int i = 0; i < MAX_CHAIN && is_channelwise(node) && node->outputs->use_count == 1; i++)
        node = node->outputs->uses->user;
    return is_plain_conv(node) && node->attrs.conv.groups == 1;
}

/* Whether all that reads the value will be rewritten too. If not, the shuffle would stay. */
static bool only_feeds_convs(const kr_value *value, int *steps)
{
    KR_FOR_USES (use, value) {
        const kr_node *user = use->user, *next = picks_channels(user) ? user : NULL;
        if (user->op == KR_OP_RESHAPE && user->outputs->use_count == 1)
            next = shuffle_end(user->outputs->uses->user);
        if (++*steps > MAX_STEPS ||
            !(next ? only_feeds_convs(next->outputs, steps) : reaches_conv(user)))
            return false;
    }
    return true;
}

typedef struct channel {
    kr_value *source;
    int64_t index;
    int64_t position; /* among the convolution's inputs */
} channel;

/* Follows a channel back through slices, concatenations and shuffles. Notes the earliest shuffle.
 */
static void trace(channel *c, const kr_node **earliest)
{
    for (int steps = 0; steps < MAX_STEPS; steps++) {
        const kr_node *node = c->source->node;
        const kr_node *swap = node->op == KR_OP_RESHAPE ? node->inputs[0]->node : NULL;
        if (swap && shuffle_end(swap)) {
            int64_t groups = kr_size(swap->inputs[0], CHANNELS),
                    size = kr_size(swap->outputs, CHANNELS);
            c->index = c->index % groups * size + c->index / groups;
            c->source = swap->inputs[0]->node->inputs[0];
            *earliest = !*earliest || node->id < (*earliest)->id ? node : *earliest;
        } else if (!picks_channels(node)) {
            return;
        } else if (node->op == KR_OP_SLICE) {
            c->index = node->attrs.slice.start.dims[CHANNELS] +
                       c->index * node->attrs.slice.step.dims[CHANNELS];
            c->source = node->inputs[0];
        } else {
            kr_value **part = node->inputs;
            for (; c->index >= kr_size(*part, CHANNELS); part++)
                c->index -= kr_size(*part, CHANNELS);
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

/* The channels as a concatenation of whole runs, or NULL if they are too scattered. */
static kr_value *join_runs(kr_builder *b, const channel *channels, int64_t count)
{
    int64_t starts[MAX_RUNS + 1] = {0};
    int runs = 1;
    for (int64_t i = 1; i < count; i++) {
        if (channels[i].source == channels[i - 1].source &&
            channels[i].index == channels[i - 1].index + 1)
            continue;
        if (runs == MAX_RUNS)
            return NULL;
        starts[runs++] = i;
    }
    starts[runs] = count;
    kr_value *parts[MAX_RUNS];
    for (int i = 0; i < runs; i++)
        parts[i] = kr_slice_axis(b, channels[starts[i]].source, CHANNELS, channels[starts[i]].index,
                                 starts[i + 1] - starts[i], 1);
    return kr_concat(b, (kr_values){runs, parts}, CHANNELS);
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
    const kr_node *chain[MAX_CHAIN + 1] = {node}, *earliest = NULL;
    kr_value *x = node->inputs[0];
    int length = 1, steps = 0;
    for (; length <= MAX_CHAIN && x->use_count == 1 && is_channelwise(x->node);
         x = x->node->inputs[0])
        chain[length++] = x->node;
    kr_dim count = kr_size(x, CHANNELS);
    if (!is_plain_conv(node) || node->attrs.conv.groups > 1 || !kr_is_static(count) ||
        count > MAX_CHANNELS || (x->node->op != KR_OP_RESHAPE && !picks_channels(x->node)))
        return NULL;

    kr_arena scratch = {b->ctx};
    channel *channels = KR_NEW(&scratch, channel, count);
    int64_t *order = KR_NEW(&scratch, int64_t, count);
    for (int64_t i = 0; i < count; i++) {
        channels[i] = (channel){x, i, i};
        trace(&channels[i], &earliest);
    }
    kr_value *result = NULL;
    if (earliest && only_feeds_convs(earliest->outputs, &steps)) {
        qsort(channels, (size_t)count, sizeof *channels, by_source);
        result = join_runs(b, channels, count);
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
