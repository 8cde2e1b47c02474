#ifndef KR_PASSES_SIMPLIFY_TIES_H
#define KR_PASSES_SIMPLIFY_TIES_H

#include "passes/pass.h"

/* Has the lookups and layers whose matrices are multiples of one another read just one. */
void kr_tie_weights(kr_compilation *c);

#endif
