/* The default domain's operators for the layers of transformers. */
#include <math.h>

#include "formulas/attention.h"
#include "formulas/indexing.h"
#include "formulas/products.h"
#include "import/onnx/ops/operands.h"

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_LENGTHS }; /* Attention's inputs */

static kr_value *heads_input(kr_builder *b, kr_onnx_node *node, int index, const char *heads)
{
    kr_value *x = kr_onnx_input(node, index);
    if (kr_rank(x) == 3)
        return kr_split_heads(b, x, kr_onnx_count(b, node, heads));
    KR_REQUIRE(b, kr_rank(x) == 4, "Q, K and V must have rank 3 or 4");
    kr_onnx_has(node, heads); /* the shape tells */
    return x;
}

/* A mask with too few keys hides the rest. */
static void read_mask(kr_builder *b, kr_attention *a, kr_value *mask)
{
    KR_REQUIRE(b, kr_rank(mask) >= 1 && kr_rank(mask) <= 4, "attn_mask must have rank 1 to 4");
    mask = kr_with_rank(b, mask, 4);
    kr_dim missing = kr_dim_sub(b->dims, kr_size(a->key, KR_TOKEN_AXIS), kr_size(mask, 3));
    KR_REQUIRE(b, kr_dim_range(b->dims, missing).high >= 0, "attn_mask is longer than the keys");
    if (mask->dtype != KR_BOOL && !kr_is_float(mask->dtype))
        mask = kr_cast(b, mask, a->query->dtype);
    mask = kr_pad_end(b, mask, 3, missing, mask->dtype == KR_BOOL ? 0 : -INFINITY);
    if (mask->dtype == KR_BOOL)
        kr_restrict_attention(b, a, mask);
    else
        a->bias = mask;
}

/* Hides the padding of a cache that is kept outside the node. The queries are the last of its
 * valid tokens: returns their positions. */
static kr_value *read_key_lengths(kr_builder *b, kr_attention *a, kr_value *lengths)
{
    kr_require_shape(b, lengths, "nonpad_kv_seqlen", KR_SHAPE(kr_size(a->query, 0)));
    lengths = kr_along_axis(b, kr_cast(b, lengths, KR_I32), 0, 4);
    kr_restrict_attention(b, a, kr_binary(b, KR_OP_LESS, kr_key_positions(b, a), lengths));
    kr_value *first =
        kr_sub(b, lengths, kr_dim_scalar(b, KR_I32, kr_size(a->query, KR_TOKEN_AXIS)));
    return kr_add(b, first, kr_query_positions(b, a));
}

/* How far a query sees to one side, or -1 if there is no limit. */
static int64_t reach(kr_builder *b, kr_onnx_node *node, const char *name)
{
    int64_t size = kr_onnx_int(node, name, -1);
    KR_REQUIRE(b, size >= -1, "%s must be -1 or more", name);
    return size < KR_MAX_RUNTIME_DIM ? size : -1;
}

/* As in ONNX Runtime, a bias of the lowest finite number hides a key too. */
static kr_value *sees_any_key(kr_builder *b, const kr_attention *a)
{
    double cutoff = a->bias ? -kr_greatest_finite(a->bias->dtype) : 0;
    return kr_reduce(b, KR_OP_REDUCE_MAX, kr_reachable_keys(b, *a, cutoff), KR_AXIS(3));
}

static void read_masks(kr_builder *b, kr_onnx_node *node, kr_attention *a)
{
    kr_value *mask = kr_onnx_optional_input(node, MASK);
    kr_value *lengths = kr_onnx_optional_input(node, KEY_LENGTHS);
    KR_REQUIRE(b, !lengths || !kr_onnx_optional_input(node, PAST_KEY),
               "nonpad_kv_seqlen and past_key cannot both be given");
    if (mask)
        read_mask(b, a, mask);
    kr_value *queries = lengths ? read_key_lengths(b, a, lengths) : kr_query_positions(b, a);
    int64_t left = reach(b, node, "left_window_size"), right = reach(b, node, "right_window_size");
    kr_restrict_to_window(b, a, queries, left, kr_onnx_int(node, "is_causal", 0) ? 0 : right);
    if (mask || lengths || left >= 0) /* otherwise every query sees the first key */
        a->sighted = sees_any_key(b, a);
}

/* Some runtimes' addition saturates at the lowest finite number, so -infinity is put back. */
static kr_value *with_hidden_keys(kr_builder *b, const kr_attention *a, kr_value *scores)
{
    kr_value *kept = kr_reachable_keys(b, *a, -INFINITY);
    return kept ? kr_select(b, kept, scores, kr_scalar(b, scores->dtype, -INFINITY)) : scores;
}

