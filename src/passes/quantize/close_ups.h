/* Smoother pictures than the samples.
 *
 * In texture, rounding errors cancel. In a sky or a wall they add up, and swamp what detail there
 * is. So a layer that is harmless on sharp photographs may cost 6 dB on smooth ones, and harm is
 * also measured on enlarged corners of the samples. */
#ifndef KR_PASSES_QUANTIZE_CLOSE_UPS_H
#define KR_PASSES_QUANTIZE_CLOSE_UPS_H

#include "ir/constant.h"

/* The inputs of a run, with each picture among them replaced by a close-up of the same size. */
const kr_constant *const *kr_close_ups(kr_arena *arena, const kr_constant *const *inputs,
                                       int count);

#endif
