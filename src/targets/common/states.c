#include "targets/common/states.h"

#include <string.h>

#include "ir/print.h"
#include "targets/common/source_interface.h"

static bool has_variables(const kr_target *target)
{
    return target->has_variables && target->has_variables(target);
}

void kr_require_variables(const kr_compilation *c)
{
    kr_context *ctx = c->module->ctx;
    for (int i = 0; i < c->module->states.count; i++) {
        const kr_state *state = &c->module->states.items[i];
        if (!state->is_required)
            continue;
        if (!has_variables(c->target))
            kr_fail(ctx, KR_UNSUPPORTED,
                    "kerf writes no state for %s\nleave out --state, and feed each output back "
                    "yourself; OpenVINO has state, and so has LiteRT on a CPU, from 2.8 on",
                    c->target->title);
        if (kr_is_reinterpreted(&c->options, state->input, false) ||
            kr_is_reinterpreted(&c->options, state->output, false))
            kr_fail(ctx, KR_BAD_USAGE,
                    "the state \"%s\" leaves the interface, so it has no layout or preprocessing\n"
                    "leave out the option that names it",
                    kr_printable(&ctx->arena, state->input));
    }
}

static bool has_type(const kr_value *value, kr_dtype dtype, kr_shape shape)
{
    return value && value->dtype == dtype && kr_shape_equal(value->shape, shape);
}

static bool is_intact(const kr_module *module, const kr_state *state)
{
    const kr_constant *first = state->initial;
    return first && has_type(kr_state_input(module, state), first->dtype, first->shape) &&
           has_type(kr_state_output(module, state), first->dtype, first->shape);
}

static void require_fit(const kr_target *target, const kr_module *module, const kr_state *state)
{
    kr_context *ctx = module->ctx;
    const kr_value *input = kr_state_input(module, state), *output = kr_state_output(module, state);
    const char *name = kr_printable(&ctx->arena, state->input);
    const char *type = kr_value_type_text(module->dims, input);
    if (state->initial_output && !target->resizes_variables)
        kr_fail(ctx, KR_UNSUPPORTED,
                "the state \"%s\" is %s, but for %s it needs a fixed size\n"
                "fix that with --dim or --shape",
                name, type, target->title);
    if (input->dtype != output->dtype || (state->initial && !is_intact(module, state)))
        kr_fail(ctx, KR_UNSUPPORTED,
                "the state \"%s\" has become %s, and its next value %s\n"
                "add --keep-io-types, and leave out what changes the type of either",
                name, type, kr_value_type_text(module->dims, output));
}

static bool stays_variable(const kr_compilation *c, const kr_module *module, const kr_state *state)
{
    return c->target->keeps_interface && has_variables(c->target) && is_intact(module, state) &&
           !kr_shape_is_empty(state->initial->shape) &&
           !kr_is_reinterpreted(&c->options, state->input, true) &&
           !kr_is_reinterpreted(&c->options, state->output, true);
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

void kr_choose_variables(const kr_compilation *c, kr_module *entry)
{
    kr_arena *arena = &entry->ctx->arena;
    for (int i = 0; i < entry->states.count; i++) {
        kr_state *state = &entry->states.items[i];
        if (state->is_required)
            require_fit(c->target, entry, state);
        state->is_variable = state->is_required || stays_variable(c, entry, state);
        if (!state->is_variable && state->initial && kr_state_input(entry, state))
            kr_notify(entry->ctx,
                      "the variable \"%s\" becomes an input; feed it the last run's output \"%s\", "
                      "and start it %s",
                      kr_printable(arena, state->input), kr_printable(arena, state->output),
                      initial_text(arena, state));
    }
}

kr_out_tensor *kr_take_port(kr_out_tensors *ports, const char *name)
{
    int index = ports->count - 1;
    while (strcmp(ports->items[index]->name, name) != 0)
        index--;
    kr_out_tensor *port = ports->items[index];
    for (ports->count--; index < ports->count; index++)
        ports->items[index] = ports->items[index + 1];
    return port;
}
