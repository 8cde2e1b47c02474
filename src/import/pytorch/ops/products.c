/* Matrix products, and distances. */
#include "formulas/products.h"

#include <math.h>

#include "formulas/indexing.h"
#include "formulas/shapes.h"
#include "import/pytorch/ops/shared.h"

static kr_value *matmul(kr_builder *b, kr_value *x, kr_value *y, const void *argument)
{
    (void)argument;
    return kr_numpy_matmul(b, x, y);
}

static void import_matmul(kr_builder *b, kr_aten_node *node)
{
    (void)b;
    kr_aten_set(node,
                kr_aten_multiply(node, kr_aten_at(node, 0), kr_aten_at(node, 1), matmul, NULL));
}

static void import_linear(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_operand(node, 0), *weights = kr_aten_operand(node, 1);
    kr_value *bias = kr_aten_optional_operand(node, "bias");
    x = kr_numpy_matmul(b, x, kr_rank(weights) == 2 ? kr_move_axis(b, weights, 0, 1) : weights);
    kr_aten_set(node, bias ? kr_add(b, x, bias) : x);
}

enum { EACH, SUMMED };

/* beta * self + alpha * (x @ y). A beta of 0 keeps even a NaN out. */
static void import_add_product(kr_builder *b, kr_aten_node *node)
{
    kr_value *addend = kr_aten_operand(node, 0), *y = kr_aten_operand(node, 1);
    y = kr_aten_scaled(node, kr_numpy_matmul(b, y, kr_aten_operand(node, 2)), "alpha");
    if (node->variant == SUMMED)
        y = kr_squeeze(b, kr_reduce(b, KR_OP_REDUCE_SUM, y, KR_AXIS(0)), KR_AXIS(0));
    kr_value *beta = kr_aten_optional(node, "beta");
    kr_aten_set(node, beta && kr_is_splat(b, beta, 0)
                          ? y
                          : kr_add(b, y, kr_aten_scaled(node, addend, "beta")));
}

static kr_value *outer(kr_builder *b, kr_value *x, kr_value *y, const void *argument)
{
    (void)argument;
    return kr_mul(b, kr_unsqueeze(b, x, 1), y);
}

static void import_outer(kr_builder *b, kr_aten_node *node)
{
    (void)b;
    kr_aten_set(node,
                kr_aten_multiply(node, kr_aten_at(node, 0), kr_aten_at(node, 1), outer, NULL));
}

static kr_value *einsum(kr_builder *b, kr_value *x, kr_value *y, const void *equation)
{
    return kr_einsum(b, equation, KR_VALUES(x, y));
}

static void import_einsum(kr_builder *b, kr_aten_node *node)
{
    kr_aten_arg equation = kr_aten_at(node, 0), list = kr_aten_at(node, 1);
    KR_REQUIRE(b, equation && equation->kind == KR_ATEN_TEXT && kr_aten_length(list),
               "it needs an equation and an operand");
    kr_aten_named(node, "path");
    if (kr_aten_gives_complex(node)) {
        if (kr_aten_length(list) != 2)
            kr_fail(b->ctx, KR_UNSUPPORTED, "with complex numbers, it must have two operands");
        kr_aten_set(node, kr_aten_multiply(node, kr_aten_item(list, 0), kr_aten_item(list, 1),
                                           einsum, equation->text));
        return;
    }
    kr_values operands = kr_aten_values(node, list);
    for (int i = 0; i < operands.count; i++)
        operands.items[i] = kr_cast(b, operands.items[i], kr_aten_dtype(node));
    kr_aten_set(node, kr_einsum(b, equation->text, operands));
}

/* As a matrix with a column for each element of the listed axes; *rest gets the other sizes. */
static kr_value *contracted(kr_builder *b, kr_value *x, kr_shape axes, kr_shape *rest)
{
    *rest = kr_shape_without(x->shape, kr_axis_set(axes));
    kr_shape last = axes;
    for (int i = 0; i < axes.rank; i++)
        last.dims[i] = rest->rank + i;
    x = kr_transpose(b, x, kr_moving_axes(kr_rank(x), axes, last));
    return kr_merge_axes(b, kr_merge_axes(b, x, rest->rank, kr_rank(x)), 0, rest->rank);
}

static void import_tensordot(kr_builder *b, kr_aten_node *node)
{
    kr_value *sides[2];
    kr_shape rest[2];
    for (int i = 0; i < 2; i++) {
        kr_value *x = kr_aten_operand(node, i);
        kr_aten_arg listed = kr_aten_at(node, 2 + i); /* inner has none */
        kr_shape axes = listed ? kr_aten_axis_list(node, listed, kr_rank(x))
                               : (kr_shape){kr_rank(x) > 0, {kr_rank(x) - 1}};
        sides[i] = contracted(b, x, axes, &rest[i]);
    }
    kr_value *y = kr_matmul(b, sides[0], kr_move_axis(b, sides[1], 0, 1));
    kr_aten_set(node, kr_reshape(b, y, kr_shape_join(b->ctx, rest[0], rest[1])));
}

