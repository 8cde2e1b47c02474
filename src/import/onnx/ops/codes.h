/* The scales and zero points of quantized operators. */
#ifndef KR_IMPORT_ONNX_OPS_CODES_H
#define KR_IMPORT_ONNX_OPS_CODES_H

#include "import/onnx/ops/operands.h"

/* The scale, of any type, and the zero point are each one number, a vector along the axis, or a
 * tensor. A NULL one is 1 and 0 respectively. */
kr_value *kr_onnx_dequantize(kr_builder *b, kr_value *codes, kr_value *scale, kr_value *zero,
                             int64_t axis);

/* The reals for which input `first` stands, by the scale and zero point that follow it. */
kr_value *kr_onnx_real_input(kr_builder *b, kr_onnx_node *node, int first, int64_t axis);

/* Quantizes the result by input `scale` and the zero point that follows it. Without one, the codes
 * are of the type of input 0. */
void kr_onnx_set_coded_output(kr_builder *b, kr_onnx_node *node, kr_value *y, int scale);

/* Adds input `bias`, if any, to a float32 product, and gives it the type of the scale in input 2.
 */
void kr_onnx_set_biased_output(kr_builder *b, kr_onnx_node *node, kr_value *y, int bias);

/* As kr_onnx_dequantize, with a scale and a zero point for each block of elements along an axis. */
kr_value *kr_onnx_dequantize_blocks(kr_builder *b, kr_value *codes, kr_value *scale, kr_value *zero,
                                    int axis, int64_t block);

/* For a source that rounds a layer's input too: lets a target multiply these weights as integers.
 */
kr_value *kr_onnx_allow_hybrid(kr_builder *b, kr_value *weights);

typedef struct kr_onnx_coded {
    kr_value *codes, *scale, *zero;
} kr_onnx_coded;

/* In uint8, over the range of x and 0. */
kr_onnx_coded kr_onnx_quantize_dynamically(kr_builder *b, kr_value *x);

#endif
