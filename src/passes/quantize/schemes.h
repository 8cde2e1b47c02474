/* What the quantize pass and its two planners share. */
#ifndef KR_PASSES_QUANTIZE_SCHEMES_H
#define KR_PASSES_QUANTIZE_SCHEMES_H

#include "passes/quantize/plan.h"

void kr_quantize_weights(kr_compilation *c);
void kr_quantize_calibrated(kr_compilation *c);

/* By origin: whether --keep-float names it. Fails on a name that no node has. */
const bool *kr_kept_origins(const kr_compilation *c);
extern const char kr_kept_float[];

/* The table of a gather in 8 bits, with a scale for each entry; or NULL if it is none to code. */
const kr_constant *kr_code_table(kr_plan *plan, const kr_step *gather);

void kr_make_bytes_unsigned(kr_compilation *c);

#endif
