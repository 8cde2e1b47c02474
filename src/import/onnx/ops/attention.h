/* Scaled dot-product attention, for the operators that differ only in how they lay out their
 * operands and spell their masks. */
#ifndef KR_IMPORT_ONNX_OPS_ATTENTION_H
#define KR_IMPORT_ONNX_OPS_ATTENTION_H

#include "import/onnx/ops/operands.h"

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

/* The scores at each stage, and the result as [batch, heads, queries, width]. */
typedef struct kr_attended {
    kr_value *scaled, *capped, *biased, *weights, *output;
} kr_attended;

kr_attended kr_attend(kr_builder *b, const kr_attention *a);

/* Puts cached keys and values, which may both be NULL, before the new ones. */
void kr_prepend_cache(kr_builder *b, kr_attention *a, kr_value *key, kr_value *value);

/* Narrows what is visible to where a mask is true. */
void kr_restrict_attention(kr_builder *b, kr_attention *a, kr_value *mask);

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

#endif
