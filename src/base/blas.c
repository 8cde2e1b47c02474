/* kerf's private copy of OpenBLAS calls the functions here for its memory and its choice of
 * kernels: see cmake/OpenBLAS.cmake.
 *
 * Left alone, OpenBLAS (seen in 0.3.21) maps 128 MiB for each caller and retries for ever if it
 * cannot, leaves a malloc unchecked, and takes SSE3 kernels on Intel models newer than itself. */
#include "base/blas.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#endif

/* Holds a packed block of one factor, and a panel of the other with KR_MAX_BLAS_ROWS rows. The
 * kernels below touch 5 MiB of it at most, but Prescott's block grows with the cache. */
enum { BUFFER_SIZE = 16 << 20, BUFFER_ALIGNMENT = 4096 };

/* The table of the chosen kernels. Defining it here, with the two blas_memory functions, keeps
 * OpenBLAS's allocator and its constructor out of the link. */
void *gotoblas; /* NOLINT(misc-use-internal-linkage): OpenBLAS reads it */
void gotoblas_dynamic_init(void);

/* Not _Thread_local, for which glibc aborts if a loaded library cannot have the memory. */
static pthread_key_t caller;
static bool is_ready;

static void start(void)
{
    gotoblas_dynamic_init();
    is_ready = pthread_key_create(&caller, NULL) == 0;
}

void kr_prepare_blas(kr_context *ctx)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    if (!is_ready || pthread_setspecific(caller, ctx) != 0)
        kr_fail(ctx, KR_OUT_OF_MEMORY, "there is no memory for a thread's data");
}

/* cmake/OpenBLAS.cmake links just the kernels named here. */
#if defined(__x86_64__)
static bool has_all(uint64_t bits, uint64_t wanted)
{
    return (bits & wanted) == wanted;
}

/* Not __builtin_cpu_supports, which in GCC 12 sees no features unless Intel or AMD is the maker. */
__attribute__((target("xsave"))) static const char *best_kernels(void)
{
    enum { YMM_STATE = 0x6, ZMM_STATE = 0xe6 }; /* the registers that the system saves */
    unsigned basic = 0, extended = 0, unused;
    __get_cpuid(1, &unused, &unused, &basic, &unused);
    __get_cpuid_count(7, 0, &unused, &extended, &unused, &unused);
    if (!has_all(basic, bit_AVX | bit_OSXSAVE) || !has_all(_xgetbv(0), YMM_STATE))
        return "Prescott";
    if (!has_all(basic, bit_FMA) || !has_all(extended, bit_AVX2))
        return "Sandybridge";
    if (!has_all(extended, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL) ||
        !has_all(_xgetbv(0), ZMM_STATE))
        return "Haswell";
    return "SkylakeX";
}
#elif defined(__aarch64__)
static const char *best_kernels(void)
{
    return "ARMv8";
}
#else
static const char *best_kernels(void)
{
    return NULL; /* OpenBLAS chooses */
}
#endif

const char *kr_blas_getenv(const char *name)
{
    return strcmp(name, "OPENBLAS_CORETYPE") == 0 ? best_kernels() : NULL;
}

/* A failure unwinds through OpenBLAS, whose serial build then holds no lock. */
void *kr_blas_malloc(size_t size)
{
    return kr_heap_alloc(pthread_getspecific(caller), size);
}

void kr_blas_free(void *memory)
{
    kr_heap_free(pthread_getspecific(caller), memory);
}

static void free_buffer(void *owner)
{
    free(*(void **)owner);
}

/* Not from kr_heap_alloc, whose huge pages would take ten times as long to clear as a small product
 * takes. */
void *blas_memory_alloc(int position)
{
    (void)position;
    kr_context *ctx = pthread_getspecific(caller);
    if (!ctx->blas_buffer)
        ctx->blas_buffer = (char **)kr_heap_resource(ctx, sizeof(char *), free_buffer);
    if (!*ctx->blas_buffer)
        *ctx->blas_buffer = malloc(BUFFER_SIZE + BUFFER_ALIGNMENT);
    char *memory = *ctx->blas_buffer;
    if (!memory)
        kr_fail(ctx, KR_OUT_OF_MEMORY, "there is no memory for a matrix product's buffer");
    return memory + -(uintptr_t)memory % BUFFER_ALIGNMENT;
}

/* The context keeps it for the next product. */
void blas_memory_free(void *buffer)
{
    (void)buffer;
}
