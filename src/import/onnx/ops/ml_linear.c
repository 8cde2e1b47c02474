/* The linear models and support vector machines of ai.onnx.ml. */
#include "formulas/svm.h"
#include "import/onnx/ops/ml_scores.h"

/* A list attribute, as a matrix with this many rows. */
static kr_value *matrix_of(kr_builder *b, kr_onnx_node *node, const char *name, int64_t rows)
{
    kr_value *list = kr_onnx_float_vector(b, node, name);
    KR_REQUIRE(b, list && rows > 0 && kr_size(list, 0) % rows == 0,
               "%s must fill a matrix of %lld rows", name, (long long)rows);
    return kr_reshape(b, list, KR_SHAPE(rows, kr_size(list, 0) / rows));
}

/* The first `count` of a list attribute. */
static kr_value *leading(kr_builder *b, kr_onnx_node *node, const char *name, int64_t count)
{
    kr_value *list = kr_onnx_float_vector(b, node, name);
    KR_REQUIRE(b, list && kr_size(list, 0) >= count, "%s must have %lld entries", name,
               (long long)count);
    return kr_slice_axis(b, list, 0, 0, count, 1);
}

static kr_value *linear_scores(kr_builder *b, kr_onnx_node *node, int64_t count, kr_value *biases)
{
    kr_value *x = kr_ml_rows(b, node, KR_F32);
    return kr_dense(b, x, matrix_of(b, node, "coefficients", count), biases);
}

static void import_linear_regressor(kr_builder *b, kr_onnx_node *node)
{
    int64_t targets = kr_onnx_count_or_one(b, node, "targets");
    kr_value *biases = kr_onnx_float_vector(b, node, "intercepts");
    kr_value *y = linear_scores(b, node, targets, biases);
    kr_onnx_set_output(node, 0, kr_ml_transform(b, kr_ml_post_transform(node), y));
}

static void import_linear_classifier(kr_builder *b, kr_onnx_node *node)
{
    kr_ml_labels labels = kr_ml_read_labels(b, node, "classlabels_ints");
    kr_post_transform transform = kr_ml_post_transform(node);
    kr_value *biases = kr_onnx_float_vector(b, node, "intercepts");
    kr_onnx_has(node, "multi_class"); /* only how it was trained */
    int64_t count = biases ? kr_size(biases, 0) : labels.count;
    KR_REQUIRE(b, labels.count == kr_max64(count, 2), "it needs a label for each class");
    kr_value *y = linear_scores(b, node, count, biases);
    if (count == 1) {
        kr_ml_set_labels(b, node, labels, kr_scalar_binary(b, KR_OP_LESS, 0, y));
        kr_onnx_set_output(node, 1, kr_ml_two_scores(b, transform, y, 1));
        return;
    }
    kr_ml_set_labels(b, node, labels, kr_arg_reduce(b, KR_OP_ARG_MAX, y, 1));
    kr_onnx_set_output(node, 1, kr_ml_transform(b, transform, y));
}

/* ---- Support vector machines. Without vectors, one is a linear model with a single bias. ---- */

static kr_svm_kernel read_kernel(kr_builder *b, kr_onnx_node *node)
{
    kr_svm_kernel kernel = {
        kr_onnx_choice(node, "kernel_type", KR_CHOICES("LINEAR", "POLY", "RBF", "SIGMOID"))};
    kr_onnx_floats given = kr_onnx_float_list(node, "kernel_params");
    KR_REQUIRE(b, given.count == 0 || given.count == 3, "kernel_params must have 3 entries");
    return given.count
               ? (kr_svm_kernel){kernel.kind, given.items[0], given.items[1], given.items[2]}
               : kernel;
}

static kr_value *kernel_values(kr_builder *b, kr_onnx_node *node, int64_t vectors)
{
    kr_svm_kernel kernel = read_kernel(b, node);
    kr_onnx_has(node, "support_vectors");
    kr_value *x = kr_ml_rows(b, node, KR_F32);
    return vectors ? kr_kernel_values(b, kernel, x, matrix_of(b, node, "support_vectors", vectors))
                   : x;
}

/* ONNX Runtime applies no post_transform here. */
static void import_svm_regressor(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kernel_values(b, node, kr_onnx_int(node, "n_supports", 0));
    kr_value *weights = matrix_of(b, node, "coefficients", 1);
    kr_value *y = kr_dense(b, x, weights, leading(b, node, "rho", 1));
    kr_ml_post_transform(node);
    if (kr_onnx_int(node, "one_class", 0)) {
        kr_value *inside = kr_cast(b, kr_scalar_binary(b, KR_OP_LESS, 0, y), KR_F32);
        y = kr_offset(b, kr_scale(b, inside, 2), -1);
    }
    kr_onnx_set_output(node, 0, y);
}

