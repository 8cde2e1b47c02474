/* An exported program while it is read, private to the files of this folder.
 *
 * Its graphs become pure lists of nodes (import/dataflow.h). A Python number that is computed from
 * sizes or data is a scalar there, and a complex tensor is a real one with a last axis of 2. */
#ifndef KR_IMPORT_PYTORCH_PROGRAM_H
#define KR_IMPORT_PYTORCH_PROGRAM_H

#include "import/dataflow.h"
#include "import/json.h"
#include "import/pytorch.h"
#include "import/pytorch/zip.h"

/* The `declaration` of a tensor. */
typedef struct kr_torch_type {
    const kr_json *meta; /* its dtype, sizes and strides; NULL for a Python number */
    bool is_complex;
    bool has_false_shape; /* so its spec has none */
    kr_range range;       /* of a Python integer */
} kr_torch_type;

typedef enum kr_aten_kind {
    KR_ATEN_NONE,
    KR_ATEN_BOOL,
    KR_ATEN_INT, /* also a dtype, a layout or a memory format */
    KR_ATEN_REAL,
    KR_ATEN_COMPLEX,
    KR_ATEN_TEXT,
    KR_ATEN_VALUE, /* a tensor or a computed number */
    KR_ATEN_LIST,
    KR_ATEN_GRAPH,
    KR_ATEN_OTHER,
} kr_aten_kind;

typedef struct kr_aten_argument {
    const char *name;
    kr_aten_kind kind;
    int count; /* of a list */
    union {
        int64_t integer;
        double parts[2];
        const char *text;
        int read; /* its place among the node's reads */
        const struct kr_aten_argument *items;
        const kr_flow_graph *graph;
    };
} kr_aten_argument;

/* The `definition` of a node. Arguments are in the operator's order, but defaults are left out. */
typedef struct kr_aten_call {
    const struct kr_aten_op *op; /* NULL if kerf has none of its name */
    KR_LIST(kr_aten_argument) arguments;

    /* If set, the operator makes a view, and the node does the reverse: its last read is the new
     * contents of the view, and its result the tensor viewed, with those written into it. */
    const struct kr_aten_write *write;
} kr_aten_call;

typedef struct kr_aten_write {
    int output, output_count; /* which of the operator's views it is */
    int view;                 /* a slot of the view's type */
} kr_aten_write;

typedef struct kr_program {
    kr_flow_model flow;
    kr_context *ctx;
    kr_arena *arena;
    kr_zip zip;
    const char *folder; /* of the archive, with a slash */
    kr_table operators; /* by name */
    kr_table targets;   /* what each node's target was found to be */
    kr_table weights;   /* their descriptions, by name */
    kr_table constants; /* those that have been read, by their descriptions' text */
    kr_table ranges;    /* by symbol */
    kr_table symbols;   /* kerf's name for each symbolic size, by its expression */
} kr_program;

/* ---- archive.c ---- */

/* Returns the program's JSON, and lists its weights. */
const kr_json *kr_open_archive(kr_program *program, const char *path, const kr_mapping *file);

/* Gives the tensor its constant, or else a refusal. Tied weights get the same constant. */
void kr_read_weight(kr_program *program, const char *name, kr_flow_tensor *tensor);

/* ---- types.c ---- */

kr_flow_tensor kr_declared_tensor(kr_program *program, const char *name, const kr_json *meta);

/* `expression` may be NULL. */
kr_flow_tensor kr_declared_number(kr_program *program, const char *name, kr_dtype dtype,
                                  const kr_json *expression);

/* Returns false for one that kerf lacks. Of a complex type, gives that of its parts. */
bool kr_torch_dtype(int64_t code, kr_dtype *dtype, bool *is_complex);

static inline const kr_torch_type *kr_type_in(const kr_flow_graph *graph, int slot)
{
    return graph->tensors.items[slot].declaration;
}

/* How a tensor lay in memory when the example ran. A size that data decides is taken to be 2. */
typedef struct kr_strides {
    bool is_known;
    int rank;
    int64_t sizes[KR_MAX_RANK], strides[KR_MAX_RANK], offset;
} kr_strides;

kr_strides kr_example_strides(kr_context *ctx, const kr_json *meta);

/* ---- aliases.c ---- */

/* A tensor as Python has it: its contents change, and may be a part of another's. */
typedef struct kr_variable kr_variable;

kr_variable *kr_variable_new(kr_arena *arena, int slot);

/* The slot with the present contents. It adds nodes if a write has outdated a view. */
int kr_read_variable(kr_arena *arena, kr_flow_graph *graph, kr_variable *variable);
void kr_write_variable(kr_arena *arena, kr_flow_graph *graph, kr_variable *variable, int slot);
bool kr_was_written(const kr_variable *variable);

/* For an output of the graph's last node, whose first read was of `operand`. */
kr_variable *kr_result_variable(kr_arena *arena, const kr_flow_graph *graph, int output,
                                kr_variable *operand);

/* ---- graph.c ---- */

/* One graph of the file. Those that only set a mode are read into the graph around them. */
typedef struct kr_graph_reader {
    kr_program *program;
    kr_flow_graph *graph;
    const kr_json *json;
    kr_table tensors, integers; /* their declarations, by name */
    kr_table variables;
    int depth;
} kr_graph_reader;

/* With `graph` NULL, it adds one to the program. */
kr_graph_reader kr_begin_graph(kr_program *program, kr_flow_graph *graph, const kr_json *json,
                               int depth);

/* These take an argument, such as {"as_tensor": {"name": "x"}}. One that names nothing, being a
 * constant or None, gives NULL and KR_OMITTED. */
const char *kr_argument_name(kr_arena *arena, const kr_json *argument);
int kr_declare_argument(kr_graph_reader *reader, const kr_json *argument);

/* For a result, which may be a constant too. None gives NULL. */
kr_variable *kr_find_variable(kr_graph_reader *reader, const kr_json *argument);

void kr_read_nodes(kr_graph_reader *reader);

/* A subgraph whose parameters and results are its inputs and outputs. */
kr_flow_graph *kr_read_subgraph(kr_graph_reader *outer, const kr_json *json);

/* ---- arguments.c ---- */

/* Adds the values that it names to the node's reads, and their variables to the list. */
typedef KR_LIST(kr_variable *) kr_variables;
kr_aten_argument kr_read_argument(kr_graph_reader *reader, const kr_json *argument,
                                  kr_flow_node *node, kr_variables *variables);

/* ---- interface.c ---- */

/* Reads the main graph, and returns the names of its results. */
kr_names kr_read_main_graph(kr_program *program, const kr_json *module);

/* ---- locations.c ---- */

/* Names a node after its module, and gives it the user's line. */
void kr_locate_node(kr_arena *arena, const kr_json *metadata, kr_flow_node *node);

/* ---- registry.c ---- */

typedef struct kr_aten_target {
    const char *name; /* as in "aten.add_.Tensor" */
    const struct kr_aten_op *op;
    bool is_in_place, copies_view;
} kr_aten_target;

kr_table kr_aten_operators(kr_arena *arena);
const kr_aten_target *kr_find_target(kr_program *program, const char *written);

/* ---- dispatch.c ---- */

extern const kr_flow_reader kr_aten_reader;

#endif
