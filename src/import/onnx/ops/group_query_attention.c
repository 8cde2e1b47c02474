/* ONNX Runtime's attention for decoders. Each sequence fills its cache from the front, as far as
 * seqlens_k says. The cache either grows with each call, or has room to spare. */
#include <math.h>
#include <string.h>

#include "formulas/attention.h"
#include "formulas/indexing.h"
#include "formulas/norms.h"
#include "import/onnx/ops/operands.h"
#include "import/onnx/ops/rotary.h"

enum { QUERY, KEY, VALUE, PAST_KEY, PAST_VALUE, LAST_PLACES, TOTAL, COS, SIN, POSITIONS, BIAS };
enum { SINKS = BIAS + 1, KEY_SCALE, VALUE_SCALE, QUERY_GAIN, KEY_GAIN, COUNTS };

/* Where the tokens of a call lie. Each tensor is int32 [batch]. */
typedef struct step {
    kr_value *first, *last; /* the places of a sequence's new tokens; any after those are padding */
    kr_dim total;           /* no sequence is longer */
} step;

static kr_value *for_each_sequence(kr_builder *b, kr_value *x, const char *name, kr_dim batch)
{
    x = kr_cast(b, kr_merge_axes(b, x, 0, kr_rank(x)), KR_I32);
    kr_require_shape(b, x, name, KR_SHAPE(batch));
    return x;
}

/* A prompt starts at 0, however much of it is padding. */
static step read_step(kr_builder *b, kr_onnx_node *node, const kr_value *query)
{
    kr_dim batch = kr_size(query, 0);
    step s = {.total = kr_size_of(b, kr_onnx_input(node, TOTAL), "total_sequence_length")};
    kr_dim_assume_positive(b->dims, batch);
    kr_dim_assume_positive(b->dims, kr_size(query, KR_TOKEN_AXIS));
    kr_dim_assume_positive(b->dims, s.total);
    s.last = for_each_sequence(b, kr_onnx_input(node, LAST_PLACES), "seqlens_k", batch);
    kr_value *counts = kr_onnx_optional_input(node, COUNTS);
    counts = counts ? for_each_sequence(b, counts, "query_seqlens", batch)
                    : kr_dim_scalar(b, KR_I32, kr_size(query, KR_TOKEN_AXIS));
    s.first = kr_binary_scalar(b, KR_OP_MAX, kr_sub(b, kr_offset(b, s.last, 1), counts), 0);
    return s;
}

/* The place of each query, along the axes of the scores. */
static kr_value *query_places(kr_builder *b, const kr_attention *a, kr_value *first)
{
    kr_value *own = kr_positions(b, KR_I32, a->query->shape, KR_TOKEN_AXIS);
    return kr_add(b, kr_along_axis(b, first, 0, 4), own);
}

/* ---- The fresh queries, keys and values ---- */

static kr_attention read_heads(kr_builder *b, kr_onnx_node *node)
{
    int64_t heads = kr_onnx_count(b, node, "num_heads");
    int64_t shared = kr_onnx_count(b, node, "kv_num_heads"), all = heads + 2 * shared;
    kr_value *parts[3], *packed = kr_onnx_input(node, QUERY);
    bool is_packed = !kr_onnx_optional_input(node, KEY) && !kr_onnx_optional_input(node, VALUE);
    kr_dim width = kr_size(kr_unpack_heads(b, packed, is_packed ? all : heads), 3), start = 0;
    for (int i = QUERY; i <= VALUE; i++) {
        int64_t count = i == QUERY ? heads : shared;
        kr_dim size = kr_dim_mul(b->dims, count, width);
        parts[i] = is_packed ? kr_slice_axis(b, packed, 2, start, size, 1) : kr_onnx_input(node, i);
        parts[i] = kr_split_heads(b, parts[i], count);
        start = kr_dim_add(b->dims, start, size);
    }
    if (kr_size(parts[KEY], KR_TOKEN_AXIS) != 0) /* a layer may only read another's cache */
        kr_require_shape(b, parts[KEY], "the keys",
                         kr_shape_with(parts[QUERY]->shape, KR_HEAD_AXIS, shared));
    return (kr_attention){parts[QUERY], parts[KEY], parts[VALUE]};
}

static kr_value *normalize(kr_builder *b, kr_onnx_node *node, kr_value *x, int gain,
                           const char *epsilon)
{
    kr_norm norm = {kr_onnx_optional_input(node, gain)};
    norm.epsilon = kr_onnx_float(node, epsilon, kr_onnx_float(node, "qk_norm_epsilon", 1e-6F));
    return norm.scale ? kr_rms_norm(b, x, norm, KR_AXIS(KR_WIDTH_AXIS)) : x;
}

