#include "passes/interface/ports.h"

#include "ir/print.h"

int kr_input_named(const kr_module *module, const char *flag, const char *name)
{
    kr_arena *arena = &module->ctx->arena;
    if (!kr_has_name(module->input_names, name))
        kr_fail(module->ctx, KR_BAD_USAGE, "--%s: no input is named \"%s\"\nname one of %s", flag,
                kr_printable(arena, name), kr_names_text(arena, module->input_names));
    return kr_name_index(module->input_names, name);
}

void kr_require_port(const kr_module *module, const char *flag, const char *name)
{
    kr_arena *arena = &module->ctx->arena;
    kr_names inputs = module->input_names, outputs = module->output_names;
    if (!kr_has_name(inputs, name) && !kr_has_name(outputs, name))
        kr_fail(module->ctx, KR_BAD_USAGE,
                "--%s: no input or output is named \"%s\"\nname one of %s%s%s", flag,
                kr_printable(arena, name), inputs.count ? kr_names_text(arena, inputs) : "",
                inputs.count ? ", " : "", kr_names_text(arena, outputs));
}

void kr_ask_for_input(const kr_module *module, const char *flag)
{
    kr_fail(module->ctx, KR_BAD_USAGE,
            "--%s does not say which input it is for\n"
            "write it like --%s NAME=...; the inputs are: %s",
            flag, flag, kr_names_text(&module->ctx->arena, module->input_names));
}

const char *kr_port_text(const kr_module *module, const char *name, const kr_value *value)
{
    kr_arena *arena = &module->ctx->arena;
    return kr_format(arena, "\"%s\" is %s", kr_printable(arena, name),
                     kr_value_type_text(module->dims, value));
}

kr_value *kr_swap_input(kr_builder *b, int index, kr_dtype dtype, kr_perm turn)
{
    kr_shape shape = kr_shape_permute(b->graph->parameters.items[index]->shape, turn);
    kr_value *input = kr_parameter(b, dtype, shape);
    b->graph->parameters.items[index] = input;
    b->graph->parameters.count--;
    return input;
}

void kr_hand_over(kr_builder *b, kr_value *old, kr_value *input, kr_perm turn, kr_value *restored)
{
    kr_perm back = kr_perm_invert(turn);
    while (old->uses) {
        kr_node *user = old->uses->user;
        bool reads_a_size = user->op == KR_OP_BIND && user->attrs.bind.axis >= 0;
        if (reads_a_size)
            user->attrs.bind.axis = back.axes[user->attrs.bind.axis];
        kr_node_set_input(b->module, user, kr_use_index(old->uses),
                          reads_a_size ? input : restored);
    }
}

void kr_turn_input(kr_builder *b, int index, kr_perm turn)
{
    kr_value *old = b->graph->parameters.items[index];
    kr_value *input = kr_swap_input(b, index, old->dtype, turn);
    kr_hand_over(b, old, input, turn, kr_transpose(b, input, kr_perm_invert(turn)));
}
