/* onnx2tf has no rule for the layout of an output, only what its backends happen to do. */
#include "ir/schedule.h"
#include "passes/interface/habits.h"

/* ---- tf_converter ---- */

typedef enum order { EITHER, AS_SOURCE, CHANNELS_LAST } order; /* constants suit either */

/* An op that treats its operands' axes alike keeps their order, if they agree. One that is
 * broadcast has no say. */
static order order_of(const kr_node *node, const order *orders)
{
    if (node->input_count == 0)
        return EITHER;
    if (kr_is_from(node->origin, "AveragePool Conv ConvInteger ConvTranspose GlobalAveragePool "
                                 "GlobalLpPool GlobalMaxPool InstanceNormalization LRN LpPool "
                                 "MaxPool QLinearConv Resize Upsample") &&
        kr_has_channels(node->outputs))
        return CHANNELS_LAST;
    int aligned = node->op == KR_OP_TRANSPOSE ? 0 : kr_aligned_operands(node);
    bool has_last = false, has_other = false, is_constant = true;
    for (int i = 0; i < node->input_count; i++) {
        const kr_value *operand = node->inputs[i];
        bool is_broadcast = kr_op_is(node->op, KR_ELEMENTWISE) &&
                            !kr_shape_equal(operand->shape, node->outputs->shape);
        is_constant &= orders[operand->id] == EITHER;
        has_last |= i < aligned && orders[operand->id] == CHANNELS_LAST;
        has_other |= i < aligned && orders[operand->id] == AS_SOURCE && !is_broadcast;
    }
    return is_constant ? EITHER : has_last && !has_other ? CHANNELS_LAST : AS_SOURCE;
}

/* It computes channels-last from a window or an input onward, until an op needs the source's order.
 */
void kr_follow_old_backend(kr_module *module, bool *is_last)
{
    kr_arena *arena = &module->ctx->arena;
    order *orders = KR_NEW(arena, order, module->value_count);
    for (int i = 0; i < module->main->parameters.count; i++) {
        int id = module->main->parameters.items[i]->id;
        orders[id] = is_last[id] ? CHANNELS_LAST : AS_SOURCE;
    }
    kr_nodes nodes = kr_schedule(arena, module, module->main);
    for (int n = 0; n < nodes.count; n++) {
        const kr_node *node = nodes.items[n];
        for (int i = 0; i < node->output_count && node->op != KR_OP_PARAMETER; i++) {
            int id = node->outputs[i].id;
            orders[id] = order_of(node, orders);
            is_last[id] = orders[id] == CHANNELS_LAST;
        }
    }
}

/* ---- flatbuffer_direct ---- */

/* It wraps these in transposes. Those of one spatial axis get reshapes too, which hide them. */
static bool is_from_window(const kr_value *value)
{
    return kr_rank(value) >= 4 &&
           kr_is_from(value->node->origin,
                      "AveragePool Conv ConvTranspose DepthToSpace LRN MaxPool "
                      "Resize SpaceToDepth Upsample");
}

static bool is_lone_number(const kr_value *value)
{
    return value->node->op == KR_OP_CONSTANT && kr_static_count(value->shape) == 1;
}

static bool keeps_spatial_sizes(const kr_value *operand, const kr_value *result)
{
    for (int axis = 0; axis < kr_rank(result); axis++)
        if (axis != 1 && kr_size(operand, axis) != kr_size(result, axis))
            return false;
    return true;
}

/* A transpose moves past a slice only to the very end. */
static bool passes_on(const kr_value *operand, const bool *is_last)
{
    return is_last[operand->id] && !kr_is_from(operand->node->origin, "Slice Split");
}

static bool ends_in_transpose(const kr_value *value, const bool *is_last)
{
    const kr_origin *origin = value->node->origin;
    if (!origin || !origin->operand_count || !origin->operands[0])
        return false;
    if (is_from_window(value))
        return true;
    const kr_value *first = origin->operands[0];
    if (kr_is_from(origin, "Abs Ceil Clip Exp Floor HardSigmoid HardSwish LeakyRelu LogSoftmax Neg "
                           "Reciprocal Relu Sigmoid Sqrt Tanh"))
        return passes_on(first, is_last);
    if (kr_is_from(origin, "Add Div Max Min Mul Pow Sub") && origin->operand_count == 2 &&
        origin->operands[1])
        return is_lone_number(first)
                   ? passes_on(origin->operands[1], is_last)
                   : is_lone_number(origin->operands[1]) && passes_on(first, is_last);
    if (kr_is_from(origin, "BatchNormalization"))
        return is_last[first->id] && kr_is_from(first->node->origin, "Conv ConvTranspose");
    bool is_along_channels = kr_rank(first) == kr_rank(value) && keeps_spatial_sizes(first, value);
    if (kr_is_from(origin, "Slice Split"))
        return is_along_channels && is_last[first->id] &&
               (is_from_window(first) || first->node->op == KR_OP_PARAMETER);
    bool joins_lasts = is_along_channels && kr_is_from(origin, "Concat");
    for (int i = 0; joins_lasts && i < origin->operand_count; i++)
        joins_lasts = origin->operands[i] && is_last[origin->operands[i]->id];
    return joins_lasts;
}

static bool is_read(const kr_module *module, const kr_value *value)
{
    for (int i = 0; i < module->origins.count; i++)
        if (kr_origin_reads(module->origins.items[i], value) &&
            !kr_is_from(module->origins.items[i], "Dropout Identity"))
            return true;
    return false;
}

/* It deletes a last transpose, which it can move past a few kinds of operator, unless the model
 * reads on from there. */
void kr_follow_new_backend(kr_module *module, bool *is_last)
{
    kr_nodes nodes = kr_schedule(&module->ctx->arena, module, module->main);
    for (int n = 0; n < nodes.count; n++) {
        const kr_node *node = nodes.items[n];
        for (int i = 0; i < node->output_count && node->op != KR_OP_PARAMETER; i++)
            is_last[node->outputs[i].id] = ends_in_transpose(&node->outputs[i], is_last);
    }
    const kr_node *result = module->main->result;
    for (int i = 0; i < result->input_count; i++)
        is_last[result->inputs[i]->id] &= !is_read(module, result->inputs[i]);
}
