#include "ir/state.h"

#include <string.h>

void kr_add_state(kr_module *module, const char *input, const char *output, kr_value *initial)
{
    kr_arena *arena = &module->ctx->arena;
    kr_state state = {input, output, .is_required = true};
    if (initial) {
        state.initial_output = kr_format(arena, "%s/initial", input);
        while (kr_has_name(module->output_names, state.initial_output))
            state.initial_output = kr_format(arena, "%s_", state.initial_output);
        KR_PUSH(arena, module->output_names, state.initial_output);
        kr_node_append_input(module, module->main->result, initial);
    }
    KR_PUSH(arena, module->states, state);
}

kr_state *kr_state_at(const kr_module *module, bool is_output, const char *name)
{
    for (int i = 0; i < module->states.count; i++) {
        kr_state *state = &module->states.items[i];
        if (strcmp(is_output ? state->output : state->input, name) == 0 ||
            (is_output && state->initial_output && strcmp(state->initial_output, name) == 0))
            return state;
    }
    return NULL;
}

bool kr_is_required_state(const kr_module *module, bool is_output, int index)
{
    kr_names names = is_output ? module->output_names : module->input_names;
    const kr_state *state =
        index < names.count ? kr_state_at(module, is_output, names.items[index]) : NULL;
    return state && state->is_required;
}

int kr_only_input(const kr_module *module)
{
    int found = -1, count = 0;
    for (int i = 0; i < module->input_names.count; i++) {
        if (!kr_is_required_state(module, false, i)) {
            found = i;
            count++;
        }
    }
    return count == 1 ? found : -1;
}

kr_value *kr_state_input(const kr_module *module, const kr_state *state)
{
    int index = kr_name_index(module->input_names, state->input);
    return index < 0 ? NULL : module->main->parameters.items[index];
}

kr_value *kr_state_output(const kr_module *module, const kr_state *state)
{
    int index = kr_name_index(module->output_names, state->output);
    return index < 0 ? NULL : module->main->result->inputs[index];
}

const kr_constant *kr_initial_state(const kr_module *module, const kr_state *state)
{
    if (state->initial)
        return state->initial;
    kr_arena *arena = &module->ctx->arena;
    int index = kr_name_index(module->input_names, state->input);
    const kr_value *input = module->main->parameters.items[index];
    double zero = module->input_encodings ? module->input_encodings[index].zero : 0;
    const kr_constant *one = kr_constant_view(arena, KR_F64, kr_shape_filled(kr_rank(input), 1),
                                              KR_COPY(arena, double, &zero, 1), NULL);
    one = kr_constant_dense(arena, kr_constant_cast(arena, one, input->dtype));
    return kr_constant_broadcast(arena, one, input->shape);
}
