/* Rules that run only on nodes to which the target objects. */
#ifndef KR_PASSES_LEGALIZE_LOWERING_H
#define KR_PASSES_LEGALIZE_LOWERING_H

#include "ir/build.h"
#include "passes/target.h"

/* Why the rule is being asked. */
typedef struct kr_demand {
    const kr_target *target;
    kr_objection objection;
} kr_demand;

/* Whether the node lacks only a dtype that can still be widened, which beats spelling it out. */
static inline bool kr_has_wider_kernel(const kr_node *node, kr_demand demand)
{
    return demand.objection.kind == KR_LACKS_DTYPE &&
           !(kr_lacks_int64(demand.target) && kr_node_dtype(node) == KR_I32);
}

#define KR_ANY_OP KR_OP_COUNT

/* A lowering returns an equal value, or NULL if it cannot help. It takes one step: what it builds
 * is lowered in turn. For a node with several results, it replaces the uses of the later ones
 * itself and returns the first. */
typedef struct kr_lowering {
    const char *reason; /* completes "it is needed to ..."; NULL ends a table */
    kr_op root;         /* or KR_ANY_OP */
    unsigned mends;     /* kr_objection_kinds */
    kr_value *(*apply)(kr_builder *b, const kr_node *node, kr_demand demand);
    const char *name;
} kr_lowering;

#define KR_LOWERING(reason, root, mends, apply) {reason, root, mends, apply, #apply}

/* The objection of a target that takes atan2 only as atan, with 1 for its second operand. */
extern const char kr_only_atan[];

/* The reason of every lowering that mends only a rank. */
extern const char kr_for_rank[];

/* For a pass after legalize that adds nodes to which the target may object. */
void kr_lower_again(struct kr_compilation *c);

#define KR_LOWERINGS(name) extern const kr_lowering kr_##name##_lowerings[];
#include "passes/legalize/tables.h"
#undef KR_LOWERINGS

extern const kr_lowering *const kr_shared_lowerings[]; /* all of those, and then NULL */

/* A matmul as one layer for each matrix on the right, or for each product if the two sides' batches
 * differ. NULL if they are dynamic, or too many. */
kr_value *kr_multiply_as_layers(kr_builder *b, const kr_node *node);

#endif
