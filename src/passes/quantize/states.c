#include "passes/quantize/states.h"

#include "ir/state.h"
#include "passes/interface/ports.h"
#include "passes/quantize/trial.h"

/* ---- The values that states take ---- */

static int output_of(const kr_module *module, const char *name)
{
    return kr_name_index(module->output_names, name);
}

/* A state whose data the user gives is not carried. */
static const kr_state *carried_state(const kr_compilation *c, int input)
{
    return kr_is_carried(c->samples, input)
               ? kr_state_at(c->module, false, c->module->input_names.items[input])
               : NULL;
}

/* Zeros, of the sizes that follow from those of the inputs that are fed. */
static const kr_constant *sized_zeros(kr_arena *arena, const kr_module *module,
                                      const kr_value *like, const kr_constant *const *fed)
{
    kr_dim_values *sizes = kr_dim_values_new(arena, module->dims);
    for (int i = 0; i < module->input_names.count; i++) {
        kr_shape declared = module->main->parameters.items[i]->shape;
        for (int axis = 0; fed[i] && axis < declared.rank; axis++)
            if (!kr_is_static(declared.dims[axis]))
                kr_dim_values_set(sizes, declared.dims[axis], fed[i]->shape.dims[axis]);
    }
    kr_shape shape = like->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = kr_dim_evaluate(sizes, shape.dims[axis]);
    return kr_constant_view(arena, like->dtype, shape,
                            KR_NEW(arena, int64_t, kr_static_count(shape)), NULL);
}

static const kr_constant **first_states(kr_arena *arena, const kr_compilation *c)
{
    const kr_module *module = c->module;
    const kr_constant **fed = kr_load_sample(arena, c->samples, 0);
    const kr_constant **first = KR_COPY(arena, const kr_constant *, fed, module->input_names.count);
    for (int i = 0; i < module->input_names.count; i++) {
        const kr_state *state = fed[i] ? NULL : carried_state(c, i);
        if (state && state->initial_output)
            first[i] = sized_zeros(
                arena, module,
                module->main->result->inputs[output_of(module, state->initial_output)], fed);
        else if (state)
            first[i] = kr_constant_dense(arena, kr_initial_state(module, state));
    }
    return first;
}

static const kr_constant *kept_as(kr_arena *arena, const kr_constant *value, kr_dtype dtype)
{
    void *bytes =
        kr_arena_reserve(arena, kr_static_count(value->shape), (size_t)kr_dtype_size(dtype));
    kr_constant_read(arena->ctx, kr_constant_cast(arena, value, dtype), bytes);
    return kr_constant_view(arena, dtype, value->shape, bytes, NULL);
}

static bool carries_any(const kr_compilation *c)
{
    for (int i = 0; c->samples && c->module->states.count && i < c->module->input_names.count; i++)
        if (kr_is_carried(c->samples, i))
            return true;
    return false;
}

kr_samples *kr_carry_states(kr_arena *arena, const kr_compilation *c)
{
    if (!carries_any(c))
        return c->samples;
    kr_module *module = c->module;
    int count = kr_sample_count(c->samples), inputs = module->input_names.count;
    const kr_constant ***held = KR_NEW(arena, const kr_constant **, count);
    held[0] = first_states(arena, c);
    kr_samples *samples = kr_samples_with_states(arena, c->samples, held);
    kr_program *program = kr_program_new(module);
    kr_arena scratch = {module->ctx};
    for (int n = 0; n + 1 < count; n++) {
        const kr_constant **outputs =
            kr_program_run(&scratch, program, kr_inputs_for(&scratch, module, samples, n), NULL);
        held[n + 1] = KR_NEW(arena, const kr_constant *, inputs);
        for (int i = 0; i < inputs; i++)
            if (carried_state(c, i))
                held[n + 1][i] =
                    kept_as(arena, outputs[output_of(module, carried_state(c, i)->output)],
                            held[0][i]->dtype);
        kr_arena_clear(&scratch);
    }
    kr_program_free(program);
    return samples;
}

