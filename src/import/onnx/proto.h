/* An ONNX file in memory. Reading gives its messages; linking then resolves their names, orders
 * the nodes and loads the tensors that are used. All of it lives in the context's arena. */
#ifndef KR_IMPORT_ONNX_PROTO_H
#define KR_IMPORT_ONNX_PROTO_H

#include "formulas/narrow_floats.h"
#include "import/reader.h"
#include "import/wire.h"

enum { KR_OLDEST_OPSET = 1, KR_NEWEST_OPSET = 29, KR_NEWEST_ML_OPSET = 5 };

typedef struct kr_proto_graph kr_proto_graph;
typedef struct kr_proto_node kr_proto_node;

typedef struct kr_proto_tensor {
    const char *name;
    int64_t element_type;
    kr_int_list dims;
    kr_wire message;                          /* read again for the data */
    struct kr_proto_tensor *values, *indices; /* if it is sparse */

    /* Loading sets one of these. */
    const kr_constant *constant;
    const char *refusal;
    const kr_constant *held; /* beside the refusal, if held.h has a way to hold it */
} kr_proto_tensor;

typedef struct kr_proto_dim {
    int64_t size; /* negative if it has none */
    const char *symbol;
} kr_proto_dim;

/* A name with its declared type. */
typedef struct kr_proto_info {
    const char *name;
    const char *container; /* such as "a sequence"; NULL for a tensor */
    int64_t element_type;
    bool has_rank;
    KR_LIST(kr_proto_dim) dims;
} kr_proto_info;

typedef KR_LIST(kr_proto_info) kr_proto_infos;

/* The numbers are ONNX's. */
typedef enum kr_attribute_kind {
    KR_ATTRIBUTE_FLOAT = 1,
    KR_ATTRIBUTE_INT = 2,
    KR_ATTRIBUTE_STRING = 3,
    KR_ATTRIBUTE_TENSOR = 4,
    KR_ATTRIBUTE_GRAPH = 5,
    KR_ATTRIBUTE_FLOATS = 6,
    KR_ATTRIBUTE_INTS = 7,
    KR_ATTRIBUTE_STRINGS = 8,
    KR_ATTRIBUTE_SPARSE_TENSOR = 11,
} kr_attribute_kind;

typedef struct kr_proto_attribute {
    const char *name;
    const char *reference; /* to an attribute of the enclosing function */
    int64_t kind;
    float real;
    int64_t integer;
    const char *string;
    kr_proto_tensor *tensor;
    kr_proto_graph *graph;
    KR_LIST(float) reals;
    kr_int_list integers;
    kr_names strings;

    /* If it does not come from the model, it has no one kind: */
    const struct kr_replacement *replacement;
    unsigned offered_kinds; /* a bit for each */
} kr_proto_attribute;

typedef KR_LIST(kr_proto_attribute *) kr_proto_attributes;

/* What a name stands for: an input, an initializer or a node's output. */
typedef struct kr_definition {
    const char *name;
    kr_proto_graph *graph;
    int slot; /* its index among the graph's definitions */
    bool used;
    int use_count;
    kr_proto_node *producer;
    const kr_proto_node *sole_reader; /* if it is used just once, and by a node */
    kr_proto_tensor *initializer;
    const kr_proto_info *info; /* may be stale */
    const kr_value *value;     /* in the main graph, as it was last imported; or NULL */
} kr_definition;

typedef KR_LIST(kr_definition *) kr_definitions;

struct kr_proto_node {
    const char *name; /* its own, or else that of its first output */
    const char *domain, *overload;
    const char *op; /* outside the default domain, "domain.Name" */
    kr_names input_names, output_names;
    kr_proto_attributes attributes;

    /* If a replacement made the node, and no operator of ONNX does its work: */
    const struct kr_replacement *replacement;
    const struct kr_onnx_op *own_op;

    /* Set by linking, if the node is live: */
    kr_definition **inputs, **outputs; /* NULL where omitted */
    kr_definitions captures;           /* of its own graph, by its subgraphs */
    int opset;                         /* 0 if its domain is unknown and not imported */
    kr_proto_graph *function;
    enum { KR_NODE_DEAD, KR_NODE_LIVE, KR_NODE_ENTERED, KR_NODE_ORDERED } mark;
};

typedef struct kr_proto_opset {
    const char *domain;
    int64_t version;
} kr_proto_opset;

