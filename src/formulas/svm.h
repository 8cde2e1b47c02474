/* Support vector machines, in libsvm's form. */
#ifndef KR_FORMULAS_SVM_H
#define KR_FORMULAS_SVM_H

#include "formulas/operands.h"

typedef struct kr_svm_kernel {
    enum { KR_LINEAR_KERNEL, KR_POLYNOMIAL_KERNEL, KR_RADIAL_KERNEL, KR_SIGMOID_KERNEL } kind;
    double gamma, offset, degree;
} kr_svm_kernel;

/* In both, the result [rows, count] pairs each of x[rows, features] with each of
 * vectors[count, features]. The kernel's vectors are constant. */
kr_value *kr_squared_distances(kr_builder *b, kr_value *x, kr_value *vectors);
kr_value *kr_kernel_values(kr_builder *b, kr_svm_kernel kernel, kr_value *x, kr_value *vectors);

/* In the rest, a tensor [rows, pairs] has a column for each pair of classes: (0,1), (0,2), ...,
 * (1,2), ... There are at least two classes. */

/* The sums, before their biases, that favour the first of a pair when positive. The vectors are
 * grouped by class, with counts[i] for class i; the coefficients are [classes - 1, vectors]. */
kr_value *kr_pairwise_decisions(kr_builder *b, kr_value *kernels, kr_value *coefficients,
                                const int64_t *counts, int classes);

/* [rows, classes]: how many of its pairs each class wins. */
kr_value *kr_pairwise_wins(kr_builder *b, kr_value *decisions, int classes);

/* The probabilities [rows, classes] that best agree with the chance of the first class of each
 * pair, by the second method of Wu, Lin and Weng (2004), stopped where libsvm stops it. */
kr_value *kr_couple_probabilities(kr_builder *b, kr_value *chances, int classes);

#endif