static int64_t count_vectors(kr_builder *b, kr_onnx_ints counts)
{
    int64_t total = 0;
    for (int i = 0; i < counts.count; i++) {
        KR_REQUIRE(b, counts.items[i] >= 0 && counts.items[i] <= KR_MAX_SIZE,
                   "vectors_per_class must not be negative, and must fit in 32 bits");
        total += counts.items[i];
    }
    return total;
}

/* Of two classes, the second also wins if the better score is above 0; or at least 0.5, if no
 * coefficient is negative. */
static void classify_without_vectors(kr_builder *b, kr_onnx_node *node, kr_ml_labels labels,
                                     kr_value *x)
{
    kr_value *weights = matrix_of(b, node, "coefficients", labels.count);
    kr_value *y = kr_dense(b, x, weights, NULL);
    y = kr_add(b, y, leading(b, node, "rho", 1));
    kr_value *classes = kr_arg_reduce(b, KR_OP_ARG_MAX, y, 1);
    if (labels.count == 2 && !kr_onnx_float_list(node, "prob_a").count) {
        kr_onnx_floats all = kr_onnx_float_list(node, "coefficients");
        bool any_negative = false;
        for (int i = 0; i < all.count; i++)
            any_negative |= all.items[i] < 0;
        kr_value *best = kr_reduce(b, KR_OP_REDUCE_MAX, y, KR_AXIS(1));
        kr_value *second = any_negative ? kr_scalar_binary(b, KR_OP_LESS, 0, best)
                                        : kr_scalar_binary(b, KR_OP_LESS_EQUAL, 0.5, best);
        classes = kr_binary(b, KR_OP_MAX, classes, kr_cast(b, second, KR_I32));
    }
    kr_ml_set_labels(b, node, labels, classes);
    kr_onnx_set_output(node, 1, kr_ml_transform(b, kr_ml_post_transform(node), y));
}

/* The scores are probabilities if the model was calibrated, and else one for each pair of classes.
 */
static kr_value *svm_scores(kr_builder *b, kr_onnx_node *node, kr_value *decisions, int classes)
{
    kr_post_transform transform = kr_ml_post_transform(node);
    if (kr_onnx_float_list(node, "prob_a").count) {
        kr_dim pairs = kr_size(decisions, 1);
        kr_value *y = kr_mul(b, decisions, leading(b, node, "prob_a", pairs));
        y = kr_unary(b, KR_OP_NEG, kr_add(b, y, leading(b, node, "prob_b", pairs)));
        decisions = kr_couple_probabilities(b, kr_unary(b, KR_OP_SIGMOID, y), classes);
    } else if (classes == 2) {
        return kr_ml_two_scores(b, transform, decisions, transform != KR_POST_NONE);
    }
    return kr_ml_transform(b, transform, decisions);
}

static void import_svm_classifier(kr_builder *b, kr_onnx_node *node)
{
    kr_ml_labels labels = kr_ml_read_labels(b, node, "classlabels_ints");
    kr_onnx_ints counts = kr_onnx_int_list(node, "vectors_per_class");
    int64_t vectors = count_vectors(b, counts), classes = labels.count;
    kr_value *x = kernel_values(b, node, vectors);
    kr_onnx_has(node, "prob_a");
    kr_onnx_has(node, "prob_b");
    if (!vectors) {
        classify_without_vectors(b, node, labels, x);
        return;
    }
    KR_REQUIRE(b, classes >= 2 && counts.count == classes,
               "vectors_per_class must have an entry for each of two or more classes");
    kr_value *biases = leading(b, node, "rho", classes * (classes - 1) / 2);
    kr_value *weights = matrix_of(b, node, "coefficients", classes - 1);
    kr_same_size(b->dims, kr_size(weights, 1), "a row of coefficients", vectors, "the vectors");
    kr_value *y =
        kr_add(b, kr_pairwise_decisions(b, x, weights, counts.items, labels.count), biases);
    kr_value *wins = kr_pairwise_wins(b, y, labels.count);
    kr_ml_set_labels(b, node, labels, kr_arg_reduce(b, KR_OP_ARG_MAX, wins, 1));
    kr_onnx_set_output(node, 1, svm_scores(b, node, y, labels.count));
}

#define PROBIT_LIMITS "PROBIT for two classes that share a score"

const kr_onnx_op kr_onnx_ml_linear_ops[] = {
    {"ai.onnx.ml.LinearClassifier", import_linear_classifier, .limits = PROBIT_LIMITS},
    {"ai.onnx.ml.LinearRegressor", import_linear_regressor},
    {"ai.onnx.ml.SVMClassifier", import_svm_classifier, .limits = PROBIT_LIMITS},
    {"ai.onnx.ml.SVMRegressor", import_svm_regressor},
    {0},
};
