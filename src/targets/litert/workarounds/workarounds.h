/* What avoids the faults of LiteRT's kernels and of its memory planner. */
#ifndef KR_TARGETS_LITERT_WORKAROUNDS_WORKAROUNDS_H
#define KR_TARGETS_LITERT_WORKAROUNDS_WORKAROUNDS_H

#include "passes/rewrite.h"
#include "targets/litert/translate/translate.h"

extern const kr_pass kr_pass_litert_kernels, kr_pass_large_angles;

/* For the pass keep-special-values. A device takes one of the first two. */
extern const kr_rule kr_leaking_rules[], kr_selecting_rules[], kr_litert_special_rules[];

/* For a finished subgraph. */
void kr_tfl_protect_aliases(kr_emitter *e);

/* For the entry, once it has its outputs. */
void kr_tfl_protect_outputs(kr_emitter *e);

/* Gives a notice if CompiledModel cannot make a buffer for some output. */
void kr_tfl_tell_of_data_sizes(kr_module *module);

#endif
