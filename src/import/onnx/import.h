/* The ONNX front end. Differences between opsets end here. */
#ifndef KR_IMPORT_ONNX_IMPORT_H
#define KR_IMPORT_ONNX_IMPORT_H

#include "import/onnx/names.h"
#include "import/onnx/replace/replacement.h"
#include "import/onnx/source.h"
#include "ir/problem.h"
#include "passes/target.h"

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
    kr_names replaced; /* the importer's own: the source's symbols for the batch */
} kr_batch_option;

typedef KR_LIST(kr_shape_option) kr_shape_options;
typedef KR_LIST(kr_dim_option) kr_dim_options;
typedef KR_LIST(kr_freeze_option) kr_freeze_options;

typedef struct kr_import_options {
    kr_shape_options shapes;
    kr_dim_options dims;
    kr_names inputs, outputs; /* where to cut */
    kr_freeze_options frozen;
    kr_batch_option batch;
    bool is_probe; /* the importer's own: shapes and dims may name what a later cut will add */
    bool
        resize_size_epsilon; /* Resize sizes are floor(n * scale + 1e-6), not the float32 product */
    bool fixed_nms;          /* NonMaxSuppression gives a padded result and a count */
    bool omits_nms_count;
    bool nms_of_best_class; /* each box has only its greatest score, and all compete as one class */
    bool unrolls_recurrences;       /* however long; an unknown length is refused */
    const double *variance_epsilon; /* for MeanVarianceNormalization, in place of ONNX's; or NULL */
    kr_replacements replacements;
    KR_LIST(const struct kr_onnx_op *) own_operators; /* a program's, which come before kerf's */
    const kr_target *target; /* for its composites and static shapes; or NULL */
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
    int opset, input_count;
    KR_LIST(const char *) output_names;
    const char *producer;
    KR_LIST(kr_op_count) op_counts; /* in order of first appearance */
    int64_t parameter_count;        /* elements of floating-point initializers and constants */
    int64_t parameter_bytes;
} kr_import;

/* Fails if the file is unreadable or malformed, or an option names nothing in it. */
kr_import kr_import_onnx(kr_context *ctx, kr_onnx_source source, const kr_import_options *options);

/* For using a model within another graph: open it, and then import it on arguments that fit its
 * inputs. That fails with its first problem. */
struct kr_proto_model *kr_open_onnx(kr_context *ctx, kr_onnx_source source);
kr_values kr_inline_model(kr_builder *b, const struct kr_proto_model *model,
                          const kr_import_options *options, kr_values arguments);

/* The model's own name for a tensor that may be spelt as onnx2tf respells it. */
const char *kr_source_spelling(const struct kr_proto_model *model, const char *name);

#endif
