/* The axis order that onnx2tf gives a model's inputs and outputs. An input has its channels moved
 * last by rank alone, whatever it holds. */
#include <string.h>

#include "passes/interface/habits.h"

bool kr_is_from(const kr_origin *origin, const char *operators)
{
    while (origin && *operators) {
        size_t length = strcspn(operators, " ");
        if (strncmp(operators, origin->op, length) == 0 && !origin->op[length])
            return true;
        operators += length + (operators[length] == ' ');
    }
    return false;
}

bool kr_origin_reads(const kr_origin *origin, const kr_value *value)
{
    for (int i = 0; i < origin->operand_count; i++)
        if (origin->operands[i] == value)
            return true;
    return false;
}

static bool feeds_only_recurrences(const kr_module *module, const kr_value *input)
{
    bool feeds_any = false;
    for (int i = 0; i < module->origins.count; i++) {
        const kr_origin *origin = module->origins.items[i];
        if (!kr_origin_reads(origin, input) || kr_is_from(origin, "Cast Identity Shape Size"))
            continue;
        if (!kr_is_from(origin, "GRU LSTM RNN"))
            return false;
        feeds_any = true;
    }
    return feeds_any;
}

static bool is_among(const char *name, const char *const *names, int count)
{
    for (int i = 0; i < count; i++)
        if (strcmp(names[i], name) == 0)
            return true;
    return false;
}

static bool turns_input(const kr_module *module, const kr_habits *habits, int index)
{
    const kr_value *input = module->main->parameters.items[index];
    const char *name = module->input_names.items[index];
    return kr_has_channels(input) &&
           !is_among(name, habits->kept_inputs.items, habits->kept_inputs.count) &&
           (habits->of_old_backend || !feeds_only_recurrences(module, input));
}

static kr_perm to_last(const kr_value *value)
{
    return kr_perm_move(kr_rank(value), 1, kr_rank(value) - 1);
}

static void follow_habits(kr_compilation *c)
{
    if (c->problems.count) /* a partial import has stand-ins for an interface */
        return;
    kr_module *module = c->module;
    const kr_habits *habits = c->options.habits;
    kr_builder b = kr_builder_for(module);
    b.reason = "change the interface's layout";
    bool *is_last = KR_NEW(b.arena, bool, module->value_count);
    for (int i = 0; i < module->input_names.count; i++)
        is_last[module->main->parameters.items[i]->id] = turns_input(module, habits, i);
    (habits->of_old_backend ? kr_follow_old_backend : kr_follow_new_backend)(module, is_last);

    kr_node *result = module->main->result;
    for (int i = 0; i < result->input_count; i++) {
        kr_value *output = result->inputs[i];
        const char *name = module->output_names.items[i];
        if (is_last[output->id] && kr_has_channels(output) &&
            !is_among(name, habits->kept_outputs.items, habits->kept_outputs.count))
            kr_node_set_input(module, result, i, kr_transpose(&b, output, to_last(output)));
    }
    for (int i = 0; i < module->input_names.count; i++)
        if (turns_input(module, habits, i))
            kr_turn_input(&b, i, to_last(module->main->parameters.items[i]));
}

const kr_pass kr_pass_habitual_layout = {
    .name = "habitual-layout",
    .summary = "orders the axes of inputs and outputs as onnx2tf does",
    .phase = KR_FRONT,
    .run = follow_habits,
    .needs_cleanup = true,
};
