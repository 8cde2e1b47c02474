/* The scales of a cache that is kept in 8 bits. */
#ifndef KR_PASSES_DECODER_BYTE_CACHE_H
#define KR_PASSES_DECODER_BYTE_CACHE_H

#include "passes/decoder/decoder.h"

typedef struct kr_cache_steps {
    const double *keys; /* [heads * width]; a query's channels take them over */
    double values;
} kr_cache_steps;

kr_cache_steps kr_choose_cache_steps(kr_builder *b, const kr_decoder_layer *layer,
                                     kr_cache_peaks peaks);

#endif
