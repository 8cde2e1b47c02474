/* More of a node, for the operators that deal in sequences, optionals and subgraphs. */
#ifndef KR_IMPORT_ONNX_STRUCTURE_H
#define KR_IMPORT_ONNX_STRUCTURE_H

#include "import/onnx/node.h"
#include "import/onnx/proto.h"

/* Sequences and optionals exist only while importing; the core sees the tensors in them. An
 * optional that has an element is that element. */
typedef enum kr_item_kind {
    KR_ITEM_UNSET, /* not imported yet, or its node failed */
    KR_ITEM_OMITTED,
    KR_ITEM_TENSOR,
    KR_ITEM_SEQUENCE,
    KR_ITEM_EMPTY_OPTIONAL,
} kr_item_kind;

typedef KR_LIST(kr_value *) kr_value_list;

/* What a name holds. */
typedef struct kr_item {
    kr_item_kind kind;
    kr_value *tensor;
    int held_type; /* see held.h */

    /* A sequence is the start of a list that longer ones may share, so appending is cheap. */
    kr_value_list *elements;
    int length;
    bool is_stacked; /* its elements already have the axis that its only reader would add */

    bool guessed; /* it rests on value_info, in place of a node that failed */
} kr_item;

typedef struct kr_items {
    int count;
    kr_item *items;
} kr_items;

static inline kr_item kr_tensor_item(kr_value *tensor)
{
    return (kr_item){KR_ITEM_TENSOR, tensor};
}

static inline kr_items kr_items_new(kr_builder *b, int count)
{
    return (kr_items){count, KR_NEW(b->arena, kr_item, count)};
}

kr_item kr_empty_sequence(kr_builder *b);
kr_item kr_sequence_append(kr_builder *b, kr_item sequence, kr_value *tensor);

/* Of a loaded tensor. Fails if kerf cannot hold it. */
kr_item kr_constant_item(kr_builder *b, const kr_proto_tensor *tensor,
                         const kr_import_options *options);

/* These fail if the item, which `what` names, is of another kind, or of a held type. */
kr_value *kr_item_tensor(kr_builder *b, kr_item item, const char *what);
kr_values kr_item_elements(kr_builder *b, kr_item item, const char *what);

/* A tensor that must hold exactly one element of the given types, as a scalar. */
kr_value *kr_item_scalar(kr_builder *b, kr_item item, kr_dtypes dtypes, const char *what);

kr_item kr_onnx_item(kr_onnx_node *node, int index);
void kr_onnx_set_item(kr_onnx_node *node, int index, kr_item item);
void kr_onnx_set_items(kr_onnx_node *node, kr_items items);

/* ---- Subgraphs ---- */

const kr_proto_graph *kr_onnx_graph(kr_onnx_node *node, const char *name);

/* Imports a graph of the node with the builder, and returns its results. If nodes in it fail, they
 * are recorded and this fails too. */
kr_items kr_onnx_inline(kr_builder *b, kr_onnx_node *node, const kr_proto_graph *graph,
                        kr_items arguments);

/* How much had been reported at some point, for taking back what an abandoned region adds. */
typedef struct kr_checkpoint {
    int problems, origins;
    kr_notice **notices;
} kr_checkpoint;

kr_checkpoint kr_onnx_checkpoint(const kr_onnx_node *node);
void kr_onnx_roll_back(kr_onnx_node *node, kr_checkpoint checkpoint);

/* Runs body(argument) to build code that may not run, and so teaches nothing about sizes. Returns
 * how that ended, leaving any problems recorded. KR_INVALID_MODEL means that it could never run. */
kr_status kr_onnx_attempt(kr_onnx_node *node, void (*body)(void *), void *argument);

/* A node in whose regions code can be tried out. Nothing uses it, so it is swept away. */
static inline kr_node *kr_onnx_begin_trial(kr_builder *b)
{
    return kr_begin_if(b, kr_scalar(b, KR_BOOL, 1));
}

/* One of the things that a node may do at run time. */
typedef struct kr_outcome {
    void (*build)(kr_builder *b, kr_onnx_node *node, const void *argument); /* sets the outputs */
    const void *argument;
} kr_outcome;

/* Whether the nodes that follow could never run after that outcome. */
bool kr_onnx_rules_out(kr_onnx_node *node, kr_outcome outcome);

/* Fails a node whose problems are already recorded. */
_Noreturn void kr_onnx_give_up(kr_onnx_node *node, kr_status status);

#endif
