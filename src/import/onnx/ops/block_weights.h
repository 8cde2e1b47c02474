/* Reading numbers that are packed into bytes, from the low bits up. */
#ifndef KR_IMPORT_ONNX_OPS_BLOCK_WEIGHTS_H
#define KR_IMPORT_ONNX_OPS_BLOCK_WEIGHTS_H

#include "import/onnx/node.h"

/* The attribute that says how many bits each has: 2, 4 or 8. */
int kr_onnx_field_bits(kr_builder *b, kr_onnx_node *node, const char *name);

/* The fields along the last axis of a constant input, less the middle one, as int8. `name` is for
 * the refusal. */
kr_value *kr_onnx_unpacked_input(kr_builder *b, kr_onnx_node *node, int index, const char *name,
                                 kr_shape shape, int bits);

#endif
