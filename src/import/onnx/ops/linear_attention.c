/* The layers of linear transformers, which carry a state of fixed size from token to token. */
#include "formulas/activations.h"
#include "formulas/attention.h"
#include "formulas/norms.h"
#include "import/onnx/ops/operands.h"

enum { QUERY, KEY, VALUE, PAST_STATE, DECAY, BETA }; /* inputs */
enum { OUTPUT, PRESENT_STATE, STATES };              /* outputs */

/* An input as [batch, tokens, heads, width], in float32 or better. */
static kr_value *token_input(kr_builder *b, kr_onnx_node *node, int index, kr_dim heads)
{
    kr_value *x = kr_unpack_heads(b, kr_widen(b, kr_onnx_input(node, index)), heads);
    const kr_value *query = kr_onnx_input(node, QUERY);
    kr_shape shape = KR_SHAPE(kr_size(query, 0), kr_size(query, 1), heads, kr_size(x, 3));
    kr_require_shape(b, x, "each input, split into heads,", shape);
    return kr_reshape(b, x, shape);
}

/* From [batch, tokens, some heads, width]: the rows that belong to each of `heads` heads. */
static kr_value *rows_for_heads(kr_builder *b, kr_value *x, int64_t heads)
{
    int64_t own = kr_size(x, 2);
    KR_REQUIRE(b, own % heads == 0 || heads % own == 0, "the counts of heads do not divide");
    if (own >= heads)
        return kr_split_axis(b, x, 2, KR_SHAPE(heads, own / heads));
    x = kr_unsqueeze(b, x, 3);
    x = kr_broadcast(b, x, kr_shape_with(x->shape, 3, heads / own));
    return kr_unsqueeze(b, kr_merge_axes(b, x, 2, 4), 3);
}

static void read_gates(kr_builder *b, kr_onnx_node *node, kr_linear_attention *r, int64_t heads)
{
    enum { GATED_DELTA, GATED, DELTA, LINEAR };
    int rule =
        kr_onnx_choice(node, "update_rule", KR_CHOICES("gated_delta", "gated", "delta", "linear"));
    if (rule == GATED_DELTA || rule == GATED) {
        kr_value *decay = token_input(b, node, DECAY, heads);
        KR_REQUIRE(b, kr_size(decay, 3) == 1 || kr_size(decay, 3) == kr_size(r->key, 4),
                   "decay must have a value for each head, or for each element of the keys");
        r->decay = kr_unsqueeze(b, kr_unary(b, KR_OP_EXP, decay), 4);
    }
    if (rule == GATED_DELTA || rule == DELTA) {
        kr_value *beta = token_input(b, node, BETA, 1);
        KR_REQUIRE(b, kr_size(beta, 3) == 1 || kr_size(beta, 3) == heads,
                   "beta must have a value for each head, or one for all");
        r->beta = kr_unsqueeze(b, kr_move_axis(b, beta, 3, 2), 4);
    }
}

static kr_linear_attention read_tokens(kr_builder *b, kr_onnx_node *node)
{
    int64_t query_heads = kr_onnx_count(b, node, "q_num_heads");
    int64_t key_heads = kr_onnx_count(b, node, "kv_num_heads");
    int64_t heads =
        kr_onnx_int(node, "v_num_heads", 0) ? kr_onnx_count(b, node, "v_num_heads") : key_heads;
    KR_REQUIRE(b, heads >= key_heads && query_heads >= key_heads,
               "there must be no fewer query or value heads than key heads");
    kr_value *query = token_input(b, node, QUERY, query_heads);
    query = kr_scale_queries(b, query, kr_onnx_float(node, "scale", 0));
    kr_linear_attention r = {rows_for_heads(b, query, heads)};
    r.key = rows_for_heads(b, token_input(b, node, KEY, key_heads), heads);
    r.value = rows_for_heads(b, token_input(b, node, VALUE, heads), heads);
    read_gates(b, node, &r, heads);
    return r;
}

static void import_linear_attention(kr_builder *b, kr_onnx_node *node)
{
    kr_value *query = kr_onnx_input(node, QUERY), *past = kr_onnx_optional_input(node, PAST_STATE);
    kr_onnx_has(node, "chunk_size"); /* only a hint */
    kr_linear_attention r = read_tokens(b, node);
    kr_dtype dtype = r.query->dtype, state_dtype = past ? past->dtype : query->dtype;
    kr_shape states = kr_shape_with(r.value->shape, 3, kr_size(r.key, 4));
    kr_shape state = kr_shape_without(states, KR_AXIS(1));
    if (past)
        kr_require_shape(b, past, "past_state", state);
    r.state = past ? kr_reshape(b, kr_cast(b, past, dtype), state) : kr_full(b, dtype, state, 0);
    r.outputs = kr_full(b, dtype, kr_shape_with(states, 3, kr_size(r.query, 3)), 0);
    r.states = kr_onnx_wants_output(node, STATES) ? kr_full(b, dtype, states, 0) : NULL;

    kr_attend_linearly(b, &r, kr_size(query, 1));
    kr_onnx_set_output(node, OUTPUT, kr_cast(b, kr_merge_axes(b, r.outputs, 2, 5), query->dtype));
    kr_onnx_set_output(node, PRESENT_STATE, kr_cast(b, r.state, state_dtype));
    if (r.states)
        kr_onnx_set_output(node, STATES, kr_cast(b, r.states, state_dtype));
}

