/* A program's callbacks, as ONNX operators and as passes. */
#ifndef KR_IMPORT_TRACE_OPERATION_H
#define KR_IMPORT_TRACE_OPERATION_H

#include "import/onnx/node.h"
#include "import/trace/lower.h"
#include "kerf/extend.h"
#include "passes/pass.h"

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
    kr_offer *offer;
    const char *type;
    const kr_origin *origin;
    int input_count;

    /* It is one or the other. */
    kr_onnx_node *onnx;
    const kr_node *core;
    bool is_producer; /* of the node that is offered */
};

static inline kr_operation kr_core_operation(const kr_node *node)
{
    return (kr_operation){NULL, kr_ops[node->op].name, node->origin, node->input_count,
                          .core = node};
}

/* ---- operation.c ---- */

/* Returns a value for each output that the callback has set, and NULL for the others. */
kr_values kr_make_offer(kr_builder *b, kr_callback callback, kr_operation operation,
                        int output_count);

/* ---- attributes.c ---- */

kr_argument kr_onnx_attribute_argument(kr_offer *offer, kr_onnx_node *node, const char *name);
kr_argument kr_core_attribute_argument(kr_offer *offer, const kr_node *node, const char *name);

/* A tensor that stands for the value while the callback runs. */
kr_tensor *kr_offered_tensor(kr_offer *offer, kr_value *value);

/* ---- extensions.c ---- */

const kr_onnx_op *kr_operator_from(kr_arena *arena, const char *name, kr_callback callback);
const kr_pass *kr_pass_from(kr_arena *arena, const char *name, const char *summary,
                            const kr_pass *before, kr_callback callback);

#endif
