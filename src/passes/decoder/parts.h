/* What finding a decoder and calling one share. */
#ifndef KR_PASSES_DECODER_PARTS_H
#define KR_PASSES_DECODER_PARTS_H

#include "ir/copy.h"
#include "passes/decoder/decoder.h"

/* A value that is the tokens' positions plus a constant. */
typedef struct kr_positional {
    int64_t offset;
} kr_positional;

static inline kr_value *kr_past_cache(const kr_decoder *decoder, const kr_cache *cache)
{
    return decoder->module->main->parameters.items[cache->input];
}

static inline kr_value *kr_present_cache(const kr_decoder *decoder, const kr_cache *cache)
{
    return decoder->module->main->result->inputs[cache->output];
}

/* ---- call.c ---- */

/* A copier for the decoder's nodes, which has a value for each input. A cache's is all zeros. */
kr_copier kr_decoder_copier(kr_arena *arena, kr_builder *b, const kr_decoder *decoder,
                            const kr_decoder_call *call);

/* The nodes that compute some values, in order, from inputs and values that have copies. With
 * `as_called`, an attention needs no cache or mask, and a positional value needs nothing. */
kr_nodes kr_nodes_for(kr_copier *copier, const kr_decoder *decoder, kr_values wanted,
                      bool as_called);

/* ---- probe.c. Each runs a small part of the decoder, and fails if that is not understood. ---- */

_Noreturn void kr_reject_decoder(const kr_decoder *decoder, const char *why);

/* Whether the cache's `fresh` lands just after the past, which stays as it was. */
bool kr_appends(const kr_decoder *decoder, const kr_cache *cache);

/* Fills in the layers' windows, and which of the candidates are positional. */
void kr_probe_positions(kr_decoder *decoder, int64_t context, kr_values candidates);

#endif
