#include "targets/common/source_interface.h"

#include <string.h>

#include "ir/source_interface.h"

static bool may_mean(const char *given, const char *name, bool counts_unnamed)
{
    return given ? strcmp(given, name) == 0 : counts_unnamed;
}

bool kr_is_reinterpreted(const kr_pass_options *options, const char *name, bool counts_unnamed)
{
    const kr_interface_options *o = &options->interface;
    bool is = (counts_unnamed && (options->all_channels_last || o->reverses_all)) ||
              kr_has_name(options->channels_last, name) || kr_has_name(o->reversed, name);
    for (int i = 0; i < o->layouts.count; i++)
        is |= o->layouts.items[i].to && may_mean(o->layouts.items[i].name, name, counts_unnamed);
    for (int i = 0; i < o->means.count; i++)
        is |= may_mean(o->means.items[i].input, name, counts_unnamed);
    for (int i = 0; i < o->scales.count; i++)
        is |= may_mean(o->scales.items[i].input, name, counts_unnamed);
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
static bool keeps_ports(const kr_compilation *c, bool are_outputs)
{
    const kr_module *module = c->module;
    kr_source_ports ports =
        are_outputs ? module->source_interface->outputs : module->source_interface->inputs;
    kr_names names = are_outputs ? module->output_names : module->input_names;
    kr_value **values = are_outputs ? module->main->result->inputs : module->main->parameters.items;
    bool keeps = names.count == ports.count + module->states.count;
    for (int i = 0; keeps && i < ports.count; i++)
        keeps = strcmp(names.items[i], ports.items[i].name) == 0 &&
                values[i]->dtype == ports.items[i].dtype &&
                (are_outputs || has_shape_of(values[i], &ports.items[i])) &&
                !kr_is_reinterpreted(&c->options, names.items[i], true);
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
    if (!c->target->keeps_interface)
        drop_attachments(module->ctx, &source->attachments,
                         "only a .tflite file has a place for that");
    else if (!keeps_ports(c, false) || !keeps_ports(c, true))
        drop_attachments(module->ctx, &source->attachments, "its inputs or outputs have changed");
}
