/* Rules that make transposes cheaper, or hand them to ops that do them for free. */
#include "passes/layout/factors.h"
#include "passes/simplify/match.h"
#include "passes/simplify/rules.h"

enum { EASY_RANK = 4, HIGHEST_RANK = 6 };

static bool is_within(const kr_builder *b, int rank, int usual_limit)
{
    return rank <= usual_limit && (!b->max_rank || rank <= b->max_rank);
}

/* A transpose that leaves the elements in order is a reshape. */
static kr_value *transpose_as_reshape(kr_builder *b, const kr_node *node)
{
    kr_value *x = node->inputs[0];
    return kr_perm_keeps_order(node->attrs.perm, x->shape) ? kr_reshape(b, x, node->outputs->shape)
                                                           : NULL;
}

/* reshape(transpose(reshape(x, shape), perm)): any chain of reshapes and transposes whose sizes
 * divide each other can be put so. */
typedef struct shuffle {
    kr_value *x;
    kr_shape shape;
    kr_perm perm;
} shuffle;

static kr_value *apply_shuffle(kr_builder *b, shuffle s, kr_shape result)
{
    return kr_reshape(b, kr_transpose(b, kr_reshape(b, s.x, s.shape), s.perm), result);
}

/* The transpose behind a value that only one op uses, looking through a reshape. */
static const kr_node *private_transpose(const kr_value *value)
{
    const kr_node *reshape = kr_private_producer_if(value, KR_OP_RESHAPE);
    return kr_private_producer_if(reshape ? reshape->inputs[0] : value, KR_OP_TRANSPOSE);
}

/* Two transposes with a reshape between are one, of the factors that both sides share. Above the
 * rank that runtimes take, it would only be split into steps again. */
static kr_value *merge_across_reshape(kr_builder *b, const kr_node *node)
{
    const kr_node *inner = private_transpose(node->inputs[0]);
    kr_factors factors;
    if (!inner ||
        !kr_common_factors(b->dims, inner->outputs->shape, node->inputs[0]->shape, &factors))
        return NULL;
    kr_perm back = kr_permute_factors(&factors, 0, kr_perm_invert(inner->attrs.perm));
    kr_perm onward = kr_permute_factors(&factors, 1, node->attrs.perm);
    shuffle s = {inner->inputs[0], kr_shape_permute(factors.sizes, back),
                 kr_perm_compose(kr_perm_invert(back), onward)};
    kr_compress_transpose(b->dims, &s.shape, &s.perm);
    return is_within(b, s.perm.rank, HIGHEST_RANK) ? apply_shuffle(b, s, node->outputs->shape)
                                                   : NULL;
}

static kr_value *lower_rank(kr_builder *b, const kr_node *node)
{
    shuffle s = {node->inputs[0], node->inputs[0]->shape, node->attrs.perm};
    if (s.perm.rank <= EASY_RANK || !kr_shape_is_static(s.shape))
        return NULL;
    kr_compress_transpose(b->dims, &s.shape, &s.perm);
    return s.perm.rank < node->attrs.perm.rank ? apply_shuffle(b, s, node->outputs->shape) : NULL;
}

/* f(move(x)) = move(f(x)) for an f of one tensor. That brings an activation up to the layer that
 * can fuse it, and moves up to each other. Terminates because moves only go toward the results. */
static kr_value *sink_move(kr_builder *b, const kr_node *node)
{
    const kr_node *move = node->inputs[0]->node;
    double number = 0;
    if ((move->op != KR_OP_TRANSPOSE && move->op != KR_OP_RESHAPE) ||
        move->outputs->use_count > 1 || node->op == KR_OP_CAST ||
        !kr_is_float(node->outputs->dtype) || !is_within(b, kr_rank(move->inputs[0]), EASY_RANK) ||
        (node->input_count > 1 && !kr_scalar_operand(b, node, &number)))
        return NULL;
    kr_value *x = move->inputs[0];
    return kr_reapply(b, move,
                      node->input_count > 1 ? kr_binary_scalar(b, node->op, x, number)
                                            : kr_reapply(b, node, x));
}

/* A matrix product reads its right operand either way round, so the transpose before it can leave
 * the last axis alone. Then it copies whole rows, or vanishes. */
static kr_value *absorb_transpose(kr_builder *b, const kr_node *node)
{
    kr_value *rhs = node->inputs[1];
    const kr_node *transpose = private_transpose(rhs);
    if (!transpose)
        transpose = kr_producer_if(rhs, KR_OP_TRANSPOSE);
    int rank = transpose ? transpose->attrs.perm.rank : 0;
    if (rank < 2 || transpose->attrs.perm.axes[rank - 2] != rank - 1 ||
        kr_size(transpose->outputs, -1) != kr_size(rhs, -1) ||
        kr_size(transpose->outputs, -2) != kr_size(rhs, -2))
        return NULL;
    kr_value *rows = kr_move_axis(b, transpose->outputs, rank - 1, rank - 2);
    if (rhs->use_count > 1 && rows != transpose->inputs[0])
        return NULL;
    kr_attrs attrs = node->attrs;
    attrs.matmul.transpose_rhs = !attrs.matmul.transpose_rhs;
    rhs = kr_reshape(b, rows,
                     kr_shape_permute(rhs->shape, kr_perm_move(kr_rank(rhs), kr_rank(rhs) - 1,
                                                               kr_rank(rhs) - 2)));
    return kr_build(b, KR_OP_MATMUL, KR_VALUES(node->inputs[0], rhs), &attrs);
}

/* dense(flatten(transpose(x)), W) = dense(flatten(x), W'), if only the flattened axes move. */
static kr_value *permute_weights(kr_builder *b, const kr_node *node)
{
    const kr_node *transpose = private_transpose(node->inputs[0]);
    if (!transpose || !kr_owns_weights(node))
        return NULL;
    kr_shape moved = transpose->outputs->shape;
    kr_perm perm = transpose->attrs.perm;
    int first = 0;
    while (first < perm.rank && perm.axes[first] == first &&
           kr_shape_count(b->dims, kr_shape_between(moved, first, perm.rank)) !=
               kr_size(node->inputs[1], 1))
        first++;
    kr_shape features = kr_shape_between(moved, first, perm.rank);
    if (features.rank == KR_MAX_RANK ||
        kr_shape_count(b->dims, features) != kr_size(node->inputs[1], 1))
        return NULL;

    kr_perm back = {features.rank + 1};
    for (int i = 0; i < features.rank; i++)
        back.axes[perm.axes[first + i] - first + 1] = i + 1;
    kr_value *weights = kr_transpose(b, kr_split_axis(b, node->inputs[1], 1, features), back);
    weights = kr_merge_axes(b, weights, 1, back.rank);
    return kr_dense(b, kr_reshape(b, transpose->inputs[0], node->inputs[0]->shape), weights,
                    node->inputs[2]);
}

const kr_rule kr_movement_rules[] = {
    KR_RULE(KR_OP_TRANSPOSE, transpose_as_reshape),
    KR_RULE(KR_OP_TRANSPOSE, merge_across_reshape),
    KR_RULE(KR_OP_TRANSPOSE, lower_rank),
    KR_RULE(KR_ANY_ELEMENTWISE, sink_move),
    KR_RULE(KR_OP_MATMUL, absorb_transpose),
    KR_RULE(KR_OP_DENSE, permute_weights),
    {0},
};
