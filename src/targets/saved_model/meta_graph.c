/* A SavedModel. The model is one function, so that its weights are stored once for both kinds of
 * loader: sessions run the graph, which calls it, and Python finds it through the objects. */
#include <stdlib.h>
#include <string.h>

#include "targets/saved_model/files.h"

enum { SCHEMA_VERSION = 1, META_GRAPH = 2 };
enum {
    META_INFO = 1,
    META_GRAPH_DEF = 2,
    META_COLLECTION = 4,
    META_SIGNATURE = 5,
    META_OBJECTS = 7
};
enum { INFO_TAGS = 4, COLLECTION_BYTES = 2, BYTES_VALUE = 1 };
enum { SIGNATURE_INPUTS = 1, SIGNATURE_OUTPUTS = 2, SIGNATURE_METHOD = 3 };
enum { TENSOR_NAME = 1, TENSOR_DTYPE = 2, TENSOR_SHAPE = 3 };

static kr_tf_ports ports_for(kr_arena *arena, const char *const *names, kr_tf_tensors tensors)
{
    kr_tf_ports ports = {KR_NEW(arena, kr_tf_port, tensors.count), 0, tensors.count};
    for (int i = 0; i < tensors.count; i++)
        KR_PUSH(arena, ports,
                (kr_tf_port){kr_valid_utf8(arena, names[i]), NULL, tensors.items[i], i});
    return ports;
}

/* ---- Calling by name from Python ---- */

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static bool is_reserved(kr_arena *arena, const char *name)
{
    static const char keywords[] =
        " False None True and as assert async await break class continue def del elif else except "
        "finally for from global if import in is lambda nonlocal not or pass raise return try "
        "while "
        "self with yield ";
    return strstr(keywords, kr_format(arena, " %s ", name)) != NULL;
}

/* The identifier that TensorFlow makes of a keyword argument, so that a call may use either. A
 * model with one that is reserved or repeated would not load. */
static const char *claim_parameter(kr_arena *arena, kr_table *taken, const char *name)
{
    char *stem = (char *)kr_format(arena, "%s%s", is_letter(name[0]) ? "" : "arg_", name);
    for (char *c = stem; *c; c++)
        if (!is_letter(*c) && (*c < '0' || *c > '9'))
            *c = '_';
    const char *parameter = stem;
    for (int suffix = 1; kr_map_get(taken, parameter) || is_reserved(arena, parameter); suffix++)
        parameter = kr_format(arena, "%s_%d", stem, suffix);
    kr_map_set(arena, taken, parameter, stem);
    return parameter;
}

static int compare_keys(const void *a, const void *b)
{
    const kr_tf_port *x = a, *y = b;
    int order = strcmp(x->key, y->key);
    return order ? order : x->index - y->index;
}

/* The order in which Python flattens a dictionary. A port that is listed twice comes once. */
static kr_tf_ports sorted_by_key(kr_arena *arena, kr_tf_ports ports)
{
    kr_tf_port *all = KR_COPY(arena, kr_tf_port, ports.items, ports.count);
    qsort(all, (size_t)ports.count, sizeof *all, compare_keys);
    kr_tf_ports sorted = {0};
    for (int i = 0; i < ports.count; i++)
        if (i == 0 || strcmp(all[i].key, all[i - 1].key) != 0)
            KR_PUSH(arena, sorted, all[i]);
    return sorted;
}

static kr_tf_tensors tensors_of(kr_arena *arena, kr_tf_ports ports)
{
    kr_tf_tensors tensors = {0};
    for (int i = 0; i < ports.count; i++)
        KR_PUSH(arena, tensors, ports.items[i].tensor);
    return tensors;
}

/* A function that calls the model, with arguments and results in the order of their keys. */
static kr_tf_entry wrap_by_name(kr_tf_graph *g, kr_tf_entry model)
{
    kr_table taken = {0};
    for (int i = 0; i < model.inputs.count; i++)
        model.inputs.items[i].key = claim_parameter(g->arena, &taken, model.inputs.items[i].name);
    kr_tf_ports inputs = sorted_by_key(g->arena, model.inputs), outputs = {0};
    kr_tf_tensors sorted, arguments = {KR_NEW(g->arena, int, inputs.count), inputs.count};
    kr_tf_graph *wrapper =
        kr_tf_begin_function(g, "signature", tensors_of(g->arena, inputs), &sorted);
    for (int i = 0; i < inputs.count; i++)
        arguments.items[inputs.items[i].index] = sorted.items[i];

    kr_tf_tensors results =
        kr_tf_call(wrapper, model.function, arguments, tensors_of(g->arena, model.outputs));
    for (int i = 0; i < results.count; i++) {
        const char *name = model.outputs.items[i].name;
        KR_PUSH(g->arena, outputs, (kr_tf_port){name, name, results.items[i], i});
    }
    outputs = sorted_by_key(g->arena, outputs);
    kr_tf_end_function(wrapper, tensors_of(g->arena, outputs));
    return (kr_tf_entry){wrapper, inputs, outputs};
}

