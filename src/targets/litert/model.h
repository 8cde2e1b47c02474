/* A LiteRT model as plain lists, between translation and the file. */
#ifndef KR_TARGETS_LITERT_MODEL_H
#define KR_TARGETS_LITERT_MODEL_H

#include "passes/target.h"
#include "targets/litert/builtins.h"
#include "targets/litert/flatbuffer.h"

typedef KR_LIST(int32_t) kr_tfl_indices;

typedef struct kr_tfl_quantization {
    int count; /* 1, or the size of the axis */
    const double *scales;
    const int64_t *zeros;
    int axis;

    /* Or instead, for blocks along the last axis: */
    int block_size;
    int block_scales; /* a float16 tensor */
} kr_tfl_quantization;

typedef struct kr_tfl_tensor {
    kr_dtype dtype;
    kr_shape shape;
    const kr_constant *data;
    const char *name;
    const kr_tfl_quantization *quantization;
    bool is_packed; /* its int8 data is stored as int4 */
} kr_tfl_tensor;

typedef struct kr_tfl_operator {
    kr_tfl_builtin builtin;
    kr_tfl_indices inputs, outputs;
    const kr_fb_table *options;
    const kr_node *node; /* that it serves */
} kr_tfl_operator;

typedef KR_LIST(kr_tfl_operator) kr_tfl_operators;

typedef struct kr_tfl_subgraph {
    KR_LIST(kr_tfl_tensor) tensors;
    kr_tfl_operators operators;
    kr_tfl_indices inputs, outputs;
} kr_tfl_subgraph;

/* Whose kernels will run the model. */
typedef enum kr_tfl_runtime { KR_TFL_LITERT, KR_TFL_MICRO } kr_tfl_runtime;

typedef struct kr_tfl_model {
    kr_module *module;
    kr_tfl_runtime runtime;
    KR_LIST(kr_tfl_subgraph *) subgraphs; /* the first is the entry */
    const char *min_runtime;              /* such as "2.4", for the metadata; or NULL */
    bool allows_fp16_sums;
} kr_tfl_model;

typedef struct kr_tfl_builtin_info {
    const char *name;
    int code, options_tag;
} kr_tfl_builtin_info;

extern const kr_tfl_builtin_info kr_tfl_builtins[KR_TFL_BUILTIN_COUNT];

int kr_tfl_type_code(kr_dtype dtype);

/* The operator that a core op mostly becomes; KR_TFL_BUILTIN_COUNT if there is none. */
kr_tfl_builtin kr_tfl_usual_builtin(kr_op op, kr_dtype dtype);

/* The same, but for a clamp, prelu or resize the one that its form calls for. */
kr_tfl_builtin kr_tfl_builtin_for(kr_builder *b, const kr_node *node);

/* The least version of an operator that takes a dtype. */
int kr_tfl_version_for(kr_tfl_builtin builtin, kr_dtype dtype);

/* The least version of the operator that covers this use, so that a runtime that is too old
 * refuses the file instead of misreading it. */
int kr_tfl_version(const kr_tfl_subgraph *subgraph, const kr_tfl_operator *op);

kr_tfl_model *kr_tfl_translate(kr_module *module, kr_tfl_runtime runtime);

/* Returns the file's size and constants. */
kr_written kr_tfl_write_file(const kr_tfl_model *model, const char *path);

/* The same file in memory, for a model that has no packed tensors. */
const void *kr_tfl_file_bytes(kr_arena *arena, const kr_tfl_model *model, kr_written *written);

#endif
