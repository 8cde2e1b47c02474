/* What the axes of an input or output mean, by the user's word or by the graph's. */
#include <string.h>

#include "ir/schedule.h"
#include "ir/state.h"
#include "passes/interface/ports.h"
#include "passes/simplify/match.h"

/* ---- Labels ---- */

static const kr_layout_option *option_for(const kr_module *module,
                                          const kr_interface_options *options, const char *name)
{
    const kr_layout_option *found = NULL;
    for (int i = 0; i < options->layouts.count; i++) {
        const kr_layout_option *option = &options->layouts.items[i];
        if (option->name)
            kr_require_port(module, "layout", option->name);
        else if (kr_only_input(module) < 0)
            kr_ask_for_input(module, "layout");
        if (strcmp(name, option->name ? option->name
                                      : module->input_names.items[kr_only_input(module)]) != 0)
            continue;
        if (found)
            kr_fail(module->ctx, KR_BAD_USAGE, "--layout is given twice for \"%s\"\nkeep one",
                    kr_printable(&module->ctx->arena, name));
        found = option;
    }
    return found;
}

/* The layout with one character for each of the value's axes. */
static const char *spelled_out(const kr_module *module, const char *layout, const char *name,
                               const kr_value *value)
{
    const char *rest = strchr(layout, '*');
    int given = (int)strlen(layout) - (rest != NULL), missing = kr_rank(value) - given;
    if (missing < 0 || (missing > 0 && !rest))
        kr_fail(module->ctx, KR_BAD_USAGE,
                "--layout has %s%d axes, but %s\n"
                "give each axis a letter or ?, or write ... for any number of them",
                rest ? "at least " : "", given, kr_port_text(module, name, value));
    kr_text axes = {&module->ctx->arena};
    for (const char *c = layout; *c; c++)
        for (int i = 0; i < (c == rest ? missing : 1); i++)
            kr_text_append(&axes, "%c", c == rest ? '?' : *c);
    return kr_text_string(&axes);
}

/* Axes without a letter keep their order. */
static kr_perm turn_between(const char *from, const char *to)
{
    kr_perm turn = {(int)strlen(to)};
    const char *unmatched = from;
    for (int axis = 0; axis < turn.rank; axis++) {
        const char *source = strchr(to[axis] == '?' ? unmatched : from, to[axis]);
        unmatched = to[axis] == '?' ? source + 1 : unmatched;
        turn.axes[axis] = (uint16_t)(source - from);
    }
    return turn;
}

kr_port_layout kr_layout_of(const kr_module *module, const kr_interface_options *options,
                            const char *name, const kr_value *value)
{
    const kr_layout_option *option = option_for(module, options, name);
    if (!option)
        return (kr_port_layout){-1};
    const char *from = spelled_out(module, option->from, name, value);
    const char *channels = strchr(from, 'c');
    kr_port_layout layout = {channels ? (int)(channels - from) : -1, option->to != NULL};
    const char *batch = strchr(from, 'n');
    layout.batch_axis = batch ? (int)(batch - from) : 0;
    if (option->to)
        layout.turn = turn_between(from, spelled_out(module, option->to, name, value));
    return layout;
}

/* ---- The graph ---- */

static kr_axes channels_read(kr_dims *dims, const kr_node *node, int operand, const kr_axes *found)
{
    const kr_value *x = node->inputs[operand];
    if (node->op == KR_OP_CONV || node->op == KR_OP_CONV_TRANSPOSE)
        return operand == 0 ? KR_AXIS(kr_layer_channel_axis(node)) : 0;
    kr_axes axes = 0;
    for (int axis = 0; node->output_count && axis < kr_rank(node->outputs); axis++) {
        int before = kr_has_axis(found[node->outputs->id], axis)
                         ? kr_axis_in_operand(dims, node, operand, axis)
                         : -1;
        /* The parts of a concatenation may have fewer. */
        if (before >= 0 &&
            (node->op == KR_OP_CONCAT || kr_size(x, before) == kr_size(node->outputs, axis)))
            axes |= KR_AXIS(before);
    }
    return axes;
}

const kr_axes *kr_find_channel_axes(kr_module *module)
{
    kr_arena *arena = &module->ctx->arena;
    kr_axes *found = KR_NEW(arena, kr_axes, module->value_count);
    kr_nodes order = kr_schedule(arena, module, module->main);
    for (int n = order.count - 1; n >= 0; n--) {
        const kr_node *node = order.items[n];
        for (int i = 0; i < node->input_count; i++)
            found[node->inputs[i]->id] |= channels_read(module->dims, node, i, found);
    }
    return found;
}
