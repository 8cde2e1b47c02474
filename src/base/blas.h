/* What must come before a CBLAS call. All that is particular to one BLAS is behind it. */
#ifndef KR_BASE_BLAS_H
#define KR_BASE_BLAS_H

#include "base/context.h"

/* What the work buffer has room for: the rows of a row-major product, and a vector's elements. */
enum { KR_MAX_BLAS_ROWS = 2048, KR_MAX_BLAS_VECTOR = 1 << 20 };

/* This thread's next calls take their memory from the context, and fail in it if there is none. */
void kr_prepare_blas(kr_context *ctx);

/* ---- Only for OpenBLAS to call ---- */

void *blas_memory_alloc(int position);
void blas_memory_free(void *buffer);

/* Its calls of the C library are renamed to these. */
void *kr_blas_malloc(size_t size);
void kr_blas_free(void *memory);
const char *kr_blas_getenv(const char *name);

#endif
