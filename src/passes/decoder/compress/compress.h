/* Quantizing a decoder's weights.
 *
 * The model runs on some text (corpus.c), while the data of its layers is watched (watching.c).
 * Channels are then rescaled (scaling.c) and, for 4 bits, rotated (rotation.c), which changes no
 * result but evens out what is rounded. Last, the weights are rounded (blocks.c), the layers are
 * built anew (layers.c), and the loss is measured. */
#ifndef KR_PASSES_DECODER_COMPRESS_COMPRESS_H
#define KR_PASSES_DECODER_COMPRESS_COMPRESS_H

#include "eval/program.h"
#include "passes/decoder/decoder.h"
#include "passes/pass.h"

/* A dense layer with float32 weights. */
typedef struct kr_projection {
    kr_node *layer;
    kr_nodes lookups;   /* gathers of its rows */
    int64_t first, end; /* the rows that are to have 4 bits; the others get 8 */
    float *means;       /* of its columns */
} kr_projection;

/* Sums of products of a site's channels, over the tokens. */
typedef struct kr_products {
    int64_t count;
    double *squares;

    /* A row of `segment` for each channel, with those of its own segment up to itself. They are on
     * the heap, and only for 4 bits. */
    int64_t segment;
    float *pairs;
} kr_products;

/* The layers that read one tensor. They share its scaling and its rotation. */
typedef struct kr_site {
    kr_value *data;
    int64_t width;
    KR_LIST(kr_projection) projections;
    int64_t block;         /* the weights that share a scale in 4 bits; 0 if all have 8 */
    bool is_rotated;       /* only if it has blocks */
    double *weight_powers; /* the sum of the squares in each column */
    kr_products products;
    const float *factors; /* by which the data is divided, and the weights multiplied; or NULL */
    bool is_scaled;       /* `data` has been divided already */
} kr_site;

typedef struct kr_compression {
    kr_compilation *c;
    kr_arena *arena; /* for what the module does not keep */
    const kr_decoder *decoder;
    KR_LIST(kr_site *) sites;
    kr_projection *head; /* that gives the logits; or NULL */
    kr_nodes lookups;    /* of rows, by token */
} kr_compression;

static inline bool kr_wants_nibbles(const kr_compression *z)
{
    return z->c->options.quantize.scheme == KR_SCHEME_INT4;
}

/* ---- sites.c ---- */

/* Makes a float32 dense layer of each product with a constant, and ties equal tables. */
void kr_unify_layers(kr_compilation *c);

void kr_find_sites(kr_compression *z);

/* ---- precision.c ---- */

/* Chooses each site's block, the rows that get 4 bits, and whether it is rotated. */
void kr_choose_precisions(kr_compression *z);

/* Leaves 8 bits to the head's rows that matter most, given how likely each token is, or NULL. */
void kr_spare_common_tokens(kr_compression *z, const double *usage);

/* ---- corpus.c ---- */

typedef struct kr_corpus {
    int64_t sequences, length;
    int64_t held_out; /* the last sequences, which serve only to measure */
    int64_t batch,
        count; /* of sequences, and of tokens in each, that the float model takes at once */
    int32_t *tokens;
    bool is_sampled; /* so that at first each sequence has only its first token */

    /* From the float model. */
    double *usage;          /* the sum of each token's probabilities */
    const float **expected; /* the log-probabilities after each held-out token, or NULL */
} kr_corpus;

/* The user's tokens, or room for the model's own; or NULL if there is to be no text. */
kr_corpus *kr_plan_corpus(const kr_compression *z);

/* The nearest to `wanted` that the decoder takes, and that divides the length. */
int64_t kr_tokens_per_call(const kr_decoder *decoder, int64_t length, int64_t wanted);

/* From 0 up to 1, as if at random. */
double kr_draw(int64_t sequence, int64_t position);

/* ---- running.c ---- */

typedef struct kr_watcher kr_watcher;

/* Runs the float model, which completes the corpus. */
void kr_run_corpus(const kr_compression *z, kr_corpus *corpus, kr_watcher *watcher);

/* Of the model as it now is from the float one, on the held-out text. */
kr_divergence kr_measure_divergence(const kr_compression *z, const kr_corpus *corpus);

/* ---- watching.c ---- */

/* Makes room in the sites' products. */
kr_watcher *kr_start_watching(kr_compression *z, const kr_corpus *corpus);

/* Sees a value of a call, in which the first `counted` of the sequences are not held out. */
void kr_watch(kr_watcher *w, const kr_value *value, kr_shape shape, const void *elements,
              int64_t counted, int64_t sequences);

/* Completes the products, and gives the compilation the peaks of the cache. */
void kr_end_watching(kr_watcher *w);

/* ---- scaling.c ---- */

/* Chooses the site's factors, and has what makes its data divide by them where that is free. */
void kr_balance_site(const kr_compression *z, kr_site *site);

/* ---- rotation.c ---- */

/* Each run of so many channels is multiplied by one orthogonal matrix, which is its own inverse. */
enum { KR_ROTATION = 64 };

kr_value *kr_rotate_channels(kr_builder *b, kr_value *x);

/* The same in place, for whole runs out of rows of this width. */
void kr_rotate_elements(kr_context *ctx, float *elements, int64_t count, int64_t width);

/* ---- blocks.c ---- */

/* How errors are passed on among a site's columns, after scaling and rotation. */
typedef struct kr_feedback kr_feedback;

/* It takes over the site's products. */
const kr_feedback *kr_find_feedback(kr_arena *arena, const kr_site *site);

/* Codes from -8 to 7 for row-major weights, and a scale for each block. Any thread may call it. */
void kr_round_blocks(kr_context *ctx, const kr_feedback *feedback, const float *weights,
                     int64_t rows, int8_t *codes, float *scales);

/* ---- layers.c ---- */

/* Replaces the site's layers, and the lookups in their weights, by ones with codes. */
void kr_compress_site(const kr_compression *z, const kr_site *site);
void kr_compress_lookup(const kr_compression *z, const kr_node *gather);

#endif
