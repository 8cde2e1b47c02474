/* RESIZE_BILINEAR and RESIZE_NEAREST_NEIGHBOR. */
#ifndef KR_TARGETS_LITERT_RESIZE_H
#define KR_TARGETS_LITERT_RESIZE_H

#include "passes/legalize/lowering.h"

/* Which of the builtins' two flags is set. In order of preference. */
typedef enum kr_litert_grid {
    KR_LITERT_ASYMMETRIC,
    KR_LITERT_HALF_PIXEL,
    KR_LITERT_ALIGN_CORNERS,
    KR_LITERT_GRID_COUNT
} kr_litert_grid;

const char *kr_litert_check_resize(kr_builder *b, const kr_node *node);

/* For a node that the check accepts. */
kr_litert_grid kr_litert_resize_grid(kr_dims *dims, const kr_node *node);

extern const kr_lowering kr_litert_resize_lowerings[];

#endif
