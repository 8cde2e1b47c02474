#ifndef KR_IMPORT_ONNX_REPLACE_LITERAL_H
#define KR_IMPORT_ONNX_REPLACE_LITERAL_H

#include <jansson.h>

#include "import/onnx/replace/replacement.h"

/* Copies a JSON value into the context. `r` and `key` name it in a refusal. */
kr_literal kr_read_literal(kr_context *ctx, const kr_replacement *r, const char *key,
                           const json_t *json);

#endif
