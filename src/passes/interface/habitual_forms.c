/* onnx2tf's names for inputs and outputs, and its forms of ArgMax. */
#include <string.h>

#include "passes/rewrite.h"

static bool names_a_port(const kr_module *module, const char *name)
{
    for (int i = 0; i < module->input_names.count; i++)
        if (strcmp(module->input_names.items[i], name) == 0)
            return true;
    for (int i = 0; i < module->output_names.count; i++)
        if (strcmp(module->output_names.items[i], name) == 0)
            return true;
    return false;
}

const char *kr_habitual_name(kr_arena *arena, const char *name, int width)
{
    char *text = KR_NEW(arena, char, 2 * (int64_t)strlen(name) + 3);
    char *end = stpcpy(text, *name == '/' ? "wa" : "");
    for (; *name; name++) {
        if (*name == ':')
            end = stpcpy(end, width == 1 ? "_" : "__");
        else
            *end++ = *name;
    }
    return text;
}

static void respell(const kr_module *module, const char **name)
{
    const char *habitual = kr_habitual_name(&module->ctx->arena, *name, 2);
    if (!names_a_port(module, habitual))
        *name = habitual;
}

/* The first greatest element is the one that lies furthest from the end. */
static kr_value *spell_out_arg_max(kr_builder *b, const kr_node *node, void *argument)
{
    (void)argument;
    if (node->op != KR_OP_ARG_MAX)
        return NULL;
    b->reason = "find an arg_max by reductions";
    kr_value *x = node->inputs[0];
    int axis = node->attrs.axis;
    kr_axes axes = KR_AXIS(axis);
    kr_value *last = kr_dim_scalar(b, KR_I32, kr_dim_sub(b->dims, kr_size(x, axis), 1));
    kr_value *indices = kr_along_axis(b, kr_iota(b, kr_size(x, axis)), axis, kr_rank(x));
    kr_value *wins = kr_binary(b, KR_OP_EQUAL, x, kr_reduce(b, KR_OP_REDUCE_MAX, x, axes));
    kr_value *ones = kr_cast(b, wins, KR_I32);
    kr_value *distances = kr_mul(b, ones, kr_sub(b, last, indices));
    return kr_sub(b, last, kr_reduce(b, KR_OP_REDUCE_MAX, distances, axes));
}

/* Whether the value is an ArgMax's result, however rearranged. */
static bool holds_labels(const kr_value *value)
{
    const kr_node *node = value->node;
    while (node->op == KR_OP_RESHAPE || node->op == KR_OP_TRANSPOSE)
        node = node->inputs[0]->node;
    return value->dtype == KR_I64 && node->origin && strcmp(node->origin->op, "ArgMax") == 0;
}

static void follow_habits(kr_compilation *c)
{
    if (c->problems.count)
        return;
    kr_module *module = c->module;
    kr_builder b = kr_builder_for(module);
    kr_node *result = module->main->result;
    for (int i = 0; i < module->input_names.count; i++)
        respell(module, &module->input_names.items[i]);
    for (int i = 0; i < result->input_count; i++) {
        respell(module, &module->output_names.items[i]);
        if (c->options.habits->has_float_labels && holds_labels(result->inputs[i]))
            kr_node_set_input(module, result, i, kr_cast(&b, result->inputs[i], KR_F32));
    }
    if (c->options.habits->spells_out_arg_max)
        kr_rewrite(c, spell_out_arg_max, NULL);
}

const kr_pass kr_pass_habitual_forms = {
    .name = "habitual-forms",
    .summary = "names inputs and outputs, and computes ArgMax, as onnx2tf does",
    .phase = KR_FRONT,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_widen_floats, "that must see the ops that it adds"}),
    .run = follow_habits,
};
