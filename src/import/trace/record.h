/* The record of one op: its arguments, its place in the caller's source, and its results.
 *
 * Records outlive any job, so they are counted instead of living in an arena. Each is held by the
 * trace that made it and by the records that use it. */
#ifndef KR_IMPORT_TRACE_RECORD_H
#define KR_IMPORT_TRACE_RECORD_H

#include "import/reader.h"
#include "import/trace/op.h"
#include "kerf/tensor.h"

typedef struct kr_record kr_record;
typedef struct kr_call_plan kr_call_plan;
typedef KR_LIST(kr_record *) kr_records;

enum { KR_UNKNOWN_SIZE = -1 };

struct kr_tensor {
    kr_record *record;
    kr_dtype dtype;
    kr_shape shape;       /* never symbolic */
    const void *elements; /* NULL until they are known */
};

struct kr_record {
    const kr_tensor_op *op; /* NULL for a function, and for a result that needs no op (any more) */
    kr_argument arguments;  /* a list; of an op, with an item for each parameter */
    kr_location location;
    int result_count;
    kr_tensor *results;

    int holders;
    bool was_computed; /* on the way to something else, and not kept */
    struct kr_allocation *allocations;
    void (*release)(void *owner); /* of borrowed elements, or of a function's plans */
    void *owner;
    kr_record *older;  /* in the trace */
    kr_record *doomed; /* the next to be freed */
};

struct kr_function {
    kr_record *record;
    kr_argument inputs, outputs; /* lists of tensors, unless it is a loaded model */
    kr_argument input_names, output_names;
    kr_source model;
    uint64_t fingerprint; /* of the model's files, when it was loaded */
    kr_call_plan *plans;  /* the newest; see plan.h */
};

struct kr_trace {
    kr_record *newest;
    kr_cancellation cancellation; /* as each call starts with it */
    kr_status status;
    struct kr_kept_error *failure; /* from malloc; NULL if there was no memory for it */
    char *text;                    /* from malloc: what was last printed */
};

/* ---- record.c ---- */

kr_record *kr_record_new(kr_context *ctx, kr_trace *trace, const kr_location *location);

/* Uninitialized memory, zeroed memory, and copies, that last as long as the record. */
void *kr_record_reserve(kr_context *ctx, kr_record *record, size_t size);
void *kr_record_alloc(kr_context *ctx, kr_record *record, int64_t count, size_t item_size);
const char *kr_record_string(kr_context *ctx, kr_record *record, const char *string);

/* Copies the list, and holds what it refers to. */
void kr_record_arguments(kr_context *ctx, kr_record *record, kr_argument list);

/* Gives the record results of the values' types. */
void kr_record_types(kr_context *ctx, kr_record *record, kr_values values);
void kr_store_elements(kr_context *ctx, kr_tensor *tensor, const kr_constant *elements);

/* For records whose results are stored: lets go of what they were computed from. */
void kr_forget_arguments(kr_records records);
void kr_record_release(kr_record *record);

typedef KR_LIST(kr_tensor *) kr_tensors;

/* Appends the tensors in an argument, however deep its lists. */
void kr_collect_tensors(kr_arena *arena, kr_tensors *tensors, kr_argument argument);

/* The records that the roots depend on, each after those that it uses. A tensor that `is_given`
 * says yes to is not looked behind. */
kr_records kr_records_behind(kr_arena *arena, kr_argument roots,
                             bool (*is_given)(void *argument, const kr_tensor *tensor),
                             void *argument);

static inline bool kr_knows_its_sizes(const kr_tensor *tensor)
{
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        if (tensor->shape.dims[axis] == KR_UNKNOWN_SIZE)
            return false;
    return true;
}

static inline kr_argument kr_list_of(int count, const kr_argument *items)
{
    return (kr_argument){KR_ARGUMENT_LIST, count, {.items = items}};
}

static inline kr_argument kr_tensor_argument(kr_tensor *tensor)
{
    return (kr_argument){KR_ARGUMENT_TENSOR, .as.tensor = tensor};
}

static inline kr_argument kr_word_argument(const char *word)
{
    return (kr_argument){KR_ARGUMENT_WORD, .as.word = word};
}

/* ---- trace.c ---- */

/* Runs body(ctx, argument) in a context of its own, unless the trace has failed, and keeps its
 * error. Returns what the body does, or NULL. */
void *kr_trace_run(kr_trace *trace, void *(*body)(kr_context *ctx, void *argument), void *argument);

/* Fails with the trace's error, if it has one. */
void kr_pass_on_error(kr_context *ctx, const kr_trace *trace);

/* A copy that lasts until the next. */
const char *kr_trace_keep_text(kr_context *ctx, kr_trace *trace, const char *text);

/* ---- text.c ---- */

/* The name by which errors and written files know the record, such as "model.py:12". */
const char *kr_record_name(kr_arena *arena, const kr_record *record);

/* See kr_origin. */
const char *kr_record_traceback(kr_arena *arena, const kr_record *record);

/* For example 2.5, "linear", [1, 2] or a tensor's type. */
const char *kr_argument_text(kr_arena *arena, kr_argument argument);

/* "3", or "from 1 to 8". */
const char *kr_bounds_text(kr_arena *arena, kr_range sizes);

/* The records of a trace's listing, whose results are t0, t1 and so on. */
kr_records kr_listed_records(kr_arena *arena, const kr_function *function);

void kr_print_trace(kr_text *text, const kr_function *function);

#endif
