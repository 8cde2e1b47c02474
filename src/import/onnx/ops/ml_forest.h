/* Reading the trees of ai.onnx.ml from their lists of attributes. */
#ifndef KR_IMPORT_ONNX_OPS_ML_FOREST_H
#define KR_IMPORT_ONNX_OPS_ML_FOREST_H

#include "formulas/trees.h"
#include "import/onnx/node.h"

typedef struct kr_ml_ensemble {
    kr_forest forest;
    kr_votes votes;
} kr_ml_ensemble;

/* Of the classifier and the regressor, whose nodes have a tree and a number within it. The lists
 * of votes have names that start with `prefix`. */
kr_ml_ensemble kr_ml_read_numbered_trees(kr_builder *b, kr_onnx_node *node, const char *prefix,
                                         int target_count);

/* Of TreeEnsemble, whose branches and leaves are known by their places in the lists. */
kr_ml_ensemble kr_ml_read_listed_trees(kr_builder *b, kr_onnx_node *node, int target_count);

typedef struct kr_ml_reals {
    int count;
    const double *items;
} kr_ml_reals;

/* The list of floats NAME, or the tensor NAME_as_tensor; empty if there is neither. */
kr_ml_reals kr_ml_read_reals(kr_builder *b, kr_onnx_node *node, const char *name);

#endif
