/* What the translations to StableHLO share. Every shape is static. */
#ifndef KR_TARGETS_STABLEHLO_TRANSLATE_H
#define KR_TARGETS_STABLEHLO_TRANSLATE_H

#include "targets/common/emitter.h"

extern const kr_translation kr_hlo_elementwise[KR_OP_COUNT], kr_hlo_movement[KR_OP_COUNT],
    kr_hlo_products[KR_OP_COUNT], kr_hlo_reductions[KR_OP_COUNT];
extern const kr_size_arithmetic kr_hlo_size_arithmetic;

/* ---- Elementwise ops (elementwise.c). Each operand is a scalar or has the result's rank. ---- */

kr_out_tensor *kr_hlo_binary(kr_emitter *e, const char *type, kr_out_tensor *x, kr_out_tensor *y);
kr_out_tensor *kr_hlo_compare(kr_emitter *e, const char *direction, kr_out_tensor *x,
                              kr_out_tensor *y);
kr_out_tensor *kr_hlo_select(kr_emitter *e, kr_out_tensors operands);
kr_out_tensor *kr_hlo_convert(kr_emitter *e, kr_out_tensor *x, kr_dtype dtype);

/* ---- Rearranging (movement.c) ---- */

/* Gives the last op an attribute that lists the axes. */
void kr_hlo_set_axes(kr_emitter *e, const char *name, kr_axes axes);

/* For example "1, 2, 3". */
const char *kr_hlo_axes_text(kr_emitter *e, kr_axes axes);

kr_out_tensor *kr_hlo_reshape(kr_emitter *e, kr_out_tensor *x, kr_shape shape);
kr_out_tensor *kr_hlo_iota(kr_emitter *e, kr_shape shape, int axis);
kr_out_tensor *kr_hlo_reverse(kr_emitter *e, kr_out_tensor *x, kr_axes axes);
kr_out_tensor *kr_hlo_slice(kr_emitter *e, kr_out_tensor *x, kr_shape start, kr_shape size,
                            kr_shape step);

/* The axes of x become `axes` of the result, or its last ones. */
kr_out_tensor *kr_hlo_spread(kr_emitter *e, kr_out_tensor *x, kr_shape shape, kr_axes axes);
kr_out_tensor *kr_hlo_broadcast(kr_emitter *e, kr_out_tensor *x, kr_shape shape);

/* ---- Combining (reductions.c) ---- */

/* Gives the last op a region that combines two scalars in the given way. */
void kr_hlo_set_combiner(kr_emitter *e, kr_scatter_mode mode);

/* A reduce or reduce_window of the node's operand, from the identity. */
kr_out_tensor *kr_hlo_reduce(kr_emitter *e, const char *type, kr_shape shape, kr_scatter_mode mode);

#endif
