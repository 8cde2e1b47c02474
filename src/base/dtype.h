/* Element types, and moving numbers between them. No pointer here need be aligned. */
#ifndef KR_BASE_DTYPE_H
#define KR_BASE_DTYPE_H

#include "base/context.h"

typedef enum kr_dtype {
    KR_F32,
    KR_F16,
    KR_BF16,
    KR_F64,
    KR_I8,
    KR_I16,
    KR_I32,
    KR_I64,
    KR_U8,
    KR_U16,
    KR_U32,
    KR_U64,
    KR_BOOL,
    KR_DTYPE_COUNT
} kr_dtype;

/* A set of dtypes. */
typedef uint32_t kr_dtypes;
#define KR_ONLY(dtype) (1U << (dtype))
#define KR_FLOATS (KR_ONLY(KR_F32) | KR_ONLY(KR_F16) | KR_ONLY(KR_BF16) | KR_ONLY(KR_F64))
#define KR_SIGNED (KR_ONLY(KR_I8) | KR_ONLY(KR_I16) | KR_ONLY(KR_I32) | KR_ONLY(KR_I64))
#define KR_UNSIGNED (KR_ONLY(KR_U8) | KR_ONLY(KR_U16) | KR_ONLY(KR_U32) | KR_ONLY(KR_U64))
#define KR_INDICES (KR_ONLY(KR_I32) | KR_ONLY(KR_I64))
#define KR_CODES (KR_ONLY(KR_I8) | KR_ONLY(KR_U8) | KR_ONLY(KR_I16) | KR_ONLY(KR_U16))
#define KR_INTEGERS (KR_SIGNED | KR_UNSIGNED)
#define KR_NUMBERS (KR_FLOATS | KR_INTEGERS)
#define KR_BITS (KR_INTEGERS | KR_ONLY(KR_BOOL))
#define KR_ANY_DTYPE (KR_NUMBERS | KR_ONLY(KR_BOOL))

static inline bool kr_dtype_in(kr_dtype dtype, kr_dtypes set)
{
    return (set & KR_ONLY(dtype)) != 0;
}

static inline bool kr_is_float(kr_dtype dtype)
{
    return kr_dtype_in(dtype, KR_FLOATS);
}

const char *kr_dtype_name(kr_dtype dtype);
int kr_dtype_size(kr_dtype dtype);

/* The least and greatest values: infinities for floats. */
double kr_dtype_lowest(kr_dtype dtype);
double kr_dtype_highest(kr_dtype dtype);
double kr_greatest_finite(kr_dtype dtype); /* of a float type; for the others, float64's */

/* Whether every value of `from` is also a value of `to`. */
bool kr_dtype_holds(kr_dtype to, kr_dtype from);

/* Kernels compute in two lanes, double and int64_t. These move `count` elements into and out of
 * them; `stride` is in elements and may be 0. uint64 rides the integer lane bit for bit.
 * Storing an integer wraps. Storing a real as an integer truncates, saturates at 64 bits and
 * then wraps; NaN becomes 0. Storing anything as bool tests it against zero. */
void kr_load_reals(double *to, kr_dtype dtype, const void *from, int64_t stride, int64_t count);
void kr_load_ints(int64_t *to, kr_dtype dtype, const void *from, int64_t stride, int64_t count);
void kr_store_reals(void *to, kr_dtype dtype, const double *from, int64_t count);
void kr_store_ints(void *to, kr_dtype dtype, const int64_t *from, int64_t count);

void kr_convert_elements(void *to, kr_dtype to_dtype, const void *from, kr_dtype from_dtype,
                         int64_t count);

#endif