static void import_bilinear(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_operand(node, 0), *y = kr_aten_operand(node, 1),
             *weights = kr_aten_operand(node, 2);
    kr_value *bias = kr_aten_optional_operand(node, "bias");
    y = kr_einsum(b, "...i,oij,...j->...o", KR_VALUES(x, weights, y));
    kr_aten_set(node, bias ? kr_add(b, y, bias) : y);
}

/* Each operand lacks some axes of a common shape, and others are summed over. */
static void import_trilinear(kr_builder *b, kr_aten_node *node)
{
    kr_values operands = {3, (kr_value *[3]){0}};
    kr_text equation = {b->arena};
    int rank = kr_rank(kr_aten_input(node, 0)) + kr_aten_length(kr_aten_at(node, 3));
    kr_require_modest_rank(b, rank);
    for (int i = 0; i <= operands.count; i++) {
        kr_axes lacking = kr_axis_set(kr_aten_axis_list(node, kr_aten_at(node, 3 + i), rank));
        kr_text_append(&equation, "%s", i == operands.count ? "->" : i ? "," : "");
        for (int axis = 0; axis < rank; axis++)
            if (!kr_has_axis(lacking, axis))
                kr_text_append(&equation, "%c", 'a' + axis);
        if (i < operands.count)
            operands.items[i] = kr_aten_operand(node, i);
    }
    kr_aten_named(node, "unroll_dim");
    kr_aten_set(node, kr_einsum(b, kr_text_string(&equation), operands));
}

/* The experts of a mixture. Rows come in order of their group, and each offset ends one. */
static void import_grouped(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_operand(node, 0), *weights = kr_aten_operand(node, 1),
             *ends = kr_aten_optional(node, "offs");
    if (kr_rank(x) != 2 || kr_rank(weights) != 3 || !ends)
        kr_fail(b->ctx, KR_UNSUPPORTED,
                "kerf converts it only for a matrix, a stack of weights and offsets");
    kr_require_shape(b, ends, "the offsets", KR_SHAPE(kr_size(weights, 0)));
    kr_value *rows = kr_positions(b, ends->dtype, x->shape, 0);
    kr_value *passed = kr_cast(b, kr_binary(b, KR_OP_LESS_EQUAL, ends, rows), KR_I32);
    passed = kr_reduce(b, KR_OP_REDUCE_SUM, passed, KR_AXIS(1));
    kr_value *last = kr_dim_scalar(b, KR_I32, kr_dim_sub(b->dims, kr_size(weights, 0), 1));
    kr_value *y = kr_squeeze(
        b, kr_grouped_matmul(b, x, weights, kr_binary(b, KR_OP_MIN, passed, last)), KR_AXIS(1));
    kr_value *has_group = kr_binary(b, KR_OP_LESS_EQUAL, passed, last);
    kr_aten_set(node, kr_select(b, has_group, y, kr_scalar(b, y->dtype, 0)));
}

static void import_cross(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_operand(node, 0), *y = kr_aten_operand(node, 1);
    kr_require_least_rank(b, x, 1);
    kr_require_rank(b->dims, y, "the second operand", kr_rank(x));
    int first = 0; /* torch.cross takes the first axis of size 3 */
    while (first + 1 < kr_rank(x) && kr_size(x, first) != 3)
        first++;
    int axis = kr_aten_axis(node, "dim", node->variant ? first : -1, kr_rank(x));
    kr_value *ahead = kr_mul(b, x, kr_roll(b, y, axis, -1));
    kr_aten_set(node,
                kr_roll(b, kr_sub(b, ahead, kr_mul(b, kr_roll(b, x, axis, -1), y)), axis, -1));
}

static void import_det(kr_builder *b, kr_aten_node *node)
{
    kr_aten_set(node, kr_composite_result(b, (kr_composite_attrs){.kind = KR_COMPOSITE_DET},
                                          (kr_roles){{kr_aten_input(node, 0)}}));
}

static void import_inverse(kr_builder *b, kr_aten_node *node)
{
    kr_aten_named(node, "check_errors");
    kr_aten_set(node, kr_inverse(b, kr_aten_input(node, 0)));
}

static void import_trace(kr_builder *b, kr_aten_node *node)
{
    kr_value *diagonal = kr_diagonal(b, kr_aten_operand(node, 0), 0, 1, 0);
    kr_aten_set(node,
                kr_squeeze(b, kr_reduce(b, KR_OP_REDUCE_SUM, diagonal, KR_AXIS(0)), KR_AXIS(0)));
}

/* ---- Distances ---- */

static kr_value *norm_of_rows(kr_builder *b, kr_value *x, double order)
{
    kr_require_least_rank(b, x, 1);
    return kr_vector_norm(b, x, KR_AXIS(kr_rank(x) - 1), order);
}

static kr_value *without_last(kr_builder *b, kr_value *x)
{
    return kr_squeeze(b, x, KR_AXIS(kr_rank(x) - 1));
}

static kr_value *squared_lengths(kr_builder *b, kr_value *x)
{
    return kr_reduce(b, KR_OP_REDUCE_SUM, kr_mul(b, x, x), KR_AXIS(kr_rank(x) - 1));
}

