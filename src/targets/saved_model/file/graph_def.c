/* Output graphs as the nodes of a GraphDef, or as functions in its library. */
#include <string.h>

#include "targets/saved_model/file/file.h"

enum { GRAPH_NODE = 1, GRAPH_LIBRARY = 2, GRAPH_VERSIONS = 4, VERSION_PRODUCER = 1 };
enum { NODE_NAME = 1, NODE_OP = 2, NODE_INPUT = 3, NODE_ATTR = 5, ENTRY_KEY = 1, ENTRY_VALUE = 2 };
enum { SHAPE_DIM = 2, DIM_SIZE = 1, TENSOR_DTYPE = 1, TENSOR_SHAPE = 2, TENSOR_CONTENT = 4 };
enum { LIBRARY_FUNCTION = 1, CALLEE_NAME = 1 };
enum { FUNCTION_SIGNATURE = 1, FUNCTION_NODE = 3, FUNCTION_RETURNS = 4, FUNCTION_ATTR = 5 };
enum { SIGNATURE_NAME = 1, SIGNATURE_INPUT = 2, SIGNATURE_OUTPUT = 3, SIGNATURE_IS_STATEFUL = 17 };
enum { ARGUMENT_NAME = 1, ARGUMENT_TYPE = 3 };

/* Of an AttrValue. A list repeats the fields of a single value. */
enum { LIST = 1, STRING, INT, FLOAT, BOOL, TYPE, SHAPE, TENSOR, PLACEHOLDER, FUNCTION };

/* That of TensorFlow 2.4. With none, a scalar placeholder would be read as one of any shape. */
enum { GRAPH_VERSION = 561 };

kr_tf_encoder kr_tf_begin_graph_def(kr_out_model *model, kr_pb *graph_def)
{
    kr_pb_int(kr_pb_message(graph_def, GRAPH_VERSIONS), VERSION_PRODUCER, GRAPH_VERSION);
    return (kr_tf_encoder){model, &model->module->ctx->arena, graph_def,
                           kr_pb_message(graph_def, GRAPH_LIBRARY)};
}

/* ---- Names ---- */

static bool is_valid_in_name(char c, bool is_first)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.' ||
           (!is_first && (c == '_' || c == '/' || c == '-'));
}

const char *kr_tf_valid_name(kr_arena *arena, const char *wanted)
{
    while (*wanted && !is_valid_in_name(*wanted, true))
        wanted++;
    wanted = *wanted ? wanted : "tensor";
    char *stem = kr_string_from(arena, wanted, strlen(wanted));
    for (char *c = stem; *c; c++)
        if (!is_valid_in_name(*c, false))
            *c = '_';
    return stem;
}

const char *kr_tf_claim_name(kr_tf_encoder *encoder, const char *wanted)
{
    return kr_unique_name(encoder->arena, &encoder->node_names,
                          kr_tf_valid_name(encoder->arena, wanted));
}

/* ---- Attributes ---- */

kr_pb *kr_tf_map_entry(kr_pb *message, int field, const char *key)
{
    kr_pb *entry = kr_pb_message(message, field);
    kr_pb_string(entry, ENTRY_KEY, key);
    return kr_pb_message(entry, ENTRY_VALUE);
}

static kr_pb *attribute(kr_pb *node, const char *name)
{
    return kr_tf_map_entry(node, NODE_ATTR, name);
}

int kr_tf_type_code(kr_dtype dtype)
{
    static const int codes[KR_DTYPE_COUNT] = {
        [KR_F32] = 1,  [KR_F64] = 2,  [KR_I32] = 3,   [KR_U8] = 4,    [KR_I16] = 5,
        [KR_I8] = 6,   [KR_I64] = 9,  [KR_BOOL] = 10, [KR_BF16] = 14, [KR_U16] = 17,
        [KR_F16] = 19, [KR_U32] = 22, [KR_U64] = 23,
    };
    return codes[dtype];
}

void kr_tf_put_shape(kr_pb *message, int field, kr_shape shape)
{
    kr_pb *dims = kr_pb_message(message, field);
    for (int axis = 0; axis < shape.rank; axis++)
        kr_pb_int(kr_pb_message(dims, SHAPE_DIM), DIM_SIZE,
                  kr_is_static(shape.dims[axis]) ? shape.dims[axis] : -1);
}

/* The field is TYPE or SHAPE. */
static void put_list(kr_pb *value, int field, kr_out_tensors tensors)
{
    kr_pb *list = kr_pb_message(value, LIST);
    for (int i = 0; i < tensors.count; i++) {
        if (field == TYPE)
            kr_pb_int(list, TYPE, kr_tf_type_code(tensors.items[i]->dtype));
        else
            kr_tf_put_shape(list, SHAPE, tensors.items[i]->shape);
    }
}

