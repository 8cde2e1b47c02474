/* A program's callbacks, as operators of a source and as passes. */
#ifndef KR_IMPORT_TRACE_OPERATION_H
#define KR_IMPORT_TRACE_OPERATION_H

#include "import/trace/lower.h"
#include "kerf/extend.h"

typedef struct kr_callback {
    kr_operation_callback *call;
    void *argument;
} kr_callback;

/* One run of a callback. */
typedef struct kr_offer {
    kr_lowerer lowerer;
    kr_trace *trace;
    kr_argument *outputs; /* KR_ARGUMENT_NONE where the callback has set none */
    int output_count;
    bool failed; /* the context has the error, which must not unwind through the callback */
} kr_offer;

struct kr_operation {
    const char *type;
    const kr_origin *origin;
    int input_count;
    kr_value *(*input)(const kr_operation *operation, int index); /* NULL if it is omitted */
    kr_argument (*attribute)(const kr_operation *operation, const char *name);

    /* It is one or the other. */
    void *source; /* a reader's node */
    const kr_node *core;

    kr_offer *offer;
    bool is_producer; /* of the node that is offered */
};

/* ---- operation.c ---- */

/* Returns a value for each output that the callback has set, and NULL for the others. */
kr_values kr_make_offer(kr_builder *b, kr_callback callback, kr_operation operation,
                        int output_count);

/* A tensor that stands for the value while the callback runs. */
kr_tensor *kr_offered_tensor(kr_offer *offer, kr_value *value);

/* ---- core_operation.c ---- */

kr_operation kr_core_operation(const kr_node *node);
kr_argument kr_constant_argument(kr_offer *offer, const kr_constant *c);

/* ---- own_passes.c ---- */

const struct kr_pass *kr_pass_from(kr_arena *arena, const char *name, const char *summary,
                                   const struct kr_pass *before, kr_callback callback);

#endif