/* Like PyTorch, it takes Euclidean distances among many rows from a product, unless told not to. */
static void import_cdist(kr_builder *b, kr_aten_node *node)
{
    enum { FEW_ROWS = 25, IF_MANY = 0, ALWAYS = 1 };
    kr_value *x = kr_aten_operand(node, 0), *y = kr_aten_operand(node, 1);
    kr_require_least_rank(b, x, 2);
    kr_require_least_rank(b, y, 2);
    double order = kr_aten_real(node, "p", 2);
    int64_t mode = kr_aten_int(node, "compute_mode", IF_MANY);
    bool is_few = kr_dim_at_most(b->dims, kr_size(x, -2), FEW_ROWS) &&
                  kr_dim_at_most(b->dims, kr_size(y, -2), FEW_ROWS);
    int last = kr_rank(y) - 1;
    if (order == 2 && (mode == ALWAYS || (mode == IF_MANY && !is_few))) {
        kr_value *squares = kr_move_axis(b, squared_lengths(b, y), last, last - 1);
        squares = kr_add(b, squared_lengths(b, x), squares);
        kr_value *products = kr_scale(b, kr_matmul(b, x, kr_move_axis(b, y, last, last - 1)), -2);
        kr_aten_set(
            node, kr_unary(b, KR_OP_SQRT, kr_clamp(b, kr_add(b, products, squares), 0, INFINITY)));
        return;
    }
    x = kr_unsqueeze(b, x, kr_rank(x) - 1);
    kr_aten_set(
        node, without_last(b, norm_of_rows(b, kr_sub(b, x, kr_unsqueeze(b, y, last - 1)), order)));
}

static void import_pdist(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_operand(node, 0);
    kr_require_rank(b->dims, x, "the input", 2);
    kr_value *pairs =
        kr_nonzero(b, kr_diagonal_mask(b, KR_OP_LESS, false, kr_shape_filled(2, kr_size(x, 0)), 0));
    kr_value *first = kr_gather(b, x, kr_pick(b, pairs, 1, 0), 0);
    x = kr_sub(b, first, kr_gather(b, x, kr_pick(b, pairs, 1, 1), 0));
    kr_aten_set(node, without_last(b, norm_of_rows(b, x, kr_aten_real(node, "p", 2))));
}

static void import_pairwise_distance(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_operand(node, 0);
    x = kr_offset(b, kr_sub(b, x, kr_aten_operand(node, 1)), kr_aten_real(node, "eps", 1e-6));
    x = norm_of_rows(b, x, kr_aten_real(node, "p", 2));
    kr_aten_set(node, kr_aten_flag(node, "keepdim") ? x : without_last(b, x));
}

static void import_cosine_similarity(kr_builder *b, kr_aten_node *node)
{
    kr_value *sides[] = {kr_aten_operand(node, 0), NULL};
    sides[1] = kr_aten_operand(node, 1);
    kr_shape shape = kr_shape_broadcast(b->dims, sides[0]->shape, sides[1]->shape);
    int axis = kr_aten_axis(node, "dim", 1, shape.rank);
    for (int i = 0; i < 2; i++) {
        kr_value *x = kr_with_rank(b, sides[i], shape.rank);
        x = kr_broadcast(b, x, kr_shape_with(x->shape, axis, shape.dims[axis]));
        sides[i] = kr_div(b, x,
                          kr_clamp(b, kr_vector_norm(b, x, KR_AXIS(axis), 2),
                                   kr_aten_real(node, "eps", 1e-8), INFINITY));
    }
    kr_value *y = kr_reduce(b, KR_OP_REDUCE_SUM, kr_mul(b, sides[0], sides[1]), KR_AXIS(axis));
    kr_aten_set(node, kr_squeeze(b, y, KR_AXIS(axis)));
}

const kr_aten_op kr_aten_products_ops[] = {
    {"_grouped_mm transformers.grouped_mm_fallback", import_grouped,
     .limits = "a bias, or operands other than a matrix and a stack of them"},
    {"_trilinear", import_trilinear},
    {"addbmm", import_add_product, SUMMED},
    {"addmm addmv baddbmm", import_add_product, EACH},
    {"bilinear", import_bilinear},
    {"cdist _cdist_forward", import_cdist},
    {"cosine_similarity", import_cosine_similarity},
    {"cross", import_cross, true},
    {"einsum", import_einsum, .traits = KR_ATEN_COMPLEX_AWARE,
     .limits = "complex numbers, unless it has two operands"},
    {"linalg_cross", import_cross, false},
    {"linalg_det _linalg_det det", import_det},
    {"linalg_inv linalg_inv_ex inverse", import_inverse},
    {"linear", import_linear},
    {"matmul linalg_matmul mm bmm mv dot", import_matmul, .traits = KR_ATEN_COMPLEX_AWARE},
    {"outer ger", import_outer, .traits = KR_ATEN_COMPLEX_AWARE},
    {"pairwise_distance", import_pairwise_distance},
    {"pdist _pdist_forward", import_pdist},
    {"tensordot inner", import_tensordot},
    {"trace", import_trace, .traits = KR_ATEN_LINEAR},
    {0},
};
