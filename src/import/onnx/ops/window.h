/* The attributes that convolutions and pools share. */
#ifndef KR_IMPORT_ONNX_OPS_WINDOW_H
#define KR_IMPORT_ONNX_OPS_WINDOW_H

#include "import/onnx/ops/operands.h"

typedef enum kr_auto_pad { KR_EXPLICIT_PADS, KR_SAME_UPPER, KR_SAME_LOWER, KR_VALID } kr_auto_pad;

kr_auto_pad kr_onnx_auto_pad(kr_onnx_node *node);

/* A list with `count` entries from 0 to KR_MAX_SIZE. If it is absent, `to` is left as it is. */
void kr_onnx_spatial_list(kr_builder *b, kr_onnx_node *node, const char *name, int count,
                          int64_t *to);

/* The strides, dilations and `pads` of a window with `count` spatial axes. Its size is left at 1.
 */
kr_window kr_onnx_window_steps(kr_builder *b, kr_onnx_node *node, int count);

/* The window over x as written: padding is that of `pads`. Its size is the filter's, or without one
 * that of kernel_shape. */
kr_window kr_onnx_written_window(kr_builder *b, kr_onnx_node *node, const kr_value *x,
                                 const kr_value *filter);

/* The same with auto_pad worked out, for a window that slides. This may crop x. */
kr_window kr_onnx_window(kr_builder *b, kr_onnx_node *node, kr_value **x, const kr_value *filter);

/* Splits padding between the two ends. An odd element goes last only under SAME_UPPER. */
void kr_share_padding(kr_dims *dims, kr_window *window, int spatial, kr_dim total,
                      kr_auto_pad mode);

#endif
