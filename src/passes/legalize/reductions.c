/* Ops that combine elements along axes. */
#include "passes/legalize/reductions.h"

#include "passes/legalize/lowering.h"

/* This many terms, added in order, stay within a few millionths of their sum. Any fewer would split
 * the layer norms of common transformers. */
enum { MAX_TERMS = 1024, MAX_BLOCKS = 4096 };

/* An axis that must be padded to be split is worth that only beyond this, and a softmax, whose
 * kernel is much faster than its parts, beyond the next. */
enum { MAX_UNSPLIT_TERMS = 4096, MAX_SOFTMAX_TERMS = 1 << 16 };

const char kr_many_terms[] = "it would round too many terms";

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

/* Whether x is shortly after a convolution of images. Their sides are thousands of pixels at most.
 */
static bool is_image(const kr_value *x)
{
    enum { MAX_STEPS = 16 };
    for (int i = 0; i < MAX_STEPS && x->node->input_count && x->node->op != KR_OP_CONV; i++)
        x = x->node->inputs[0];
    int varying = 0;
    for (int i = 0; x->node->op == KR_OP_CONV && i < kr_rank(x) - 2; i++)
        varying += !kr_is_static(kr_size(x, kr_spatial_axis(&x->node->attrs.window, i)));
    return varying > 1;
}

bool kr_is_long_sum(kr_builder *b, const kr_node *node)
{
    const kr_value *x = node->inputs[0];
    kr_axes axes = node->attrs.axes;
    kr_dim terms = kr_shape_count(b->dims, kr_shape_without(x->shape, ~axes));
    if (!kr_is_float(x->dtype) || node->arithmetic == KR_INTEGER ||
        kr_dim_at_most(b->dims, terms, kr_max64(MAX_TERMS, b->module->rounding.max_whole_sum)))
        return false;
    if (axes != KR_AXIS(longest_axis(b, x, axes)))
        return true;
    bool is_worth_padding = !b->module->rounding.max_whole_sum && !node->attrs.reduce.is_stage &&
                            !kr_dim_at_most(b->dims, terms, MAX_UNSPLIT_TERMS);
    return (block_count(terms) > 1 || is_worth_padding) && kr_rank(x) < KR_MAX_RANK;
}

static kr_value *last_stage(kr_builder *b, kr_op op, kr_value *x, kr_axes axes)
{
    return kr_build(b, op, KR_VALUES(x), &(kr_attrs){.reduce = {axes, .is_stage = true}});
}

/* Zeros fill the axis up to whole blocks. There are fewer of them than blocks, so a short axis is
 * one block; and an empty one gets a zero. */
static kr_value *sum_in_padded_blocks(kr_builder *b, const kr_node *node, int axis)
{
    kr_dims *dims = b->dims;
    kr_value *x = node->inputs[0];
    kr_dim size = kr_size(x, axis), terms = kr_dim_max(dims, size, 1);
    if (kr_rank(x) >= b->max_rank && kr_rank(x) > 3) { /* mending the rank would lose is_stage */
        x = kr_around_axis(b, x, axis);
        axis = 1;
    }
    kr_dim blocks = kr_dim_min(dims, kr_dim_ceil_div(dims, terms, MAX_TERMS), MAX_BLOCKS);
    kr_dim length = kr_dim_ceil_div(dims, terms, blocks);
    kr_dim padded = kr_dim_mul(dims, blocks, length);
    kr_shape none = kr_shape_filled(kr_rank(x), 0);
    kr_shape after = kr_shape_with(none, axis, kr_dim_sub(dims, padded, size));
    x = kr_pad(b, x, none, after, KR_PAD_CONSTANT, NULL);
    x = kr_split_axis(b, x, axis, KR_SHAPE(blocks, length));
    x = last_stage(b, node->op, x, KR_AXIS(axis + 1));
    x = kr_reshape(b, kr_reduce(b, node->op, x, KR_AXIS(axis)), node->outputs->shape);
    if (node->op == KR_OP_REDUCE_SUM)
        return x;
    kr_value *count = kr_dim_scalar(b, x->dtype, terms);
    return kr_mul(b, x, kr_div(b, kr_dim_scalar(b, x->dtype, padded), count));
}