/* The softmax is never taken in less than float32, whatever softmax_precision allows. */
static void import_attention(kr_builder *b, kr_onnx_node *node)
{
    kr_attention a = {.scale = kr_onnx_float(node, "scale", 0),
                      .softcap = kr_onnx_float(node, "softcap", 0)};
    a.query = heads_input(b, node, QUERY, "q_num_heads");
    a.key = heads_input(b, node, KEY, "kv_num_heads");
    a.value = heads_input(b, node, VALUE, "kv_num_heads");
    kr_prepend_cache(b, &a, kr_onnx_optional_input(node, PAST_KEY),
                     kr_onnx_optional_input(node, PAST_VALUE));
    read_masks(b, node, &a);
    kr_onnx_has(node, "softmax_precision");

    int64_t mode = kr_onnx_int(node, "qk_matmul_output_mode", 0);
    KR_REQUIRE(b, mode >= 0 && mode <= 3, "qk_matmul_output_mode must be 0 to 3");
    int stage = KR_SCALED_SCORES + (int)mode;
    kr_roles y =
        kr_attend(b, &a, 1U << KR_ATTENDED | (unsigned)kr_onnx_wants_output(node, 3) << stage);
    kr_value *output = y.items[KR_ATTENDED], *scores = y.items[stage];
    bool packed = kr_rank(kr_onnx_input(node, QUERY)) == 3;
    kr_onnx_set_output(node, 0, packed ? kr_join_heads(b, output) : output);
    kr_onnx_set_output(node, 1, a.key);
    kr_onnx_set_output(node, 2, a.value);
    if (scores && stage == KR_BIASED_SCORES)
        scores = with_hidden_keys(b, &a, scores);
    if (scores)
        kr_onnx_set_output(node, 3, kr_cast(b, scores, a.query->dtype));
}

/* Writes the update into the cache along one axis, from a start that each sample has to itself. */
static void import_tensor_scatter(kr_builder *b, kr_onnx_node *node)
{
    kr_value *cache = kr_onnx_input_of_rank(b, node, 2), *update = kr_onnx_input(node, 1);
    kr_value *starts = kr_onnx_optional_input(node, 2);
    bool circular = kr_onnx_choice(node, "mode", KR_CHOICES("linear", "circular"));
    int axis = kr_onnx_axis(b, kr_onnx_int(node, "axis", -2), kr_rank(cache));
    KR_REQUIRE(b, axis > 0, "the axis must not be the batch");
    kr_require_rank(b->dims, update, "the update", kr_rank(cache));
    kr_dim room = kr_size(cache, axis), length = kr_size(update, axis);
    kr_require_shape(b, update, "the update", kr_shape_with(cache->shape, axis, length));
    kr_dim spare = kr_dim_sub(b->dims, room, length);
    KR_REQUIRE(b, kr_dim_range(b->dims, spare).high >= 0, "the update is longer than the cache");
    if (!starts) {
        kr_value *rest = kr_slice_axis(b, cache, axis, length, spare, 1);
        kr_onnx_set_output(node, 0, kr_concat(b, KR_VALUES(update, rest), axis));
        return;
    }

    kr_require_shape(b, starts, "write_indices", KR_SHAPE(kr_size(cache, 0)));
    if (kr_size(cache, 0) == 1 && !circular) {
        starts = kr_reshape(b, starts, KR_SHAPE(1)); /* its length may be symbolic */
        kr_dim start = kr_dim_clamp(b->dims, kr_element_as_dim(b, starts, 0), 0, spare);
        kr_shape corner = kr_shape_with(kr_shape_filled(kr_rank(cache), 0), axis, start);
        kr_onnx_set_output(node, 0, kr_update_slice(b, cache, update, corner));
        return;
    }
    kr_onnx_set_output(node, 0, kr_write_cache(b, cache, update, starts, axis, circular));
}

static void import_grouped_matmul(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0), *weights = kr_onnx_input(node, 1);
    kr_value *groups = kr_onnx_input(node, 2), *bias = kr_onnx_optional_input(node, 3);
    kr_require_rank(b->dims, x, "the input", 2);
    kr_require_rank(b->dims, weights, "the weights", 3);
    kr_require_rank(b->dims, groups, "group_indices", 2);
    kr_same_size(b->dims, kr_size(x, 0), "the rows of the input", kr_size(groups, 0),
                 "those of group_indices");
    if (kr_onnx_int(node, "transB", 0))
        weights = kr_move_axis(b, weights, 2, 1);
    kr_value *y = kr_grouped_matmul(b, x, weights, groups);
    if (bias) {
        kr_require_shape(b, bias, "the bias", kr_shape_without(weights->shape, KR_AXIS(1)));
        y = kr_add(b, y, kr_gather(b, bias, groups, 0));
    }
    kr_onnx_set_output(node, 0, y);
}

const kr_onnx_op kr_onnx_transformers_ops[] = {
    {"Attention", import_attention},
    {"GroupedMatMul", import_grouped_matmul},
    {"TensorScatter", import_tensor_scatter},
    {0},
};
