/* Most of a reader, for a format that lists its nodes in order and declares its tensors.
 *
 * The reader fills in the graphs and imports one node at a time. Finding tensors by name, selecting
 * what a cut needs, and going on after a node that fails are done here. */
#ifndef KR_IMPORT_DATAFLOW_H
#define KR_IMPORT_DATAFLOW_H

#include "import/reader.h"

/* Indices among a graph's tensors. */
typedef KR_LIST(int) kr_slots;
enum { KR_OMITTED = -1 };

typedef struct kr_flow_graph kr_flow_graph;

typedef struct kr_flow_tensor {
    kr_tensor_spec spec;         /* a weight with a refusal is refused when it is read */
    const kr_constant *constant; /* of a weight; else NULL */
    const void *declaration;     /* the reader's own */
    kr_tensor_role role;
    bool is_needed; /* in the main graph, by the selection */
} kr_flow_tensor;

typedef struct kr_flow_node {
    const char *name, *op;
    const char *traceback; /* see kr_origin; may be NULL */
    kr_slots reads, writes;
    KR_LIST(kr_flow_graph *) subgraphs;
    const void *definition; /* the reader's own */
    bool is_auxiliary;      /* the reader added it, so it is neither counted nor labelled */
    bool is_live;
} kr_flow_node;

/* Each tensor is a parameter, a weight, or the result of one node. */
struct kr_flow_graph {
    KR_LIST(kr_flow_tensor) tensors;
    KR_LIST(kr_flow_node) nodes;
    kr_slots parameters, results;
};

typedef struct kr_flow_model kr_flow_model;
typedef struct kr_flow_import kr_flow_import;

/* One import of one graph. */
typedef struct kr_flow_scope {
    kr_flow_import *import;
    const kr_flow_model *model;
    const kr_import_options *options;
    const kr_flow_graph *graph;
    kr_builder builder;
    kr_value **values; /* by slot; NULL for what has not been built */
    bool *is_guessed;  /* by slot: it follows from a stand-in */
    int depth;
    kr_status status; /* of the last node that failed */
} kr_flow_scope;

typedef struct kr_flow_reader {
    /* Fails unless the reader has the node's operator. */
    void (*require_known)(kr_context *ctx, const kr_flow_node *node);

    /* Gives scope->values the node's results. One that is needed and left NULL is refused. */
    void (*import)(kr_builder *b, kr_flow_scope *scope, const kr_flow_node *node);
} kr_flow_reader;

/* It is the first member of its reader's own state. */
struct kr_flow_model {
    kr_model base;
    kr_context *ctx;
    const kr_flow_reader *reader;
    KR_LIST(kr_flow_graph *) graphs; /* the main one comes first */
    const char *producer;

    /* The rest is private to dataflow.c. */
    kr_table slots; /* of the main graph's tensors, by name */
    kr_names names, selected;
    bool *is_cut; /* by slot */
};

/* Appends a tensor, and returns its slot. */
int kr_flow_add_tensor(kr_arena *arena, kr_flow_graph *graph, kr_flow_tensor tensor);

/* Makes a model of the graphs, whose inputs are the main one's parameters. Its outputs get the
 * given names. Fails if a graph reads what nothing has written, or writes a tensor twice. Tensors
 * of the main graph that share a name are told apart by a number. */
kr_model *kr_flow_open(kr_flow_model *model, kr_names outputs);

/* The value of a tensor that a node reads; NULL for KR_OMITTED. */
kr_value *kr_flow_value(kr_flow_scope *scope, int slot);

/* Builds one of a node's subgraphs with `b`, and returns its results. */
kr_values kr_flow_inline(kr_builder *b, kr_flow_scope *outer, const kr_flow_graph *graph,
                         kr_values arguments);

/* The same for one that may never run, so that what it needs of sizes is no fact about the model.
 */
kr_values kr_flow_inline_region(kr_builder *b, kr_flow_scope *outer, const kr_flow_graph *graph,
                                kr_values arguments);

#endif
