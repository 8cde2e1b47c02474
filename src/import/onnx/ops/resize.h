/* Resize and Upsample. */
#ifndef KR_IMPORT_ONNX_OPS_RESIZE_H
#define KR_IMPORT_ONNX_OPS_RESIZE_H

#include "ir/sampling.h"
#include "passes/legalize/resize.h"

/* A resize as it is being read. */
typedef struct kr_resize_request {
    kr_value *x;
    int count, axes[KR_MAX_RANK]; /* in the order in which the operands list them */
    kr_resize_attrs attrs;
    kr_resize_operands operands;
} kr_resize_request;

/* ---- Where ONNX Runtime departs from ONNX's reference (resize_quirks.c) ---- */

/* Changes the operands to what ONNX Runtime acts on. Returns false, having changed nothing, if it
 * is known to refuse this form. */
bool kr_follow_onnx_runtime(kr_builder *b, kr_resize_request *r);

#endif
