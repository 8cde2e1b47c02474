/* Folding into a linear layer what is done to each channel of its data: a scale, a shift or a
 * reversal. The step may lie some way back, behind ops with which it commutes. */
#include "passes/simplify/fold_noise.h"
#include "passes/simplify/match.h"
#include "passes/simplify/rules.h"

enum { MAX_SIBLINGS = 8, MAX_READ_WEIGHTS = 1 << 16, MAX_DEPTH = 8 };

typedef enum step_kind { SCALE, SHIFT, REVERSAL } step_kind;

/* The nodes from a layer's data back to the step, which is the last. */
typedef struct path {
    int length;
    const kr_node *nodes[MAX_DEPTH];
} path;

/* Whether each user is an ungrouped layer that takes the value as its data, along this axis. */
static bool feeds_only_layers(const kr_value *value, int axis)
{
    if (value->use_count > MAX_SIBLINGS)
        return false;
    KR_FOR_USES (use, value) {
        const kr_node *layer = use->user;
        if (!kr_owns_weights(layer) || kr_layer_channel_axis(layer) != axis ||
            (layer->op != KR_OP_DENSE && layer->attrs.conv.groups > 1))
            return false;
    }
    return true;
}

static bool has_channel_constant(const kr_node *node, int axis)
{
    if (node->input_count != 2 || !kr_constant_of(node->inputs[1]))
        return false;
    return axis < 0 ? kr_shape_is_all(node->inputs[1]->shape, 1) : kr_is_by_channel(node, axis);
}

static bool is_step(const kr_node *node, int axis, step_kind kind)
{
    if (kind == REVERSAL)
        return node->op == KR_OP_REVERSE && axis >= 0 && node->attrs.axes == KR_AXIS(axis);
    bool matches = kind == SCALE ? node->op == KR_OP_MUL || node->op == KR_OP_DIV
                                 : node->op == KR_OP_ADD || node->op == KR_OP_SUB;
    return matches && has_channel_constant(node, axis);
}

/* Whether the step gives the same before the node as after it, if the channels stay whole. */
static bool commutes(kr_builder *b, const kr_node *node, int axis, step_kind kind)
{
    switch (node->op) {
    case KR_OP_RESHAPE:
    case KR_OP_TRANSPOSE:
    case KR_OP_SLICE:
    case KR_OP_AVERAGE_POOL: return true;
    case KR_OP_RESIZE:
        return node->attrs.resize.grid != KR_GRID_CROP &&
               (axis < 0 || !kr_has_axis(node->attrs.resize.axes, axis));
    case KR_OP_PAD:
        return node->attrs.pad.mode != KR_PAD_CONSTANT || kind == REVERSAL ||
               (kind == SCALE && kr_is_splat(b, node->inputs[1], 0));
    default:
        return kind == REVERSAL && axis >= 0 && kr_op_is(node->op, KR_ELEMENTWISE) &&
               (node->input_count == 1 || has_channel_constant(node, axis));
    }
}

static bool find_step(kr_builder *b, const kr_node *layer, step_kind kind, path *p)
{
    const kr_value *value = layer->inputs[0];
    int axis = kr_layer_channel_axis(layer); /* -1 once no single axis has the channels */
    if (!feeds_only_layers(value, axis))
        return false;
    for (p->length = 0; p->length < MAX_DEPTH && (p->length == 0 || value->use_count == 1);) {
        const kr_node *node = p->nodes[p->length++] = value->node;
        if (is_step(node, axis, kind))
            return true;
        if (!commutes(b, node, axis, kind))
            return false;
        axis = axis < 0 ? -1 : kr_whole_axis_in_operand(b->dims, node, 0, axis);
        value = node->inputs[0];
    }
    return false;
}

/* The layer's data as it would be with x for the step's result. Only a reversal passes other
 * constants, which vary by channel alone. */
static kr_value *data_from(const kr_builder *b, const path *p, kr_value *x)
{
    for (int i = p->length - 2; i >= 0; i--) {
        const kr_node *node = p->nodes[i];
        kr_builder again = kr_builder_like(b, node);
        kr_values operands = kr_copy_inputs(b->arena, node);
        operands.items[0] = x;
        if (kr_op_is(node->op, KR_ELEMENTWISE) && operands.count == 2)
            operands.items[1] =
                kr_reverse(&again, operands.items[1], kr_axes_between(0, kr_rank(x)));
        x = kr_build(&again, node->op, operands, &node->attrs);
    }
    return x;
}

static kr_value *weights_times(kr_builder *b, const kr_node *layer, kr_value *by_channel)
{
    kr_value *weights = layer->inputs[1];
    return kr_mul(b, weights,
                  kr_along_axis(b, by_channel, kr_weights_in_axis(layer), kr_rank(weights)));
}

static bool is_padded(const kr_node *layer)
{
    for (int i = 0; layer->op == KR_OP_CONV && i < kr_rank(layer->outputs) - 2; i++)
        if (layer->attrs.window.before[i] != 0 || layer->attrs.window.after[i] != 0)
            return true;
    return false;
}

/* The data must be known not to cancel the shift. After a norm, which is common, the gain is also
 * too small to be worth reading large weights. */
