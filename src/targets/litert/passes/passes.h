/* The passes and rules that only LiteRT has. */
#ifndef KR_TARGETS_LITERT_PASSES_PASSES_H
#define KR_TARGETS_LITERT_PASSES_PASSES_H

#include "passes/rewrite.h"

extern const kr_pass kr_pass_keep_infinities, kr_pass_winograd;

/* For int8, once the channels are last and before padding is spelled out. */
extern const kr_rule kr_stem_rules[];

/* For when the layout is settled: these cut up what the other rules need to see whole. */
extern const kr_rule kr_sibling_rules[], kr_head_rules[];

#endif
