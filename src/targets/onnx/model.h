/* An ONNX model, between its translation and its file. */
#ifndef KR_TARGETS_ONNX_MODEL_H
#define KR_TARGETS_ONNX_MODEL_H

#include "passes/target.h"

/* Every op is written in a form that means the same from this opset on. */
enum { KR_OX_USUAL_OPSET = 18 };

typedef struct kr_ox_node kr_ox_node;
typedef struct kr_ox_graph kr_ox_graph;

typedef struct kr_ox_tensor {
    kr_dtype dtype;
    kr_shape shape;
    const kr_constant *data; /* of an initializer */
    bool is_packed;          /* its bytes are stored as int4 or uint4 */
    kr_ox_node *producer;
    struct kr_ox_tensor *wide; /* for int32: the same numbers as int64, if that is at hand */
    const char *name;
    bool is_used, is_output, was_offered_for_split;
} kr_ox_tensor;

typedef KR_LIST(kr_ox_tensor *) kr_ox_tensors;

/* By ONNX's numbers. */
typedef enum kr_ox_attribute_type {
    KR_OX_FLOAT = 1,
    KR_OX_INT = 2,
    KR_OX_STRING = 3,
    KR_OX_GRAPH = 5,
    KR_OX_FLOATS = 6,
    KR_OX_INTS = 7,
    KR_OX_STRINGS = 8,
} kr_ox_attribute_type;

typedef struct kr_ox_attribute {
    const char *name;
    kr_ox_attribute_type type;
    union {
        float real;
        int64_t integer;
        const char *text;
        kr_ox_graph *graph;
        kr_shape list;
        struct {
            const float *items;
            int count;
        } reals;
        struct {
            const char *const *items;
            int count;
        } texts;
    };
} kr_ox_attribute;

struct kr_ox_node {
    const char *op, *name;
    kr_ox_tensors inputs;  /* an omitted one is NULL */
    kr_ox_tensors outputs; /* an omitted one has the empty name */
    KR_LIST(kr_ox_attribute) attributes;
    int opset; /* the first that has it in this form; or 0 */
    const kr_origin *origin;
    const kr_ox_graph *graph;
};

struct kr_ox_graph {
    kr_ox_tensors inputs, outputs;
    KR_LIST(kr_ox_node *) nodes;
};

typedef struct kr_ox_model {
    kr_module *module;
    kr_ox_graph *main;

    /* Set by kr_ox_finish. Regions read the main graph's initializers. */
    kr_ox_tensors initializers;
    int opset;
    kr_written written;
} kr_ox_model;

/* Only the interface has names yet, and some nodes may be unused. */
kr_ox_model kr_ox_translate(kr_module *module);

/* Drops the unused nodes, merges equal initializers, gives names and settles the opset. */
void kr_ox_finish(kr_ox_model *model);

/* Returns the size of all that it wrote. */
int64_t kr_ox_write_file(const kr_ox_model *model, const char *path);

/* The name, with a number after it if it is among those taken; which it then joins. */
const char *kr_ox_unique_name(kr_arena *arena, kr_table *taken, const char *name);

int kr_ox_element_type(kr_dtype dtype);

#endif
