#include "import/onnx/ops/ml_scores.h"

#include <math.h>

#include "formulas/activations.h"
#include "import/onnx/held.h"

kr_value *kr_ml_rows(kr_builder *b, kr_onnx_node *node, kr_dtype dtype)
{
    kr_value *x = kr_with_rank(b, kr_onnx_input_of_rank(b, node, 1), 2);
    kr_require_rank(b->dims, x, "the input", 2);
    return kr_cast(b, x, dtype);
}

kr_post_transform kr_ml_post_transform(kr_onnx_node *node)
{
    return kr_onnx_choice(node, "post_transform",
                          KR_CHOICES("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"));
}

/* A softmax in which scores of 0 stay 0. */
static kr_value *softmax_of_nonzero(kr_builder *b, kr_value *x)
{
    kr_value *counts = kr_scalar_binary(b, KR_OP_LESS, 1e-7, kr_unary(b, KR_OP_ABS, x));
    kr_value *y =
        kr_unary(b, KR_OP_EXP, kr_sub(b, x, kr_reduce(b, KR_OP_REDUCE_MAX, x, KR_AXIS(1))));
    y = kr_mul(b, y, kr_cast(b, counts, x->dtype));
    return kr_div(b, y, kr_reduce(b, KR_OP_REDUCE_SUM, y, KR_AXIS(1)));
}

/* sqrt(2) erfinv(2p - 1), by Winitzki's approximation, as in ONNX Runtime. */
static kr_value *probit(kr_builder *b, kr_value *p)
{
    static const double a = 0.147;
    kr_value *x = kr_offset(b, kr_scale(b, p, 2), -1);
    kr_value *below = kr_scalar_binary(b, KR_OP_SUB, 1, x);
    kr_value *log = kr_unary(b, KR_OP_LOG, kr_mul(b, below, kr_offset(b, x, 1)));
    kr_value *half = kr_offset(b, kr_scale(b, log, 0.5), 4 / (KR_TAU * a));
    kr_value *square = kr_mul(b, half, half);
    kr_value *root = kr_unary(b, KR_OP_SQRT, kr_sub(b, square, kr_scale(b, log, 1 / a)));
    kr_value *size = kr_unary(b, KR_OP_SQRT, kr_unary(b, KR_OP_ABS, kr_sub(b, root, half)));
    return kr_mul(b, size, kr_scale(b, kr_unary(b, KR_OP_SIGN, x), sqrt(2)));
}

kr_value *kr_ml_transform(kr_builder *b, kr_post_transform transform, kr_value *scores)
{
    if (transform != KR_POST_PROBIT && kr_size(scores, 1) == 1)
        return scores;
    switch (transform) {
    case KR_POST_SOFTMAX: return kr_softmax(b, KR_OP_SOFTMAX, scores, 1);
    case KR_POST_LOGISTIC: return kr_unary(b, KR_OP_SIGMOID, scores);
    case KR_POST_SOFTMAX_ZERO: return softmax_of_nonzero(b, scores);
    case KR_POST_PROBIT: return probit(b, scores);
    default: return scores;
    }
}

kr_value *kr_ml_two_scores(kr_builder *b, kr_post_transform transform, kr_value *score,
                           double total)
{
    if (transform == KR_POST_PROBIT)
        kr_fail(b->ctx, KR_UNSUPPORTED, "PROBIT has no meaning for two classes that share a score");
    bool is_logistic = transform == KR_POST_LOGISTIC;
    kr_value *first = kr_scalar_binary(b, KR_OP_SUB, is_logistic ? 0 : total, score);
    kr_value *both = kr_concat(b, KR_VALUES(first, score), 1);
    return is_logistic ? kr_unary(b, KR_OP_SIGMOID, both) : both;
}

kr_ml_labels kr_ml_read_labels(kr_builder *b, kr_onnx_node *node, const char *integers)
{
    int strings = kr_onnx_string_list(node, "classlabels_strings").count;
    kr_value *numbers = kr_onnx_int_vector(b, node, integers);
    KR_REQUIRE(b, strings || numbers, "it has no class labels");
    return strings ? (kr_ml_labels){strings} : (kr_ml_labels){(int)kr_size(numbers, 0), numbers};
}

void kr_ml_set_labels(kr_builder *b, kr_onnx_node *node, kr_ml_labels labels, kr_value *classes)
{
    classes = kr_squeeze(b, kr_cast(b, classes, KR_I32), KR_AXIS(1));
    if (labels.numbers)
        kr_onnx_set_output(node, 0, kr_gather(b, labels.numbers, classes, 0));
    else
        kr_onnx_set_held_output(node, 0, kr_cast(b, classes, KR_I64), KR_PROTO_STRING);
}
