/* ONNX Runtime's own attention operators. Padding is not hidden from a query, only lowered by
 * mask_filter_value, so a query that has nothing else attends to the padding. */
#include "formulas/attention.h"
#include "import/onnx/ops/codes.h"

/* A list has each sample's end, and may go on to give each sample's start. */
static kr_value *within_bounds(kr_builder *b, const kr_attention *a, kr_value *bounds)
{
    kr_dim batch = kr_size(a->query, 0), count = kr_size(bounds, 0);
    bool has_starts = count != batch && count == kr_dim_mul(b->dims, 2, batch);
    if (!has_starts && count != batch)
        kr_fail(b->ctx, KR_UNSUPPORTED,
                "its mask is a list that is not known to have one or two entries for each sample\n"
                "if its size is dynamic, fix that and the batch with --shape");
    kr_value *keys = kr_key_positions(b, a);
    kr_value *ends = kr_along_axis(b, kr_slice_axis(b, bounds, 0, 0, batch, 1), 0, 4);
    kr_value *kept = kr_binary(b, KR_OP_LESS, keys, ends);
    if (!has_starts)
        return kept;
    kr_value *starts = kr_along_axis(b, kr_slice_axis(b, bounds, 0, batch, batch, 1), 0, 4);
    return kr_binary(b, KR_OP_AND, kept, kr_binary(b, KR_OP_LESS_EQUAL, starts, keys));
}

/* A mask is [batch, keys] or [batch, queries, keys], and positive for what is kept. */
static kr_value *kept_keys(kr_builder *b, const kr_attention *a, kr_value *mask)
{
    if (kr_rank(mask) == 1)
        return within_bounds(b, a, mask);
    if (kr_rank(mask) != 2 && kr_rank(mask) != 3)
        kr_fail(b->ctx, KR_UNSUPPORTED, "its mask has rank %d", kr_rank(mask));
    while (kr_rank(mask) < 4)
        mask = kr_unsqueeze(b, mask, 1);
    return kr_scalar_binary(b, KR_OP_LESS, 0, mask);
}

/* The last query sees every key, even if there are more keys than queries. */
static void hide_later_keys(kr_builder *b, kr_attention *a)
{
    kr_value *queries = kr_query_positions(b, a);
    kr_value *seen = kr_binary(b, KR_OP_LESS_EQUAL, kr_key_positions(b, a), queries);
    kr_dim end = kr_dim_add(b->dims, a->past, kr_size(a->query, KR_TOKEN_AXIS));
    if (end != kr_size(a->key, KR_TOKEN_AXIS)) {
        kr_value *last = kr_dim_scalar(b, KR_I32, kr_dim_sub(b->dims, end, 1));
        seen = kr_binary(b, KR_OP_OR, seen, kr_binary(b, KR_OP_EQUAL, queries, last));
    }
    kr_restrict_attention(b, a, seen);
}

static void attend(kr_builder *b, kr_onnx_node *node, kr_attention a, kr_value *mask)
{
    double filter = kr_onnx_float(node, "mask_filter_value", -10000);
    a.scale = kr_onnx_float(node, "scale", 0);
    if (mask) {
        kr_value *zero = kr_scalar(b, KR_F32, 0), *low = kr_scalar(b, KR_F32, filter);
        kr_value *penalty = kr_select(b, kept_keys(b, &a, mask), zero, low);
        a.bias = a.bias ? kr_add(b, kr_widen(b, a.bias), penalty) : penalty;
    }
    if (kr_onnx_int(node, "unidirectional", 0) == 1)
        hide_later_keys(b, &a);
    kr_onnx_set_output(node, 0,
                       kr_join_heads(b, kr_attend(b, &a, 1U << KR_ATTENDED).items[KR_ATTENDED]));
}

/* Q, K or V, of three that lie side by side along the last axis. */
static kr_value *part_of(kr_builder *b, kr_value *all, const kr_dim *sizes, int part)
{
    kr_dim starts[4] = {0};
    for (int i = 0; i < 3; i++)
        starts[i + 1] = kr_dim_add(b->dims, starts[i], sizes[i]);
    int last = kr_rank(all) - 1;
    kr_same_size(b->dims, kr_size(all, last), "the width of the weights or bias", starts[3],
                 "that of Q, K and V together");
    return kr_slice_axis(b, all, last, starts[part], sizes[part], 1);
}

