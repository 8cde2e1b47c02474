#include "report/facts.h"

#include "ir/schedule.h"

static kr_port port_for(const char *name, const kr_value *value, const kr_encoding *encodings,
                        int index)
{
    return (kr_port){name, true, value->dtype, value->shape,
                     encodings ? encodings[index] : (kr_encoding){0}};
}

void kr_note_interface(kr_facts *facts)
{
    const kr_import *import = &facts->import;
    const kr_module *module = import->module;
    kr_arena *arena = &module->ctx->arena;
    for (int i = 0; i < import->input_count; i++)
        KR_PUSH(arena, facts->inputs,
                port_for(module->input_names.items[i], module->main->parameters.items[i],
                         module->input_encodings, i));
    for (int i = 0; import->problems.count && i < import->output_names.count; i++)
        KR_PUSH(arena, facts->outputs, (kr_port){import->output_names.items[i]});
    for (int i = 0; !import->problems.count && i < module->output_names.count; i++)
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
        if (node->output_count && !(kr_ops[node->op].traits & KR_PLUMBING))
            KR_PUSH(arena, facts->written.ops,
                    (kr_written_op){kr_ops[node->op].name, node->origin, node->outputs->dtype,
                                    node->outputs->shape, node->op == KR_OP_TRANSPOSE});
    }
}
