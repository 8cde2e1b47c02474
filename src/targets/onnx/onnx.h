/* The ONNX target. Its names begin with kr_ox, since kr_onnx is the importer's. */
#ifndef KR_TARGETS_ONNX_ONNX_H
#define KR_TARGETS_ONNX_ONNX_H

#include "passes/legalize/lowering.h"

extern const kr_target kr_target_onnx;
extern const kr_op_support kr_ox_composites[KR_COMPOSITE_COUNT];
extern const kr_lowering kr_ox_lowerings[];
extern const kr_quantized_support kr_ox_quantized;

#endif
