/* RNN, LSTM and SVDF, whose states are variables. Inside, time is the first axis, and each state is
 * [1, batch, size]. */
#include "formulas/activations.h"
#include "formulas/cells.h"
#include "formulas/repeat.h"
#include "import/litert/ops/families.h"

enum { ABSENT = -1 };

/* The gates of an LSTM, in the order of its inputs. */
enum { INPUT_GATE, FORGET_GATE, CANDIDATE, OUTPUT_GATE, GATE_COUNT };

/* The inputs of one direction of an LSTM, from the first of its weights. The candidate has no
 * peephole. */
enum { WEIGHTS = 0, RECURRENT = 4, PEEPHOLES = 8, BIASES = 11 };
enum { PROJECTION = 15, PROJECTION_BIAS, PER_DIRECTION };

/* One direction's pass over the sequence. An RNN has only a candidate. */
typedef struct sweep {
    const kr_lite_node *node;
    bool is_lstm, is_backward;
    kr_cell_function activation;
    int state_input; /* h's, which c's follows */
    kr_value *weights[GATE_COUNT], *recurrent[GATE_COUNT], *biases[GATE_COUNT];
    kr_value *peepholes[GATE_COUNT], *norms[GATE_COUNT], *projection, *projection_bias;
    float cell_clip, projection_clip; /* 0 for none */
    kr_value *projected[GATE_COUNT];  /* all that does not depend on the state */
} sweep;

static kr_cell_function activation_of(const kr_lite_node *node, int field)
{
    kr_cell_function f = kr_activations[KR_CLIP];
    switch (kr_lite_byte(node, field)) {
    case KR_TFL_FUSED_RELU: return kr_activations[KR_RELU];
    case KR_TFL_FUSED_TANH: return kr_activations[KR_TANH];
    case KR_TFL_NO_ACTIVATION: f.alpha = -INFINITY, f.beta = INFINITY; return f;
    case KR_TFL_FUSED_RELU_N1_TO_1: f.alpha = -1, f.beta = 1; return f;
    case KR_TFL_FUSED_RELU6: f.alpha = 0, f.beta = 6; return f;
    default: kr_fail(node->builder->ctx, KR_UNSUPPORTED, "kerf does not have its activation");
    }
}

static kr_value *float_data(kr_builder *b, const kr_lite_node *node, int index, int rank)
{
    kr_value *x = kr_lite_raw_input(node, index);
    if (x->dtype != KR_F32)
        kr_fail(b->ctx, KR_UNSUPPORTED,
                "it computes in integers, and kerf reads only its float and hybrid forms");
    kr_require_rank(b->dims, x, "its input and states", rank);
    return x;
}

/* NULL if it is left out. */
static kr_value *weights_at(const kr_lite_node *node, int index, int rank)
{
    if (!kr_lite_optional_input(node, index))
        return NULL;
    kr_value *weights = kr_lite_weights(node, 0, index);
    kr_require_rank(node->builder->dims, weights, "a weight", rank);
    return weights;
}

/* The node writes the variables after its outputs, in the order of its inputs. */
static void update_state(const kr_lite_node *node, int input, kr_value *value)
{
    int output = node->op->outputs.count;
    for (int i = 0; i <= input; i++) {
        int slot = node->op->inputs.items[i];
        bool is_variable =
            slot != KR_OMITTED && kr_lite_declaration(node->scope->graph, slot)->is_variable;
        KR_REQUIRE(node->builder, i < input || is_variable, "its states must be variables");
        output += i < input && is_variable;
    }
    kr_lite_set_output(node, output,
                       kr_reshape(node->builder, value, kr_lite_raw_input(node, input)->shape));
}

/* ---- Cells that the composites have ---- */

static bool is_plain(const sweep *s)
{
    bool has_extras = s->projection || s->cell_clip > 0 || (s->is_lstm && !s->weights[INPUT_GATE]);
    for (int gate = 0; gate < GATE_COUNT; gate++)
        has_extras |= s->peepholes[gate] || s->norms[gate];
    return !has_extras && s->activation.kind != KR_CLIP;
}

/* The gates side by side in the composite's order, for one direction. */
static kr_value *joined(kr_builder *b, const sweep *s, kr_value *const *gates)
{
    kr_value *all = gates[CANDIDATE];
    if (s->is_lstm)
        all = kr_concat(
            b, KR_VALUES(gates[INPUT_GATE], gates[OUTPUT_GATE], gates[FORGET_GATE], all), 0);
    return kr_unsqueeze(b, all, 0);
}