/* [batch, tokens]. A prompt counts up from the first of position_ids, and ignores the others. */
static kr_value *rotary_positions(kr_builder *b, kr_onnx_node *node, const kr_attention *a, step s)
{
    kr_shape shape = KR_SHAPE(kr_size(a->query, 0), kr_size(a->query, KR_TOKEN_AXIS));
    kr_value *ids = kr_onnx_optional_input(node, POSITIONS);
    if (!ids)
        return kr_reshape(b, query_places(b, a, s.first), shape);
    kr_require_shape(b, ids, "position_ids", shape);
    if (kr_onnx_optional_input(node, COUNTS))
        return ids;
    kr_value *start = kr_slice(b, ids, KR_SHAPE(0, 0), KR_SHAPE(1, 1), KR_SHAPE(1, 1));
    kr_value *counted = kr_add(b, start, kr_positions(b, ids->dtype, shape, 1));
    kr_value *count = kr_dim_scalar(b, KR_I32, shape.dims[1]);
    kr_value *is_prompt = kr_binary(b, KR_OP_EQUAL, count, kr_dim_scalar(b, KR_I32, s.total));
    return kr_select(b, is_prompt, counted, ids);
}

static void rotate(kr_builder *b, kr_onnx_node *node, kr_attention *a, step s)
{
    bool interleaved = kr_onnx_int(node, "rotary_interleaved", 0) == 1;
    if (kr_onnx_int(node, "do_rotary", 0) != 1)
        return;
    kr_value *cos = kr_onnx_input(node, COS), *sin = kr_onnx_input(node, SIN);
    kr_require_rank(b->dims, cos, "cos_cache", 2);
    kr_require_rank(b->dims, sin, "sin_cache", 2);
    kr_value *positions = rotary_positions(b, node, a, s);
    cos = kr_unsqueeze(b, kr_onnx_look_up_angles(b, cos, positions), KR_HEAD_AXIS);
    sin = kr_unsqueeze(b, kr_onnx_look_up_angles(b, sin, positions), KR_HEAD_AXIS);
    kr_require_shape(b, sin, "the sines", cos->shape);
    KR_REQUIRE(b,
               kr_dim_range(b->dims, kr_size(cos, 3)).low <=
                   kr_dim_range(b->dims, kr_size(a->query, 3)).high / 2,
               "cos_cache is wider than half a head");
    a->query = kr_rotate_pairs(b, a->query, cos, sin, interleaved);
    if (kr_size(a->key, KR_TOKEN_AXIS) != 0)
        a->key = kr_rotate_pairs(b, a->key, cos, sin, interleaved);
}

/* ---- The cache ---- */

/* Zeros in place of each sequence's tokens from its end on. */
static kr_value *clear_from(kr_builder *b, kr_value *x, kr_value *ends)
{
    kr_value *places = kr_positions(b, KR_I32, x->shape, KR_TOKEN_AXIS);
    kr_value *kept = kr_binary(b, KR_OP_LESS, places, kr_along_axis(b, ends, 0, 4));
    return kr_select(b, kept, x, kr_scalar(b, x->dtype, 0));
}

static bool all_start_at(kr_builder *b, step s, kr_dim place)
{
    const kr_constant *firsts = kr_dim_elements(b, s.first);
    if (!firsts)
        return false;
    const kr_dim *dims = kr_constant_ints(b->arena, firsts);
    for (int64_t i = 0; i < kr_static_count(firsts->shape); i++)
        if (dims[i] != place)
            return false;
    return true;
}

/* What lies beyond a sequence's past is never read, so it may be anything, and comes back as 0. */
static kr_value *extend_cache(kr_builder *b, kr_onnx_node *node, int index, kr_value *fresh, step s)
{
    kr_value *past = kr_onnx_optional_input(node, index), *ends = kr_offset(b, s.last, 1);
    if (!past)
        return fresh;
    kr_require_rank(b->dims, past, "the cache", 4);
    kr_dim held = kr_size(past, KR_TOKEN_AXIS), count = kr_size(fresh, KR_TOKEN_AXIS);
    kr_require_shape(b, past, "the cache", kr_shape_with(fresh->shape, KR_TOKEN_AXIS, held));
    if (count == 0)
        return clear_from(b, past, ends);
    if (kr_onnx_optional_input(node, COUNTS))
        fresh = clear_from(b, fresh, kr_sub(b, ends, s.first));
    if (s.total == kr_dim_add(b->dims, held, count) && all_start_at(b, s, held))
        return kr_concat(b, KR_VALUES(past, fresh), KR_TOKEN_AXIS);

    kr_dim growth = kr_dim_sub(b->dims, kr_dim_max(b->dims, s.total, held), held);
    past = kr_pad_end(b, clear_from(b, past, s.first), KR_TOKEN_AXIS, growth, 0);
    return kr_write_cache(b, past, fresh, s.first, KR_TOKEN_AXIS, false);
}

