/* NumPy's .npy files. */
#ifndef KR_EVAL_NPY_H
#define KR_EVAL_NPY_H

#include "ir/constant.h"

/* A view of the mapped file. */
const kr_constant *kr_read_npy(kr_context *ctx, const char *path);

/* NumPy has no bfloat16, so that is written as float32. The caller commits the output. */
void kr_write_npy(kr_context *ctx, kr_output *output, const kr_constant *array);

#endif
