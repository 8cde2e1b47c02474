/* Normalizations. Statistics are never taken in less than float32. */
#ifndef KR_FORMULAS_NORMS_H
#define KR_FORMULAS_NORMS_H

#include "formulas/operands.h"

typedef struct kr_norm {
    kr_value *scale, *shift; /* only batch norm needs a shift */
    double epsilon;
} kr_norm;

/* Channels are axis 1, and each parameter has a value for each; or for each group, if
 * `scales_groups`. */
kr_value *kr_batch_norm(kr_builder *b, kr_value *input, kr_norm norm, kr_value *means,
                        kr_value *variances);
kr_value *kr_instance_norm(kr_builder *b, kr_value *x, kr_norm norm);
kr_value *kr_group_norm(kr_builder *b, kr_value *x, kr_norm norm, int64_t groups,
                        bool scales_groups);

/* The parameters broadcast to x. */
kr_value *kr_layer_norm(kr_builder *b, kr_value *x, kr_norm norm, kr_axes axes);
kr_value *kr_rms_norm(kr_builder *b, kr_value *x, kr_norm norm, kr_axes axes);

/* 1 / sqrt(mean(x * x) + epsilon) */
kr_value *kr_inverse_rms(kr_builder *b, kr_value *x, kr_axes axes, double epsilon);

/* Divides by the 1-norm or the 2-norm. Where that is 0, so is the result. */
kr_value *kr_lp_normalize(kr_builder *b, kr_value *input, kr_axes axes, int p);

/* The axes along which the scale of a layer norm or an instance norm lies; none if a norm of x over
 * those axes is not of that kind. */
kr_axes kr_scaled_axes(const kr_value *x, kr_axes normalized, kr_composite_kind kind);

#endif
