/* Bounds on the elements of float tensors. */
#ifndef KR_PASSES_LEGALIZE_REAL_RANGES_H
#define KR_PASSES_LEGALIZE_REAL_RANGES_H

#include "ir/build.h"

/* What is proved, but for rounding, of every element that is not NaN; at worst, nothing finite. */
kr_bounds kr_real_bounds(kr_builder *b, const kr_value *value);

#endif
