/* The state of an import, private to the files of this folder. */
#ifndef KR_IMPORT_ONNX_IMPORTER_H
#define KR_IMPORT_ONNX_IMPORTER_H

#include "import/onnx/structure.h"

/* One pass over the model, into one module. */
typedef struct kr_importer {
    kr_context *ctx;
    const kr_proto_model *model;
    const kr_import_options *options;
    const kr_table *operators;
    kr_module *module;
    kr_problems problems;
    int64_t allowance; /* of values still to import; inlining and unrolling multiply them */
    kr_table searched; /* the functions that have been searched for unknown operators */
    kr_named_values added_outputs;
    bool is_inlining; /* the model is a part of a traced function */
    bool is_looking_ahead;
} kr_importer;

/* One import of one graph. */
typedef struct kr_scope {
    kr_importer *importer;
    const kr_proto_graph *graph;
    kr_builder builder;
    kr_item *items;         /* by slot */
    struct kr_scope *outer; /* that of the node which holds or calls the graph */
    int depth;
    int position;             /* in the graph's order, of the node being imported */
    kr_status status;         /* of the nodes that failed; invalid if any was */
    const kr_onnx_node *call; /* of the function in whose text the graph stands, if any */
} kr_scope;

typedef struct kr_bound_attribute {
    const char *name;
    const kr_proto_attribute *value; /* with references followed */
    bool asked;
    kr_names known; /* for a replacement: the names that were asked for */
} kr_bound_attribute;

struct kr_onnx_node {
    kr_scope *scope;
    const kr_proto_node *proto;
    const kr_onnx_op *op; /* NULL if there is none of its name */
    kr_builder builder;
    kr_origin *origin;
    kr_bound_attribute *attributes;
    int attribute_count;
    int inputs_asked; /* one more than the greatest index */
};

/* ---- scope.c ---- */

kr_scope kr_scope_new(kr_importer *importer, const kr_proto_graph *graph, const kr_builder *b);

/* NULL means an omitted input. Fails for an initializer that kerf cannot hold. */
kr_item kr_scope_get(kr_scope *scope, const kr_definition *definition);

/* Where the item is kept; it is unset for an initializer that nothing has read. */
kr_item *kr_scope_slot(kr_scope *scope, const kr_definition *definition);

/* Inlines the model-local function that the node calls. */
void kr_import_call(kr_builder *b, kr_onnx_node *node);

/* ---- dispatch.c ---- */

/* Imports the live nodes of the scope's graph, recording those that fail. */
void kr_import_nodes(kr_scope *scope);
void kr_import_node(kr_scope *scope, const kr_proto_node *proto);
void kr_spend_allowance(kr_importer *importer, int64_t values);

/* ---- node.c ---- */

bool kr_is_own_operator(const kr_onnx_node *node); /* whether a program's callback imports it */

/* ---- held.c ---- */

bool kr_passes_held_type(const kr_onnx_node *node); /* from its first input to its outputs */

/* Of the model's outputs, only labels may be of a held type. */
void kr_check_held_outputs(kr_scope *scope);

/* ---- attributes.c ---- */

void kr_bind_attributes(kr_onnx_node *node);
void kr_require_attributes_asked(const kr_onnx_node *node);

/* ---- interface.c ---- */

/* The values of the main graph's results, and of the outputs that nodes have added. */
kr_named_values kr_import_outputs(kr_scope *scope);

/* A new parameter of the type that the model claims for a value, or NULL if it claims too little.
 */
kr_value *kr_stand_in_for(kr_scope *scope, const kr_definition *definition);

/* Of the nodes that are needed (parameters.c). */
void kr_proto_count_parameters(const kr_proto_model *model, kr_import *import);

#endif
