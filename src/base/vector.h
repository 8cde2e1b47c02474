/* For the few loops that are worth vectorizing well. */
#ifndef KR_BASE_VECTOR_H
#define KR_BASE_VECTOR_H

#include <stdint.h>
#include <string.h>

/* Also compiles a function for AVX-512 and AVX2, to be chosen when the program loads. Nothing is
 * fused or reordered, so all give the same numbers. ThreadSanitizer is not ready that early. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) &&                            \
    !defined(__SANITIZE_THREAD__)
#define KR_VECTORIZED __attribute__((target_clones("arch=x86-64-v4", "avx2", "default")))
#else
#define KR_VECTORIZED
#endif

/* For what such a function calls in its loops. */
#define KR_INLINE static inline __attribute__((always_inline))

enum { KR_CACHE_LINE = 64 };

/* The first from there on. A vector that lies across two lines takes twice as long. */
static inline void *kr_line_start(void *memory)
{
    return (char *)memory + -(uintptr_t)memory % KR_CACHE_LINE;
}

/* At any address. */
typedef float kr_loose_float __attribute__((aligned(1), may_alias));

KR_INLINE float kr_float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

KR_INLINE uint32_t kr_bits_from_float(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

#endif