/* A depthwise convolution that reaches back into the samples that the call before left. */
static void import_causal_conv(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0), *filter = kr_onnx_input(node, 1);
    kr_value *bias = kr_onnx_optional_input(node, 2), *past = kr_onnx_optional_input(node, 3);
    kr_onnx_has(node, "ndim"); /* the rank tells */
    kr_require_rank(b->dims, x, "the input", 3);
    kr_require_rank(b->dims, filter, "the weight", 3);
    kr_conv_attrs attrs = {kr_unit_window(), .out_axis = 0, .in_axis = 1};
    attrs.groups = kr_require_static(b->dims, kr_size(filter, 0), "the number of channels");
    attrs.window.size[0] = kr_require_static(b->dims, kr_size(filter, 2), "the kernel's size");
    KR_REQUIRE(b, attrs.groups >= 1 && attrs.window.size[0] >= 1, "the weight must not be empty");
    if (kr_onnx_has(node, "dilation"))
        attrs.window.dilation[0] = kr_onnx_count(b, node, "dilation");

    kr_shape history = kr_shape_with(x->shape, 2, kr_window_span(b->ctx, &attrs.window, 0) - 1);
    past = past ? past : kr_full(b, x->dtype, history, 0);
    kr_require_shape(b, past, "past_state", history);
    kr_value *all = kr_concat(b, KR_VALUES(kr_reshape(b, past, history), x), 2);
    kr_value *y = kr_size(x, 2) == 0 ? x : kr_conv(b, KR_OP_CONV, all, filter, bias, attrs);
    if (kr_onnx_choice(node, "activation", KR_CHOICES("none", "silu", "swish")))
        y = kr_swish(b, y, 1);
    kr_onnx_set_output(node, 0, y);
    kr_onnx_set_output(node, 1, kr_slice_axis(b, all, 2, kr_size(x, 2), history.dims[2], 1));
}

static void import_gates(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0), *rate = kr_onnx_optional_input(node, 3);
    kr_value *decay = kr_binary_onto(b, KR_OP_ADD, kr_cast(b, x, KR_F32), kr_onnx_input(node, 1));
    decay = kr_binary_onto(b, KR_OP_MUL, kr_softplus(b, decay), kr_onnx_input(node, 2));
    kr_onnx_set_output(node, 0, kr_cast(b, decay, x->dtype));
    if (rate)
        kr_onnx_set_output(node, 1, kr_unary(b, KR_OP_SIGMOID, rate));
}

/* Each head is normalized by itself, and is as wide as the scale. */
static void import_gated_norm(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input_of_rank(b, node, 1), *scale = kr_onnx_input(node, 1);
    kr_require_rank(b->dims, scale, "the scale", 1);
    KR_REQUIRE(b, kr_size(scale, 0) != 0, "the scale must not be empty");
    kr_dim heads = kr_dim_floor_div(b->dims, kr_size(x, -1), kr_size(scale, 0));
    kr_value *y =
        kr_split_axis(b, kr_widen(b, x), kr_rank(x) - 1, KR_SHAPE(heads, kr_size(scale, 0)));
    kr_norm norm = {kr_widen(b, scale), .epsilon = kr_onnx_float(node, "epsilon", 1e-5F)};
    y = kr_reshape(b, kr_rms_norm(b, y, norm, KR_AXIS(kr_rank(x))), x->shape);
    kr_value *gate = kr_widen(b, kr_onnx_input(node, 2));
    bool is_sigmoid =
        kr_onnx_choice(node, "activation", KR_CHOICES("silu", "swish", "sigmoid")) == 2;
    gate = is_sigmoid ? kr_unary(b, KR_OP_SIGMOID, gate) : kr_swish(b, gate, 1);
    kr_onnx_set_output(node, 0, kr_cast(b, kr_binary_onto(b, KR_OP_MUL, y, gate), x->dtype));
}

static void import_gated_add(kr_builder *b, kr_onnx_node *node)
{
    kr_value *gated = kr_binary_onto(b, KR_OP_MUL, kr_onnx_input(node, 1), kr_onnx_input(node, 2));
    kr_onnx_set_output(node, 0, kr_binary_onto(b, KR_OP_ADD, kr_onnx_input(node, 0), gated));
}

const kr_onnx_op kr_onnx_linear_attention_ops[] = {
    {"CausalConvWithState", import_causal_conv, .limits = "a weight of dynamic shape"},
    {"LinearAttention", import_linear_attention},
    {"com.microsoft.CausalConvWithState", import_causal_conv,
     .limits = "more than one spatial axis, channels last, or a state_window"},
    {"com.microsoft.GatedAdd", import_gated_add, .limits = "gate_weight"},
    {"com.microsoft.GatedRMSNorm", import_gated_norm},
    {"com.microsoft.LinearAttention", import_linear_attention,
     .limits = "fewer query heads than key heads, or a state_window"},
    {"com.microsoft.LinearAttentionGate", import_gates},
    {0},
};
