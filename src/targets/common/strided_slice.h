/* A slice with bounds as Python has them, which more often are constants. */
#ifndef KR_TARGETS_COMMON_STRIDED_SLICE_H
#define KR_TARGETS_COMMON_STRIDED_SLICE_H

#include "ir/graph.h"

typedef struct kr_strided_slice {
    kr_shape start, end; /* a negative one counts from the end of the axis */
    kr_axes open_ends;   /* those that run to the end, whatever `end` says */
} kr_strided_slice;

kr_strided_slice kr_as_strided_slice(kr_dims *dims, const kr_node *slice);

#endif
