/* Rules that make the graph cheaper on any target. Each rule's comment gives its identity. */
#ifndef KR_PASSES_SIMPLIFY_RULES_H
#define KR_PASSES_SIMPLIFY_RULES_H

#include "passes/rewrite.h"

extern const kr_rule kr_algebra_rules[], kr_activation_rules[], kr_norm_rules[],
    kr_attention_rules[], kr_linear_rules[], kr_scale_rules[], kr_split_rules[];

/* For when the layout is settled: these would hide transposes from the solver. */
extern const kr_rule kr_movement_rules[];

#endif
