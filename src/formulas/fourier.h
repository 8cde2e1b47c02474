/* Discrete Fourier transforms. */
#ifndef KR_FORMULAS_FOURIER_H
#define KR_FORMULAS_FOURIER_H

#include "formulas/operands.h"

/* The dft composite spelled out, for an axis that may be chosen at run time. `length` may be NULL.
 */
kr_value *kr_dft(kr_builder *b, kr_value *x, kr_value *length, kr_dim axis, bool inverse,
                 bool onesided);

#endif
