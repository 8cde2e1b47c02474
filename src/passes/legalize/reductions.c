/* Ops that combine elements along axes. */
#include "passes/legalize/reductions.h"

#include "passes/legalize/lowering.h"

/* This many terms, added in order, stay within a few millionths of their sum. Any fewer would split
 * the layer norms of common transformers. */
enum { MAX_TERMS = 1024, MAX_BLOCKS = 4096 };

static int longest_axis(kr_builder *b, const kr_value *x, kr_axes axes)
{
    int longest = 0;
    int64_t most = -1;
    for (int axis = 0; axis < kr_rank(x); axis++) {
        int64_t size = kr_dim_range(b->dims, kr_size(x, axis)).high;
        if (kr_has_axis(axes, axis) && size > most) {
            longest = axis;
            most = size;
        }
    }
    return longest;
}

/* The divisor that splits a size most evenly into blocks; 1 if none is known. */
static int64_t block_count(kr_dim size)
{
    int64_t best = 1;
    for (int64_t count = 2; kr_is_static(size) && count <= kr_min64(size / count, MAX_BLOCKS);
         count++)
        best = size % count == 0 ? count : best;
    return best;
}

bool kr_is_long_sum(kr_builder *b, const kr_node *node)
{
    const kr_value *x = node->inputs[0];
    kr_axes axes = node->attrs.axes;
    kr_dim terms = kr_shape_count(b->dims, kr_shape_without(x->shape, ~axes));
    if (!kr_is_float(x->dtype) || node->arithmetic == KR_INTEGER ||
        kr_dim_at_most(b->dims, terms, kr_max64(MAX_TERMS, b->module->rounding.max_whole_sum)))
        return false;
    return axes != KR_AXIS(longest_axis(b, x, axes)) ||
           (block_count(terms) > 1 && kr_rank(x) < KR_MAX_RANK);
}

/* Several axes are reduced one at a time, and a lone one is split into two. */
static kr_value *sum_in_stages(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    int axis = longest_axis(b, x, node->attrs.axes);
    kr_axes others = node->attrs.axes & ~KR_AXIS(axis);
    if (others)
        return kr_reduce(b, node->op, kr_reduce(b, node->op, x, KR_AXIS(axis)), others);
    if (!kr_is_long_sum(b, node)) /* the objection is to something else */
        return NULL;
    int64_t blocks = block_count(kr_size(x, axis));
    x = kr_split_axis(b, x, axis, KR_SHAPE(blocks, kr_size(x, axis) / blocks));
    return kr_reshape(b, kr_reduce(b, node->op, x, kr_axes_between(axis, axis + 2)),
                      node->outputs->shape);
}

kr_value *kr_holds_extreme(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0];
    kr_op reduce = node->op == KR_OP_ARG_MAX ? KR_OP_REDUCE_MAX : KR_OP_REDUCE_MIN;
    return kr_binary(b, KR_OP_EQUAL, x, kr_reduce(b, reduce, x, KR_AXIS(node->attrs.axis)));
}

kr_value *kr_first_holder(kr_builder *b, const kr_node *node, kr_dtype dtype)
{
    kr_value *holders = kr_cast(b, kr_holds_extreme(b, node), dtype);
    return kr_arg_reduce(b, KR_OP_ARG_MAX, holders, node->attrs.axis);
}

/* The mean is subtracted before squaring, or a large one would swamp the variance. */
static kr_value *lower_normalize(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *x = node->inputs[0];
    kr_axes axes = node->attrs.normalize.axes;
    kr_value *centred = kr_sub(b, x, kr_reduce(b, KR_OP_REDUCE_MEAN, x, axes));
    kr_value *variance = kr_reduce(b, KR_OP_REDUCE_MEAN, kr_mul(b, centred, centred), axes);
    kr_value *padded = kr_offset(b, variance, node->attrs.normalize.epsilon);
    return kr_mul(b, centred, kr_unary(b, KR_OP_RSQRT, padded));
}

static kr_value *softmax_on_last_axis(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    int axis = node->attrs.axis, last = kr_rank(node->outputs) - 1;
    if (axis == last)
        return NULL;
    kr_value *x = kr_move_axis(b, node->inputs[0], axis, last);
    return kr_move_axis(b, kr_softmax(b, node->op, x, last), last, axis);
}

/* A sum of products, for what no matrix kernel takes. */
static kr_value *lower_matmul(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    kr_value *lhs = node->inputs[0], *rhs = node->inputs[1];
    int rows = kr_rank(lhs) - 2, columns = rows + 1;
    if (node->attrs.matmul.transpose_lhs)
        lhs = kr_move_axis(b, lhs, rows, columns);
    if (node->attrs.matmul.transpose_rhs)
        rhs = kr_move_axis(b, rhs, rows, columns);
    lhs = kr_unsqueeze(b, lhs, columns + 1);
    kr_value *products = kr_mul(b, lhs, kr_unsqueeze(b, rhs, rows));
    return kr_reshape(b, kr_reduce(b, KR_OP_REDUCE_SUM, products, KR_AXIS(columns)),
                      node->outputs->shape);
}

const kr_lowering kr_reductions_lowerings[] = {
    KR_LOWERING("spell out a normalization", KR_OP_NORMALIZE,
                KR_LACKS_OP | KR_LACKS_FORM | KR_LACKS_RANK, lower_normalize),
    KR_LOWERING("keep a long sum accurate", KR_OP_REDUCE_SUM, KR_LACKS_FORM, sum_in_stages),
    KR_LOWERING("keep a long sum accurate", KR_OP_REDUCE_MEAN, KR_LACKS_FORM, sum_in_stages),
    KR_LOWERING("take a softmax along the last axis", KR_OP_SOFTMAX, KR_LACKS_FORM,
                softmax_on_last_axis),
    KR_LOWERING("take a softmax along the last axis", KR_OP_LOG_SOFTMAX, KR_LACKS_FORM,
                softmax_on_last_axis),
    KR_LOWERING("multiply matrices as sums", KR_OP_MATMUL, KR_LACKS_OP | KR_LACKS_DTYPE,
                lower_matmul),
    {0},
};
