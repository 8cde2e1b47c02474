#include "formulas/cells.h"

#include <math.h>

#include "formulas/activations.h"

static const struct {
    int gates, function_count;
    kr_activation usual[3];
} kinds[] = {
    [KR_COMPOSITE_RNN] = {1, 1, {KR_TANH}},
    [KR_COMPOSITE_GRU] = {3, 2, {KR_SIGMOID, KR_TANH}},
    [KR_COMPOSITE_LSTM] = {4, 3, {KR_SIGMOID, KR_TANH, KR_TANH}},
};

kr_composite_attrs kr_usual_recurrence(kr_arena *arena, kr_composite_kind kind,
                                       kr_direction direction)
{
    int each = kinds[kind].function_count, count = each * kr_direction_count(direction);
    kr_cell_function *functions = KR_NEW(arena, kr_cell_function, count);
    for (int i = 0; i < count; i++)
        functions[i] = kr_activations[kinds[kind].usual[i % each]];
    return (kr_composite_attrs){.kind = kind,
                                .recurrent = {direction, .clip = INFINITY, .function_count = count,
                                              .functions = functions}};
}

/* One direction's part of an optional input [directions, size], as [1, 1, size]. */
static kr_value *vector_operand(kr_builder *b, kr_value *all, const char *name, int direction,
                                kr_shape shape)
{
    if (!all)
        return NULL;
    kr_require_shape(b, all, name, shape);
    return kr_with_rank(b, kr_slice_axis(b, all, 0, direction, 1, 1), 3);
}

static kr_value *matrix_operand(kr_builder *b, kr_value *all, const char *name, int direction,
                                kr_shape shape)
{
    kr_require_shape(b, all, name, shape);
    return kr_transpose(b, kr_slice_axis(b, all, 0, direction, 1, 1), KR_PERM(0, 2, 1));
}

/* `count` gates of those that lie side by side. */
static kr_value *gates(kr_builder *b, const kr_cell *cell, kr_value *all, int first, int count)
{
    kr_dim start = kr_dim_mul(b->dims, first, cell->hidden);
    return kr_slice_axis(b, all, 2, start, kr_dim_mul(b->dims, count, cell->hidden), 1);
}

static void read_weights(kr_builder *b, kr_roles in, kr_cell *cell, int direction, int directions)
{
    int count = kinds[cell->kind].gates;
    kr_dim width = kr_dim_mul(b->dims, count, cell->hidden),
           inputs = kr_size(in.items[KR_RNN_X], 2);
    cell->input_weights =
        matrix_operand(b, in.items[KR_RNN_W], "W", direction, KR_SHAPE(directions, width, inputs));
    cell->recurrent_weights = matrix_operand(b, in.items[KR_RNN_R], "R", direction,
                                             KR_SHAPE(directions, width, cell->hidden));
    kr_value *biases = vector_operand(b, in.items[KR_RNN_B], "B", direction,
                                      KR_SHAPE(directions, kr_dim_mul(b->dims, 2, width)));
    if (biases) {
        cell->input_bias = gates(b, cell, biases, 0, count);
        cell->recurrent_bias = gates(b, cell, biases, count, count);
    }
    if (cell->kind == KR_COMPOSITE_LSTM)
        cell->peepholes =
            vector_operand(b, in.items[KR_RNN_PEEPHOLES], "P", direction,
                           KR_SHAPE(directions, kr_dim_mul(b->dims, 3, cell->hidden)));
}

kr_cell kr_cell_of(kr_builder *b, const kr_composite_attrs *attrs, kr_roles in, int direction)
{
    kr_require_rank(b->dims, in.items[KR_RNN_R], "R", 3);
    kr_cell cell = {attrs->kind, attrs->recurrent.hidden_size, attrs->recurrent};
    cell.hidden = cell.hidden ? cell.hidden : kr_size(in.items[KR_RNN_R], 2);
    cell.form.functions += (ptrdiff_t)direction * kinds[cell.kind].function_count;
    read_weights(b, in, &cell, direction, kr_direction_count(cell.form.direction));
    return cell;
}

kr_value *kr_cell_project(kr_builder *b, const kr_cell *cell, kr_value *x)
{
    kr_value *projected = kr_matmul(b, x, cell->input_weights), *bias = cell->input_bias;
    if (bias && !cell->form.linear_before_reset)
        bias = kr_add(b, bias, cell->recurrent_bias);
    return bias ? kr_add(b, projected, bias) : projected;
}

static kr_value *activate(kr_builder *b, const kr_cell *cell, int function, kr_value *x)
{
    return kr_activate(b, cell->form.functions[function],
                       kr_clamp(b, x, -cell->form.clip, cell->form.clip));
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
    kr_value *forget = cell->form.couples_gates ? kr_scalar_binary(b, KR_OP_SUB, 1, input)
                                                : lstm_gate(b, cell, sums, FORGET, c);
    kr_value *candidate = activate(b, cell, 1, gates(b, cell, sums, CANDIDATE, 1));
    kr_value *kept = kr_mul(b, forget, c);
    c = kr_add(b, kept, kr_mul(b, input, candidate));
    kr_value *output = lstm_gate(b, cell, sums, OUTPUT, c);
    return (kr_cell_state){2, {kr_mul(b, output, kr_activate(b, cell->form.functions[2], c)), c}};
}

static kr_cell_state gru_step(kr_builder *b, const kr_cell *cell, kr_value *projected, kr_value *h)
{
    enum { UPDATE, RESET, CANDIDATE };
    kr_value *weights = cell->recurrent_weights;
    bool linear = cell->form.linear_before_reset;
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
    if (cell->kind == KR_COMPOSITE_GRU)
        return gru_step(b, cell, projected, state.items[0]);
    kr_value *sums = kr_add(b, projected, kr_matmul(b, state.items[0], cell->recurrent_weights));
    return cell->kind == KR_COMPOSITE_LSTM ? lstm_step(b, cell, sums, state.items[1])
                                           : (kr_cell_state){1, {activate(b, cell, 0, sums)}};
}