static void put_attribute(kr_pb *node, kr_out_attribute given)
{
    kr_pb *value = attribute(node, given.name);
    value = given.type == KR_INTS ? kr_pb_message(value, LIST) : value;
    for (int i = 0; i < given.count; i++) {
        if (given.type == KR_A_TEXT)
            kr_pb_string(value, STRING, given.texts[i]);
        else if (given.type == KR_A_REAL)
            kr_pb_float(value, FLOAT, (float)given.reals[i]);
        else
            kr_pb_int(value, given.type == KR_A_BOOL ? BOOL : INT, given.ints[i]);
    }
}

static void put_type(kr_pb *node, const char *name, const kr_out_tensor *tensor)
{
    kr_pb_int(attribute(node, name), TYPE, kr_tf_type_code(tensor->dtype));
}

static void put_call(kr_tf_encoder *encoder, kr_pb *node, const kr_out_op *op,
                     const kr_tf_op_def *def)
{
    kr_out_tensors arguments = op->regions[0]->inputs;
    put_list(attribute(node, def->call.argument_types), TYPE, arguments);
    if (def->call.result_types) /* else it is a loop, which gives what it takes */
        put_list(attribute(node, def->call.result_types), TYPE, op->outputs);
    put_list(attribute(node, def->call.result_shapes), SHAPE,
             def->call.result_types ? op->outputs : arguments);
    for (int r = 0; r < 2 && op->regions[r]; r++) {
        const char *role = def->call.functions[r];
        kr_pb_string(kr_pb_message(attribute(node, role), FUNCTION), CALLEE_NAME,
                     kr_tf_function_of(encoder, op->regions[r], role));
    }
}

/* ---- Nodes ---- */

/* The GraphDef or a function. It sees no node of another, so each has its own constants. */
typedef struct scope {
    kr_tf_encoder *encoder;
    kr_pb *message;
    bool is_function;
    kr_table constants; /* their tensors, by kr_out_constant */
} scope;

static const char *reference_to(scope *s, kr_out_tensor *tensor, const kr_node *user);

/* In a function, a result is referred to by its name; elsewhere by its position. */
static void name_results(const scope *s, const kr_out_op *op, const char *node,
                         const kr_tf_op_def *def)
{
    kr_arena *arena = s->encoder->arena;
    for (int i = 0; i < op->outputs.count; i++) {
        int list = def->results[1] ? i : 0;
        op->outputs.items[i]->name =
            s->is_function ? kr_format(arena, "%s:%s:%d", node, def->results[list], i - list)
            : i            ? kr_format(arena, "%s:%d", node, i)
                           : node;
    }
}

static kr_pb *add_node(scope *s, const kr_out_op *op)
{
    kr_tf_encoder *encoder = s->encoder;
    const kr_tf_op_def *def = kr_tf_op_def_of(encoder, op->type);
    const char **inputs = KR_NEW(encoder->arena, const char *, op->inputs.count), *name = op->name;
    for (int i = 0; i < op->inputs.count; i++)
        inputs[i] = reference_to(s, op->inputs.items[i], op->node);
    if (!name) {
        const char *source = op->node && op->node->origin ? op->node->origin->name : "";
        name = kr_tf_claim_name(encoder, kr_format(encoder->arena, "%s/%s", source, op->type));
    }
    name_results(s, op, name, def);

    kr_pb *node = kr_pb_message(s->message, s->is_function ? FUNCTION_NODE : GRAPH_NODE);
    kr_pb_string(node, NODE_NAME, name);
    kr_pb_string(node, NODE_OP, op->type);
    for (int i = 0; i < op->inputs.count; i++)
        kr_pb_string(node, NODE_INPUT, inputs[i]);
    for (int i = 0; i < op->inputs.count; i++)
        if (i < KR_COUNT_OF(def->input_types) && def->input_types[i])
            put_type(node, def->input_types[i], op->inputs.items[i]);
    if (def->result_type)
        put_type(node, def->result_type, op->outputs.items[0]);
    for (int i = 0; i < op->attributes.count; i++)
        put_attribute(node, op->attributes.items[i]);
    if (op->regions[0])
        put_call(encoder, node, op, def);
    return node;
}

