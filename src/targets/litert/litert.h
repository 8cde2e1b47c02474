#ifndef KR_TARGETS_LITERT_LITERT_H
#define KR_TARGETS_LITERT_LITERT_H

#include "passes/legalize/lowering.h"

extern const kr_target kr_target_litert;
extern const kr_lowering kr_litert_lowerings[];

/* The objection to a convolution that is right in all else. */
extern const char kr_litert_filter_order[];

#endif
