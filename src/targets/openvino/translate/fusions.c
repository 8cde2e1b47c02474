/* The layers that the CPU plugin would fuse wrongly with those after them. */
#include "targets/common/flow.h"
#include "targets/openvino/translate/translate.h"

static bool reads_channels(const kr_node *user, void *builder)
{
    for (int i = 0; kr_op_is(user->op, KR_ELEMENTWISE) && i < user->input_count; i++) {
        const kr_value *operand = user->inputs[i];
        int axis = 1 - (kr_rank(user->outputs) - kr_rank(operand));
        if (axis >= 0 && axis < kr_rank(operand) && kr_size(operand, axis) != 1 &&
            kr_constant_of(operand) && !kr_splat_of(builder, operand, &(double){0}))
            return true;
    }
    return false;
}

static bool is_channel_prelu(const kr_node *user, void *builder)
{
    return user->op == KR_OP_PRELU && reads_channels(user, builder);
}

/* A product of two tensors may be part of a swish. */
static bool may_reorder_values(const kr_node *user, void *builder)
{
    double slope;
    switch (user->op) {
    case KR_OP_ABS:
    case KR_OP_SQRT:
    case KR_OP_GELU:
    case KR_OP_GELU_TANH:
    case KR_OP_HARD_SWISH: return true;
    case KR_OP_PRELU: return kr_splat_of(builder, user->inputs[1], &slope) && slope < 0;
    case KR_OP_MUL: return !kr_constant_of(user->inputs[0]) && !kr_constant_of(user->inputs[1]);
    default: return false;
    }
}

/* Fused attention writes over queries that have the shape of its result, even if it reads or writes
 * them transposed. */
static bool swaps_equal_axes(const kr_node *node, void *builder)
{
    (void)builder;
    return node->op == KR_OP_TRANSPOSE && kr_rank(node->outputs) == 4 &&
           node->attrs.perm.axes[3] == 3 &&
           kr_shape_equal(node->inputs[0]->shape, node->outputs->shape);
}

static bool is_elementwise(const kr_node *user, void *builder)
{
    (void)builder;
    return kr_op_is(user->op, KR_ELEMENTWISE);
}

static bool has_constant_beyond_channels(const kr_node *node)
{
    for (int i = 0; i < node->input_count; i++) {
        const kr_value *operand = node->inputs[i];
        int channels = 1 - (kr_rank(node->outputs) - kr_rank(operand));
        for (int axis = 0; kr_constant_of(operand) && axis < kr_rank(operand); axis++)
            if (axis != channels && kr_size(operand, axis) != 1)
                return true;
    }
    return false;
}

static bool feeds(const kr_node *node, kr_op op)
{
    KR_FOR_USES (use, node->outputs)
        if (use->user->op == op)
            return true;
    return false;
}

static bool has_user(kr_emitter *e, kr_user_test *test)
{
    return kr_leads_to(e->node->outputs, (kr_search){test, .argument = e->builder});
}

static bool has_in_chain(kr_emitter *e, kr_user_test *test)
{
    kr_search chain = {test, KR_ELEMENTWISE, .budget = 64, .argument = e->builder};
    return kr_leads_to(e->node->outputs, chain);
}

bool kr_ov_needs_fence(kr_emitter *e)
{
    const kr_node *node = e->node;
    switch (node->op) {
    /* These would read a constant that varies along axis 1 as if it did along another. */
    case KR_OP_REDUCE_SUM:
    case KR_OP_REDUCE_MEAN:
    case KR_OP_REDUCE_PROD: return kr_rank(node->outputs) == 3 && has_in_chain(e, reads_channels);
    case KR_OP_DENSE:
    case KR_OP_MATMUL:
        return kr_rank(node->outputs) > 3 &&
               (has_in_chain(e, is_channel_prelu) || has_user(e, swaps_equal_axes));

    /* The activation after it would move into the convolution before it. */
    case KR_OP_MAX_POOL: return has_user(e, may_reorder_values);

    /* Its amounts would be taken off those of the convolution, whatever the stride. */
    case KR_OP_PAD: return feeds(node, KR_OP_CONV_TRANSPOSE);

    /* The constant would be multiplied into the filter, if it happens to broadcast to that. */
    case KR_OP_MUL:
    case KR_OP_DIV:
        return has_constant_beyond_channels(node) &&
               (feeds(node, KR_OP_CONV) || feeds(node, KR_OP_CONV_TRANSPOSE));

    /* An elementwise layer would move up through it, to more axes than its kernel takes. */
    case KR_OP_RESHAPE:
        return kr_rank(node->inputs[0]) > KR_OV_ELEMENTWISE_RANK &&
               !kr_shape_is_static(node->inputs[0]->shape) && has_user(e, is_elementwise);

    case KR_OP_TRANSPOSE: return swaps_equal_axes(node, NULL) && feeds(node, KR_OP_MATMUL);
    default: return false;
    }
}
