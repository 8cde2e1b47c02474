/* ir/sampling.h and the filters as formulas over the builder. They fold to tables where all is
 * known, and are computed by the model where it is not. */
#ifndef KR_PASSES_LEGALIZE_RESIZE_TAPS_H
#define KR_PASSES_LEGALIZE_RESIZE_TAPS_H

#include "passes/legalize/resize.h"

/* What each element of one output axis is made of. */
typedef struct kr_resize_taps {
    kr_value *indices; /* int32 [taps, size], within the input; for nearest, [size] */
    kr_value *weights; /* float32 [taps, size]; NULL for nearest */
    kr_value *outside; /* bool [size]: the fill value instead; NULL unless it is a crop */
} kr_resize_taps;

kr_resize_taps kr_taps_for(kr_builder *b, const kr_resize_attrs *resize,
                           const kr_resize_operands *operands, int axis, kr_dim input_size);

#endif
