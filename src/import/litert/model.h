/* A .tflite file as it has been read, for the files of this folder. */
#ifndef KR_IMPORT_LITERT_MODEL_H
#define KR_IMPORT_LITERT_MODEL_H

#include "formats/litert.h"
#include "import/dataflow.h"
#include "import/litert/flatbuffer.h"
#include "ir/source_interface.h"
#include "ir/state.h"

typedef struct kr_lite_variable kr_lite_variable;
typedef struct kr_lite_subgraph kr_lite_subgraph;

/* A flow tensor's declaration. A complex tensor is float32, with a last axis for its two parts. */
typedef struct kr_lite_tensor {
    int type;       /* as the file numbers it */
    kr_shape shape; /* that it has until an input is resized */

    /* Of integers that stand for reals; else NULL. Both have the tensor's rank. With a block size,
     * the last axis has an entry for each block. */
    const kr_constant *scales, *zeros;
    int64_t block_size;
    kr_encoding encoding; /* the same, if there is one scale and the codes have up to 16 bits */

    bool is_variable;
    kr_lite_variable *variable; /* that it is, or is a handle of; NULL if that is not known */
} kr_lite_tensor;

/* The nodes that the reader adds, numbered after the file's operators. */
enum { KR_LITE_NEXT_STATE = KR_TFL_CODE_COUNT };

/* A flow node's definition. The node reads and writes these tensors first, and then variables. */
typedef struct kr_lite_operator {
    int code;
    const char *name; /* a custom operator's own */
    kr_slots inputs, outputs;
    kr_flat_table options;
    kr_flat_vector custom_options;
    KR_LIST(kr_lite_subgraph *) callees;
    kr_lite_variable *variable; /* that it reads or assigns */
} kr_lite_operator;

/* A flow graph's first tensors are the subgraph's own, in order. */
struct kr_lite_subgraph {
    kr_flow_graph flow;
    KR_LIST(kr_lite_operator) operators;
    bool is_read;        /* to its end, with all that it calls */
    bool is_initializer; /* CALL_ONCE runs it */
    bool has_handles;    /* its tensors have been matched with variables */
    bool has_nodes;
};

struct kr_lite_variable {
    const char *name;
    kr_flow_tensor like;       /* a tensor of its type; without a declaration if none is known */
    bool is_used, is_assigned; /* apart from initializing it */
    int index;                 /* among those that are used */
    kr_state *state;           /* if it is assigned */
};

typedef struct kr_lite_model {
    kr_flow_model flow;
    kr_flat_file file;
    kr_flat_table root;
    kr_flat_vector buffers, codes, subgraph_tables;
    kr_lite_subgraph **subgraphs; /* by index; NULL for one that the signature does not reach */
    kr_lite_subgraph *main;
    KR_LIST(kr_lite_variable *) variables; /* those that are used */
    kr_table variables_by_name;
    kr_source_interface interface;
} kr_lite_model;

static inline kr_lite_tensor *kr_lite_declaration(const kr_flow_graph *graph, int slot)
{
    return (kr_lite_tensor *)graph->tensors.items[slot].declaration;
}

/* ---- tensors.c ---- */

void kr_lite_read_tensors(kr_lite_model *model, kr_flow_graph *graph, kr_flat_vector tables);

/* The bytes of one of the model's buffers, as a vector of uint8. */
const kr_constant *kr_lite_buffer(const kr_lite_model *model, int64_t index);

/* ---- sparse.c ---- */

/* The whole tensor, from the elements that the file stores. */
const kr_constant *kr_lite_densify(kr_flat_table sparsity, const kr_constant *stored,
                                   kr_shape shape);

/* ---- subgraphs.c ---- */

/* Reads its tensors and operators, and those of the subgraphs that it calls. */
kr_lite_subgraph *kr_lite_read_subgraph(kr_lite_model *model, int64_t index, int depth);

/* ---- variables.c ---- */

/* Finds the variables that the main subgraph uses, and which of them each operator means. */
void kr_lite_find_variables(kr_lite_model *model);

/* ---- nodes.c ---- */

/* Makes nodes of all the operators. Each variable that is assigned becomes a parameter and a result
 * of the main graph, and one of the model's states. */
void kr_lite_list_nodes(kr_lite_model *model);

/* ---- metadata.c ---- */

void kr_lite_read_metadata(kr_lite_model *model);

/* ---- dispatch.c ---- */

extern const kr_flow_reader kr_lite_reader;

#endif
