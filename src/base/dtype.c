#include "base/dtype.h"

#include <float.h>
#include <math.h>

#include "base/vector.h"

enum { BATCH = 256 };

static const struct {
    const char *name;
    int size;
    int digits; /* binary digits of magnitude that it holds exactly */
    double lowest, highest;
} dtypes[KR_DTYPE_COUNT] = {
    [KR_F32] = {"float32", 4, 24, -INFINITY, INFINITY},
    [KR_F16] = {"float16", 2, 11, -INFINITY, INFINITY},
    [KR_BF16] = {"bfloat16", 2, 8, -INFINITY, INFINITY},
    [KR_F64] = {"float64", 8, 53, -INFINITY, INFINITY},
    [KR_I8] = {"int8", 1, 7, INT8_MIN, INT8_MAX},
    [KR_I16] = {"int16", 2, 15, INT16_MIN, INT16_MAX},
    [KR_I32] = {"int32", 4, 31, INT32_MIN, INT32_MAX},
    [KR_I64] = {"int64", 8, 63, -0x1p63, 0x1p63},
    [KR_U8] = {"uint8", 1, 8, 0, UINT8_MAX},
    [KR_U16] = {"uint16", 2, 16, 0, UINT16_MAX},
    [KR_U32] = {"uint32", 4, 32, 0, UINT32_MAX},
    [KR_U64] = {"uint64", 8, 64, 0, 0x1p64},
    [KR_BOOL] = {"bool", 1, 1, 0, 1},
};

const char *kr_dtype_name(kr_dtype dtype)
{
    return dtypes[dtype].name;
}

int kr_dtype_size(kr_dtype dtype)
{
    return dtypes[dtype].size;
}

double kr_dtype_lowest(kr_dtype dtype)
{
    return dtypes[dtype].lowest;
}

double kr_dtype_highest(kr_dtype dtype)
{
    return dtypes[dtype].highest;
}

double kr_greatest_finite(kr_dtype dtype)
{
    switch (dtype) {
    case KR_F16: return 0x1.ffcp15;
    case KR_BF16: return 0x1.fep127;
    case KR_F32: return FLT_MAX;
    default: return DBL_MAX;
    }
}

bool kr_dtype_holds(kr_dtype to, kr_dtype from)
{
    if (from == KR_BF16 && to == KR_F16)
        return false; /* more digits, but a smaller range */
    return dtypes[to].digits >= dtypes[from].digits && dtypes[to].lowest <= dtypes[from].lowest;
}

KR_INLINE float from_f16(uint16_t half)
{
    /* Scaling moves the exponent to float32's bias and normalizes subnormals. */
    uint32_t magnitude = (uint32_t)(half & 0x7fff) << 13;
    uint32_t bits = (half & 0x7c00) == 0x7c00
                        ? magnitude | 0x7f800000
                        : kr_bits_from_float(kr_float_from_bits(magnitude) * 0x1p112F);
    return kr_float_from_bits(bits | (uint32_t)(half & 0x8000) << 16);
}

static uint16_t to_f16(double value)
{
    unsigned sign = signbit(value) ? 0x8000 : 0;
    double magnitude = fabs(value);
    if (!(magnitude < 65520))
        return (uint16_t)(sign | (isnan(value) ? 0x7e00 : 0x7c00));
    /* A significand that rounds up to 2048 carries into the exponent by itself. */
    int exponent = magnitude < 0x1p-14 ? -14 : ilogb(magnitude);
    unsigned significand = (unsigned)nearbyint(ldexp(magnitude, 10 - exponent));
    return (uint16_t)(sign | (((unsigned)(exponent + 14) << 10) + significand));
}

