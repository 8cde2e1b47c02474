/* The lowerings that only an Ethos-U needs. */
#include "passes/legalize/windows.h"
#include "passes/simplify/match.h"
#include "targets/litert/profiles/ethos_u.h"

/* A window at a stride of s t gives every t-th result of one at a stride of s. */
static kr_value *stride_by_slicing(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (demand.objection.form != kr_ethos_long_stride)
        return NULL;
    kr_window window = node->attrs.window;
    kr_shape step = kr_shape_filled(4, 1);
    for (int i = 0; i < 2; i++) {
        int64_t stride = KR_ETHOS_MAX_STRIDE;
        while (window.stride[i] % stride)
            stride--;
        step.dims[1 + i] = window.stride[i] / stride;
        window.stride[i] = stride;
    }
    kr_value *dense = kr_rewindow(b, node, node->inputs[0], window);
    return kr_slice(b, dense, kr_shape_filled(4, 0), node->outputs->shape, step);
}

/* ---- Moving axes to where the device wants them ---- */

/* A plane that is too large to be one row becomes an image, with all other axes as its channels. */
static kr_value *average_as_image(kr_builder *b, const kr_node *node, kr_demand demand)
{
    kr_value *x = node->inputs[0];
    int first = __builtin_ctz(node->attrs.axes);
    if (demand.objection.form != kr_ethos_misplaced_axes ||
        node->attrs.axes != kr_axes_between(first, first + 2) ||
        kr_size(x, first) * kr_size(x, first + 1) <= KR_ETHOS_MAX_MEAN_AXIS)
        return NULL;
    int last = kr_rank(x) - 1;
    x = kr_move_axis(b, kr_move_axis(b, x, first, last), first, last);
    x = kr_move_axis(b, kr_unsqueeze(b, kr_merge_axes(b, x, 0, last - 1), 0), 1, 3);
    return kr_reshape(b, kr_reduce(b, node->op, x, kr_axes_between(1, 3)), node->outputs->shape);
}

/* Takes the first run of neighbouring axes as an image's width, and leaves the rest for later. */
static kr_value *average_along_width(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (demand.objection.form != kr_ethos_misplaced_axes)
        return NULL;
    kr_value *x = node->inputs[0];
    kr_axes axes = node->attrs.axes;
    int first = __builtin_ctz(axes), end = first;
    kr_shape shape = x->shape;
    while (kr_has_axis(axes, end))
        shape.dims[end++] = 1;
    x = kr_around_axis(b, kr_merge_axes(b, x, first, end), first);
    x = kr_reshape(b, kr_reduce(b, node->op, x, KR_AXIS(1)), shape);
    return kr_reduce(b, node->op, x, axes & ~kr_axes_between(first, end));
}

static kr_value *choose_along_channels(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (demand.objection.form != kr_ethos_misplaced_axes)
        return NULL;
    int last = kr_rank(node->outputs) - 1;
    kr_value *x = kr_move_axis(b, node->inputs[0], node->attrs.axis, last);
    x = kr_merge_axes(b, x, 0, last);
    return kr_reshape(b, kr_arg_reduce(b, node->op, x, 1), node->outputs->shape);
}

/* Takes one axis as an image's width, and leaves the rest for later. */
static kr_value *step_along_width(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    int axis = __builtin_ctz(kr_ethos_unstrided_axes(node));
    kr_shape start = node->attrs.slice.start, size = node->attrs.slice.size;
    kr_shape step = node->attrs.slice.step;
    kr_shape shape = kr_shape_with(node->inputs[0]->shape, axis, size.dims[axis]);
    kr_value *x = kr_around_axis(b, node->inputs[0], axis);
    x = kr_slice_axis(b, x, 1, start.dims[axis], size.dims[axis], step.dims[axis]);
    return kr_slice(b, kr_reshape(b, x, shape), kr_shape_with(start, axis, 0), size,
                    kr_shape_with(step, axis, 1));
}

/* ---- Sizes ---- */

static kr_value *average_by_summing(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (demand.objection.form != kr_ethos_long_mean)
        return NULL;
    kr_value *x = node->inputs[0];
    int64_t terms = kr_static_count(kr_shape_without(x->shape, ~node->attrs.axes));
    return kr_scale(b, kr_reduce(b, KR_OP_REDUCE_SUM, x, node->attrs.axes), 1 / (double)terms);
}

