/* --range: from the names that the user gave to the module's ports. */
#include <math.h>
#include <string.h>

#include "passes/interface/ports.h"

static void promise(kr_module *module, kr_range_option option, const kr_value *port, int index,
                    bool is_output)
{
    kr_bounds bounds = option.bounds;
    if (!kr_is_float(port->dtype))
        bounds = (kr_bounds){fmax(ceil(bounds.low), kr_dtype_lowest(port->dtype)),
                             fmin(floor(bounds.high), kr_dtype_highest(port->dtype))};
    if (bounds.low > bounds.high)
        kr_fail(module->ctx, KR_BAD_USAGE, "--range: %s, which has no value from %g to %g",
                kr_port_text(module, option.name, port), option.bounds.low, option.bounds.high);
    KR_PUSH(&module->ctx->arena, module->promises,
            (kr_promise){index, is_output, port->dtype, bounds});
}

static void note_ranges(kr_compilation *c)
{
    kr_module *module = c->module;
    for (int r = 0; r < c->options.interface.ranges.count; r++) {
        kr_range_option option = c->options.interface.ranges.items[r];
        kr_require_port(module, "range", option.name);
        for (int i = 0; i < module->input_names.count; i++)
            if (strcmp(module->input_names.items[i], option.name) == 0)
                promise(module, option, module->main->parameters.items[i], i, false);
        for (int i = 0; i < module->output_names.count; i++)
            if (strcmp(module->output_names.items[i], option.name) == 0)
                promise(module, option, module->main->result->inputs[i], i, true);
    }
}

static bool has_ranges(const kr_compilation *c)
{
    return c->options.interface.ranges.count && !c->problems.count;
}

const kr_pass kr_pass_note_ranges = {
    .name = "note-ranges",
    .summary = "takes the ranges that are promised for inputs and outputs as facts",
    .phase = KR_FRONT,
    .order = KR_ORDER({KR_AFTER, &kr_pass_preprocess, "they are those of the file's own inputs"}),
    .condition = "--range is given",
    .applies = has_ranges,
    .run = note_ranges,
};