/* ---- Calling from a session ---- */

static void describe_ports(const kr_tf_graph *g, kr_pb *signature, int field,
                           const char *const *names, kr_tf_tensors tensors)
{
    kr_table described = {0}; /* the source's name of each key */
    for (int i = 0; i < tensors.count; i++) {
        const char *key = kr_valid_utf8(g->arena, names[i]), *earlier = kr_map_get(&described, key);
        if (earlier && strcmp(earlier, names[i]) != 0)
            kr_fail(g->arena->ctx, KR_UNSUPPORTED, "two names are both \"%s\" in UTF-8\nrename one",
                    kr_printable(g->arena, key));
        if (earlier)
            continue;
        kr_map_set(g->arena, &described, key, (void *)names[i]);
        kr_tf_tensor tensor = kr_tf_at(g, tensors.items[i]);
        kr_pb *info = kr_tf_map_entry(signature, field, key);
        kr_pb_string(info, TENSOR_NAME,
                     kr_format(g->arena, "%s%s", tensor.reference,
                               strchr(tensor.reference, ':') ? "" : ":0"));
        kr_pb_int(info, TENSOR_DTYPE, kr_tf_type_code(tensor.dtype));
        kr_tf_put_shape(info, TENSOR_SHAPE, tensor.shape);
    }
}

static void add_collection(kr_pb *meta_graph, const char *key, const char *const *values, int count)
{
    kr_pb *list =
        kr_pb_message(kr_tf_map_entry(meta_graph, META_COLLECTION, key), COLLECTION_BYTES);
    for (int i = 0; i < count; i++)
        kr_pb_string(list, BYTES_VALUE, values[i]);
}

/* A signature is a pair of maps, so the order is kept beside it. */
static void add_collections(kr_pb *meta_graph, const kr_module *module)
{
    kr_arena *arena = &module->ctx->arena;
    add_collection(meta_graph, "input_names", module->input_names.items, module->input_names.count);
    add_collection(meta_graph, "output_names", module->output_names.items,
                   module->output_names.count);
    for (int i = 0; i < module->metadata.count; i++) {
        const kr_property *property = &module->metadata.items[i];
        add_collection(meta_graph,
                       kr_format(arena, "metadata/%s", kr_valid_utf8(arena, property->key)),
                       &property->value, 1);
    }
}

kr_written kr_tf_build_saved(kr_module *module, kr_pb *saved_model)
{
    kr_pb_int(saved_model, SCHEMA_VERSION, 1);
    kr_pb *meta_graph = kr_pb_message(saved_model, META_GRAPH);
    kr_pb_string(kr_pb_message(meta_graph, META_INFO), INFO_TAGS, "serve");
    kr_tf_graph *g = kr_tf_begin_model(module, kr_pb_message(meta_graph, META_GRAPH_DEF));
    const char *const *input_names = module->input_names.items, *const *output_names =
                                                                    module->output_names.items;

    const char **node_names = KR_NEW(g->arena, const char *, module->input_names.count);
    for (int i = 0; i < module->input_names.count; i++)
        node_names[i] =
            kr_tf_claim_name(g, kr_format(g->arena, "serving_default_%s", input_names[i]));
    kr_tf_tensors inputs = kr_tf_add_placeholders(g, node_names), arguments;
    kr_tf_graph *function = kr_tf_begin_function(g, "model", inputs, &arguments);
    kr_tf_tensors results = kr_tf_emit_graph(function, module->main, arguments);
    kr_tf_end_function(function, results);
    kr_tf_tensors outputs = kr_tf_call(g, function, inputs, results);

    kr_pb *signature = kr_tf_map_entry(meta_graph, META_SIGNATURE, "serving_default");
    describe_ports(g, signature, SIGNATURE_INPUTS, input_names, inputs);
    describe_ports(g, signature, SIGNATURE_OUTPUTS, output_names, outputs);
    kr_pb_string(signature, SIGNATURE_METHOD, "tensorflow/serving/predict");
    add_collections(meta_graph, module);

    kr_tf_entry model = {function, ports_for(g->arena, input_names, inputs),
                         ports_for(g->arena, output_names, outputs)};
    kr_tf_entry by_name = wrap_by_name(g, model);
    kr_tf_build_objects(kr_pb_message(meta_graph, META_OBJECTS), model, by_name);
    return g->model->written;
}