static kr_value *run_composite(kr_builder *b, const sweep *s, kr_value *x, kr_value **states)
{
    kr_composite_attrs attrs =
        kr_usual_recurrence(b->arena, s->is_lstm ? KR_COMPOSITE_LSTM : KR_COMPOSITE_RNN,
                            s->is_backward ? KR_REVERSE : KR_FORWARD);
    kr_cell_function functions[] = {kr_activations[KR_SIGMOID], s->activation, s->activation};
    attrs.recurrent.functions =
        KR_COPY(b->arena, kr_cell_function, functions + !s->is_lstm, 2 + s->is_lstm);
    attrs.result_roles = 1 << KR_RNN_OUTPUTS | 1 << KR_RNN_LAST_H | s->is_lstm << KR_RNN_LAST_C;
    kr_roles in = {{[KR_RNN_X] = x, [KR_RNN_H] = states[0], [KR_RNN_C] = states[1]}};
    in.items[KR_RNN_W] = joined(b, s, s->weights);
    in.items[KR_RNN_R] = joined(b, s, s->recurrent);
    kr_value *bias = joined(b, s, s->biases);
    in.items[KR_RNN_B] = kr_concat(b, KR_VALUES(bias, kr_full(b, KR_F32, bias->shape, 0)), 1);
    kr_roles out = kr_composite(b, attrs, in);
    states[0] = out.items[KR_RNN_LAST_H];
    states[1] = out.items[KR_RNN_LAST_C];
    return kr_squeeze(b, out.items[KR_RNN_OUTPUTS], KR_AXIS(1));
}

/* ---- The others: with coupled gates, peepholes, layer norms, a projection or clipping ---- */

static kr_value *gate_sum(kr_builder *b, const sweep *s, int gate, kr_value *time, kr_value *h,
                          kr_value *c)
{
    const double epsilon = 1e-8;
    kr_value *sum = kr_gather(b, s->projected[gate], time, 0);
    sum = kr_add(b, sum, kr_dense(b, h, s->recurrent[gate], NULL));
    if (s->peepholes[gate])
        sum = kr_add(b, sum, kr_mul(b, c, s->peepholes[gate]));
    if (!s->norms[gate])
        return sum;
    return kr_add(b, kr_mul(b, kr_normalize(b, sum, KR_AXIS(2), epsilon), s->norms[gate]),
                  s->biases[gate]);
}

static kr_value *clipped(kr_builder *b, kr_value *x, float limit)
{
    return limit > 0 ? kr_clamp(b, x, -limit, limit) : x;
}

enum { H, OUTPUTS, C };

static void take_step(kr_builder *b, kr_value *index, kr_value **state, const void *argument)
{
    const sweep *s = argument;
    kr_value *time = kr_with_rank(b, index, 1), *h = state[H], *c = s->is_lstm ? state[C] : NULL;
    kr_value *y = kr_activate(b, s->activation, gate_sum(b, s, CANDIDATE, time, h, c));
    if (s->is_lstm) {
        kr_value *forget = kr_unary(b, KR_OP_SIGMOID, gate_sum(b, s, FORGET_GATE, time, h, c));
        kr_value *input = s->weights[INPUT_GATE]
                              ? kr_unary(b, KR_OP_SIGMOID, gate_sum(b, s, INPUT_GATE, time, h, c))
                              : kr_scalar_binary(b, KR_OP_SUB, 1, forget);
        kr_value *kept = kr_mul(b, forget, c);
        c = state[C] = clipped(b, kr_add(b, kept, kr_mul(b, input, y)), s->cell_clip);
        kr_value *output = kr_unary(b, KR_OP_SIGMOID, gate_sum(b, s, OUTPUT_GATE, time, h, c));
        y = kr_mul(b, output, kr_activate(b, s->activation, c));
    }
    if (s->projection)
        y = clipped(b, kr_dense(b, y, s->projection, s->projection_bias), s->projection_clip);
    state[H] = y;
    state[OUTPUTS] = kr_push_row(b, state[OUTPUTS], y, 0);
}

static kr_value *run_steps(kr_builder *b, sweep *s, kr_value *x, kr_value **states)
{
    kr_axes time = s->is_backward ? KR_AXIS(0) : 0;
    x = kr_reverse(b, x, time);
    for (int gate = 0; gate < GATE_COUNT; gate++)
        if (s->weights[gate])
            s->projected[gate] =
                kr_dense(b, x, s->weights[gate], s->norms[gate] ? NULL : s->biases[gate]);
    kr_value *outputs = kr_full(b, KR_F32, kr_shape_with(states[0]->shape, 0, kr_size(x, 0)), 0);
    kr_value *carried[] = {[H] = states[0], [OUTPUTS] = outputs, [C] = states[1]};
    kr_repeat(b, kr_size(x, 0), (kr_values){2 + s->is_lstm, carried}, take_step, s);
    states[0] = carried[H];
    states[1] = carried[C];
    return kr_reverse(b, carried[OUTPUTS], time);
}

