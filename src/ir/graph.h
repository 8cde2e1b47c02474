/* The core graph.
 *
 * Nodes have no order of their own: a graph is what its results depend on, and ir/schedule.h
 * orders it on demand. So any value of a graph may be used by any new node of that graph. All of
 * it lives in the context's arena. */
#ifndef KR_IR_GRAPH_H
#define KR_IR_GRAPH_H

#include "ir/op.h"
#include "ir/rounding.h"

typedef struct kr_graph kr_graph;
typedef struct kr_module kr_module;
typedef struct kr_label kr_label;

/* A node of the source model. */
typedef struct kr_origin {
    const char *name; /* the node's own, or else that of its first output */
    const char *op;
    int index; /* in module->origins */
    int operand_count;
    kr_value **operands; /* for their types; an omitted one is NULL */
    const char *output;  /* the name of the first, if any */

    /* For a node of the tensor API: lines, each after a newline, that show the caller's source and
     * where each operand came from. Else NULL. */
    const char *traceback;
} kr_origin;

typedef struct kr_use {
    kr_node *user;
    struct kr_use *previous, *next;
} kr_use;

struct kr_value {
    kr_dtype dtype;
    kr_shape shape;
    kr_node *node;
    int id; /* below module->value_count, for side tables */
    int use_count;
    kr_use *uses;
    kr_node *interned; /* see ir/unique.h */
    bool overflowed;
    uint8_t classes, observed; /* see passes/legalize/float_classes.h */
    const kr_label *label;     /* see ir/label.h */
};

typedef struct kr_values {
    int count;
    kr_value **items;
} kr_values;

typedef KR_LIST(kr_node *) kr_nodes;

/* How a target runs a node whose types are float. Only the quantizing passes set it. */
typedef enum kr_arithmetic {
    KR_AS_TYPED,

    /* In one integer kernel, with the dequantize nodes that make its float operands and the one
     * quantize node that uses its result. Constant operands are coded (ir/encoding.h). */
    KR_INTEGER,

    /* A layer with coded weights, which rounds each row of its input (of a convolution, each image)
     * to 8 bits over that row's own range, multiplies integers, and gives floats. */
    KR_HYBRID,
} kr_arithmetic;

/* What a traversal reads comes first, to share a cache line. */
struct kr_node {
    kr_op op;
    int id;          /* below module->node_count, for side tables */
    kr_graph *graph; /* NULL once removed */
    int input_count, output_count;
    kr_value **inputs;
    kr_value *outputs;
    kr_graph *regions[2]; /* if: then, else; while: condition, body */
    int visit;            /* see module->visit */
    bool queued;          /* for the rewriter */
    bool changed;         /* it has had an operand replaced since the builder saw it */
    bool failed;          /* a problem has been recorded for it */
    bool is_interned;     /* see ir/unique.h */
    const kr_node *ahead; /* a hint: what the last traversal entered soon after it */

    kr_use *uses; /* uses[i] is this node's entry among the uses of inputs[i] */
    int input_capacity;
    uint64_t hash;

    const kr_origin *origin; /* NULL for the interface and what serves only it */
    const char *reason;      /* why a lowering added the node */

    /* A clamp on the result. Only the last pass before writing sets it. */
    const kr_bounds *activation;
    kr_arithmetic arithmetic;
    bool is_precise; /* it needs float32 even where the target would use 16 bits */
    kr_attrs attrs;
};

/* A region's parameters match its owner's operands: all of a while's, and all after the condition
 * of an if's. It uses no other value from outside, though its sizes may mention outer symbols. */
struct kr_graph {
    kr_node *owner; /* NULL for the main graph */
    KR_LIST(kr_value *) parameters;
    kr_node *result;  /* the return node */
    kr_nodes binders; /* kept although nothing uses them, since any rule may need any symbol */
    kr_nodes nodes;   /* all that were made here since the last sweep, in no order */
};

typedef struct kr_property {
    const char *key, *value;
} kr_property;

/* A tensor of `rows` rows has been cut to its first `count`, since the others are padding. */
typedef struct kr_trimming {
    kr_dim count; /* a symbol */
    kr_dim rows;
} kr_trimming;

/* See ir/promise.h. */
typedef struct kr_promise {
    int index; /* among the inputs or the outputs */
    bool is_output;
    kr_dtype dtype;
    kr_bounds bounds;
} kr_promise;

typedef KR_LIST(struct kr_state) kr_states; /* see ir/state.h */

/* Computes a node's outputs in the arena. The builder cannot name the evaluator, which is built
 * on it, so it is handed this. */
typedef void kr_node_evaluator(kr_arena *arena, const kr_node *node,
                               const kr_constant *const *inputs, const kr_constant **outputs);

struct kr_module {
    kr_context *ctx;
    kr_dims *dims;
    kr_graph *main;
    kr_names input_names, output_names;

