/* slice(op(x)) = op(slice(x)), so that what is thrown away is never computed: a classifier that
 * reads one token needs its last layer only for that one. Where paths meet, equal slices merge, and
 * that one goes on. Terminates because slices only move toward the inputs. */
#include "passes/simplify/match.h"
#include "passes/simplify/rules.h"

/* What a slice does along the one axis that it cuts. */
typedef struct cut {
    int axis;
    kr_dim extent, start, size;
} cut;

/* Only a cut that drops at least half is worth the copies that moving it may add. */
static bool find_cut(kr_dims *dims, const kr_node *slice, cut *c)
{
    int axis = kr_sliced_axis(slice);
    if (axis < 0)
        return false;
    *c = (cut){axis, kr_size(slice->inputs[0], axis), slice->attrs.slice.start.dims[axis],
               kr_size(slice->outputs, axis)};
    return kr_is_static(c->size) && c->size > 0 &&
           (c->size == 1 || kr_dim_at_most(dims, 2 * c->size, c->extent));
}

enum { BLOCKED = -1, UNCUT = -2 };

static int same_axis_unless_broadcast(const kr_value *operand, int axis, kr_dim extent)
{
    return kr_size(operand, axis) == extent ? axis : kr_size(operand, axis) == 1 ? UNCUT : BLOCKED;
}

/* The axis along which an operand must be cut to cut the result. */
static int operand_axis(kr_dims *dims, const kr_node *node, int operand, cut c)
{
    int last = kr_rank(node->outputs) - 1;
    if (node->op == KR_OP_DEQUANTIZE) /* which moves toward the inputs too */
        return BLOCKED;
    if (kr_op_is(node->op, KR_ELEMENTWISE))
        return same_axis_unless_broadcast(node->inputs[operand], c.axis, c.extent);
    switch (node->op) {
    case KR_OP_TRANSPOSE:
    case KR_OP_RESHAPE: return kr_whole_axis_in_operand(dims, node, 0, c.axis);
    case KR_OP_SOFTMAX: return c.axis == node->attrs.axis ? BLOCKED : c.axis;
    case KR_OP_NORMALIZE: return kr_has_axis(node->attrs.normalize.axes, c.axis) ? BLOCKED : c.axis;
    case KR_OP_REDUCE_MEAN: return c.axis;
    case KR_OP_DENSE: return c.axis == last ? BLOCKED : operand == 0 ? c.axis : UNCUT;
    case KR_OP_MATMUL:
        if (node->attrs.matmul.transpose_lhs || node->attrs.matmul.transpose_rhs)
            return BLOCKED;
        if (c.axis < last - 1)
            return same_axis_unless_broadcast(node->inputs[operand], c.axis, c.extent);
        return (c.axis == last) == operand ? c.axis : UNCUT;
    default: return BLOCKED;
    }
}

static kr_value *hoist_slice(kr_builder *b, const kr_node *node)
{
    const kr_node *producer = node->inputs[0]->node;
    cut c = {0};
    int axes[3], count = producer->input_count;
    if (node->inputs[0]->use_count > 1 || count == 0 || count > KR_COUNT_OF(axes) ||
        !find_cut(b->dims, node, &c))
        return NULL;
    for (int i = 0; i < count; i++) {
        axes[i] = operand_axis(b->dims, producer, i, c);
        if (axes[i] == BLOCKED)
            return NULL;
    }
    kr_value *operands[3] = {0};
    for (int i = 0; i < count; i++)
        operands[i] = axes[i] == UNCUT
                          ? producer->inputs[i]
                          : kr_slice_axis(b, producer->inputs[i], axes[i], c.start, c.size, 1);
    b->origin = producer->origin;
    if (producer->op == KR_OP_RESHAPE)
        return kr_reshape(b, operands[0], node->outputs->shape);
    return kr_build(b, producer->op, (kr_values){count, operands}, &producer->attrs);
}

const kr_rule kr_slice_rules[] = {
    KR_RULE(KR_OP_SLICE, hoist_slice),
    {0},
};
