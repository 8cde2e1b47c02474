/* Translating core nodes into LiteRT operators. */
#ifndef KR_TARGETS_LITERT_TRANSLATE_TRANSLATE_H
#define KR_TARGETS_LITERT_TRANSLATE_TRANSLATE_H

#include "targets/common/emitter.h"
#include "targets/litert/model.h"

#define KR_TFL_OPTIONS(...) (&(kr_fb_table){{__VA_ARGS__}})

static inline const kr_tfl_model *kr_tfl_model_of(const kr_emitter *e)
{
    return e->model->detail;
}

/* ---- Operators (ops.c) ---- */

extern const kr_translation kr_tfl_translations[KR_OP_COUNT];

/* Adds an operator that writes `result`, and returns that. `options` may be NULL. */
kr_out_tensor *kr_tfl_add(kr_emitter *e, kr_tfl_builtin builtin, kr_out_tensors inputs,
                          const kr_fb_table *options, kr_out_tensor *result);

/* The same, for the operator that writes the current node's results. */
kr_out_tensor *kr_tfl_finish(kr_emitter *e, kr_tfl_builtin builtin, kr_out_tensors inputs,
                             const kr_fb_table *options);

/* A new tensor with the dtype and the encoding of another. */
kr_out_tensor *kr_tfl_tensor_like(kr_emitter *e, const kr_out_tensor *tensor, kr_shape shape);

kr_out_tensor *kr_tfl_reshape(kr_emitter *e, kr_out_tensor *x, kr_shape shape);
kr_out_tensor *kr_tfl_reshape_into(kr_emitter *e, kr_out_tensor *x, kr_out_tensor *result);

/* ---- Dimensions (sizes.c) ---- */

extern const kr_size_arithmetic kr_tfl_sizes;

kr_out_tensor *kr_tfl_shape(kr_emitter *e, kr_out_tensor *x); /* adds a SHAPE */

/* ---- The encodings on integer tensors (labels.c) ---- */

const kr_encoding *kr_tfl_choose_labels(kr_module *module);
bool kr_tfl_passes_label(const kr_node *node, int operand); /* on to its result */
kr_encoding kr_tfl_label_of(const kr_emitter *e, const kr_value *value);
kr_encoding kr_tfl_output_label(const kr_emitter *e, const kr_value *value);

/* Puts the label, if it is one, on a new tensor, and returns that. */
kr_out_tensor *kr_tfl_label(kr_emitter *e, kr_out_tensor *tensor, kr_encoding label);

/* The value's tensor, or an alias of it, with just this label or none. */
kr_out_tensor *kr_tfl_labelled(kr_emitter *e, const kr_value *value, kr_encoding label);

/* ---- Coded constants (weights.c) ---- */

/* As operands of integer and hybrid kernels. */
kr_out_tensor *kr_tfl_codes(kr_emitter *e, const kr_value *constant);
kr_out_tensor *kr_tfl_bias(kr_emitter *e, const kr_value *constant, kr_encoding data,
                           const kr_out_tensor *weights);
kr_out_tensor *kr_tfl_hybrid_weights(kr_emitter *e, const kr_value *constant);

/* Any constant in its own dtype, though the file holds its codes if it can. */
kr_out_tensor *kr_tfl_decoded(kr_emitter *e, const kr_constant *constant);

/* ---- Variables (variables.c) ---- */

/* Takes the ports of states from the finished main graph, and makes variables. */
void kr_tfl_add_variables(kr_emitter *e);

/* ---- The tensors of values (values.c) ---- */

kr_translator kr_tfl_translate_node, kr_tfl_translate_quantize;
kr_out_tensor *kr_tfl_materialize(kr_emitter *e, const kr_value *value);

#endif