typedef KR_LIST(kr_proto_opset) kr_proto_opsets;
typedef KR_LIST(kr_proto_node *) kr_proto_nodes;

/* The main graph, a subgraph or a function. */
struct kr_proto_graph {
    kr_proto_nodes nodes;
    KR_LIST(kr_proto_tensor *) initializers;
    kr_proto_infos inputs, outputs, value_infos;

    /* For a function: */
    const char *signature;
    kr_proto_opsets opsets;
    kr_proto_attributes defaults;

    /* Set by linking: */
    kr_proto_graph *parent;
    kr_proto_node *owner; /* in the parent */
    kr_table names;
    kr_definitions definitions;
    kr_definitions parameters; /* the inputs that have no initializer */
    kr_definitions results;
    kr_proto_nodes pending; /* found live, and not yet linked */
    kr_proto_nodes order;   /* the live nodes, each after all that it reads */
};

/* A replacement that was made, and the node through which it takes effect. */
typedef struct kr_proto_change {
    const struct kr_replacement *replacement;
    const kr_proto_node *node;
} kr_proto_change;

typedef struct kr_proto_model {
    kr_model base;
    kr_context *ctx;
    const char *path;
    const char *producer;
    kr_proto_graph *main;
    KR_LIST(kr_proto_graph *) graphs; /* all of them, functions included */
    kr_proto_opsets opsets;
    KR_LIST(kr_proto_change) changes;
    kr_table external_files; /* by location */
    int64_t released;        /* where reading was when pages were last let go */
} kr_proto_model;

/* ---- read.c ---- */

kr_proto_model *kr_proto_read(kr_context *ctx, const char *path, const kr_mapping *file);

/* Lets a file's pages go whenever reading has moved far since the last time. */
void kr_proto_release_behind(kr_proto_model *model, const kr_mapping *file,
                             const unsigned char *place);
kr_property kr_proto_read_property(kr_wire message);

/* What tells one function from the others. */
const char *kr_proto_signature(kr_arena *arena, const char *op, const char *overload);

/* ---- link.c ---- */

/* Links what the outputs of the main graph need. Its tensors among the cuts are defined as inputs,
 * whatever computes them. A model may be linked again, between other tensors. */
void kr_proto_link(kr_proto_model *model, kr_names cuts, kr_names outputs);

int kr_proto_opset_version(kr_proto_opsets opsets, const char *domain); /* 0 if absent */

/* ---- tensor.c ---- */

kr_proto_tensor *kr_proto_read_tensor(kr_wire message);
kr_proto_tensor *kr_proto_read_sparse_tensor(kr_wire message);
void kr_proto_load_tensor(kr_proto_model *model, kr_proto_tensor *tensor); /* once */

/* Of a loaded tensor. Fails with its refusal, if it has one. */
const kr_constant *kr_proto_constant(kr_context *ctx, const kr_proto_tensor *tensor);

/* ---- element_type.c ---- */

bool kr_proto_has_dtype(int64_t element_type, kr_dtype *dtype);

enum { KR_PROTO_STRING = 8 };

/* A narrow number has no dtype and a packing, and a narrow float a format too. */
kr_packing kr_proto_packing(int64_t element_type);
kr_float_format kr_proto_float_format(int64_t element_type);

static inline bool kr_proto_is_narrow(int64_t element_type)
{
    return kr_proto_packing(element_type).bits;
}

static inline bool kr_proto_is_narrow_float(int64_t element_type)
{
    return kr_proto_float_format(element_type).exponent_bits;
}

/* Why `what` cannot have an element type for which there is no dtype. */
const char *kr_proto_type_refusal(kr_arena *arena, const char *what, int64_t element_type);

/* ---- external.c ---- */

typedef struct kr_external_data {
    const char *location, *offset, *length; /* NULL if not given */
} kr_external_data;

/* The `size` bytes of the tensor that `what` names, and the file that holds them. */
const unsigned char *kr_proto_external_bytes(kr_proto_model *model, kr_external_data data,
                                             const char *what, int64_t size,
                                             const kr_mapping **file);

/* ---- lookup.c ---- */

kr_tensor_spec kr_proto_spec(kr_arena *arena, const kr_proto_info *info);

/* See kr_reader. */
kr_tensor_spec kr_proto_find(kr_model *base, const char *option, const char *name);

kr_names kr_proto_tensor_names(kr_arena *arena, const kr_proto_graph *graph);

#endif
