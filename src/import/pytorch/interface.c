/* The main graph's inputs, weights and outputs. What the program writes to, be it an input or a
 * buffer, is an input paired with an output. */
#include <string.h>

#include "import/pytorch/program.h"

typedef struct input {
    const char *name; /* as the signature has it */
    int slot;
    kr_variable *variable;
    kr_variable *update; /* what a functional graph says that it becomes; or NULL */
} input;

typedef struct interface {
    kr_program *program;
    kr_graph_reader reader;
    KR_LIST(input) inputs;
    kr_table places; /* of the inputs, by name */
    kr_table tied;   /* the same, by constant */
    kr_names outputs;
} interface;

/* An entry of the signature is an object of one member. In that, a weight or what a node writes to
 * is named under a key that depends on its kind. */
static const char *target_of(kr_arena *arena, const kr_json *entry)
{
    static const char *const keys[] = {"parameter_name", "buffer_name", "tensor_constant_name",
                                       "user_input_name"};
    for (int i = 0; i < KR_COUNT_OF(keys); i++)
        if (kr_json_member(entry, keys[i]))
            return kr_json_string(arena, kr_json_member(entry, keys[i]));
    return NULL;
}

static void read_input(interface *f, const kr_json *argument, const kr_json *entry)
{
    kr_arena *arena = f->program->arena;
    kr_flow_graph *graph = f->reader.graph;
    int slot = kr_declare_argument(&f->reader, argument);
    if (slot == KR_OMITTED)
        return;
    kr_flow_tensor *tensor = &graph->tensors.items[slot];
    const char *own = tensor->spec.name, *weight = target_of(arena, entry);
    if (weight) {
        tensor->spec.name = weight;
        kr_read_weight(f->program, weight, tensor);
    } else {
        KR_PUSH(arena, graph->parameters, slot);
    }
    int *place = tensor->constant ? kr_pointer_map_get(&f->tied, tensor->constant) : NULL;
    if (!place) {
        place = KR_COPY(arena, int, &f->inputs.count, 1);
        KR_PUSH(arena, f->inputs, (input){tensor->spec.name, slot, kr_variable_new(arena, slot)});
        if (tensor->constant)
            kr_pointer_map_set(arena, &f->tied, tensor->constant, place);
    }
    kr_map_set(arena, &f->places, tensor->spec.name, place);
    kr_map_set(arena, &f->reader.variables, own, f->inputs.items[*place].variable);
}

/* ---- The names of the outputs ---- */

/* A dict has its keys as JSON within a string; a named tuple has only the name of its type. */
static const kr_json *keys_of(kr_arena *arena, const kr_json *tree, const kr_json *module)
{
    const kr_json *context = kr_json_member(tree, "context");
    if (!kr_json_is_string(context))
        return NULL;
    const char *text = kr_json_string(arena, context);
    if (*text == '[')
        return kr_parse_json(arena, text, strlen(text), "the names of the outputs");
    return kr_json_member(
        kr_json_member(kr_json_member(module, "treespec_namedtuple_fields"), text), "field_names");
}

/* As in "logits", "output_0" or "states_1". `stem` is NULL at the top. */
static void name_leaves(kr_arena *arena, const kr_json *tree, const kr_json *module,
                        const char *stem, kr_names *names)
{
    if (!kr_json_member(tree, "type")) {
        KR_PUSH(arena, *names, stem ? stem : "output");
        return;
    }
    const kr_json *children = kr_json_member(tree, "children_spec"),
                  *keys = keys_of(arena, tree, module);
    const kr_json *key =
        kr_json_count(keys) == kr_json_count(children) ? kr_json_first(keys) : NULL;
    int index = 0;
    KR_FOR_JSON (child, children) {
        const char *name = kr_json_is_string(key) ? kr_json_string(arena, key) : NULL;
        if (!name)
            name = kr_format(arena, "%s_%d", stem ? stem : "output", index);
        else if (stem)
            name = kr_format(arena, "%s_%s", stem, name);
        name_leaves(arena, child, module, name, names);
        key = key ? key + key->span : NULL;
        index++;
    }
}

static kr_names output_names(kr_arena *arena, const kr_json *module)
{
    const kr_json *call = kr_json_first(kr_json_member(module, "module_call_graph"));
    const kr_json *spec = kr_json_member(kr_json_member(call, "signature"), "out_spec");
    kr_names names = {0};
    if (!spec)
        return names;
    const char *text = kr_json_string(arena, spec);
    const kr_json *versioned = kr_parse_json(arena, text, strlen(text), "the outputs' structure");
    KR_FOR_JSON (tree, versioned)
        if (*tree->text == '{')
            name_leaves(arena, tree, module, NULL, &names);
    return names;
}

/* ---- Outputs ---- */

