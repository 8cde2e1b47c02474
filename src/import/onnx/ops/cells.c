#include "import/onnx/ops/cells.h"

#include <math.h>

static const struct {
    int gates, function_count;
    const char *defaults[KR_MAX_CELL_FUNCTIONS];
} kinds[] = {
    [KR_RNN] = {1, 1, {"Tanh"}},
    [KR_GRU] = {3, 2, {"Sigmoid", "Tanh"}},
    [KR_LSTM] = {4, 3, {"Sigmoid", "Tanh", "Tanh"}},
};

static void read_functions(kr_builder *b, kr_onnx_node *node, kr_cell *cell, int direction)
{
    kr_onnx_strings names = kr_onnx_string_list(node, "activations");
    kr_onnx_floats alphas = kr_onnx_float_list(node, "activation_alpha");
    kr_onnx_floats betas = kr_onnx_float_list(node, "activation_beta");
    int count = kinds[cell->kind].function_count, end = (direction + 1) * count;
    KR_REQUIRE(b, names.count == 0 || names.count >= end, "each direction needs %d activations",
               count);
    for (int i = 0; i < end; i++) {
        const char *name = names.count ? names.items[i] : kinds[cell->kind].defaults[i % count];
        cell->functions[i % count] = kr_activation_named(b, name, &alphas, &betas);
    }
}

static void read_form(kr_builder *b, kr_onnx_node *node, kr_cell *cell, int direction)
{
    cell->clip = kr_onnx_float(node, "clip", INFINITY);
    KR_REQUIRE(b, cell->clip > 0, "clip must be positive");
    cell->couples_gates = cell->kind == KR_LSTM && kr_onnx_int(node, "input_forget", 0);
    cell->linear_before_reset = cell->kind == KR_GRU && kr_onnx_int(node, "linear_before_reset", 0);
    read_functions(b, node, cell, direction);
}

/* One direction's part of an optional input [directions, size], as [1, 1, size]. */
static kr_value *vector_input(kr_builder *b, kr_onnx_node *node, int index, const char *name,
                              int direction, kr_shape shape)
{
    kr_value *all = kr_onnx_optional_input(node, index);
    if (!all)
        return NULL;
    kr_onnx_require_shape(b, all, name, shape);
    return kr_with_rank(b, kr_slice_axis(b, all, 0, direction, 1, 1), 3);
}

static kr_value *matrix_input(kr_builder *b, kr_value *all, const char *name, int direction,
                              kr_shape shape)
{
    kr_onnx_require_shape(b, all, name, shape);
    return kr_transpose(b, kr_slice_axis(b, all, 0, direction, 1, 1), KR_PERM(0, 2, 1));
}

/* `count` gates of those that lie side by side. */
static kr_value *gates(kr_builder *b, const kr_cell *cell, kr_value *all, int first, int count)
{
    kr_dim start = kr_dim_mul(b->dims, first, cell->hidden);
    return kr_slice_axis(b, all, 2, start, kr_dim_mul(b->dims, count, cell->hidden), 1);
}

static void read_weights(kr_builder *b, kr_onnx_node *node, kr_cell *cell, int direction,
                         int directions)
{
    int count = kinds[cell->kind].gates;
    kr_dim width = kr_dim_mul(b->dims, count, cell->hidden),
           inputs = kr_size(kr_onnx_input(node, 0), 2);
    cell->input_weights = matrix_input(b, kr_onnx_input(node, 1), "W", direction,
                                       KR_SHAPE(directions, width, inputs));
    cell->recurrent_weights = matrix_input(b, kr_onnx_input(node, 2), "R", direction,
                                           KR_SHAPE(directions, width, cell->hidden));
    kr_value *biases = vector_input(b, node, 3, "B", direction,
                                    KR_SHAPE(directions, kr_dim_mul(b->dims, 2, width)));
    if (biases) {
        cell->input_bias = gates(b, cell, biases, 0, count);
        cell->recurrent_bias = gates(b, cell, biases, count, count);
    }
    if (cell->kind == KR_LSTM)
        cell->peepholes = vector_input(b, node, 7, "P", direction,
                                       KR_SHAPE(directions, kr_dim_mul(b->dims, 3, cell->hidden)));
}

kr_cell kr_onnx_cell(kr_builder *b, kr_onnx_node *node, int direction, int directions)
{
    const kr_value *recurrent = kr_onnx_input(node, 2);
    kr_require_rank(b->dims, recurrent, "R", 3);
    kr_cell cell = {kr_onnx_variant(node), kr_size(recurrent, 2)};
    if (kr_onnx_has(node, "hidden_size"))
        cell.hidden = kr_onnx_count(b, node, "hidden_size");
    read_form(b, node, &cell, direction);
    read_weights(b, node, &cell, direction, directions);
    return cell;
}

