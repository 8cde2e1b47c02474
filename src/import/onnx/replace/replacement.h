/* onnx2tf's parameter replacements, as a file states them: nothing here depends on a model. */
#ifndef KR_IMPORT_ONNX_REPLACE_REPLACEMENT_H
#define KR_IMPORT_ONNX_REPLACE_REPLACEMENT_H

#include "import/onnx.h"

/* A number, a string, or nested lists of them. Each way to read all the elements is NULL if some
 * element has no such reading. */
typedef struct kr_literal {
    kr_shape shape;
    int count;
    double *reals;
    int64_t *ints;
    const char **strings;
} kr_literal;

/* TensorFlow's: bit i of a mask is about element i of the lists. */
typedef struct kr_slice_edit {
    int count;
    const int64_t *begin, *end, *strides; /* no strides means ones */
    uint32_t begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask;
} kr_slice_edit;

/* In the order in which they apply to a node. */
typedef enum kr_replacement_kind {
    KR_REPLACE_ATTRIBUTE,
    KR_REPLACE_INPUT,
    KR_TRANSPOSE_INPUT,
    KR_REPLACE_SLICE,
    KR_REPLACE_UNSQUEEZE,
    KR_REPLACE_CONV_TRANSPOSE,
    KR_TRANSPOSE_OUTPUT,
    KR_REPLACEMENT_KINDS
} kr_replacement_kind;

/* One change. An entry of the file that has both values and a transpose gives two. */
typedef struct kr_replacement {
    kr_replacement_kind kind;
    const char *node, *parameter; /* as spelled in the file; a whole op has the parameter "" */
    kr_literal values;            /* or the permutation, or the new shape */
    kr_slice_edit slice;

    /* It was written for onnx2tf's own layouts. So it is skipped, with a notice, if its meaning
     * depends on the layout or it matches nothing. */
    bool is_foreign;

    const char *place; /* for messages: "FILE, entry N" */
    const kr_mapping *file;
} kr_replacement;

/* A name as onnx2tf rewrites it for TensorFlow, with `width` underscores for each colon. */
const char *kr_tensorflow_name(kr_arena *arena, const char *name, int width);

/* Fails with the place of the entry, the cause, and the advice, which may be empty. */
_Noreturn void kr_reject_replacement(kr_context *ctx, const kr_replacement *r, const char *cause,
                                     const char *advice);

/* Fails, saying that `owner` has no `what` of this name, and which of its names is nearest. */
_Noreturn void kr_reject_name(kr_context *ctx, const kr_replacement *r, const char *owner,
                              const char *what, const char *name, kr_names names);

/* The value of one of the entry's keys. */
struct json_t;
kr_literal kr_read_literal(kr_context *ctx, const kr_replacement *r, const char *key,
                           const struct json_t *json);

#endif
