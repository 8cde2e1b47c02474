/* Rules that make composites of core ops. A target adds to kr_pass_fuse_composites those whose
 * kinds it has. */
#ifndef KR_PASSES_FUSE_COMPOSITES_H
#define KR_PASSES_FUSE_COMPOSITES_H

#include "passes/pass.h"

extern const kr_rule kr_norm_fusions[], kr_hard_sigmoid_fusions[], kr_swish_fusions[],
    kr_shuffle_fusions[], kr_rotary_fusions[];

#endif
