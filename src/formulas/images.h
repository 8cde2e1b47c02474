/* Pooling, sampling and resizing images, which are [batch, channels, size...]. */
#ifndef KR_FORMULAS_IMAGES_H
#define KR_FORMULAS_IMAGES_H

#include "formulas/operands.h"

/* ---- pools.c ---- */

/* Averages with `zeros`, a part of the window's padding, counted in. */
kr_value *kr_average_with_zeros(kr_builder *b, kr_value *x, kr_window window, kr_window zeros);

/* The p-norm of each window, or over some axes, which stay. */
kr_value *kr_lp_pool(kr_builder *b, kr_value *x, kr_window window, double p);
kr_value *kr_lp_norm(kr_builder *b, kr_value *x, kr_axes axes, double p);

/* 0, 1, ... in row-major order, as int32. */
kr_value *kr_numbered(kr_builder *b, kr_shape shape);

/* For each window, the least of the int32 `places` at which x has its maximum. */
kr_value *kr_places_of_maxima(kr_builder *b, kr_value *x, kr_window window, kr_value *places);

/* The int64 index of each window's first maximum, counted through all the channels. x may have been
 * cropped from images of size `plane`; `places` is their kr_numbered, cropped alike. */
kr_value *kr_max_pool_indices(kr_builder *b, kr_value *x, kr_window window, kr_value *places,
                              kr_shape plane, bool column_major);

/* ---- shuffles.c. With `blocks_first`, the place in a block is the outer factor of the channels.
 * ---- */

kr_value *kr_depth_to_space(kr_builder *b, kr_value *x, int64_t block, bool blocks_first);
kr_value *kr_space_to_depth(kr_builder *b, kr_value *x, int64_t block, bool blocks_first);

/* Splits an image's shape as kr_depth_to_space does, and returns how that is then transposed. */
kr_perm kr_depth_to_space_view(kr_dims *dims, kr_shape *shape, int64_t block, bool blocks_first);

/* ---- grids.c, regions.c ---- */

/* The grid with which grid_sample applies the affine maps theta, and gives images of this shape. */
kr_value *kr_affine_grid(kr_builder *b, kr_value *theta, kr_shape shape, bool aligned);

/* A box is its image's number and two corners, which `scale` turns into pixels. */
kr_value *kr_max_roi_pool(kr_builder *b, kr_value *x, kr_value *boxes, kr_shape pooled,
                          double scale);

/* ---- Sizes (resize_size.c). `scale` is a float32 scalar. ---- */

/* The floor of the float32 product, as in ONNX Runtime; or, `with_epsilon`, of the exact product
 * plus 1e-6, as in Model Optimizer. Gives a notice if the two are known to differ. */
kr_dim kr_scaled_size(kr_builder *b, kr_dim size, kr_value *scale, bool with_epsilon);

/* The float32 product, rounded half up. */
kr_dim kr_rounded_size(kr_builder *b, kr_dim size, kr_value *scale);

#endif
