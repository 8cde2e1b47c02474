/* Rules that make composites of core ops. A target adds to kr_pass_fuse_composites those whose
 * kinds it has. */
#ifndef KR_PASSES_FUSE_COMPOSITES_H
#define KR_PASSES_FUSE_COMPOSITES_H

#include "passes/pass.h"

extern const kr_rule kr_norm_fusions[], kr_hard_sigmoid_fusions[], kr_swish_fusions[],
    kr_shuffle_fusions[];

/* The axes along which the scale of a layer norm or an instance norm lies; none if a norm of x over
 * those axes is not of that kind. */
kr_axes kr_scaled_axes(const kr_value *x, kr_axes normalized, kr_composite_kind kind);

#endif
