#include "ir/source_interface.h"

#include <string.h>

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

/* NULL if the port is no state's. */
static const kr_state *state_of(const kr_module *module, bool is_output, const char *name)
{
    const kr_source_interface *source = module->source_interface;
    for (int i = 0; source && i < source->states.count; i++) {
        const kr_state *state = &source->states.items[i];
        if (strcmp(is_output ? state->output : state->input, name) == 0)
            return state;
    }
    return NULL;
}

bool kr_is_variable(const kr_module *module, bool is_output, const char *name)
{
    const kr_state *state = state_of(module, is_output, name);
    return state && state->is_variable;
}

kr_encoding kr_declared_encoding(const kr_module *module, bool is_output, int index)
{
    if (!module->source_interface)
        return (kr_encoding){0};
    const kr_graph *graph = module->main;
    const kr_value *value = (is_output ? graph->result->inputs : graph->parameters.items)[index];
    kr_names names = is_output ? module->output_names : module->input_names;
    const kr_source_port *port = kr_source_port_at(module, is_output, index, names.items[index]);
    const kr_state *state = state_of(module, is_output, names.items[index]);
    kr_encoding encoding = port ? port->encoding : state ? state->encoding : (kr_encoding){0};
    return encoding.dtype == value->dtype ? encoding : (kr_encoding){0};
}

static bool can_hold(const kr_value *value, const kr_constant *initial)
{
    return value->dtype == initial->dtype && kr_shape_equal(value->shape, initial->shape);
}

bool kr_has_state(const kr_module *module, const kr_state *state)
{
    int input = kr_name_index(module->input_names, state->input);
    int output = kr_name_index(module->output_names, state->output);
    return state->initial && input >= 0 && output >= 0 &&
           can_hold(module->main->parameters.items[input], state->initial) &&
           can_hold(module->main->result->inputs[output], state->initial);
}