    /* A file may have several entries. Each is a module, and they share equal constants. */
    const char *entry_name; /* or NULL, for the target's usual one */
    kr_module *next_entry;

    kr_states states;
    const char *state_scope; /* entries share the states of one name within this; or NULL */

    /* Of codes that were reals in the source; or NULL. */
    const struct kr_encoding *input_encodings, *output_encodings;
    struct kr_source_interface *source_interface; /* or NULL */
    kr_rounding rounding;
    int onnx_opset;  /* of the source, if it has one */
    bool is_lowered; /* for a target, so that no list of sizes is still needed as a shape */

    bool pads_outputs; /* so that none of their sizes depends on data */
    KR_LIST(kr_trimming) trimmings;

    KR_LIST(kr_promise) promises;
    KR_LIST(kr_property) metadata;
    KR_LIST(kr_origin *) origins;
    KR_LIST(const kr_mapping *) sources; /* the files that it was read from */

    kr_node_evaluator *evaluate;
    double folding_cost; /* so far; see ir/fold.c */
    double added_bytes;  /* of weights, for speed; see passes/cost.h */
    kr_table unique;     /* see ir/unique.h */
    int node_count, value_count, label_count;
    int visit;          /* a traversal takes the next number, and marks nodes with it */
    kr_nodes *observer; /* if set, gets each node that is made, or whose neighbours change */
};

#define KR_FOR_USES(use, value) for (const kr_use *(use) = (value)->uses; use; (use) = (use)->next)

#define KR_FOR_ENTRIES(entry, first)                                                               \
    for (kr_module * (entry) = (first); entry; (entry) = (entry)->next_entry)

kr_module *kr_module_new(kr_dims *dims, kr_node_evaluator *evaluate);

/* Appends an entry with an empty graph. It shares the module's symbols and origins, so that parts
 * of the module can be copied into it. */
kr_module *kr_add_entry(kr_module *module, const char *name);

/* Puts the second entry in the place of the first, which keeps what it says of the whole file. */
void kr_drop_first_entry(kr_module *module);

kr_graph *kr_graph_new(kr_module *module, kr_node *owner);
kr_origin *kr_origin_new(kr_module *module, const char *name, const char *op);

static inline kr_values kr_graph_results(const kr_graph *graph)
{
    return (kr_values){graph->result->input_count, graph->result->inputs};
}

static inline kr_graph *kr_decomposition_of(const kr_node *node)
{
    return node->op == KR_OP_COMPOSITE ? node->attrs.composite.decomposition : NULL;
}

static inline int kr_use_index(const kr_use *use)
{
    return (int)(use - use->user->uses);
}

static inline int kr_rank(const kr_value *value)
{
    return value->shape.rank;
}

/* A negative axis counts from the end. */
static inline kr_dim kr_size(const kr_value *value, int axis)
{
    return value->shape.dims[axis < 0 ? axis + value->shape.rank : axis];
}

static inline kr_node *kr_producer_if(const kr_value *value, kr_op op)
{
    return value->node->op == op ? value->node : NULL;
}

/* As kr_producer_if, when nothing else uses the value: rewriting its one user frees the node. */
static inline kr_node *kr_private_producer_if(const kr_value *value, kr_op op)
{
    return value->use_count == 1 ? kr_producer_if(value, op) : NULL;
}

static inline const kr_constant *kr_constant_of(const kr_value *value)
{
    return value->node->op == KR_OP_CONSTANT ? value->node->attrs.constant : NULL;
}

/* A long graph outgrows the caches, so a loop over its nodes asks for them this far ahead. */
enum { KR_LOOKAHEAD = 8 };

static inline void kr_prefetch_node(const kr_node *node)
{
    enum { LINE = 64, BEFORE = 2 * LINE, AFTER = 3 * LINE }; /* see kr_node_add */
    for (int offset = -BEFORE; offset < AFTER; offset += LINE)
        __builtin_prefetch((const char *)node + offset);
}

static inline void kr_prefetch_at(kr_nodes nodes, int index)
{
    if (index >= 0 && index < nodes.count)
        kr_prefetch_node(nodes.items[index]);
}

/* The raw edits under the builder and the rewriter. */
kr_node *kr_node_add(kr_module *module, kr_graph *graph, const kr_node *draft);
void kr_node_set_outputs(kr_module *module, kr_node *node, const kr_value *types, int count);
void kr_node_append_input(kr_module *module, kr_node *node, kr_value *value);
void kr_node_set_input(kr_module *module, kr_node *node, int index, kr_value *value);
void kr_node_remove(kr_module *module, kr_node *node);
void kr_replace_uses(kr_module *module, kr_value *old, kr_value *replacement);

/* Whether a node can be removed: nothing uses it, and it is not part of a graph's frame. */
bool kr_node_is_dead(const kr_node *node);

#endif
