/* Only layers have kernels for integer weights on float data, so before those schemes a product
 * with constant weights becomes a layer, whatever its form. */
#include "ir/schedule.h"
#include "passes/legalize/lowering.h"
#include "passes/quantize/schemes.h"
#include "passes/simplify/match.h"

static kr_value *transposed_unless(kr_builder *b, kr_value *x, bool is_transposed)
{
    return is_transposed ? x : kr_move_axis(b, x, kr_rank(x) - 1, kr_rank(x) - 2);
}

static bool is_weighted_product(const kr_node *node, const void *argument)
{
    (void)argument;
    return node->op == KR_OP_MATMUL && node->outputs->dtype == KR_F32 &&
           (kr_constant_of(node->inputs[0]) || kr_constant_of(node->inputs[1]));
}

/* W @ x = transpose(transpose(x) @ transpose(W)). That and a stack of matrices cost further ops,
 * which only large weights are worth. */
static kr_value *as_layers(kr_builder *b, const kr_node *node, void *argument)
{
    if (!is_weighted_product(node, argument))
        return NULL;
    bool is_on_right = kr_constant_of(node->inputs[1]) != NULL;
    kr_value *weights = node->inputs[is_on_right];
    int64_t each = kr_size(weights, -1) * kr_size(weights, -2);
    bool is_plain = is_on_right && each == kr_static_count(weights->shape);
    if (!is_plain && each < KR_MANY_WEIGHTS)
        return NULL;
    if (is_on_right)
        return kr_multiply_as_layers(b, node);
    kr_value *x = transposed_unless(b, node->inputs[1], node->attrs.matmul.transpose_rhs);
    weights = transposed_unless(b, weights, node->attrs.matmul.transpose_lhs);
    return transposed_unless(b, kr_matmul(b, x, weights), false);
}

static bool is_needed(const kr_compilation *c)
{
    kr_scheme scheme = c->options.quantize.scheme;
    return c->target->quantized && (scheme == KR_SCHEME_DYNAMIC || scheme == KR_SCHEME_INT4) &&
           kr_any_node(c->module->main, is_weighted_product, NULL);
}

static void make_layers(kr_compilation *c)
{
    kr_rewrite(c, as_layers, NULL);
}

const kr_pass kr_pass_make_layers = {
    .name = "make-layers",
    .summary = "makes a layer of each product with constant weights, so that they can be quantized",
    .phase = KR_FRONT,
    .order = KR_ORDER({KR_AFTER, &kr_pass_simplify, "it makes most of them, and better"}),
    .condition = "--quantize is dynamic or int4",
    .applies = is_needed,
    .run = make_layers,
    .is_optional = true,
};
