/* Rules that make the graph cheaper on any target. Each rule's comment gives its identity. */
#ifndef KR_PASSES_SIMPLIFY_RULES_H
#define KR_PASSES_SIMPLIFY_RULES_H

#include "passes/rewrite.h"

/* The tables of the simplify pass, in the order in which they are tried. */
/* clang-format off */
#define KR_SIMPLIFY_TABLES(X) \
    X(algebra) X(width) X(activation) X(norm) X(attention) X(input) X(linear) X(scale) X(split) \
    X(phase) X(tap) X(shuffle) X(lookup) X(slice) X(quantization)
/* clang-format on */

#define KR_DECLARE_RULES(name) extern const kr_rule kr_##name##_rules[];
KR_SIMPLIFY_TABLES(KR_DECLARE_RULES)

/* For a graph that will be calibrated: few targets can divide codes. */
KR_DECLARE_RULES(calibration)

/* For weights that will not be rounded: these make new ones, with other ranges. */
KR_DECLARE_RULES(mixer)
KR_DECLARE_RULES(branch)

/* For when the layout is settled: these would hide transposes from the solver. */
KR_DECLARE_RULES(movement)

/* Has the lookups and layers whose matrices are multiples of one another read just one. */
void kr_tie_weights(kr_compilation *c);

#endif
