#include "ir/source_interface.h"

#include <string.h>

#include "ir/state.h"

const kr_source_port *kr_source_port_at(const kr_module *module, bool is_output, int index,
                                        const char *name)
{
    const kr_source_interface *source = module->source_interface;
    if (!source)
        return NULL;
    kr_source_ports ports = is_output ? source->outputs : source->inputs;
    if (index < ports.count && strcmp(ports.items[index].name, name) == 0)
        return &ports.items[index];
    for (int i = 0; i < ports.count; i++)
        if (strcmp(ports.items[i].name, name) == 0)
            return &ports.items[i];
    return NULL;
}

kr_encoding kr_declared_encoding(const kr_module *module, bool is_output, int index)
{
    if (!module->source_interface)
        return (kr_encoding){0};
    const kr_graph *graph = module->main;
    const kr_value *value = (is_output ? graph->result->inputs : graph->parameters.items)[index];
    kr_names names = is_output ? module->output_names : module->input_names;
    const kr_source_port *port = kr_source_port_at(module, is_output, index, names.items[index]);
    const kr_state *state = kr_state_at(module, is_output, names.items[index]);
    kr_encoding encoding = port ? port->encoding : state ? state->encoding : (kr_encoding){0};
    return encoding.dtype == value->dtype ? encoding : (kr_encoding){0};
}
