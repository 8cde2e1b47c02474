/* The fusions that ONNX Runtime's optimizer leaves in a model, taken apart again: each target fuses
 * in its own way. */
#include "formulas/activations.h"
#include "formulas/indexing.h"
#include "formulas/norms.h"
#include "formulas/products.h"
#include "formulas/shapes.h"
#include "formulas/svm.h"
#include "import/onnx/ops/codes.h"
#include "import/onnx/ops/layers.h"

static kr_value *add_optional(kr_builder *b, kr_onnx_node *node, kr_value *x, int index)
{
    kr_value *addend = kr_onnx_optional_input(node, index);
    return addend ? kr_binary_onto(b, KR_OP_ADD, x, addend) : x;
}

/* ---- Activations and products ---- */

static void import_gelu(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = add_optional(b, node, kr_onnx_input(node, 0), 1);
    kr_onnx_set_output(node, 0, kr_unary(b, kr_onnx_variant(node), x));
}

static void import_quick_gelu(kr_builder *b, kr_onnx_node *node)
{
    double alpha = kr_onnx_float(node, "alpha", 1.702F);
    kr_onnx_set_output(node, 0, kr_swish(b, kr_onnx_input(node, 0), alpha));
}

static void set_activated_output(kr_builder *b, kr_onnx_node *node, kr_value *y,
                                 kr_onnx_floats parameters)
{
    const char *name = kr_onnx_string(node, "activation", "");
    if (*name)
        y = kr_activate(b, kr_onnx_activation(b, name, &parameters, &parameters), y);
    kr_onnx_set_output(node, 0, y);
}

static void import_fused_conv(kr_builder *b, kr_onnx_node *node)
{
    kr_value *y = add_optional(b, node, kr_onnx_conv(b, node), 3);
    set_activated_output(b, node, y, kr_onnx_float_list(node, "activation_params"));
}

/* The activation's own attributes are there with a prefix; Selu's second is gamma. */
static void import_fused_gemm(kr_builder *b, kr_onnx_node *node)
{
    static const char *const names[] = {"activation_alpha", "activation_beta", "activation_gamma"};
    float parameters[KR_COUNT_OF(names)];
    int count = 0;
    for (int i = 0; i < KR_COUNT_OF(names); i++)
        if (kr_onnx_has(node, names[i]))
            parameters[count++] = kr_onnx_float(node, names[i], 0);
    KR_REQUIRE(b, count == 0 || kr_onnx_has(node, names[0]), "activation_alpha is missing");
    set_activated_output(b, node, kr_onnx_gemm(b, node), (kr_onnx_floats){count, parameters});
}

/* With its batch transposed, a factor has its rows before the batch axes. */
static kr_value *factor(kr_builder *b, kr_onnx_node *node, int index, const char *transposed,
                        const char *batch_transposed)
{
    kr_value *x = kr_onnx_input(node, index);
    int last = kr_rank(x) - 1;
    if (kr_onnx_int(node, batch_transposed, 0) && last > 0)
        x = kr_move_axis(b, x, 0, last - 1);
    if (kr_onnx_int(node, transposed, 0) && last > 0)
        x = kr_move_axis(b, x, last, last - 1);
    return x;
}

static void import_fused_matmul(kr_builder *b, kr_onnx_node *node)
{
    kr_value *lhs = factor(b, node, 0, "transA", "transBatchA");
    kr_value *y = kr_numpy_matmul(b, lhs, factor(b, node, 1, "transB", "transBatchB"));
    kr_onnx_set_output(node, 0, kr_scale(b, y, kr_onnx_float(node, "alpha", 1)));
}

/* ---- Sums that are normalized along their last axis ---- */

enum { CENTRED, SIMPLIFIED, QUANTIZED };

/* The quantized operator has codes for inputs 2 to 6, and then their scales and zero points. */
static kr_value *weights_input(kr_builder *b, kr_onnx_node *node, int index)
{
    enum { TO_SCALE = 6, TO_ZERO = 11 };
    kr_value *x = kr_onnx_input(node, index);
    if (kr_onnx_variant(node) != QUANTIZED)
        return x;
    kr_value *scale = kr_onnx_input(node, index + TO_SCALE);
    return kr_onnx_dequantize(b, x, scale, kr_onnx_input(node, index + TO_ZERO), 0);
}

/* The scale is input `gamma`, and any shift follows it. */
static kr_value *normalize(kr_builder *b, kr_onnx_node *node, kr_value *x, int gamma)
{
    kr_axes last = KR_AXIS(kr_rank(x) - 1);
    kr_norm norm = {weights_input(b, node, gamma),
                    .epsilon = kr_onnx_float(node, "epsilon", 1e-12F)};
    if (kr_onnx_variant(node) == SIMPLIFIED)
        return kr_rms_norm(b, x, norm, last);
    norm.shift = kr_onnx_optional_input(node, gamma + 1) ? weights_input(b, node, gamma + 1) : NULL;
    return kr_layer_norm(b, x, norm, last);
}

