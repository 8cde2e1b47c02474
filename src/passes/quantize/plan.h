/* How each node of a float graph is to be quantized. A plan keeps the graph's own operands, even
 * once it is applied. */
#ifndef KR_PASSES_QUANTIZE_PLAN_H
#define KR_PASSES_QUANTIZE_PLAN_H

#include "passes/rewrite.h"

typedef struct kr_reading {
    kr_value *value;          /* the operand in the float graph */
    const kr_constant *coded; /* what replaces it, if it is a constant; or NULL */
    kr_encoding encoding;     /* in which the node reads it, if any; see kr_integer_support */
} kr_reading;

typedef struct kr_step {
    kr_node *node;
    kr_arithmetic arithmetic;
    kr_reading *operands;
    kr_encoding result;    /* in which all users find it, if any */
    const char *why_float; /* completes "it stays float, since ..."; NULL if it needs no mention */
} kr_step;

typedef struct kr_plan {
    kr_compilation *c;
    kr_builder builder;
    kr_nodes order;    /* all nodes of all graphs, operands first */
    kr_step *steps;    /* in that order */
    kr_step **by_node; /* by node id */
} kr_plan;

#define KR_FOR_STEPS(step, plan)                                                                   \
    for (kr_step * (step) = (plan)->steps; (step) < (plan)->steps + (plan)->order.count; (step)++)

#define KR_FOR_NODES(node, nodes)                                                                  \
    for (kr_node **at_ = (nodes).items, *(node) = (nodes).count ? *at_ : NULL; node;               \
         (node) = ++at_ < (nodes).items + (nodes).count ? *at_ : NULL)

#define KR_FOR_OUTPUTS(y, node)                                                                    \
    for (kr_value * (y) = (node)->outputs; (y) < (node)->outputs + (node)->output_count; (y)++)

/* One that changes nothing: for these nodes, or for all that a sweep leaves. */
kr_plan kr_plan_for(kr_compilation *c, kr_arena *arena, kr_nodes order);
kr_plan kr_plan_new(kr_compilation *c);
void kr_reset_step(kr_step *step);

static inline kr_step *kr_producer_step(const kr_plan *plan, const kr_value *value)
{
    return plan->by_node[value->node->id];
}

/* Whether the operand holds reals that only running gives. */
static inline bool kr_is_activation(const kr_value *value)
{
    return value->dtype == KR_F32 && !kr_constant_of(value);
}

/* The bounds that a clamp or an activation puts on the node's result; or NULL. */
static inline const kr_bounds *kr_clamp_of(const kr_node *node)
{
    return node->op == KR_OP_CLAMP ? &node->attrs.bounds : node->activation;
}

/* Whether the node does any work on floats. */
bool kr_touches_floats(const kr_node *node);

const kr_integer_support *kr_integer_support_for(const kr_plan *plan, const kr_node *node);

/* The encoding that the target demands of this op's result, if any. */
kr_encoding kr_fixed_encoding(const kr_integer_support *support, kr_dtype dtype);

/* Why the target cannot run the step as KR_INTEGER with the encodings that it has, or NULL. */
const char *kr_integer_objection(kr_plan *plan, const kr_step *step);

/* Makes the graph as planned, wherever a step's encodings differ from those of its operands by
 * dequantizing and quantizing again. */
void kr_apply_plan(kr_plan *plan);

/* The reason of a node that could be integer, if its neighbours were. */
extern const char kr_among_floats[];

/* Lists the source nodes that stay float, by operator and reason (listing.c). */
void kr_report_float_steps(const kr_plan *plan);

/* Records a problem for each of them instead. */
void kr_require_integers(kr_plan *plan);

#endif
