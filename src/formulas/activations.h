/* Functions of one float tensor that the core lacks. Each keeps its relative accuracy near zero,
 * and overflows only where its result does. The rest of them are composites. */
#ifndef KR_FORMULAS_ACTIVATIONS_H
#define KR_FORMULAS_ACTIVATIONS_H

#include "formulas/operands.h"

#define KR_TAU 6.283185307179586 /* 2 pi */

kr_value *kr_expm1(kr_builder *b, kr_value *x);
kr_value *kr_log1p(kr_builder *b, kr_value *x);
kr_value *kr_softplus(kr_builder *b, kr_value *x);
kr_value *kr_softsign(kr_builder *b, kr_value *x);
kr_value *kr_celu(kr_builder *b, kr_value *x, double alpha);
kr_value *kr_swish(kr_builder *b, kr_value *x, double alpha); /* x * sigmoid(alpha * x) */

/* x + bias below -threshold, x - bias above the threshold, and 0 between. */
kr_value *kr_shrink(kr_builder *b, kr_value *input, double bias, double threshold);

/* The activations that a recurrent or fused operator can name. */
typedef enum kr_activation {
    KR_SIGMOID,
    KR_TANH,
    KR_RELU,
    KR_AFFINE,
    KR_LEAKY_RELU,
    KR_THRESHOLDED_RELU,
    KR_SCALED_TANH,
    KR_HARD_SIGMOID,
    KR_ELU,
    KR_SOFTSIGN,
    KR_SOFTPLUS,
    KR_SELU,
    KR_CLIP,
    KR_SILU,
    KR_HARD_SWISH,
    KR_ACTIVATION_COUNT
} kr_activation;

extern const kr_cell_function kr_activations[KR_ACTIVATION_COUNT]; /* with their usual parameters */

kr_value *kr_activate(kr_builder *b, kr_cell_function f, kr_value *x);

#endif
