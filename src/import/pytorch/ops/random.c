/* Operators that draw random numbers, which are not those that PyTorch would draw. */
#include "import/pytorch/ops/shared.h"

/* Its first argument is a list of sizes, or a tensor whose shape it takes. */
static kr_shape shape_of(kr_aten_node *node)
{
    kr_aten_arg sizes = kr_aten_named(node, "size");
    return sizes ? kr_aten_sizes(node, sizes) : kr_aten_input(node, 0)->shape;
}

static void import_uniform(kr_builder *b, kr_aten_node *node)
{
    double low = kr_aten_real(node, "from", 0), high = kr_aten_real(node, "to", 1);
    kr_value *y = kr_random(b, KR_OP_RANDOM_UNIFORM, shape_of(node), 0);
    kr_aten_set(node, kr_offset(b, kr_scale(b, y, high - low), low));
}

static void import_normal(kr_builder *b, kr_aten_node *node)
{
    kr_value *mean = kr_aten_optional_operand(node, "mean"),
             *deviation = kr_aten_optional_operand(node, "std");
    kr_shape shape = shape_of(node);
    if (deviation)
        shape = kr_shape_broadcast(b->dims, shape, deviation->shape);
    kr_value *y = kr_cast(b, kr_random(b, KR_OP_RANDOM_NORMAL, shape, 0), kr_aten_dtype(node));
    y = deviation ? kr_mul(b, y, deviation) : y;
    kr_aten_set(node, mean ? kr_add(b, y, mean) : y);
}

static void import_integers(kr_builder *b, kr_aten_node *node)
{
    double low = kr_aten_real(node, "low", 0), count = kr_aten_real(node, "high", 1) - low;
    if (count > 0x1p24)
        kr_fail(b->ctx, KR_UNSUPPORTED, "it draws from more than 2^24 integers");
    kr_value *y = kr_scale(b, kr_random(b, KR_OP_RANDOM_UNIFORM, shape_of(node), 0), count);
    y = kr_cast(b, kr_clamp(b, kr_unary(b, KR_OP_FLOOR, y), 0, count - 1), KR_I64);
    kr_aten_set(node, kr_offset(b, y, low));
}

static void import_bernoulli(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0), *chances = kr_aten_optional(node, "p");
    if (!chances && node->variant) /* this overload has a default */
        chances = kr_scalar(b, KR_F32, 0.5);
    chances = kr_cast(b, chances ? chances : x, KR_F32);
    kr_aten_set(node,
                kr_binary(b, KR_OP_LESS, kr_random(b, KR_OP_RANDOM_UNIFORM, x->shape, 0), chances));
}

static void import_permutation(kr_builder *b, kr_aten_node *node)
{
    kr_dim count = kr_aten_dim(node, "n", 0);
    kr_aten_set(
        node, kr_top_k(b, kr_random(b, KR_OP_RANDOM_UNIFORM, KR_SHAPE(count), 0), count).items[1]);
}

const kr_aten_op kr_aten_random_ops[] = {
    {"bernoulli", import_bernoulli},
    {"bernoulli.float", import_bernoulli, true},
    {"rand rand_like uniform", import_uniform},
    {"randint randint_like", import_integers, .limits = "more than 2^24 integers"},
    {"randn randn_like normal normal_functional", import_normal},
    {"randperm", import_permutation},
    {0},
};
