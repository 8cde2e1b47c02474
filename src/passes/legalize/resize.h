/* A resize written in simpler ops. */
#ifndef KR_PASSES_LEGALIZE_RESIZE_H
#define KR_PASSES_LEGALIZE_RESIZE_H

#include "passes/legalize/lowering.h"

/* The real numbers among a resize's attributes, by axis, as float32 scalars. */
typedef struct kr_resize_operands {
    kr_value *scale[KR_MAX_RANK]; /* NULL for exactly the ratio of the sizes */
    kr_value *start[KR_MAX_RANK], *end[KR_MAX_RANK];
} kr_resize_operands;

/* As kr_resize, with `operands` in place of those attributes: so they may be known only at run
 * time. */
kr_value *kr_expand_resize(kr_builder *b, kr_value *x, const kr_resize_attrs *resize,
                           const kr_resize_operands *operands);

#endif
