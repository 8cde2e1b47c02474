/* In x[i : i + n] + y, where y has n rows, the slice must have n rows or else just one. Either way
 * its row k can be taken as min(k, size - 1). */
#include "passes/simplify/match.h"
#include "passes/static_shapes/static_shapes.h"

enum { SEARCH_BUDGET = 64 };

typedef struct stretch {
    kr_builder *b;
    int64_t size;
    int budget;
} stretch;

static kr_value *stretched(stretch *s, kr_value *x, int axis);

static kr_value *row_numbers(const stretch *s, kr_dim rows)
{
    kr_value *last = kr_dim_scalar(s->b, KR_I32, kr_dim_sub(s->b->dims, rows, 1));
    return kr_binary(s->b, KR_OP_MIN, kr_iota(s->b, s->size), last);
}

static kr_value *stretched_slice(const stretch *s, const kr_node *slice, int axis)
{
    kr_builder *b = s->b;
    kr_value *x = slice->inputs[0];
    kr_shape start = slice->attrs.slice.start, step = slice->attrs.slice.step;
    kr_value *rows = row_numbers(s, kr_size(slice->outputs, axis));
    rows = kr_scale(b, rows, (double)step.dims[axis]);
    x = kr_gather(b, x, kr_add(b, rows, kr_dim_scalar(b, KR_I32, start.dims[axis])), axis);
    return kr_slice(b, x, kr_shape_with(start, axis, 0),
                    kr_shape_with(slice->outputs->shape, axis, s->size),
                    kr_shape_with(step, axis, 1));
}

enum { BLOCKED = -1, UNTOUCHED = -2 };

/* The axis of an operand that becomes the given one of the result, row for row. */
static int operand_axis(kr_dims *dims, const kr_node *node, int operand, int axis)
{
    if (kr_op_is(node->op, KR_ELEMENTWISE) || node->op == KR_OP_BROADCAST)
        return axis;
    if (node->op == KR_OP_TRANSPOSE || node->op == KR_OP_RESHAPE)
        return kr_whole_axis_in_operand(dims, node, 0, axis);
    if (node->op != KR_OP_GATHER)
        return BLOCKED;
    int among_indices = axis - node->attrs.axis;
    if (among_indices < 0 || among_indices >= kr_rank(node->inputs[1]))
        return BLOCKED;
    return operand == 1 ? among_indices : UNTOUCHED;
}

static kr_value *over_stretched_operands(stretch *s, const kr_node *node, int axis)
{
    kr_values operands = kr_copy_inputs(s->b->arena, node);
    for (int i = 0; i < operands.count; i++) {
        int from = operand_axis(s->b->dims, node, i, axis);
        if (from >= 0)
            operands.items[i] = stretched(s, operands.items[i], from);
        if (from == BLOCKED || !operands.items[i])
            return NULL;
    }
    kr_attrs attrs = node->attrs;
    if (node->op == KR_OP_RESHAPE || node->op == KR_OP_BROADCAST)
        attrs.shape.dims[axis] = s->size;
    return kr_build(s->b, node->op, operands, &attrs);
}

static kr_value *stretched(stretch *s, kr_value *x, int axis)
{
    const kr_node *node = x->node;
    if (kr_is_static(kr_size(x, axis)))
        return x;
    if (node->op == KR_OP_IOTA)
        return row_numbers(s, kr_size(x, axis));
    if (node->op == KR_OP_SLICE)
        return stretched_slice(s, node, axis);
    return node->input_count && --s->budget >= 0 ? over_stretched_operands(s, node, axis) : NULL;
}

/* Terminates because each step leaves the operands one dynamic axis fewer. */
kr_value *kr_stretch_operands(kr_builder *b, const kr_node *node, void *argument)
{
    (void)argument;
    if (!kr_op_is(node->op, KR_ELEMENTWISE) && node->op != KR_OP_BROADCAST)
        return NULL;
    for (int i = 0; i < node->input_count; i++) {
        for (int axis = 0; axis < kr_rank(node->outputs); axis++) {
            kr_dim size = kr_size(node->outputs, axis);
            if (kr_is_static(size) && !kr_is_static(kr_size(node->inputs[i], axis)))
                return over_stretched_operands(&(stretch){b, size, SEARCH_BUDGET}, node, axis);
        }
    }
    return NULL;
}
