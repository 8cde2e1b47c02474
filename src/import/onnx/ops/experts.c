/* Mixtures of experts. Every expert works on every token, as two wide layers, and those that were
 * not chosen get a weight of 0. That takes more arithmetic, but no kernel of its own. */
#include <math.h>
#include <string.h>

#include "formulas/activations.h"
#include "formulas/indexing.h"
#include "import/onnx/ops/block_weights.h"
#include "import/onnx/ops/operands.h"
#include "ir/encoding.h"

enum { FLOATS, QUANTIZED };
enum { TOKENS, ROUTER };

/* The inputs of a layer. */
typedef struct layer_inputs {
    int weights, bias, scales, zeros;
} layer_inputs;

static const layer_inputs layers[][2] = {
    [FLOATS] = {{2, 3}, {4, 5}},
    [QUANTIZED] = {{2, 4, 3, 11}, {5, 7, 6, 12}},
};

/* [tokens, experts] */
static kr_value *routing_weights(kr_builder *b, kr_onnx_node *node, kr_value *logits)
{
    int64_t k = kr_onnx_count_or_one(b, node, "k");
    KR_REQUIRE(b, k <= kr_size(logits, 1), "k is more than the number of experts");
    kr_value *chosen = kr_unsqueeze(b, kr_top_k(b, logits, k).items[1], 2);
    kr_value *is_chosen = kr_binary(b, KR_OP_EQUAL, chosen, kr_iota(b, kr_size(logits, 1)));
    is_chosen = kr_squeeze(b, kr_reduce(b, KR_OP_REDUCE_MAX, is_chosen, KR_AXIS(1)), KR_AXIS(1));
    kr_value *weights = kr_softmax(b, KR_OP_SOFTMAX, logits, 1);
    weights = kr_select(b, is_chosen, weights, kr_scalar(b, KR_F32, 0));
    /* ONNX Runtime's CPU kernel for QMoE normalizes them whatever the attribute says. */
    if (!kr_onnx_int(node, "normalize_routing_weights", 0) && kr_onnx_variant(node) == FLOATS)
        return weights;
    return kr_div(b, weights, kr_reduce(b, KR_OP_REDUCE_SUM, weights, KR_AXIS(1)));
}

/* From [experts, outputs, inputs] to a matrix: the first layer has the experts along its outputs,
 * and the second along its inputs. */
static kr_value *joined(kr_builder *b, kr_value *x, int layer)
{
    return layer ? kr_merge_axes(b, kr_move_axis(b, x, 0, 1), 1, 3) : kr_merge_axes(b, x, 0, 2);
}

static const kr_constant *joined_floats(kr_builder *b, kr_value *x, int layer)
{
    return kr_constant_of(kr_cast(b, joined(b, x, layer), KR_F32));
}

static kr_value *quantized_matrix(kr_builder *b, kr_onnx_node *node, int layer)
{
    layer_inputs in = layers[QUANTIZED][layer];
    int bits = kr_onnx_field_bits(b, node, "expert_weight_bits");
    kr_value *bytes = kr_onnx_input(node, in.weights), *scales = kr_onnx_input(node, in.scales);
    if (!kr_constant_of(bytes) || !kr_constant_of(scales))
        kr_fail(b->ctx, KR_UNSUPPORTED, "its weights must be constant, not computed at run time");
    kr_shape shape = kr_shape_with(bytes->shape, 2, kr_size(bytes, 2) * 8 / bits);
    int64_t block = kr_rank(scales) == 3 ? kr_onnx_count(b, node, "block_size") : shape.dims[2];
    KR_REQUIRE(b, block > 0 && shape.dims[2] % block == 0, "its rows must be whole blocks");
    kr_shape grid = kr_shape_with(shape, 2, shape.dims[2] / block);
    kr_shape given = kr_shape_between(grid, 0, kr_rank(scales) == 3 ? 3 : 2);
    kr_require_shape(b, scales, "the scales", given);
    kr_value *zeros = kr_full(b, KR_F32, KR_SHAPE(1, 1, 1), 0);
    if (kr_onnx_optional_input(node, in.zeros))
        zeros = kr_reshape(
            b, kr_onnx_unpacked_input(b, node, in.zeros, "the zero points", given, bits), grid);

    kr_value *codes = kr_onnx_unpacked_input(b, node, in.weights, "the weights", shape, bits);
    kr_coded coded = {kr_constant_of(joined(b, codes, layer)),
                      {-(1 << (bits - 1)), (1 << (bits - 1)) - 1},
                      joined_floats(b, kr_reshape(b, scales, grid), layer),
                      joined_floats(b, zeros, layer),
                      .allows_hybrid = true};
    return kr_constant_value(b, kr_constant_decode(b->arena, coded));
}

static kr_value *matrix_of(kr_builder *b, kr_onnx_node *node, int layer, kr_dim experts)
{
    kr_value *weights = kr_onnx_input(node, layers[kr_onnx_variant(node)][layer].weights);
    kr_require_rank(b->dims, weights, "the weights", 3);
    kr_same_size(b->dims, kr_size(weights, 0), "the experts of the weights", experts,
                 "those of router_probs");
    return kr_onnx_variant(node) == QUANTIZED ? quantized_matrix(b, node, layer)
                                              : joined(b, kr_cast(b, weights, KR_F32), layer);
}

