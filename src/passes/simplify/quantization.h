/* What the rules for quantized graphs share with the planners. */
#ifndef KR_PASSES_SIMPLIFY_QUANTIZATION_H
#define KR_PASSES_SIMPLIFY_QUANTIZATION_H

#include "ir/encoding.h"

/* Whether the op only chooses among the elements of its operands, by place or by order, so that it
 * does the same to codes as to the reals that they stand for. */
bool kr_picks_elements(const kr_node *node);

/* dequantize(pick(quantize(x))) = pick(dequantize(quantize(x))); NULL for any other node. */
kr_value *kr_hoist_dequantize(kr_builder *b, const kr_node *node);

/* dequantize(quantize(x)) with codes of another dtype of the same size; NULL for any other node. */
kr_value *kr_retype_pair(kr_builder *b, const kr_node *dequantize, kr_dtype dtype);

/* Whether it has blocks, or codes of 4 bits. */
bool kr_is_packed_table(const kr_coded *table);

/* For a gather from a table with integer codes of 8 or 16 bits: gathers the codes, and dequantizes
 * only those. NULL for any other. It builds only gathers, casts, reshapes, arithmetic of at most
 * one more axis than the result, and dequantize nodes that have an encoding. */
kr_value *kr_gather_codes(kr_builder *b, const kr_node *gather);

#endif
