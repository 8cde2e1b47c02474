/* Layers that read one tensor become one layer, whose result is cut. That is faster only when they
 * are so narrow that each would leave most of a matrix kernel's vector empty. */
#include "passes/simplify/fold_noise.h"
#include "passes/simplify/match.h"
#include "targets/litert/passes/passes.h"

enum { VECTOR_WIDTH = 16, MAX_USERS = 16 };

static int64_t width_of(const kr_node *layer)
{
    return kr_size(layer->inputs[2], 0);
}

static bool is_narrow(const kr_node *layer)
{
    return kr_owns_weights(layer) && width_of(layer) <= VECTOR_WIDTH / 2 &&
           (layer->op == KR_OP_DENSE || layer->attrs.conv.groups == 1);
}

static kr_value *merge_siblings(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0];
    if (x->use_count > MAX_USERS || !is_narrow(node))
        return NULL;
    const kr_node *layers[MAX_USERS] = {node};
    kr_value *weights[MAX_USERS] = {node->inputs[1]}, *biases[MAX_USERS] = {node->inputs[2]};
    int count = 1;
    int64_t width = width_of(node);
    KR_FOR_USES (use, x) {
        const kr_node *other = use->user;
        if (other == node || other->op != node->op || kr_use_index(use) != 0 || !is_narrow(other) ||
            width + width_of(other) > VECTOR_WIDTH ||
            !kr_attrs_equal(b->ctx, kr_ops[node->op].family->fields, &node->attrs, &other->attrs) ||
            !kr_may_join_layers(b, node, other))
            continue;
        layers[count] = other;
        weights[count] = other->inputs[1];
        biases[count++] = other->inputs[2];
        width += width_of(other);
    }
    if (count == 1)
        return NULL;

    kr_value *all = kr_concat(b, (kr_values){count, weights},
                              node->op == KR_OP_DENSE ? 0 : node->attrs.conv.out_axis);
    kr_value *bias = kr_concat(b, (kr_values){count, biases}, 0);
    all = kr_build(b, node->op, KR_VALUES(x, all, bias), &node->attrs);
    int axis = kr_layer_channel_axis(node);
    while (--count) {
        width -= width_of(layers[count]);
        kr_replace_uses(b->module, layers[count]->outputs,
                        kr_slice_axis(b, all, axis, width, width_of(layers[count]), 1));
    }
    return kr_slice_axis(b, all, axis, 0, width, 1);
}

const kr_rule kr_sibling_rules[] = {
    KR_RULE(KR_OP_DENSE, merge_siblings),
    KR_RULE(KR_OP_CONV, merge_siblings),
    {0},
};
