/* Which inputs and outputs onnx2tf makes channels-last. An input goes by rank alone, whatever it
 * holds. For outputs it has no rule, only what each backend happens to do. */
#include "compat/onnx2tf/request.h"
#include "ir/schedule.h"

/* What is known of each value of the probe, by id. */
typedef struct tensor {
    const kr_proto_node *producer; /* the first that gives it, so not an Identity; or NULL */
    bool is_read, feeds_recurrence, feeds_other;
    bool is_constant, is_last;
} tensor;

static bool has_channels(const kr_value *value)
{
    return kr_rank(value) >= 3 && kr_rank(value) <= 5;
}

/* NULL if there is none. */
static const kr_value *operand(const kr_proto_node *node, int index)
{
    return index < node->input_names.count && node->inputs[index] ? node->inputs[index]->value
                                                                  : NULL;
}

static const kr_value *result(const kr_proto_node *node, int index)
{
    return node->outputs[index] ? node->outputs[index]->value : NULL;
}

static void note_node(tensor *tensors, const kr_proto_node *node)
{
    bool is_recurrence = kr_is_one_of(node, "GRU LSTM RNN");
    for (int i = 0; i < node->input_names.count; i++) {
        if (!operand(node, i))
            continue;
        tensor *t = &tensors[operand(node, i)->id];
        t->is_read |= !kr_is_one_of(node, "Dropout Identity");
        t->feeds_recurrence |= is_recurrence;
        t->feeds_other |= !is_recurrence && !kr_is_one_of(node, "Cast Identity Shape Size");
    }
    for (int i = 0; i < node->output_names.count; i++) {
        const kr_value *value = result(node, i);
        if (value && value->node->input_count && !tensors[value->id].producer)
            tensors[value->id].producer = node;
    }
}

/* ---- tf_converter ---- */

/* An op that treats its operands' axes alike keeps their order, if they agree. A constant or an
 * operand that is broadcast has no say. */
static bool computes_channels_last(const tensor *tensors, const kr_value *value)
{
    if (kr_is_one_of(tensors[value->id].producer,
                     "AveragePool Conv ConvInteger ConvTranspose GlobalAveragePool GlobalLpPool "
                     "GlobalMaxPool InstanceNormalization LRN LpPool MaxPool QLinearConv Resize "
                     "Upsample") &&
        has_channels(value))
        return true;
    const kr_node *node = value->node;
    if (kr_decomposition_of(node))
        return tensors[kr_decomposition_of(node)->result->inputs[value - node->outputs]->id]
            .is_last;
    int aligned = node->op == KR_OP_TRANSPOSE ? 0 : kr_aligned_operands(node);
    bool has_last = false, has_other = false;
    for (int i = 0; i < aligned; i++) {
        const tensor *t = &tensors[node->inputs[i]->id];
        bool is_broadcast = kr_op_is(node->op, KR_ELEMENTWISE) &&
                            !kr_shape_equal(node->inputs[i]->shape, value->shape);
        has_last |= t->is_last;
        has_other |= !t->is_last && !t->is_constant && !is_broadcast;
    }
    return has_last && !has_other;
}

/* It computes channels-last from an input, a convolution or a pool onward, until an op needs the
 * source's order. */
static void follow_old_backend(tensor *tensors, kr_module *module, const kr_graph *graph)
{
    kr_nodes nodes = kr_schedule(&module->ctx->arena, module, graph);
    for (int n = 0; n < nodes.count; n++) {
        const kr_node *node = nodes.items[n];
        const kr_graph *inner = kr_decomposition_of(node);
        for (int i = 0; inner && i < node->input_count; i++)
            tensors[inner->parameters.items[i]->id] = tensors[node->inputs[i]->id];
        if (inner)
            follow_old_backend(tensors, module, inner);
        bool is_constant = true;
        for (int i = 0; i < node->input_count; i++)
            is_constant &= tensors[node->inputs[i]->id].is_constant;
        for (int i = 0; i < node->output_count && node->op != KR_OP_PARAMETER; i++) {
            tensor *t = &tensors[node->outputs[i].id];
            t->is_constant = is_constant;
            t->is_last = !is_constant && computes_channels_last(tensors, &node->outputs[i]);
        }
    }
}

/* ---- flatbuffer_direct ---- */

/* It wraps these in transposes. Those of one spatial axis get reshapes too, which hide them. */
static bool is_wrapped(const tensor *tensors, const kr_value *value)
{
    return kr_rank(value) >= 4 &&
           kr_is_one_of(tensors[value->id].producer,
                        "AveragePool Conv ConvTranspose DepthToSpace LRN MaxPool Resize "
                        "SpaceToDepth Upsample");
}

