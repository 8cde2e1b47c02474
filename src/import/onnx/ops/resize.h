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

/* ---- Sizes (resize_size.c). `scale` is a float32 scalar. ---- */

/* The floor of the float32 product, as in ONNX Runtime; or, `with_epsilon`, of the exact product
 * plus 1e-6, as in Model Optimizer. Gives a notice if the two are known to differ. */
kr_dim kr_scaled_size(kr_builder *b, kr_dim size, kr_value *scale, bool with_epsilon);

/* The float32 product, rounded half up. */
kr_dim kr_rounded_size(kr_builder *b, kr_dim size, kr_value *scale);

/* ---- Where ONNX Runtime departs from ONNX's reference (resize_quirks.c) ---- */

/* Changes the operands to what ONNX Runtime acts on. Returns false, having changed nothing, if it
 * is known to refuse this form. */
bool kr_follow_onnx_runtime(kr_builder *b, kr_resize_request *r);

#endif
