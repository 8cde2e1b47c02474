/* The bilinear and nearest resizes of TensorFlow's family of runtimes. */
#ifndef KR_PASSES_LEGALIZE_IMAGE_RESIZE_H
#define KR_PASSES_LEGALIZE_IMAGE_RESIZE_H

#include "passes/legalize/lowering.h"

/* Which of the builtins' two flags is set. In order of preference. */
typedef enum kr_image_grid {
    KR_IMAGE_ASYMMETRIC,
    KR_IMAGE_HALF_PIXEL,
    KR_IMAGE_ALIGN_CORNERS,
    KR_IMAGE_GRID_COUNT
} kr_image_grid;

const char *kr_check_image_resize(kr_builder *b, const kr_node *node);

/* For a node that the check accepts. */
kr_image_grid kr_image_resize_grid(kr_dims *dims, const kr_node *node);

/* For a target that uses the check to list among its own. */
extern const kr_lowering kr_image_resize_lowerings[];

#endif