kr_recurrent_attrs kr_describe_cells(kr_builder *b, kr_onnx_node *node, kr_direction direction)
{
    kr_cell cell = {kr_onnx_variant(node)};
    KR_LIST(kr_cell_function) functions = {0};
    for (int d = 0; d < (direction == KR_BIDIRECTIONAL ? 2 : 1); d++) {
        read_form(b, node, &cell, d);
        for (int i = 0; i < kinds[cell.kind].function_count; i++)
            KR_PUSH(b->arena, functions, kr_describe_activation(cell.functions[i]));
    }
    return (kr_recurrent_attrs){.direction = direction,
                                .batch_first = kr_onnx_int(node, "layout", 0),
                                .clip = cell.clip,
                                .couples_gates = cell.couples_gates,
                                .linear_before_reset = cell.linear_before_reset,
                                .function_count = functions.count,
                                .functions = functions.items};
}

kr_value *kr_cell_project(kr_builder *b, const kr_cell *cell, kr_value *x)
{
    kr_value *projected = kr_matmul(b, x, cell->input_weights), *bias = cell->input_bias;
    if (bias && !cell->linear_before_reset)
        bias = kr_add(b, bias, cell->recurrent_bias);
    return bias ? kr_add(b, projected, bias) : projected;
}

static kr_value *activate(kr_builder *b, const kr_cell *cell, int function, kr_value *x)
{
    return kr_activate(b, cell->functions[function], kr_clamp(b, x, -cell->clip, cell->clip));
}

/* The input, output or forget gate, which may peep at the cell state. */
static kr_value *lstm_gate(kr_builder *b, const kr_cell *cell, kr_value *sums, int gate,
                           kr_value *c)
{
    kr_value *sum = gates(b, cell, sums, gate, 1);
    if (cell->peepholes)
        sum = kr_add(b, sum, kr_mul(b, c, gates(b, cell, cell->peepholes, gate, 1)));
    return activate(b, cell, 0, sum);
}

static kr_cell_state lstm_step(kr_builder *b, const kr_cell *cell, kr_value *sums, kr_value *c)
{
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    kr_value *input = lstm_gate(b, cell, sums, INPUT, c);
    kr_value *forget = cell->couples_gates ? kr_scalar_binary(b, KR_OP_SUB, 1, input)
                                           : lstm_gate(b, cell, sums, FORGET, c);
    kr_value *candidate = activate(b, cell, 1, gates(b, cell, sums, CANDIDATE, 1));
    kr_value *kept = kr_mul(b, forget, c);
    c = kr_add(b, kept, kr_mul(b, input, candidate));
    kr_value *output = lstm_gate(b, cell, sums, OUTPUT, c);
    return (kr_cell_state){2, {kr_mul(b, output, kr_activate(b, cell->functions[2], c)), c}};
}

static kr_cell_state gru_step(kr_builder *b, const kr_cell *cell, kr_value *projected, kr_value *h)
{
    enum { UPDATE, RESET, CANDIDATE };
    kr_value *weights = cell->recurrent_weights;
    bool linear = cell->linear_before_reset;
    kr_value *recurrent = kr_matmul(b, h, linear ? weights : gates(b, cell, weights, UPDATE, 2));
    if (linear && cell->recurrent_bias)
        recurrent = kr_add(b, recurrent, cell->recurrent_bias);
    kr_value *both = gates(b, cell, projected, UPDATE, 2);
    both = activate(b, cell, 0, kr_add(b, both, gates(b, cell, recurrent, UPDATE, 2)));
    kr_value *update = gates(b, cell, both, UPDATE, 1), *reset = gates(b, cell, both, RESET, 1);

    kr_value *memory = kr_mul(b, reset, linear ? gates(b, cell, recurrent, CANDIDATE, 1) : h);
    if (!linear)
        memory = kr_matmul(b, memory, gates(b, cell, weights, CANDIDATE, 1));
    kr_value *candidate =
        activate(b, cell, 1, kr_add(b, memory, gates(b, cell, projected, CANDIDATE, 1)));
    return (kr_cell_state){1, {kr_add(b, candidate, kr_mul(b, update, kr_sub(b, h, candidate)))}};
}

kr_cell_state kr_cell_step(kr_builder *b, const kr_cell *cell, kr_value *projected,
                           kr_cell_state state)
{
    if (cell->kind == KR_GRU)
        return gru_step(b, cell, projected, state.items[0]);
    kr_value *sums = kr_add(b, projected, kr_matmul(b, state.items[0], cell->recurrent_weights));
    return cell->kind == KR_LSTM ? lstm_step(b, cell, sums, state.items[1])
                                 : (kr_cell_state){1, {activate(b, cell, 0, sums)}};
}
