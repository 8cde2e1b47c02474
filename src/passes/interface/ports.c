#include "passes/interface/ports.h"

#include <string.h>

#include "ir/print.h"

static const char *name_at(const kr_module *module, int port)
{
    int inputs = module->input_names.count;
    return port < inputs ? module->input_names.items[port]
                         : module->output_names.items[port - inputs];
}

static const char *first_names(const kr_module *module, int count)
{
    kr_text names = {&module->ctx->arena};
    for (int i = 0; i < count; i++)
        kr_text_append(&names, "%s%s", i ? ", " : "", name_at(module, i));
    return count ? kr_printable(names.arena, names.chars) : "none";
}

static int find_among(const kr_module *module, int count, const char *flag, const char *name)
{
    for (int i = 0; i < count; i++)
        if (strcmp(name_at(module, i), name) == 0)
            return i;
    kr_fail(module->ctx, KR_BAD_USAGE, "--%s: no input%s is named \"%s\"\nname one of %s", flag,
            count > module->input_names.count ? " or output" : "",
            kr_printable(&module->ctx->arena, name), first_names(module, count));
}

int kr_input_named(const kr_module *module, const char *flag, const char *name)
{
    return find_among(module, module->input_names.count, flag, name);
}

void kr_require_port(const kr_module *module, const char *flag, const char *name)
{
    find_among(module, module->input_names.count + module->output_names.count, flag, name);
}

void kr_ask_for_input(const kr_module *module, const char *flag)
{
    kr_fail(module->ctx, KR_BAD_USAGE,
            "--%s does not say which input it is for\n"
            "write it like --%s NAME=...; the inputs are: %s",
            flag, flag, first_names(module, module->input_names.count));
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