static kr_value *add_bias(kr_builder *b, kr_value *x, kr_value *bias, const kr_dim *sizes, int part)
{
    if (!bias)
        return x;
    kr_require_rank(b->dims, bias, "the bias", 1);
    return kr_add(b, x, part_of(b, bias, sizes, part));
}

static void read_hidden_sizes(kr_builder *b, kr_onnx_node *node, kr_dim total, kr_dim *sizes)
{
    kr_onnx_ints given = kr_onnx_int_list(node, "qkv_hidden_sizes");
    KR_REQUIRE(b, given.count == 0 || given.count == 3, "qkv_hidden_sizes must have 3 entries");
    for (int i = 0; i < 3; i++) {
        KR_REQUIRE(b, !given.count || (given.items[i] >= 1 && given.items[i] <= KR_MAX_SIZE),
                   "qkv_hidden_sizes must be positive and fit in 32 bits");
        sizes[i] = given.count ? given.items[i] : kr_dim_floor_div(b->dims, total, 3);
    }
}

/* The operands of an operator that projects its own Q, K and V. The last four may be NULL. */
typedef struct projecting {
    kr_value *x, *weights, *bias, *mask, *past, *score_bias;
} projecting;

/* Its cache has the keys and the values stacked on a first axis. */
static void project_and_attend(kr_builder *b, kr_onnx_node *node, projecting in)
{
    kr_value *past = in.past, *parts[3];
    if (kr_onnx_int(node, "do_rotary", 0) || kr_onnx_int(node, "past_present_share_buffer", 0))
        kr_fail(b->ctx, KR_UNSUPPORTED, "it has do_rotary or past_present_share_buffer set");
    kr_onnx_has(node, "rotary_embedding_dim");
    kr_require_rank(b->dims, in.weights, "the weights", 2);
    kr_dim sizes[3];
    read_hidden_sizes(b, node, kr_size(in.weights, 1), sizes);
    for (int i = 0; i < 3; i++) {
        parts[i] = kr_matmul(b, in.x, part_of(b, in.weights, sizes, i));
        parts[i] = add_bias(b, parts[i], in.bias, sizes, i);
        parts[i] = kr_split_heads(b, parts[i], kr_onnx_count(b, node, "num_heads"));
    }

    kr_attention a = {parts[0], parts[1], parts[2]};
    if (past) {
        KR_REQUIRE(b, kr_rank(past) == 5 && !kr_dim_differ(b->dims, kr_size(past, 0), 2),
                   "past must have the shape [2, batch, heads, tokens, width]");
        kr_value *key = kr_gather(b, past, kr_scalar(b, KR_I32, 0), 0);
        kr_prepend_cache(b, &a, key, kr_gather(b, past, kr_scalar(b, KR_I32, 1), 0));
    }
    a.bias = in.score_bias;
    attend(b, node, a, in.mask);
    if (kr_onnx_wants_output(node, 1)) {
        kr_value *key = kr_unsqueeze(b, a.key, 0), *value = kr_unsqueeze(b, a.value, 0);
        kr_onnx_set_output(node, 1, kr_concat(b, KR_VALUES(key, value), 0));
    }
}

static void import_attention(kr_builder *b, kr_onnx_node *node)
{
    kr_roles given = kr_onnx_roles(node, 2, 6);
    kr_value **in = given.items;
    project_and_attend(b, node, (projecting){in[0], in[1], in[2], in[3], in[4], in[5]});
}

/* What ONNX Runtime's quantizer makes of Attention: the input and the weights are codes. */
static void import_quantized_attention(kr_builder *b, kr_onnx_node *node)
{
    enum { X, WEIGHTS, BIAS, X_SCALE, SCALE, MASK, X_ZERO, ZERO, PAST };
    kr_roles given = kr_onnx_roles(node, SCALE + 1, ZERO + 1);
    kr_value **in = given.items;
    projecting reals = {kr_onnx_dequantize(b, in[X], in[X_SCALE], in[X_ZERO], -1), .bias = in[BIAS],
                        in[MASK]};
    reals.weights = kr_onnx_dequantize(b, in[WEIGHTS], in[SCALE], in[ZERO], -1);
    if (kr_onnx_comes_from(node, X, "DynamicQuantizeLinear"))
        reals.weights = kr_onnx_allow_hybrid(b, reals.weights);
    reals.past = kr_onnx_optional_input(node, PAST);
    project_and_attend(b, node, reals);
}