/* Several axes are reduced one at a time, and a lone one is split into two. */
kr_value *kr_stage_sum(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0];
    int axis = longest_axis(b, x, node->attrs.axes);
    kr_axes others = node->attrs.axes & ~KR_AXIS(axis);
    if (others && is_image(x))
        return last_stage(b, node->op, last_stage(b, node->op, x, KR_AXIS(axis)), others);
    if (others)
        return kr_reduce(b, node->op, kr_reduce(b, node->op, x, KR_AXIS(axis)), others);
    if (!kr_is_long_sum(b, node)) /* the objection is to something else */
        return NULL;
    int64_t blocks = block_count(kr_size(x, axis));
    if (blocks == 1)
        return sum_in_padded_blocks(b, node, axis);
    x = kr_split_axis(b, x, axis, KR_SHAPE(blocks, kr_size(x, axis) / blocks));
    return kr_reshape(b, kr_reduce(b, node->op, x, kr_axes_between(axis, axis + 2)),
                      node->outputs->shape);
}

static kr_value *sum_in_stages(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    return kr_stage_sum(b, node);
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

/* The peak is subtracted so that no exponential overflows. */
static kr_value *spelled_softmax(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0];
    kr_axes axis = KR_AXIS(node->attrs.axis);
    kr_value *shifted = kr_sub(b, x, kr_reduce(b, KR_OP_REDUCE_MAX, x, axis));
    kr_value *weights = kr_unary(b, KR_OP_EXP, shifted);
    kr_value *total = kr_reduce(b, KR_OP_REDUCE_SUM, weights, axis);
    if (node->op == KR_OP_SOFTMAX)
        return kr_div(b, weights, total);
    return kr_sub(b, shifted, kr_unary(b, KR_OP_LOG, total));
}

static kr_value *lower_softmax(kr_builder *b, const kr_node *node, kr_demand demand)
{
    (void)demand;
    return spelled_softmax(b, node);
}

static bool feeds_product(const kr_value *value, int depth)
{
    KR_FOR_USES (use, value)
        if (use->user->op == KR_OP_MATMUL ||
            (depth && kr_op_is(use->user->op, KR_ELEMENTWISE | KR_MOVES_DATA) &&
             feeds_product(use->user->outputs, depth - 1)))
            return true;
    return false;
}

/* LiteRT (seen in 2.4.1), OpenVINO (2026.5) and TensorFlow (2.22) keep a running total of the
 * exponentials, which is off by up to 1e-3 over a million. Attention is left alone, since the
 * product that follows adds as many terms in a row. */
static kr_value *spell_out_long_softmax(kr_builder *b, const kr_node *node)
{
    enum { DEPTH = 4 };
    const kr_value *y = node->outputs;
    bool is_long = !kr_dim_at_most(b->dims, y->shape.dims[node->attrs.axis], MAX_SOFTMAX_TERMS);
    return is_long && !b->module->rounding.has_integer_kernels && !feeds_product(y, DEPTH)
               ? spelled_softmax(b, node)
               : NULL;
}

const kr_rule kr_long_softmax_rules[] = {
    KR_RULE(KR_OP_SOFTMAX, spell_out_long_softmax),
    KR_RULE(KR_OP_LOG_SOFTMAX, spell_out_long_softmax),
    {0},
};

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
    KR_LOWERING("spell out a softmax", KR_OP_SOFTMAX, KR_LACKS_OP, lower_softmax),
    KR_LOWERING("spell out a softmax", KR_OP_LOG_SOFTMAX, KR_LACKS_OP, lower_softmax),
    KR_LOWERING("take a softmax along the last axis", KR_OP_SOFTMAX, KR_LACKS_FORM,
                softmax_on_last_axis),
    KR_LOWERING("take a softmax along the last axis", KR_OP_LOG_SOFTMAX, KR_LACKS_FORM,
                softmax_on_last_axis),
    KR_LOWERING("multiply matrices as sums", KR_OP_MATMUL, KR_LACKS_OP | KR_LACKS_DTYPE,
                lower_matmul),
    {0},
};
