/* What the quantize pass and its two planners share. */
#ifndef KR_PASSES_QUANTIZE_SCHEMES_H
#define KR_PASSES_QUANTIZE_SCHEMES_H

#include "passes/quantize/plan.h"

/* Any scheme but fp16 (study.c). */
void kr_quantize_with_samples(kr_compilation *c);

/* A scheme that changes only weights, each to its nearest code (weights_only.c). */
void kr_quantize_weights(kr_compilation *c);
void kr_plan_weights(kr_plan *plan);

/* Whether codes save enough to be stored for a float kernel. */
bool kr_is_worth_decoding(const kr_node *node, const kr_constant *weights);

/* Whether the layer can run as KR_HYBRID on these weights, which may be NULL (hybrid.c). */
bool kr_takes_hybrid(const kr_compilation *c, const kr_node *layer, const kr_constant *weights);

/* A hybrid convolution rounds a whole image over one range. If it is pointwise, a dense layer does
 * the same work and rounds each position over its own. The plan must have been applied. */
bool kr_rounds_as_dense(const kr_target *target, const kr_node *layer);
void kr_round_positions_apart(kr_plan *plan);

/* By origin: whether --keep-float names it. Fails on a name that no node has. */
const bool *kr_kept_origins(const kr_compilation *c);
extern const char kr_kept_float[];

/* The table of a gather in 8 bits, with a scale for each entry; or NULL if it is none to code. */
const kr_constant *kr_code_table(kr_plan *plan, const kr_step *gather);

void kr_make_bytes_unsigned(kr_compilation *c);

/* So many that leaving them in float shows in the size of the file. */
enum { KR_MANY_WEIGHTS = 1 << 16 };

/* Makes a gather from a coded table decode only what it finds (lookups.c). It takes the
 * compilation.
 */
kr_rewriter kr_look_up_codes;

#endif
