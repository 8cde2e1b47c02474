#ifndef KR_TARGETS_LITERT_LITERT_H
#define KR_TARGETS_LITERT_LITERT_H

#include "passes/legalize/lowering.h"

extern const kr_target kr_target_litert;
extern const kr_lowering kr_litert_lowerings[];
extern const kr_quantized_support kr_litert_quantized;

bool kr_litert_has_blocks(const kr_coded *weights);
bool kr_litert_takes_hybrid(const kr_node *layer, const kr_coded *weights);

/* Whether the node and a dequantize before it are one QUANTIZE, which must not overflow. */
bool kr_litert_requantizes(const kr_node *quantize);

/* XNNPACK's depthwise kernels take this many taps. Beyond that it runs a matrix product for each
 * channel, some ten times slower, so a larger filter is applied in pieces. */
enum { KR_LITERT_DEPTHWISE_TAPS = 25, KR_LITERT_DEPTHWISE_PIECES = 64 };
extern const char kr_litert_many_taps[];

/* XNNPACK leaves a tensor of this rank to the builtin kernels. */
enum { KR_LITERT_HIDDEN_RANK = 7 };

#endif