static bool is_lone_number(const kr_value *value)
{
    return value->node->op == KR_OP_CONSTANT && kr_static_count(value->shape) == 1;
}

static bool differ_only_in_channels(const kr_value *a, const kr_value *b)
{
    for (int axis = 0; axis < kr_rank(a); axis++)
        if (kr_rank(a) != kr_rank(b) || (axis != 1 && kr_size(a, axis) != kr_size(b, axis)))
            return false;
    return true;
}

/* A transpose moves past a slice only to the very end. */
static bool passes_on(const tensor *tensors, const kr_value *value)
{
    return tensors[value->id].is_last && !kr_is_one_of(tensors[value->id].producer, "Slice Split");
}

static bool ends_in_transpose(const tensor *tensors, const kr_value *value)
{
    const kr_proto_node *node = tensors[value->id].producer;
    const kr_value *first = operand(node, 0), *second = operand(node, 1);
    if (!first)
        return false;
    if (is_wrapped(tensors, value))
        return true;
    if (kr_is_one_of(node, "Abs Ceil Clip Exp Floor HardSigmoid HardSwish LeakyRelu LogSoftmax Neg "
                           "Reciprocal Relu Sigmoid Sqrt Tanh"))
        return passes_on(tensors, first);
    if (kr_is_one_of(node, "Add Div Max Min Mul Pow Sub") && node->input_names.count == 2 && second)
        return is_lone_number(first) ? passes_on(tensors, second)
                                     : is_lone_number(second) && passes_on(tensors, first);
    if (kr_is_one_of(node, "BatchNormalization"))
        return tensors[first->id].is_last &&
               kr_is_one_of(tensors[first->id].producer, "Conv ConvTranspose");
    if (kr_is_one_of(node, "Slice Split"))
        return differ_only_in_channels(value, first) && tensors[first->id].is_last &&
               (is_wrapped(tensors, first) || first->node->op == KR_OP_PARAMETER);
    bool joins_lasts = kr_is_one_of(node, "Concat") && differ_only_in_channels(value, first);
    for (int i = 0; joins_lasts && i < node->input_names.count; i++)
        joins_lasts = operand(node, i) && tensors[operand(node, i)->id].is_last;
    return joins_lasts;
}

/* It deletes a last transpose, which it can move past a few kinds of operator. */
static void follow_new_backend(tensor *tensors, kr_proto_nodes nodes)
{
    for (int n = 0; n < nodes.count; n++) {
        for (int i = 0; i < nodes.items[n]->output_names.count; i++) {
            const kr_value *value = result(nodes.items[n], i);
            if (value && tensors[value->id].producer == nodes.items[n])
                tensors[value->id].is_last = ends_in_transpose(tensors, value);
        }
    }
}

/* ---- The interface ---- */

void kr_choose_layouts(kr_request *r)
{
    kr_arena *arena = &r->ctx->arena;
    kr_module *module = r->probe;
    tensor *tensors = KR_NEW(arena, tensor, module->value_count);
    for (int i = 0; i < r->graph->order.count; i++)
        note_node(tensors, r->graph->order.items[i]);

    for (int i = 0; i < module->input_names.count; i++) {
        const kr_value *input = module->main->parameters.items[i];
        const char *name = module->input_names.items[i];
        tensor *t = &tensors[input->id];
        t->is_last = has_channels(input) && !kr_has_name(r->kept_inputs, name) &&
                     (r->uses_old_backend || !t->feeds_recurrence || t->feeds_other);
        if (t->is_last) {
            KR_PUSH(arena, r->options.passes.channels_last, name);
            KR_PUSH(arena, r->samples.channels_last, name);
        }
    }
    if (r->uses_old_backend)
        follow_old_backend(tensors, module, module->main);
    else
        follow_new_backend(tensors, r->graph->order);

    /* The newer backend keeps the transpose if the model reads on from there. */
    for (int i = 0; i < module->output_names.count; i++) {
        const kr_value *output = module->main->result->inputs[i];
        const char *name = module->output_names.items[i];
        const tensor *t = &tensors[output->id];
        if (t->is_last && has_channels(output) && (r->uses_old_backend || !t->is_read) &&
            !kr_has_name(r->kept_outputs, name))
            KR_PUSH(arena, r->options.passes.channels_last, name);
    }
}
