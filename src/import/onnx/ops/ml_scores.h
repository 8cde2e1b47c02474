/* What the classifiers and regressors of ai.onnx.ml share. Their specification leaves much open,
 * above all for two classes, and kerf does what ONNX Runtime 1.32 does. */
#ifndef KR_IMPORT_ONNX_OPS_ML_SCORES_H
#define KR_IMPORT_ONNX_OPS_ML_SCORES_H

#include "import/onnx/ops/operands.h"

/* Input 0 as [rows, features]; a vector is one row. */
kr_value *kr_ml_rows(kr_builder *b, kr_onnx_node *node, kr_dtype dtype);

/* The numbers are those of TreeEnsemble's attribute. */
typedef enum kr_post_transform {
    KR_POST_NONE,
    KR_POST_SOFTMAX,
    KR_POST_LOGISTIC,
    KR_POST_SOFTMAX_ZERO,
    KR_POST_PROBIT,
} kr_post_transform;

kr_post_transform kr_ml_post_transform(kr_onnx_node *node);

/* Of scores[rows, columns]. A single column gets no transform but the probit. */
kr_value *kr_ml_transform(kr_builder *b, kr_post_transform transform, kr_value *scores);

/* The scores of two classes, from that of the second. Unless the transform is logistic, the first
 * is `total` less the second. */
kr_value *kr_ml_two_scores(kr_builder *b, kr_post_transform transform, kr_value *score,
                           double total);

typedef struct kr_ml_labels {
    int count;
    kr_value *numbers; /* NULL if they are strings */
} kr_ml_labels;

/* From classlabels_strings, or else from the attribute of this name. There is at least one. */
kr_ml_labels kr_ml_read_labels(kr_builder *b, kr_onnx_node *node, const char *integers);

/* Sets output 0 to the labels of classes[rows, 1], which holds integers or booleans. */
void kr_ml_set_labels(kr_builder *b, kr_onnx_node *node, kr_ml_labels labels, kr_value *classes);

#endif
