/* Changes the interface's layout, by transposes that the layout solver then moves or cancels. */
#include <string.h>

#include "passes/rewrite.h"

static bool is_wanted(const kr_compilation *c)
{
    return c->options.all_channels_last || c->options.channels_last.count;
}

static bool is_among(const char *name, const char *const *names, int count)
{
    for (int i = 0; i < count; i++)
        if (strcmp(names[i], name) == 0)
            return true;
    return false;
}

static bool is_chosen(const kr_compilation *c, const char *name, const kr_value *value)
{
    kr_context *ctx = c->module->ctx;
    bool named = is_among(name, c->options.channels_last.items, c->options.channels_last.count);
    if (named && kr_rank(value) < 3)
        kr_fail(ctx, KR_BAD_USAGE, "--channels-last: \"%s\" is %s, which has no spatial axis",
                kr_printable(&ctx->arena, name), kr_shape_text(c->module->dims, value->shape));
    return named || (c->options.all_channels_last && kr_rank(value) >= 3);
}

static void check_names(const kr_compilation *c)
{
    const kr_module *m = c->module;
    for (int i = 0; i < c->options.channels_last.count; i++) {
        const char *name = c->options.channels_last.items[i];
        if (is_among(name, m->input_names.items, m->input_names.count) ||
            is_among(name, m->output_names.items, m->output_names.count))
            continue;
        kr_text known = {&m->ctx->arena};
        for (int j = 0; j < m->input_names.count + m->output_names.count; j++)
            kr_text_append(&known, "%s%s", j ? ", " : "",
                           j < m->input_names.count
                               ? m->input_names.items[j]
                               : m->output_names.items[j - m->input_names.count]);
        kr_fail(m->ctx, KR_BAD_USAGE,
                "--channels-last: no input or output is named \"%s\"\nname one of %s",
                kr_printable(known.arena, name), kr_printable(known.arena, kr_text_string(&known)));
    }
}

static void turn_input(kr_builder *b, kr_samples *samples, int index)
{
    kr_value *old = b->graph->parameters.items[index];
    kr_perm to_last = kr_perm_move(kr_rank(old), 1, kr_rank(old) - 1),
            back = kr_perm_invert(to_last);
    kr_value *input = kr_parameter(b, old->dtype, kr_shape_permute(old->shape, to_last));
    b->graph->parameters.items[index] = input;
    b->graph->parameters.count--;
    if (samples)
        kr_turn_samples(samples, index, to_last);

    kr_value *restored = kr_transpose(b, input, back);
    while (old->uses) {
        kr_node *user = old->uses->user;
        bool reads_a_size = user->op == KR_OP_BIND; /* which needs no transpose */
        if (reads_a_size)
            user->attrs.bind.axis = back.axes[user->attrs.bind.axis];
        kr_node_set_input(b->module, user, kr_use_index(old->uses),
                          reads_a_size ? input : restored);
    }
}

static void turn_interface(kr_compilation *c)
{
    kr_module *module = c->module;
    kr_builder b = kr_builder_for(module);
    b.reason = "make the interface channels-last";
    if (c->problems.count) /* a partial import has stand-ins for an interface */
        return;
    check_names(c);

    for (int i = 0; i < module->input_names.count; i++)
        if (is_chosen(c, module->input_names.items[i], module->main->parameters.items[i]))
            turn_input(&b, c->samples, i);

    kr_node *result = module->main->result;
    for (int i = 0; i < module->output_names.count; i++) {
        kr_value *output = result->inputs[i];
        if (is_chosen(c, module->output_names.items[i], output))
            kr_node_set_input(module, result, i, kr_move_axis(&b, output, 1, kr_rank(output) - 1));
    }
}

const kr_pass kr_pass_channels_last = {
    .name = "channels-last",
    .summary = "moves axis 1 of inputs and outputs to the end",
    .phase = KR_FRONT,
    .condition = "--channels-last is given",
    .applies = is_wanted,
    .run = turn_interface,
    .needs_cleanup = true,
};