/* Gates and the values that they let through alternate. */
static kr_value *swiglu(kr_builder *b, kr_onnx_node *node, kr_value *x)
{
    if (kr_onnx_int(node, "swiglu_fusion", 0) != 1)
        kr_fail(b->ctx, KR_UNSUPPORTED, "its swiglu_fusion is not 1");
    double limit = kr_onnx_float(node, "swiglu_limit", INFINITY);
    kr_dim width = kr_dim_floor_div(b->dims, kr_size(x, 2), 2);
    kr_value *gate = kr_clamp(b, kr_slice_axis(b, x, 2, 0, width, 2), -INFINITY, limit);
    kr_value *linear = kr_clamp(b, kr_slice_axis(b, x, 2, 1, width, 2), -limit, limit);
    gate = kr_swish(b, gate, kr_onnx_float(node, "activation_alpha", 1));
    return kr_mul(b, gate, kr_offset(b, linear, kr_onnx_float(node, "activation_beta", 0)));
}

static kr_value *activate(kr_builder *b, kr_onnx_node *node, kr_value *x)
{
    enum { RELU, GELU, SILU, SWIGLU, IDENTITY };
    switch (kr_onnx_choice(node, "activation_type",
                           KR_CHOICES("relu", "gelu", "silu", "swiglu", "identity"))) {
    case RELU: return kr_clamp(b, x, 0, INFINITY);
    case GELU: return kr_unary(b, KR_OP_GELU_TANH, x);
    case SILU: return kr_swish(b, x, 1);
    case SWIGLU: return swiglu(b, node, x);
    default: return x;
    }
}

static void refuse_other_forms(kr_builder *b, kr_onnx_node *node)
{
    static const char *const harmless[] = {"accuracy_level", "activation_alpha", "activation_beta",
                                           "block_size",     "swiglu_fusion",    "swiglu_limit"};
    for (int i = 0; i < KR_COUNT_OF(harmless); i++)
        kr_onnx_has(node, harmless[i]);
    if (kr_onnx_int(node, "use_sparse_mixer", 0))
        kr_fail(b->ctx, KR_UNSUPPORTED, "it has the sparse mixer");
    if (strcmp(kr_onnx_string(node, "quant_type", "int"), "int") != 0 ||
        kr_onnx_int(node, "weights_prepacked", 0) > 0)
        kr_fail(b->ctx, KR_UNSUPPORTED, "its weights are not plain integers");
    for (int i = 8; i < 11 && kr_onnx_variant(node) == QUANTIZED; i++)
        if (kr_onnx_optional_input(node, i))
            kr_fail(b->ctx, KR_UNSUPPORTED, "it has a third layer");
}

static void import_experts(kr_builder *b, kr_onnx_node *node)
{
    refuse_other_forms(b, node);
    const layer_inputs *in = layers[kr_onnx_variant(node)];
    kr_value *input = kr_onnx_input_of_rank(b, node, 2), *logits = kr_onnx_input(node, ROUTER);
    kr_value *x = kr_cast(b, kr_merge_axes(b, input, 0, kr_rank(input) - 1), KR_F32);
    kr_require_rank(b->dims, logits, "router_probs", 2);
    int64_t experts = kr_require_static(b->dims, kr_size(logits, 1), "the number of experts");
    KR_REQUIRE(b, experts > 0, "it has no experts");
    kr_require_shape(b, logits, "router_probs", KR_SHAPE(kr_size(x, 0), experts));
    kr_value *shares = routing_weights(b, node, kr_cast(b, logits, KR_F32));

    x = kr_dense(b, x, matrix_of(b, node, 0, experts), NULL);
    x = kr_split_axis(b, x, 1, KR_SHAPE(experts, kr_size(kr_onnx_input(node, in[0].weights), 1)));
    kr_value *bias = kr_onnx_optional_input(node, in[0].bias);
    x = activate(b, node, bias ? kr_binary_onto(b, KR_OP_ADD, x, kr_cast(b, bias, KR_F32)) : x);
    x = kr_merge_axes(b, kr_mul(b, x, kr_unsqueeze(b, shares, 2)), 1, 3);
    x = kr_dense(b, x, matrix_of(b, node, 1, experts), NULL);
    bias = kr_onnx_optional_input(node, in[1].bias);
    if (bias)
        x = kr_binary_onto(b, KR_OP_ADD, x, kr_matmul(b, shares, kr_cast(b, bias, KR_F32)));
    kr_onnx_set_output(node, 0, kr_cast(b, kr_reshape(b, x, input->shape), input->dtype));
}

#define LIMITS "a third layer, the sparse mixer, or a swiglu_fusion other than 1"

const kr_onnx_op kr_onnx_experts_ops[] = {
    {"com.microsoft.MoE", import_experts, FLOATS, LIMITS},
    {"com.microsoft.QMoE", import_experts, QUANTIZED,
     "what MoE refuses, router_weights, or weights other than integers of 2, 4 or 8 bits"},
    {0},
};