/* Computes each half of the result's longest axis by itself. A softmax keeps its rows whole. */
static kr_value *in_halves(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (demand.objection.form != kr_ethos_too_large)
        return NULL;
    kr_value *x = node->inputs[0];
    kr_shape shape = node->outputs->shape;
    int cut = 0;
    for (int other = 1; other < shape.rank - (node->op == KR_OP_SOFTMAX); other++)
        cut = shape.dims[other] > shape.dims[cut] ? other : cut;
    int axis = node->op == KR_OP_TRANSPOSE ? node->attrs.perm.axes[cut] : cut;
    int64_t size = shape.dims[cut], half = size / 2;
    kr_value *head = kr_reapply(b, node, kr_slice_axis(b, x, axis, 0, half, 1));
    kr_value *tail = kr_reapply(b, node, kr_slice_axis(b, x, axis, half, size - half, 1));
    return kr_concat(b, KR_VALUES(head, tail), cut);
}

/* ---- Arithmetic ---- */

static kr_value *transposed_if(kr_builder *b, kr_value *x, bool condition)
{
    return condition ? kr_move_axis(b, x, kr_rank(x) - 1, kr_rank(x) - 2) : x;
}

/* x W is a layer, and so is W x = (x' W')'. */
static kr_value *multiply_as_layer(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (demand.objection.form != kr_ethos_constant_factor)
        return NULL;
    bool is_left = kr_constant_of(node->inputs[0]) != NULL;
    kr_value *rows = transposed_if(b, node->inputs[0], node->attrs.matmul.transpose_lhs);
    kr_value *columns = transposed_if(b, node->inputs[1], !node->attrs.matmul.transpose_rhs);
    kr_value *weights = is_left ? rows : columns;
    weights = kr_merge_axes(b, weights, 0, kr_rank(weights) - 1);
    kr_value *product = kr_dense(b, is_left ? columns : rows, weights, NULL);
    return kr_reshape(b, transposed_if(b, product, is_left), node->outputs->shape);
}

/* Only a constant and a square root have reciprocals that the device can use. */
static kr_value *multiply_by_reciprocal(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *divisor = node->inputs[1];
    const kr_node *root = kr_producer_if(divisor, KR_OP_SQRT);
    if (divisor->dtype != KR_F32 || !(root || kr_constant_of(divisor)))
        return NULL;
    kr_value *reciprocal = root ? kr_unary(b, KR_OP_RSQRT, root->inputs[0])
                                : kr_scalar_binary(b, KR_OP_DIV, 1, divisor);
    return kr_mul(b, node->inputs[0], reciprocal);
}

static kr_value *choose_greatest_negated(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    if (x->dtype != KR_F32)
        return NULL;
    return kr_arg_reduce(b, KR_OP_ARG_MAX, kr_scale(b, x, -1), node->attrs.axis);
}

const kr_lowering kr_ethos_lowerings[] = {
    KR_LOWERING("keep a stride within 3", KR_OP_CONV, KR_LACKS_FORM, stride_by_slicing),
    KR_LOWERING("take a mean over an image", KR_OP_REDUCE_MEAN, KR_LACKS_FORM, average_as_image),
    KR_LOWERING("take a mean along the width", KR_OP_REDUCE_MEAN, KR_LACKS_FORM,
                average_along_width),
    KR_LOWERING("take a long mean as a sum", KR_OP_REDUCE_MEAN, KR_LACKS_FORM, average_by_summing),
    KR_LOWERING("choose among the channels", KR_OP_ARG_MAX, KR_LACKS_FORM, choose_along_channels),
    KR_LOWERING("take steps along the width", KR_OP_SLICE, KR_LACKS_FORM, step_along_width),
    KR_LOWERING("keep axes within 65,536 elements", KR_ANY_OP, KR_LACKS_FORM, in_halves),
    KR_LOWERING("multiply by a constant matrix in a layer", KR_OP_MATMUL, KR_LACKS_FORM,
                multiply_as_layer),
    KR_LOWERING("divide by multiplying", KR_OP_DIV, KR_LACKS_OP, multiply_by_reciprocal),
    KR_LOWERING("find the least by negating", KR_OP_ARG_MIN, KR_LACKS_OP, choose_greatest_negated),
    {0},
};
