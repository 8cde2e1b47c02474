/* The normal form behind ir/dim.h: sums of products, with like terms collected. */
#ifndef KR_IR_POLYNOMIAL_H
#define KR_IR_POLYNOMIAL_H

#include "ir/dim.h"

enum { KR_MAX_TERMS = 64 };

typedef struct kr_polynomial {
    int64_t constant;
    int count;
    kr_dim terms[KR_MAX_TERMS]; /* symbolic, never sums, in rising order */
    int64_t coefficients[KR_MAX_TERMS];
} kr_polynomial;

/* Gives the one handle for an expression whose kind, operands and coefficients are filled in. */
kr_dim kr_dim_intern(kr_dims *dims, kr_expr expr);

/* Narrows each expression's range to what its operands' now allow. */
void kr_dim_refresh_ranges(kr_dims *dims);

/* sum += factor * dim */
void kr_polynomial_add(kr_dims *dims, kr_polynomial *sum, int64_t factor, kr_dim dim);
kr_dim kr_polynomial_dim(kr_dims *dims, const kr_polynomial *sum);

/* Sets *quotient if b divides a as a polynomial. */
bool kr_dim_divide_exactly(kr_dims *dims, kr_dim a, kr_dim b, kr_dim *quotient);

#endif
