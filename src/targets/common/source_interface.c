#include "targets/common/source_interface.h"

#include <string.h>

#include "ir/source_interface.h"

/* An option without a name may be for any port. */
static bool may_mean(const char *given, const char *name)
{
    return !given || strcmp(given, name) == 0;
}

/* Whether the options may change what a port's elements mean, though not its type. */
static bool is_reinterpreted(const kr_pass_options *options, const char *name)
{
    const kr_interface_options *o = &options->interface;
    bool is = options->all_channels_last || kr_has_name(options->channels_last, name) ||
              o->reverses_all || kr_has_name(o->reversed, name);
    for (int i = 0; i < o->layouts.count; i++)
        is |= o->layouts.items[i].to && may_mean(o->layouts.items[i].name, name);
    for (int i = 0; i < o->means.count; i++)
        is |= may_mean(o->means.items[i].input, name);
    for (int i = 0; i < o->scales.count; i++)
        is |= may_mean(o->scales.items[i].input, name);
    return is;
}

/* A dynamic size may have been fixed. */
static bool has_shape_of(const kr_value *value, const kr_source_port *port)
{
    return kr_rank(value) == port->shape.rank &&
           kr_shape_equal(kr_shape_without(value->shape, port->dynamic),
                          kr_shape_without(port->shape, port->dynamic));
}

/* Outputs follow from the inputs, and the shapes that files declare for them are often stale. */
static bool keeps_ports(const kr_compilation *c, bool are_outputs, int state_count)
{
    const kr_module *module = c->module;
    kr_source_ports ports =
        are_outputs ? module->source_interface->outputs : module->source_interface->inputs;
    kr_names names = are_outputs ? module->output_names : module->input_names;
    kr_value **values = are_outputs ? module->main->result->inputs : module->main->parameters.items;
    bool keeps = names.count == ports.count + state_count;
    for (int i = 0; keeps && i < ports.count; i++)
        keeps = strcmp(names.items[i], ports.items[i].name) == 0 &&
                values[i]->dtype == ports.items[i].dtype &&
                (are_outputs || has_shape_of(values[i], &ports.items[i])) &&
                !is_reinterpreted(&c->options, names.items[i]);
    return keeps;
}

static void drop_attachments(kr_context *ctx, kr_attachments *attachments, const char *reason)
{
    bool has_files = attachments->files.bytes != NULL;
    if (attachments->description || has_files)
        kr_notify(ctx, "the model's %s dropped, since %s",
                  !has_files                 ? "TFLITE_METADATA is"
                  : attachments->description ? "TFLITE_METADATA and its packed files are"
                                             : "packed files are",
                  reason);
    *attachments = (kr_attachments){0};
}

void kr_narrow_source_interface(const kr_compilation *c)
{
    kr_module *module = c->module;
    kr_source_interface *source = module->source_interface;
    if (!source)
        return;
    for (int i = 0; i < source->states.count; i++) {
        kr_state *state = &source->states.items[i];
        state->is_intact = kr_has_state(module, state) &&
                           !is_reinterpreted(&c->options, state->input) &&
                           !is_reinterpreted(&c->options, state->output);
    }
    if (!c->target->keeps_interface)
        drop_attachments(module->ctx, &source->attachments,
                         "only a .tflite file has a place for that");
    else if (!keeps_ports(c, false, source->states.count) ||
             !keeps_ports(c, true, source->states.count))
        drop_attachments(module->ctx, &source->attachments, "its inputs or outputs have changed");
}

static const char *initial_text(kr_arena *arena, const kr_state *state)
{
    const kr_constant *all = state->initial, *first = all;
    if (kr_shape_is_empty(all->shape))
        return "empty";
    for (int axis = 0; axis < all->shape.rank; axis++)
        first = kr_constant_slice(arena, first, axis, 0, 1, 1);
    if (kr_constant_equal(arena->ctx, all, kr_constant_broadcast(arena, first, all->shape)))
        return kr_format(arena, "filled with %.9g", *kr_constant_reals(arena, first));
    return kr_format(arena, "as the tensor that `kerf run --output %s` gives",
                     kr_printable(arena, state->initial_name));
}

void kr_tell_of_states(const kr_module *module)
{
    kr_arena *arena = &module->ctx->arena;
    const kr_source_interface *source = module->source_interface;
    for (int i = 0; source && i < source->states.count; i++) {
        const kr_state *state = &source->states.items[i];
        if (!state->is_variable && state->initial && kr_has_name(module->input_names, state->input))
            kr_notify(module->ctx,
                      "the variable \"%s\" becomes an input; feed it the last run's output \"%s\", "
                      "and start it %s",
                      kr_printable(arena, state->input), kr_printable(arena, state->output),
                      initial_text(arena, state));
    }
}
