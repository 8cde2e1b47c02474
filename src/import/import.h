/* From a source, whatever its format, to a module. */
#ifndef KR_IMPORT_IMPORT_H
#define KR_IMPORT_IMPORT_H

#include "ir/problem.h"

/* Where a model is. */
typedef struct kr_source {
    const char *path;

    /* If given, these are read instead, and the path only names the model and places its external
     * data. They must outlive the context. */
    const void *bytes;
    size_t size;
} kr_source;

typedef struct kr_shape_option {
    const char *input;
    kr_shape shape;               /* a size of -1 keeps what the model declares */
    kr_range ranges[KR_MAX_RANK]; /* within these bounds, unless they are -1 too */
} kr_shape_option;

typedef struct kr_dim_option {
    const char *symbol;
    kr_range sizes;
} kr_dim_option;

typedef struct kr_freeze_option {
    const char *tensor;
    const char *path;         /* of a .npy file; or NULL, */
    const kr_constant *value; /* and then this is bool, int64 or float64, as it was written */
} kr_freeze_option;

typedef struct kr_batch_option {
    const char *symbol; /* NULL if the batch is left alone */
    kr_range sizes;
    const struct kr_interface_options *labels; /* whose layouts may put it on another axis than 0 */
} kr_batch_option;

typedef struct kr_state_option {
    const char *input, *output;
} kr_state_option;

typedef KR_LIST(kr_state_option) kr_state_options;
typedef KR_LIST(kr_shape_option) kr_shape_options;
typedef KR_LIST(kr_dim_option) kr_dim_options;
typedef KR_LIST(kr_freeze_option) kr_freeze_options;
typedef KR_LIST(struct kr_replacement) kr_replacements;

typedef struct kr_import_options {
    kr_shape_options shapes;
    kr_dim_options dims;
    kr_names inputs, outputs; /* where to cut */
    kr_freeze_options frozen;
    kr_batch_option batch;
    kr_state_options states;
    bool pads_outputs; /* to sizes that do not depend on data, with an output for each count */
    bool omits_counts;
    bool will_quantize;        /* so weights of float16 had better come as plain floats */
    bool will_chat;            /* so a decoder need only append to its cache */
    const char *signature;     /* the key of a LiteRT model's; or NULL */
    bool takes_all_signatures; /* so without a key, the first will do for now */

    /* About ONNX's nodes: */
    const char *onnx_option;  /* the last that was set of those that no other source takes */
    bool resize_size_epsilon; /* sizes are floor(n * scale + 1e-6), not the float32 product */
    bool fixed_nms;           /* NonMaxSuppression gives a padded result and a count */
    bool nms_of_best_class; /* each box has only its greatest score, and all compete as one class */
    bool unrolls_recurrences;       /* however long; an unknown length is refused */
    const double *variance_epsilon; /* for MeanVarianceNormalization, in place of ONNX's; or NULL */
    kr_replacements replacements;
    KR_LIST(const struct kr_onnx_op *) own_operators; /* a program's, which come before kerf's */
} kr_import_options;

typedef struct kr_op_count {
    const char *op;
    int count;
} kr_op_count;

typedef struct kr_import {
    kr_module *module;

    /* A node that cannot be imported is recorded here and the import goes on, to find the others.
     * The module is then good only for looking: its results are whatever could be built, and
     * parameters after the source's inputs stand in for what could not. */
    kr_problems problems;

    /* About the source, its subgraphs included: */
    const char *format; /* NULL for ONNX, which alone has an opset */
    int opset, input_count;
    kr_names output_names;
    const char *producer;
    KR_LIST(kr_op_count) op_counts; /* in order of first appearance */
    int64_t parameter_count;        /* see kr_count_parameters */
    int64_t parameter_bytes;
} kr_import;

/* Knows the format by the content. Fails if the file is unreadable or malformed, or an option names
 * nothing in it. */
kr_import kr_import_source(kr_context *ctx, kr_source source, const kr_import_options *options);

/* Likewise for a function of the tensor API (trace/import.c). `options` may be NULL. */
struct kr_function;
kr_import kr_import_function(kr_context *ctx, const struct kr_function *function,
                             const kr_import_options *options);

/* The last step for either (surgery/states.c). */
void kr_declare_states(const kr_import *import, kr_state_options states);

#endif