/* ---- Reading a direction ---- */

static kr_value *run_sweep(kr_builder *b, sweep *s, kr_value *x)
{
    for (int gate = 0; gate < GATE_COUNT; gate++) {
        bool is_needed =
            gate == CANDIDATE || (s->is_lstm && gate != INPUT_GATE) || s->weights[gate];
        KR_REQUIRE(b, !is_needed || (s->weights[gate] && s->recurrent[gate] && s->biases[gate]),
                   "a gate lacks some of its weights");
    }
    kr_value *states[2] = {0};
    for (int i = 0; i <= s->is_lstm; i++) {
        kr_value *stored = kr_lite_raw_input(s->node, s->state_input + i);
        kr_dim size = i ? kr_size(s->weights[CANDIDATE], 0) : kr_size(s->recurrent[CANDIDATE], 1);
        states[i] = kr_reshape(b, stored, KR_SHAPE(1, kr_size(x, 1), size));
    }
    kr_value *outputs = is_plain(s) ? run_composite(b, s, x, states) : run_steps(b, s, x, states);
    for (int i = 0; i <= s->is_lstm; i++)
        update_state(s->node, s->state_input + i, states[i]);
    return outputs;
}

static sweep read_lstm(const kr_lite_node *node, int first, int states, int norms)
{
    enum { ACTIVATION, CELL_CLIP, PROJECTION_CLIP };
    sweep s = {node, true, .activation = activation_of(node, ACTIVATION), states};
    for (int gate = 0; gate < GATE_COUNT; gate++) {
        s.weights[gate] = weights_at(node, first + WEIGHTS + gate, 2);
        s.recurrent[gate] = weights_at(node, first + RECURRENT + gate, 2);
        s.biases[gate] = weights_at(node, first + BIASES + gate, 1);
        if (gate != CANDIDATE)
            s.peepholes[gate] = weights_at(node, first + PEEPHOLES + gate - (gate > CANDIDATE), 1);
        if (norms != ABSENT)
            s.norms[gate] = weights_at(node, norms + gate, 1);
    }
    s.projection = weights_at(node, first + PROJECTION, 2);
    s.projection_bias = weights_at(node, first + PROJECTION_BIAS, 1);
    s.cell_clip = kr_lite_float(node, CELL_CLIP);
    s.projection_clip = kr_lite_float(node, PROJECTION_CLIP);
    return s;
}

/* Its inputs are the two weights, the bias and the state. */
static sweep read_rnn(const kr_lite_node *node, int first, int activation)
{
    sweep s = {node, .activation = activation_of(node, activation), first + 3};
    s.weights[CANDIDATE] = weights_at(node, first, 2);
    s.recurrent[CANDIDATE] = weights_at(node, first + 1, 2);
    s.biases[CANDIDATE] = weights_at(node, first + 2, 1);
    return s;
}

/* ---- The operators ---- */

static kr_value *turned_unless(kr_builder *b, bool is_time_major, kr_value *x)
{
    return is_time_major ? x : kr_transpose(b, x, KR_PERM(1, 0, 2));
}

static kr_value *run_over_input(kr_builder *b, sweep *s, int input, bool is_time_major)
{
    kr_value *x = turned_unless(b, is_time_major, float_data(b, s->node, input, 3));
    return turned_unless(b, is_time_major, run_sweep(b, s, x));
}

static kr_value *run_one_step(kr_builder *b, sweep *s)
{
    return kr_squeeze(b, run_sweep(b, s, kr_unsqueeze(b, float_data(b, s->node, 0, 2), 0)),
                      KR_AXIS(0));
}

/* The backward direction reads the input at `auxiliary`, if that is given. */
static kr_value *run_both_ways(kr_builder *b, sweep sweeps[2], int auxiliary, bool is_time_major,
                               bool merges)
{
    const kr_lite_node *node = sweeps->node;
    for (int i = auxiliary + 1; i < node->op->inputs.count; i++)
        if (kr_lite_optional_input(node, i))
            kr_fail(b->ctx, KR_UNSUPPORTED, "it has weights for an auxiliary input");
    sweeps[1].is_backward = true;
    kr_value *forward = run_over_input(b, &sweeps[0], 0, is_time_major);
    kr_value *backward = run_over_input(
        b, &sweeps[1], kr_lite_has_input(node, auxiliary) ? auxiliary : 0, is_time_major);
    if (merges)
        return kr_concat(b, KR_VALUES(forward, backward), 2);
    KR_REQUIRE(b, node->op->outputs.count == 2, "it needs an output for each direction");
    kr_lite_set_output(node, 1, backward);
    return forward;
}

enum { ONE_STEP, SEQUENCE, BOTH_WAYS };

