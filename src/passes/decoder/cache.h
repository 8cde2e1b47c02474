/* Telling a cache by its place in the graph. */
#ifndef KR_PASSES_DECODER_CACHE_H
#define KR_PASSES_DECODER_CACHE_H

#include "ir/graph.h"

/* A cache is an output of four axes that is an input with something written into it. Returns that
 * input, or NULL for any other value. If `written` is given, it gets what was written. */
kr_value *kr_past_of(const kr_value *present, kr_value **written);

bool kr_has_cache(const kr_module *module);

/* Sizes as they might be in a call with so long a past. Exporters declare the length of the mask as
 * a symbol of its own, so sizes that are equal in every call may not be known to be. */
kr_dim_values *kr_likely_sizes(kr_arena *arena, const kr_module *module, int64_t past);

enum { KR_LIKELY_PAST = 1009 };

#endif
