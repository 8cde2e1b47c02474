/* The parts of an output that joins different ranges, such as a detector's boxes and scores. One
 * ratio for the whole would hide the loss of the smaller.
 *
 * An element's *band* follows from the magnitude of the tensor in which it was computed, before it
 * was only moved. In a short list of linear results, as of a regression, each channel has its own.
 */
#ifndef KR_PASSES_QUANTIZE_PARTS_H
#define KR_PASSES_QUANTIZE_PARTS_H

#include "eval/tape.h"
#include "passes/quantize/plan.h"
#include "passes/quantize/statistics.h"

enum { KR_BANDS = 32 }; /* each spans a factor of 4 */

typedef struct kr_parts {
    const uint32_t *bands; /* by value id, a bit for each that it holds; NULL if none is known */
    const struct kr_source_bands *sources;
} kr_parts;

kr_parts kr_find_parts(const kr_plan *plan, kr_statistics *const *statistics);

bool kr_has_parts(kr_parts parts, const kr_value *value);

/* The band of each element of an output that has parts. */
const uint8_t *kr_bands_of_output(kr_arena *arena, kr_parts parts, kr_tape tape, int output);

#endif
