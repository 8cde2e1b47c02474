/* The ONNX reader, as it is seen from outside its folder. Differences between opsets end in it. */
#ifndef KR_IMPORT_ONNX_H
#define KR_IMPORT_ONNX_H

#include "import/reader.h"

/* Reads the file, which `path` names, and makes the replacements. */
kr_model *kr_open_onnx(kr_context *ctx, const char *path, const kr_mapping *file,
                       kr_replacements replacements);

/* Adds the entries of a file for --replace. Fails, with the line or the entry, if it is malformed.
 */
void kr_read_replacements(kr_context *ctx, const char *path, kr_replacements *replacements);

/* An operator that a program's callback imports. */
struct kr_callback;
const struct kr_onnx_op *kr_operator_from(kr_arena *arena, const char *name,
                                          struct kr_callback callback);

/* A line with the oldest and the newest opset, and then one for each operator with its name,
 * whether it converts, and what is refused. Tabs separate the fields. */
const char *kr_list_onnx_operators(kr_arena *arena);

#endif
