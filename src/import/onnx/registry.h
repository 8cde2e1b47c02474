/* Every operator that the importer knows, gathered from the families in onnx/ops/. */
#ifndef KR_IMPORT_ONNX_REGISTRY_H
#define KR_IMPORT_ONNX_REGISTRY_H

#include "import/onnx/node.h"

typedef KR_LIST(const kr_onnx_op *) kr_onnx_op_list;

/* Sorted by name; those that are refused are among them. */
kr_onnx_op_list kr_onnx_operators(kr_arena *arena);

/* The same as a map from names, in which a program's own come before kerf's. */
kr_table kr_onnx_operator_map(kr_arena *arena, const kr_import_options *options);

#endif
