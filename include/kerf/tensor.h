/* Graphs written with tensors. An op only records itself: its result's dtype and rank are known at
 * once, and its elements are computed when they are asked for. docs/tensor-ops.md lists the ops.
 *
 *     kr_trace *t = kr_trace_new();
 *     kr_tensor *x = KR_APPLY(t, "input", "x", KR_ITEMS("batch", 10), "float32");
 *     kr_tensor *y = KR_APPLY(t, "softmax", KR_APPLY(t, "multiply", x, 0.5), -1);
 *     kr_function *f = kr_function_new(t, 1, &x, 1, &y, NULL);
 *     if (!f)
 *         fputs(kr_trace_error(t), stderr);
 *     kr_trace_free(t);
 *
 * A trace keeps its first error. Every later call on it does nothing and returns NULL, so a
 * formula needs one check, at its end. A tensor or function lasts as long as the trace that made it
 * or anything that is made from it, in any trace. Those that are connected in this way belong to
 * one thread at a time. */
#ifndef KERF_TENSOR_H
#define KERF_TENSOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kerf/kerf.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct kr_trace kr_trace;
typedef struct kr_tensor kr_tensor;
typedef struct kr_function kr_function;

/* NULL if there is no memory; the other functions take that for a trace that has failed. */
kr_trace *kr_trace_new(void);
void kr_trace_free(kr_trace *trace);
kr_status kr_trace_status(const kr_trace *trace);
const char *kr_trace_error(const kr_trace *trace); /* "" if there is none */

/* Lets calls on the trace, such as an evaluation, be cancelled. NULL turns it off. */
void kr_trace_set_cancel(kr_trace *trace, kr_cancel_callback *callback, void *argument);

/* ---- Ops ---- */

typedef enum kr_argument_kind {
    KR_ARGUMENT_NONE = 0, /* stands for the default */
    KR_ARGUMENT_TRUTH = 1,
    KR_ARGUMENT_INTEGER = 2,
    KR_ARGUMENT_REAL = 3,
    KR_ARGUMENT_WORD = 4,
    KR_ARGUMENT_TENSOR = 5,
    KR_ARGUMENT_FUNCTION = 6,
    KR_ARGUMENT_LIST = 7,
} kr_argument_kind;

typedef struct kr_argument {
    kr_argument_kind kind;
    int count; /* of a list's items */
    union {
        int64_t integer; /* or a truth */
        double real;
        const char *word;
        kr_tensor *tensor;
        kr_function *function;
        const struct kr_argument *items;
    } as;
} kr_argument;

/* Where the caller is, for messages. `text` is the source there; it may be NULL. */
typedef struct kr_location {
    const char *file;
    int line;
    const char *text;
} kr_location;

/* Records an op, and returns its first result. Arguments left off at the end take their defaults.
 * They and the location, which may be NULL, are copied. */
kr_tensor *kr_apply(kr_trace *trace, const char *op, int count, const kr_argument *arguments,
                    const kr_location *location);

/* The next result of the op that made this one, or NULL. */
kr_tensor *kr_tensor_next(kr_tensor *tensor);

/* ---- Tensors ---- */

/* A tensor of row-major elements. With no `release` they are copied. Otherwise they are borrowed,
 * and must not change, until release(owner) is called, which happens even if this fails. */
kr_tensor *kr_tensor_new(kr_trace *trace, const char *dtype, int rank, const int64_t *sizes,
                         const void *elements, void (*release)(void *owner), void *owner,
                         const kr_location *location);

const char *kr_tensor_dtype(const kr_tensor *tensor); /* such as "float32" */
int kr_tensor_rank(const kr_tensor *tensor);

/* -1 if only running tells. The op "size" gives any size as a tensor. */
int64_t kr_tensor_size(const kr_tensor *tensor, int axis);

/* Evaluates the tensor, which then keeps its row-major elements and knows all its sizes. */
const void *kr_tensor_elements(kr_trace *trace, kr_tensor *tensor);

/* ---- Functions, which the op "call" applies ---- */

/* The inputs are results of the op "input". Without names, outputs are output0, output1 and so on.
 */
kr_function *kr_function_new(kr_trace *trace, int input_count, kr_tensor *const *inputs,
                             int output_count, kr_tensor *const *outputs,
                             const char *const *output_names);

/* A model of any format that kerf reads. Its file must stay in place: evaluating or converting a
 * call fails if it has changed. Given `bytes`, which are copied, `path` only names it and places
 * its external data. */
kr_function *kr_function_load(kr_trace *trace, const char *path, const void *bytes, size_t size);

/* NULL past the last. */
const char *kr_function_input(const kr_function *function, int index);
const char *kr_function_output(const kr_function *function, int index);

/* A line for each recorded op, or for each op of the core graph that they become. The text lasts
 * until the next call on the trace. */
const char *kr_function_trace(kr_trace *trace, const kr_function *function);
const char *kr_function_graph(kr_trace *trace, const kr_function *function);

/* As kr_convert. */
kr_status kr_convert_function(kr_job *job, const kr_function *function, const char *output);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#else
#include "kerf/shorthand.h"
#endif

#endif
