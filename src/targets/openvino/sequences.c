/* RNN, GRU and LSTM as OpenVINO's sequences, which have the batch first in every operand. */
#include <math.h>
#include <string.h>

#include "ir/composite.h"
#include "targets/openvino/emitter.h"

static const struct {
    const char *type, *activations;
    int gates, states;
} cells[] = {
    [KR_COMPOSITE_RNN] = {"RNNSequence-5", "tanh", 1, 1},
    [KR_COMPOSITE_GRU] = {"GRUSequence-5", "sigmoid,tanh", 3, 1},
    [KR_COMPOSITE_LSTM] = {"LSTMSequence-5", "sigmoid,tanh,tanh", 4, 2},
};

static int direction_count(const kr_node *node)
{
    return node->attrs.composite.recurrent.direction == KR_BIDIRECTIONAL ? 2 : 1;
}

static bool has_usual_functions(const kr_node *node)
{
    const kr_composite_attrs *attrs = &node->attrs.composite;
    int each = attrs->recurrent.function_count / direction_count(node);
    for (int i = 0; i < attrs->recurrent.function_count; i++) {
        bool is_gate = attrs->kind != KR_COMPOSITE_RNN && i % each == 0;
        if (strcmp(attrs->recurrent.functions[i].name, is_gate ? "Sigmoid" : "Tanh") != 0)
            return false;
    }
    return true;
}

/* The plugin turns the other forms into loops itself, or gets them wrong. */
const char *kr_ov_check_sequence(kr_builder *b, const kr_node *node)
{
    const kr_recurrent_attrs *attrs = &node->attrs.composite.recurrent;
    kr_roles in = kr_operand_roles(node);
    if (!has_usual_functions(node) || isfinite(attrs->clip) || attrs->couples_gates ||
        in.items[KR_RNN_PEEPHOLES])
        return "the cell is not the usual one";
    for (int role = KR_RNN_W; role <= KR_RNN_B; role++)
        if (in.items[role] && !kr_constant_of(in.items[role]))
            return "the weights are not constant";
    kr_dim steps = kr_size(in.items[KR_RNN_X], attrs->batch_first);
    const kr_value *lengths = in.items[KR_RNN_LENGTHS];
    if (lengths && !(kr_is_static(steps) && kr_is_splat(b, lengths, (double)steps)))
        return "the sequences may differ in length";
    return NULL;
}

/* An LSTM's gates lie along axis 1: input, output, forget and candidate. OpenVINO wants forget,
 * input, candidate and output. */
static int in_gate_order(kr_ov_emitter *e, const kr_constant *c)
{
    static const int order[] = {2, 0, 3, 1};
    if (e->node->attrs.composite.kind == KR_COMPOSITE_LSTM) {
        const kr_constant *gates[KR_COUNT_OF(order)];
        int64_t size = c->shape.dims[1] / KR_COUNT_OF(order);
        for (int i = 0; i < KR_COUNT_OF(order); i++)
            gates[i] = kr_constant_slice(e->arena, c, 1, order[i] * size, size, 1);
        c = kr_constant_concat(e->arena, gates, KR_COUNT_OF(order), 1);
    }
    return kr_ov_weights(e, c, c->shape);
}

/* The sum of the input's and the state's. A GRU that resets after its product keeps the two apart
 * for the last gate. */
static const kr_constant *joint_bias(kr_ov_emitter *e, const kr_value *both, int64_t hidden)
{
    const kr_composite_attrs *attrs = &e->node->attrs.composite;
    int64_t width = cells[attrs->kind].gates * hidden;
    int64_t apart = attrs->recurrent.linear_before_reset ? hidden : 0;
    kr_shape shape = KR_SHAPE(direction_count(e->node), width + apart);
    float *sums = KR_NEW(e->arena, float, kr_static_count(shape));
    const double *given = both ? kr_constant_reals(e->arena, kr_constant_of(both)) : NULL;
    for (int d = 0; given && d < shape.dims[0]; d++) {
        float *row = sums + d * shape.dims[1];
        for (int64_t i = 0; i < width; i++) {
            row[i] += (float)given[2 * width * d + i];
            row[i < width - apart ? i : i + apart] += (float)given[2 * width * d + width + i];
        }
    }
    return kr_constant_view(e->arena, KR_F32, shape, sums, NULL);
}

