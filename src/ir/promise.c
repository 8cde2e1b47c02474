#include "ir/promise.h"

#include "ir/encoding.h"

static const kr_value *port_of(const kr_module *module, const kr_promise *promise)
{
    const kr_graph *graph = module->main;
    return promise->is_output ? graph->result->inputs[promise->index]
                              : graph->parameters.items[promise->index];
}

kr_bounds kr_promised_bounds(const kr_module *module, const kr_value *value, kr_bounds bounds)
{
    for (int i = 0; i < module->promises.count; i++) {
        const kr_promise *promise = &module->promises.items[i];
        /* A port that has been quantized since holds other numbers. */
        if (port_of(module, promise) == value && promise->dtype == value->dtype)
            bounds = kr_confine(bounds, promise->bounds);
    }
    return bounds;
}
