#ifndef KR_IMPORT_ONNX_SOURCE_H
#define KR_IMPORT_ONNX_SOURCE_H

#include <stddef.h>

/* Where a model is. */
typedef struct kr_onnx_source {
    const char *path;

    /* If given, these are read instead, and the path only names the model and places its external
     * data. They must outlive the context. */
    const void *bytes;
    size_t size;
} kr_onnx_source;

#endif
