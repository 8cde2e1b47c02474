/* The output graph: a model in a target's own ops, between translation and its file. */
#ifndef KR_TARGETS_COMMON_GRAPH_H
#define KR_TARGETS_COMMON_GRAPH_H

#include "passes/target.h"

typedef struct kr_out_op kr_out_op;
typedef struct kr_out_graph kr_out_graph;

typedef struct kr_out_tensor {
    kr_dtype dtype;
    kr_shape shape;
    const kr_constant *data; /* of a constant */
    bool is_packed;          /* its bytes are stored two to a byte */
    kr_out_op *producer;     /* NULL for a constant or a graph's input */
    int index;               /* among the tensors of the graph that made it */
    const kr_origin *origin; /* of the node that was being translated */
    const char *name;
    bool is_used, is_output;
    void *detail; /* the target's own */
} kr_out_tensor;

typedef KR_LIST(kr_out_tensor *) kr_out_tensors;

#define KR_TENSORS(...)                                                                            \
    ((kr_out_tensors){(kr_out_tensor *[]){__VA_ARGS__},                                            \
                      KR_COUNT_OF(((kr_out_tensor *[]){__VA_ARGS__}))})

typedef struct kr_out_attribute {
    const char *name;
    enum { KR_AN_INT, KR_A_REAL, KR_A_TEXT, KR_INTS, KR_REALS, KR_TEXTS, KR_A_BOOL } type;
    int count; /* 1, unless it is a list */
    union {
        const int64_t *ints; /* a bool too */
        const double *reals;
        const char *const *texts;
    };
} kr_out_attribute;

/* What an op is written for. */
typedef enum kr_purpose {
    KR_FOR_NODE,      /* its node's result */
    KR_FOR_SIZES,     /* a dimension that its node needs */
    KR_FOR_CONSTANTS, /* an operand of its node that is stored as codes, or is an op itself */
} kr_purpose;

struct kr_out_op {
    const char *type, *name;
    int code;               /* the target's number for the type, if it has them */
    kr_out_tensors inputs;  /* an omitted one is NULL */
    kr_out_tensors outputs; /* an op without any is never swept away */
    KR_LIST(kr_out_attribute) attributes;
    kr_out_graph *regions[2];
    kr_out_graph *graph;
    const kr_node *node; /* that was being translated; the return, for a graph's outputs */
    kr_purpose purpose;
    void *detail; /* the target's own */
};

struct kr_out_graph {
    kr_out_tensors inputs, outputs, tensors; /* the last has all that it made, in order */
    KR_LIST(kr_out_op *) ops;                /* each after those that it reads */
};

/* What the file holds for all the constants that are equal. */
typedef struct kr_out_constant {
    kr_out_tensor *tensor; /* the first of them */
    int index;             /* in the model's list */
    int64_t size, offset;  /* in bytes; the offset is for the serializer to set */
} kr_out_constant;

typedef struct kr_out_model {
    kr_module *module;
    const struct kr_dialect *dialect;
    kr_out_graph *main;
    KR_LIST(kr_out_graph *) graphs; /* in the order in which they were begun */
    KR_LIST(kr_out_constant *) constants;
    kr_table constants_by_content;
    int version;  /* the oldest of the format that has all the ops, if it has versions */
    void *detail; /* the target's own */
    const struct kr_decoder_options *decoder; /* for a serializer that packs a language model */
    struct kr_out_model *next_entry; /* in the same file; the first has the constants of all */
    const char *reset_entry; /* of the first: the name of one that resets all variables; or NULL */
} kr_out_model;

/* Drops the ops that no output needs, in the graph and its regions, and marks the used tensors. */
void kr_out_sweep(kr_out_graph *graph);

/* The place of a constant in the file, which it shares with any that is equal. */
kr_out_constant *kr_out_store(kr_out_model *model, kr_out_tensor *tensor);

/* Streams each stored constant to its offset, but for those whose offset is negative. */
void kr_out_write_constants(const kr_out_model *model, kr_output *output);

/* The name, with a number after it if it is among those taken; which it then joins. */
const char *kr_unique_name(kr_arena *arena, kr_table *taken, const char *name);

/* The ops and the stored constants of all entries, for reports. */
kr_written kr_out_summary(const kr_out_model *model);

#endif