/* The same, in a form that vectorizes. */
KR_INLINE uint16_t float_to_f16(float value)
{
    float magnitude = fabsf(value);
    uint32_t bits = kr_bits_from_float(magnitude);
    uint32_t normal = (bits - ((127 - 15) << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    /* The last place of 0.5 is the least float16. */
    uint32_t subnormal = kr_bits_from_float(magnitude + 0.5F) - kr_bits_from_float(0.5F);
    uint32_t finite = magnitude < 0x1p-14F ? subnormal : normal;
    uint32_t half = magnitude < 65520 ? finite : isnan(value) ? 0x7e00 : 0x7c00;
    return (uint16_t)(half | (kr_bits_from_float(value) >> 16 & 0x8000));
}

static float from_bf16(uint16_t half)
{
    return kr_float_from_bits((uint32_t)half << 16);
}

static uint16_t to_bf16(double value)
{
    uint32_t bits = kr_bits_from_float((float)value);
    return (uint16_t)(isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static int64_t truncate_real(double value)
{
    int64_t whole = (int64_t)(fabs(value) < 0x1p63 ? value : 0); /* 0 for a NaN too */
    return value >= 0x1p63 ? INT64_MAX : value <= -0x1p63 ? INT64_MIN : whole;
}

static uint64_t truncate_unsigned(double value)
{
    if (value >= 0x1p63)
        return value >= 0x1p64 ? UINT64_MAX : (uint64_t)value;
    return (uint64_t)truncate_real(value);
}

/* The unit stride has a loop of its own so that it vectorizes. */
#define LOAD(type, expression)                                                                     \
    do {                                                                                           \
        type x;                                                                                    \
        if (stride == 1)                                                                           \
            for (int64_t i = 0; i < count; i++) {                                                  \
                memcpy(&x, (const char *)from + i * (int64_t)sizeof x, sizeof x);                  \
                to[i] = (expression);                                                              \
            }                                                                                      \
        else                                                                                       \
            for (int64_t i = 0; i < count; i++) {                                                  \
                memcpy(&x, (const char *)from + i * stride * (int64_t)sizeof x, sizeof x);         \
                to[i] = (expression);                                                              \
            }                                                                                      \
    } while (0)

#define STORE(type, expression)                                                                    \
    for (int64_t i = 0; i < count; i++) {                                                          \
        type y = (type)(expression);                                                               \
        memcpy((char *)to + i * (int64_t)sizeof y, &y, sizeof y);                                  \
    }

KR_VECTORIZED void kr_load_reals(double *to, kr_dtype dtype, const void *from, int64_t stride,
                                 int64_t count)
{
    switch (dtype) {
    case KR_F32: LOAD(float, x); break;
    case KR_F16: LOAD(uint16_t, from_f16(x)); break;
    case KR_BF16: LOAD(uint16_t, from_bf16(x)); break;
    case KR_F64: LOAD(double, x); break;
    case KR_I8: LOAD(int8_t, x); break;
    case KR_I16: LOAD(int16_t, x); break;
    case KR_I32: LOAD(int32_t, x); break;
    case KR_I64: LOAD(int64_t, (double)x); break;
    case KR_U8: LOAD(uint8_t, x); break;
    case KR_U16: LOAD(uint16_t, x); break;
    case KR_U32: LOAD(uint32_t, x); break;
    case KR_U64: LOAD(uint64_t, (double)x); break;
    default: LOAD(uint8_t, x != 0); break;
    }
}

KR_VECTORIZED void kr_load_ints(int64_t *to, kr_dtype dtype, const void *from, int64_t stride,
                                int64_t count)
{
    switch (dtype) {
    case KR_F32: LOAD(float, truncate_real(x)); break;
    case KR_F16: LOAD(uint16_t, truncate_real(from_f16(x))); break;
    case KR_BF16: LOAD(uint16_t, truncate_real(from_bf16(x))); break;
    case KR_F64: LOAD(double, truncate_real(x)); break;
    case KR_I8: LOAD(int8_t, (int64_t)x); break;
    case KR_I16: LOAD(int16_t, x); break;
    case KR_I32: LOAD(int32_t, x); break;
    case KR_I64:
    case KR_U64: LOAD(int64_t, x); break;
    case KR_U8: LOAD(uint8_t, x); break;
    case KR_U16: LOAD(uint16_t, x); break;
    case KR_U32: LOAD(uint32_t, x); break;
    default: LOAD(uint8_t, x != 0); break;
    }
}

KR_VECTORIZED void kr_store_reals(void *to, kr_dtype dtype, const double *from, int64_t count)
{
    switch (dtype) {
    case KR_F32: STORE(float, from[i]) break;
    case KR_F16: STORE(uint16_t, to_f16(from[i])) break;
    case KR_BF16: STORE(uint16_t, to_bf16(from[i])) break;
    case KR_F64: STORE(double, from[i]) break;
    case KR_I8:
    case KR_U8: STORE(uint8_t, truncate_real(from[i])) break;
    case KR_I16:
    case KR_U16: STORE(uint16_t, truncate_real(from[i])) break;
    case KR_I32:
    case KR_U32: STORE(uint32_t, truncate_real(from[i])) break;
    case KR_I64: STORE(int64_t, truncate_real(from[i])) break;
    case KR_U64: STORE(uint64_t, truncate_unsigned(from[i])) break;
    default: STORE(uint8_t, from[i] != 0) break;
    }
}

KR_VECTORIZED void kr_store_ints(void *to, kr_dtype dtype, const int64_t *from, int64_t count)
{
    switch (dtype) {
    case KR_F32: STORE(float, from[i]) break;
    case KR_F16: STORE(uint16_t, to_f16((double)from[i])) break;
    case KR_BF16: STORE(uint16_t, to_bf16((double)from[i])) break;
    case KR_F64: STORE(double, from[i]) break;
    case KR_I8:
    case KR_U8: STORE(uint8_t, from[i]) break;
    case KR_I16:
    case KR_U16: STORE(uint16_t, from[i]) break;
    case KR_I32:
    case KR_U32: STORE(uint32_t, from[i]) break;
    case KR_I64:
    case KR_U64: STORE(int64_t, from[i]) break;
    default: STORE(uint8_t, from[i] != 0) break;
    }
}

/* Weights and codes skip the wide lanes. Returns false for other dtypes. */
KR_VECTORIZED static bool load_floats(kr_loose_float *to, kr_dtype dtype, const void *from,
                                      int64_t count)
{
    const int64_t stride = 1;
    switch (dtype) {
    case KR_F16: LOAD(uint16_t, from_f16(x)); return true;
    case KR_I8: LOAD(int8_t, x); return true;
    case KR_I16: LOAD(int16_t, x); return true;
    case KR_U8: LOAD(uint8_t, x); return true;
    default: return false;
    }
}

KR_VECTORIZED static void store_halves(void *to, const kr_loose_float *from, int64_t count)
{
    STORE(uint16_t, float_to_f16(from[i]))
}

void kr_convert_elements(void *to, kr_dtype to_dtype, const void *from, kr_dtype from_dtype,
                         int64_t count)
{
    if (to_dtype == from_dtype && count > 0) {
        memcpy(to, from, (size_t)(count * kr_dtype_size(to_dtype)));
        return;
    }
    if (to_dtype == KR_F32 && load_floats(to, from_dtype, from, count))
        return;
    if (to_dtype == KR_F16 && from_dtype == KR_F32) {
        store_halves(to, from, count);
        return;
    }
    /* Going through double would round an int64 twice; the integer lane cannot tell a uint64. */
    bool through_reals = kr_is_float(from_dtype) || (from_dtype == KR_U64 && kr_is_float(to_dtype));
    for (int64_t done = 0; done < count; done += BATCH) {
        int64_t batch = kr_min64(BATCH, count - done);
        const char *source = (const char *)from + done * kr_dtype_size(from_dtype);
        char *destination = (char *)to + done * kr_dtype_size(to_dtype);
        if (through_reals) {
            double reals[BATCH];
            kr_load_reals(reals, from_dtype, source, 1, batch);
            kr_store_reals(destination, to_dtype, reals, batch);
        } else {
            int64_t ints[BATCH];
            kr_load_ints(ints, from_dtype, source, 1, batch);
            kr_store_ints(destination, to_dtype, ints, batch);
        }
    }
}
