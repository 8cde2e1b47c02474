/* What the operators with rotary embeddings share. */
#ifndef KR_IMPORT_ONNX_OPS_ROTARY_H
#define KR_IMPORT_ONNX_OPS_ROTARY_H

#include "ir/build.h"

/* The rows of cos_cache or sin_cache at some positions. */
kr_value *kr_onnx_look_up_angles(kr_builder *b, kr_value *cache, kr_value *positions);

#endif
