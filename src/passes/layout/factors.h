/* The axis rule of reshape. */
#ifndef KR_PASSES_LAYOUT_FACTORS_H
#define KR_PASSES_LAYOUT_FACTORS_H

#include "ir/shape.h"

/* A reshape regroups factors: each run of axes on one side has the size of a run on the other.
 * If `layout`, an order for the axes of `from`, keeps every run whole, this finds the order for
 * the axes of `to` in which the elements lie the same way. */
bool kr_layout_through_reshape(kr_dims *dims, kr_shape from, kr_shape to, kr_perm layout,
                               kr_perm *result);

/* The coarsest shape that both sides of a reshape can be split into. */
typedef struct kr_factors {
    kr_shape sizes;
    int owners[2][KR_MAX_RANK]; /* on each side, the axis that each factor is part of */
} kr_factors;

/* Returns false if there is none, as for [2,3] and [3,2]. */
bool kr_common_factors(kr_dims *dims, kr_shape first, kr_shape second, kr_factors *factors);

/* A permutation of one side's axes, as a permutation of the factors. */
kr_perm kr_permute_factors(const kr_factors *factors, int side, kr_perm perm);

#endif