static void carry_states(kr_compilation *c)
{
    c->samples = kr_carry_states(&c->module->ctx->arena, c);
}

const kr_pass kr_pass_carry_states = {
    .name = "carry-states",
    .summary = "runs the calibration samples as one stream, to find the values of the states",
    .phase = KR_FRONT,
    .order = KR_ORDER({KR_AFTER, &kr_pass_channels_last, "the samples suit the final interface"}),
    .condition = "a --state has no calibration data of its own",
    .applies = carries_any,
    .run = carry_states,
};

/* ---- Their types ---- */

bool kr_is_state_port(const kr_module *module, const kr_node *node, int operand)
{
    if (node == module->main->result)
        return kr_is_required_state(module, true, operand);
    for (int i = 0; node->op == KR_OP_PARAMETER && i < module->main->parameters.count; i++)
        if (module->main->parameters.items[i]->node == node)
            return kr_is_required_state(module, false, i);
    return false;
}

void kr_keep_states_float(kr_calibration *cal)
{
    const kr_module *module = cal->plan.c->module;
    kr_nodes order = cal->plan.order;
    bool *follows = KR_NEW(cal->arena, bool, cal->node_count);
    bool *leads = KR_NEW(cal->arena, bool, cal->node_count);
    KR_FOR_NODES (node, order) {
        follows[node->id] = node->op == KR_OP_PARAMETER && kr_is_state_port(module, node, 0);
        for (int i = 0; i < node->input_count && !cal->nodes[node->id].is_weighted; i++)
            follows[node->id] |= follows[node->inputs[i]->node->id];
    }
    for (int n = order.count - 1; n >= 0; n--) {
        const kr_node *node = order.items[n];
        bool carries = leads[node->id] && follows[node->id];
        if (carries && kr_touches_floats(node))
            cal->nodes[node->id].barred = "it hands a state on";
        for (int i = 0; i < node->input_count; i++)
            leads[node->inputs[i]->node->id] |=
                node->op == KR_OP_RETURN ? kr_is_state_port(module, node, i) : carries;
    }
}

/* The one in which all its users quantize it; or none. */
static kr_encoding encoding_as_read(const kr_value *input)
{
    kr_encoding found = {0};
    KR_FOR_USES (use, input) {
        kr_encoding own =
            use->user->op == KR_OP_QUANTIZE ? kr_encoding_of(use->user) : (kr_encoding){0};
        if (!own.scale || (found.scale && !kr_encoding_equal(found, own)))
            return (kr_encoding){0};
        found = own;
    }
    return found;
}

static const kr_encoding *with_encoding(kr_arena *arena, const kr_encoding *all, int count,
                                        int index, kr_encoding encoding)
{
    kr_encoding *copy =
        all ? KR_COPY(arena, kr_encoding, all, count) : KR_NEW(arena, kr_encoding, count);
    copy[index] = encoding;
    return copy;
}

void kr_code_states(kr_module *module)
{
    kr_builder b = kr_builder_for(module);
    for (int i = 0; i < module->states.count; i++) {
        const kr_state *state = &module->states.items[i];
        if (!state->is_required || state->initial || state->initial_output)
            continue;
        kr_value *reals = kr_state_input(module, state);
        kr_encoding encoding = encoding_as_read(reals);
        if (!encoding.scale)
            continue;
        int input = kr_name_index(module->input_names, state->input);
        int output = output_of(module, state->output);
        kr_value *next = kr_encode(&b, kr_state_output(module, state), encoding);
        kr_node_set_input(module, b.graph->result, output, next);
        kr_value *codes =
            kr_swap_input(&b, input, encoding.dtype, kr_perm_identity(kr_rank(reals)));
        kr_replace_uses(module, kr_encode(&b, reals, encoding), codes);
        module->input_encodings = with_encoding(b.arena, module->input_encodings,
                                                module->input_names.count, input, encoding);
        module->output_encodings = with_encoding(b.arena, module->output_encodings,
                                                 module->output_names.count, output, encoding);
    }
}
