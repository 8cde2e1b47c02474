/* Functions of one float tensor that the core lacks. Each keeps its relative accuracy near zero,
 * and overflows only where its result does. */
#ifndef KR_IMPORT_ONNX_OPS_FORMULAS_H
#define KR_IMPORT_ONNX_OPS_FORMULAS_H

#include "ir/build.h"

#define KR_TAU 6.283185307179586 /* 2 pi */

/* ---- transcendental.c ---- */

kr_value *kr_expm1(kr_builder *b, kr_value *x);
kr_value *kr_log1p(kr_builder *b, kr_value *x);
kr_value *kr_softplus(kr_builder *b, kr_value *x);

/* ---- activations.c ---- */

kr_value *kr_elu(kr_builder *b, kr_value *x, double alpha);
kr_value *kr_hard_sigmoid(kr_builder *b, kr_value *x, double alpha, double beta);
kr_value *kr_softsign(kr_builder *b, kr_value *x);
kr_value *kr_thresholded_relu(kr_builder *b, kr_value *x, double alpha);

#endif
