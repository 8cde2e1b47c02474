/* A value of every run at once, and each op's rule for such values. */
#ifndef KR_PASSES_BATCH_BATCHED_H
#define KR_PASSES_BATCH_BATCHED_H

#include "ir/build.h"
#include "passes/batch/vectorize.h"

/* The runs' values, joined along one of their own axes; scalars make a vector. So ranks stay as
 * they are, and the graph looks like one that was exported with the larger batch. */
typedef struct kr_batched {
    kr_value *value;
    kr_shape sample; /* the shape in one run */
    int axis;        /* or KR_SHARED, if `value` is that of every run */
} kr_batched;

typedef struct kr_batch {
    kr_builder *b;
    kr_dim count; /* of runs */
} kr_batch;

static inline bool kr_is_shared(kr_batched x)
{
    return x.axis < 0;
}

/* ---- forms.c ---- */

/* The runs' values along a new first axis, and back. */
kr_value *kr_batch_apart(kr_batch batch, kr_batched x);
kr_batched kr_batch_joined(kr_batch batch, kr_value *apart);

/* The runs' values joined along this axis. */
kr_value *kr_batch_along(kr_batch batch, kr_batched x, int axis);

/* The first of `axes` along which samples of the given shape can be joined so that the elements
 * lie as they do in x; or KR_SHARED. */
int kr_matching_axis(kr_batch batch, kr_batched x, kr_shape sample, kr_axes axes);

/* ---- rules.c and indexing.c ---- */

/* Does the work of a node without regions for every run. `x` has an entry for each operand, and
 * `results` for each output. */
void kr_batch_node(kr_batch batch, const kr_node *node, const kr_batched *x, kr_batched *results);

kr_batched kr_batch_gather(kr_batch batch, const kr_node *node, const kr_batched *x);
kr_batched kr_batch_gather_nd(kr_batch batch, const kr_batched *x);
kr_batched kr_batch_scatter_nd(kr_batch batch, const kr_node *node, const kr_batched *x);

/* The cause completes "it cannot run on a batch, since". */
_Noreturn void kr_refuse_batch(kr_batch batch, const char *cause);

#endif
