/* What the two forms of NonMaxSuppression share. */
#ifndef KR_IMPORT_ONNX_OPS_SUPPRESSION_H
#define KR_IMPORT_ONNX_OPS_SUPPRESSION_H

#include "import/onnx/ops/operands.h"

/* max_output_boxes_per_class, which may be NULL, but no more than `places`. */
kr_dim kr_most_per_class(kr_builder *b, kr_value *limit, kr_dim places);

/* The form of --nms fixed. Corners are [image * box, 4], and scores [image, class, box]. */
kr_value *kr_fixed_nms(kr_builder *b, kr_onnx_node *node, kr_value *corners, kr_value *scores);

#endif
