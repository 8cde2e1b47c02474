/* What the passes for models that come quantized ask about their constants (imported_weights.c). */
#ifndef KR_PASSES_QUANTIZE_IMPORTED_H
#define KR_PASSES_QUANTIZE_IMPORTED_H

#include "passes/quantize/weights.h"

/* The scales of blocks are stored as float16. */
#define KR_LEAST_HALF 0x1p-24
#define KR_LEAST_NORMAL_HALF 0x1p-14

double kr_least_of(kr_context *ctx, const kr_constant *c);
bool kr_is_all(kr_context *ctx, const kr_constant *c, double number); /* which is not negative */

/* The zero point of symmetric codes in this range. */
static inline int64_t kr_middle_code(kr_range range)
{
    return (range.low + range.high + 1) / 2;
}

/* The range with that moved to 0. */
static inline kr_range kr_centred_range(kr_range range)
{
    return (kr_range){range.low - kr_middle_code(range), range.high - kr_middle_code(range)};
}

bool kr_has_least_code(kr_context *ctx, const kr_coded *coded); /* of its range */

static inline bool kr_decodes_blocks(const kr_target *target)
{
    return target->quantized && target->quantized->decodes_blocks;
}

/* Whether there is one scale and zero for all of a layer's weights, or one for each output. */
bool kr_scales_follow_outputs(const kr_node *layer, const kr_coded *weights);

/* That of a coded constant with one positive scale and one zero; any other value has none. */
kr_encoding kr_constant_encoding(kr_arena *arena, const kr_value *value);

/* For a layer whose data has an encoding: fills in the readings of its weights and bias, or else
 * returns why no integer kernel can take them. */
const char *kr_read_integer_weights(kr_plan *plan, kr_step *layer);

/* Likewise for a hybrid kernel. */
const char *kr_read_hybrid_weights(kr_plan *plan, kr_step *layer);

/* int8, unless more of the weights are such as only the uint8 kernels take. */
kr_dtype kr_choose_byte_dtype(kr_compilation *c);

/* --io-type (interface.c). `wanted` has, by value, the encoding to which the model rounds it. */
void kr_expose_own_codes(kr_compilation *c, const kr_encoding *wanted);

#endif
