/* The standard operators that fused ones are made of. */
#ifndef KR_IMPORT_ONNX_OPS_LAYERS_H
#define KR_IMPORT_ONNX_OPS_LAYERS_H

#include "import/onnx/node.h"

/* What the node would give if it were a Conv, or a Gemm. */
kr_value *kr_onnx_conv(kr_builder *b, kr_onnx_node *node);
kr_value *kr_onnx_gemm(kr_builder *b, kr_onnx_node *node);

/* Likewise, or as an AveragePool, for operands other than its inputs. The last may be NULL. */
kr_value *kr_onnx_convolve(kr_builder *b, kr_onnx_node *node, kr_value *x, kr_value *filter,
                           kr_value *bias);
kr_value *kr_onnx_multiply_add(kr_builder *b, kr_onnx_node *node, kr_value *lhs, kr_value *rhs,
                               kr_value *c);
kr_value *kr_onnx_average_pool(kr_builder *b, kr_onnx_node *node, kr_value *x);

/* softmax, log_softmax, or for Hardmax arg_max. Before opset 13, later axes join the given one. */
kr_value *kr_onnx_softmax(kr_builder *b, kr_op op, kr_value *x, int axis, int64_t opset);

#endif