/* A constant gets its node when it is first used. */
static const char *reference_to(scope *s, kr_out_tensor *tensor, const kr_node *user)
{
    if (!tensor->data)
        return tensor->name;
    const kr_out_constant *stored = kr_out_store(s->encoder->model, tensor);
    const kr_out_tensor *known = kr_pointer_map_get(&s->constants, stored);
    if (known)
        return known->name;
    kr_pointer_map_set(s->encoder->arena, &s->constants, stored, tensor);
    kr_pb *node = add_node(s, &(kr_out_op){"Const", .outputs = KR_TENSORS(tensor), .node = user});
    kr_pb *value = kr_pb_message(attribute(node, "value"), TENSOR);
    kr_pb_int(value, TENSOR_DTYPE, kr_tf_type_code(tensor->dtype));
    kr_tf_put_shape(value, TENSOR_SHAPE, tensor->shape);
    kr_pb_constant(value, TENSOR_CONTENT, tensor->data);
    return tensor->name;
}

/* ---- Graphs ---- */

void kr_tf_add_top_graph(kr_tf_encoder *encoder, const kr_out_graph *graph, const char **names)
{
    static const char source_name[] = "_user_specified_name";
    const kr_module *module = encoder->model->module;
    scope s = {encoder, encoder->graph_def};
    for (int i = 0; i < graph->inputs.count; i++) {
        kr_out_tensor *input = graph->inputs.items[i];
        kr_pb *node =
            add_node(&s, &(kr_out_op){"Placeholder", *names++, .outputs = KR_TENSORS(input)});
        kr_tf_put_shape(attribute(node, "shape"), SHAPE, input->shape);
        kr_pb_string(attribute(node, source_name), STRING, module->input_names.items[i]);
    }
    for (int i = 0; i < graph->ops.count; i++)
        add_node(&s, graph->ops.items[i]);
    for (int i = 0; i < graph->outputs.count; i++) {
        kr_out_tensors output = KR_TENSORS(graph->outputs.items[i]);
        kr_pb *node = add_node(&s, &(kr_out_op){"Identity", *names++, .inputs = output});
        kr_pb_string(attribute(node, source_name), STRING, module->output_names.items[i]);
        put_list(attribute(node, "_output_shapes"), SHAPE, output);
    }
}

static void declare(kr_pb *signature, int field, const char *name, kr_dtype dtype)
{
    kr_pb *argument = kr_pb_message(signature, field);
    kr_pb_string(argument, ARGUMENT_NAME, name);
    kr_pb_int(argument, ARGUMENT_TYPE, kr_tf_type_code(dtype));
}

static void add_return(scope *s, kr_pb *signature, int index, kr_out_tensor *result)
{
    kr_out_tensor copy = {0};
    add_node(s,
             &(kr_out_op){"Identity", .inputs = KR_TENSORS(result), .outputs = KR_TENSORS(&copy)});
    const char *name = kr_format(s->encoder->arena, "result_%d", index);
    declare(signature, SIGNATURE_OUTPUT, name, result->dtype);
    kr_pb *entry = kr_pb_message(s->message, FUNCTION_RETURNS);
    kr_pb_string(entry, ENTRY_KEY, name);
    kr_pb_string(entry, ENTRY_VALUE, copy.name);
}

const char *kr_tf_function_of(kr_tf_encoder *encoder, const kr_out_graph *graph, const char *stem)
{
    const char *name = kr_pointer_map_get(&encoder->functions, graph);
    if (name)
        return name;
    scope s = {encoder, kr_pb_message(encoder->library, LIBRARY_FUNCTION), .is_function = true};
    kr_pb *signature = kr_pb_message(s.message, FUNCTION_SIGNATURE);
    for (int i = 0; i < graph->inputs.count; i++) {
        kr_out_tensor *input = graph->inputs.items[i];
        input->name = kr_format(encoder->arena, "argument_%d", i);
        declare(signature, SIGNATURE_INPUT, input->name, input->dtype);
    }
    put_list(kr_tf_map_entry(s.message, FUNCTION_ATTR, "_input_shapes"), SHAPE, graph->inputs);
    for (int i = 0; i < graph->ops.count; i++)
        add_node(&s, graph->ops.items[i]);
    for (int i = 0; i < graph->outputs.count; i++)
        add_return(&s, signature, i, graph->outputs.items[i]);
    kr_pb_int(signature, SIGNATURE_IS_STATEFUL, kr_tf_is_stateful(graph));

    /* The frozen graphs that a process imports share one space of function names. */
    name = kr_format(encoder->arena, "%s_%016llx", stem, (unsigned long long)kr_pb_hash(s.message));
    kr_pb_string(signature, SIGNATURE_NAME, name);
    kr_pointer_map_set(encoder->arena, &encoder->functions, graph, (void *)name);
    return name;
}
