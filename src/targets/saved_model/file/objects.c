/* The objects that tf.saved_model.load gives to Python. */
#include "targets/saved_model/file/file.h"

enum { GRAPH_OBJECT = 1, GRAPH_FUNCTION = 2 };
enum { OBJECT_CHILD = 1, OBJECT_USER = 4, OBJECT_FUNCTION = 8, CHILD_ID = 1, CHILD_NAME = 2 };
enum { USER_KIND = 1, USER_VERSION = 2, VERSION_PRODUCER = 1, VERSION_MIN_CONSUMER = 2 };
enum { FUNCTION_NAME = 1, FUNCTION_KEYWORD = 2, FUNCTION_POSITIONAL_COUNT = 3 };
enum { FUNCTION_INPUTS = 3, FUNCTION_OUTPUTS = 4 };
enum { VALUE_SPEC = 33, VALUE_LIST = 51, VALUE_TUPLE = 52, VALUE_DICTIONARY = 53, ELEMENT = 1 };
enum { SPEC_NAME = 1, SPEC_SHAPE = 2, SPEC_DTYPE = 3 };

/* In the order in which they are added. */
enum { ROOT, SIGNATURES, BY_POSITION, BY_NAME };

static kr_pb *add_object(kr_pb *graph, const char *kind)
{
    kr_pb *object = kr_pb_message(graph, GRAPH_OBJECT), *user = kr_pb_message(object, OBJECT_USER);
    kr_pb_string(user, USER_KIND, kind);
    kr_pb *version = kr_pb_message(user, USER_VERSION);
    kr_pb_int(version, VERSION_PRODUCER, 1);
    kr_pb_int(version, VERSION_MIN_CONSUMER, 1);
    return object;
}

static void add_child(kr_pb *object, const char *name, int id)
{
    kr_pb *child = kr_pb_message(object, OBJECT_CHILD);
    kr_pb_int(child, CHILD_ID, id);
    kr_pb_string(child, CHILD_NAME, name);
}

static void put_spec(kr_pb *value, kr_tf_port port)
{
    kr_pb *spec = kr_pb_message(value, VALUE_SPEC);
    kr_pb_string(spec, SPEC_NAME, port.name);
    kr_tf_put_shape(spec, SPEC_SHAPE, port.tensor->shape);
    kr_pb_int(spec, SPEC_DTYPE, kr_tf_type_code(port.tensor->dtype));
}

static void put_specs(kr_pb *value, int kind, kr_tf_ports ports)
{
    kr_pb *all = kr_pb_message(value, kind);
    for (int i = 0; i < ports.count; i++)
        put_spec(kind == VALUE_DICTIONARY ? kr_tf_map_entry(all, ELEMENT, ports.items[i].key)
                                          : kr_pb_message(all, ELEMENT),
                 ports.items[i]);
}

static void add_function(kr_pb *graph, kr_tf_entry entry, bool is_by_name)
{
    kr_pb *function = kr_pb_message(kr_pb_message(graph, GRAPH_OBJECT), OBJECT_FUNCTION);
    kr_pb_string(function, FUNCTION_NAME, entry.function);
    for (int i = 0; i < entry.inputs.count; i++)
        kr_pb_string(function, FUNCTION_KEYWORD, entry.inputs.items[i].name);
    if (!is_by_name || entry.inputs.count == 1)
        kr_pb_int(function, FUNCTION_POSITIONAL_COUNT, entry.inputs.count);

    kr_pb *types = kr_tf_map_entry(graph, GRAPH_FUNCTION, entry.function);
    kr_pb *call = kr_pb_message(kr_pb_message(types, FUNCTION_INPUTS), VALUE_TUPLE);
    kr_tf_ports none = {0};
    put_specs(kr_pb_message(call, ELEMENT), VALUE_TUPLE, is_by_name ? none : entry.inputs);
    put_specs(kr_pb_message(call, ELEMENT), VALUE_DICTIONARY, is_by_name ? entry.inputs : none);
    kr_pb *result = kr_pb_message(types, FUNCTION_OUTPUTS);
    if (!is_by_name && entry.outputs.count == 1)
        put_spec(result, entry.outputs.items[0]);
    else
        put_specs(result, is_by_name ? VALUE_DICTIONARY : VALUE_LIST, entry.outputs);
}

void kr_tf_build_objects(kr_pb *object_graph, kr_tf_entry by_position, kr_tf_entry by_name)
{
    kr_pb *root = add_object(object_graph, "_generic_user_object");
    add_child(root, "signatures", SIGNATURES);
    add_child(root, "serving_default", BY_POSITION);
    add_child(root, "__call__", BY_POSITION);
    add_child(add_object(object_graph, "signature_map"), "serving_default", BY_NAME);
    add_function(object_graph, by_position, false);
    add_function(object_graph, by_name, true);
}
