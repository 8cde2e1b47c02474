/* NumPy's .npy files. */
#ifndef KR_EVAL_NPY_H
#define KR_EVAL_NPY_H

#include "ir/constant.h"

/* A view of the mapped file. */
const kr_constant *kr_read_npy(kr_context *ctx, const char *path);

/* A file that is read in parts. The array's bytes are in the file's byte order. */
typedef struct kr_npy {
    const kr_mapping *file;
    const kr_constant *array;
    kr_perm order; /* turns the array to the order of its bytes, and back */
    bool big_endian;
} kr_npy;

kr_npy kr_open_npy(kr_arena *arena, const char *path);

/* Copies a slice of the array, with few of the file's pages in memory at any time. */
const kr_constant *kr_copy_from_npy(kr_arena *arena, kr_npy npy, const kr_constant *slice);

/* NumPy has no bfloat16, so that is written as float32. The caller commits the output. */
void kr_write_npy(kr_context *ctx, kr_output *output, const kr_constant *array);

#endif
