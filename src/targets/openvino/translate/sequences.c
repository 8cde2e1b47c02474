/* RNN, GRU and LSTM as OpenVINO's sequences, which have the batch first in every operand. */
#include <math.h>
#include <string.h>

#include "ir/composite.h"
#include "targets/openvino/translate/translate.h"

static const struct {
    const char *layer;
    int gates, states;
} cells[] = {
    [KR_COMPOSITE_RNN] = {"RNNSequence-5 activations=tanh", 1, 1},
    [KR_COMPOSITE_GRU] = {"GRUSequence-5 activations=sigmoid,tanh", 3, 1},
    [KR_COMPOSITE_LSTM] = {"LSTMSequence-5 activations=sigmoid,tanh,tanh", 4, 2},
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

/* The CPU plugin (seen in 2026.5) may replace the Transpose before a sequence by a Reshape, also
 * for the other layers that read it. */
static bool may_share_transpose(const kr_node *node)
{
    KR_FOR_USES (use, node->inputs[KR_RNN_X]) {
        const kr_node *user = use->user;
        bool is_sequence =
            user->op == KR_OP_COMPOSITE && user->attrs.composite.kind <= KR_COMPOSITE_LSTM;
        if (user != node && (is_sequence || user->op == KR_OP_TRANSPOSE))
            return !node->attrs.composite.recurrent.batch_first;
    }
    return false;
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
    if (may_share_transpose(node))
        return "another layer transposes its input too";
    kr_dim steps = kr_size(in.items[KR_RNN_X], attrs->batch_first);
    const kr_value *lengths = in.items[KR_RNN_LENGTHS];
    if (lengths && !(kr_is_static(steps) && kr_is_splat(b, lengths, (double)steps)))
        return "the sequences may differ in length";
    return NULL;
}

/* An LSTM's gates lie along axis 1: input, output, forget and candidate. OpenVINO wants forget,
 * input, candidate and output. */
static kr_out_tensor *in_gate_order(kr_emitter *e, const kr_constant *c)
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
static const kr_constant *joint_bias(kr_emitter *e, const kr_value *both, int64_t hidden)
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

/* Between the node's layout and OpenVINO's, for the input or a state. */
static kr_out_tensor *swap_layout(kr_emitter *e, kr_out_tensor *x)
{
    return e->node->attrs.composite.recurrent.batch_first ? x
                                                          : kr_ov_transpose(e, x, KR_PERM(1, 0, 2));
}

/* `state` is the shape [batch, directions, hidden]. */
static kr_out_tensors sequence_inputs(kr_emitter *e, kr_shape state, kr_dim steps)
{
    kr_roles in = kr_operand_roles(e->node);
    kr_out_tensor **inputs = KR_NEW(e->arena, kr_out_tensor *, KR_MAX_ROLES);
    int count = 0;
    inputs[count++] = swap_layout(e, kr_operand(e, KR_RNN_X));
    for (int i = 0; i < cells[e->node->attrs.composite.kind].states; i++) {
        const kr_value *given = in.items[KR_RNN_H + i];
        inputs[count++] = given ? swap_layout(e, kr_tensor_of(e, given))
                                : kr_ov_broadcast(e, kr_emit_scalar(e, KR_F32, 0), state);
    }
    inputs[count++] = kr_ov_broadcast(e, kr_emit_size(e, steps), KR_SHAPE(state.dims[0]));
    inputs[count++] = in_gate_order(e, kr_constant_of(in.items[KR_RNN_W]));
    inputs[count++] = in_gate_order(e, kr_constant_of(in.items[KR_RNN_R]));
    inputs[count++] = in_gate_order(e, joint_bias(e, in.items[KR_RNN_B], state.dims[2]));
    return (kr_out_tensors){inputs, count};
}

static const char *sequence_layer(kr_emitter *e, int64_t hidden)
{
    static const char *const directions[] = {"forward", "reverse", "bidirectional"};
    const kr_composite_attrs *attrs = &e->node->attrs.composite;
    return kr_format(
        e->arena, "%s direction=%s hidden_size=%lld activations_alpha= activations_beta= clip=0%s",
        cells[attrs->kind].layer, directions[attrs->recurrent.direction], (long long)hidden,
        attrs->recurrent.linear_before_reset ? " linear_before_reset=true" : "");
}

kr_out_tensor *kr_ov_translate_sequence(kr_emitter *e, const kr_node *node)
{
    bool batch_first = node->attrs.composite.recurrent.batch_first;
    const kr_value *x = node->inputs[KR_RNN_X];
    kr_dim steps = kr_size(x, batch_first), hidden = kr_size(node->inputs[KR_RNN_R], 2);
    kr_shape state = KR_SHAPE(kr_size(x, !batch_first), direction_count(node), hidden);
    kr_out_tensor *all = kr_ov_add(e, sequence_layer(e, hidden), sequence_inputs(e, state, steps),
                                   KR_F32, kr_shape_insert(e->builder->ctx, state, 2, steps));
    for (int i = 0; i < cells[node->attrs.composite.kind].states; i++)
        kr_add_result(e, all->producer, KR_F32, state);

    kr_roles out = kr_result_roles(node);
    if (out.items[KR_RNN_OUTPUTS])
        e->tensors[out.items[KR_RNN_OUTPUTS]->id] =
            kr_ov_transpose(e, all, batch_first ? KR_PERM(0, 2, 1, 3) : KR_PERM(2, 1, 0, 3));
    for (int role = KR_RNN_LAST_H; role <= KR_RNN_LAST_C; role++)
        if (out.items[role])
            e->tensors[out.items[role]->id] = swap_layout(e, all->producer->outputs.items[role]);
    return e->tensors[node->outputs->id];
}