static kr_value *import_lstm(kr_builder *b, kr_lite_node *node)
{
    enum { KERNEL = 3, IS_TIME_MAJOR = 3 };
    enum { STATES = 1 + PER_DIRECTION, NORMS = STATES + 2 };
    if (node->row->variant == ONE_STEP && kr_lite_byte(node, KERNEL))
        kr_fail(b->ctx, KR_UNSUPPORTED,
                "it is of the basic kind, and kerf reads only the full one");
    sweep s = read_lstm(node, 1, STATES, NORMS);
    return node->row->variant == ONE_STEP
               ? run_one_step(b, &s)
               : run_over_input(b, &s, 0, kr_lite_byte(node, IS_TIME_MAJOR));
}

static kr_value *import_bidirectional_lstm(kr_builder *b, kr_lite_node *node)
{
    enum { MERGES = 3, IS_TIME_MAJOR };
    enum { STATES = 1 + 2 * PER_DIRECTION, AUXILIARY = STATES + 4 };
    sweep sweeps[2];
    for (int i = 0; i < 2; i++)
        sweeps[i] = read_lstm(node, 1 + i * PER_DIRECTION, STATES + 2 * i, ABSENT);
    bool is_time_major = kr_flat_int(node->op->options, IS_TIME_MAJOR, KR_U8, true);
    return run_both_ways(b, sweeps, AUXILIARY, is_time_major, kr_lite_byte(node, MERGES));
}

static kr_value *import_rnn(kr_builder *b, kr_lite_node *node)
{
    enum { IS_TIME_MAJOR, ACTIVATION, MERGES };
    enum { SECOND_DIRECTION = 5, AUXILIARY = 9 };
    sweep sweeps[2] = {read_rnn(node, 1, node->row->variant == ONE_STEP ? 0 : ACTIVATION)};
    if (node->row->variant == ONE_STEP)
        return run_one_step(b, sweeps);
    if (node->row->variant == SEQUENCE)
        return run_over_input(b, sweeps, 0, kr_lite_byte(node, IS_TIME_MAJOR));
    sweeps[1] = read_rnn(node, SECOND_DIRECTION, ACTIVATION);
    return run_both_ways(b, sweeps, AUXILIARY, kr_lite_byte(node, IS_TIME_MAJOR),
                         kr_lite_byte(node, MERGES));
}

/* Each filter remembers its last few responses, and weighs them. A unit adds up `rank` filters. */
static kr_value *import_svdf(kr_builder *b, kr_lite_node *node)
{
    enum { RANK, ACTIVATION };
    enum { DATA, FEATURES, TIME_WEIGHTS, BIAS, STATE };
    kr_value *x = float_data(b, node, DATA, 2), *features = weights_at(node, FEATURES, 2);
    kr_value *weights = weights_at(node, TIME_WEIGHTS, 2), *bias = weights_at(node, BIAS, 1);
    int rank = kr_lite_int(node, RANK, 0);
    KR_REQUIRE(b, features && weights && rank > 0,
               "it needs both its weights, and a positive rank");
    kr_shape shape = kr_shape_insert(b->ctx, weights->shape, 0, kr_size(x, 0));
    kr_value *memory = kr_reshape(b, kr_lite_raw_input(node, STATE), shape);
    memory = kr_push_row(b, memory, kr_unsqueeze(b, kr_dense(b, x, features, NULL), 2), 2);
    update_state(node, STATE, memory);
    kr_value *terms = kr_split_axis(b, kr_mul(b, memory, weights), 1,
                                    KR_SHAPE(kr_dim_floor_div(b->dims, shape.dims[1], rank), rank));
    kr_value *y = kr_squeeze(b, kr_reduce(b, KR_OP_REDUCE_SUM, terms, kr_axes_between(2, 4)),
                             kr_axes_between(2, 4));
    return kr_activate(b, activation_of(node, ACTIVATION), bias ? kr_add(b, y, bias) : y);
}

const kr_lite_op kr_lite_recurrent_ops[] = {
    KR_LITE_OP(BIDIRECTIONAL_SEQUENCE_LSTM, import_bidirectional_lstm),
    KR_LITE_OP(BIDIRECTIONAL_SEQUENCE_RNN, import_rnn, BOTH_WAYS),
    KR_LITE_OP(LSTM, import_lstm, ONE_STEP),
    KR_LITE_OP(RNN, import_rnn, ONE_STEP),
    KR_LITE_OP(SVDF, import_svdf),
    KR_LITE_OP(UNIDIRECTIONAL_SEQUENCE_LSTM, import_lstm, SEQUENCE),
    KR_LITE_OP(UNIDIRECTIONAL_SEQUENCE_RNN, import_rnn, SEQUENCE),
    {0},
};
