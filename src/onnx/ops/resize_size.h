/* The size of an axis that Resize scales. `scale` is a float32 scalar. */
#ifndef KR_ONNX_OPS_RESIZE_SIZE_H
#define KR_ONNX_OPS_RESIZE_SIZE_H

#include "ir/build.h"

/* The floor of the float32 product, as in ONNX Runtime; or, `with_epsilon`, of the exact product
 * plus 1e-6, as in Model Optimizer. Gives a notice if the two are known to differ. */
kr_dim kr_scaled_size(kr_builder *b, kr_dim size, kr_value *scale, bool with_epsilon);

/* The float32 product, rounded half up. */
kr_dim kr_rounded_size(kr_builder *b, kr_dim size, kr_value *scale);

#endif
