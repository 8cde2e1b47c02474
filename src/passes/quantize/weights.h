/* Choosing codes for constants. Weights are read row by row, and never held whole. */
#ifndef KR_PASSES_QUANTIZE_WEIGHTS_H
#define KR_PASSES_QUANTIZE_WEIGHTS_H

#include "passes/quantize/plan.h"

/* A layer's weights with a row for each output, and the inputs of its group last. */
const kr_constant *kr_weight_rows(kr_arena *arena, const kr_node *layer,
                                  const kr_constant *weights);

/* Visits the slices along axis 0 of a float32 constant, in order. */
typedef void kr_row_visitor(void *argument, int64_t index, const float *row, int64_t length);
void kr_visit_rows(kr_context *ctx, const kr_constant *c, kr_row_visitor *visit, void *argument);

/* The least and greatest of some numbers and 0. Both are NaN if a number is. */
kr_bounds kr_extremes(const float *numbers, int64_t count);
kr_bounds kr_finite_extremes(const float *numbers, int64_t count); /* of the finite ones and 0 */
kr_bounds kr_join_extremes(kr_bounds a, kr_bounds b);
kr_bounds kr_constant_extremes(kr_context *ctx, const kr_constant *c);

/* The reals rounded to codes of this dtype, given all of `coded` but its codes. */
const kr_constant *kr_recode(kr_arena *arena, const kr_constant *reals, kr_dtype dtype,
                             kr_coded coded);

/* Symmetric int8 within +-limit, with a scale for each slice along the axis, which it borrows. */
const kr_constant *kr_code_with_scales(kr_arena *arena, const kr_constant *weights, int axis,
                                       const float *scales, int limit);

/* The same, with the scales at which the greatest magnitude of each slice, or with `per_tensor` of
 * all, is the limit. NULL if some weight is not finite. */
const kr_constant *kr_code_as_bytes(kr_arena *arena, const kr_constant *weights, int axis,
                                    bool per_tensor, int limit);

/* A layer's weights in 8 bits, as the options and the target want them; or NULL as above. */
const kr_constant *kr_nearest_bytes(const kr_compilation *c, const kr_node *layer,
                                    const kr_constant *weights);

/* Multiplies each slice along the axis. Coded weights keep their codes. */
const kr_constant *kr_scale_along(kr_arena *arena, const kr_constant *c, int axis,
                                  const float *factors);

/* Either list may be NULL, for ones. */
const float *kr_ratios(kr_arena *arena, const float *numerators, const float *denominators,
                       int64_t count);

/* The nearest scale for a block that is exact both as float16, in which it is stored, and as
 * bfloat16, in which XNNPACK applies it. */
float kr_storable_scale(float scale);

/* Whether float16 serves for numbers whose greatest magnitude is this. */
bool kr_suits_halves(double magnitude);

/* A matrix in 4 bits, with the scale that rounds each block of a row best. NULL if the scales
 * would not fit float16. */
const kr_constant *kr_code_as_nibbles(kr_arena *arena, const kr_constant *weights, int64_t block);

/* NULL if float16 would lose some weight's magnitude, or most of the precision. */
const kr_constant *kr_code_as_halves(kr_arena *arena, const kr_constant *weights);

const kr_constant *kr_code_with(kr_arena *arena, const kr_constant *c, kr_encoding encoding);

/* The greatest code of a bias that leaves a layer's accumulators room for the products. */
static inline int64_t kr_bias_limit(kr_dtype activations)
{
    return (int64_t)1 << (kr_dtype_size(activations) > 1 ? 44 : 30);
}

/* Given the encoding of a layer's data and its coded weights, codes this bias to suit them, and
 * fills in the readings of both. Returns false if the bias does not fit the accumulators. */
bool kr_code_bias(kr_arena *arena, kr_step *layer, const double *bias);

#endif
