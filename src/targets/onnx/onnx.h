/* The ONNX target. */
#ifndef KR_TARGETS_ONNX_ONNX_H
#define KR_TARGETS_ONNX_ONNX_H

#include "passes/fuse_composites.h"
#include "passes/legalize/lowering.h"
#include "targets/common/graph.h"

enum { KR_ONNX_GELU_OPSET = 20 };

extern const kr_target kr_target_onnx;
extern const kr_pass kr_pass_adapt_to_onnx;
extern const kr_rule kr_onnx_workarounds[], kr_onnx_sum_rules[], kr_onnx_empty_rules[],
    kr_onnx_sigmoid_rules[];
extern const kr_op_support kr_onnx_composites_support[KR_COMPOSITE_COUNT];
extern const kr_lowering kr_onnx_lowerings[], kr_onnx_bitcast_lowerings[];
extern const kr_quantized_support kr_onnx_quantized_support;

kr_out_model *kr_onnx_translate(const kr_target *target, kr_module *module, const char *path);
int64_t kr_onnx_serialize(kr_out_model *model, const char *path);

int kr_onnx_type_code(kr_dtype dtype);

/* Whether a resize can be written with scales; else it is given its sizes. */
bool kr_onnx_can_take_scales(kr_dims *dims, const kr_node *node);

#endif
