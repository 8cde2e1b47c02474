/* A TensorFlow graph under construction: the GraphDef itself, or a function of its library.
 * Tensors are named by their numbers in the model. */
#ifndef KR_TARGETS_SAVED_MODEL_GRAPH_H
#define KR_TARGETS_SAVED_MODEL_GRAPH_H

#include "ir/build.h"
#include "passes/target.h"
#include "targets/common/protobuf.h"
#include "targets/common/sizes.h"
#include "targets/saved_model/op_names.h"

typedef struct kr_tf_tensor {
    const char *reference; /* as an operand in its own graph */
    kr_dtype dtype;
    kr_shape shape;
} kr_tf_tensor;

typedef KR_LIST(int) kr_tf_tensors;

#define KR_TF_LIST(...) ((kr_tf_tensors){(int[]){__VA_ARGS__}, KR_COUNT_OF(((int[]){__VA_ARGS__}))})

/* An empty list with room for so many. */
static inline kr_tf_tensors kr_tf_room_for(kr_arena *arena, int count)
{
    return (kr_tf_tensors){KR_NEW(arena, int, count), 0, count};
}

/* What all the graphs share. */
typedef struct kr_tf_model {
    kr_builder builder;
    kr_pb *library;
    KR_LIST(kr_tf_tensor) tensors;
    int *tensor_of; /* by value id; 0 for none yet */
    kr_table node_names;
    int region_count;
    kr_written written;
} kr_tf_model;

typedef struct kr_tf_graph {
    kr_tf_model *model;
    kr_arena *arena;
    kr_pb *message;
    kr_pb *signature; /* NULL unless it is a function */
    const char *name; /* likewise; final once it has ended */
    bool is_stateful; /* it draws random numbers, so calls must not be merged or folded */

    kr_table constants;
    kr_sizes sizes;
    const kr_node *node; /* being translated */
    kr_pb *last;         /* the newest NodeDef */
    const char *last_name;
} kr_tf_graph;

/* ---- Nodes (graph.c) ---- */

/* Starts a model, in a GraphDef that is empty. */
kr_tf_graph *kr_tf_begin_model(kr_module *module, kr_pb *graph_def);

int kr_tf_new_tensor(kr_tf_graph *g, kr_tf_tensor tensor);

static inline kr_tf_tensor kr_tf_at(const kr_tf_graph *g, int tensor)
{
    return g->model->tensors.items[tensor];
}

/* A node name that is like `wanted`. One that is claimed is not given out again. */
const char *kr_tf_valid_name(kr_arena *arena, const char *wanted);
const char *kr_tf_claim_name(kr_tf_graph *g, const char *wanted);

/* These add a node, and return its first result, which has the given type. */
int kr_tf_add_named(kr_tf_graph *g, const char *name, kr_tf_op op, kr_tf_tensors inputs,
                    kr_dtype dtype, kr_shape shape);
int kr_tf_add(kr_tf_graph *g, kr_tf_op op, kr_tf_tensors inputs, kr_dtype dtype, kr_shape shape);

/* Any result of the newest node: element `index` of the list that its op calls `list`. `position`
 * counts through all the lists. */
int kr_tf_result(kr_tf_graph *g, const char *list, int index, int position, kr_dtype dtype,
                 kr_shape shape);

int kr_tf_constant(kr_tf_graph *g, const kr_constant *c);
int kr_tf_scalar(kr_tf_graph *g, kr_dtype dtype, double number);
int kr_tf_tensor_of(kr_tf_graph *g, const kr_value *value);

/* ---- Attributes of the newest node, and types (attributes.c) ---- */

/* Adds an entry to a map with string keys, and returns the message that is its value. */
kr_pb *kr_tf_map_entry(kr_pb *message, int field, const char *key);

int kr_tf_type_code(kr_dtype dtype);
void kr_tf_put_shape(kr_pb *message, int field, kr_shape shape);
void kr_tf_put_shapes(const kr_tf_graph *g, kr_pb *attr_value, kr_tf_tensors tensors);

void kr_tf_set_string(kr_tf_graph *g, const char *key, const char *text);
void kr_tf_set_int(kr_tf_graph *g, const char *key, int64_t number);
void kr_tf_set_ints(kr_tf_graph *g, const char *key, kr_shape numbers);
void kr_tf_set_float(kr_tf_graph *g, const char *key, float number);
void kr_tf_set_bool(kr_tf_graph *g, const char *key, bool truth);
void kr_tf_set_type(kr_tf_graph *g, const char *key, kr_dtype dtype);
void kr_tf_set_shape(kr_tf_graph *g, const char *key, kr_shape shape);
void kr_tf_set_tensor(kr_tf_graph *g, const char *key, const kr_constant *c);
void kr_tf_set_function(kr_tf_graph *g, const char *key, const kr_tf_graph *function);
void kr_tf_set_types_of(kr_tf_graph *g, const char *key, kr_tf_tensors tensors);
void kr_tf_set_shapes_of(kr_tf_graph *g, const char *key, kr_tf_tensors tensors);

/* ---- Dimensions as int32 tensors (sizes.c) ---- */

extern const kr_size_callbacks kr_tf_size_arithmetic;

int kr_tf_size(kr_tf_graph *g, kr_dim dim); /* a scalar */
int kr_tf_size_list(kr_tf_graph *g, kr_shape list);
int kr_tf_size_table(kr_tf_graph *g, kr_shape shape, const kr_dim *elements);
int kr_tf_axis_size(kr_tf_graph *g, int tensor, int axis);
int kr_tf_pack(kr_tf_graph *g, kr_tf_tensors rows);

/* Only the symbols in a node's attributes are sure to be at hand. So any other size that it needs
 * must be read from a tensor that has it. */
void kr_tf_read_sizes(kr_tf_graph *g, kr_shape wanted, int tensor);

/* The first reads sizes from `source`; the second from the tensor, and may have nothing to do. */
int kr_tf_reshape_by(kr_tf_graph *g, int tensor, kr_shape shape, int source);
int kr_tf_reshape(kr_tf_graph *g, int tensor, kr_shape shape);

/* ---- Graphs and functions (functions.c) ---- */

/* Translates a graph, given tensors for its parameters, and returns its results. */
kr_tf_tensors kr_tf_emit_graph(kr_tf_graph *g, const kr_graph *graph, kr_tf_tensors arguments);

/* Starts a function whose arguments have the types of `like`, and puts them in *arguments. */
kr_tf_graph *kr_tf_begin_function(kr_tf_graph *outer, const char *name, kr_tf_tensors like,
                                  kr_tf_tensors *arguments);
void kr_tf_end_function(kr_tf_graph *function, kr_tf_tensors results);

/* `results` are the function's own. */
kr_tf_tensors kr_tf_call(kr_tf_graph *g, const kr_tf_graph *function, kr_tf_tensors arguments,
                         kr_tf_tensors results);

#endif
