/* --state: pairing an input with the output that gives its next value. */
#include "import/surgery/surgery.h"
#include "ir/build.h"
#include "ir/print.h"
#include "ir/state.h"

static int port_named(const kr_module *module, bool is_output, const char *name)
{
    kr_arena *arena = &module->ctx->arena;
    kr_names names = is_output ? module->output_names : module->input_names;
    const char *side = is_output ? "output" : "input";
    int index = kr_name_index(names, name);
    if (index < 0)
        kr_fail(
            module->ctx, KR_BAD_USAGE,
            "--state: no %s is named \"%s\"\nwrite it like --state INPUT=OUTPUT; the %ss are: %s",
            side, kr_printable(arena, name), side, kr_names_text(arena, names));
    if (kr_is_required_state(module, is_output, index))
        kr_fail(module->ctx, KR_BAD_USAGE, "--state names the %s \"%s\" twice", side,
                kr_printable(arena, name));
    return index;
}

static bool may_follow(const kr_dims *dims, const kr_value *input, const kr_value *output)
{
    bool may = input->dtype == output->dtype && kr_rank(input) == kr_rank(output);
    for (int axis = 0; may && axis < kr_rank(input); axis++) {
        kr_range now = kr_dim_range(dims, kr_size(input, axis));
        kr_range next = kr_dim_range(dims, kr_size(output, axis));
        may = now.low <= next.high && next.low <= now.high;
    }
    return may;
}

/* An app gives the sizes, so the symbol is read from one of its inputs, if any has it. */
static bool bind_to_fed_input(kr_module *module, kr_state_options states, kr_dim symbol)
{
    kr_node *binder = kr_dim_expr(module->dims, symbol)->binder;
    for (int i = 0; binder && i < module->input_names.count; i++) {
        kr_value *input = module->main->parameters.items[i];
        bool is_fed = true;
        for (int j = 0; j < states.count; j++)
            is_fed &= kr_name_index(module->input_names, states.items[j].input) != i;
        for (int axis = 0; is_fed && axis < kr_rank(input); axis++) {
            if (kr_size(input, axis) != symbol)
                continue;
            binder->attrs.bind.axis = axis;
            kr_node_set_input(module, binder, 0, input);
            return true;
        }
    }
    return false;
}

static bool can_grow_from_nothing(const kr_dims *dims, kr_dim size, kr_dim next)
{
    const kr_expr *expr = kr_is_static(next) || next == size ? NULL : kr_dim_expr(dims, next);
    for (int i = 0; expr && i < expr->symbol_count; i++)
        if (expr->symbols[i] == size)
            return kr_dim_range(dims, size).low == 0;
    return false;
}

static kr_shape first_shape(kr_module *module, kr_state_options states, const char *name,
                            const kr_value *input, const kr_value *output)
{
    kr_shape shape = input->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        kr_dim size = shape.dims[axis];
        if (kr_is_static(size) || bind_to_fed_input(module, states, size))
            continue;
        if (!can_grow_from_nothing(module->dims, size, kr_size(output, axis)))
            kr_fail(
                module->ctx, KR_BAD_USAGE,
                "--state %s: nothing tells its first size \"%s\"\nfix that with --dim or --shape",
                kr_printable(&module->ctx->arena, name), kr_dim_text(module->dims, size));
        shape.dims[axis] = 0;
    }
    return shape;
}

static void declare_state(kr_module *module, kr_state_options all, kr_state_option pair)
{
    kr_builder b = kr_builder_for(module);
    b.reason = "hold a state";
    const kr_value *input = module->main->parameters.items[port_named(module, false, pair.input)];
    int index = port_named(module, true, pair.output);
    kr_value *output = module->main->result->inputs[index];
    if (!may_follow(b.dims, input, output))
        kr_fail(b.ctx, KR_BAD_USAGE, "--state %s: the input is %s, but the output \"%s\" is %s",
                kr_printable(b.arena, pair.input), kr_value_type_text(b.dims, input),
                kr_printable(b.arena, pair.output), kr_value_type_text(b.dims, output));

    kr_state *variable = kr_state_at(module, false, pair.input);
    if (variable != kr_state_at(module, true, pair.output))
        kr_fail(b.ctx, KR_BAD_USAGE, "--state %s: the model's own variables pair these otherwise",
                kr_printable(b.arena, pair.input));
    if (variable) { /* of the source, so it keeps its first value */
        variable->is_required = true;
    } else if (kr_shape_is_static(input->shape)) {
        kr_node_set_input(module, b.graph->result, index, kr_reshape(&b, output, input->shape));
        kr_add_state(module, pair.input, pair.output, NULL);
    } else {
        kr_shape shape = first_shape(module, all, pair.input, input, output);
        kr_add_state(module, pair.input, pair.output, kr_full(&b, input->dtype, shape, 0));
    }
}

void kr_declare_states(const kr_import *import, kr_state_options states)
{
    kr_module *module = import->module;
    if (!states.count || import->problems.count) /* a partial import has stand-ins for outputs */
        return;
    for (int i = 0; i < states.count; i++)
        declare_state(module, states, states.items[i]);
    for (int i = 0; i < module->output_names.count; i++)
        if (!kr_is_required_state(module, true, i))
            return;
    kr_fail(module->ctx, KR_BAD_USAGE,
            "--state takes every output, so the model would give nothing\n"
            "make another tensor an output too, with --output");
}
