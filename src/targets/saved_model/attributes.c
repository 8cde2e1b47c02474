/* AttrValue, and the types and tensors within it. */
#include "targets/saved_model/graph.h"

enum { NODE_ATTR = 5, ENTRY_KEY = 1, ENTRY_VALUE = 2 };

/* A list repeats the fields of a single value. */
enum {
    LIST = 1,
    STRING = 2,
    INT = 3,
    FLOAT = 4,
    BOOL = 5,
    TYPE = 6,
    SHAPE = 7,
    TENSOR = 8,
    FUNCTION = 10
};

enum { SHAPE_DIM = 2, DIM_SIZE = 1, FUNCTION_NAME = 1 };
enum { TENSOR_DTYPE = 1, TENSOR_SHAPE = 2, TENSOR_CONTENT = 4 };

kr_pb *kr_tf_map_entry(kr_pb *message, int field, const char *key)
{
    kr_pb *entry = kr_pb_message(message, field);
    kr_pb_string(entry, ENTRY_KEY, key);
    return kr_pb_message(entry, ENTRY_VALUE);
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

void kr_tf_put_shapes(const kr_tf_graph *g, kr_pb *attr_value, kr_tf_tensors tensors)
{
    kr_pb *list = kr_pb_message(attr_value, LIST);
    for (int i = 0; i < tensors.count; i++)
        kr_tf_put_shape(list, SHAPE, kr_tf_at(g, tensors.items[i]).shape);
}

static kr_pb *attribute(kr_tf_graph *g, const char *key)
{
    return kr_tf_map_entry(g->last, NODE_ATTR, key);
}

void kr_tf_set_string(kr_tf_graph *g, const char *key, const char *text)
{
    kr_pb_string(attribute(g, key), STRING, text);
}

void kr_tf_set_int(kr_tf_graph *g, const char *key, int64_t number)
{
    kr_pb_int(attribute(g, key), INT, number);
}

void kr_tf_set_ints(kr_tf_graph *g, const char *key, kr_shape numbers)
{
    kr_pb *list = kr_pb_message(attribute(g, key), LIST);
    for (int i = 0; i < numbers.rank; i++)
        kr_pb_int(list, INT, numbers.dims[i]);
}

void kr_tf_set_float(kr_tf_graph *g, const char *key, float number)
{
    kr_pb_float(attribute(g, key), FLOAT, number);
}

void kr_tf_set_bool(kr_tf_graph *g, const char *key, bool truth)
{
    kr_pb_int(attribute(g, key), BOOL, truth);
}

void kr_tf_set_type(kr_tf_graph *g, const char *key, kr_dtype dtype)
{
    kr_pb_int(attribute(g, key), TYPE, kr_tf_type_code(dtype));
}

void kr_tf_set_shape(kr_tf_graph *g, const char *key, kr_shape shape)
{
    kr_tf_put_shape(attribute(g, key), SHAPE, shape);
}

void kr_tf_set_tensor(kr_tf_graph *g, const char *key, const kr_constant *c)
{
    kr_pb *tensor = kr_pb_message(attribute(g, key), TENSOR);
    kr_pb_int(tensor, TENSOR_DTYPE, kr_tf_type_code(c->dtype));
    kr_tf_put_shape(tensor, TENSOR_SHAPE, c->shape);
    kr_pb_constant(tensor, TENSOR_CONTENT, c);
}

void kr_tf_set_function(kr_tf_graph *g, const char *key, const kr_tf_graph *function)
{
    kr_pb_string(kr_pb_message(attribute(g, key), FUNCTION), FUNCTION_NAME, function->name);
}

void kr_tf_set_types_of(kr_tf_graph *g, const char *key, kr_tf_tensors tensors)
{
    kr_pb *list = kr_pb_message(attribute(g, key), LIST);
    for (int i = 0; i < tensors.count; i++)
        kr_pb_int(list, TYPE, kr_tf_type_code(kr_tf_at(g, tensors.items[i]).dtype));
}

void kr_tf_set_shapes_of(kr_tf_graph *g, const char *key, kr_tf_tensors tensors)
{
    kr_tf_put_shapes(g, attribute(g, key), tensors);
}
