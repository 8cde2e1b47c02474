/* StableHLO, as MLIR text in the stablehlo and func dialects. */
#ifndef KR_TARGETS_STABLEHLO_STABLEHLO_H
#define KR_TARGETS_STABLEHLO_STABLEHLO_H

#include "passes/target.h"

extern const kr_target kr_target_stablehlo;

#endif
