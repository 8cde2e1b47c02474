/* RNN, GRU and LSTM, as layers and as single cells. */
#include "formulas/activations.h"
#include "formulas/cells.h"
#include "formulas/shapes.h"
#include "import/pytorch/ops/shared.h"

enum { TANH, RELU, GRU, LSTM };

/* The composite has its gates in another order. */
static kr_value *reordered(kr_builder *b, int kind, kr_value *x)
{
    kr_shape order = kind == LSTM  ? KR_SHAPE(0, 3, 1, 2)
                     : kind == GRU ? KR_SHAPE(1, 0, 2)
                                   : KR_SHAPE(0);
    kr_require_least_rank(b, x, 1);
    kr_dim hidden = kr_dim_floor_div(b->dims, kr_size(x, 0), order.rank);
    kr_value *gates[4];
    for (int i = 0; i < order.rank; i++)
        gates[i] = kr_slice_axis(b, x, 0, kr_dim_mul(b->dims, hidden, order.dims[i]), hidden, 1);
    return kr_concat(b, (kr_values){order.rank, gates}, 0);
}

/* Of one direction. The last three may be NULL. */
typedef struct weights {
    kr_value *input, *recurrent, *input_bias, *recurrent_bias, *projection;
} weights;

typedef struct layer {
    int kind, directions;
    weights weights[2];
    kr_value *state[KR_MAX_CELL_STATES]; /* [direction, batch, size], before and then after */
} layer;

/* [direction, ..., hidden] times the transposed projections. */
static kr_value *projected(kr_builder *b, const layer *l, kr_value *x)
{
    if (!l->weights[0].projection)
        return x;
    kr_value *matrices[] = {l->weights[0].projection, l->weights[1].projection};
    return kr_matmul(b, x,
                     kr_move_axis(b, kr_stack(b, (kr_values){l->directions, matrices}, 0), 2, 1));
}

/* A projection is merged into the recurrent weights, so the state is what comes before it. */
static kr_roles operands_of(kr_builder *b, const layer *l, kr_value *x)
{
    kr_value *parts[3][2] = {0};
    for (int d = 0; d < l->directions; d++) {
        weights w = l->weights[d];
        parts[0][d] = reordered(b, l->kind, w.input);
        parts[1][d] = reordered(
            b, l->kind, w.projection ? kr_matmul(b, w.recurrent, w.projection) : w.recurrent);
        if (w.input_bias && w.recurrent_bias) {
            kr_value *first = reordered(b, l->kind, w.input_bias);
            parts[2][d] =
                kr_concat(b, KR_VALUES(first, reordered(b, l->kind, w.recurrent_bias)), 0);
        }
    }
    kr_roles in = {{x}};
    for (int i = 0; i < 3 && parts[i][0]; i++)
        in.items[KR_RNN_W + i] = kr_stack(b, (kr_values){l->directions, parts[i]}, 0);
    for (int i = 0; i < KR_MAX_CELL_STATES; i++)
        in.items[KR_RNN_H + i] =
            l->state[i] && !kr_is_splat(b, l->state[i], 0) ? l->state[i] : NULL;
    if (in.items[KR_RNN_H] && l->weights[0].projection)
        kr_fail(b->ctx, KR_UNSUPPORTED, "it has both proj_size and an initial hidden state");
    return in;
}

/* x and the result are [time, batch, features]. */
static kr_value *run_layer(kr_builder *b, layer *l, kr_value *x)
{
    kr_composite_kind kind = l->kind == LSTM  ? KR_COMPOSITE_LSTM
                             : l->kind == GRU ? KR_COMPOSITE_GRU
                                              : KR_COMPOSITE_RNN;
    kr_composite_attrs attrs =
        kr_usual_recurrence(b->arena, kind, l->directions == 2 ? KR_BIDIRECTIONAL : KR_FORWARD);
    attrs.recurrent.linear_before_reset = l->kind == GRU;
    if (l->kind == RELU)
        attrs.recurrent.functions =
            KR_COPY(b->arena, kr_cell_function,
                    ((kr_cell_function[]){kr_activations[KR_RELU], kr_activations[KR_RELU]}), 2);
    attrs.result_roles = l->kind == LSTM ? 7 : 3;
    kr_require_rank(b->dims, x, "the input", 3);
    kr_dim_assume_positive(b->dims, kr_size(x, 0));
    kr_roles out = kr_composite(b, attrs, operands_of(b, l, x));
    l->state[0] = projected(b, l, out.items[KR_RNN_LAST_H]);
    l->state[1] = out.items[KR_RNN_LAST_C];
    return kr_merge_axes(b, kr_move_axis(b, projected(b, l, out.items[KR_RNN_OUTPUTS]), 1, 2), 2,
                         4);
}

