/* The two kinds of file, and how they present the source's interface. */
#ifndef KR_TARGETS_SAVED_MODEL_FILE_H
#define KR_TARGETS_SAVED_MODEL_FILE_H

#include "targets/common/protobuf.h"
#include "targets/saved_model/saved_model.h"

/* ---- A GraphDef and its library of functions (graph_def.c) ---- */

typedef struct kr_tf_encoder {
    kr_out_model *model;
    kr_arena *arena;
    kr_pb *graph_def, *library;
    kr_table node_names, op_defs;
    kr_table functions; /* their names, by graph */
} kr_tf_encoder;

/* The GraphDef is empty. */
kr_tf_encoder kr_tf_begin_graph_def(kr_out_model *model, kr_pb *graph_def);

/* A node name that is like `wanted`. One that is claimed is not given out again. */
const char *kr_tf_valid_name(kr_arena *arena, const char *wanted);
const char *kr_tf_claim_name(kr_tf_encoder *encoder, const char *wanted);

/* Fills the GraphDef itself. `names` are for a Placeholder for each input, and then an Identity for
 * each output. Every tensor's name becomes what refers to it. */
void kr_tf_add_top_graph(kr_tf_encoder *encoder, const kr_out_graph *graph, const char **names);

/* The name of the graph's function, which is added to the library the first time. */
const char *kr_tf_function_of(kr_tf_encoder *encoder, const kr_out_graph *graph, const char *stem);

/* Adds an entry to a map with string keys, and returns the message that is its value. */
kr_pb *kr_tf_map_entry(kr_pb *message, int field, const char *key);

int kr_tf_type_code(kr_dtype dtype);
void kr_tf_put_shape(kr_pb *message, int field, kr_shape shape);

/* ---- Ops (op_defs.c) ---- */

/* The names that some ops give to their results, and to the attributes that follow from a node's
 * tensors and regions. Any may be NULL. */
typedef struct kr_tf_op_def {
    const char *const *ops;
    const char *results[2]; /* if there is no second, all are in a list of the first name */
    const char *input_types[3], *result_type;
    struct {
        const char *functions[2], *argument_types, *result_types, *result_shapes;
    } call;
} kr_tf_op_def;

const kr_tf_op_def *kr_tf_op_def_of(kr_tf_encoder *encoder, const char *type);

/* ---- Files ---- */

/* These fill an empty GraphDef or SavedModel. */
void kr_tf_build_frozen(kr_out_model *model, kr_pb *graph_def);
void kr_tf_build_saved(const kr_emitter *e, kr_pb *saved_model);

/* An input or an output of a function that Python can call. */
typedef struct kr_tf_port {
    const char *name; /* the source's, as valid UTF-8 */
    const char *key;  /* in a dictionary, if the function has one */
    const kr_out_tensor *tensor;
    int index; /* in the source */
} kr_tf_port;

typedef KR_LIST(kr_tf_port) kr_tf_ports;

typedef struct kr_tf_entry {
    const char *function;
    kr_tf_ports inputs, outputs; /* in the function's order */
} kr_tf_entry;

/* Fills a SavedObjectGraph. `by_position` takes arguments and returns a tensor or a list;
 * `by_name` takes keywords and returns a dictionary. */
void kr_tf_build_objects(kr_pb *object_graph, kr_tf_entry by_position, kr_tf_entry by_name);

/* The two files of a checkpoint without variables, which a model with objects must have. */
void kr_tf_write_empty_checkpoint(kr_output *index, kr_output *data);

#endif
