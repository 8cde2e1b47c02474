/* Attention, one head at a time. */
#include "targets/litert/passes/passes.h"

enum { MAX_HEADS = 32, MIN_SCORES = 2 << 20 };

static kr_value *head_of(kr_builder *b, kr_value *x, int axis, int64_t head)
{
    return kr_size(x, axis) == 1 ? x : kr_slice_axis(b, x, axis, head, 1, 1);
}

static kr_value *apply_to_head(kr_builder *b, const kr_node *node, kr_value *first, int axis,
                               int64_t head)
{
    kr_value *operands[] = {first,
                            node->input_count > 1 ? head_of(b, node->inputs[1], axis, head) : NULL};
    b->origin = node->origin;
    return kr_build(b, node->op, (kr_values){node->input_count, operands}, &node->attrs);
}

/* Scores that are too many for the cache go through memory several times. One head at a time, they
 * stay in it, and take less memory too. */
static kr_value *attend_by_heads(kr_builder *b, const kr_node *node)
{
    const kr_node *softmax = kr_private_producer_if(node->inputs[0], KR_OP_SOFTMAX);
    const kr_node *masking = softmax ? kr_private_producer_if(softmax->inputs[0], KR_OP_ADD) : NULL;
    const kr_node *scoring =
        softmax ? kr_private_producer_if((masking ? masking : softmax)->inputs[0], KR_OP_MATMUL)
                : NULL;
    kr_shape scores = node->inputs[0]->shape;
    int axis = scores.rank - 3;
    if (!scoring || axis < 0 || softmax->attrs.axis == axis || !kr_shape_is_static(scores) ||
        !kr_shape_equal(scoring->outputs->shape, scores) ||
        kr_size(node->outputs, axis) != scores.dims[axis] || scores.dims[axis] == 1 ||
        scores.dims[axis] > MAX_HEADS || kr_static_count(scores) < MIN_SCORES)
        return NULL;

    kr_value *heads[MAX_HEADS];
    for (int64_t head = 0; head < scores.dims[axis]; head++) {
        const kr_node *steps[] = {scoring, masking, softmax, node};
        heads[head] = head_of(b, scoring->inputs[0], axis, head);
        for (int i = 0; i < KR_COUNT_OF(steps); i++)
            heads[head] =
                steps[i] ? apply_to_head(b, steps[i], heads[head], axis, head) : heads[head];
    }
    return kr_concat(b, (kr_values){(int)scores.dims[axis], heads}, axis);
}

const kr_rule kr_head_rules[] = {
    KR_RULE(KR_OP_MATMUL, attend_by_heads),
    {0},
};
