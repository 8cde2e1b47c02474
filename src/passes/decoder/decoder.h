/* A decoder: a language model that takes some tokens and a cache of earlier ones, and gives the
 * logits of the next. It is found from the graph, whatever the architecture and the exporter. */
#ifndef KR_PASSES_DECODER_DECODER_H
#define KR_PASSES_DECODER_DECODER_H

#include "formulas/attention.h"

/* A layer's keys, or its values. */
typedef struct kr_cache {
    int input, output; /* of the module */
    kr_value *fresh;   /* what this call adds: [batch, heads, tokens, width] */
} kr_cache;

typedef struct kr_decoder_layer {
    const kr_node *attention; /* a composite */
    kr_cache keys, values;
    int64_t window; /* how many tokens a query sees, its own among them; 0 for all so far */
} kr_decoder_layer;

typedef enum kr_decoder_input {
    KR_TOKEN_IDS,
    KR_TOKEN_POSITIONS,
    KR_FIRST_POSITION, /* of the new tokens */
    KR_TOTAL_LENGTH,   /* of the old tokens and the new */
    KR_PADDING_MASK,   /* 1 for each of those */
    KR_CACHED,
} kr_decoder_input;

/* It is void once the module is edited, but can be found again. */
typedef struct kr_decoder {
    kr_module *module;
    kr_decoder_input *inputs; /* what each of the module's is */
    int logits;               /* among its outputs: [batch, tokens or 1, vocabulary] */
    int64_t vocabulary;
    kr_range batch, count; /* of sequences, and of new tokens in each, that one call takes */
    int64_t capacity;      /* the most tokens that its cache and its tables have room for */
    bool shares_positions; /* the sequences of a batch cannot each have their own */
    bool reads_length;     /* of the past, for more than masks and the tokens' positions */
    KR_LIST(kr_decoder_layer) layers;
    kr_table positional; /* from a value that only restates the tokens' positions, to how */
} kr_decoder;

/* For a module whose attention is whole. Returns NULL if it is no decoder, or one that is not
 * understood; *why then completes "this is not a decoder that kerf understands: ...". Windows
 * of `context` tokens or more count as none. */
const kr_decoder *kr_find_decoder(kr_module *module, int64_t context, const char **why);

/* The same, but it fails with the reason. */
const kr_decoder *kr_require_decoder(kr_module *module, int64_t context);

/* Fails unless it can take a single token of one sequence, and has room for --context. */
void kr_require_chatting(const kr_decoder *decoder, int64_t context);

/* The module's inputs for the evaluator. The tokens, int32 [batch, count], follow `past` others in
 * each sequence. `previous` has the outputs of the run that ended there; or is NULL, for a cache
 * of zeros. */
const kr_constant **kr_decoder_inputs(kr_arena *arena, const kr_decoder *decoder,
                                      const kr_constant *tokens, int64_t past,
                                      const kr_constant *const *previous);

/* One call of a decoder, for a runtime that keeps the cache in its own way. */
typedef struct kr_decoder_call {
    kr_value *tokens, *positions; /* integers, [batch, count] */
    kr_dim past;                  /* how many tokens came before */

    /* Builds a layer's attention, as [batch, heads, count, width]. It is given only the fresh keys
     * and values, and no mask: a query is to see the tokens up to its own, within the window. */
    kr_value *(*attend)(kr_builder *b, void *argument, int layer, kr_attention fresh);
    void *argument;
} kr_decoder_call;

/* Builds the call, and returns its logits. The builder's module is the decoder's, or an entry that
 * was added to that. */
kr_value *kr_call_decoder(kr_builder *b, const kr_decoder *decoder, const kr_decoder_call *call);

/* The next port of a module that is being built around a call. */
kr_value *kr_named_input(kr_builder *b, const char *name, kr_dtype dtype, kr_shape shape);
void kr_named_output(kr_builder *b, const char *name, kr_value *value);

/* The greatest magnitude that each channel of a layer's cache was seen to have: [heads * width]. */
typedef struct kr_cache_peaks {
    const float *keys, *values;
} kr_cache_peaks;

#endif
