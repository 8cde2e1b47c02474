/* Rotary position embeddings: each pair of a head's leading elements turns by its token's angle. */
#include "formulas/attention.h"
#include "formulas/indexing.h"
#include "import/onnx/ops/operands.h"

/* How many of a head's elements turn, or 0 for all. */
static int64_t turning_width(kr_builder *b, kr_onnx_node *node)
{
    bool given = kr_onnx_int(node, "rotary_embedding_dim", 0) != 0;
    return given ? kr_onnx_count(b, node, "rotary_embedding_dim") : 0;
}

/* Without a count of heads, each turns as a whole, so the angles tell how wide it is. */
static kr_dim packed_heads(kr_builder *b, kr_onnx_node *node, const kr_value *x, kr_dim pairs)
{
    if (kr_onnx_int(node, "num_heads", 0) || turning_width(b, node))
        return kr_onnx_count(b, node, "num_heads");
    KR_REQUIRE(b, pairs != 0, "cos_cache must not be empty");
    kr_dim heads = kr_dim_floor_div(b->dims, kr_size(x, 2), kr_dim_mul(b->dims, pairs, 2));
    KR_REQUIRE(b, heads != 0, "cos_cache is too wide for the input");
    return heads;
}

/* cos and sin are [batch, tokens, pairs]. */
static void embed(kr_builder *b, kr_onnx_node *node, kr_value *cos, kr_value *sin)
{
    kr_value *input = kr_onnx_input(node, 0);
    bool packed = kr_rank(input) == 3;
    KR_REQUIRE(b, packed || kr_rank(input) == 4, "the input must have rank 3 or 4");
    kr_require_rank(b->dims, cos, "the cosines of the tokens", 3);
    kr_require_shape(b, sin, "the sines", cos->shape);
    kr_onnx_has(node, "num_heads"); /* at rank 4, the shape tells */
    kr_dim pairs = kr_size(cos, 2), width = turning_width(b, node);
    kr_value *x = packed ? kr_unpack_heads(b, input, packed_heads(b, node, input, pairs)) : input;
    kr_same_size(b->dims, width ? width : kr_size(x, 3), "the elements that turn",
                 kr_dim_mul(b->dims, pairs, 2), "twice the width of cos_cache");
    KR_REQUIRE(b, width <= kr_dim_range(b->dims, kr_size(x, 3)).high,
               "rotary_embedding_dim is more than a head's size");

    cos = kr_unsqueeze(b, cos, packed ? 2 : 1);
    sin = kr_unsqueeze(b, sin, packed ? 2 : 1);
    kr_value *y = kr_rotate_pairs(b, x, cos, sin, kr_onnx_int(node, "interleaved", 0));
    kr_onnx_set_output(node, 0, kr_reshape(b, y, input->shape));
}

static void embed_at(kr_builder *b, kr_onnx_node *node, kr_value *positions, kr_value *cos_cache,
                     kr_value *sin_cache)
{
    kr_require_rank(b->dims, positions, "position_ids", 2);
    kr_value *cos = kr_gather(b, cos_cache, positions, 0);
    embed(b, node, cos, kr_gather(b, sin_cache, positions, 0));
}

static void import_rotary(kr_builder *b, kr_onnx_node *node)
{
    kr_value *cos = kr_onnx_input(node, 1), *sin = kr_onnx_input(node, 2);
    kr_value *positions = kr_onnx_optional_input(node, 3);
    if (positions)
        embed_at(b, node, positions, cos, sin);
    else
        embed(b, node, cos, sin);
}

/* Here a lone position is that of the first token. */
static void import_microsoft_rotary(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input_of_rank(b, node, 3), *positions = kr_onnx_input(node, 1);
    if (kr_onnx_int(node, "is_packed_batching", 0) || kr_onnx_float(node, "scale", 1) != 1)
        kr_fail(b->ctx, KR_UNSUPPORTED, "it has packed batches or a scale");
    if (kr_rank(positions) < 2) {
        kr_value *first = kr_as_scalar(b, positions, "position_ids");
        kr_shape row = KR_SHAPE(1, kr_size(x, kr_rank(x) - 2));
        positions = kr_add(b, first, kr_positions(b, first->dtype, row, 1));
    }
    embed_at(b, node, positions, kr_onnx_input(node, 2), kr_onnx_input(node, 3));
}

const kr_onnx_op kr_onnx_rotary_ops[] = {
    {"RotaryEmbedding", import_rotary},
    {"com.microsoft.RotaryEmbedding", import_microsoft_rotary,
     .limits = "packed batches, or a scale other than 1"},
    {0},
};