static bool is_worth_folding(const kr_node *shift, const kr_value *weights)
{
    const kr_node *gain = kr_producer_if(shift->inputs[0], KR_OP_MUL);
    return shift->attrs.is_modest ||
           (kr_producer_if((gain ? gain : shift)->inputs[0], KR_OP_NORMALIZE) &&
            kr_static_count(weights->shape) <= MAX_READ_WEIGHTS);
}

static kr_value *factors_of(kr_builder *b, const kr_node *step)
{
    return step->op == KR_OP_DIV ? kr_scalar_binary(b, KR_OP_DIV, 1, step->inputs[1])
                                 : step->inputs[1];
}

/* Padding is not shifted, nor are the gaps that a transposed convolution spreads. */
static bool can_absorb(kr_builder *b, const kr_node *layer, const kr_node *step, step_kind kind)
{
    if (kind == SHIFT && (layer->op == KR_OP_CONV_TRANSPOSE || is_padded(layer) ||
                          !is_worth_folding(step, layer->inputs[1])))
        return false;
    return kind == REVERSAL || kr_is_finite_constant(b, factors_of(b, step));
}

static bool may_all_scale(kr_builder *b, const kr_value *data, const kr_value *factors)
{
    KR_FOR_USES (use, data)
        if (!kr_may_scale_inputs(b, use->user, factors))
            return false;
    return true;
}

/* What the layers can take of a scale and stay as accurate, and the step's result without it. If
 * not all, they take what their weights undo: outside, that would leave the data and the weights
 * both uneven. Terminates because the factors that stay only come nearer to their median. */
static kr_value *harmless_factors(kr_builder *b, const kr_value *data, const kr_node *step,
                                  kr_value **rest)
{
    kr_value *factors = factors_of(b, step);
    if (may_all_scale(b, data, factors))
        return factors;
    kr_value *undone = kr_undone_factors(b, data, factors);
    if (!undone || !may_all_scale(b, data, undone))
        return NULL;
    kr_builder as_before = kr_builder_like(b, step);
    *rest = kr_mul(&as_before, step->inputs[0], kr_div(b, factors, undone));
    return undone;
}

/* layer(x c, W) = layer(x, W c)
 * layer(x + c, W, bias) = layer(x, W, bias + sum(W c))
 * layer(reverse(x), W) = layer(x, reverse(W)) */
static kr_value *absorbing(kr_builder *b, const kr_node *layer, const kr_node *step,
                           kr_value *factors, kr_value *x)
{
    kr_value *weights = layer->inputs[1], *bias = layer->inputs[2];
    if (factors) {
        weights = weights_times(b, layer, factors);
    } else if (step->op == KR_OP_REVERSE) {
        weights = kr_reverse(b, weights, KR_AXIS(kr_weights_in_axis(layer)));
    } else {
        kr_axes others =
            kr_axes_between(0, kr_rank(weights)) & ~KR_AXIS(kr_weights_out_axis(layer));
        kr_value *sums =
            kr_reduce(b, KR_OP_REDUCE_SUM, weights_times(b, layer, step->inputs[1]), others);
        bias = kr_binary(b, step->op, bias, kr_squeeze(b, sums, others));
    }
    return kr_build(b, layer->op, KR_VALUES(x, weights, bias), &layer->attrs);
}

/* All the layers that read the data take the step, or none: else the path would run twice. */
static kr_value *fold_step(kr_builder *b, const kr_node *node, step_kind kind)
{
    path p;
    if (!find_step(b, node, kind, &p))
        return NULL;
    const kr_node *step = p.nodes[p.length - 1], *siblings[MAX_SIBLINGS];
    int count = 0;
    KR_FOR_USES (use, node->inputs[0]) {
        if (!can_absorb(b, use->user, step, kind))
            return NULL;
        if (use->user != node)
            siblings[count++] = use->user;
    }
    kr_value *x = step->inputs[0];
    kr_value *factors = kind == SCALE ? harmless_factors(b, node->inputs[0], step, &x) : NULL;
    if (kind == SCALE && !factors)
        return NULL;
    x = data_from(b, &p, x);
    for (int i = 0; i < count; i++) {
        kr_builder theirs = *b;
        theirs.origin = siblings[i]->origin;
        kr_replace_uses(b->module, siblings[i]->outputs,
                        absorbing(&theirs, siblings[i], step, factors, x));
    }
    return absorbing(b, node, step, factors, x);
}

static kr_value *fold_input_scale(kr_builder *b, const kr_node *node)
{
    return fold_step(b, node, SCALE);
}

static kr_value *fold_input_shift(kr_builder *b, const kr_node *node)
{
    return fold_step(b, node, SHIFT);
}

static kr_value *fold_input_reversal(kr_builder *b, const kr_node *node)
{
    return fold_step(b, node, REVERSAL);
}

const kr_rule kr_input_rules[] = {
    KR_RULE(KR_OP_DENSE, fold_input_shift),
    KR_RULE(KR_OP_CONV, fold_input_shift),
    KR_RULE(KR_OP_DENSE, fold_input_scale),
    KR_RULE(KR_OP_CONV, fold_input_scale),
    KR_RULE(KR_OP_CONV_TRANSPOSE, fold_input_scale),
    KR_RULE(KR_OP_DENSE, fold_input_reversal),
    KR_RULE(KR_OP_CONV, fold_input_reversal),
    KR_RULE(KR_OP_CONV_TRANSPOSE, fold_input_reversal),
    {0},
};
