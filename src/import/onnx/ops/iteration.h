/* What Loop and Scan have in common: trips that carry state, and stack what each trip yields. */
#ifndef KR_IMPORT_ONNX_OPS_ITERATION_H
#define KR_IMPORT_ONNX_OPS_ITERATION_H

#include "import/onnx/structure.h"

typedef struct kr_trip {
    kr_value *again; /* a bool scalar */
    kr_item *state;
    kr_item *yields;
} kr_trip;

typedef struct kr_iteration {
    kr_onnx_node *node; /* its outputs are the final state, and then the stacked yields */
    kr_dim most_trips;  /* not negative; KR_MAX_SIZE for no limit */
    kr_value *enters;   /* a bool scalar */
    kr_items state;
    int yield_count;

    /* The last yields are no outputs of the node. Each trip gives any number of rows for each, and
     * those are joined; but if `is_one_row`, it gives one row, without that axis. */
    int collection_count;
    const bool *is_one_row;

    /* Builds one trip, whose index is an int32 scalar. It may be called any number of times. */
    kr_trip (*trip)(kr_builder *b, const void *argument, kr_value *index, kr_items state);
    const void *argument;
} kr_iteration;

/* Unrolls the iteration, or makes it a while. Yields are stacked along a new first axis; those
 * that nothing reads are left unset. */
kr_items kr_iterate(kr_builder *b, const kr_iteration *iteration);

bool kr_unrolls_within(kr_builder *b, const kr_iteration *iteration, int trip_limit);

/* Makes it a while. Only this takes collections. */
kr_items kr_iterate_at_run_time(kr_builder *b, const kr_iteration *iteration);

/* ---- collecting_loop.c ---- */

/* Imports a Loop that cannot be unrolled, if each sequence that it carries is only appended to, and
 * then concatenated. Returns whether it is such a loop. */
bool kr_import_collecting_loop(kr_builder *b, const kr_iteration *loop, const kr_proto_graph *body);

/* ---- Between iteration.c and rolled_loop.c ---- */

static inline bool kr_wants_yield(const kr_iteration *iteration, int index)
{
    return index >= iteration->yield_count - iteration->collection_count ||
           kr_onnx_wants_output(iteration->node, iteration->state.count + index);
}

/* A stack of no tensors like this one from the regions of `owner`; local sizes become 0. */
kr_value *kr_empty_stack(kr_builder *b, const kr_node *owner, const kr_value *element);

#endif
