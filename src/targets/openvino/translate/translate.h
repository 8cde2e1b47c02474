/* What OpenVINO's translations share.
 *
 * A layer is described by its type with its opset, as the specification names it, and then any
 * attributes: "Round-5 mode=half_to_even". The op's code is that opset. */
#ifndef KR_TARGETS_OPENVINO_TRANSLATE_TRANSLATE_H
#define KR_TARGETS_OPENVINO_TRANSLATE_TRANSLATE_H

#include "targets/common/emitter.h"
#include "targets/openvino/openvino.h"

#define BROADCASTS " auto_broadcast=numpy"

static inline const char *kr_ov_truth(bool value)
{
    return value ? "true" : "false";
}

/* ---- Layers (layers.c) ---- */

kr_out_op *kr_ov_new_layer(kr_emitter *e, const char *layer, kr_out_tensors inputs);

/* These add a layer with one result: of the given type, and of its first input's. */
kr_out_tensor *kr_ov_add(kr_emitter *e, const char *layer, kr_out_tensors inputs, kr_dtype dtype,
                         kr_shape shape);
kr_out_tensor *kr_ov_apply(kr_emitter *e, const char *layer, kr_out_tensors inputs);

/* One with the node's results. Returns the first. */
kr_out_tensor *kr_ov_finish(kr_emitter *e, const char *layer, kr_out_tensors inputs);

/* The second operand broadcasts to the first. */
kr_out_tensor *kr_ov_binary(kr_emitter *e, const char *type, kr_out_tensor *x, kr_out_tensor *y);

kr_out_tensor *kr_ov_convert(kr_emitter *e, kr_out_tensor *x, kr_dtype dtype);
kr_out_tensor *kr_ov_transpose(kr_emitter *e, kr_out_tensor *x, kr_perm perm);
kr_out_tensor *kr_ov_broadcast(kr_emitter *e, kr_out_tensor *x, kr_shape shape);

/* For finite bounds, or those of ReLU. */
kr_out_tensor *kr_ov_clamp(kr_emitter *e, kr_out_tensor *x, kr_bounds bounds);

/* ---- Sizes (sizes.c) ---- */

extern const kr_size_arithmetic kr_ov_size_arithmetic;

kr_out_tensor *kr_ov_shape_of(kr_emitter *e, kr_out_tensor *x);
kr_out_tensor *kr_ov_at_least_zero(kr_emitter *e, kr_out_tensor *sizes);
kr_out_tensor *kr_ov_reshape(kr_emitter *e, kr_out_tensor *x, kr_shape shape);

/* For the result of a layer that takes lists of sizes for these axes: the same tensor, with all
 * its static sizes known to OpenVINO too. */
kr_out_tensor *kr_ov_restate_sizes(kr_emitter *e, kr_out_tensor *y, kr_axes axes);

/* ---- Constants (weights.c) ---- */

/* A constant in a shape of as many elements, decompressed if it is coded. */
kr_out_tensor *kr_ov_weights(kr_emitter *e, const kr_constant *constant, kr_shape shape);

/* Likewise any value. Only one that is computed needs a layer for that. */
kr_out_tensor *kr_ov_shaped(kr_emitter *e, const kr_value *value, kr_shape shape);

/* Adds the node's bias to y, along the axis. */
kr_out_tensor *kr_ov_add_bias(kr_emitter *e, kr_out_tensor *y, int axis);

/* ---- Translations ---- */

extern const kr_translation kr_ov_elementwise_translations[KR_OP_COUNT],
    kr_ov_translations[KR_OP_COUNT];

kr_translator kr_ov_translate_conv, kr_ov_translate_pool, kr_ov_translate_resize; /* windows.c */
kr_translator kr_ov_translate_if, kr_ov_translate_while;                          /* networks.c */
kr_translator kr_ov_translate_composite;                                          /* composites.c */
kr_translator kr_ov_translate_sequence;                                           /* sequences.c */
kr_translator kr_ov_translate_attention, kr_ov_translate_window_mask,
    kr_ov_translate_rotary; /* attention.c */

#endif
