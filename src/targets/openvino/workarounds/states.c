/* The types in which OpenVINO's CPU plugin (seen in 2026.5) can hold a variable. */
#include "ir/state.h"
#include "passes/interface/ports.h"
#include "targets/openvino/workarounds/workarounds.h"

static kr_dtype held_as(kr_dtype dtype)
{
    if (kr_is_float(dtype))
        return dtype == KR_F16 ? KR_F16 : KR_F32;
    return kr_dtype_size(dtype) == 1 ? dtype : KR_I32;
}

static void cast_output(kr_builder *b, const char *name, kr_dtype dtype)
{
    int index = kr_name_index(b->module->output_names, name);
    kr_node *result = b->graph->result;
    kr_node_set_input(b->module, result, index, kr_cast(b, result->inputs[index], dtype));
}

/* A variable of a type that the plugin does not compute in reads as garbage, or does not load. */
static kr_value *retype_states(kr_builder *b, const kr_node *result)
{
    kr_value *input = NULL;
    for (int i = 0; !result->graph->owner && i < b->module->states.count; i++) {
        kr_state *state = &b->module->states.items[i];
        kr_value *old = state->is_required ? kr_state_input(b->module, state) : NULL;
        if (!old || held_as(old->dtype) == old->dtype)
            continue;
        kr_dtype dtype = held_as(old->dtype);
        kr_perm same = kr_perm_identity(kr_rank(old));
        input = kr_swap_input(b, kr_name_index(b->module->input_names, state->input), dtype, same);
        kr_hand_over(b, old, input, same, kr_cast(b, input, old->dtype));
        cast_output(b, state->output, dtype);
        if (state->initial_output)
            cast_output(b, state->initial_output, dtype);
        if (state->initial)
            state->initial = kr_constant_cast(b->arena, state->initial, dtype);
    }
    return input;
}

static const kr_rule rules[] = {KR_RULE(KR_OP_RETURN, retype_states), {0}};

static bool has_states(const kr_compilation *c)
{
    return c->module->states.count && !c->problems.count;
}

static void fit_states(kr_compilation *c)
{
    kr_builder b = kr_builder_for(c->module);
    b.reason = "hold a state in a type that OpenVINO has";
    kr_apply_rules(&b, b.graph->result, kr_rules_of_pass(c));
}

const kr_pass kr_ov_pass_states = {
    .name = "fit-states",
    .summary = "gives states the types that the CPU plugin can hold",
    .target = &kr_target_openvino,
    .phase = KR_MIDDLE,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_decompose, "its casts may need lowering"},
                      {KR_AFTER, &kr_pass_fit_integers, "that shows that they fit in 32 bits"}),
    .condition = "the model has state",
    .applies = has_states,
    .run = fit_states,
    .rules = KR_RULE_GROUPS({rules, KR_WORKAROUND}),
    .needs_cleanup = true,
};
