/* What an output graph holds for LiteRT, and the file that is written from it. */
#ifndef KR_TARGETS_LITERT_MODEL_H
#define KR_TARGETS_LITERT_MODEL_H

#include "formats/litert.h"
#include "targets/common/flatbuffer.h"
#include "targets/common/graph.h"
#include "targets/litert/builtins.h"

/* The detail of a quantized tensor. An op's is its options, as a kr_fb_table, or NULL. */
typedef struct kr_tfl_quantization {
    int count; /* 1, or the size of the axis */
    const double *scales;
    const int64_t *zeros;
    int axis;

    /* Or instead, for blocks along the last axis: */
    int block_size;
    const kr_out_tensor *block_scales; /* float16 */
} kr_tfl_quantization;

static inline const kr_tfl_quantization *kr_tfl_quantization_of(const kr_out_tensor *tensor)
{
    return tensor->detail;
}

static inline bool kr_tfl_is_per_axis(const kr_out_tensor *tensor)
{
    return tensor->detail && kr_tfl_quantization_of(tensor)->count > 1;
}

/* Whose kernels will run the model. */
typedef enum kr_tfl_runtime { KR_TFL_LITERT, KR_TFL_MICRO, KR_TFL_GPU } kr_tfl_runtime;

typedef struct kr_tfl_variable {
    const char *name;
    const kr_constant *initial;
    kr_tfl_quantization *quantization; /* or NULL */
} kr_tfl_variable;

typedef KR_LIST(kr_tfl_variable) kr_tfl_variables;

/* The detail of an entry's model. */
typedef struct kr_tfl_model {
    kr_tfl_runtime runtime;
    const char *min_runtime; /* such as "2.4", for the metadata; or NULL */
    bool allows_fp16_sums;
    bool has_nibbles;          /* so a table of 4-bit codes is stored packed */
    bool has_old_xnnpack;      /* which crashes on a result that nothing reads */
    bool prepares_sizes;       /* with operators that run while preparing: see translate/sizes.c */
    const kr_encoding *labels; /* by value id, or NULL for none at all; see translate/labels.c */
    kr_tfl_variables variables;
} kr_tfl_model;

typedef struct kr_tfl_builtin_info {
    const char *name;
    kr_tfl_code code;
} kr_tfl_builtin_info;

extern const kr_tfl_builtin_info kr_tfl_builtins[KR_TFL_BUILTIN_COUNT];

static inline bool kr_tfl_serves_variables(const kr_out_op *op)
{
    return op->code == KR_TFL_CALL_ONCE || op->code == KR_TFL_VAR_HANDLE ||
           op->code == KR_TFL_READ_VARIABLE || op->code == KR_TFL_ASSIGN_VARIABLE;
}

/* The operator that a core op mostly becomes; KR_TFL_BUILTIN_COUNT if there is none. */
kr_tfl_builtin kr_tfl_usual_builtin(kr_op op, kr_dtype dtype);

/* The same, but for a clamp, prelu or resize the one that its form calls for. */
kr_tfl_builtin kr_tfl_builtin_for(kr_builder *b, const kr_node *node);

/* The least version of an operator that takes a dtype. */
int kr_tfl_version_for(kr_tfl_builtin builtin, kr_dtype dtype);

/* The least version of the operator that covers this use, so that a runtime that is too old
 * refuses the file instead of misreading it. */
int kr_tfl_version(const kr_out_op *op);

kr_out_model *kr_tfl_translate(kr_module *module, kr_tfl_model detail);

/* A graph that gives the variables of all entries their first values; NULL if there are none. Fails
 * if two entries disagree on one. */
kr_out_graph *kr_tfl_initializer(const kr_out_model *first);

/* Fails unless the entries agree on their variables, and one that resets has some to reset. */
void kr_tfl_audit_entries(const kr_out_model *first);

/* Each returns the size of the model with all its entries. In a larger file it should start at a
 * multiple of 64, from which its own offsets count. The last takes no packed tensors. */
int64_t kr_tfl_file_size(kr_out_model *model);
int64_t kr_tfl_write_at(kr_out_model *model, kr_output *output, int64_t start);
int64_t kr_tfl_write_file(kr_out_model *model, const char *path);
int64_t kr_tfl_write_bytes(kr_out_model *model, kr_arena *arena, unsigned char **bytes);

#endif