static kr_values states_of(kr_builder *b, kr_aten_node *node)
{
    kr_values states = kr_aten_values(node, kr_aten_at(node, 1));
    KR_REQUIRE(b, states.count == 1 + (node->variant == LSTM), "it has the wrong number of states");
    return states;
}

static void import_layers(kr_builder *b, kr_aten_node *node)
{
    bool trains = kr_aten_flag(node, "train"), drops = kr_aten_real(node, "dropout", 0) != 0;
    if (trains && drops)
        kr_fail(b->ctx, KR_UNSUPPORTED,
                "it is in training mode, and drops at random\n" KR_EVAL_ADVICE);
    kr_values states = states_of(b, node), all = kr_aten_values(node, kr_aten_at(node, 2));
    int directions = 1 + kr_aten_flag(node, "bidirectional"),
        biases = 2 * kr_aten_flag(node, "has_biases");
    int64_t count = kr_aten_int(node, "num_layers", 1);
    int64_t each = count > 0 ? all.count / (count * directions) : 0;
    KR_REQUIRE(b, each == 2 + biases || (each == 3 + biases && node->variant == LSTM),
               "it has the wrong number of weights");
    int time = kr_aten_flag(node, "batch_first");
    kr_value *x = kr_move_axis(b, kr_aten_input(node, 0), time, 0), **next = all.items;
    kr_value **finals = KR_NEW(b->arena, kr_value *, KR_MAX_CELL_STATES * count);
    for (int64_t i = 0; i < count; i++) {
        layer l = {node->variant, directions};
        for (int d = 0; d < directions; d++, next += each)
            l.weights[d] = (weights){next[0], next[1], biases ? next[2] : NULL,
                                     biases ? next[3] : NULL, each % 2 ? next[each - 1] : NULL};
        for (int s = 0; s < states.count; s++)
            l.state[s] = kr_slice_axis(b, states.items[s], 0, i * directions, directions, 1);
        x = run_layer(b, &l, x);
        for (int s = 0; s < states.count; s++)
            finals[s * count + i] = l.state[s];
    }
    kr_aten_set(node, kr_move_axis(b, x, 0, time));
    for (int s = 0; s < states.count; s++)
        kr_aten_set_output(node, 1 + s,
                           kr_concat(b, (kr_values){(int)count, finals + s * count}, 0));
}

static void import_cell(kr_builder *b, kr_aten_node *node)
{
    kr_values states = states_of(b, node);
    layer l = {node->variant, 1};
    weights *w = l.weights;
    w->input = kr_aten_input(node, 2);
    w->recurrent = kr_aten_input(node, 3);
    w->input_bias = kr_aten_optional(node, "b_ih");
    w->recurrent_bias = kr_aten_optional(node, "b_hh");
    if (!w->input_bias != !w->recurrent_bias) {
        kr_value *given = w->input_bias ? w->input_bias : w->recurrent_bias;
        *(w->input_bias ? &w->recurrent_bias : &w->input_bias) =
            kr_full(b, given->dtype, given->shape, 0);
    }
    for (int s = 0; s < states.count; s++)
        l.state[s] = kr_unsqueeze(b, states.items[s], 0);
    run_layer(b, &l, kr_unsqueeze(b, kr_aten_input(node, 0), 0));
    for (int s = 0; s < states.count; s++)
        kr_aten_set_output(node, s, kr_squeeze(b, l.state[s], KR_AXIS(0)));
}

const kr_aten_op kr_aten_recurrent_ops[] = {
    {"gru.input", import_layers, GRU},
    {"gru_cell", import_cell, GRU},
    {"lstm.input", import_layers, LSTM, .limits = "proj_size with an initial hidden state"},
    {"lstm_cell", import_cell, LSTM},
    {"rnn_relu.input", import_layers, RELU},
    {"rnn_relu_cell", import_cell, RELU},
    {"rnn_tanh.input", import_layers, TANH},
    {"rnn_tanh_cell", import_cell, TANH},
    {0},
};
