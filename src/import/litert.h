/* The reader of .tflite files, as it is seen from outside its folder. */
#ifndef KR_IMPORT_LITERT_H
#define KR_IMPORT_LITERT_H

#include "import/reader.h"

bool kr_is_litert(const kr_mapping *file);

/* Reads the file, which `path` names. `signature` may be NULL, unless the file has several. */
kr_model *kr_open_litert(kr_context *ctx, const char *path, const kr_mapping *file,
                         const kr_import_options *options);

#endif
