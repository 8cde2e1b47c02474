/* onnx2tf's command line, and what it asks for in kerf's terms. */
#ifndef KR_COMPAT_ONNX2TF_REQUEST_H
#define KR_COMPAT_ONNX2TF_REQUEST_H

#include "api/options/device.h"
#include "api/options/option.h"
#include "import/onnx/proto.h"

typedef struct kr_flag kr_flag;

/* One use of a flag. */
typedef struct kr_given_flag {
    const kr_flag *flag;
    kr_names words;
} kr_given_flag;

typedef KR_LIST(kr_given_flag) kr_givens;

/* See kr_onnx2tf_comparison. */
typedef struct kr_onnx2tf_check {
    const char *const *arguments;
    bool must_run, must_match;
} kr_onnx2tf_check;

typedef struct kr_request {
    kr_job *job;
    kr_context *ctx; /* the job's, for the command */
    const char *const *arguments;
    kr_givens given;

    const char *model, *stem;
    const char *folder; /* ends with a slash */
    kr_options options; /* that all the files share */
    kr_sample_options samples;
    kr_table data;                      /* by input, the file that -cind names */
    bool uses_old_backend;              /* tf_converter, not flatbuffer_direct */
    kr_names kept_inputs, kept_outputs; /* in the source's axis order */
    double arg_max_ratio;               /* or 0 */
    bool spells_out_arg_max, has_float_labels;

    const kr_proto_graph *source; /* as the file has it, for its names */
    const kr_proto_graph *graph;  /* with cuts and replacements made, and linked */
    kr_module *probe;             /* what that is imported as */
    kr_onnx2tf_check check;
} kr_request;

typedef enum kr_arity {
    KR_SWITCH,
    KR_WORD,
    KR_WHOLE_NUMBER,
    KR_REAL_NUMBER,
    KR_SOME_WORDS,
    KR_ANY_WORDS, /* or none */
    KR_REPEATED,  /* some words each time, and every time counts */
} kr_arity;

typedef void kr_action(kr_request *r, const kr_given_flag *given);

struct kr_flag {
    const char *short_name, *name;
    kr_arity arity;
    kr_action *apply;    /* NULL if the flag is looked up where it matters, or does nothing */
    const char *detail;  /* for the action */
    const char *choices; /* between blanks; or NULL */
    bool is_exclusive;   /* of the others that are */
};

/* ---- flags.c ---- */

extern const kr_flag kr_onnx2tf_flags[]; /* ends with one that has no name */

/* Sets one of kerf's own options, for all the files. */
void kr_set_for_all(kr_request *r, const char *option, const char *value);

/* ---- arguments.c ---- */

/* Reads the arguments as argparse would. */
kr_givens kr_read_flags(kr_context *ctx, const char *const *arguments);

/* These take a flag's short name. The first returns NULL if it was not given. */
const kr_given_flag *kr_find_given(const kr_request *r, const char *flag);
const char *kr_given_word(const kr_request *r, const char *flag, const char *otherwise);
bool kr_given_is(const kr_request *r, const char *flag, const char *word);

_Noreturn void kr_reject_given(kr_context *ctx, const kr_given_flag *given, const char *cause);

/* A word of the form NAME:VALUE, as kerf's NAME=VALUE. */
const char *kr_as_assignment(const kr_request *r, const kr_given_flag *given, const char *word);

/* ---- source.c ---- */

/* Whether the node, which may be NULL, is one of these operators, given between blanks. */
bool kr_is_one_of(const kr_proto_node *node, const char *operators);

/* The model's own name for a tensor that may be spelt as onnx2tf respells it. */
const char *kr_source_spelling(const kr_request *r, const char *name);

/* ---- layouts.c ---- */

/* Names the inputs and outputs that are to be channels-last, in the options and the samples. */
void kr_choose_layouts(kr_request *r);

/* ---- pass.c ---- */

const kr_pass *kr_onnx2tf_pass(const kr_request *r);

/* ---- inputs.c ---- */

/* Looks at the model, and settles the flags that depend on its inputs. */
void kr_fit_to_inputs(kr_request *r);

/* The main graph. Fails if the model is of another format. */
const kr_proto_graph *kr_require_onnx_graph(const kr_request *r, const kr_model *model);

/* ---- files.c ---- */

/* `kind` is what follows the stem, such as "float16.tflite". */
const char *kr_variant_path(const kr_request *r, const char *kind);
bool kr_writes_variant(const kr_request *r, const char *kind);

/* Writes all the files or none. */
void kr_write_variants(kr_request *r);

/* ---- check.c ---- */

/* Its arguments are in the request's arena. */
kr_onnx2tf_check kr_plan_check(const kr_request *r);

#endif
