/* For targets that add up floats one after another, so that rounding grows with the count. */
#ifndef KR_PASSES_LEGALIZE_REDUCTIONS_H
#define KR_PASSES_LEGALIZE_REDUCTIONS_H

#include "ir/builder.h"

/* Whether a sum or mean may have so many terms that it should, and can, be taken in stages. */
bool kr_is_long_sum(kr_builder *b, const kr_node *node);

#endif
