/* Layers that read one tensor, and whose results are added, are one layer. RepVGG and its kin are
 * trained so, and often exported so. */
#include "passes/simplify/match.h"
#include "passes/simplify/rules.h"

static const kr_node *branch_at(const kr_value *y, const kr_node *sum)
{
    const kr_node *layer = y->node;
    bool matches = y->use_count == 1 && y->dtype == KR_F32 && kr_owns_weights(layer) &&
                   layer->op != KR_OP_CONV_TRANSPOSE &&
                   kr_shape_equal(y->shape, sum->outputs->shape);
    return matches ? layer : NULL;
}

/* Whether the taps of `inner` are among those of `outer`; and how many it lacks at each end. */
static bool lies_within(const kr_node *inner, const kr_node *outer, kr_shape *before,
                        kr_shape *after)
{
    const kr_conv_attrs *small = &inner->attrs.conv, *large = &outer->attrs.conv;
    *before = *after = kr_shape_filled(kr_rank(outer->inputs[1]), 0);
    if (outer->op == KR_OP_DENSE)
        return true;
    if (small->groups != large->groups || small->out_axis != large->out_axis ||
        small->in_axis != large->in_axis ||
        small->window.channels_last != large->window.channels_last)
        return false;
    for (int i = 0; i < before->rank - 2; i++) {
        const kr_window *v = &small->window, *w = &large->window;
        if (!kr_is_static(v->before[i]) || !kr_is_static(w->before[i]) ||
            v->stride[i] != w->stride[i] || (v->size[i] > 1 && v->dilation[i] != w->dilation[i]))
            return false;
        int64_t shift = w->before[i] - v->before[i], first = shift / w->dilation[i];
        if (shift < 0 || shift % w->dilation[i] || first + v->size[i] > w->size[i])
            return false;
        before->dims[kr_filter_spatial_axis(large, i)] = first;
        after->dims[kr_filter_spatial_axis(large, i)] = w->size[i] - v->size[i] - first;
    }
    return true;
}

/* layer(x, V, c) + layer(x, W, d) = layer(x, V + W, c + d), with V padded to the size of W. */
static kr_value *merge_branches(kr_builder *b, const kr_node *node)
{
    for (int side = 0; side < 2; side++) {
        const kr_node *inner = branch_at(node->inputs[side], node);
        const kr_node *outer = branch_at(node->inputs[1 - side], node);
        kr_shape before, after;
        if (!inner || !outer || inner->op != outer->op || inner->inputs[0] != outer->inputs[0] ||
            !lies_within(inner, outer, &before, &after))
            continue;
        kr_value *weights = kr_pad(b, inner->inputs[1], before, after, KR_PAD_CONSTANT, NULL);
        weights = kr_add(b, weights, outer->inputs[1]);
        kr_value *bias = kr_add(b, inner->inputs[2], outer->inputs[2]);
        b->origin = outer->origin;
        return kr_build(b, outer->op, KR_VALUES(outer->inputs[0], weights, bias), &outer->attrs);
    }
    return NULL;
}

const kr_rule kr_branch_rules[] = {KR_RULE(KR_OP_ADD, merge_branches), {0}};
