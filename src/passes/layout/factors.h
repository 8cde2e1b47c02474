/* The axis rule of reshape. */
#ifndef KR_PASSES_LAYOUT_FACTORS_H
#define KR_PASSES_LAYOUT_FACTORS_H

#include "ir/shape.h"

/* A reshape regroups factors: each run of axes on one side has the size of a run on the other.
 * If `layout`, an order for the axes of `from`, keeps every run whole, this finds the order for
 * the axes of `to` in which the elements lie the same way. */
bool kr_layout_through_reshape(kr_dims *dims, kr_shape from, kr_shape to, kr_perm layout,
                               kr_perm *result);

#endif
