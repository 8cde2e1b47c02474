#include "passes/quantize/plan.h"

#include "ir/schedule.h"
#include "passes/simplify/match.h"

kr_plan kr_plan_for(kr_compilation *c, kr_arena *arena, kr_nodes order)
{
    kr_plan plan = {c, kr_builder_for(c->module), order, KR_NEW(arena, kr_step, order.count),
                    KR_NEW(arena, kr_step *, c->module->node_count)};
    for (int n = 0; n < order.count; n++) {
        kr_node *node = order.items[n];
        plan.steps[n] = (kr_step){node, .operands = KR_NEW(arena, kr_reading, node->input_count)};
        plan.by_node[node->id] = &plan.steps[n];
        for (int i = 0; i < node->input_count; i++)
            plan.steps[n].operands[i].value = node->inputs[i];
    }
    return plan;
}

kr_plan kr_plan_new(kr_compilation *c)
{
    kr_arena *arena = &c->module->ctx->arena;
    return kr_plan_for(c, arena, kr_sweep(arena, c->module));
}

void kr_reset_step(kr_step *step)
{
    *step = (kr_step){step->node, .operands = step->operands};
    for (int i = 0; i < step->node->input_count; i++)
        step->operands[i] = (kr_reading){step->operands[i].value};
}

bool kr_touches_floats(const kr_node *node)
{
    bool touches = false;
    for (int i = 0; i < node->input_count; i++)
        touches |= kr_is_float(node->inputs[i]->dtype);
    for (int i = 0; i < node->output_count; i++)
        touches |= kr_is_float(node->outputs[i].dtype);
    return touches && !kr_op_is(node->op, KR_PLUMBING);
}

const kr_integer_support *kr_integer_support_for(const kr_plan *plan, const kr_node *node)
{
    return &plan->c->target->quantized->ops[node->op];
}

kr_encoding kr_fixed_encoding(const kr_integer_support *support, kr_dtype dtype)
{
    kr_bounds range = support->fixed_range;
    if (range.low == range.high)
        return (kr_encoding){0};
    if (kr_dtype_size(dtype) > 1)
        range.low = -range.high;
    kr_range codes = kr_codes_of(dtype);
    double scale = (range.high - range.low) / (double)(codes.high - codes.low + 1);
    return (kr_encoding){dtype, (float)scale, (int32_t)((double)codes.low - range.low / scale)};
}

static const char *operand_objection(const kr_integer_support *support, const kr_step *step,
                                     int index, kr_encoding common)
{
    kr_encoding encoding = step->operands[index].encoding;
    if (!encoding.scale)
        return "an operand is not quantized";
    if (kr_is_layer(step->node) && index > 0)
        return NULL;
    if (encoding.dtype != common.dtype)
        return "its operands and result are quantized to different types";
    if (support->keeps_encoding && !kr_encoding_equal(encoding, common))
        return "its integer kernel cannot change the scale";
    bool is_symmetric = kr_encoding_as(encoding, KR_I8).zero == 0 || encoding.dtype == KR_I16;
    if ((support->wants_symmetry && index == 1 && !is_symmetric) ||
        (encoding.dtype == KR_I16 && encoding.zero))
        return "its integer kernel wants a zero point of 0";
    return NULL;
}

const char *kr_integer_objection(kr_plan *plan, const kr_step *step)
{
    const kr_node *node = step->node;
    const kr_integer_support *support = kr_integer_support_for(plan, node);
    kr_encoding *operands = KR_NEW(plan->builder.arena, kr_encoding, node->input_count);
    kr_encoding common = step->result;
    if (!common.scale && node->outputs->dtype == KR_F32)
        return "its result is not quantized";
    for (int i = 0; i < node->input_count; i++) {
        if (!kr_is_float(step->operands[i].value->dtype))
            continue;
        operands[i] = step->operands[i].encoding;
        common = common.scale ? common : operands[i];
        const char *objection = operand_objection(support, step, i, common);
        if (objection)
            return objection;
    }
    if (!kr_dtype_in(common.dtype, support->dtypes))
        return "it has no integer kernel";
    kr_encoding fixed = kr_fixed_encoding(support, common.dtype);
    if (fixed.scale && !kr_encoding_equal(fixed, step->result))
        return "its integer kernel wants another scale";
    return support->check ? support->check(&plan->builder, node, operands, step->result) : NULL;
}

/* ---- Applying ---- */

static kr_value *codes_from_producer(kr_plan *plan, kr_value *value)
{
    const kr_step *producer = kr_producer_step(plan, value);
    if (!producer->result.scale || value != producer->node->outputs)
        return NULL;
    kr_builder b = plan->builder;
    b.origin = producer->node->origin;
    return kr_encode(&b, value, producer->result);
}

static kr_value *planned_operand(kr_plan *plan, const kr_step *step, kr_reading reading)
{
    kr_builder *b = &plan->builder;
    if (reading.coded)
        return kr_constant_value(b, reading.coded);
    kr_value *value = reading.value, *codes = codes_from_producer(plan, value);
    if (codes && step->node->op == KR_OP_BIND) /* which wants only a size */
        return codes;
    if (codes && codes->node != step->node) /* else it is the model's own quantize */
        value = kr_decode(b, codes, kr_producer_step(plan, value)->result);
    if (!reading.encoding.scale || kr_constant_of(value))
        return value;
    return kr_decode(b, kr_encode(b, value, reading.encoding), reading.encoding);
}

void kr_apply_plan(kr_plan *plan)
{
    kr_builder *b = &plan->builder;
    b->reason = "quantize";
    KR_FOR_STEPS (step, plan) {
        kr_node *node = step->node;
        node->arithmetic = step->arithmetic;
        b->graph = node->graph;
        b->origin = node->origin;
        for (int i = 0; i < node->input_count; i++) {
            kr_value *operand = planned_operand(plan, step, step->operands[i]);
            if (operand != node->inputs[i])
                kr_node_set_input(b->module, node, i, operand);
        }
    }
}
