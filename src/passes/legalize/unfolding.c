/* Batches of products and groups of channels, one at a time. */
#include "passes/legalize/windows.h"

enum { MOST_BATCHES = 1024 };

const char kr_has_groups[] = "it has groups";

static kr_value *split_groups(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (demand.objection.form != kr_has_groups)
        return NULL;
    kr_conv_attrs conv = node->attrs.conv;
    int axis = kr_channel_axis(&conv.window, kr_rank(node->outputs));
    kr_dim inputs = kr_size(node->inputs[1], conv.in_axis);
    kr_dim outputs = kr_size(node->inputs[1], conv.out_axis) / conv.groups;
    kr_values parts = {(int)conv.groups, KR_NEW(b->arena, kr_value *, conv.groups)};
    conv.groups = 1;
    for (int i = 0; i < parts.count; i++) {
        kr_value *x = kr_slice_axis(b, node->inputs[0], axis, i * inputs, inputs, 1);
        kr_value *filter =
            kr_slice_axis(b, node->inputs[1], conv.out_axis, i * outputs, outputs, 1);
        kr_value *bias = kr_slice_axis(b, node->inputs[2], 0, i * outputs, outputs, 1);
        parts.items[i] = kr_conv(b, KR_OP_CONV, x, filter, bias, conv);
    }
    return kr_concat(b, parts, axis);
}

/* Of a stack of matrices that broadcasts to `batch`, the one that meets the given entry of that. */
static kr_value *matrix_for(kr_builder *b, kr_value *stack, kr_shape batch, int64_t entry)
{
    int64_t index = 0, stride = 1;
    for (int axis = batch.rank - 1; axis >= 0; axis--) {
        index += entry % batch.dims[axis] % kr_size(stack, axis) * stride;
        stride *= kr_size(stack, axis);
        entry /= batch.dims[axis];
    }
    kr_value *matrix = kr_slice_axis(b, kr_merge_axes(b, stack, 0, batch.rank), 0, index, 1, 1);
    return kr_squeeze(b, matrix, KR_AXIS(0));
}

static kr_value *turned_if(kr_builder *b, kr_value *x, bool turn)
{
    return turn ? kr_move_axis(b, x, kr_rank(x) - 1, kr_rank(x) - 2) : x;
}

static bool is_static_stack(const kr_value *x)
{
    return kr_shape_is_static(kr_shape_between(x->shape, 0, kr_rank(x) - 2));
}

kr_value *kr_multiply_as_layers(kr_builder *b, const kr_node *node)
{
    kr_value *lhs = node->inputs[0], *rhs = node->inputs[1];
    kr_shape batch = kr_shape_between(node->outputs->shape, 0, kr_rank(rhs) - 2);
    bool is_shared = kr_shape_is_all(kr_shape_between(rhs->shape, 0, batch.rank), 1);
    if (!kr_shape_is_static(rhs->shape) ||
        !(is_shared || (is_static_stack(lhs) && kr_static_count(batch) <= MOST_BATCHES)))
        return NULL;
    lhs = turned_if(b, lhs, node->attrs.matmul.transpose_lhs);
    rhs = turned_if(b, rhs, !node->attrs.matmul.transpose_rhs);
    if (is_shared)
        return kr_dense(b, lhs, kr_squeeze(b, rhs, kr_axes_between(0, batch.rank)), NULL);
    int count = (int)kr_static_count(batch);
    kr_values products = {count, KR_NEW(b->arena, kr_value *, count)};
    for (int i = 0; i < count; i++) {
        kr_value *rows = matrix_for(b, lhs, batch, i);
        products.items[i] = kr_dense(b, rows, matrix_for(b, rhs, batch, i), NULL);
    }
    return kr_reshape(b, kr_concat(b, products, 0), node->outputs->shape);
}

static kr_value *multiply_as_layers(kr_builder *b, const kr_node *node, kr_demand demand)
{
    bool has_layers = kr_target_has(demand.target, KR_OP_DENSE, node->outputs->dtype);
    return has_layers ? kr_multiply_as_layers(b, node) : NULL;
}

const kr_lowering kr_unfolding_lowerings[] = {
    KR_LOWERING("convolve each group by itself", KR_OP_CONV, KR_LACKS_FORM, split_groups),
    KR_LOWERING("multiply matrices as layers", KR_OP_MATMUL, KR_LACKS_OP, multiply_as_layers),
    {0},
};
