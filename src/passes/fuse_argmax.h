/* Approximating a Resize and its arg_max on a smaller map. */
#ifndef KR_PASSES_FUSE_ARGMAX_H
#define KR_PASSES_FUSE_ARGMAX_H

#include "passes/pass.h"

/* Returns how many it fused. If none, the text says why. */
int kr_fuse_argmax(kr_compilation *c, double ratio);
extern const char kr_no_argmax_to_fuse[];

#endif