/* Into a cache that has room to spare. */
static kr_value *write_after(kr_builder *b, const kr_attention *a, kr_value *past, kr_value *fresh)
{
    kr_require_rank(b->dims, past, "the cache", 4);
    kr_dim spare = kr_dim_sub(b->dims, kr_size(past, KR_TOKEN_AXIS), kr_size(fresh, KR_TOKEN_AXIS));
    KR_REQUIRE(b, kr_dim_range(b->dims, spare).high >= 0, "the keys are longer than the cache");
    kr_require_shape(b, fresh, "the keys and values",
                     kr_shape_with(past->shape, KR_TOKEN_AXIS, kr_size(fresh, KR_TOKEN_AXIS)));
    return kr_update_slice(b, past, fresh,
                           KR_SHAPE(0, 0, kr_dim_clamp(b->dims, a->past, 0, spare), 0));
}

/* A mask covers only the part of such a cache that is in use. */
static kr_value *cover_keys(kr_builder *b, const kr_attention *a, kr_value *mask)
{
    if (!mask || kr_rank(mask) < 2)
        return mask;
    kr_dim missing = kr_dim_sub(b->dims, kr_size(a->key, KR_TOKEN_AXIS), kr_size(mask, -1));
    return kr_pad_end(b, mask, kr_rank(mask) - 1, missing, 0);
}

/* Keys and values that come split into heads are from a cache, and already have their bias. */
static void import_multi_head_attention(kr_builder *b, kr_onnx_node *node)
{
    kr_value *parts[3], *bias = kr_onnx_optional_input(node, 3);
    int64_t heads = kr_onnx_count(b, node, "num_heads");
    kr_dim sizes[3];
    for (int i = 0; i < 3; i++) {
        parts[i] = kr_onnx_input(node, i);
        int rank = kr_rank(parts[i]);
        if (rank == 5)
            kr_fail(b->ctx, KR_UNSUPPORTED, "its keys and values are packed into one tensor");
        KR_REQUIRE(b, rank == 3 || (rank == 4 && i > 0), "input %d cannot have rank %d", i, rank);
        sizes[i] = kr_dim_mul(b->dims, kr_size(parts[i], rank - 1), rank == 4 ? heads : 1);
    }
    for (int i = 0; i < 3; i++)
        if (kr_rank(parts[i]) == 3)
            parts[i] = kr_split_heads(b, add_bias(b, parts[i], bias, sizes, i), heads);

    kr_attention a = {parts[0], parts[1], parts[2]};
    enum { MASK = 4, SCORE_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH };
    kr_value *mask = kr_onnx_optional_input(node, MASK),
             *past = kr_onnx_optional_input(node, PAST_KEY);
    kr_value *past_length = kr_onnx_optional_input(node, PAST_LENGTH);
    a.bias = kr_onnx_optional_input(node, SCORE_BIAS);
    if (past && past_length) {
        a.past = kr_size_of(b, past_length, "past_sequence_length");
        kr_dim end = kr_dim_add(b->dims, a.past, kr_size(a.key, KR_TOKEN_AXIS));
        a.key = write_after(b, &a, past, a.key);
        a.value = write_after(b, &a, kr_onnx_input(node, PAST_VALUE), a.value);
        kr_value *keys = kr_key_positions(b, &a);
        a.visible = kr_binary(b, KR_OP_LESS, keys, kr_dim_scalar(b, KR_I32, end));
        a.bias = cover_keys(b, &a, a.bias);
        mask = cover_keys(b, &a, mask);
    } else {
        kr_prepend_cache(b, &a, past, kr_onnx_optional_input(node, PAST_VALUE));
    }
    attend(b, node, a, mask);
    kr_onnx_set_output(node, 1, a.key);
    kr_onnx_set_output(node, 2, a.value);
}

#define SHARED_LIMITS "a mask of rank 4 or of cumulative lengths"

const kr_onnx_op kr_onnx_microsoft_attention_ops[] = {
    {"com.microsoft.Attention", import_attention,
     .limits = SHARED_LIMITS ", do_rotary, or past_present_share_buffer"},
    {"com.microsoft.MultiHeadAttention", import_multi_head_attention,
     .limits = SHARED_LIMITS ", packed keys and values, cache_indirection, or the qk output"},
    {"com.microsoft.QAttention", import_quantized_attention, .limits = "what Attention refuses"},
    {0},
};
