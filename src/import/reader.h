/* What the reader of a format provides.
 *
 * A reader names the model's tensors, and builds core ops for those that it is asked for from the
 * values of those that it is given. Which they are, and what the inputs' sizes and values are, is
 * decided for all formats in surgery/. */
#ifndef KR_IMPORT_READER_H
#define KR_IMPORT_READER_H

#include "import/import.h"
#include "ir/builder.h"

/* A tensor's name, and as much of its type as is known. */
typedef struct kr_tensor_spec {
    const char *name;
    kr_dtype dtype;
    bool has_dtype;
    int rank; /* -1 if it is unknown */
    kr_range sizes[KR_MAX_RANK];
    const char *symbols[KR_MAX_RANK]; /* NULL for a static size; those of one name are equal */
    const char *refusal, *advice;     /* why kerf cannot have it as an input; or NULL */
    const kr_constant *frozen;        /* by --freeze: a scalar, or of the tensor's shape */
} kr_tensor_spec;

typedef KR_LIST(kr_tensor_spec) kr_tensor_specs;

#define KR_ANY_SIZE ((kr_range){0, KR_MAX_SIZE})

/* The name of a dynamic size that has none of its own. */
static inline const char *kr_axis_symbol(kr_arena *arena, const char *tensor, int axis)
{
    return kr_format(arena, "%s:%d", tensor, axis);
}

typedef struct kr_named_value {
    const char *name;
    kr_value *value;
} kr_named_value;

typedef KR_LIST(kr_named_value) kr_named_values;

/* An open source. It is the first member of its reader's own state. */
typedef struct kr_model {
    const struct kr_reader *reader;
    const char *format; /* as users know it; NULL for ONNX and the tensor API */
    kr_tensor_specs inputs;
    kr_names outputs;
    KR_LIST(kr_property) metadata;
    KR_LIST(const kr_mapping *) files;     /* that have been read so far; its own comes first */
    struct kr_source_interface *interface; /* or NULL */
    kr_states states;
    bool is_traced; /* so a static size must stay: the program may have computed with it */
} kr_model;

typedef struct kr_reader {
    /* The tensor that a name given to the option means, as the source declares it. */
    kr_tensor_spec (*find)(kr_model *model, const char *option, const char *name);

    /* Turns to the nodes that the outputs depend on when the cuts are given, in place of those that
     * were selected before. The others need not be valid or supported. The rest is about these. */
    void (*select)(kr_model *model, kr_names cuts, kr_names outputs);

    /* Whether an output depends on a cut or an input. */
    bool (*needs)(const kr_model *model, const char *input);

    /* Returns the outputs, given the cuts and the inputs that are needed. A node may add to them.
     * For `problems`, see kr_import; without them the model is a part of another graph, and its
     * first problem is a failure. */
    kr_named_values (*build)(const kr_model *model, kr_builder *b, const kr_import_options *options,
                             kr_named_values inputs, kr_problems *problems);

    /* Fills in the opset, the producer and the counts; for a cut model, of what is left of it. May
     * be NULL. */
    void (*describe)(const kr_model *model, bool is_cut, kr_import *import);
} kr_reader;

/* How many values inlining and unrolling may add to those of a file, and how deep they may go. */
enum { KR_MAX_GROWTH = 1 << 19, KR_MAX_SCOPE_DEPTH = 100 };

/* ---- import.c ---- */

kr_model *kr_open_model(kr_context *ctx, kr_source source, const kr_import_options *options);
kr_import kr_import_model(kr_context *ctx, kr_model *model, const kr_import_options *options);

/* The reader's `build`, after which the module also has the model's files and metadata. */
kr_named_values kr_build_model(const kr_model *model, kr_builder *b,
                               const kr_import_options *options, kr_named_values inputs,
                               kr_problems *problems);

const kr_tensor_spec *kr_spec_named(kr_tensor_specs specs, const char *name);

/* For `describe`. `places` starts empty, and maps each op to its index among the counts. */
void kr_count_op(kr_import *import, kr_table *places, const char *op);

/* What a stored tensor is to the count of parameters. */
typedef struct kr_tensor_role {
    enum { KR_ANY_TENSOR, KR_WEIGHT_CODES, KR_SCALES_OR_ZEROS } kind;
    int stored_bits;           /* of an element, if the file has fewer than its dtype does */
    int field_bits;            /* of a weight, if several lie in each element */
    const kr_constant *scales; /* if they are stored with it, and not as an operand; or NULL */
} kr_tensor_role;

/* Floats, bytes and codes are parameters. Scales and zero points add only to their size. */
void kr_count_parameters(kr_import *import, const kr_constant *c, kr_tensor_role role);

/* For a `find` that finds nothing among the names. */
_Noreturn void kr_refuse_tensor_name(kr_context *ctx, const char *option, const char *name,
                                     kr_names tensors);

/* Storing NULL here later takes back all the notices given in between. */
static inline kr_notice **kr_end_of_notices(kr_context *ctx)
{
    kr_notice **end = &ctx->notices;
    while (*end)
        end = &(*end)->next;
    return end;
}

/* ---- partial.c ---- */

/* A new parameter in place of a tensor that could not be built; or NULL if too little is known. */
kr_value *kr_stand_in(kr_builder *b, const kr_tensor_spec *type);

/* Makes outputs of those of the tensors that were computed and that nothing built has used. */
void kr_add_frontier(kr_builder *b, kr_named_values *outputs, kr_named_values tensors);

/* ---- values.c ---- */

/* A value that a user has written, in a dtype. Floats may be rounded, but may not overflow, and no
 * other number may change. If one would, returns NULL and sets *misfit, if that is given. */
const kr_constant *kr_fit_to_dtype(kr_arena *arena, const kr_constant *value, kr_dtype dtype,
                                   double *misfit);

/* As in "[2,?]": a negative size is unknown. */
const char *kr_open_shape_text(kr_arena *arena, kr_shape shape);

/* ---- mistaken_file.c ---- */

/* Fails, saying what the file is, if it is of a kind that is often mistaken for a model. */
void kr_refuse_mistaken_file(kr_context *ctx, const kr_mapping *file, const char *path);
void kr_refuse_lfs_pointer(kr_context *ctx, const kr_mapping *file, const char *path);

#endif
