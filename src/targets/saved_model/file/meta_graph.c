/* A SavedModel. The model is one function, so that its weights are stored once for both kinds of
 * loader: sessions run the graph, which calls it, and Python finds it through the objects. */
#include <stdlib.h>
#include <string.h>

#include "targets/saved_model/file/file.h"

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

static kr_tf_ports ports_for(kr_arena *arena, const char *const *names, kr_out_tensors tensors)
{
    kr_tf_ports ports = {KR_NEW(arena, kr_tf_port, tensors.count), 0, tensors.count};
    for (int i = 0; i < tensors.count; i++) {
        const char *name = kr_valid_utf8(arena, names[i]);
        KR_PUSH(arena, ports, (kr_tf_port){name, name, tensors.items[i], i});
    }
    return ports;
}

/* The one op of a new graph, which takes the model's inputs in this order and calls it. */
static kr_out_op *call_model(const kr_emitter *outer, kr_tf_ports inputs)
{
    kr_emitter *e = kr_begin_region(outer);
    kr_out_graph *model = e->model->main;
    kr_out_op *call = kr_new_op(
        e, kr_tf_is_stateful(model) ? "StatefulPartitionedCall" : "PartitionedCall", model->inputs);
    call->regions[0] = model;
    for (int i = 0; i < inputs.count; i++) {
        kr_tf_port port = inputs.items[i];
        call->inputs.items[port.index] = kr_add_input(e, port.tensor->dtype, port.tensor->shape);
    }
    for (int i = 0; i < model->outputs.count; i++)
        kr_add_result(e, call, model->outputs.items[i]->dtype, model->outputs.items[i]->shape);
    return call;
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
        "while self with yield ";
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

/* A function that calls the model, with arguments and results in the order of their keys. */
static kr_tf_entry wrap_by_name(const kr_emitter *e, kr_tf_encoder *encoder, kr_tf_entry model)
{
    kr_table taken = {0};
    for (int i = 0; i < model.inputs.count; i++)
        model.inputs.items[i].key = claim_parameter(e->arena, &taken, model.inputs.items[i].name);
    kr_tf_ports inputs = sorted_by_key(e->arena, model.inputs);
    kr_tf_ports outputs = sorted_by_key(e->arena, model.outputs);
    const kr_out_op *call = call_model(e, inputs);
    for (int i = 0; i < outputs.count; i++)
        KR_PUSH(e->arena, call->graph->outputs, call->outputs.items[outputs.items[i].index]);
    return (kr_tf_entry){kr_tf_function_of(encoder, call->graph, "signature"), inputs, outputs};
}

/* ---- Calling from a session ---- */

static void describe_ports(kr_arena *arena, kr_pb *signature, int field, const char *const *names,
                           kr_out_tensors tensors)
{
    kr_table described = {0}; /* the source's name of each key */
    for (int i = 0; i < tensors.count; i++) {
        const char *key = kr_valid_utf8(arena, names[i]), *earlier = kr_map_get(&described, key);
        if (earlier && strcmp(earlier, names[i]) != 0)
            kr_fail(arena->ctx, KR_UNSUPPORTED, "two names are both \"%s\" in UTF-8\nrename one",
                    kr_printable(arena, key));
        if (earlier)
            continue;
        kr_map_set(arena, &described, key, (void *)names[i]);
        const kr_out_tensor *tensor = tensors.items[i];
        kr_pb *info = kr_tf_map_entry(signature, field, key);
        kr_pb_string(info, TENSOR_NAME,
                     kr_format(arena, "%s%s", tensor->name, strchr(tensor->name, ':') ? "" : ":0"));
        kr_pb_int(info, TENSOR_DTYPE, kr_tf_type_code(tensor->dtype));
        kr_tf_put_shape(info, TENSOR_SHAPE, tensor->shape);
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

/* The graph is a Placeholder for each input, and a call. */
static void add_serving_graph(const kr_emitter *e, kr_tf_encoder *encoder, kr_pb *meta_graph,
                              kr_tf_ports inputs)
{
    const kr_module *module = e->model->module;
    const char **names = KR_NEW(e->arena, const char *, inputs.count);
    for (int i = 0; i < inputs.count; i++)
        names[i] = kr_tf_claim_name(
            encoder, kr_format(e->arena, "serving_default_%s", module->input_names.items[i]));
    const kr_out_op *call = call_model(e, inputs);
    kr_tf_add_top_graph(encoder, call->graph, names);

    kr_pb *signature = kr_tf_map_entry(meta_graph, META_SIGNATURE, "serving_default");
    describe_ports(e->arena, signature, SIGNATURE_INPUTS, module->input_names.items, call->inputs);
    describe_ports(e->arena, signature, SIGNATURE_OUTPUTS, module->output_names.items,
                   call->outputs);
    kr_pb_string(signature, SIGNATURE_METHOD, "tensorflow/serving/predict");
}

void kr_tf_build_saved(const kr_emitter *e, kr_pb *saved_model)
{
    const kr_module *module = e->model->module;
    kr_pb_int(saved_model, SCHEMA_VERSION, 1);
    kr_pb *meta_graph = kr_pb_message(saved_model, META_GRAPH);
    kr_pb_string(kr_pb_message(meta_graph, META_INFO), INFO_TAGS, "serve");
    kr_tf_encoder encoder =
        kr_tf_begin_graph_def(e->model, kr_pb_message(meta_graph, META_GRAPH_DEF));

    kr_tf_entry model = {kr_tf_function_of(&encoder, e->graph, "model"),
                         ports_for(e->arena, module->input_names.items, e->graph->inputs),
                         ports_for(e->arena, module->output_names.items, e->graph->outputs)};
    add_serving_graph(e, &encoder, meta_graph, model.inputs);
    add_collections(meta_graph, module);
    kr_tf_entry by_name = wrap_by_name(e, &encoder, model);
    kr_tf_build_objects(kr_pb_message(meta_graph, META_OBJECTS), model, by_name);
}
