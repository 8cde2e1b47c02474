/* The StableHLO target, and its parts. */
#ifndef KR_TARGETS_STABLEHLO_STABLEHLO_H
#define KR_TARGETS_STABLEHLO_STABLEHLO_H

#include "passes/legalize/lowering.h"
#include "targets/common/graph.h"

extern const kr_target kr_target_stablehlo;
extern const kr_lowering kr_hlo_lowerings[];
extern const struct kr_pass kr_pass_stablehlo_workarounds;
extern const kr_rule kr_iree_window_rules[];

/* In the model, a constant's index is that of its stored copy. An attribute of text is MLIR. */
kr_out_model *kr_hlo_translate(const kr_target *target, kr_module *module, const char *path);
int64_t kr_hlo_serialize(kr_out_model *model, const char *path);

#endif