static void refuse_quantized_cache(kr_builder *b, kr_onnx_node *node)
{
    kr_onnx_has(node, "kv_cache_bit_width");
    if (strcmp(kr_onnx_string(node, "k_quant_type", "NONE"), "NONE") != 0 ||
        strcmp(kr_onnx_string(node, "v_quant_type", "NONE"), "NONE") != 0)
        kr_fail(b->ctx, KR_UNSUPPORTED, "its cache is quantized\nexport it with a float cache");
}

/* ---- A cache that has room for little more than the window ---- */

/* How many tokens have left the front of the cache once a sequence has so many. Whenever it
 * overflows, it drops all but the window. */
static kr_value *evicted(kr_builder *b, kr_value *lengths, kr_dim room, int64_t window)
{
    kr_value *excess = kr_sub(b, lengths, kr_dim_scalar(b, KR_I32, room));
    excess = kr_binary_scalar(b, KR_OP_MAX, excess, 0);
    kr_dim slack = kr_dim_max(b->dims, kr_dim_sub(b->dims, room, window), 0);
    kr_value *stride = kr_dim_scalar(b, KR_I32, kr_dim_add(b->dims, slack, 1));
    kr_value *times = kr_div(b, kr_add(b, excess, kr_dim_scalar(b, KR_I32, slack)), stride);
    return kr_mul(b, times, stride);
}

/* `room` tokens from each sequence's start on. The last token of x is zeros, which fill them up. */
static kr_value *keep_tokens(kr_builder *b, kr_value *x, kr_value *starts, kr_dim room)
{
    kr_shape grid = KR_SHAPE(kr_size(x, 0), kr_size(x, KR_HEAD_AXIS), room);
    kr_value *places = kr_positions(b, KR_I32, grid, KR_TOKEN_AXIS);
    places = kr_add(b, kr_along_axis(b, starts, 0, grid.rank), places);
    kr_dim last = kr_dim_sub(b->dims, kr_size(x, KR_TOKEN_AXIS), 1);
    places = kr_binary(b, KR_OP_MIN, places, kr_dim_scalar(b, KR_I32, last));
    return kr_gather_nd(b, x,
                        kr_element_coordinates(b, kr_broadcast(b, places, grid), KR_TOKEN_AXIS));
}

/* The queries see the whole past and all the new tokens; only then are any dropped. Returns the
 * step, as counted from the front of the cache. */
static step slide_caches(kr_builder *b, kr_onnx_node *node, kr_attention *a, step s, int64_t window)
{
    KR_REQUIRE(b, window > 0, "sliding_window_cache needs a local_window_size");
    if (kr_onnx_optional_input(node, BIAS) || kr_size(a->key, KR_TOKEN_AXIS) == 0)
        kr_fail(b->ctx, KR_UNSUPPORTED, "it has sliding_window_cache, and a bias or no new keys");
    kr_require_rank(b->dims, kr_onnx_input(node, PAST_KEY), "the cache", 4);
    kr_dim room = kr_size(kr_onnx_input(node, PAST_KEY), KR_TOKEN_AXIS);
    kr_value *before = evicted(b, s.first, room, window);
    kr_value *after = evicted(b, kr_offset(b, s.last, 1), room, window);
    s.first = kr_sub(b, s.first, before);
    s.last = kr_sub(b, s.last, before);
    s.total = kr_dim_add(b->dims, kr_dim_add(b->dims, room, 1), kr_size(a->key, KR_TOKEN_AXIS));
    a->key = extend_cache(b, node, PAST_KEY, a->key, s);
    a->value = extend_cache(b, node, PAST_VALUE, a->value, s);
    kr_value *starts = kr_sub(b, after, before);
    kr_onnx_set_output(node, 1, keep_tokens(b, a->key, starts, room));
    kr_onnx_set_output(node, 2, keep_tokens(b, a->value, starts, room));
    return s;
}

/* ---- Masks ---- */

