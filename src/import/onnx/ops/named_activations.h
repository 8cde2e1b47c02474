/* Activations that a node names in an attribute, as recurrent and fused operators do. */
#ifndef KR_IMPORT_ONNX_OPS_NAMED_ACTIVATIONS_H
#define KR_IMPORT_ONNX_OPS_NAMED_ACTIVATIONS_H

#include "import/onnx/node.h"

typedef struct kr_activation {
    int kind;
    double alpha, beta;
} kr_activation;

/* Takes the parameters that the function has from the fronts of the lists, which may be one list.
 * An empty list gives the default. */
kr_activation kr_activation_named(kr_builder *b, const char *name, kr_onnx_floats *alphas,
                                  kr_onnx_floats *betas);

kr_cell_function kr_describe_activation(kr_activation f);

kr_value *kr_activate(kr_builder *b, kr_activation f, kr_value *x);

#endif
