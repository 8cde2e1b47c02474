#include "passes/simplify/match.h"

#include <math.h>

#include "ir/encoding.h"

enum { MAX_DEPTH = 6, MAX_PEELS = 8, SMALL_WEIGHTS = 1024 };

static bool multiply(kr_cubic a, kr_cubic b, kr_cubic *product)
{
    *product = (kr_cubic){{0}};
    for (int i = 0; i < 4; i++) {
        for (int j = 0; j < 4; j++) {
            if (i + j < 4)
                product->c[i + j] += a.c[i] * b.c[j];
            else if (a.c[i] != 0 && b.c[j] != 0)
                return false;
        }
    }
    return true;
}

static bool match_cubic(kr_builder *b, const kr_value *value, const kr_value *x, kr_cubic *cubic,
                        int depth)
{
    *cubic = (kr_cubic){{0, value == x}};
    if (value == x || kr_splat_of(b, value, &cubic->c[0]))
        return true;
    const kr_node *node = value->node;
    kr_op op = node->op;
    kr_cubic left, right = {{-1}};
    bool is_binary = op == KR_OP_ADD || op == KR_OP_SUB || op == KR_OP_MUL || op == KR_OP_DIV;
    if (depth == MAX_DEPTH || !(is_binary || op == KR_OP_NEG) ||
        !match_cubic(b, node->inputs[0], x, &left, depth + 1) ||
        (is_binary && !match_cubic(b, node->inputs[1], x, &right, depth + 1)))
        return false;
    if (op == KR_OP_MUL || op == KR_OP_NEG)
        return multiply(left, right, cubic);
    if (op == KR_OP_DIV)
        return right.c[0] != 0 && right.c[1] == 0 && right.c[2] == 0 && right.c[3] == 0 &&
               multiply(left, (kr_cubic){{1 / right.c[0]}}, cubic);
    for (int i = 0; i < 4; i++)
        cubic->c[i] = op == KR_OP_ADD ? left.c[i] + right.c[i] : left.c[i] - right.c[i];
    return true;
}

bool kr_match_cubic(kr_builder *b, const kr_value *value, const kr_value *x, kr_cubic *cubic)
{
    return kr_is_float(value->dtype) && kr_shape_equal(value->shape, x->shape) &&
           match_cubic(b, value, x, cubic, 0);
}

bool kr_peel_affine(kr_builder *b, kr_affine *affine)
{
    const kr_node *node = affine->base->node;
    if (!kr_op_is(node->op, KR_ELEMENTWISE))
        return false;
    kr_value *inner = node->inputs[node->input_count == 2 && kr_constant_of(node->inputs[0])];
    kr_cubic step;
    if (!kr_is_float(inner->dtype) || !kr_shape_equal(inner->shape, affine->base->shape) ||
        !match_cubic(b, affine->base, inner, &step, MAX_DEPTH - 1) || step.c[2] != 0 ||
        step.c[3] != 0)
        return false;
    *affine =
        (kr_affine){inner, affine->scale * step.c[1], affine->offset + affine->scale * step.c[0]};
    return true;
}

kr_affine kr_match_affine(kr_builder *b, kr_value *value)
{
    kr_affine affine = {value, 1, 0};
    for (int peels = 0; peels < MAX_PEELS && kr_peel_affine(b, &affine);)
        peels++;
    return affine;
}

bool kr_is_about(double found, double exact)
{
    return fabs(found - exact) <= 4e-6 * fabs(exact);
}

bool kr_scalar_operand(kr_builder *b, const kr_node *node, double *number)
{
    return node->input_count == 2 && kr_shape_equal(node->inputs[0]->shape, node->outputs->shape) &&
           kr_splat_of(b, node->inputs[1], number);
}

bool kr_is_constant_below(kr_builder *b, const kr_value *constant, double magnitude)
{
    kr_arena scratch = {b->ctx};
    const double *elements = kr_constant_reals(&scratch, kr_constant_of(constant));
    bool is_below = true;
    for (int64_t i = kr_static_count(constant->shape) - 1; i >= 0 && is_below; i--)
        is_below = fabs(elements[i]) < magnitude;
    kr_arena_clear(&scratch);
    return is_below;
}

bool kr_is_finite_constant(kr_builder *b, const kr_value *constant)
{
    return kr_is_constant_below(b, constant, INFINITY);
}

bool kr_is_layer(const kr_node *node)
{
    return node->op == KR_OP_DENSE || node->op == KR_OP_CONV || node->op == KR_OP_CONV_TRANSPOSE;
}