static void import_skip_norm(kr_builder *b, kr_onnx_node *node)
{
    kr_value *sum = kr_onnx_input_of_rank(b, node, 1);
    sum = kr_binary_onto(b, KR_OP_ADD, sum, kr_onnx_input(node, 1));
    sum = add_optional(b, node, sum, kr_onnx_variant(node) == CENTRED ? 4 : 3);
    kr_onnx_set_output(node, 0, normalize(b, node, sum, 2));
    kr_onnx_set_output(node, 3, sum);
    if (!kr_onnx_wants_output(node, 1) && !kr_onnx_wants_output(node, 2))
        return;
    kr_axes last = KR_AXIS(kr_rank(sum) - 1);
    sum = kr_cast(b, sum, KR_F32);
    kr_value *mean = kr_reduce(b, KR_OP_REDUCE_MEAN, sum, last);
    if (kr_onnx_variant(node) == SIMPLIFIED)
        mean = kr_full(b, KR_F32, mean->shape, 0);
    kr_onnx_set_output(node, 1, mean);
    double epsilon = kr_onnx_float(node, "epsilon", 1e-12F);
    kr_onnx_set_output(node, 2, kr_inverse_rms(b, kr_sub(b, sum, mean), last, epsilon));
}

static kr_value *look_up(kr_builder *b, kr_onnx_node *node, int table, kr_value *ids)
{
    kr_require_rank(b->dims, ids, "each list of ids", 2);
    kr_require_rank(b->dims, kr_onnx_input(node, table), "each embedding", 2);
    return kr_gather(b, weights_input(b, node, table), ids, 0);
}

/* How many tokens of each sample the mask keeps; without a mask, zeros. */
static kr_value *count_tokens(kr_builder *b, const kr_value *ids, kr_value *mask)
{
    if (!mask)
        return kr_full(b, KR_I32, KR_SHAPE(kr_size(ids, 0)), 0);
    kr_require_shape(b, mask, "the mask", ids->shape);
    kr_value *kept = kr_cast(b, kr_binary_scalar(b, KR_OP_EQUAL, mask, 1), KR_I32);
    return kr_squeeze(b, kr_reduce(b, KR_OP_REDUCE_SUM, kept, KR_AXIS(1)), KR_AXIS(1));
}

static void import_embed_norm(kr_builder *b, kr_onnx_node *node)
{
    enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };
    kr_value *ids = kr_onnx_input(node, IDS), *sum = look_up(b, node, WORDS, ids);
    kr_value *positions =
        kr_onnx_variant(node) == QUANTIZED ? NULL : kr_onnx_optional_input(node, POSITION_IDS);
    kr_value *segments = kr_onnx_optional_input(node, SEGMENT_IDS);
    positions = positions ? positions : kr_positions(b, KR_I32, ids->shape, 1);
    sum = kr_binary_onto(b, KR_OP_ADD, sum, look_up(b, node, POSITIONS, positions));
    if (segments)
        sum = kr_binary_onto(b, KR_OP_ADD, sum, look_up(b, node, SEGMENTS, segments));
    kr_onnx_has(node, "mask_index_type"); /* only for shape inference */
    kr_onnx_set_output(node, 0, normalize(b, node, sum, GAMMA));
    kr_onnx_set_output(node, 1, count_tokens(b, ids, kr_onnx_optional_input(node, MASK)));
    kr_onnx_set_output(node, 2, sum);
}

/* ---- Operators that never became standard ---- */

static void import_distances(kr_builder *b, kr_onnx_node *node)
{
    bool takes_root = kr_onnx_choice(node, "metric", KR_CHOICES("sqeuclidean", "euclidean"));
    kr_value *x = kr_onnx_input(node, 0), *y = kr_squared_distances(b, x, kr_onnx_input(node, 1));
    kr_onnx_set_output(node, 0, takes_root ? kr_unary(b, KR_OP_SQRT, y) : y);
}

static void import_expand_dims(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    kr_shape axes = kr_onnx_axis_list(b, node, 0, 1, kr_rank(x) + 1);
    KR_REQUIRE(b, axes.rank == 1, "there must be one axis");
    kr_onnx_set_output(node, 0, kr_reshape(b, x, kr_shape_with_listed(b, x->shape, axes)));
}

const kr_onnx_op kr_onnx_microsoft_ops[] = {
    {"com.microsoft.BiasGelu", import_gelu, KR_OP_GELU},
    {"com.microsoft.CDist", import_distances},
    {"com.microsoft.EmbedLayerNormalization", import_embed_norm, CENTRED},
    {"com.microsoft.ExpandDims", import_expand_dims},
    {"com.microsoft.FastGelu", import_gelu, KR_OP_GELU_TANH},
    {"com.microsoft.FusedConv", import_fused_conv, .limits = "what Conv refuses"},
    {"com.microsoft.FusedGemm", import_fused_gemm},
    {"com.microsoft.FusedMatMul", import_fused_matmul},
    {"com.microsoft.Gelu", import_gelu, KR_OP_GELU},
    {"com.microsoft.QEmbedLayerNormalization", import_embed_norm, QUANTIZED},
    {"com.microsoft.QuickGelu", import_quick_gelu},
    {"com.microsoft.SkipLayerNormalization", import_skip_norm, CENTRED},
    {"com.microsoft.SkipSimplifiedLayerNormalization", import_skip_norm, SIMPLIFIED},
    {"com.microsoft.TransposeMatMul", import_fused_matmul},
    {0},
};
