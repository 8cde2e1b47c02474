/* Tensors of element types that the core lacks. Each is held as a tensor of another dtype: floats
 * of 8 bits or fewer as float32, integers of 2 or 4 bits in 8, and a classifier's string labels as
 * their int64 places in its list. Such a tensor passes through the operators that only rearrange
 * their first input, and the others refuse it unless they ask for it here. */
#ifndef KR_IMPORT_ONNX_HELD_H
#define KR_IMPORT_ONNX_HELD_H

#include "import/onnx/structure.h"

/* As kr_onnx_optional_input, but narrow numbers are taken too. */
kr_value *kr_onnx_numbers_input(kr_onnx_node *node, int index);

/* ONNX's number for the type of an input that is held; else 0. */
int kr_onnx_held_type(kr_onnx_node *node, int index);

/* With a held type of 0, this is kr_onnx_set_output. */
void kr_onnx_set_held_output(kr_onnx_node *node, int index, kr_value *value, int held_type);

/* The attribute as a held type, if it names a narrow number; else 0. */
int kr_onnx_narrow_type(kr_onnx_node *node, const char *name);

#endif
