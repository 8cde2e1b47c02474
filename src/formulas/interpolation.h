/* Reading images at positions that are computed at run time. */
#ifndef KR_FORMULAS_INTERPOLATION_H
#define KR_FORMULAS_INTERPOLATION_H

#include "formulas/operands.h"

/* What lies beyond the edge of an image. */
typedef enum kr_border {
    KR_BORDER_ZEROS,
    KR_BORDER_EDGE,
    KR_BORDER_MIRROR,  /* about the outer side of the last pixel, which so appears twice */
    KR_BORDER_REFLECT, /* about its centre */
} kr_border;

typedef struct kr_images {
    kr_value *pixels; /* a row of channels for each; a border of zeros is among them */
    kr_shape size;    /* of one image, without the border */
    kr_border border;
} kr_images;

/* From [batch, channels, size...]. */
kr_images kr_images_of(kr_builder *b, kr_value *x, kr_border border);

enum { KR_MAX_TAPS = 4 };

/* The pixels along one axis that make up a sample. Indices are int32, and may lie outside the
 * image. A lone tap has no weight. */
typedef struct kr_taps {
    int count;
    kr_value *indices[KR_MAX_TAPS], *weights[KR_MAX_TAPS];
} kr_taps;

/* Pixel i is centred at position i. Nearest rounds ties to even, and cubic has a = -0.75. */
kr_taps kr_taps_at(kr_builder *b, kr_value *positions, kr_resize_filter filter);

/* Combines the weighted pixels with `op`. The int32 numbers of the images and the taps of each
 * spatial axis broadcast to one shape; the result has that shape, and then the channels. */
kr_value *kr_sample(kr_builder *b, const kr_images *images, kr_value *numbers, const kr_taps *taps,
                    kr_op op);

/* The int32 coordinate along one axis of each element of a shape, as a vector. */
kr_value *kr_flat_positions(kr_builder *b, kr_shape shape, int axis);

#endif
