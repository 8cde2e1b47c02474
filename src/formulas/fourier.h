/* Discrete Fourier transforms. */
#ifndef KR_FORMULAS_FOURIER_H
#define KR_FORMULAS_FOURIER_H

#include "formulas/operands.h"

/* The dft composite spelled out, for an axis that may be chosen at run time. `length` may be NULL.
 */
kr_value *kr_dft(kr_builder *b, kr_value *x, kr_value *length, kr_dim axis, bool inverse,
                 bool onesided);

/* The sum of terms[k] * cos(2 pi k i / period), for each i below the size. */
kr_value *kr_cosine_window(kr_builder *b, const double terms[3], kr_dim size, kr_dim period,
                           kr_dtype dtype);

#endif
