/* The two kinds of file, and how they present the source's interface. */
#ifndef KR_TARGETS_SAVED_MODEL_FILES_H
#define KR_TARGETS_SAVED_MODEL_FILES_H

#include "targets/saved_model/graph.h"

kr_written kr_tf_write(const kr_target *target, kr_module *module, const char *path);

/* Whether the path ends in a slash or in "saved_model". */
bool kr_tf_names_a_folder(const char *path);

/* These fill an empty GraphDef or SavedModel. */
kr_written kr_tf_build_frozen(kr_module *module, kr_pb *graph_def);
kr_written kr_tf_build_saved(kr_module *module, kr_pb *saved_model);

/* A Placeholder for each of the model's inputs. */
kr_tf_tensors kr_tf_add_placeholders(kr_tf_graph *g, const char *const *names);

/* An input or an output of a function that Python can call. */
typedef struct kr_tf_port {
    const char *name; /* the source's, as valid UTF-8 */
    const char *key;  /* in a dictionary, if the function has one */
    int tensor;
    int index; /* in the source */
} kr_tf_port;

typedef KR_LIST(kr_tf_port) kr_tf_ports;

typedef struct kr_tf_entry {
    const kr_tf_graph *function;
    kr_tf_ports inputs, outputs; /* in the function's order */
} kr_tf_entry;

/* Fills a SavedObjectGraph. `by_position` takes arguments and returns a tensor or a list;
 * `by_name` takes keywords and returns a dictionary. */
void kr_tf_build_objects(kr_pb *object_graph, kr_tf_entry by_position, kr_tf_entry by_name);

/* The two files of a checkpoint without variables, which a model with objects must have. */
void kr_tf_write_empty_checkpoint(kr_output *index, kr_output *data);

#endif
