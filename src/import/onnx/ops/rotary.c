/* Rotary position embeddings: each pair of a head's leading elements turns by its token's angle. */
#include "import/onnx/ops/rotary.h"

#include "formulas/attention.h"
#include "formulas/indexing.h"
#include "import/onnx/ops/operands.h"

/* LongRoPE has an If choose between two tables, by the length of the text. It would copy the whole
 * of one on every call, so the choice is made between the rows of both instead. */
kr_value *kr_onnx_look_up_angles(kr_builder *b, kr_value *cache, kr_value *positions)
{
    const kr_node *choice = kr_producer_if(cache, KR_OP_IF);
    kr_value *rows[2];
    for (int i = KR_THEN; choice && i <= KR_ELSE; i++) {
        const kr_constant *table =
            kr_constant_of(choice->regions[i]->result->inputs[cache - choice->outputs]);
        if (!table || table->shape.rank != 2 || table->shape.dims[0] == 0 ||
            table->shape.dims[1] != kr_size(cache, 1))
            break;
        kr_value *within = kr_clamp(b, positions, 0, (double)table->shape.dims[0] - 1);
        rows[i] = kr_gather(b, kr_constant_value(b, table), within, 0);
        if (i == KR_ELSE)
            return kr_select(b, choice->inputs[0], rows[KR_THEN], rows[KR_ELSE]);
    }
    return kr_gather(b, cache, positions, 0);
}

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
    kr_value *cos = kr_onnx_look_up_angles(b, cos_cache, positions);
    embed(b, node, cos, kr_onnx_look_up_angles(b, sin_cache, positions));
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

static void refuse_packing(kr_builder *b, kr_onnx_node *node)
{
    if (kr_onnx_int(node, "is_packed_batching", 0) || kr_onnx_float(node, "scale", 1) != 1)
        kr_fail(b->ctx, KR_UNSUPPORTED, "it has packed batches or a scale");
}

/* Here a lone position is that of the first token. */
static void import_microsoft_rotary(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input_of_rank(b, node, 3), *positions = kr_onnx_input(node, 1);
    refuse_packing(b, node);
    if (kr_rank(positions) < 2) {
        kr_value *first = kr_as_scalar(b, positions, "position_ids");
        kr_shape row = KR_SHAPE(1, kr_size(x, kr_rank(x) - 2));
        positions = kr_add(b, first, kr_positions(b, first->dtype, row, 1));
    }
    embed_at(b, node, positions, kr_onnx_input(node, 2), kr_onnx_input(node, 3));
}

/* Whether each pair turns with a token's height (1) or its width (2), and not with its time. */
static kr_value *follows_stream(kr_builder *b, kr_onnx_node *node, int stream, int64_t pairs)
{
    kr_onnx_ints sections = kr_onnx_int_list(node, "mrope_section");
    KR_REQUIRE(b, sections.count == 3, "mrope_section must have 3 entries");
    int64_t first = 0, count = sections.items[stream];
    for (int i = 0; i < 3; i++) {
        KR_REQUIRE(b, sections.items[i] >= 0 && sections.items[i] <= pairs,
                   "mrope_section does not fit cos_cache");
        first += i < stream ? sections.items[i] : 0;
    }
    bool alternates = kr_onnx_int(node, "mrope_layout", 0);
    int64_t *follows = KR_NEW(b->arena, int64_t, pairs);
    for (int64_t i = 0; i < pairs; i++)
        follows[i] =
            alternates ? i % 3 == stream && i < 3 * count : i >= first && i < first + count;
    return kr_ints(b, KR_BOOL, KR_SHAPE(pairs), follows);
}

static void import_multimodal_rotary(kr_builder *b, kr_onnx_node *node)
{
    kr_value *positions = kr_onnx_input(node, 1), *angles[2];
    refuse_packing(b, node);
    KR_REQUIRE(b, kr_rank(positions) == 3 && !kr_dim_differ(b->dims, kr_size(positions, 0), 3),
               "position_ids must have the shape [3, batch, tokens]");
    for (int i = 0; i < 2; i++) {
        kr_value *streams = kr_onnx_look_up_angles(b, kr_onnx_input(node, 2 + i), positions);
        int64_t pairs = kr_require_static(b->dims, kr_size(streams, -1), "the width of cos_cache");
        angles[i] = kr_pick(b, streams, 0, 0);
        for (int stream = 1; stream < 3; stream++) {
            kr_value *own = kr_pick(b, streams, 0, stream);
            angles[i] = kr_select(b, follows_stream(b, node, stream, pairs), own, angles[i]);
        }
    }
    embed(b, node, angles[0], angles[1]);
}

const kr_onnx_op kr_onnx_rotary_ops[] = {
    {"RotaryEmbedding", import_rotary},
    {"com.microsoft.MRotaryEmbedding", import_multimodal_rotary,
     .limits = "what RotaryEmbedding refuses"},
    {"com.microsoft.RotaryEmbedding", import_microsoft_rotary,
     .limits = "packed batches, or a scale other than 1"},
    {0},
};
