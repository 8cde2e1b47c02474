/* Changes the interface's layout, by transposes that the layout solver then moves or cancels. */
#include "ir/state.h"
#include "passes/interface/ports.h"

static bool is_wanted(const kr_compilation *c)
{
    return c->options.all_channels_last || c->options.channels_last.count ||
           c->options.interface.layouts.count;
}

kr_perm kr_turn_of_port(const kr_compilation *c, const char *name, const kr_value *value)
{
    kr_context *ctx = c->module->ctx;
    kr_port_layout layout = kr_layout_of(c->module, &c->options.interface, name, value);
    bool named = kr_has_name(c->options.channels_last, name);
    int rank = kr_rank(value);
    if (named && layout.is_turned)
        kr_fail(ctx, KR_BAD_USAGE, "both --layout and --channels-last rearrange \"%s\"\nkeep one",
                kr_printable(&ctx->arena, name));
    if (named && rank < 3)
        kr_fail(ctx, KR_BAD_USAGE, "--channels-last: \"%s\" is %s, which has no spatial axis",
                kr_printable(&ctx->arena, name), kr_shape_text(c->module->dims, value->shape));
    if (layout.is_turned)
        return layout.turn;
    if (named || (c->options.all_channels_last && rank >= 3))
        return kr_perm_move(rank, layout.channel_axis < 0 ? 1 : layout.channel_axis, rank - 1);
    return kr_perm_identity(rank);
}

/* It is easy to write the layout that one wants where the model's belongs. */
static void question_labels(const kr_compilation *c)
{
    kr_module *module = c->module;
    const kr_axes *channel_axes = kr_find_channel_axes(module);
    for (int i = 0; i < module->input_names.count; i++) {
        const char *name = module->input_names.items[i];
        const kr_value *input = module->main->parameters.items[i];
        int axis = kr_layout_of(module, &c->options.interface, name, input).channel_axis;
        if (axis >= 0 && channel_axes[input->id] && !kr_has_axis(channel_axes[input->id], axis))
            kr_notify(module->ctx,
                      "%s and --layout says that axis %d has its channels, but a convolution takes "
                      "another; the source's layout comes first, as in nchw:nhwc",
                      kr_port_text(module, name, input), axis);
    }
}

static void turn_interface(kr_compilation *c)
{
    kr_module *module = c->module;
    kr_builder b = kr_builder_for(module);
    b.reason = "change the interface's layout";
    if (c->problems.count) /* a partial import has stand-ins for an interface */
        return;
    for (int i = 0; i < c->options.channels_last.count; i++)
        kr_require_port(module, "channels-last", c->options.channels_last.items[i]);
    if (c->options.interface.layouts.count)
        question_labels(c);

    for (int i = 0; i < module->input_names.count; i++) {
        kr_perm turn =
            kr_turn_of_port(c, module->input_names.items[i], module->main->parameters.items[i]);
        if (kr_perm_is_identity(turn) || kr_is_required_state(module, false, i))
            continue;
        kr_turn_input(&b, i, turn);
        if (c->samples)
            kr_turn_samples(c->samples, i, turn);
    }
    kr_node *result = module->main->result;
    for (int i = 0; i < module->output_names.count; i++) {
        kr_perm turn = kr_turn_of_port(c, module->output_names.items[i], result->inputs[i]);
        if (!kr_perm_is_identity(turn) && !kr_is_required_state(module, true, i))
            kr_node_set_input(module, result, i, kr_transpose(&b, result->inputs[i], turn));
    }
}

const kr_pass kr_pass_channels_last = {
    .name = "channels-last",
    .summary = "rearranges the axes of inputs and outputs",
    .phase = KR_FRONT,
    .condition = "--channels-last is given, or --layout",
    .applies = is_wanted,
    .run = turn_interface,
    .needs_cleanup = true,
};