static int transposed(kr_ov_emitter *e, int x, kr_perm perm)
{
    kr_shape list = {perm.rank}, shape = kr_shape_permute(kr_ov_at(e, x)->shape, perm);
    for (int i = 0; i < perm.rank; i++)
        list.dims[i] = perm.axes[i];
    int axes = kr_ov_size_list(e, list);
    return kr_ov_add(e, "Transpose-1", NULL, KR_OV_PORTS(x, axes), KR_F32, shape);
}

/* Between the node's layout and OpenVINO's, for the input or a state. */
static int swap_layout(kr_ov_emitter *e, int x)
{
    return e->node->attrs.composite.recurrent.batch_first ? x : transposed(e, x, KR_PERM(1, 0, 2));
}

static int filled(kr_ov_emitter *e, int scalar, kr_shape shape)
{
    int sizes = kr_ov_size_list(e, shape);
    return kr_ov_add(e, "Broadcast-3", "mode=\"numpy\"", KR_OV_PORTS(scalar, sizes),
                     kr_ov_at(e, scalar)->dtype, shape);
}

/* `state` is the shape [batch, directions, hidden]. */
static kr_ov_ports sequence_inputs(kr_ov_emitter *e, kr_shape state, kr_dim steps)
{
    kr_roles in = kr_operand_roles(e->node);
    int *ports = KR_NEW(e->arena, int, KR_MAX_ROLES), count = 0;
    ports[count++] = swap_layout(e, kr_ov_input(e, KR_RNN_X));
    for (int i = 0; i < cells[e->node->attrs.composite.kind].states; i++) {
        const kr_value *given = in.items[KR_RNN_H + i];
        ports[count++] = given ? swap_layout(e, kr_ov_port_of(e, given))
                               : filled(e, kr_ov_scalar(e, KR_F32, 0), state);
    }
    ports[count++] = filled(e, kr_ov_size_list(e, KR_SHAPE(steps)), KR_SHAPE(state.dims[0]));
    ports[count++] = in_gate_order(e, kr_constant_of(in.items[KR_RNN_W]));
    ports[count++] = in_gate_order(e, kr_constant_of(in.items[KR_RNN_R]));
    ports[count++] = in_gate_order(e, joint_bias(e, in.items[KR_RNN_B], state.dims[2]));
    return (kr_ov_ports){count, ports};
}

static const char *sequence_data(kr_ov_emitter *e, int64_t hidden)
{
    static const char *const directions[] = {"forward", "reverse", "bidirectional"};
    const kr_composite_attrs *attrs = &e->node->attrs.composite;
    return kr_format(e->arena,
                     "direction=\"%s\" hidden_size=\"%lld\" activations=\"%s\" "
                     "activations_alpha=\"\" activations_beta=\"\" clip=\"0\"%s",
                     directions[attrs->recurrent.direction], (long long)hidden,
                     cells[attrs->kind].activations,
                     attrs->recurrent.linear_before_reset ? " linear_before_reset=\"true\"" : "");
}

int kr_ov_emit_sequence(kr_ov_emitter *e)
{
    const kr_node *node = e->node;
    kr_composite_kind kind = node->attrs.composite.kind;
    bool batch_first = node->attrs.composite.recurrent.batch_first;
    const kr_value *x = node->inputs[KR_RNN_X];
    kr_dim steps = kr_size(x, batch_first), hidden = kr_size(node->inputs[KR_RNN_R], 2);
    kr_shape state = KR_SHAPE(kr_size(x, !batch_first), direction_count(node), hidden);
    kr_ov_ports inputs = sequence_inputs(e, state, steps);

    kr_ov_layer *layer = kr_ov_new_layer(e, cells[kind].type, sequence_data(e, hidden), inputs);
    int first = kr_ov_new_port(e, layer, KR_F32, kr_shape_insert(e->builder->ctx, state, 2, steps));
    for (int i = 0; i < cells[kind].states; i++)
        kr_ov_new_port(e, layer, KR_F32, state);

    kr_roles out = kr_result_roles(node);
    if (out.items[KR_RNN_OUTPUTS])
        e->ports[out.items[KR_RNN_OUTPUTS]->id] =
            transposed(e, first, batch_first ? KR_PERM(0, 2, 1, 3) : KR_PERM(2, 1, 0, 3));
    for (int role = KR_RNN_LAST_H; role <= KR_RNN_LAST_C; role++)
        if (out.items[role])
            e->ports[out.items[role]->id] = swap_layout(e, first + role);
    return e->ports[node->outputs->id];
}
