/* Scaled dot-product attention, for the operators that differ only in how they lay out their
 * operands and spell their masks. */
#ifndef KR_FORMULAS_ATTENTION_H
#define KR_FORMULAS_ATTENTION_H

#include "formulas/composite.h"

enum { KR_HEAD_AXIS = 1, KR_TOKEN_AXIS = 2, KR_WIDTH_AXIS = 3 };

typedef struct kr_attention {
    /* Each is [batch, heads, tokens, width]. Neighbouring query heads may share a key head. */
    kr_value *query, *key, *value;
    kr_dim past;  /* how many of the keys came from a cache */
    double scale; /* 0 stands for 1 / sqrt(width) */
    double softcap;

    /* Each is NULL or broadcasts to the scores, [batch, heads, queries, keys]. */
    kr_value *bias;
    kr_value *visible;
    kr_value *sighted; /* whether a query sees any key; those that do not give zeros */
} kr_attention;

/* Builds the composite. `results` has a bit for each role that is wanted (ir/composite.h).
 * KR_ATTENDED is [batch, heads, queries, width], and the scores are in float32 or better. */
kr_roles kr_attend(kr_builder *b, const kr_attention *a, unsigned results);

/* Puts cached keys and values, which may both be NULL, before the new ones. */
void kr_prepend_cache(kr_builder *b, kr_attention *a, kr_value *key, kr_value *value);

/* Writes fresh tokens into a cache along an axis, from a start for each sample, in one node. */
kr_value *kr_write_cache(kr_builder *b, kr_value *cache, kr_value *fresh, kr_value *starts,
                         int axis, bool circular);

/* Narrows what is visible to where a mask is true. */
void kr_restrict_attention(kr_builder *b, kr_attention *a, kr_value *mask);

/* Narrows it to the keys within so many places of each query's position; -1 means no limit. */
void kr_restrict_to_window(kr_builder *b, kr_attention *a, kr_value *queries, int64_t left,
                           int64_t right);

/* A float32 bias that hides what is not visible. */
kr_value *kr_bias_for(kr_builder *b, kr_value *visible);

/* Where a key is visible, with any bias above the cutoff; or NULL for everywhere. */
kr_value *kr_reachable_keys(kr_builder *b, kr_attention a, double cutoff);

/* The int32 position of each query or key, along its own axis of the scores. */
kr_value *kr_query_positions(kr_builder *b, const kr_attention *a);
kr_value *kr_key_positions(kr_builder *b, const kr_attention *a);

/* [batch, tokens, heads * width] as [batch, tokens, heads, width]. */
kr_value *kr_unpack_heads(kr_builder *b, kr_value *x, kr_dim heads);

/* Between [batch, tokens, heads * width] and [batch, heads, tokens, width]. */
kr_value *kr_split_heads(kr_builder *b, kr_value *x, kr_dim heads);
kr_value *kr_join_heads(kr_builder *b, kr_value *x);

/* x * scale, where a scale of 0 stands for 1 / sqrt(the size of the last axis). */
kr_value *kr_scale_queries(kr_builder *b, kr_value *x, double scale);

/* A rotary position embedding: turns the leading pairs of each head, which lies along the last of
 * four axes. cos and sin have an element for each pair. */
kr_value *kr_rotate_pairs(kr_builder *b, kr_value *x, kr_value *cos, kr_value *sin,
                          bool interleaved);

/* A token's operands are matrices, one for each sample and head of the state; so each of these is
 * [batch, tokens, heads, rows, columns], with unit axes where it broadcasts. */
typedef struct kr_linear_attention {
    kr_value *query;        /* a row for each query head that reads the state head */
    kr_value *key, *value;  /* one row */
    kr_value *decay, *beta; /* one column; NULL if the update rule has none */
    kr_value *outputs;
    kr_value *states; /* NULL unless they are wanted */

    kr_value *state; /* [batch, heads, key width, value width] */
} kr_linear_attention;

/* Moves the state past all the tokens, and fills in the outputs and states, which start as zeros.
 */
void kr_attend_linearly(kr_builder *b, kr_linear_attention *r, kr_dim tokens);

#endif
