/* Graphs for a device that computes in float16, whatever the file's types say.
 *
 * float16 ends at 65504, and below 2^-14 it has only subnormals, which a GPU may take for 0. These
 * passes choose forms whose steps stay in that range whenever their result does. The graph remains
 * float32, and a CPU still gets the same results from it. Means, sums and softmaxes are taken to
 * accumulate in float32, as GPU kernels do. */
#ifndef KR_PASSES_HALF_HALF_H
#define KR_PASSES_HALF_HALF_H

#include <math.h>

#include "passes/rewrite.h"

#define KR_HALF_MAX 65504.0
#define KR_HALF_MIN 0x1p-14 /* the least that is normal */

/* A factor from here on is a mask. A lesser one may be meant as a number. */
#define KR_LEAST_MASK_FACTOR 0x1p28

/* What every refusal for float16's sake ends with. */
#define KR_HALF_REMEDY "forbid precision loss in the app, and say so with --assume-float32"

extern const kr_rule kr_mask_rules[], kr_half_sum_rules[], kr_half_layer_rules[],
    kr_half_constant_rules[];

/* Those of the simplify pass, for formulas that overflow as exporters spell them. */
extern const kr_rule kr_half_formula_rules[];

static inline bool kr_computes_in_half(const kr_compilation *c)
{
    return c->module->rounding.computes_in_half;
}

/* ---- Sums (sums.c) ---- */

/* If the node adds up powers of some tensor, as a norm does: that tensor. Else NULL. */
kr_value *kr_summed_base(kr_builder *b, const kr_node *node);

/* x rsqrt(mean(x^2) + epsilon), for any x that float16 holds. */
kr_value *kr_divide_by_rms(kr_builder *b, kr_value *x, kr_axes axes, double epsilon);

/* ---- Constants (constants.c) ---- */

/* The greatest magnitude among the finite elements of a float32 constant; 0 for any other value. */
double kr_constant_peak(kr_context *ctx, const kr_value *value);

/* If the node divides by, or takes a root or logarithm of, something that only an epsilon below
 * float16's range keeps from 0: that epsilon. Else 0. */
double kr_lost_epsilon(kr_builder *b, const kr_node *node);

/* Whether an infinity in its place would leave the reader's result as it is. */
bool kr_is_mere_bound(const kr_use *use);

/* ---- What the samples show (peaks.c) ---- */

/* By value id, the extremes of each float32 tensor's finite elements and 0. */
const kr_bounds *kr_sampled_extremes(kr_arena *arena, const kr_compilation *c);

/* The greatest magnitude that the use needs a number for: a sigmoid, say, takes infinities too. */
double kr_peak_for(const kr_bounds *extremes, const kr_use *use);

/* The greatest of those, over the value's uses. */
double kr_needed_peak(const kr_bounds *extremes, const kr_value *value);

/* Other inputs reach further than the samples, and partial sums further than their totals. */
#define KR_SAFE_PEAK 0x1p15

/* Scales down the tensors that overflow on the samples, or records why it cannot (rescale.c). */
void kr_rescale_overflows(kr_compilation *c);

#endif
