/* Loops over strided arrays: the kernels behind every permutation, slice and broadcast. */
#ifndef KR_BASE_STRIDED_H
#define KR_BASE_STRIDED_H

#include "base/context.h"

enum { KR_MAX_RANK = 10, KR_WALK_OPERANDS = 4 };

/* Visits the rows of up to four arrays of one shape together, in row-major order. Axes that are
 * contiguous in all of them are merged first, so rows are as long as they can be.
 *
 *     for (kr_walk w = kr_walk_rows(rank, extents, 2, strides); w.length; kr_walk_next(&w))
 *         element i of the row is at w.offset[operand] + i * w.step[operand]
 */
typedef struct kr_walk {
    int64_t length; /* 0 once there is no row left */
    int64_t offset[KR_WALK_OPERANDS], step[KR_WALK_OPERANDS];
    int outer_rank;
    int64_t index[KR_MAX_RANK], extents[KR_MAX_RANK], strides[KR_MAX_RANK][KR_WALK_OPERANDS];
} kr_walk;

kr_walk kr_walk_rows(int rank, const int64_t *extents, int operands, const int64_t *const *strides);
void kr_walk_next(kr_walk *walk);

/* Row-major strides, in elements. Returns the number of elements. */
int64_t kr_dense_strides(int rank, const int64_t *extents, int64_t *strides);

/* Copies between arrays that do not overlap and need no alignment. Strides are in elements; those
 * of the source may be zero or negative. */
void kr_strided_copy(void *to, const int64_t *to_strides, const void *from,
                     const int64_t *from_strides, int rank, const int64_t *extents,
                     int element_size);

#endif