static void add_output(interface *f, const char *name, kr_variable *variable)
{
    kr_arena *arena = f->program->arena;
    int slot = kr_read_variable(arena, f->reader.graph, variable);
    KR_PUSH(arena, f->reader.graph->results, slot);
    KR_PUSH(arena, f->outputs, name);
}

static void read_outputs(interface *f, const kr_json *module)
{
    kr_arena *arena = f->program->arena;
    kr_names names = output_names(arena, module);
    const kr_json *results = kr_json_member(f->reader.json, "outputs");
    const kr_json *entries = kr_json_member(kr_json_member(module, "signature"), "output_specs");
    if (kr_json_count(results) != kr_json_count(entries))
        kr_fail(f->program->ctx, KR_INVALID_MODEL,
                "the signature does not list the graph's outputs");
    const kr_json *result = kr_json_first(results);
    int index = 0;
    KR_FOR_JSON (listed, entries) {
        const kr_json *entry = kr_json_first(listed);
        const char *target = target_of(arena, entry);
        const int *place = target ? kr_map_get(&f->places, target) : NULL;
        if (kr_json_has_key(entry, "user_output")) {
            kr_variable *variable = kr_find_variable(&f->reader, result);
            if (variable)
                add_output(f, index < names.count ? names.items[index] : "output", variable);
            index++;
        } else if (place && strstr(kr_json_key(arena, entry), "mutation")) {
            f->inputs.items[*place].update = kr_find_variable(&f->reader, result);
        } else {
            kr_fail(f->program->ctx, KR_UNSUPPORTED,
                    "the program has an output of the kind \"%s\"\nexport only the forward pass",
                    kr_printable(arena, kr_json_key(arena, entry)));
        }
        result += result->span;
    }
}

/* Different views of one tensor would have to be updated together. */
static void require_own_memory(const interface *f, const input *state, const kr_constant *c)
{
    const unsigned char *end = c->bytes + kr_constant_size(c);
    for (int i = 0; c->bytes && i < f->inputs.count; i++) {
        const input *other = &f->inputs.items[i];
        const kr_constant *d = f->reader.graph->tensors.items[other->slot].constant;
        if (other != state && d && d->bytes && d->bytes < end &&
            c->bytes < d->bytes + kr_constant_size(d))
            kr_fail(f->program->ctx, KR_UNSUPPORTED,
                    "the model writes to \"%s\", which shares its memory with \"%s\"\n"
                    "give each its own, with .clone()",
                    kr_printable(f->program->arena, state->name),
                    kr_printable(f->program->arena, other->name));
    }
}

static void pair_states(interface *f)
{
    kr_arena *arena = f->program->arena;
    kr_flow_graph *graph = f->reader.graph;
    kr_names paired = {0};
    for (int i = 0; i < f->inputs.count; i++) {
        const input *state = &f->inputs.items[i];
        if (!state->update && !kr_was_written(state->variable))
            continue;
        const kr_constant *initial = graph->tensors.items[state->slot].constant;
        if (initial) {
            require_own_memory(f, state, initial);
            graph->tensors.items[state->slot].constant = NULL;
            KR_PUSH(arena, graph->parameters, state->slot);
        }
        add_output(f, kr_format(arena, "%s_next", state->name),
                   state->update ? state->update : state->variable);
        KR_PUSH(arena, paired, state->name);
    }
    if (paired.count)
        kr_notify(f->program->ctx,
                  "the model writes to %s; each is an input, and an output NAME_out has its new "
                  "contents",
                  kr_names_text(arena, paired));
}

kr_names kr_read_main_graph(kr_program *p, const kr_json *module)
{
    interface f = {p, kr_begin_graph(p, NULL, kr_json_member(module, "graph"), 0)};
    const kr_json *inputs = kr_json_member(f.reader.json, "inputs");
    const kr_json *entries = kr_json_member(kr_json_member(module, "signature"), "input_specs");
    if (kr_json_count(inputs) != kr_json_count(entries))
        kr_fail(p->ctx, KR_INVALID_MODEL, "the signature does not list the graph's inputs");
    const kr_json *argument = kr_json_first(inputs);
    KR_FOR_JSON (listed, entries) {
        const kr_json *entry = kr_json_first(listed);
        if (kr_json_has_key(entry, "custom_obj") || kr_json_has_key(entry, "token"))
            kr_fail(
                p->ctx, KR_UNSUPPORTED,
                "the program has a custom C++ object, which the archive holds as a pickle, or an "
                "operator with side effects\nreplace it with tensors; then " KR_SAVE_ADVICE);
        read_input(&f, argument, entry);
        argument += argument->span;
    }
    kr_read_nodes(&f.reader);
    read_outputs(&f, module);
    pair_states(&f);
    return f.outputs;
}
