/* What the lowerings of reductions share. */
#ifndef KR_PASSES_LEGALIZE_REDUCTIONS_H
#define KR_PASSES_LEGALIZE_REDUCTIONS_H

#include "passes/rule.h"

/* Whether a sum or mean may have so many terms that it should, and can, be taken in stages by a
 * target that adds them one after another. */
bool kr_is_long_sum(kr_builder *b, const kr_node *node);

extern const char kr_many_terms[]; /* the objection to it */

/* Takes one step toward short sums, or returns NULL. */
kr_value *kr_stage_sum(kr_builder *b, const kr_node *node);

extern const kr_rule kr_long_softmax_rules[];

/* For an arg_min or arg_max: which elements of its operand equal the extreme that it looks for. */
kr_value *kr_holds_extreme(kr_builder *b, const kr_node *node);

/* The same node's result, as an arg_max of those truths in the given dtype. */
kr_value *kr_first_holder(kr_builder *b, const kr_node *node, kr_dtype dtype);

#endif