static void read_masks(kr_builder *b, kr_onnx_node *node, kr_attention *a, step s, int64_t window)
{
    kr_value *queries = query_places(b, a, s.first), *last = kr_along_axis(b, s.last, 0, 4);
    if (kr_onnx_int(node, "causal", 1))
        last = kr_binary(b, KR_OP_MIN, queries, last);
    a->visible = kr_binary(b, KR_OP_LESS_EQUAL, kr_key_positions(b, a), last);
    if (window > 0)
        kr_restrict_to_window(b, a, queries, window - 1, -1);

    kr_value *bias = kr_onnx_optional_input(node, BIAS);
    if (bias) {
        kr_require_rank(b->dims, bias, "attention_bias", 4);
        kr_same_size(b->dims, kr_size(bias, 3), "the keys of attention_bias", s.total,
                     "total_sequence_length");
        kr_dim spare = kr_dim_sub(b->dims, kr_size(a->key, KR_TOKEN_AXIS), kr_size(bias, 3));
        a->bias = kr_pad_end(b, bias, 3, spare, 0);
    }
    if (bias || window > 0)
        a->sighted =
            kr_reduce(b, KR_OP_REDUCE_MAX, kr_reachable_keys(b, *a, -INFINITY), KR_AXIS(3));
}

/* A sink takes a share of each softmax and gives nothing: it is one more key and value, of zeros,
 * whose bias is its score. */
static void add_sinks(kr_builder *b, kr_onnx_node *node, kr_attention *a)
{
    kr_value *sinks = kr_onnx_optional_input(node, SINKS);
    if (kr_onnx_int(node, "smooth_softmax", 0) != 1 && !sinks)
        return;
    kr_dim keys = kr_size(a->key, KR_TOKEN_AXIS);
    if (a->bias)
        a->bias = kr_pad_end(b, a->bias, 3, 1, 0);
    if (sinks) {
        kr_require_shape(b, sinks, "head_sink", KR_SHAPE(kr_size(a->query, KR_HEAD_AXIS)));
        kr_value *scores =
            kr_pad(b, kr_along_axis(b, sinks, KR_HEAD_AXIS, 4), KR_SHAPE(0, 0, 0, keys),
                   KR_SHAPE(0, 0, 0, 0), KR_PAD_CONSTANT, NULL);
        a->bias = a->bias ? kr_add(b, a->bias, scores) : scores;
    }
    a->key = kr_pad_end(b, a->key, KR_TOKEN_AXIS, 1, 0);
    a->value = kr_pad_end(b, a->value, KR_TOKEN_AXIS, 1, 0);
    a->visible = kr_pad_end(b, a->visible, 3, 1, true);
    a->sighted = NULL;
}

static void import_group_query_attention(kr_builder *b, kr_onnx_node *node)
{
    refuse_quantized_cache(b, node);
    kr_onnx_has(node, "qk_output");
    kr_attention a = read_heads(b, node);
    a.scale = kr_onnx_float(node, "scale", 0);
    a.softcap = kr_onnx_float(node, "softcap", 0);
    step s = read_step(b, node, a.query);
    a.query = normalize(b, node, a.query, QUERY_GAIN, "q_norm_epsilon");
    a.key = normalize(b, node, a.key, KEY_GAIN, "k_norm_epsilon");
    rotate(b, node, &a, s);

    int64_t window = kr_onnx_int(node, "local_window_size", -1); /* counts the query's own token */
    KR_REQUIRE(b, window == -1 || window > 0, "local_window_size must be -1 or positive");
    window = window < KR_MAX_RUNTIME_DIM ? window : -1;
    /* A chat runtime keeps a cache of its own, so what would be dropped is only hidden. */
    if (kr_onnx_int(node, "sliding_window_cache", 0) && !kr_onnx_options(node)->will_chat) {
        s = slide_caches(b, node, &a, s, window);
    } else {
        a.key = extend_cache(b, node, PAST_KEY, a.key, s);
        a.value = extend_cache(b, node, PAST_VALUE, a.value, s);
        kr_onnx_set_output(node, 1, a.key);
        kr_onnx_set_output(node, 2, a.value);
    }
    read_masks(b, node, &a, s, window);
    add_sinks(b, node, &a);
    kr_value *y = kr_attend(b, &a, 1U << KR_ATTENDED).items[KR_ATTENDED];
    kr_onnx_set_output(node, 0, kr_join_heads(b, y));
}

const kr_onnx_op kr_onnx_group_query_attention_ops[] = {
    {"com.microsoft.GroupQueryAttention", import_group_query_attention,
     .limits = "a quantized cache, the qk output, or sliding_window_cache with a bias"},
    {0},
};