int kr_layer_channel_axis(const kr_node *layer)
{
    int rank = kr_rank(layer->outputs);
    return layer->op == KR_OP_DENSE ? rank - 1 : kr_channel_axis(&layer->attrs.window, rank);
}

int kr_weights_out_axis(const kr_node *layer)
{
    return layer->op == KR_OP_DENSE ? 0 : layer->attrs.conv.out_axis;
}

int kr_weights_in_axis(const kr_node *layer)
{
    return layer->op == KR_OP_DENSE ? 1 : layer->attrs.conv.in_axis;
}

bool kr_has_constant_weights(const kr_node *layer)
{
    return kr_is_layer(layer) && kr_constant_of(layer->inputs[1]) &&
           kr_constant_of(layer->inputs[2]);
}

bool kr_is_by_channel(const kr_node *node, int axis)
{
    return kr_shape_is_all(kr_shape_with(node->inputs[1]->shape, axis, 1), 1) &&
           kr_shape_equal(node->inputs[0]->shape, node->outputs->shape);
}

const kr_node *kr_layer_before(const kr_node *node)
{
    const kr_node *layer = node->inputs[0]->node;
    bool matches = node->inputs[0]->use_count == 1 && kr_constant_of(node->inputs[1]) &&
                   kr_has_constant_weights(layer) &&
                   kr_is_by_channel(node, kr_layer_channel_axis(layer));
    return matches ? layer : NULL;
}

kr_value *kr_channel_factors(kr_builder *b, const kr_node *node)
{
    kr_value *factors = kr_merge_axes(b, node->inputs[1], 0, kr_rank(node->inputs[1]));
    if (node->op == KR_OP_DIV)
        factors = kr_scalar_binary(b, KR_OP_DIV, 1, factors);
    return kr_is_finite_constant(b, factors) ? factors : NULL;
}

bool kr_owns_weights(const kr_node *layer)
{
    return kr_has_constant_weights(layer) && !kr_is_coded(layer->inputs[1]) &&
           (layer->inputs[1]->use_count == 1 ||
            kr_static_count(layer->inputs[1]->shape) <= SMALL_WEIGHTS);
}

/* The operand's axis that starts where this one does. It is a unit axis only if this one is. */
static int axis_before_reshape(kr_dims *dims, const kr_node *reshape, int axis)
{
    kr_shape from = reshape->inputs[0]->shape, to = reshape->outputs->shape;
    kr_dim outer = kr_shape_count(dims, kr_shape_between(to, 0, axis));
    for (int i = 0; i < from.rank; i++)
        if ((from.dims[i] != 1 || to.dims[axis] == 1) &&
            kr_shape_count(dims, kr_shape_between(from, 0, i)) == outer)
            return i;
    return -1;
}

int kr_axis_in_operand(kr_dims *dims, const kr_node *node, int operand, int axis)
{
    if (node->op == KR_OP_TRANSPOSE)
        return node->attrs.perm.axes[axis];
    if (node->op == KR_OP_RESHAPE)
        return axis_before_reshape(dims, node, axis);
    bool is_pool = node->op == KR_OP_MAX_POOL || node->op == KR_OP_AVERAGE_POOL;
    return is_pool || operand < kr_aligned_operands(node) ? axis : -1;
}

int kr_whole_axis_in_operand(kr_dims *dims, const kr_node *node, int operand, int axis)
{
    int from = kr_axis_in_operand(dims, node, operand, axis);
    return from >= 0 && kr_size(node->inputs[operand], from) == kr_size(node->outputs, axis) ? from
                                                                                             : -1;
}

int kr_sliced_axis(const kr_node *slice)
{
    int found = -1;
    for (int axis = 0; axis < kr_rank(slice->outputs); axis++) {
        if (kr_size(slice->outputs, axis) == kr_size(slice->inputs[0], axis))
            continue;
        if (found >= 0 || slice->attrs.slice.step.dims[axis] != 1)
            return -1;
        found = axis;
    }
    return found;
}

kr_builder kr_builder_like(const kr_builder *b, const kr_node *node)
{
    kr_builder like = *b;
    like.origin = node->origin;
    like.reason = node->reason;
    return like;
}

kr_value *kr_reapply(kr_builder *b, const kr_node *node, kr_value *first)
{
    kr_values inputs = kr_copy_inputs(b->arena, node);
    inputs.items[0] = first;
    kr_builder as_before = kr_builder_like(b, node);
    return kr_build(&as_before, node->op, inputs, &node->attrs);
}
