/* Kinds of input and attribute that several operator families share. */
#ifndef KR_IMPORT_ONNX_OPS_OPERANDS_H
#define KR_IMPORT_ONNX_OPS_OPERANDS_H

#include "formulas/composite.h"
#include "import/onnx/node.h"

/* Input 0, which must have at least this rank. */
kr_value *kr_onnx_input_of_rank(kr_builder *b, kr_onnx_node *node, int least);

/* An attribute that counts something: from 1 to KR_MAX_SIZE. */
int64_t kr_onnx_count(kr_builder *b, kr_onnx_node *node, const char *name);
int64_t kr_onnx_count_or_one(kr_builder *b, kr_onnx_node *node, const char *name);

/* A list attribute as a float32 or int64 constant; NULL if it is absent or empty. */
kr_value *kr_onnx_float_vector(kr_builder *b, kr_onnx_node *node, const char *name);
kr_value *kr_onnx_int_vector(kr_builder *b, kr_onnx_node *node, const char *name);

/* The first `count` inputs, of which the first `required` must be there. */
kr_roles kr_onnx_roles(kr_onnx_node *node, int required, int count);

/* Builds a composite, and makes its results the node's outputs. */
void kr_onnx_composite(kr_builder *b, kr_onnx_node *node, kr_composite_attrs attrs,
                       kr_roles inputs);

/* An activation that an attribute names. It takes the parameters that it has from the fronts of the
 * lists, which may be one list. An empty list gives the default. */
kr_cell_function kr_onnx_activation(kr_builder *b, const char *name, kr_onnx_floats *alphas,
                                    kr_onnx_floats *betas);

/* The list `axes`: an attribute before opset `since`, and input `index` from then on. It is empty
 * if absent. Constant entries are checked; none is negative. */
kr_shape kr_onnx_axis_list(kr_builder *b, kr_onnx_node *node, int since, int index, int rank);

/* The axis of a running total, from input 1. If it is chosen at run time, *x is reshaped around it.
 */
int kr_onnx_running_axis(kr_builder *b, kr_onnx_node *node, kr_value **x);

#endif
