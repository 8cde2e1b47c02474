#include "report/facts.h"

#include "ir/schedule.h"
#include "ir/state.h"

static kr_port port_for(const char *name, const kr_value *value, const kr_encoding *encodings,
                        int index)
{
    return (kr_port){name, true, value->dtype, value->shape,
                     encodings ? encodings[index] : (kr_encoding){0}};
}

static bool is_held(const kr_module *module, bool is_output, const char *name)
{
    const kr_state *state = kr_state_at(module, is_output, name);
    return state && (state->is_required || state->is_variable);
}

void kr_note_interface(kr_facts *facts)
{
    const kr_import *import = &facts->import;
    const kr_module *module = import->module;
    kr_arena *arena = &module->ctx->arena;
    int input_count = import->problems.count ? import->input_count : module->input_names.count;
    for (int i = 0; i < input_count; i++) {
        const char *name = module->input_names.items[i];
        kr_ports *ports = is_held(module, false, name) ? &facts->states : &facts->inputs;
        if (ports == &facts->inputs || kr_is_required_state(module, false, i))
            KR_PUSH(arena, *ports,
                    port_for(name, module->main->parameters.items[i], module->input_encodings, i));
    }
    for (int i = 0; import->problems.count && i < import->output_names.count; i++)
        KR_PUSH(arena, facts->outputs, (kr_port){import->output_names.items[i]});
    for (int i = 0; !import->problems.count && i < module->output_names.count; i++)
        if (!is_held(module, true, module->output_names.items[i]))
            KR_PUSH(arena, facts->outputs,
                    port_for(module->output_names.items[i], module->main->result->inputs[i],
                             module->output_encodings, i));
}

void kr_note_unwritten(kr_facts *facts)
{
    kr_module *module = facts->import.module;
    kr_arena *arena = &module->ctx->arena;
    kr_nodes nodes = kr_schedule_module(arena, module);
    for (int i = 0; i < nodes.count; i++) {
        const kr_node *node = nodes.items[i];
        if (node->output_count && !kr_op_is(node->op, KR_PLUMBING))
            KR_PUSH(arena, facts->written.ops,
                    (kr_written_op){kr_ops[node->op].name, node->origin, node->outputs->dtype,
                                    node->outputs->shape, module->dims,
                                    node->op == KR_OP_TRANSPOSE});
    }
}

static kr_dim multiply_accumulates(kr_dims *dims, const kr_node *node)
{
    if (node->input_count == 0)
        return 0;
    const kr_value *x = node->inputs[0];
    const kr_conv_attrs *conv = &node->attrs.conv;
    kr_shape each;
    switch (node->op) {
    case KR_OP_DENSE: each = KR_SHAPE(kr_size(x, -1)); break;
    case KR_OP_MATMUL:
        each = KR_SHAPE(kr_size(x, node->attrs.matmul.transpose_lhs ? -2 : -1));
        break;
    case KR_OP_CONV: each = kr_shape_with(node->inputs[1]->shape, conv->out_axis, 1); break;
    case KR_OP_CONV_TRANSPOSE:
        each = kr_shape_with(node->inputs[1]->shape, conv->in_axis, 1);
        break;
    default: return 0;
    }
    kr_shape places = node->op == KR_OP_CONV_TRANSPOSE ? x->shape : node->outputs->shape;
    return kr_dim_mul(dims, kr_shape_count(dims, places), kr_shape_count(dims, each));
}

static void add_up_macs(void *argument)
{
    kr_facts *facts = argument;
    kr_module *module = facts->import.module;
    kr_nodes order = kr_schedule_decomposed(&module->ctx->arena, module);
    kr_dim total = 0;
    for (int i = 0; i < order.count; i++) {
        kr_dim macs = multiply_accumulates(module->dims, order.items[i]);
        total = kr_dim_add(module->dims, total, macs);
        const kr_node *owner = order.items[i]->graph->owner;
        facts->has_macs_in_regions |=
            macs != 0 && owner && (owner->regions[0] || owner->graph->owner);
    }
    if (kr_is_static(total) || kr_dim_expr(module->dims, total)->depth <= 2)
        facts->macs = KR_COPY(&module->ctx->arena, kr_dim, &total, 1);
}

void kr_note_macs(kr_facts *facts)
{
    kr_context *ctx = facts->import.module->ctx;
    if (!kr_try(ctx, add_up_macs, facts) && kr_is_fatal(&ctx->error))
        kr_rethrow(ctx);
}
