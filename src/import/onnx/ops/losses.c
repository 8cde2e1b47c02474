/* Classification losses. */
#include "formulas/activations.h"
#include "formulas/indexing.h"
#include "import/onnx/ops/operands.h"

enum { MEAN, SUM, NONE };

static kr_value *total(kr_builder *b, kr_value *x)
{
    kr_value *sum = kr_reduce(b, KR_OP_REDUCE_SUM, x, kr_axes_between(0, kr_rank(x)));
    return kr_reshape(b, sum, KR_SCALAR);
}

static kr_value *is_counted(kr_builder *b, kr_onnx_node *node, kr_value *labels)
{
    if (!kr_onnx_has(node, "ignore_index"))
        return kr_full(b, KR_BOOL, labels->shape, true);
    int64_t ignored = kr_onnx_required_int(node, "ignore_index");
    return kr_binary(b, KR_OP_NOT_EQUAL, labels, kr_ints(b, labels->dtype, KR_SCALAR, &ignored));
}

static kr_value *zero_unless(kr_builder *b, kr_value *condition, kr_value *x)
{
    return kr_select(b, condition, x, kr_scalar(b, x->dtype, 0));
}

/* x[n, labels[n, ...], ...] */
static kr_value *at_labels(kr_builder *b, kr_value *x, kr_value *labels)
{
    kr_value *scores = kr_merge_axes(b, x, 2, kr_rank(x));
    kr_value *indices = kr_reshape(b, labels, kr_shape_with(scores->shape, 1, 1));
    return kr_reshape(b, kr_gather_elements(b, scores, indices, 1), labels->shape);
}

/* -log_probabilities[label] * weights[label], whose mean is over the weights. */
static kr_value *likelihood_loss(kr_builder *b, kr_onnx_node *node, kr_value *log_probabilities)
{
    kr_value *labels = kr_onnx_input(node, 1), *weights = kr_onnx_optional_input(node, 2);
    kr_dtype dtype = log_probabilities->dtype;
    kr_dim classes = kr_size(log_probabilities, 1);
    kr_require_shape(b, labels, "the labels",
                     kr_shape_without(log_probabilities->shape, KR_AXIS(1)));
    kr_value *counted = is_counted(b, node, labels);
    labels = kr_wrap_axis_indices(b, zero_unless(b, counted, labels), classes);

    kr_value *loss = kr_unary(b, KR_OP_NEG, at_labels(b, log_probabilities, labels));
    if (weights) {
        kr_require_shape(b, weights, "the weights", KR_SHAPE(classes));
        weights = zero_unless(b, counted, kr_gather(b, kr_cast(b, weights, dtype), labels, 0));
        loss = kr_mul(b, loss, weights);
    }
    loss = zero_unless(b, counted, loss);
    int reduction = kr_onnx_choice(node, "reduction", KR_CHOICES("mean", "sum", "none"));
    if (reduction != NONE)
        loss = total(b, loss);
    if (reduction == MEAN)
        loss = kr_div(b, loss, total(b, weights ? weights : kr_cast(b, counted, dtype)));
    return loss;
}

static void import_likelihood_loss(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input_of_rank(b, node, 2);
    kr_value *loss = likelihood_loss(b, node, kr_widen(b, x));
    kr_onnx_set_output(node, 0, kr_cast(b, loss, x->dtype));
}

/* The best class adds exactly 1 to the sum of exponentials. Leaving it to log1p keeps the small
 * loss of a confident prediction, which the core's log_softmax would round to 0. */
static kr_value *log_softmax(kr_builder *b, kr_value *x)
{
    kr_value *best = kr_arg_reduce(b, KR_OP_ARG_MAX, x, 1);
    kr_value *is_other = kr_binary(b, KR_OP_NOT_EQUAL, best, kr_positions(b, KR_I32, x->shape, 1));
    x = kr_sub(b, x, kr_reduce(b, KR_OP_REDUCE_MAX, x, KR_AXIS(1)));
    kr_value *others = zero_unless(b, is_other, kr_unary(b, KR_OP_EXP, x));
    return kr_sub(b, x, kr_log1p(b, kr_reduce(b, KR_OP_REDUCE_SUM, others, KR_AXIS(1))));
}

static void import_cross_entropy(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input_of_rank(b, node, 2);
    kr_value *log_probabilities = log_softmax(b, kr_widen(b, x));
    kr_onnx_set_output(node, 0, kr_cast(b, likelihood_loss(b, node, log_probabilities), x->dtype));
    kr_onnx_set_output(node, 1, kr_cast(b, log_probabilities, x->dtype));
}

const kr_onnx_op kr_onnx_losses_ops[] = {
    {"NegativeLogLikelihoodLoss", import_likelihood_loss},
    {"SoftmaxCrossEntropyLoss", import_cross_entropy},
    {0},
};
